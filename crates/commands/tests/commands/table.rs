//! `COMMAND` says of each row what Redis says of that command.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use quorate_commands::{Cost, commands, resolve};
use quorate_differential::{Generator, Step};
use quorate_resp::{Limits, RequestBuffer};

use crate::local::Local;
use crate::redis::Redis;
use crate::{Frame, Server};

const OUR_OWN: &[&str] = &["cluster|peeraddr", "xgroup|policy", "xinfo|policy"];

fn names(server: &mut impl Server) -> Vec<String> {
    server.run("COMMAND LIST").items().iter().map(Frame::text).collect()
}

/// One command's entry, without prose notes, and with subcommands cut down to those in `known`.
fn entry(server: &mut impl Server, name: &str, known: &[String]) -> Frame {
    let mut entry = server.run(&format!("COMMAND INFO {name}")).items().remove(0);
    for spec in entry.items()[8].items() {
        if spec.items()[0] == Frame::bulk("notes") {
            spec.items().drain(..2);
        }
    }
    let subcommands = entry.items()[9].items();
    subcommands.retain_mut(|row| known.contains(&row.items()[0].text()));
    subcommands.sort();
    entry
}

#[test]
fn every_row_is_described_as_in_redis() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let mut known = names(&mut local);
    known.retain(|name| !OUR_OWN.contains(&name.as_str()) && !name.starts_with("topic"));
    for hello in ["HELLO 2", "HELLO 3"] {
        local.run(hello);
        redis.run(hello);
        for name in &known {
            let (ours, theirs) = (entry(&mut local, name, &known), entry(&mut redis, name, &known));
            assert!(ours == theirs, "{name}:\n{ours}\nRedis:\n{theirs}");
        }
    }
}

#[test]
fn keys_are_picked_out_as_in_redis() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let mut rng = fastrand::Rng::with_seed(0);
    let generator = Generator::chosen();
    for family in generator.families() {
        for step in generator.cases(family, 500, &mut rng).concat() {
            let subcommand = rng.choice(["GETKEYS", "GETKEYSANDFLAGS"]).unwrap();
            let request = [crate::words(&format!("COMMAND {subcommand}")), step.request].concat();
            let ours = local.call(&request);
            // Redis guesses at the keys of an `XREAD`, or of a script's count, that it would refuse.
            let name = request[2].to_ascii_uppercase();
            let has_bad_count = (name.starts_with(b"EVAL") || name.starts_with(b"FCALL"))
                && request.get(4).is_some_and(|it| quorate_resp::parse_integer(it).is_none());
            if !(has_bad_count || ours.is_error() && name.starts_with(b"XREAD")) {
                assert_eq!(ours, redis.call(&request), "{}", Step::exact(request));
            }
        }
    }
}

#[test]
fn the_listings_agree_with_each_other() {
    let mut local = Local::new();
    let count = commands().count();
    assert_eq!(local.run("COMMAND COUNT").integer(), count as i64);
    assert_eq!(local.run("COMMAND").items().len(), count);
    assert_eq!(local.run("COMMAND DOCS").items().len(), 2 * count);

    let names = names(&mut local);
    assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), names.len());
    for name in &names {
        let summary = local.run(&format!("COMMAND DOCS {name}")).items()[1].items()[1].text();
        assert!(summary.ends_with('.'), "{name} needs a summary");
        if let Some((parent, subcommand)) = name.split_once('|') {
            assert!(local.show(&format!("{parent} HELP")).contains(&subcommand.to_uppercase()));
        }
    }
}

#[test]
fn the_reference_page_names_every_command() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let pages = fs::read_dir(docs.join("commands")).unwrap().map(|file| file.unwrap().path());
    let pages = pages.chain([docs.join("commands.md")]);
    let page: String = pages.map(|path| fs::read_to_string(path).unwrap()).collect();
    let mut missing = names(&mut Local::new());
    missing.retain(|name| {
        let name = name.to_uppercase();
        let spellings = [name.rsplit('|').next().unwrap(), &name.replace('|', " ")];
        !name.ends_with("|HELP") && !spellings.iter().any(|it| page.contains(&format!("`{it}`")))
    });
    assert!(missing.is_empty(), "the docs lack {missing:?}");
}

#[test]
fn no_command_of_a_covered_group_is_missing() {
    let groups = "string hash list set sorted-set bitmap hyperloglog geo array stream generic \
                  transactions scripting pubsub";
    let (ours, mut redis) = (names(&mut Local::new()), Redis::start());
    let mut wanted = names(&mut redis);
    wanted.retain(|name| {
        let mut docs = redis.run(&format!("COMMAND DOCS {name}")).items().remove(1);
        let group = docs.items().chunks(2).find(|pair| pair[0] == Frame::bulk("group"));
        groups.split(' ').any(|covered| covered == group.unwrap()[1].text())
    });
    assert!(wanted.len() > 200, "{wanted:?}");
    wanted.retain(|name| !ours.contains(name));
    assert!(wanted.is_empty(), "the table lacks {wanted:?}");
}

#[test]
fn docs_give_the_arguments_as_a_tree() {
    let docs = Local::new().show("COMMAND DOCS copy");
    let words: Vec<_> = docs.split_whitespace().filter(|word| !word.ends_with(')')).collect();
    let expected = "arguments name source type key key_spec_index 0 \
                    name destination type key key_spec_index 1 \
                    name index type integer token DB flags optional \
                    name replace type pure-token token REPLACE flags optional";
    assert!(words.join(" ").replace('"', "").ends_with(expected), "{docs}");
}

#[test]
fn a_request_gives_its_keys_and_its_cost() {
    for (line, keys, cost) in [
        ("SET a b EX 5", "a", Cost::Constant),
        ("SET a b GET", "a", Cost::Value),
        ("DELEX a IFDEQ b", "a", Cost::Value),
        ("MSETEX 2 a 1 b 2 NX", "ab", Cost::Constant),
        ("MSETEX 3 a 1", "", Cost::Constant),
        ("RENAME a b", "ab", Cost::Constant),
        ("LCS a b LEN", "ab", Cost::Unbounded),
    ] {
        let mut buffer = RequestBuffer::default();
        buffer.bytes_mut().extend(format!("{line}\n").bytes());
        buffer.parse(&Limits::DEFAULT, 1).unwrap();
        let (request, command) = (buffer.get(0), resolve(buffer.get(0)).unwrap());
        assert_eq!(command.keys(request).collect::<Vec<_>>().concat(), keys.as_bytes(), "{line}");
        assert_eq!(command.cost_of(request), cost, "{line}");
    }
}
