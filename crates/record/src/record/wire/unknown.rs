//! Fields that a descriptor doesn't have, because a newer schema somewhere else has written them.
//!
//! Here a path also leads through lists and maps, to all of their elements.

use std::collections::{BTreeSet, HashMap, VecDeque};

use prost_reflect::{Kind, MessageDescriptor};

use super::message::{Depth, Member, Message};
use super::patch::FieldPath;
use super::{Encoder, canonical};
use crate::error::Result;

/// A record can have millions, each with a path that is longer than itself.
const MOST_FOUND: usize = 1000;

/// Which unknown fields to find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unknown {
    All,
    /// Not those whose numbers are reserved, which an older schema has written.
    Newer,
}

pub(crate) fn find(
    descriptor: &MessageDescriptor,
    encoded: &[u8],
    which: Unknown,
) -> Result<BTreeSet<FieldPath>> {
    fn walk(
        descriptor: &MessageDescriptor,
        encoded: &[u8],
        which: Unknown,
        path: &mut FieldPath,
        found: &mut BTreeSet<FieldPath>,
    ) -> Result<()> {
        let message = Message::parse(descriptor, encoded)?;
        for number in message.numbers() {
            path.push(number);
            match Member::numbered(descriptor, number).map(|member| (member.kind(), member)) {
                Some((Kind::Message(inner), member)) => {
                    let mut values = message.values(&member);
                    values
                        .try_for_each(|value| walk(&inner, value?.bytes()?, which, path, found))?;
                }
                Some(_) => {}
                None if which == Unknown::Newer
                    && descriptor.reserved_ranges().any(|it| it.contains(&number)) => {}
                None if found.len() < MOST_FOUND => drop(found.insert(path.clone())),
                None => {}
            }
            path.pop();
        }
        Ok(())
    }
    let mut found = BTreeSet::new();
    walk(descriptor, encoded, which, &mut Vec::new(), &mut found).map(|()| found)
}

/// Returns the record without the field at `path`.
pub(crate) fn strip(
    descriptor: &MessageDescriptor,
    encoded: &[u8],
    path: &[u32],
) -> Result<Vec<u8>> {
    let Some((&first, rest)) = path.split_first() else { return Ok(encoded.to_vec()) };
    let message = Message::parse(descriptor, encoded)?;
    let mut encoder = Encoder::default();
    for number in message.numbers() {
        match Member::numbered(descriptor, number).map(|member| (member.kind(), member)) {
            _ if number == first && rest.is_empty() => {}
            Some((Kind::Message(inner), member)) if number == first => {
                for value in message.values(&member) {
                    encoder.message(&member, &strip(&inner, value?.bytes()?, rest)?)?;
                }
            }
            _ => encoder.out.extend(message.encoded(number).flatten()),
        }
    }
    Ok(encoder.out)
}

/// Returns `new` with the unknown fields of `old`, or `None` if that has none.
pub(crate) fn keep_unknown(
    descriptor: &MessageDescriptor,
    old: &[u8],
    new: &[u8],
) -> Result<Option<Vec<u8>>> {
    if find(descriptor, old, Unknown::All)?.is_empty() {
        return Ok(None);
    }
    let [old, new] = [canonical(descriptor, old)?, canonical(descriptor, new)?];
    canonical(descriptor, &graft(descriptor, &old, &new)?).map(Some)
}

fn graft(descriptor: &MessageDescriptor, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let old = Message::parse(descriptor, old)?;
    let new = Message::parse(descriptor, new)?;
    let mut encoder = Encoder::default();
    let is_dropped =
        |&number: &u32| Member::numbered(descriptor, number).is_none() && !new.has(number);
    encoder.out.extend(old.numbers().filter(is_dropped).flat_map(|it| old.encoded(it)).flatten());

    for number in new.numbers() {
        let member = Member::numbered(descriptor, number).filter(|_| old.has(number));
        let Some((Kind::Message(inner), member)) = member.map(|member| (member.kind(), member))
        else {
            encoder.out.extend(new.encoded(number).flatten());
            continue;
        };
        for (former, element) in pair_up(&member, &inner, [&old, &new])? {
            encoder.message(&member, &graft(&inner, former, element)?)?;
        }
    }
    Ok(encoder.out)
}

/// Returns each message that `new` has in a field, after the one of `old` that it was, or else an empty one.
///
/// An element of a list is found by its known fields. Those that were edited go by their order, if as
/// many have gone as have come.
fn pair_up<'m>(
    member: &Member,
    inner: &MessageDescriptor,
    [old, new]: [&Message<'m>; 2],
) -> Result<Vec<(&'m [u8], &'m [u8])>> {
    if member.is_map() {
        let former = std::collections::BTreeMap::from_iter(old.entries(member)?);
        let pair = |(key, entry)| (former.get(&key).copied().unwrap_or_default(), entry);
        return Ok(new.entries(member)?.into_iter().map(pair).collect());
    }
    let elements =
        |side: &Message<'m>| side.values(member).map(|it| it?.bytes()).collect::<Result<Vec<_>>>();
    let known = |element: &[u8]| {
        let mut encoder = Encoder { drops_unknown_fields: true, ..Encoder::default() };
        encoder
            .copy(inner, &Message::parse(inner, element)?, Depth::default())
            .map(|()| encoder.out)
    };
    let [old, new] = [elements(old)?, elements(new)?];
    let mut places: HashMap<Vec<u8>, VecDeque<usize>> = HashMap::new();
    for (place, element) in old.iter().enumerate() {
        places.entry(known(element)?).or_default().push_back(place);
    }
    let mut found = Vec::new();
    for element in &new {
        found.push(places.get_mut(&known(element)?).and_then(VecDeque::pop_front));
    }
    let gone = BTreeSet::from_iter(places.into_values().flatten());
    if gone.len() == found.iter().filter(|place| place.is_none()).count() {
        found
            .iter_mut()
            .filter(|it| it.is_none())
            .zip(gone)
            .for_each(|(it, place)| *it = Some(place));
    }
    Ok(found.into_iter().map(|place| place.map_or(&[][..], |place| old[place])).zip(new).collect())
}
