"""MULTI, EXEC and WATCH on real nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import WatchError

from e2e.lab import Lab
from rig.cluster import Cluster, Node
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import Wire, encode


def converse(wire: Wire, lines: str, count: int) -> list[bytes]:
    """Send the lines, which `;` separates, all at once, and read `count` lines of replies."""
    wire.send(b"".join(encode(*line.split()) for line in lines.split(";")))
    return [wire.reply() for _ in range(count)]


def test_a_pipelined_transaction_sees_what_came_before_it(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    lines = f"SET {key} 1; MULTI; INCR {key}; LPOP {key}; PING; DBSIZE; EXEC; GET {key}"
    with node.wire() as wire:
        replies = converse(wire, lines, 12)
    assert replies[:8] == [b"+OK", b"+OK", *[b"+QUEUED"] * 4, b"*4", b":2"]
    assert replies[8].startswith(b"-WRONGTYPE")
    assert replies[9:] == [b"+PONG", b":1", b"2"]


def test_a_key_of_another_node_spoils_a_transaction(cluster: Cluster[Node]) -> None:
    node, other = cluster.nodes[:2]
    here, there = cluster.key_led_by(node), cluster.key_led_by(other)
    with node.wire() as wire:
        replies = converse(wire, f"MULTI; SET {here} 1; SET {there} 1; EXEC; GET {here}", 5)
    words = [reply.split()[0] for reply in replies]
    assert words == [b"+OK", b"+QUEUED", b"-MOVED", b"-EXECABORT", b"$-1"]


def test_a_transaction_keeps_to_one_slot(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    first, second = cluster.keys_led_by(node, 2)
    with node.wire() as wire:
        replies = converse(wire, f"MULTI; SET {first} 1; SET {second} 1; EXEC; DBSIZE", 5)
    assert replies[3].startswith(b"-CROSSSLOT")
    assert replies[4] == b":0"


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        ("GET {key}", True),
        ("DEL {{{key}}}other", True),
        ("SET {key} old", False),
        ("DEL {key}", False),
        ("PEXPIRE {key} 100000", False),
        ("RENAME {key} {{{key}}}other", False),
        ("FLUSHALL", False),
    ],
)
def test_a_change_fails_a_watch(cluster: Cluster[Node], change: str, runs: bool) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.wire() as watcher, node.wire() as other:
        converse(watcher, f"SET {key} old; WATCH {key}", 2)
        other.call(*change.format(key=key).split())
        assert converse(watcher, f"MULTI; SET {key} new; EXEC", 3)[2] == (b"*1" if runs else b"*-1")
        assert (other.call("GET", key) == b"new") == runs


@pytest.mark.parametrize("ending", ["UNWATCH", "MULTI; DISCARD", "MULTI; RESET", "MULTI; EXEC"])
def test_a_watch_ends(cluster: Cluster[Node], ending: str) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.wire() as wire:
        converse(wire, f"WATCH {key}; {ending}; SET {key} 1", 3 + ending.count(";"))
        assert converse(wire, f"MULTI; INCR {key}; EXEC", 4)[2:] == [b"*1", b":2"]


def test_a_deadline_that_passes_fails_a_watch(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.wire() as wire:
        converse(wire, f"SET {key} 1 PX 300; WATCH {key}", 2)
        wait_until("the key expires", lambda: node.call("DBSIZE") == 0)
        assert converse(wire, "MULTI; PING; EXEC", 3)[2] == b"*-1"


def test_watched_increments_lose_no_update(cluster: Cluster[Node]) -> None:
    def increment(_: int) -> None:
        with client.pipeline(transaction=True) as transaction:
            while True:
                try:
                    transaction.watch("total")
                    total = int(str(transaction.get("total") or 0))
                    transaction.multi()
                    transaction.set("total", total + 1)
                    transaction.execute()
                    return
                except WatchError:
                    continue

    with cluster.client(decode_responses=True) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(60)))
        assert client.get("total") == "60"


def test_a_transaction_that_turns_slow_is_still_one(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.client() as client:
        client.sadd(key, *range(10_000))
        transaction = client.pipeline(transaction=True)
        transaction.sadd(key, "first").smembers(key).sadd(key, "last").scard(key)
        added, members, _, count = transaction.execute()
    assert (added, len(members), count) == (1, 10_001, 10_002)


def test_a_watch_fails_after_its_leader_has_left_and_come_back(three: QuorateCluster) -> None:
    leader = three.nodes[0]
    key = three.key_led_by(leader)
    with leader.wire() as wire:
        assert wire.call("WATCH", key) == b"+OK"
        leader.process.pause()
        others = three.others(leader)
        wait_until("the others lead", lambda: sum(len(it.led_groups()) for it in others) == 3)
        leader.process.resume()
        wait_until("it leads again", lambda: wire.call("GET", key) == b"$-1")
        assert converse(wire, f"MULTI; SET {key} 1; EXEC; GET {key}", 4)[2:] == [b"*-1", b"$-1"]


def test_a_crash_keeps_all_of_a_transaction_or_none(lab: Lab) -> None:
    cluster = lab.start(1)
    (node,) = cluster.nodes
    value = "x" * 50_000
    writes = "; ".join(f"APPEND {{t}}{number} {value}" for number in range(50))
    with node.wire() as wire:
        converse(wire, "; ".join([f"MULTI; {writes}; EXEC"] * 6), 102)
        node.kill()
    cluster.start()
    (length,) = {node.call("STRLEN", f"{{t}}{number}") for number in range(50)}
    assert length >= len(value)
