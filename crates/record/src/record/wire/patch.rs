//! The difference between two encoded records, as some fields and the paths that name them.

use prost_reflect::{Kind, MessageDescriptor};

use super::message::{Depth, Member, Message, invalid};
use super::{Encoder, canonical};
use crate::error::Result;

/// Field numbers. Each but the last names one message, and no list or map.
pub(crate) type FieldPath = Vec<u32>;

/// What to do if a path sets one member of a oneof, and none names the member that is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rivals {
    Erase,
    /// The author of the paths may not know that member.
    Refuse,
}

/// Returns whether two encodings have the same fields.
pub(crate) fn is_same(
    descriptor: &MessageDescriptor,
    one: Option<&[u8]>,
    other: Option<&[u8]>,
) -> bool {
    let normal = |encoded: Option<&[u8]>| canonical(descriptor, encoded?).ok();
    one == other
        || one.is_some()
            && other.is_some()
            && normal(one).is_some_and(|it| Some(it) == normal(other))
}

/// Returns the fields of `new` that differ from `old`, and the paths of those and of the cleared ones.
pub(crate) fn diff(
    descriptor: &MessageDescriptor,
    old: &[u8],
    new: &[u8],
) -> Result<(Vec<u8>, Vec<FieldPath>)> {
    let [old, new] = [canonical(descriptor, old)?, canonical(descriptor, new)?];
    let mut encoder = Encoder::default();
    let sides = [Message::parse(descriptor, &old)?, Message::parse(descriptor, &new)?];
    let paths = write_changed(&mut encoder, descriptor, sides)?;
    Ok((encoder.out, paths))
}

fn write_changed(
    encoder: &mut Encoder,
    descriptor: &MessageDescriptor,
    [old, new]: [Message<'_>; 2],
) -> Result<Vec<FieldPath>> {
    let mut paths = Vec::new();
    for number in old.numbers().chain(new.numbers().filter(|&number| !old.has(number))) {
        if old.encoded(number).eq(new.encoded(number)) {
            continue;
        }
        match single_message(descriptor, number).filter(|_| old.has(number) && new.has(number)) {
            Some((member, inner)) => encoder.nested(&member, |encoder| {
                let sides = [old.message(&member, &inner)?, new.message(&member, &inner)?];
                let within = write_changed(encoder, &inner, sides)?;
                paths.extend(within.into_iter().map(|path| [vec![number], path].concat()));
                Ok(())
            })?,
            None => {
                encoder.out.extend(new.encoded(number).flatten());
                paths.push(vec![number]);
            }
        }
    }
    Ok(paths)
}

/// Returns `old` with the fields at `paths` as they are in `new`. The others keep their bytes, even
/// those that the descriptor doesn't know.
pub(crate) fn apply<'p>(
    descriptor: &MessageDescriptor,
    old: &[u8],
    new: &[u8],
    paths: impl IntoIterator<Item = &'p [u32]>,
    rivals: Rivals,
) -> Result<Vec<u8>> {
    let mut paths = Vec::from_iter(paths);
    paths.sort_unstable();
    let mut encoder = Encoder::default();
    let sides = [Message::parse(descriptor, old)?, Message::parse(descriptor, new)?];
    write_patched(&mut encoder, descriptor, sides, &paths, rivals, Depth::default())?;
    canonical(descriptor, &encoder.out)
}

fn write_patched(
    encoder: &mut Encoder,
    descriptor: &MessageDescriptor,
    [old, new]: [Message<'_>; 2],
    paths: &[&[u32]],
    rivals: Rivals,
    depth: Depth,
) -> Result<()> {
    let is_named =
        |number: &u32| paths.binary_search_by_key(&Some(number), |path| path.first()).is_ok();
    if rivals == Rivals::Refuse {
        for oneof in descriptor.oneofs() {
            let set = oneof.fields().find(|it| is_named(&it.number()) && new.has(it.number()));
            let rival = oneof.fields().find(|it| !is_named(&it.number()) && old.has(it.number()));
            if let (Some(set), Some(rival)) = (set, rival) {
                let (set, rival) = (set.name(), rival.name());
                return Err(invalid(format!(
                    "setting {set} would erase {rival}, which the edit doesn't name"
                )));
            }
        }
    }
    // What is replaced comes last, so it wins in a oneof.
    encoder
        .out
        .extend(old.numbers().filter(|it| !is_named(it)).flat_map(|it| old.encoded(it)).flatten());

    for paths in paths.chunk_by(|a, b| a.first() == b.first()) {
        match *paths[0] {
            [] => return Err(invalid("the path of a field is empty")),
            [number] => encoder.out.extend(new.encoded(number).flatten()),
            [number, ..] if old.has(number) || new.has(number) => {
                let not_a_message = || {
                    invalid(format!("a path leads through field {number}, which isn't one message"))
                };
                let (member, inner) =
                    single_message(descriptor, number).ok_or_else(not_a_message)?;
                let sides = [old.message(&member, &inner)?, new.message(&member, &inner)?];
                let rest = Vec::from_iter(paths.iter().map(|path| &path[1..]));
                encoder.nested(&member, |it| {
                    write_patched(it, &inner, sides, &rest, rivals, depth.deeper()?)
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn single_message(
    descriptor: &MessageDescriptor,
    number: u32,
) -> Option<(Member, MessageDescriptor)> {
    let member = Member::numbered(descriptor, number).filter(|it| !it.is_list() && !it.is_map())?;
    let Kind::Message(inner) = member.kind() else { return None };
    Some((member, inner))
}
