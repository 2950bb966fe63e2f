"""`MIGRATE` moves keys between Quorate and Redis, and deletes only what has arrived."""

import socket
from collections.abc import Iterator

import pytest
from redis.exceptions import ResponseError

from rig.cluster import Node, slot_of
from rig.peers import NO_PERSISTENCE, REDIS, PeerCluster
from rig.quorate import QuorateCluster

KEYS = ("{m}text", "{m}hash", "{m}list")


@pytest.fixture
def ours(shared_quorate: QuorateCluster) -> Node:
    shared_quorate.flush()
    return shared_quorate.slot_leaders()[slot_of("{m}")]


@pytest.fixture(scope="module")
def redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    with PeerCluster(tmp_path_factory.mktemp("redis"), REDIS, NO_PERSISTENCE, copies=1) as peer:
        peer.start()
        yield peer.slot_leaders()[slot_of("{m}")]


def migrate(source: Node, target: Node, *options: str) -> str:
    return str(source.call("MIGRATE", target.host.ip, target.port, "", 0, 5000, *options))


def test_keys_go_to_redis_and_come_back(ours: Node, redis: Node) -> None:
    redis.call("FLUSHALL")
    ours.call("SET", "{m}text", "x" * 300_000, "EX", 1000)
    ours.call("HSET", "{m}hash", "name", "ann")
    ours.call("RPUSH", "{m}list", "a", "b")

    for source, target in [(ours, redis), (redis, ours)]:
        assert migrate(source, target, "KEYS", *KEYS, "{m}missing") == "OK"
        assert source.call("EXISTS", *KEYS) == 0
        assert target.call("STRLEN", "{m}text") == 300_000
        assert 900 < target.call("TTL", "{m}text") <= 1000
        assert target.call("HGET", "{m}hash", "name") == "ann"
        assert target.call("LRANGE", "{m}list", 0, -1) == ["a", "b"]
        assert migrate(source, target, "KEYS", *KEYS) == "NOKEY"


def test_a_key_that_the_target_refuses_stays(ours: Node, redis: Node) -> None:
    redis.call("FLUSHALL")
    redis.call("SET", "{m}taken", "theirs")
    ours.call("MSET", "{m}taken", "ours", "{m}free", "ours")

    with pytest.raises(ResponseError, match="replied with error: ERR AUTH"):
        migrate(ours, redis, "AUTH", "KEYS", "KEYS", "{m}free")
    with pytest.raises(ResponseError, match="replied with error: BUSYKEY"):
        migrate(ours, redis, "KEYS", "{m}taken", "{m}free")
    assert ours.call("MGET", "{m}taken", "{m}free") == ["ours", None]

    assert migrate(ours, redis, "COPY", "REPLACE", "KEYS", "{m}taken") == "OK"
    assert ours.call("GET", "{m}taken") == redis.call("GET", "{m}taken") == "ours"


def test_a_target_that_is_silent_or_gone_costs_no_key(ours: Node) -> None:
    ours.call("SET", "{m}key", "value")
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for target, step in [(silent, "reading"), (closed, "connecting")]:
            with pytest.raises(ResponseError, match=f"IOERR error or timeout {step}"):
                ours.call("MIGRATE", *target.getsockname(), "{m}key", 0, 50)
    assert ours.call("GET", "{m}key") == "value"


def test_a_script_may_not_send_what_has_not_committed(ours: Node, redis: Node) -> None:
    script = "redis.call('SET', KEYS[1], 1) return redis.call('MIGRATE', unpack(ARGV))"
    with pytest.raises(ResponseError, match="MIGRATE is not allowed inside"):
        ours.call("EVAL", script, 1, "{m}new", redis.host.ip, redis.port, "{m}new", 0, 1000)
    assert redis.call("EXISTS", "{m}new") == 0


def test_a_leader_without_a_majority_sends_nothing(three: QuorateCluster) -> None:
    leader = three.nodes[0]
    key = three.key_led_by(leader)
    with socket.create_server(("127.0.0.1", 0)) as target, leader.client() as client:
        pipeline = client.pipeline(transaction=False)
        pipeline.set(key, "uncommitted")
        pipeline.execute_command("MIGRATE", *target.getsockname(), key, 0, 50)
        client.ping()
        for follower in three.others(leader):
            follower.kill()

        replies = pipeline.execute(raise_on_error=False)

        assert all(isinstance(reply, Exception) for reply in replies)
        target.setblocking(False)
        with pytest.raises(BlockingIOError):
            target.accept()
