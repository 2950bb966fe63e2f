"""Real clients read and write the cluster."""

import random
from collections.abc import Iterator

import pytest
from redis import RedisCluster
from redis.exceptions import ResponseError

from e2e.lab import sample
from rig.cluster import Cluster, Node


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request: pytest.FixtureRequest) -> int:
    return int(request.param)


@pytest.fixture
def client(cluster: Cluster[Node], protocol: int) -> Iterator[RedisCluster]:
    with cluster.client(protocol=protocol, client_name="test") as client:
        yield client


def test_strings(client: RedisCluster) -> None:
    assert client.get("colour") is None
    assert client.set("colour", "red")
    assert client.set("colour", "green", nx=True) is None
    assert client.set("colour", "blue", get=True) == b"red"
    assert client.append("colour", "ish") == 7
    assert client.getrange("colour", 0, 3) == b"blue"
    assert client.getdel("colour") == b"blueish"
    assert client.exists("colour") == 0


def test_keys_and_values_are_any_bytes(client: RedisCluster) -> None:
    every_byte = bytes(range(256))
    assert client.set(every_byte, every_byte)
    assert client.set("", "")
    assert client.get(every_byte) == every_byte
    assert client.get("") == b""


def test_counters(client: RedisCluster) -> None:
    assert client.incrby("hits", 41) == 41
    assert client.incr("hits") == 42
    assert client.incrbyfloat("hits", 0.5) == 42.5
    with pytest.raises(ResponseError, match="not an integer"):
        client.incr("hits")


def test_a_deadline_follows_a_rename_until_it_is_lifted(client: RedisCluster) -> None:
    assert client.set("{user}:old", "ann", ex=1000)
    assert client.rename("{user}:old", "{user}:new")
    assert client.type("{user}:new") == b"string"
    assert 0 < client.ttl("{user}:new") <= 1000
    assert client.persist("{user}:new")
    assert client.ttl("{user}:new") == -1


def test_keys_with_one_hash_tag_share_a_command(client: RedisCluster) -> None:
    assert client.mset({"{user}:name": "ann", "{user}:city": "oslo"})
    assert client.mget("{user}:name", "{user}:age", "{user}:city") == [b"ann", None, b"oslo"]


def test_dbsize_scan_keys_and_flushall_cover_every_key_once(
    cluster: Cluster[Node], client: RedisCluster
) -> None:
    values = sample(300)
    cluster.write(values)
    keys = sorted(key.encode() for key in values)

    assert client.dbsize(target_nodes=RedisCluster.PRIMARIES) == len(keys)
    assert sorted(client.scan_iter(count=20)) == keys
    assert sorted(client.keys("*", target_nodes=RedisCluster.PRIMARIES)) == keys
    assert len(list(client.scan_iter(match="sample:1?"))) == 10
    assert sum(node.info()["db0"]["keys"] for node in cluster.nodes) == len(keys)

    assert client.flushall()
    assert client.dbsize(target_nodes=RedisCluster.PRIMARIES) == 0
    assert set(cluster.read(values).values()) == {None}


def test_a_pipeline_over_all_nodes_answers_in_order(cluster: Cluster[Node], protocol: int) -> None:
    with cluster.pipeline(protocol=protocol) as pipeline:
        for number in range(200):
            key = f"counter:{number}"
            pipeline.set(key, number)
            pipeline.incr(key)
            pipeline.get(key)
        replies = pipeline.execute()
    assert replies == [reply for n in range(1, 201) for reply in (True, n, b"%d" % n)]


def test_a_value_of_several_megabytes(client: RedisCluster) -> None:
    value = random.randbytes(6 * 2**20)
    assert client.set("large", value)
    assert client.get("large") == value


def test_redis_cli_follows_redirects(cluster: Cluster[Node]) -> None:
    first, second, third = cluster.nodes
    key = cluster.key_led_by(third)
    assert first.redis_cli("-c", "SET", key, "red") == "OK\n"
    assert second.redis_cli("-c", "-3", "GET", key) == "red\n"


def test_redis_cli_cluster_check_passes(cluster: Cluster[Node]) -> None:
    cluster.write(sample(100))
    seed = cluster.nodes[0]
    report = seed.redis_cli("--cluster", "check", seed.address)
    assert "100 keys in 3 masters" in report
    assert "All nodes agree about slots configuration" in report
    assert "All 16384 slots covered" in report


def test_the_handshake_of_cluster_clients(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    expected = {
        "redis_mode": "cluster",
        "cluster_enabled": 1,
        "role": "master",
        "connected_slaves": 0,
        "loading": 0,
    }
    info = node.info()
    assert {key: info[key] for key in expected} == expected
    assert {"redis_version", "maxmemory_policy", "used_memory"} <= info.keys()
    for setting in ("save", "appendonly", "timeout", "databases", "replica-read-only"):
        assert node.call("CONFIG", "GET", setting)[0] == setting
    assert node.call("COMMAND", "GETKEYS", "MSET", "a", "1", "b", "2") == ["a", "b"]

    with node.wire() as wire:
        assert wire.call("CLIENT", "SETINFO", "LIB-NAME", "test") == b"+OK"
        assert wire.call("READONLY") == b"+OK"
        assert wire.call("NOSUCH").startswith(b"-ERR unknown command")
        assert wire.call("CLIENT", "NOSUCH").startswith(b"-ERR unknown subcommand")
        assert wire.call("ECHO", "still here") == b"still here"
