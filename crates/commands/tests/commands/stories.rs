//! Tells every story in `tests/stories` to both servers.
//!
//! A file is one connection to an empty server. Its scenes are separated by blank lines, and each
//! is comments, commands, `---`, then what `redis-cli` prints.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Server;
use crate::local::Local;
use crate::redis::Redis;

fn stories() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stories");
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

fn tell(path: &Path, server: &mut impl Server) {
    for scene in fs::read_to_string(path).unwrap().trim_end().split("\n\n") {
        let (script, expected) = scene.split_once("\n---\n").expect("a scene has a --- line");
        let commands = script.lines().filter(|line| !line.starts_with('#'));
        let printed = commands.map(|line| server.show(line)).collect::<Vec<_>>().join("\n");
        assert!(printed == expected, "{}:\n{scene}\n--- but got\n{printed}", path.display());
    }
}

#[test]
fn stories_hold_for_us() {
    for path in stories() {
        let mut local = Local::new();
        tell(&path, &mut local);
        local.assert_replay_agrees();
    }
}

#[test]
fn stories_hold_for_redis() {
    let mut redis = Redis::start();
    for path in stories() {
        redis.reconnect();
        assert_eq!(redis.show("FLUSHALL"), "OK");
        tell(&path, &mut redis);
    }
}
