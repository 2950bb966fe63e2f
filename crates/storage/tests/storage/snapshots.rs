//! Snapshots in a real RocksDB.

use std::collections::BTreeMap;
use std::{fs, io};

use fastrand::Rng;
use quorate_storage::{
    ChunkId, GroupId, Manifest, Snapshot, SnapshotStore, SnapshotWriter, is_superseded,
};

use crate::directory::{Directory, GROUP, assert_damage};

type Chunks = BTreeMap<ChunkId, Vec<u8>>;

fn chunks(rng: &mut Rng, ids: std::ops::Range<u64>, bytes: usize) -> Chunks {
    let chunk = |id| {
        let mut chunk = vec![0; bytes];
        rng.fill(&mut chunk);
        (ChunkId(id), chunk)
    };
    ids.map(chunk).collect()
}

fn write(mut writer: SnapshotWriter, changed: &Chunks) -> SnapshotWriter {
    changed.iter().for_each(|(id, bytes)| writer.put(*id, bytes.clone()).unwrap());
    writer.sync().unwrap();
    writer
}

fn commit(mut writer: SnapshotWriter, all: &Chunks) -> Snapshot {
    let next_chunk = ChunkId(all.keys().last().unwrap().0 + 1);
    let chunks = all.keys().copied().collect();
    let manifest =
        Manifest { position: "position".into(), root: "root".into(), chunks, next_chunk };
    writer.commit(manifest).unwrap()
}

fn read(store: &SnapshotStore, group: GroupId) -> io::Result<Chunks> {
    let Some(snapshot) = store.load(group)? else { return Ok(Chunks::new()) };
    let manifest = snapshot.manifest();
    assert_eq!((&*manifest.position, &*manifest.root), (&b"position"[..], &b"root"[..]));
    manifest.chunks.iter().map(|id| Ok((*id, snapshot.read(*id)?))).collect()
}

fn reopen(directory: &Directory) -> io::Result<Chunks> {
    read(&SnapshotStore::open(&*directory.disk)?, GROUP)
}

/// A closed store with one snapshot, of chunks small enough for a table and large enough for a blob.
fn saved(directory: &Directory, rng: &mut Rng) -> Chunks {
    let store = SnapshotStore::create(&*directory.disk).unwrap();
    let all: Chunks = chunks(rng, 1..5, 50).into_iter().chain(chunks(rng, 5..9, 2000)).collect();
    commit(write(store.extend(GROUP, None), &all), &all);
    store.reclaim().unwrap();
    all
}

#[test]
fn snapshots_match_a_model_through_extending_receiving_abandoning_and_reopening() {
    let (directory, mut rng) = (Directory::new(), Rng::with_seed(1));
    let mut store = SnapshotStore::create(&*directory.disk).unwrap();
    let mut models = [0, 1, u32::MAX].map(|group| (GroupId(group), Chunks::new()));
    for step in 0..120 {
        let (group, model) = &mut models[rng.usize(..3)];
        let current = store.load(*group).unwrap();
        let next = current.as_ref().map_or(ChunkId::FIRST, |it| it.manifest().next_chunk).0;
        let (writer, mut all, first) = match rng.u8(..4) {
            0 => (store.receive(*group, current), Chunks::new(), 1),
            _ => (store.extend(*group, current), model.clone(), next),
        };
        let (count, bytes) = (rng.u64(1..8), [0, 100, 5000, 100_000][rng.usize(..4)]);
        let changed = chunks(&mut rng, first..first + count, bytes);
        let writer = write(writer, &changed);
        if rng.u8(..4) == 0 {
            drop(writer);
        } else {
            all.retain(|_, _| rng.bool());
            all.extend(changed);
            commit(writer, &all);
            *model = all;
        }

        match rng.u8(..8) {
            0 => store.reclaim().unwrap(),
            1 => {
                drop(store);
                store = SnapshotStore::open(&*directory.disk).unwrap();
            }
            _ => {}
        }
        for (group, model) in &models {
            assert!(read(&store, *group).unwrap() == *model, "step {step}, group {group}");
        }
    }
}

#[test]
fn chunks_that_no_manifest_names_are_deleted() {
    let (directory, mut rng) = (Directory::new(), Rng::with_seed(2));
    let mut all = saved(&directory, &mut rng);
    let store = SnapshotStore::open(&*directory.disk).unwrap();
    let extend = || store.extend(GROUP, store.load(GROUP).unwrap());

    drop(write(extend(), &chunks(&mut rng, 9..10, 500)));
    all.remove(&ChunkId(1));
    let extended = commit(write(extend(), &Chunks::new()), &all);
    assert_damage(extended.read(ChunkId(1)), "a dropped chunk");
    assert_damage(extended.read(ChunkId(9)), "an abandoned chunk");

    let theirs = chunks(&mut rng, 2..3, 500);
    commit(write(store.receive(GROUP, Some(extended.clone())), &theirs), &theirs);
    assert!(is_superseded(&extended.read(ChunkId(2)).unwrap_err()));
}

