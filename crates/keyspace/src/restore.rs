//! Loads a snapshot.

use std::io;

use quorate_types::Loader;
use quorate_types::format::{Reader, ensure};
use quorate_types::table::Layout;

use crate::{FormatError, Keyspace, Slot, SlotSet};

/// What a root says of one slot.
struct SlotLayout {
    slot: Slot,
    owned: bool,
    chunks: Layout,
}

impl Keyspace {
    /// Resets the slots in `only`, or all slots, to a snapshot: their keys and their ownership.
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
        let layouts = root.map_or(Ok(Vec::new()), read_root)?;
        self.forget_usage();
        let is_chosen = |slot| only.is_none_or(|only| only.contains(slot));
        for slot in Slot::all().filter(|&slot| is_chosen(slot)) {
            self.owned.remove(slot);
            self.replace_table(slot, None);
        }
        if only.is_none() {
            self.changed_part_bytes = 0;
        }

        let mut loader = Loader::new(self.hasher.clone(), read_chunk);
        for SlotLayout { slot, owned, chunks } in layouts {
            if is_chosen(slot) && !chunks.is_empty() {
                let table = loader.keys(&chunks)?;
                self.replace_table(slot, Some(Box::new(table)));
            }
            if is_chosen(slot) && owned {
                self.owned.insert(slot);
            }
        }
        Ok(())
    }
}

fn read_root(root: &[u8]) -> Result<Vec<SlotLayout>, FormatError> {
    let mut root = Reader::new(root);
    let mut layouts: Vec<SlotLayout> = Vec::new();
    for _ in 0..root.read_versioned::<u16>()? {
        let (slot, owned): (u16, bool) = root.read()?;
        let slot = Slot::try_from(slot)?;
        ensure(layouts.last().is_none_or(|last| last.slot < slot), "slots are out of order")?;
        layouts.push(SlotLayout { slot, owned, chunks: Layout::read(&mut root)? });
    }
    root.finish()?;
    Ok(layouts)
}
