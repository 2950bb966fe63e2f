"""The figures of `/v1/cluster` and `/metrics`."""

from typing import Any

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from e2e.lab import assert_serves
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until


def metric(node: QuorateNode, name: str, /, **labels: str) -> float:
    """The sum of the samples with these labels. The parser is Prometheus's strict one."""
    page = node.http_get("/metrics")[1].decode()
    families = text_string_to_metric_families(page)  # type: ignore[no-untyped-call]
    values: list[float] = [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"quorate_{name}" and labels.items() <= sample.labels.items()
    ]
    assert values, f"{node} has no {name} with {labels}"
    return sum(values)


def test_any_node_shows_where_the_data_and_the_load_are(shared_quorate: QuorateCluster) -> None:
    asked, busy, _ = shared_quorate.nodes
    key = shared_quorate.key_led_by(busy)
    busy.call("SET", key, "x" * 100_000)

    def loaded() -> Any:
        shared_quorate.run_all([(b"STRLEN", key.encode())] * 500, None)
        cluster = asked.topology()
        return max(it["requests_per_second"] for it in cluster["ranges"]) >= 1000 and cluster

    cluster = wait_until("the load shows", loaded)
    (hot,) = [it for it in cluster["ranges"] if it["requests_per_second"] or it["bytes"]]
    assert hot["first"] <= slot_of(key) <= hot["last"]
    assert 100_000 <= hot["bytes"] < 110_000
    assert 100_000 <= cluster["bytes"] < 110_000
    (group,) = [it for it in cluster["groups"] if it["requests_per_second"]]
    assert (group["keys"], group["leader"]) == (1, busy.status()["id"])
    assert sorted(copy["role"] for copy in group["copies"]) == ["follower", "follower", "leader"]
    (usage,) = [it["usage"] for it in cluster["nodes"] if it["address"] == busy.address]
    assert usage["requests_per_second"] >= 1000
    assert 0 < usage["latency"]["p50_us"] <= usage["latency"]["p99_us"]

    wait_until("the load has passed", lambda: asked.topology()["latency"] is None)


def test_metrics_count_requests_syncs_memory_and_moves(shared_quorate: QuorateCluster) -> None:
    def total(name: str) -> float:
        return sum(metric(node, name) for node in shared_quorate.nodes)

    rising = [
        "request_duration_seconds_count",
        "log_sync_duration_seconds_sum",
        "memory_data_bytes",
    ]
    before = {name: total(name) for name in rising}
    assert_serves(shared_quorate)
    assert [name for name in rising if total(name) <= before[name]] == []

    node = shared_quorate.nodes[0]
    node.wait_done(node.admin_post("/v1/slots/move", slots=[[0, 9]], to_group=2))
    wait_until("the moves are counted", lambda: total("slots_moved_total") == 10)


def test_a_dead_node_shows_as_an_election_and_as_lag(three: QuorateCluster) -> None:
    dead, *living = three.nodes
    dead_id, (group,) = dead.status()["id"], dead.led_groups()
    elections = sum(metric(node, "elections_won_total") for node in living)
    dead.kill()
    wait_until("another leads", lambda: any(group in node.led_groups() for node in living))
    three.wait_ready()
    assert_serves(three)

    assert sum(metric(node, "elections_won_total") for node in living) > elections
    (leader,) = [node for node in living if group in node.led_groups()]
    assert metric(leader, "replica_lag_entries", group=str(group), node=str(dead_id)) > 0
    assert metric(leader, "nodes_unreachable") == 1
    cluster = leader.topology()
    assert cluster["health"] == "degraded"
    missing = [it["node"] for it in cluster["groups"][0]["copies"] if it["role"] == "missing"]
    assert missing == [dead_id]
