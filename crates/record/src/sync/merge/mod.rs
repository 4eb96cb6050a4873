//! Joining two edits of one record, field by field, against the *base* that both started from.
//!
//! A field that only one side has changed takes that side's value. Messages and maps are entered, and a
//! oneof is one field. Where both have changed a field, its rule decides. With no rule that *clashes*:
//! ours wins, since it will reach the server later.

mod lines;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lodger_schema::{Definition, MergeRule};
use prost_reflect::{Kind, MessageDescriptor};

use crate::error::Result;
use crate::record::wire::message::{Member, Message, bits_of, integer, text};
use crate::record::wire::{Encoder, Wire, canonical};

#[derive(Clone, Copy)]
pub(super) struct Sides<T> {
    pub(super) base: T,
    pub(super) ours: T,
    pub(super) theirs: T,
}

pub(super) struct Merger<'d> {
    definition: &'d Definition,
    /// Whether our counters hold our own differences. Those of a copy may hold theirs too.
    adds_counters: bool,
    pub(super) has_clashed: bool,
}

impl<T> Sides<T> {
    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Sides<U> {
        Sides { base: change(self.base), ours: change(self.ours), theirs: change(self.theirs) }
    }

    fn try_map<U>(self, mut change: impl FnMut(T) -> Result<U>) -> Result<Sides<U>> {
        Ok(Sides {
            base: change(self.base)?,
            ours: change(self.ours)?,
            theirs: change(self.theirs)?,
        })
    }

    fn as_ref(&self) -> Sides<&T> {
        Sides { base: &self.base, ours: &self.ours, theirs: &self.theirs }
    }

    fn all(self) -> [T; 3] {
        [self.base, self.ours, self.theirs]
    }
}

impl<T: PartialEq> Sides<T> {
    /// Returns the side that has changed, unless both have.
    fn only_change(&self) -> Option<&T> {
        if self.ours == self.base {
            Some(&self.theirs)
        } else {
            (self.theirs == self.base).then_some(&self.ours)
        }
    }
}

impl<'d> Merger<'d> {
    pub(super) fn new(definition: &'d Definition, adds_counters: bool) -> Self {
        Self { definition, adds_counters, has_clashed: false }
    }

    /// With no base, both sides have created the record.
    pub(super) fn record(
        &mut self,
        descriptor: &MessageDescriptor,
        sides: Sides<&[u8]>,
    ) -> Result<Vec<u8>> {
        // An empty base may lack a required field.
        let normal = sides
            .try_map(|it| if it.is_empty() { Ok(Vec::new()) } else { canonical(descriptor, it) })?;
        canonical(descriptor, &self.message(descriptor, normal.as_ref().map(Vec::as_slice))?)
    }

