//! Loads a snapshot.

use std::io;

use quorate_types::format::{Reader, ensure};
use quorate_types::table::Layout;
use quorate_types::{Loader, Shelving};

use crate::{FormatError, Keyspace, Slot, SlotSet, Tenure};

/// What a root says of one slot.
struct SlotLayout {
    slot: Slot,
    tenure: Tenure,
    chunks: Layout,
}

impl Keyspace {
    /// Resets the slots in `only`, or all slots, to a snapshot: their keys and their tenure.
    /// Without a `root` they become empty and unowned.
    ///
    /// Bad bytes give [`io::ErrorKind::InvalidData`]. The old keys are freed first, so that memory
    /// never holds both, and after an error those slots must be restored again before any use.
    pub fn restore(
        &mut self,
        only: Option<&SlotSet>,
        root: Option<&[u8]>,
        read_chunk: &mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        self.restore_with(only, root, read_chunk, None)
    }

    /// The same, but with `shelving` sealed blocks stay where they are stored.
    pub fn restore_with(
        &mut self,
        only: Option<&SlotSet>,
        root: Option<&[u8]>,
        read_chunk: &mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
        shelving: Option<Shelving>,
    ) -> io::Result<()> {
        let (settled_version, layouts) = root.map_or(Ok((0, Vec::new())), read_root)?;
        self.forget_usage();
        let is_chosen = |slot| only.is_none_or(|only| only.contains(slot));
        for slot in Slot::all().filter(|&slot| is_chosen(slot)) {
            self.holder(slot).replace_table(slot, None);
            self.place(slot, Tenure::default());
        }
        if is_chosen(Slot::FIRST) {
            self.moves.settled_version = settled_version;
        }
        if only.is_none() {
            self.changed_part_bytes = 0;
        }

        let mut loader = Loader::new(self.hasher.clone(), read_chunk);
        loader.shelving = shelving;
        for SlotLayout { slot, tenure, chunks } in
            layouts.into_iter().filter(|it| is_chosen(it.slot))
        {
            self.place(slot, tenure);
            if !chunks.is_empty() {
                let table = loader.keys(&chunks)?;
                self.holder(slot).replace_table(slot, Some(Box::new(table)));
            }
        }
        Ok(())
    }
}

fn read_root(root: &[u8]) -> Result<(u64, Vec<SlotLayout>), FormatError> {
    let mut root = Reader::new(root);
    let mut layouts: Vec<SlotLayout> = Vec::new();
    let (settled_version, count): (u64, u16) = root.read_versioned()?;
    for _ in 0..count {
        let (slot, tenure): (u16, Tenure) = root.read()?;
        let slot = Slot::try_from(slot)?;
        ensure(layouts.last().is_none_or(|last| last.slot < slot), "slots are out of order")?;
        layouts.push(SlotLayout { slot, tenure, chunks: Layout::read(&mut root)? });
    }
    root.finish()?;
    Ok((settled_version, layouts))
}
