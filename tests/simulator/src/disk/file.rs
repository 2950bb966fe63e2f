//! A file under a page cache. A power cut keeps any subset of its unsynced sectors.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_storage::File;

use super::Drive;

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Contents {
    cached: Vec<u8>,
    synced_len: usize,
    unsynced: BTreeMap<usize, Sector>,
    last_write_at: usize,
    /// Where the last write that was synced begins.
    last_synced_at: usize,
}

struct Sector {
    on_disk: Vec<u8>,
    /// Linux marks a page clean when writing it fails, so later syncs pass it by.
    is_abandoned: bool,
}

impl Contents {
    pub fn len(&self) -> usize {
        self.cached.len()
    }

    pub fn lose_power(&mut self) {
        let loss_in_four = fastrand::u8(1..=4);
        for (index, sector) in std::mem::take(&mut self.unsynced) {
            if fastrand::u8(..4) < loss_in_four {
                let start = index * SECTOR_BYTES;
                let range = self.sector(index);
                self.cached[range].fill(0);
                self.cached[start..][..sector.on_disk.len()].copy_from_slice(&sector.on_disk);
            }
        }
        self.cached.truncate(fastrand::usize(self.synced_len..=self.len()));
        self.synced_len = self.len();
    }

    /// Spares the last synced write, whose damage no log can tell from a torn write.
    pub fn damage_earlier_write(&mut self) {
        self.damage(0..self.last_synced_at);
    }

    pub fn shorten(&mut self) {
        self.cached.truncate(fastrand::usize(..self.len()));
        self.synced_len = self.len();
    }

    pub fn damage_from(&mut self, start: usize) {
        self.damage(start..self.len());
    }

    fn damage(&mut self, place: Range<usize>) {
        if let Some(at) = fastrand::choice(place) {
            self.cached[at] ^= fastrand::u8(1..);
        }
    }

    fn sector(&self, index: usize) -> Range<usize> {
        (index * SECTOR_BYTES).min(self.len())..((index + 1) * SECTOR_BYTES).min(self.len())
    }

    fn write(&mut self, bytes: &[u8], offset: usize) {
        let end = offset + bytes.len();
        self.cached.resize(self.len().max(end), 0);
        for index in offset / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES) {
            let on_disk = self.sector(index);
            let sector = || Sector { on_disk: self.cached[on_disk].to_vec(), is_abandoned: false };
            self.unsynced.entry(index).or_insert_with(sector).is_abandoned = false;
        }
        self.cached[offset..end].copy_from_slice(bytes);
        self.last_write_at = offset;
    }
}

pub(super) struct Handle {
    pub drive: Drive,
    pub contents: Arc<Mutex<Contents>>,
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.drive.begin_read()?;
        let contents = self.contents.lock();
        let bytes = contents.cached.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut contents, offset) = (self.contents.lock(), offset as usize);
        self.drive.begin_change()?;
        self.drive.claim_room((offset + bytes.len()).saturating_sub(contents.len()))?;
        contents.write(bytes, offset);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut contents = self.contents.lock();
        let begun = self.drive.begin_change();
        if begun.is_ok() {
            contents.unsynced.retain(|_, sector| sector.is_abandoned);
            (contents.synced_len, contents.last_synced_at) =
                (contents.len(), contents.last_write_at);
        } else if self.drive.fatal_mishap().is_none() {
            contents.unsynced.values_mut().for_each(|sector| sector.is_abandoned = true);
        }
        begun
    }
}
