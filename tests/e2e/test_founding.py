"""Founding a cluster, and joining one."""

from http import HTTPStatus

import pytest

from e2e.lab import Lab, assert_serves
from rig.quorate import QuorateCluster


@pytest.mark.parametrize("order", ["0", "012", "210", "120", "30421"])
def test_nodes_started_in_any_order_found_one_cluster(lab: Lab, order: str) -> None:
    cluster = lab.plan(len(order))
    for index in order[:-1]:
        node = cluster.nodes[int(index)]
        node.start()
        node.wait_healthy()
        assert node.http_get("/readyz")[0] == HTTPStatus.SERVICE_UNAVAILABLE
    cluster.start()

    assert len({node.topology()["id"] for node in cluster.nodes}) == 1
    groups = cluster.nodes[0].slot_groups()
    assert [len(set(group["replicas"])) for group in groups] == [min(3, len(order))] * len(order)
    assert set(cluster.leaders()) == set(cluster.nodes)
    assert_serves(cluster)


def test_the_groups_flag_sets_the_number_of_groups(lab: Lab) -> None:
    cluster = lab.plan(1)
    cluster.nodes[0].flags += ["--groups", "4"]
    cluster.start()
    assert len(cluster.nodes[0].slot_groups()) == 4
    assert_serves(cluster)


def test_five_replicas_outlive_two_nodes(lab: Lab) -> None:
    cluster = lab.start(5, replicas=5)
    values = assert_serves(cluster)
    for node in cluster.nodes[:2]:
        node.kill()
    cluster.wait_ready()
    assert cluster.read(values) == values
    assert_serves(cluster)


def test_a_node_joins_once_however_often_it_starts(lab: Lab, three: QuorateCluster) -> None:
    values = assert_serves(three)
    founder, newcomer = three.nodes[1], lab.node()
    newcomer.flags += ["--join", founder.address]
    three.nodes.append(newcomer)

    newcomer.start()
    three.wait_ready()
    name = newcomer.call("CLUSTER", "MYID")
    newcomer.kill()
    newcomer.start()
    three.wait_ready()

    assert newcomer.call("CLUSTER", "MYID") == name
    assert newcomer.topology()["id"] == founder.topology()["id"]
    members = [member["address"] for member in founder.topology()["nodes"]]
    assert sorted(members) == sorted(node.address for node in three.nodes)
    assert newcomer.redis_cli("-c", "SET", "colour", "red") == "OK\n"
    assert three.read(values) == values
