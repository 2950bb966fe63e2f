"""Growing, shrinking and repairing a cluster that is in use."""

from collections import Counter
from http import HTTPStatus
from typing import Any

from e2e.lab import Lab, assert_serves, refused_start, sample
from rig.cluster import SLOT_COUNT
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until
from rig.writers import Writers


def assert_even(cluster: QuorateCluster, copies: int = 3) -> None:
    nodes = cluster.running_nodes()
    cluster.wait_ready()
    led = Counter(cluster.slot_leaders())
    assert all(abs(led[node] * len(nodes) / SLOT_COUNT - 1) <= 0.02 for node in nodes), led
    wait_until("the replicas are even", lambda: all(len(n.replicas()) == copies for n in nodes))
    cluster.wait_converged()


def remove(cluster: QuorateCluster, node: QuorateNode, query: str = "") -> None:
    cluster.others(node)[0].operate(f"/v1/nodes/{node.status()['id']}{query}", "DELETE")
    assert node.process.wait() == 0
    assert "removed from the cluster" in node.process.output()
    cluster.nodes.remove(node)


def refusal(node: QuorateNode, method: str, path: str, body: Any = None) -> str:
    status, answer = node.admin_call(method, path, body)
    assert status == HTTPStatus.CONFLICT, answer
    return str(answer)


