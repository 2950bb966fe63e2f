//! The stories, a short range of seeds, and checks of the simulator itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quorate_simulator::{Report, Tally, run_seed, tell};

/// A story must hold under this many different timings.
const STORY_SEEDS: u64 = 3;
const SEEDS: u64 = 200;
const REPLAYED_SEEDS: u64 = 30;

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

fn passing(seed: u64) -> Report {
    run_seed(seed).unwrap_or_else(|failure| panic!("{failure}"))
}

/// `STORY=lease` tells only those with that in their name, which makes `RUST_LOG` readable.
#[test]
fn stories_print_what_they_say() {
    let wanted = std::env::var("STORY").unwrap_or_default();
    let mut paths = files_in("stories");
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&wanted));
    assert!(!paths.is_empty(), "no story is named like {wanted:?}");
    let failure = |path: &PathBuf| {
        let story = fs::read_to_string(path).unwrap();
        let failure = |seed| Some((seed, tell(&story, seed).err()?));
        let (seed, error) = (0..STORY_SEEDS).find_map(failure)?;
        Some(format!("{}, with seed {seed}: {error:#}\n\n", path.display()))
    };
    let failures: String = paths.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_story_that_is_wrong_fails() {
    let error = tell("cluster nodes=1\nn1 GET colour\n---\n\"red\"\n", 0).unwrap_err();
    assert!(error.to_string().ends_with("but got\n(nil)"), "{error}");
}

#[test]
fn seeds_pass_and_reach_the_rare_paths() {
    let tally = Tally::default();
    (0..SEEDS).for_each(|seed| tally.absorb(&passing(seed).tally));
    let paths = ["rebuilds", "snapshots", "installs", "exits", "disks harmed"];
    let answers =
        ["writes of unknown outcome", "writes not applied", "messages heard", "large collections"];
    for path in paths.into_iter().chain(answers) {
        assert!(tally.get(path) >= SEEDS / 10, "too few {path}:\n{tally}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| (seed, passing(seed).trace);
    let forwards: BTreeMap<_, _> = (0..REPLAYED_SEEDS).map(trace).collect();
    let backwards = std::thread::spawn(move || (0..REPLAYED_SEEDS).rev().map(trace).collect());
    assert_eq!(forwards, backwards.join().unwrap());
    assert_ne!(forwards[&0], forwards[&1]);
}

#[test]
fn the_planted_faults_still_apply() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for patch in files_in("../planted") {
        let mut check = Command::new("git");
        check.args(["apply", "--check", "--unidiff-zero"]).arg(&patch).current_dir(&root);
        assert!(check.status().unwrap().success(), "{} no longer applies", patch.display());
    }
}
