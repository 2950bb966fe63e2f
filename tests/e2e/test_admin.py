"""The admin HTTP API."""

from http import HTTPStatus

from e2e.lab import assert_serves
from rig.hosts import PEER_OFFSET
from rig.quorate import QuorateCluster


def test_the_topology_lists_every_node(shared_quorate: QuorateCluster) -> None:
    members = {member["id"]: member for member in shared_quorate.nodes[0].topology()["nodes"]}
    assert len(members) == 3
    for node in shared_quorate.nodes:
        expected = {
            "name": node.call("CLUSTER", "MYID"),
            "address": node.address,
            "admin_address": f"{node.host.ip}:{node.admin_port}",
            "peer_address": f"{node.host.ip}:{node.port + PEER_OFFSET}",
            "reachable": True,
        }
        assert expected.items() <= members[node.status()["id"]].items()


def test_the_groups_agree_with_cluster_slots(shared_quorate: QuorateCluster) -> None:
    by_id = {node.status()["id"]: node for node in shared_quorate.nodes}
    leaders = []
    for group in shared_quorate.nodes[0].slot_groups():
        assert sorted(group["replicas"]) == sorted(by_id)
        for first, last in group["slots"]:
            leaders += [(slot, by_id[group["leader"]]) for slot in range(first, last + 1)]
    assert sorted(leaders) == list(enumerate(shared_quorate.slot_leaders()))


def test_every_node_reports_a_copy_of_every_key(shared_quorate: QuorateCluster) -> None:
    values = assert_serves(shared_quorate)
    shared_quorate.wait_converged()
    for node in shared_quorate.nodes:
        assert sum(replica["keys"] for replica in node.replicas()) == len(values)
        assert [replica["voter"] for replica in node.replicas()] == [True] * 3
        assert node.status()["disk_full"] is False


def test_digests_follow_the_data(shared_quorate: QuorateCluster) -> None:
    def digests() -> set[str]:
        shared_quorate.wait_converged()
        return {entry["digest"] for entry in shared_quorate.nodes[0].admin("/v1/node/digests")}

    assert_serves(shared_quorate)
    before = digests()
    assert_serves(shared_quorate)
    assert len(digests() - before) == 3


def test_an_unknown_path_is_not_found(shared_quorate: QuorateCluster) -> None:
    assert shared_quorate.nodes[0].http_get("/v1/nothing")[0] == HTTPStatus.NOT_FOUND


def test_a_dead_node_is_shown_as_unreachable(three: QuorateCluster) -> None:
    dead, asked, _ = three.nodes
    dead.kill()

    def unreachable() -> list[str]:
        return [
            member["address"] for member in asked.topology()["nodes"] if not member["reachable"]
        ]

    asked.wait_until("misses the dead node", lambda _: unreachable() == [dead.address])
    three.start()
    asked.wait_until("sees it return", lambda _: unreachable() == [])
