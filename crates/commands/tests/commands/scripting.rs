//! Scripts and functions, where a story cannot tell it.

use std::fs;
use std::sync::Arc;

use crate::local::Local;
use crate::redis::Redis;
use crate::{Frame, Server, words};

const LIBRARY: &str = "#!lua name=lib\nredis.register_function('f', function() return 1 end)";

/// Runs `line`, with `last` as one more argument.
fn call(server: &mut impl Server, line: &str, last: impl AsRef<[u8]>) -> Frame {
    server.call(&[words(line), vec![last.as_ref().into()]].concat())
}

fn eval(server: &mut impl Server, script: &str) -> Frame {
    server.call(&["EVAL", script, "1", "{k}", "argument"].map(Vec::from))
}

fn dump(server: &mut impl Server) -> Vec<u8> {
    server.run("FUNCTION DUMP").strings()[0].into()
}

fn move_to_node(local: &mut Local, node: u64) {
    Arc::make_mut(&mut local.host.registry).node = node;
}

#[test]
fn scripts_get_the_same_replies() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/scripts.lua");
    let text = fs::read_to_string(path).unwrap();
    let compare = move || {
        let (mut local, mut redis, mut differences) = (Local::new(), Redis::start(), Vec::new());
        for hello in ["HELLO 2", "HELLO 3"] {
            assert!(!local.run(hello).is_error() && !redis.run(hello).is_error());
            for script in text.lines().filter(|line| !line.is_empty() && !line.starts_with("--")) {
                let (ours, theirs) = (eval(&mut local, script), eval(&mut redis, script));
                if ours != theirs {
                    differences.push(format!("{script}\n  ours: {ours:?}\n  Redis: {theirs:?}"));
                }
            }
            assert!(differences.is_empty(), "{hello}\n{}", differences.join("\n"));
        }
        local.assert_replay_agrees();
    };
    let thread = std::thread::Builder::new().stack_size(quorate_commands::SCRIPT_STACK_BYTES);
    thread.spawn(compare).unwrap().join().unwrap();
}

#[test]
fn each_server_restores_the_functions_that_the_other_dumps() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    // Redis compresses the padding.
    call(&mut redis, "FUNCTION LOAD", format!("{LIBRARY} --{}", "-".repeat(500)));
    let payload = dump(&mut redis);
    for line in ["APPEND", "APPEND", "REPLACE", "FLUSH"] {
        let restore = [words("FUNCTION RESTORE"), vec![payload.clone()], words(line)].concat();
        let had_it = !local.run("FCALL f 0").is_error();
        let reply = local.call(&restore);
        if had_it {
            assert_eq!(reply, redis.call(&restore));
        }
        assert_eq!(local.run("FUNCTION LIST WITHCODE"), redis.run("FUNCTION LIST WITHCODE"));
    }

    redis.run("FUNCTION FLUSH");
    assert_eq!(call(&mut redis, "FUNCTION RESTORE", dump(&mut local)).to_string(), "OK");
    assert_eq!(redis.run("FCALL f 0").integer(), 1);

    // A restore that clashes changes nothing.
    local.run("FUNCTION FLUSH");
    call(&mut local, "FUNCTION LOAD", LIBRARY.replace("name=lib", "name=other"));
    let before = dump(&mut local);
    let refusal = call(&mut local, "FUNCTION RESTORE", &payload).to_string();
    assert_eq!(refusal, "(error) ERR Function f already exists");
    assert_eq!(dump(&mut local), before);
}

#[test]
fn each_node_takes_the_same_change_once() {
    let mut local = Local::new();
    call(&mut local, "FUNCTION LOAD", LIBRARY);
    let payload = dump(&mut local);
    local.run("FUNCTION FLUSH");

    let (load, delete) = (("FUNCTION LOAD", LIBRARY.as_bytes()), ("FUNCTION DELETE", &b"lib"[..]));
    for (line, last) in [load, delete, ("FUNCTION RESTORE", &payload), delete, load] {
        for node in 1..=3 {
            move_to_node(&mut local, node);
            assert!(!call(&mut local, line, last).is_error(), "{line} on node {node}");
            assert!(call(&mut local, line, last).is_error(), "{line} again on node {node}");
        }
    }

    // Other code under the same name is no copy of the request.
    move_to_node(&mut local, 4);
    assert!(call(&mut local, "FUNCTION LOAD", format!("{LIBRARY} ")).is_error());
}

#[test]
fn deleted_libraries_leave_a_bounded_trace() {
    let mut local = Local::new();
    for number in 0..100 {
        call(&mut local, "FUNCTION LOAD", LIBRARY.replace("=lib", &format!("=lib{number}")));
        assert_eq!(local.show(&format!("FUNCTION DELETE lib{number}")), "OK");
    }
    assert_eq!(local.host.registry.entries.len(), 64);
}

#[test]
fn a_library_keeps_its_variables_until_it_is_replaced() {
    let mut local = Local::new();
    let counter = "#!lua name=counter\nlocal n = 0 \
                   redis.register_function('count', function() n = n + 1 return n end)";
    call(&mut local, "FUNCTION LOAD", counter);
    assert_eq!(local.run("FCALL count 0").integer(), 1);
    call(&mut local, "FUNCTION LOAD", LIBRARY);
    assert_eq!(local.run("FCALL count 0").integer(), 2);
    call(&mut local, "FUNCTION LOAD REPLACE", counter);
    assert_eq!(local.run("FCALL count 0").integer(), 1);
}

#[test]
fn the_cache_drops_the_least_recently_evaluated_script_and_no_loaded_one() {
    let mut local = Local::new();
    let loaded = call(&mut local, "SCRIPT LOAD", "return 'loaded'").text();
    let digest = |number| quorate_lua::sha1_hex(format!("return {number}").as_bytes());
    for number in 0..=500 {
        eval(&mut local, &format!("return {number}"));
        assert_eq!(local.run(&format!("EVALSHA {} 0", digest(0))).integer(), 0);
    }
    let exists = format!("SCRIPT EXISTS {loaded} {} {} {}", digest(0), digest(1), digest(2));
    assert_eq!(*local.run(&exists).items(), [1, 1, 0, 1].map(Frame::Integer));

    let refusal = eval(&mut local, &" ".repeat((16 << 20) + 1)).to_string();
    assert!(refusal.contains("exceeds maximum allowed size"), "{refusal}");
}
