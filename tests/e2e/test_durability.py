"""`kill -9` loses no acknowledged write."""

import pytest

from e2e.lab import Lab, sample
from rig.quorate import QuorateCluster
from rig.writers import Writers


@pytest.mark.parametrize("size", [3, 5])
def test_killing_nodes_one_at_a_time_under_writes(lab: Lab, size: int) -> None:
    cluster = lab.start(size)
    with Writers(cluster) as writers:
        for node in cluster.nodes[:3]:
            writers.wait_for_writes()
            node.kill()
            cluster.wait_ready()
            writers.wait_for_writes()
            cluster.start()
    assert writers.lost() == []
    cluster.wait_converged()


@pytest.mark.parametrize("size", [1, 3])
def test_killing_all_nodes_under_writes(lab: Lab, size: int) -> None:
    cluster = lab.start(size)
    with Writers(cluster) as writers:
        for _ in range(2):
            writers.wait_for_writes()
            cluster.kill()
            cluster.start()
        writers.wait_for_writes()
    assert writers.lost() == []
    cluster.wait_converged()


def test_any_two_nodes_hold_every_acknowledged_write(three: QuorateCluster) -> None:
    with Writers(three) as writers:
        writers.wait_for_writes()
        three.kill()
    for node in three.nodes[1:]:
        node.start()
    three.wait_ready()
    assert writers.lost() == []


def test_deletes_counters_and_large_values_come_back_as_they_were(three: QuorateCluster) -> None:
    flushed, large = sample(), sample(1, value_bytes=5 * 2**20)
    three.write(flushed)
    three.flush()
    three.write(large | {"deleted": b"x"})
    with three.client() as client:
        client.delete("deleted")
        client.incrbyfloat("counter", 1.5)
        client.incrbyfloat("counter", 1.25)

    three.kill()
    three.start()

    expected = dict.fromkeys([*flushed, "deleted"]) | large | {"counter": b"2.75"}
    assert three.read(expected) == expected
    three.wait_converged()
