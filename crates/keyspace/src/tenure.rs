//! Which slots a group owns, and those that are on their way in or out.
//!
//! A slot on its way has its keys in the *limbo*, a keyspace of its own that no view reaches. So no
//! command sees them, and they neither expire nor are evicted.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use quorate_types::format::{Reader, ensure};

use crate::record::{self, Effect};
use crate::{FormatError, Journal, Keyspace, Slot, SlotSet};

/// What a slot is to a group. Variants are stored by position: new ones go last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Phase {
    #[default]
    Absent,
    Owned,
    /// Its keys are arriving from its owner.
    Importing,
    /// It is no longer served, and that group may have taken it over.
    Fenced {
        to: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Tenure {
    pub phase: Phase,
    /// That of the latest move of the slot that this group knows of. It never falls.
    pub epoch: u64,
}

#[derive(Default)]
pub(crate) struct Moves {
    /// Every slot that has ever been in a move.
    tenures: BTreeMap<Slot, Tenure>,
    in_limbo: SlotSet,
    /// It exists while any slot is in it.
    pub limbo: Option<Box<Keyspace>>,
    /// It is stored and restored with [`Slot::FIRST`].
    pub settled_version: u64,
}

impl Moves {
    #[inline]
    pub fn limbo_of(&mut self, slot: Slot) -> Option<&mut Keyspace> {
        self.limbo.as_deref_mut().filter(|_| self.in_limbo.contains(slot))
    }
}

impl Keyspace {
    pub fn tenure(&self, slot: Slot) -> Tenure {
        let phase = if self.owned.contains(slot) { Phase::Owned } else { Phase::Absent };
        self.moves.tenures.get(&slot).copied().unwrap_or(Tenure { phase, epoch: 0 })
    }

    /// The slots that are importing or fenced.
    pub fn in_transit(&self) -> impl Iterator<Item = (Slot, Tenure)> {
        let slots = self.moves.limbo.iter().flat_map(|_| self.moves.in_limbo.iter());
        slots.map(|slot| (slot, self.tenure(slot)))
    }

    pub fn has_fence(&self) -> bool {
        self.in_transit().any(|(_, tenure)| matches!(tenure.phase, Phase::Fenced { .. }))
    }

    /// Whether it has never owned a slot, nor heard of a move.
    pub fn is_new(&self) -> bool {
        self.owned.is_empty() && self.moves.tenures.is_empty() && self.settled_version() == 0
    }

    /// About how much memory the keys of an owned slot take.
    pub fn slot_bytes(&self, slot: Slot) -> u64 {
        self.table(slot).map_or(0, |table| table.memory_bytes() as u64)
    }

    /// A slot keeps its keys when it becomes owned or fenced, and loses them otherwise.
    pub fn set_tenure(&mut self, slots: &SlotSet, tenure: Tenure, journal: &mut Journal) {
        for slot in slots.iter() {
            self.execute(slot, Effect::Tenure(tenure), journal);
        }
    }

    /// The latest version of the cluster's plan that this group was found to fulfil.
    pub fn settled_version(&self) -> u64 {
        self.moves.settled_version
    }

    pub fn settle(&mut self, version: u64, journal: &mut Journal) {
        self.execute(Slot::FIRST, Effect::Settled { version }, journal);
    }

    /// Applies and logs another group's records. Each must change the keys of a slot that is
    /// importing under `epoch`. After an error, those slots must be given up.
    pub fn import(
        &mut self,
        records: &[u8],
        epoch: u64,
        journal: &mut Journal,
    ) -> Result<(), FormatError> {
        let (mut records, mut checked) = (Reader::new(records), None);
        while !records.is_empty() {
            let (slot, effect) = record::read(&mut records)?;
            if checked.replace(slot) != Some(slot) {
                let tenure = Tenure { phase: Phase::Importing, epoch };
                ensure(self.tenure(slot) == tenure, "a slot is not importing")?;
            }
            ensure(effect.is_about_keys(), "a record cannot be imported")?;
            self.apply(slot, effect)?;
            journal.append(slot, &effect);
        }
        Ok(())
    }

    pub(crate) fn apply_tenure(&mut self, slot: Slot, tenure: Tenure) {
        let table = self.holder(slot).replace_table(slot, None);
        self.place(slot, tenure);
        match tenure.phase {
            Phase::Owned | Phase::Fenced { .. } => _ = self.holder(slot).replace_table(slot, table),
            Phase::Absent | Phase::Importing => self.garbage.extend(table.map(|it| it as _)),
        }
    }

    /// Where the table of `slot` is.
    pub(crate) fn holder(&mut self, slot: Slot) -> &mut Self {
        if self.moves.limbo_of(slot).is_none() {
            return self;
        }
        self.moves.limbo_of(slot).expect("it has just been seen")
    }

    /// Sets the tenure of a slot that has no table.
    pub(crate) fn place(&mut self, slot: Slot, tenure: Tenure) {
        let moves = &mut self.moves;
        let is_in_transit = matches!(tenure.phase, Phase::Importing | Phase::Fenced { .. });
        if tenure.epoch == 0 && !is_in_transit {
            moves.tenures.remove(&slot);
        } else {
            moves.tenures.insert(slot, tenure);
        }
        if tenure.phase == Phase::Owned {
            self.owned.insert(slot);
        } else {
            self.owned.remove(slot);
        }
        if is_in_transit {
            moves.in_limbo.insert(slot);
            if moves.limbo.is_none() {
                self.moves.limbo = Some(Box::new(self.annex()));
            }
        } else if moves.in_limbo.remove(slot)
            && let Some(limbo) = moves.limbo.take_if(|_| moves.in_limbo.is_empty())
        {
            self.changed_part_bytes += limbo.changed_part_bytes;
            self.garbage.push(limbo);
        }
    }
}
