"""Scripts and functions on real nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import ResponseError

from e2e.lab import Lab
from rig.cluster import Cluster, Node
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import Wire, encode

SPIN = "while true do pcall(function() while true do end end) end"
WRITE_THEN_SPIN = f"redis.call('set', KEYS[1], 'new') redis.call('set', KEYS[1] .. 2, 1) {SPIN}"
LIBRARY = f"""#!lua name=counters
redis.register_function('add', function(keys, args)
  return redis.call('incrby', keys[1], args[1])
end)
redis.register_function('spin', function(KEYS) {WRITE_THEN_SPIN} end)
"""


def wait_busy(wire: Wire, key: str) -> bytes:
    def refusal() -> bytes | None:
        reply = wire.call("GET", key)
        return reply if reply.startswith(b"-BUSY") else None

    return wait_until("the script holds its group", refusal)


def test_a_cluster_client_runs_a_cached_script_atomically(cluster: Cluster[Node]) -> None:
    # This would lose increments if two runs overlapped.
    script = "return redis.call('set', KEYS[1], (redis.call('get', KEYS[1]) or 0) + 1)"
    keys = [cluster.key_led_by(node) for node in cluster.nodes]
    with cluster.client() as client, ThreadPoolExecutor(6) as pool:
        digest = client.script_load(script)
        list(pool.map(lambda key: client.evalsha(digest, 1, key), keys * 30))
    assert cluster.read(keys) == dict.fromkeys(keys, b"30")


def test_a_script_cannot_use_a_key_of_another_node(cluster: Cluster[Node]) -> None:
    node, other = cluster.nodes[:2]
    here, there = cluster.key_led_by(node), cluster.key_led_by(other)
    with node.wire() as wire:
        assert wire.call("EVAL", "return 1", "1", there).startswith(b"-MOVED")
        for keys in (["0"], ["1", here]):
            reply = wire.call("EVAL", "return redis.call('set', ARGV[1], 1)", *keys, there)
            assert b"non local key" in reply


def test_a_cluster_client_sends_each_change_to_every_node(cluster: Cluster[Node]) -> None:
    keys = [cluster.key_led_by(node) for node in cluster.nodes]
    with cluster.client() as client:
        client.function_flush()
        client.function_load(LIBRARY)
        assert [client.fcall("add", 1, key, "2") for key in keys] == [2, 2, 2]
        with pytest.raises(ResponseError, match="already exists"):
            client.function_load(LIBRARY)
        client.function_load(LIBRARY.replace("incrby", "decrby"), replace=True)
        assert [client.fcall("add", 1, key, "2") for key in keys] == [0, 0, 0]
        client.function_delete("counters")
        for key in keys:
            with pytest.raises(ResponseError, match="Function not found"):
                client.fcall("add", 1, key, "2")


def test_a_slow_script_is_killed_and_undone(lab: Lab) -> None:
    cluster = lab.start(1)
    (node,) = cluster.nodes
    node.call("CONFIG", "SET", "busy-reply-threshold", 50)
    node.call("FUNCTION", "LOAD", LIBRARY)
    node.call("SET", "{k}", "old")
    with node.wire() as runner, node.wire() as other:
        assert other.call("SCRIPT", "KILL").startswith(b"-NOTBUSY")
        for start, kind, other_kind in [
            (("EVAL", WRITE_THEN_SPIN), "SCRIPT", "FUNCTION"),
            (("FCALL", "spin"), "FUNCTION", "SCRIPT"),
        ]:
            runner.send(encode(*start, "1", "{k}"))
            assert f"{kind} KILL".encode() in wait_busy(other, "{k}")
            running = node.call("FUNCTION", "STATS")[1]
            if kind == "FUNCTION":
                assert running[:4] == ["name", "spin", "command", ["FCALL", "spin", "1", "{k}"]]
            assert other.call(other_kind, "KILL").startswith(b"-BUSY")
            assert other.call(kind, "KILL") == b"+OK"
            assert runner.reply().startswith(b"-ERR Script killed by user")
            assert cluster.read(["{k}", "{k}2"]) == {"{k}": b"old", "{k}2": None}

        endless = f"#!lua name=endless\n{SPIN.replace('pcall', 'local _ = ')}"
        assert other.call("FUNCTION", "LOAD", endless).endswith(b"FUNCTION LOAD timeout")
        deep = "local function f() string.gsub('a', 'a', f) end f()"
        assert b"stack overflow" in other.call("EVAL", deep, "0")

    node.kill()
    cluster.start()
    assert cluster.read(["{k}", "{k}2"]) == {"{k}": b"old", "{k}2": None}


def test_functions_outlive_a_failover_and_a_restart(three: QuorateCluster) -> None:
    leader = three.nodes[0]
    key = three.key_led_by(leader)
    leader.call("FUNCTION", "LOAD", LIBRARY)
    assert leader.call("FCALL", "add", 1, key, 1) == 1

    def added() -> bytes | None:
        for node in three.running_nodes():
            with node.wire() as wire:
                if (reply := wire.call("FCALL", "add", "1", key, "1")).startswith(b":"):
                    return reply
        return None

    leader.kill()
    assert wait_until("a survivor runs the function", added) == b":2"
    three.kill()
    three.start()
    assert wait_until("a restarted node runs the function", added) == b":3"


def test_a_deposed_leader_stops_its_script(three: QuorateCluster) -> None:
    leader, *others = three.nodes
    key = three.key_led_by(leader)
    leader.call("CONFIG", "SET", "busy-reply-threshold", 50)
    three.write({key: b"old"})

    def is_served_elsewhere() -> bool:
        with others[0].wire() as first, others[1].wire() as second:
            return b"old" in [first.call("GET", key), second.call("GET", key)]

    with leader.wire() as runner, leader.wire() as other:
        runner.send(encode("EVAL", f"redis.call('set', KEYS[1], 'new') {SPIN}", "1", key))
        wait_busy(other, key)
        leader.process.pause()
        wait_until("another node leads the group", is_served_elsewhere)
        leader.process.resume()
        assert runner.reply().startswith((b"-TRYAGAIN", b"-MOVED"))
    three.wait_converged()
    assert three.read([key]) == {key: b"old"}


def test_a_script_that_has_written_goes_on_past_the_memory_limit(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    node.call("SET", "k", "old")
    node.call("CONFIG", "SET", "maxmemory", 1)
    write = "return redis.call('set', KEYS[1], 'new')"
    with node.wire() as wire:
        wait_until("writes are refused", lambda: wire.call("SET", "k", "old").startswith(b"-OOM"))
        for script, expected in [
            (write, b"-OOM"),
            ("#!lua\nreturn 1", b"-OOM"),
            ("#!lua flags=no-writes\nreturn redis.call('get', KEYS[1])", b"old"),
            (f"#!lua flags=allow-oom\n{write}", b"+OK"),
            (f"redis.call('del', KEYS[1]) {write}", b"+OK"),
        ]:
            assert wire.call("EVAL", script, "1", "k").startswith(expected), script
