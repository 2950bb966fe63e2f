"""Snapshots bound the log, and bring nodes back."""

from pathlib import Path

import pytest

from e2e.lab import Lab, sample
from rig.quorate import QuorateCluster
from rig.wait import wait_until

MIB = 2**20


@pytest.fixture
def small_log(lab: Lab) -> QuorateCluster:
    return lab.start(3, log_budget="1 MiB")


def overwrite(cluster: QuorateCluster, mib: int) -> dict[str, bytes]:
    """Write this much over the same 64 KiB of keys, and return their last values."""
    values = {}
    for _ in range(mib):
        rounds = [sample(64, value_bytes=1024) for _ in range(16)]
        cluster.load((key.encode(), value) for each in rounds for key, value in each.items())
        values = rounds[-1]
    return values


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*"))


def test_a_restart_combines_the_snapshot_and_the_log(small_log: QuorateCluster) -> None:
    early = {f"early:{number}": b"%d" % number for number in range(100)}
    small_log.write(early)
    overwritten = overwrite(small_log, mib=4)
    for node in small_log.nodes:
        node.wait_until("has taken snapshots", lambda node: node.status()["snapshots"] >= 3)
    with small_log.client() as client:
        client.delete("early:1")
        client.incr("early:2")

    small_log.kill()
    small_log.start()

    expected = early | overwritten | {"early:1": None, "early:2": b"3"}
    assert small_log.read(expected) == expected
    assert small_log.key_count() == len(expected) - 1
    small_log.wait_converged()


def test_disk_use_stays_bounded_under_overwrites(small_log: QuorateCluster) -> None:
    values = overwrite(small_log, mib=64)

    for node in small_log.nodes:
        node.wait_until("has purged its log", lambda node: node.status()["log_bytes"] <= 2 * MIB)
        node.wait_until("has a small log", lambda node: size_of(node.dir / "wal") <= 8 * MIB)
        node.wait_until("has a small directory", lambda node: size_of(node.dir) <= 32 * MIB)
    assert small_log.read(values) == values


def test_a_node_behind_the_purged_log_catches_up_by_snapshot(small_log: QuorateCluster) -> None:
    behind, *others = small_log.nodes
    small_log.write({"deleted meanwhile": b"x"})
    small_log.wait_converged()
    behind.kill()
    small_log.wait_ready()
    with small_log.client() as client:
        client.delete("deleted meanwhile")
    large = {"large": sample(1, value_bytes=3 * MIB)["sample:0"]}
    small_log.write(large)
    expected = {"deleted meanwhile": None} | large | overwrite(small_log, mib=16)
    wait_until("the log is purged", lambda: all(n.status()["log_bytes"] <= 2 * MIB for n in others))

    small_log.start()
    assert behind.status()["snapshots_installed"] >= 1
    small_log.wait_converged()

    small_log.kill()
    small_log.start()
    small_log.wait_converged()
    assert small_log.read(expected) == expected
