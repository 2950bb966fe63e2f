"""A node keeps within `maxmemory`, by refusing writes or by evicting."""

from collections.abc import Iterable

import pytest
from redis.exceptions import OutOfMemoryError

from e2e.lab import Lab
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until

MIB = 1 << 20
VALUE = "v" * 10_000
# As many values as make up one MiB.
FULL = MIB // len(VALUE)


def put(cluster: QuorateCluster, keys: Iterable[str]) -> None:
    with cluster.client() as client:
        for key in keys:
            client.set(key, VALUE)


def held_bytes(node: QuorateNode) -> int:
    return int(node.info()["used_memory_dataset"])


def test_a_node_starts_with_a_limit_below_its_memory(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    info = node.info()
    assert info["maxmemory_policy"] == "noeviction"
    assert info["total_system_memory"] / 4 <= info["maxmemory"] < info["total_system_memory"] / 2
    assert node.call("CONFIG", "GET", "maxmemory") == ["maxmemory", str(info["maxmemory"])]


def test_a_full_node_refuses_to_grow_and_serves_the_rest(lab: Lab) -> None:
    cluster = lab.start(1, max_memory="1 MiB", groups=2)
    (node,) = cluster.nodes
    with pytest.raises(OutOfMemoryError):
        put(cluster, (f"key:{number}" for number in range(2 * FULL)))
    assert MIB < held_bytes(node) < MIB + 2 * len(VALUE)

    assert node.call("GET", "key:0") == VALUE
    for number in range(5):
        assert node.call("DEL", f"key:{number}") == 1
    put(cluster, ["again"])

    node.call("CONFIG", "SET", "maxmemory", "100kb", "maxmemory-policy", "volatile-lru")
    with pytest.raises(OutOfMemoryError):
        put(cluster, ["refused"])
    node.call("CONFIG", "SET", "maxmemory", "10mb")
    put(cluster, (f"more:{number}" for number in range(FULL)))


def test_a_leader_refuses_what_a_follower_could_not_hold(lab: Lab) -> None:
    cluster = lab.plan(3)
    small, large, _ = cluster.nodes
    small.flags += ["--max-memory", "1MiB"]
    cluster.start()
    with pytest.raises(OutOfMemoryError):
        put(cluster, cluster.keys_led_by(large, 2 * FULL))
    assert held_bytes(small) < MIB + 2 * len(VALUE)


def test_a_cache_keeps_what_is_read_and_every_replica_agrees(three: QuorateCluster) -> None:
    three.nodes[0].call("CONFIG", "SET", "maxmemory", "1mb", "maxmemory-policy", "allkeys-lfu")
    for node in three.nodes:
        node.wait_until("has the limit", lambda n: n.info()["maxmemory"] == MIB)
    hot = [f"hot:{number}" for number in range(5)]
    put(three, hot)
    with three.client() as client:
        for number in range(3 * FULL):
            assert client.get(hot[number % len(hot)]) is not None
            client.set(f"cold:{number}", VALUE)

    for node in three.nodes:
        node.wait_until("is within its limit", lambda n: MIB * 0.8 < held_bytes(n) <= MIB)
    three.wait_converged()
    infos = [node.info() for node in three.nodes]
    assert sum(info["keyspace_hits"] for info in infos) == 3 * FULL
    assert sum(info["evicted_keys"] for info in infos) + three.key_count() == 3 * FULL + len(hot)


def test_a_group_that_nobody_writes_gives_way_to_one_that_grows(lab: Lab) -> None:
    cluster = lab.start(1, max_memory="1 MiB", groups=2)
    (node,) = cluster.nodes
    node.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    # Slots 3300 and 15495 are in different groups.
    put(cluster, (f"{{b}}{number}" for number in range(FULL)))
    numbers = iter(range(100 * FULL))

    def has_its_share() -> bool:
        put(cluster, [f"{{a}}{next(numbers)}" for _ in range(10)])
        return bool(node.call("CLUSTER", "COUNTKEYSINSLOT", 15495) >= FULL * 0.45)

    wait_until("the second group has its share", has_its_share)
    node.wait_until("is within its limit", lambda n: held_bytes(n) <= MIB)
    assert node.call("CLUSTER", "COUNTKEYSINSLOT", 3300) >= FULL * 0.45


def test_info_counts_until_it_is_reset(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    node.call("SET", "brief", "x", "PX", 1)
    node.wait_until("has expired the key", lambda n: n.info()["expired_keys"] == 1)
    node.call("GET", "brief")
    assert node.info()["keyspace_misses"] == 1

    node.call("CONFIG", "RESETSTAT")

    info = node.info()
    assert (info["expired_keys"], info["keyspace_misses"]) == (0, 0)
    assert info["total_connections_received"] == 1
