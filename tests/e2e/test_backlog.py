"""Streams that are larger than the memory for their blocks."""

from pathlib import Path

import pytest

from chaos import backlog as experiment
from e2e.lab import Lab
from rig.backlog import Backlog
from rig.quorate import QuorateCluster, QuorateNode
from rig.wire import encode

MIB = 2**20
SMALL = {"stream_cache": "1 MiB", "log_budget": "1 MiB"}
ENTRY_BYTES = 10_000


def chill(cluster: QuorateCluster) -> None:
    """A restart leaves every stored block on the disk."""
    for node in cluster.nodes:
        node.wait_until("has stored blocks", lambda node: node.info()["stream_stored_bytes"] > 0)
    cluster.kill()
    cluster.start()


def cold_stream(lab: Lab, size: int = 1) -> tuple[QuorateCluster, Backlog]:
    cluster, backlog = lab.start(size, groups=1, **SMALL), Backlog("{q}", ENTRY_BYTES)
    backlog.grow(cluster.leader_of(backlog.key), 5 * MIB)
    chill(cluster)
    return cluster, backlog


def cached_bytes(node: QuorateNode) -> int:
    return int(node.info()["stream_cache_bytes"])


def test_a_backlog_outlasts_restarts_and_catch_ups_and_is_trimmed_off_the_disk(
    tmp_path: Path,
) -> None:
    report = experiment.run(tmp_path, experiment.Sizes(24 * MIB, ENTRY_BYTES, settings=SMALL))
    assert not report.has_miss, str(report)


def test_reads_of_any_size_leave_no_more_than_the_budget_in_memory(lab: Lab) -> None:
    cluster, backlog = cold_stream(lab)
    (node,) = cluster.nodes
    assert cached_bytes(node) < MIB

    for page in (1, 50, backlog.length):
        backlog.check(node, page=page)
        assert MIB / 2 < cached_bytes(node) <= MIB


def test_every_kind_of_command_reads_cold_blocks(lab: Lab) -> None:
    cluster, backlog = cold_stream(lab)
    key, (node,) = backlog.key, cluster.nodes

    def entry(number: int) -> list[object]:
        return [b"%d-0" % number, [b"v", backlog.value(number)]]

    with node.client() as client:
        client.connection_pool.connection_kwargs["decode_responses"] = False
        client.connection_pool.reset()
        client.response_callbacks.clear()
        call = client.execute_command
        assert call("XREVRANGE", key, 300, "-", "COUNT", 2) == [entry(300), entry(299)]
        script = "return redis.call('XRANGE', KEYS[1], 20, 20)"
        assert call("EVAL", script, 1, key) == [entry(20)]
        call("MULTI")
        call("XRANGE", key, 40, 40)
        assert call("EXEC") == [[entry(40)]]
        assert call("XDEL", key, 60, 400) == 2
        call("XGROUP", "CREATE", key, "workers", 79)
        read = call("XREADGROUP", "GROUP", "workers", "ann", "COUNT", 1, "STREAMS", key, ">")
        assert read == [[key.encode(), [entry(80)]]]
        call("RESTORE", "{q}copy", 0, call("DUMP", key))
        assert call("XRANGE", "{q}copy", 59, 61) == [entry(59), entry(61)]


def test_a_blocked_reader_is_served_from_cold_blocks(lab: Lab) -> None:
    cluster, backlog = cold_stream(lab)
    key, (node,) = backlog.key, cluster.nodes
    node.call("XGROUP", "CREATE", key, "workers", "$")
    with node.wire() as wire:
        read = ["XREADGROUP", "GROUP", "workers", "ann", "COUNT", "1", "BLOCK", "0"]
        wire.send(encode(*read, "STREAMS", key, ">"))
        node.wait_until("has a blocked client", lambda node: node.info()["blocked_clients"] == 1)
        node.call("XGROUP", "SETID", key, "workers", 99)
        expected = [b"*1", b"*2", key.encode(), b"*1", b"*2", b"100-0", b"*2", b"v"]
        assert [wire.reply() for _ in expected] == expected
        assert wire.reply() == backlog.value(100)


def test_a_dead_letter_leaves_a_cold_block(lab: Lab) -> None:
    cluster, backlog = cold_stream(lab)
    key, (node,) = backlog.key, cluster.nodes
    node.call("XGROUP", "CREATE", key, "workers", 0)
    with node.wire() as wire:
        wire.ask("XREADGROUP", "GROUP", "workers", "ann", "COUNT", "1", "STREAMS", key, ">")
    chill(cluster)

    policy = ["ACKWAIT", "1", "MAXDELIVERIES", "1", "DEADLETTER", "{q}dead"]
    node.call("XGROUP", "POLICY", key, "workers", *policy)
    node.wait_until("has moved the letter", lambda node: node.call("XLEN", "{q}dead") == 1)


def test_a_damaged_block_is_never_served_and_is_copied_again(lab: Lab) -> None:
    cluster, backlog = cold_stream(lab, size=3)
    leader, sign = cluster.leader_of(backlog.key), backlog.value(100)[:64]
    files = [it for it in (leader.dir / "snapshots").glob("*.blob") if sign in it.read_bytes()]
    assert files
    for path in files:
        with path.open("r+b") as file:
            file.seek(path.read_bytes().index(sign))
            file.write(bytes(len(sign)))

    with pytest.raises((ConnectionError, AssertionError), match=r"connection|Connection|TRYAGAIN"):
        backlog.check(leader)
    assert leader.process.wait() > 0

    cluster.start()
    assert "discarding this node's damaged data" in leader.process.output()
    cluster.wait_converged()
    backlog.check(cluster.leader_of(backlog.key))
