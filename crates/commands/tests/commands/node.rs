//! What a lone Redis cannot be the oracle for: time, passwords, topology and our own limits.

use std::collections::BTreeSet;

use quorate_commands::{Topology, TopologyNode};
use quorate_keyspace::MAX_KEY_BYTES;

use crate::local::Local;
use crate::{Frame, Server};

#[test]
fn a_key_lives_through_the_millisecond_of_its_deadline() {
    let mut local = Local::new();
    local.run("SET lock me PX 1500");
    assert_eq!(local.run("TTL lock").integer(), 2);
    local.host.now_ms += 1500;
    assert_eq!(local.run("PTTL lock").integer(), 0);
    assert_eq!(local.show("SET lock you NX"), "(nil)");
    local.host.now_ms += 1;
    assert_eq!(local.show("SET lock you NX KEEPTTL"), "OK");
    assert_eq!(local.run("TTL lock").integer(), -1);
    local.assert_replay_agrees();
}

#[test]
fn a_scan_in_small_steps_finds_each_matching_key_once() {
    let mut local = Local::new();
    (0..300).for_each(|number| _ = local.run(&format!("SET key:{number} x")));
    let (mut cursor, mut found) = ("0".to_owned(), BTreeSet::new());
    loop {
        let mut page = local.run(&format!("SCAN {cursor} MATCH *7 COUNT 7"));
        assert!(page.items()[1].items().iter().all(|key| found.insert(key.text())));
        cursor = page.items()[0].text();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(found.len(), 30);
}

#[test]
fn a_password_guards_all_but_the_handshake() {
    let mut local = Local::new();
    local.host.password = Some("secret");
    assert_eq!(local.show("RESET"), "RESET");
    assert_eq!(local.show("CLUSTER PEERADDR"), "127.0.0.1:17000");
    for (line, code) in [
        ("HELLO 3", "NOAUTH HELLO"),
        ("AUTH wrong", "WRONGPASS"),
        ("AUTH other secret", "WRONGPASS"),
        ("HELLO 3 AUTH default wrong SETNAME a", "WRONGPASS"),
        ("GET a", "NOAUTH"),
        ("CLUSTER SLOTS", "NOAUTH"),
    ] {
        assert!(local.show(line).starts_with(&format!("(error) {code}")), "{line}");
    }
    assert_eq!(local.session.name, "");

    assert!(matches!(local.run("HELLO 3 AUTH default secret SETNAME a"), Frame::List('%', _)));
    assert!(local.run("AUTH wrong").is_error());
    assert_eq!(local.show("CLIENT GETNAME"), "\"a\"");

    local.run("RESET");
    assert_eq!(local.show("AUTH secret"), "OK");
    assert_eq!(local.run("CLIENT GETNAME"), Frame::Line('$', "-1".into()));
    assert_eq!(local.show("QUIT"), "OK");
    assert!(local.session.closing);
}

#[test]
fn the_topology_is_shown_with_runs_merged_and_in_order() {
    let node = |id: &str, port, reachable, slots| TopologyNode {
        id: id.into(),
        host: "h".into(),
        port,
        peer_port: port + 10,
        myself: port == 1,
        reachable,
        epoch: port.into(),
        slots,
    };
    let nodes = vec![
        node("a", 1, true, vec![16383..=16383, 100..=199, 0..=99]),
        node("b", 2, false, vec![200..=16382]),
        node("c", 3, false, vec![]),
    ];
    let mut local = Local::new();
    local.host.topology = Topology { nodes, ok: true };

    assert_eq!(
        local.run("CLUSTER NODES").text(),
        "a h:1@11 myself,master - 0 0 1 connected 0-199 16383\n\
         b h:2@12 master,fail? - 0 0 2 disconnected 200-16382\n\
         c h:3@13 master,fail - 0 0 3 disconnected\n"
    );
    let mut slots = local.run("CLUSTER SLOTS");
    let runs = slots.items().iter_mut().map(Frame::items);
    let runs = runs.map(|run| (run[0].integer(), run[1].integer(), run[2].items()[1].integer()));
    assert_eq!(runs.collect::<Vec<_>>(), [(0, 199, 1), (200, 16382, 2), (16383, 16383, 1)]);
    assert_eq!(local.run("CLUSTER SHARDS").items().len(), 3);
    assert_eq!(local.run("CLUSTER MYID").text(), "a");

    let info = local.run("CLUSTER INFO").text();
    for field in ["state:ok", "slots_assigned:16384", "slots_ok:201", "size:2", "my_epoch:1"] {
        assert!(info.contains(&format!("cluster_{field}\r\n")), "{info}");
    }
}

#[test]
fn reports_carry_what_the_host_says() {
    let mut local = Local::new();
    let info = local.run("INFO").text();
    let needed = "redis_version:8.8.0 redis_mode:cluster cluster_enabled:1 role:master loading:0 \
                  connected_slaves:0 maxmemory_policy:noeviction used_memory_human:1.50K";
    assert!(needed.split(' ').all(|field| info.lines().any(|line| line == field)), "{info}");
    assert_eq!(
        local.run("INFO KEYSPACE cluster").text(),
        "# Cluster\r\ncluster_enabled:1\r\n\r\n\
         # Keyspace\r\ndb0:keys=3,expires=1,avg_ttl=0\r\n"
    );

    let settings = ["port", "7000", "timeout", "30"].map(Frame::bulk);
    assert_eq!(local.run("CONFIG GET time* port timeout").items(), &settings);

    local.run("CLIENT SETINFO LIB-NAME py");
    let list = local.run("CLIENT LIST").text();
    assert!(list.starts_with("id=1 addr=127.0.0.1:50001 ") && list.contains(" lib-name=py "));
    let list = list.replace("cmd=client|list", "cmd=client|info");
    assert_eq!(list, local.run("CLIENT INFO").text() + &local.run("CLIENT LIST ID 2").text());

    local.host.now_ms = 12_345;
    assert_eq!(local.run("TIME").items(), &["12", "345000"].map(Frame::bulk));

    local.host.synced_copies = 3;
    assert_eq!(local.run("WAIT 5 0").integer(), 2);
    assert_eq!(local.run("WAITAOF 1 5 0").items(), &[1, 2].map(Frame::Integer));
}

#[test]
fn sizes_past_a_limit_get_an_error() {
    let mut local = Local::new();
    let mut set = |key_bytes| local.call(&[b"SET".into(), vec![b'k'; key_bytes], b"v".into()]);
    assert_eq!(set(MAX_KEY_BYTES).to_string(), "OK");
    assert!(set(MAX_KEY_BYTES + 1).to_string().contains("key exceeds"));

    assert_eq!(local.run("SETRANGE big 536870911 x").integer(), 512 << 20);
    assert!(local.show("APPEND big x").contains("string exceeds"));
    assert!(local.show("LCS big big").contains("Insufficient memory"));
    assert!(local.show("INCR big").contains("not an integer"));
    assert!(local.show(&format!("MGET {}", "big ".repeat(1000))).contains("reply exceeds"));
    assert_eq!(local.show("GETRANGE big -2 -1"), r#""\x00x""#);
}