    fn message(&mut self, descriptor: &MessageDescriptor, sides: Sides<&[u8]>) -> Result<Vec<u8>> {
        let messages = sides.try_map(|encoded| Message::parse(descriptor, encoded))?;
        let messages = messages.as_ref();
        // The members of a oneof share their position.
        let mut units: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
        for number in messages.all().into_iter().flat_map(Message::numbers) {
            let position = Member::numbered(descriptor, number).map_or(number, |it| it.position());
            units.entry(position).or_default().insert(number);
        }

        let mut encoder = Encoder::default();
        for (position, numbers) in units {
            let field = |side: &Message<'_>| {
                Vec::from_iter(numbers.iter().flat_map(|&it| side.encoded(it)).flatten().copied())
            };
            let fields = messages.map(field);
            let member = Member::numbered(descriptor, position).filter(|it| !is_in_oneof(it));
            if let Some(changed) = fields.only_change() {
                encoder.out.extend(changed);
            } else if !member
                .map_or(Ok(false), |member| self.join(&mut encoder, &member, messages))?
            {
                self.has_clashed |= fields.ours != fields.theirs;
                encoder.out.extend(fields.ours);
            }
        }
        Ok(encoder.out)
    }

    /// Writes a field that both sides have changed, and returns whether it has found a way.
    fn join(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        sides: Sides<&Message<'_>>,
    ) -> Result<bool> {
        let rule = match member {
            Member::Field(field) => self.definition.merge_rule(field),
            Member::Extension(_) => MergeRule::Last,
        };
        let is_in_both = sides.ours.has(member.number()) && sides.theirs.has(member.number());
        match (rule, member.kind()) {
            (MergeRule::Counter, kind) if self.adds_counters => {
                let counts =
                    sides.try_map(|side| Ok(integer(&kind, side.scalar(member)?.number()?)))?;
                let sum = bits_of(&kind, counts.ours + counts.theirs - counts.base);
                Ok(sum.map(|sum| out.scalar(member, Wire::Number(sum))).is_some())
            }
            (MergeRule::Text, _) => {
                let texts = sides.try_map(|side| text(side.scalar(member)?.bytes()?))?;
                let joined = lines::merge(texts).filter(|_| texts.ours != texts.theirs);
                Ok(joined.map(|it| out.scalar(member, Wire::Bytes(it.as_bytes()))).is_some())
            }
            (MergeRule::Set, _) => set(out, member, sides).map(|()| true),
            (_, Kind::Message(entry)) if member.is_map() => {
                self.map(out, member, &entry, sides).map(|()| true)
            }
            (_, Kind::Message(inner)) if !member.is_list() && is_in_both && has_parts(&inner) => {
                let inners = sides.try_map(|side| {
                    side.values(member).next().map_or(Ok(&[][..]), |it| it?.bytes())
                })?;
                out.message(member, &self.message(&inner, inners)?).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn map(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        entry: &MessageDescriptor,
        sides: Sides<&Message<'_>>,
    ) -> Result<()> {
        let maps = sides.try_map(|side| side.entries(member).map(BTreeMap::from_iter))?;
        for key in BTreeSet::from_iter(maps.ours.keys().chain(maps.theirs.keys())) {
            let entries = maps.as_ref().map(|map| map.get(key).copied());
            let merged = match (entries.only_change(), entries.ours.zip(entries.theirs)) {
                (Some(changed), _) => changed.map(<[u8]>::to_vec),
                (None, Some((ours, theirs))) => Some(self.message(
                    entry,
                    Sides { base: entries.base.unwrap_or_default(), ours, theirs },
                )?),
                (None, None) => {
                    self.has_clashed = true;
                    entries.ours.map(<[u8]>::to_vec)
                }
            };
            merged.into_iter().try_for_each(|merged| out.message(member, &merged))?;
        }
        Ok(())
    }
}

/// Writes their elements without those that we have removed, and then those that we have added.
fn set(out: &mut Encoder, member: &Member, sides: Sides<&Message<'_>>) -> Result<()> {
    let lists = sides.try_map(|side| side.values(member).collect::<Result<Vec<_>>>())?;
    let sets = lists.as_ref().map(HashSet::<&Wire<'_>>::from_iter);
    let kept = lists.theirs.iter().filter(|it| sets.ours.contains(it) || !sets.base.contains(it));
    let added = lists.ours.iter().filter(|it| !sets.base.contains(it) && !sets.theirs.contains(it));
    out.list(member, |out| {
        kept.chain(added).for_each(|&element| out.scalar(member, element));
        Ok(())
    })
}

fn is_in_oneof(member: &Member) -> bool {
    matches!(member, Member::Field(field) if field.containing_oneof().is_some_and(|it| it.fields().len() > 1))
}

/// A time, an `Any` or an asset is one value. Its fields mean nothing apart.
fn has_parts(message: &MessageDescriptor) -> bool {
    let is_well_known = message.package_name() == "google.protobuf" && message.name() != "Struct";
    !is_well_known && message.full_name() != lodger_schema::ASSET
}
