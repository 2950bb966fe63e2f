"""Messages across a cluster, and what becomes of subscribers and caches when things go wrong."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import pytest
from redis.cache import CacheConfig

from e2e.lab import Lab
from rig.cluster import Cluster, Node, slot_of
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import Wire, encode

MIB = 2**20
SPIN = "for _ = 1, 5e6 do end"


def subscriber(node: Node, channel: str, command: str = "SUBSCRIBE") -> Wire:
    wire = node.wire()
    assert wire.ask(command, channel) == f"({command.lower()} {channel} :1)"
    return wire


def next_payload(wire: Wire) -> bytes:
    return [wire.reply() for _ in range(4)][-1]


def cache_of(node: Node, key: str) -> Wire:
    wire = node.wire()
    wire.ask("HELLO", "3")
    assert wire.ask("CLIENT", "TRACKING", "ON") == "+OK"
    assert wire.ask("GET", key) == "nil"
    return wire


def test_every_node_hears_each_publisher_in_order(cluster: Cluster[Node]) -> None:
    count = 2000
    with ExitStack() as stack:
        listeners = [stack.enter_context(subscriber(node, "news")) for node in cluster.nodes]
        publishers = [stack.enter_context(node.wire()) for node in cluster.nodes]
        for index, wire in enumerate(publishers):
            wire.send(b"".join(encode("PUBLISH", "news", f"{index} {n}") for n in range(count)))
        for wire in publishers:
            assert {wire.reply() for _ in range(count)} == {b":1"}, "it counts only its own node's"
        for wire in listeners:
            heard = [next_payload(wire).split() for _ in range(count * len(publishers))]
            for index in range(len(publishers)):
                assert [int(n) for who, n in heard if int(who) == index] == list(range(count))


def test_a_large_message_crosses_nodes_whole(cluster: Cluster[Node]) -> None:
    payloads = [b"before", os.urandom(6 * MIB), b"", b"after"]
    with subscriber(cluster.nodes[1], "news") as listener, cluster.nodes[0].wire() as publisher:
        assert [publisher.call("PUBLISH", "news", it) for it in payloads] == [b":0"] * len(payloads)
        assert all(next_payload(listener) == payload for payload in payloads)


def test_redis_py_hears_channels_patterns_and_shards(cluster: Cluster[Node]) -> None:
    rooms = [cluster.key_led_by(node) for node in cluster.leaders()]
    with cluster.client(decode_responses=True) as client:
        anything: Any = client
        plain, sharded = anything.pubsub(), anything.pubsub()
        plain.subscribe("news")
        plain.psubscribe("n*")
        sharded.ssubscribe(*rooms)
        assert [plain.get_message(timeout=10)["data"] for _ in range(2)] == [1, 2]
        for _ in rooms:
            assert wait_until("it subscribes", sharded.get_sharded_message)["type"] == "ssubscribe"

        client.publish("news", "hello")
        assert [plain.get_message(timeout=10)["type"] for _ in range(2)] == ["message", "pmessage"]
        for room in rooms:
            assert client.spublish(room, "hello") == 1
            assert wait_until("it hears", sharded.get_sharded_message)["channel"] == room
        plain.close()
        sharded.close()


def test_redis_py_drops_what_it_caches_once_that_changes(cluster: Cluster[Node]) -> None:
    keys = [cluster.key_led_by(node) for node in cluster.leaders()]
    with (
        cluster.client(protocol=3, cache_config=CacheConfig()) as cached,
        cluster.client() as other,
    ):
        for key in keys:
            assert cached.set(key, "old")
            assert cached.get(key) == cached.get(key) == b"old"
            assert cached.set(key, "own")
            assert cached.get(key) == b"own"
            assert other.set(key, "new")
        wait_until("it is invalidated", lambda: all(cached.get(key) == b"new" for key in keys))


def test_a_sharded_channel_is_served_by_its_slot_s_leader(cluster: Cluster[Node]) -> None:
    leader, other, *_ = cluster.leaders()
    room = cluster.key_led_by(leader)
    with other.wire() as wire:
        moved = f"-MOVED {slot_of(room)} {leader.address}"
        assert wire.ask("SSUBSCRIBE", room) == wire.ask("SPUBLISH", room, "hello") == moved
        assert "non local key" in wire.ask("EVAL", f"redis.call('spublish', '{room}', 1)", "0")


def test_no_message_follows_the_end_of_a_subscription(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    with node.wire() as wire, node.wire() as publisher:
        for ending in ["UNSUBSCRIBE", "RESET"] * 10:
            assert wire.ask("SUBSCRIBE", "news") == "(subscribe news :1)"
            publisher.send(encode("PUBLISH", "news", "x" * 1000) * 200)
            assert wire.frame().startswith("(message")
            wire.send(encode(ending) + encode("PING"))
            heard = 1
            while wire.frame().startswith("(message"):
                heard += 1
            assert wire.frame() == "+PONG"
            assert sum(int(publisher.reply()[1:]) for _ in range(200)) == heard


@pytest.mark.parametrize("options", [[], ["NOLOOP"]])
def test_no_cache_stays_stale_when_pipelines_race(
    cluster: Cluster[Node], options: list[str]
) -> None:
    node = cluster.nodes[0]
    keys, rng = cluster.keys_led_by(node, 4), random.Random(0)

    def take_reply(wire: Wire, cache: dict[str, str]) -> str:
        while (frame := wire.frame()).startswith(">(invalidate"):
            cache.pop(frame.removeprefix(">(invalidate (").removesuffix("))"), None)
        return frame

    with ExitStack() as stack:
        caches: dict[Wire, dict[str, str]] = {stack.enter_context(node.wire()): {} for _ in "abc"}
        judge = stack.enter_context(node.wire())
        for wire in caches:
            wire.ask("HELLO", "3")
            assert wire.ask("CLIENT", "TRACKING", "ON", *options) == "+OK"
        for _ in range(40):
            plans = {
                wire: [(rng.choice(["GET", "GET", "INCR"]), rng.choice(keys)) for _ in range(3)]
                for wire in caches
            }
            for wire, plan in plans.items():
                wire.send(b"".join(encode(*request) for request in plan))
            for wire, cache in caches.items():
                for command, key in plans[wire]:
                    cache[key] = take_reply(wire, cache)
                    if command == "INCR":
                        del cache[key]
            values = {key: judge.ask("GET", key) for key in keys}
            for wire, cache in caches.items():
                wire.send(encode("PING"))
                assert take_reply(wire, cache) == "+PONG"
                assert cache.items() <= values.items()


def test_a_subscriber_that_does_not_read_is_cut_off_alone(shared_quorate: QuorateCluster) -> None:
    origin, node, _ = shared_quorate.nodes
    payload, count = os.urandom(MIB // 4), 200
    with (
        subscriber(node, "news") as stalled,
        subscriber(node, "news") as healthy,
        origin.wire() as publisher,
        ThreadPoolExecutor() as pool,
    ):
        heard = pool.submit(lambda: all(next_payload(healthy) == payload for _ in range(count)))
        for _ in range(count):
            assert publisher.call("PUBLISH", "news", payload) == b":0"
            # Requests must not let it move its backlog out of the limit's reach.
            if node.call("PUBSUB", "NUMSUB", "news")[1] == 2:
                with suppress(ConnectionError):
                    stalled.send(encode("PING"))
        assert heard.result()
        assert node.call("PUBSUB", "NUMSUB", "news") == ["news", 1]
        assert "too far behind" in node.process.output()


def test_names_and_messages_past_their_limits_are_refused(shared_quorate: QuorateCluster) -> None:
    with shared_quorate.nodes[0].wire() as wire:
        assert "message exceeds" in wire.ask("PUBLISH", "news", b"x" * (32 * MIB + 1))
        assert "channel exceeds" in wire.ask("SUBSCRIBE", "news", "x" * (2**16 + 1))
        assert "pattern exceeds" in wire.ask("PSUBSCRIBE", "x" * 1025)
        assert wire.ask("PING") == "+PONG"


def test_a_hand_over_ends_shard_subscriptions_and_empties_caches(three: QuorateCluster) -> None:
    absent, *_ = three.nodes
    room = three.key_led_by(absent)
    absent.terminate()
    three.wait_ready()
    leader = three.slot_leaders()[slot_of(room)]
    rooms = three.keys_led_by(leader, 30)
    with ExitStack() as stack:
        shards = {it: stack.enter_context(subscriber(leader, it, "SSUBSCRIBE")) for it in rooms}
        cache = stack.enter_context(cache_of(leader, room))
        plain = stack.enter_context(subscriber(leader, "news"))
        three.start()

        leaders = three.slot_leaders()
        moved = [room for room in rooms if leaders[slot_of(room)] is not leader]
        for room, wire in shards.items():
            if room in moved:
                assert wire.frame() == f"(sunsubscribe {room} :0)"
            assert wire.ask("PING") == ("+PONG" if room in moved else '(pong "")')
        assert moved
        assert cache.frame() == ">(invalidate nil)"
        absent.call("PUBLISH", "news", "back")
        assert plain.frame() == "(message news back)"


def test_a_leader_that_is_cut_off_tells_of_no_write_and_lets_go(three: QuorateCluster) -> None:
    leader, *followers = three.nodes
    key = three.key_led_by(leader)
    leader.call("CONFIG", "SET", "notify-keyspace-events", "KA")
    with (
        subscriber(leader, f"__keyspace@0__:{key}") as events,
        subscriber(leader, key, "SSUBSCRIBE") as shard,
        cache_of(leader, key) as cache,
        leader.wire() as writer,
        leader.wire() as queued,
    ):
        assert [queued.ask("MULTI"), queued.ask("SPUBLISH", key, "queued")] == ["+OK", "+QUEUED"]
        for node in followers:
            node.process.pause()
        queued.send(encode("EXEC"))
        script = "redis.call('sadd', KEYS[1], 1) redis.call('spublish', KEYS[1], 'written')"
        assert writer.ask("EVAL", script, "1", key).startswith("-")
        assert cache.frame() == ">(invalidate nil)"
        assert shard.frame() == f"(sunsubscribe {key} :0)"
        assert queued.frame().startswith("-")
        assert events.ask("PING") == '(pong "")'
        assert writer.ask("PUBLISH", f"__keyspace@0__:{key}", "alone") == ":1"


def test_a_redirected_invalidation_waits_for_the_reply_that_it_is_about(
    shared_quorate: QuorateCluster,
) -> None:
    leader = shared_quorate.nodes[0]
    key = shared_quorate.key_led_by(leader)
    with leader.wire() as listener, leader.wire() as reader:
        listener.ask("HELLO", "3")
        reader.ask("CLIENT", "TRACKING", "ON", "REDIRECT", listener.ask("CLIENT", "ID")[1:])
        # The script keeps the reply of GET back for long after SET has committed.
        reader.send(encode("GET", key) + encode("SET", key, "new") + encode("EVAL", SPIN, "1", key))
        assert listener.frame() == f">(invalidate ({key}))"
        assert reader.is_answered(0)


def test_only_idle_clients_time_out(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with subscriber(node, "news") as listener, node.wire() as blocked, node.wire() as idle:
        blocked.send(encode("BLPOP", "list", "0"))
        assert idle.ask("CONFIG", "SET", "timeout", "1") == "+OK"
        assert idle.is_closed()
        assert node.call("PUBLISH", "news", "hello") == node.call("RPUSH", "list", "x") == 1
        assert (listener.frame(), blocked.frame()) == ("(message news hello)", "(list x)")


def test_no_touch_leaves_a_key_s_frequency_alone(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with node.wire() as wire:
        wire.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", "0")

        def frequency_after_reads() -> int:
            wire.send(encode("GET", "key") * 10)
            assert {wire.frame() for _ in range(10)} == {"value"}
            return int(wire.ask("OBJECT", "FREQ", "key")[1:])

        assert wire.ask("SET", "key", "value") == wire.ask("CLIENT", "NO-TOUCH", "ON") == "+OK"
        untouched = frequency_after_reads()
        assert frequency_after_reads() == untouched
        assert wire.ask("CLIENT", "NO-TOUCH", "OFF") == "+OK"
        assert frequency_after_reads() > untouched
