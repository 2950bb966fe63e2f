//! The stories, a short range of seeds, and checks of the simulator itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quorate_simulator::{Report, STEPS, Tally, run_seed, tell};

/// A story must hold under this many different timings.
const STORY_SEEDS: u64 = 3;
const SEEDS: u64 = 100;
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

/// Group 1 gives a slot to group 2 under writes. The victim loses power as a leader takes the step,
/// and again in a second run when that has had time to commit.
#[test]
fn a_move_survives_a_crash_at_every_step() {
    let parties = ["source", "target", "catalog"];
    let cases = STEPS.iter().flat_map(|step| parties.map(|party| (step, party)));
    for (seed, (step, party)) in (0..).zip(cases) {
        for delay_ms in [0, 4] {
            let story = format!(
                "cluster nodes=3 groups=2\nn1 MSET {{2}}colour red {{2}}large x*9000\n\
                 pester n1 INCR {{2}}hits\nmove {{2}} 2\nwave {step}\nwait {delay_ms}\n\
                 power-cut @{party}\nwait 600\ndisconnect n1\nheal\noutcome\n\
                 any GET {{2}}colour ; GET {{2}}large\n---\nOK\nDone\n\"red\"\nx*9000\n"
            );
            tell(&story, seed).unwrap_or_else(|error| panic!("{story}with seed {seed}: {error:#}"));
        }
    }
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
    let endings =
        ["abandoned", "lifted", "operations cancelled", "rebalances done", "removals done"];
    for path in STEPS.into_iter().chain(endings) {
        assert!(tally.get(path) >= SEEDS / 100, "too few {path}:\n{tally}");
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
