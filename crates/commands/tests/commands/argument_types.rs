//! `COMMAND DOCS` gives each value the type that Redis gives it.

use crate::local::Local;
use crate::redis::Redis;
use crate::{Frame, Server};

/// Redis calls their hexadecimal digests and `ZINCRBY`'s float integers, or lists other arguments.
const OTHERWISE: &str = "set delex zincrby client|kill client|list cluster|peeraddr pfdebug \
                         xcfgset xgroup|policy xinfo|policy xread xreadgroup";

fn field<'a>(map: &'a mut Frame, name: &str) -> Option<&'a mut Frame> {
    let mut pairs = map.items().chunks_exact_mut(2);
    pairs.find(|pair| pair[0] == Frame::bulk(name)).map(|pair| &mut pair[1])
}

/// The type of each value under `parent`, with the index of its key specification if it is a key.
fn values(parent: &mut Frame) -> Vec<(String, Option<i64>)> {
    let arguments = field(parent, "arguments").map(Frame::items).into_iter().flatten();
    let of_argument = |argument: &mut Frame| match field(argument, "type").unwrap().text() {
        kind if ["pure-token", "oneof", "block"].contains(&&*kind) => values(argument),
        kind if kind == "key" => {
            vec![(kind, field(argument, "key_spec_index").map(|it| it.integer()))]
        }
        kind => vec![(kind, None)],
    };
    arguments.flat_map(of_argument).collect()
}

#[test]
fn every_value_has_its_type() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let mut names: Vec<_> = local.run("COMMAND LIST").items().iter().map(Frame::text).collect();
    names.retain(|name| !OTHERWISE.split(' ').any(|other| other == name));
    names.retain(|name| !name.starts_with("topic"));
    names.retain(|name| {
        let line = format!("COMMAND DOCS {name}");
        values(&mut local.run(&line).items()[1]) != values(&mut redis.run(&line).items()[1])
    });
    assert_eq!(names, [""; 0]);
}