def test_three_nodes_grow_to_five_and_shrink_again_under_load(lab: Lab) -> None:
    cluster = lab.start(3, log_budget="1MiB")
    values = sample(3000, 1000)
    cluster.write(values)
    with Writers(cluster, 2) as writers:
        newcomers = [lab.join(cluster) for _ in range(2)]
        newcomers[0].operate("/v1/rebalance")
        writers.wait_for_writes()
    assert not writers.errors
    assert_even(cluster)
    assert cluster.nodes[0].operate("/v1/rebalance")["plan"]["groups"] == []

    with Writers(cluster, 2) as later_writers:
        # The first founder leads the catalog.
        for node in (min(cluster.nodes, key=lambda it: it.status()["id"]), newcomers[0]):
            remove(cluster, node)
        later_writers.wait_for_writes(len(writers.acknowledged) // 10)
    assert not later_writers.error_replies
    assert_even(cluster)
    assert len(cluster.nodes[0].slot_groups()) == 3
    assert "was removed" in refused_start(newcomers[0])

    cluster.kill()
    cluster.start()
    assert cluster.read(values) == values
    assert not writers.lost()
    assert not later_writers.lost()


def test_one_node_grows_to_three_copies_and_shrinks_to_another(lab: Lab) -> None:
    cluster = lab.start(1)
    (first,) = cluster.nodes
    values = assert_serves(cluster)
    assert "no node would be left" in refusal(first, "DELETE", "/v1/nodes/1")
    second, _ = lab.join(cluster), lab.join(cluster)
    first.operate("/v1/rebalance")
    assert_even(cluster)

    first.kill()
    cluster.wait_ready()
    assert cluster.read(values) == values
    assert "is down" in refusal(second, "POST", "/v1/rebalance", {})
    assert "fewer copies" in refusal(second, "DELETE", "/v1/nodes/3")
    second.operate("/v1/nodes/1", "DELETE")
    first.start()
    assert first.process.wait() == 0, "a node that was removed while down finds out"
    cluster.nodes.remove(first)

    remove(cluster, second, "?allow_fewer_copies=true")
    assert_even(cluster, copies=1)
    assert cluster.read(values) == values


def test_the_replicas_of_a_node_that_stays_down_are_rebuilt(lab: Lab) -> None:
    cluster = lab.start(3, rebuild_after_seconds=1)
    values = assert_serves(cluster)
    lost, asked, other = cluster.nodes
    spare = lab.join(cluster)
    lost.kill()
    (repair,) = wait_until("a repair starts", lambda: asked.admin("/v1/operations"))
    asked.wait_done(repair)
    assert_even(cluster)

    lost.start()
    lost.wait_until("gives up its replicas", lambda node: node.status()["replicas"] == [])
    other.kill()
    wait_until("the groups return to it", lambda: len(lost.replicas()) == 3)
    latest = asked.admin("/v1/operations")[0]
    asked.wait_done(latest)
    spare.kill()
    cluster.wait_ready()
    assert cluster.read(values) == values


def test_a_rebalance_resumes_after_all_nodes_crash(lab: Lab, three: QuorateCluster) -> None:
    values = sample(2000, 1000)
    three.write(values)
    asked = lab.join(three)
    operation = asked.admin_post("/v1/rebalance")
    path = f"/v1/operations/{operation['id']}"
    for fraction in (0, 0.1, 0.5):

        def has_come_so_far(node: QuorateNode, goal: float = fraction) -> bool:
            return bool(node.admin(path)["progress"]["fraction"] >= goal)

        asked.wait_until("sees progress", has_come_so_far)
        three.kill()
        for node in three.nodes:
            node.start()
    asked.wait_done(operation)
    assert_even(three)
    assert three.read(values) == values


def test_an_operation_that_waits_for_a_lost_node_can_be_cancelled(
    lab: Lab, three: QuorateCluster
) -> None:
    values = assert_serves(three)
    asked = three.nodes[0]
    newcomer = lab.join(three)
    operation = asked.admin_post("/v1/rebalance")
    newcomer.kill()
    path = f"/v1/operations/{operation['id']}"
    assert "is running" in refusal(asked, "DELETE", "/v1/nodes/4")
    wait_until("it names its trouble", lambda: "node 4" in (asked.admin(path)["cause"] or ""))
    assert asked.admin(path, "DELETE")["state"] == "cancelled"
    asked.operate("/v1/nodes/4", "DELETE")
    assert_even(three)
    assert three.read(values) == values


def test_replicas_are_spread_over_zones(lab: Lab) -> None:
    cluster = lab.plan(4, replicas=2)
    for rank, node in enumerate(sorted(cluster.nodes, key=lambda it: it.address)):
        node.flags += ["--zone", "east" if rank < 2 else "west"]
    cluster.start()
    topology = cluster.nodes[0].topology()
    zones = {node["id"]: node["zone"] for node in topology["nodes"]}
    for group in topology["groups"]:
        assert sorted(zones[node] for node in group["replicas"]) == ["east", "west"]


def test_a_node_without_room_is_given_nothing(lab: Lab, three: QuorateCluster) -> None:
    three.write(sample(300, 10_000))
    small = lab.join(three, max_memory="1MiB")
    assert "memory limit" in refusal(small, "POST", "/v1/rebalance", {})
    assert small.admin("/v1/operations") == []


def test_a_hand_over_stays_and_paused_balancing_moves_nothing(three: QuorateCluster) -> None:
    first, second, _ = three.nodes
    (group,), successor = first.led_groups(), second.status()["id"]
    _, answer = first.admin_call("POST", f"/v1/groups/{group}/leader", {"node": successor})
    assert answer["leader"] == successor
    assert group in second.led_groups()
    second.terminate()
    second.start()
    second.wait_until("leads both groups again", lambda node: len(node.led_groups()) == 2)

    first.admin_call("PUT", "/v1/balancing", {"paused": True})
    second.terminate()
    second.start()
    second.wait_ready()
    # A node that is fit for one second would otherwise get its groups back.
    second.wait_until("has run a while", lambda node: node.info()["uptime_in_seconds"] >= 2)
    assert second.led_groups() == []
    first.operate("/v1/rebalance")
    assert_even(three)


def test_all_nodes_return_under_new_addresses(lab: Lab, three: QuorateCluster) -> None:
    values = assert_serves(three)
    three.kill()
    moved = lab.plan(3)
    for old, new in zip(three.nodes, moved.nodes, strict=True):
        old.dir.rename(new.dir)
        new.flags[-1] += f",{old.address}"
    moved.start()
    assert moved.read(values) == values
