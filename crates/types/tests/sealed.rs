//! Sealed blocks must read the same wherever they are, and keep to their budget.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use quorate_types::format::Reader;
use quorate_types::table::KeyHasher;
use quorate_types::{
    Cache, Cold, Loader, PIECE_BYTES, Pinned, Saver, Sealed, Shelf, Shelving, Source,
};

const BUDGET_BYTES: u64 = 200_000;

#[derive(Default)]
struct Disk {
    chunks: Mutex<BTreeMap<u64, Vec<u8>>>,
    reports: AtomicUsize,
}

impl Source for Disk {
    fn read(&self, id: u64) -> io::Result<Vec<u8>> {
        self.chunks.lock().unwrap().get(&id).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn report(&self, _: &io::Error) {
        self.reports.fetch_add(1, Relaxed);
    }
}

/// Blocks with the bytes that they should have, and their latest snapshot.
struct Replica {
    cache: Arc<Cache>,
    shelf: Arc<Shelf>,
    disk: Arc<Disk>,
    blocks: Vec<(Arc<Sealed>, Vec<u8>)>,
    head: Vec<u8>,
    next_id: u64,
}

impl Replica {
    fn new() -> Self {
        let (cache, (disk, blocks, head)) = (Cache::new(BUDGET_BYTES), Default::default());
        Self { shelf: Shelf::new(cache.clone()), cache, disk, blocks, head, next_id: 1 }
    }

    fn add(&mut self, rng: &mut Rng, len: usize) {
        let mut bytes = vec![0; len];
        rng.fill(&mut bytes);
        let block = Sealed::new(bytes.clone());
        self.shelf.add(&block);
        self.blocks.push((block, bytes));
    }

    fn save(&mut self) {
        let (mut saver, dead_bytes) =
            (Saver::new(self.next_id, self.next_id), self.shelf.dead_bytes());
        self.head.clear();
        self.blocks.iter().for_each(|(block, _)| saver.sealed(block, &mut self.head));
        let mut chunks = self.disk.chunks.lock().unwrap();
        for (id, chunk) in saver.changed {
            chunk.encode(chunks.entry(id).or_default());
        }
        chunks.retain(|id, _| saver.needed.contains(id) || self.shelf.uses(*id));
        self.shelf.note_snapshot(saver.blocks, &(self.disk.clone() as _), dead_bytes);
        self.next_id = saver.next_id;
    }

    fn restore(&self, checks_blocks: bool) -> io::Result<Vec<Arc<Sealed>>> {
        let mut read = |_| panic!("blocks are read through their source");
        let (mut loader, mut head) =
            (Loader::new(KeyHasher::new(1), &mut read), Reader::new(&self.head));
        let (shelf, source) = (self.shelf.clone(), self.disk.clone());
        loader.shelving = Some(Shelving { shelf, source, checks_blocks });
        self.blocks.iter().map(|_| loader.sealed(&mut head)).collect()
    }

    fn with_stored_blocks(count: usize) -> Self {
        let (mut replica, mut rng) = (Self::new(), Rng::with_seed(1));
        (0..count).for_each(|_| replica.add(&mut rng, 50_000));
        replica.save();
        replica
    }
}

#[test]
fn blocks_match_a_model_through_saving_trimming_pinning_and_restoring() {
    let (mut replica, mut rng) = (Replica::new(), Rng::with_seed(1));
    let (mut trimmed, mut pinned) = (Vec::new(), Pinned::default());
    for _ in 0..600 {
        let chosen = rng.choice(0..replica.blocks.len());
        match (rng.u8(..9), chosen) {
            (0, _) => replica.save(),
            (1, _) => (trimmed, pinned) = Default::default(),
            (2 | 3, Some(at)) => trimmed.push(replica.blocks.remove(at)),
            (4, Some(at)) => pinned.load(Cold(vec![replica.blocks[at].0.clone()])).unwrap(),
            (5, _) => {
                replica.save();
                let restored = replica.restore(false).unwrap();
                assert!(restored.iter().zip(&replica.blocks).all(|(a, b)| Arc::ptr_eq(a, &b.0)));
            }
            _ => {
                let len = rng.choice([1, 9000, PIECE_BYTES, 2 * PIECE_BYTES + 1]).unwrap();
                replica.add(&mut rng, len);
            }
        }
        for (block, bytes) in rng.choice(&replica.blocks).into_iter().chain(rng.choice(&trimmed)) {
            assert!(*block.load().unwrap() == **bytes);
        }
        let cache = &replica.cache;
        assert!(cache.resident_bytes() <= BUDGET_BYTES.max(cache.unstored_bytes()));
    }

    drop((trimmed, pinned));
    replica.save();
    replica.blocks.clear();
    assert!(replica.shelf.dead_bytes() > 0);
    replica.save();
    let Replica { cache, shelf, disk, .. } = replica;
    assert_eq!((cache.resident_bytes(), shelf.stored_bytes(), shelf.dead_bytes()), (0, 0, 0));
    assert!(disk.chunks.lock().unwrap().is_empty());
}

#[test]
fn a_read_larger_than_the_budget_ends_after_a_few_doubling_loads() {
    let replica = Replica::with_stored_blocks(150);
    let blocks: Vec<_> = replica.blocks.iter().map(|(block, _)| block.clone()).collect();
    let (mut pinned, mut loads) = (Pinned::default(), 0);
    while let Some(at) = blocks.iter().position(|block| block.bytes().is_err()) {
        pinned.load(Cold(blocks[at..].to_vec())).unwrap();
        loads += 1;
    }
    assert_eq!(loads, 4);
    drop(pinned);
    assert_eq!(blocks.iter().filter(|block| block.bytes().is_ok()).count(), 4);
}

#[test]
fn only_the_shelves_that_fill_the_budget_are_overfull() {
    let (mut replica, mut rng) = (Replica::new(), Rng::with_seed(1));
    let (other, small) = (Shelf::new(replica.cache.clone()), Sealed::new(vec![0; 1000]));
    other.add(&small);
    replica.add(&mut rng, 150_000);
    assert!(!replica.shelf.is_overfull());
    replica.add(&mut rng, 150_000);
    assert!(replica.shelf.is_overfull() && !other.is_overfull());
    replica.save();
    assert!(!replica.shelf.is_overfull());
}

#[test]
fn damage_is_reported_and_never_served() {
    let replica = Replica::with_stored_blocks(8);
    replica.disk.chunks.lock().unwrap().get_mut(&1).unwrap()[100] ^= 1;
    assert_eq!(replica.blocks[0].0.load().unwrap_err().kind(), io::ErrorKind::InvalidData);
    assert_eq!(replica.disk.reports.load(Relaxed), 1);
    assert!(replica.restore(false).is_ok());
    assert_eq!(replica.restore(true).unwrap_err().kind(), io::ErrorKind::InvalidData);
}