#[test]
fn disk_use_is_bounded_under_endless_rewrites() {
    const CHUNK_BYTES: usize = 64 << 10;
    const GARBAGE_SLACK_BYTES: usize = 16 << 20;
    const OTHER_FILES_BYTES: usize = 4 << 20;

    let (directory, mut rng) = (Directory::new(), Rng::with_seed(3));
    let store = SnapshotStore::create(&*directory.disk).unwrap();
    let (mut all, mut current) = (Chunks::new(), None);
    for round in 0..40 {
        // One chunk of each round stays, so that no file is ever all garbage.
        all.retain(|id, _| id.0 % 32 == 1);
        let changed = chunks(&mut rng, round * 32 + 1..round * 32 + 33, CHUNK_BYTES);
        let writer = write(store.extend(GROUP, current), &changed);
        all.extend(changed);
        current = Some(commit(writer, &all));
        store.reclaim().unwrap();

        let limit = 2 * all.len() * CHUNK_BYTES + GARBAGE_SLACK_BYTES + OTHER_FILES_BYTES;
        let used = directory.size_bytes("snapshots");
        assert!(used <= limit as u64, "round {round}: {used} bytes");
    }
    assert!(read(&store, GROUP).unwrap() == all);
}

/// Demands that each try is reported as damage or changes nothing, and that some are reported.
fn assert_never_served(name: &str, damage: fn(&mut Vec<u8>, usize)) {
    let mut noticed = 0;
    for seed in 0..12 {
        let (directory, mut rng) = (Directory::new(), Rng::with_seed(seed));
        let all = saved(&directory, &mut rng);
        let path = directory.files("snapshots", name).pop().unwrap();
        let mut bytes = fs::read(&path).unwrap();
        let offset = (bytes.len() - 1) * seed as usize / 11;
        damage(&mut bytes, offset);
        fs::write(path, bytes).unwrap();

        let case = format!("byte {offset} of {name}");
        match reopen(&directory) {
            Ok(found) => assert!(found == all, "{case}: {} chunks were served", found.len()),
            error => {
                assert_damage(error, case);
                noticed += 1;
            }
        }
    }
    assert!(noticed > 0, "no damage to {name} mattered");
}

#[test]
fn a_flipped_bit_is_never_served() {
    for name in [".blob", ".sst", "MANIFEST", "CURRENT"] {
        assert_never_served(name, |bytes, at| bytes[at] ^= 4);
    }
}

#[test]
fn a_shortened_file_is_never_served() {
    for name in [".blob", ".sst", "CURRENT"] {
        assert_never_served(name, Vec::truncate);
    }
}

#[test]
fn a_missing_file_is_damage() {
    for name in [".blob", ".sst", "MANIFEST", "CURRENT", ""] {
        let directory = Directory::new();
        saved(&directory, &mut Rng::with_seed(4));
        directory.files("snapshots", name).iter().for_each(|path| fs::remove_file(path).unwrap());
        assert_damage(reopen(&directory), format!("without *{name}*"));
    }
}

#[test]
fn a_chunk_in_use_is_spared_until_a_later_snapshot_even_across_a_restart() {
    let (directory, mut rng) = (Directory::new(), Rng::with_seed(1));
    let mut all = saved(&directory, &mut rng);
    let (used, unused) = (all.pop_first().unwrap(), all.pop_first().unwrap());
    let store = SnapshotStore::open(&*directory.disk).unwrap();
    for _ in 0..2 {
        let mut writer = write(store.extend(GROUP, store.load(GROUP).unwrap()), &Chunks::new());
        writer.spare(move |id| id == used.0);
        let snapshot = commit(writer, &all);
        assert_eq!(snapshot.read(used.0).unwrap(), used.1);
        assert_damage(snapshot.read(unused.0), "an unused chunk");
    }
    drop(store);

    let store = SnapshotStore::open(&*directory.disk).unwrap();
    let current = store.load(GROUP).unwrap().unwrap();
    assert!(current.has_spared_chunks());
    let snapshot = commit(write(store.extend(GROUP, Some(current)), &Chunks::new()), &all);
    assert!(!snapshot.has_spared_chunks());
    assert_damage(snapshot.read(used.0), "a chunk that was spared");
    assert_eq!(read(&store, GROUP).unwrap(), all);
}
