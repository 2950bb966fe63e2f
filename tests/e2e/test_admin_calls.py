"""The admin API's changes, and what it refuses."""

from http import HTTPStatus
from typing import Any

import pytest

from e2e.contract import Contract
from e2e.lab import assert_serves
from rig.quorate import QuorateCluster
from rig.wait import wait_until

JSON = {"Content-Type": "application/json"}
MOVE = "/v1/slots/move"


@pytest.fixture
def api(shared_quorate: QuorateCluster) -> Contract:
    return Contract(shared_quorate.nodes[1])


def test_the_document_describes_what_is_read(api: Contract) -> None:
    for path in ("/v1/cluster", "/v1/node", "/v1/node/digests", "/v1/operations"):
        api.call("GET", path)


def test_a_dry_run_changes_nothing(api: Contract) -> None:
    before = api.call("GET", "/v1/operations")
    plan = api.call("POST", MOVE, {"slots": [[10, 19]], "to_group": 3, "dry_run": True})
    assert [(move["to"], move["slots"]) for move in plan["moves"]] == [(3, [[10, 19]])]
    for weight in ("slots", "memory", "load"):
        assert len(api.call("POST", "/v1/rebalance", {"by": weight, "dry_run": True})["nodes"]) == 3
    plan = api.call("DELETE", "/v1/nodes/3?dry_run=true&allow_fewer_copies=true")
    assert [node["after"]["replicas"] for node in plan["nodes"] if node["node"] == 3] == [0]
    assert api.call("GET", "/v1/operations") == before


def test_slots_move_and_are_evened_out_again(api: Contract, shared_quorate: QuorateCluster) -> None:
    values = assert_serves(shared_quorate)
    started = api.call("POST", MOVE, {"slots": [[0, 999]], "to_group": 2}, HTTPStatus.ACCEPTED)
    shared_quorate.nodes[2].wait_done(started)
    api.node.wait_done(started)
    path = f"/v1/operations/{started['id']}"
    assert api.call("GET", path)["progress"]["slots_moved"] == 1000
    assert api.call("GET", "/v1/cluster")["groups"][1]["slots"][0] == [0, 999]
    assert "ended" in api.call("DELETE", path, status=HTTPStatus.CONFLICT)["error"]

    api.node.wait_done(api.call("POST", "/v1/rebalance", {}, HTTPStatus.ACCEPTED))
    goals = [operation["goal"]["kind"] for operation in api.call("GET", "/v1/operations")]
    assert goals[:2] == ["rebalance", "move_slots"]
    assert shared_quorate.read(values) == values


def test_leadership_is_handed_over_while_balancing_is_paused(api: Contract) -> None:
    api.call("PUT", "/v1/balancing", {"paused": True})
    first = api.call("GET", "/v1/cluster")["groups"][0]["leader"]
    second = api.call("POST", "/v1/groups/1/leader", {})["leader"]
    cluster = api.call("GET", "/v1/cluster")
    assert cluster["balancing_paused"]
    assert cluster["groups"][0]["leader"] == second != first

    # The old leader is refused until it is known to follow the new one.
    back = wait_until("it is back", lambda: api.node.admin_post("/v1/groups/1/leader", node=first))
    assert back == {"leader": first}
    api.call("PUT", "/v1/balancing", {"paused": False})
    wait_until("balancing resumes", lambda: not api.node.topology()["balancing_paused"])


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", MOVE, {"slots": [[0, 16384]], "to_group": 2}, 400, "16384"),
        ("POST", MOVE, {"slots": [[9, 3]], "to_group": 2}, 400, "9-3"),
        ("POST", MOVE, {"slots": [[-1, 3]], "to_group": 2}, 400, "slots"),
        ("POST", MOVE, {"slots": [[1, 2, 3]], "to_group": 2}, 400, "JSON"),
        ("POST", MOVE, {"slots": [], "to_group": 2}, 400, "no slots"),
        ("POST", MOVE, {"slots": [[0, 9]]}, 400, "to_group"),
        ("POST", MOVE, {"slots": [[0, 9]], "to_group": 99}, 404, "group 99"),
        ("POST", "/v1/rebalance", {"dryrun": True}, 400, "dryrun"),
        ("POST", "/v1/rebalance", {"by": "luck"}, 400, "luck"),
        ("POST", "/v1/rebalance", [], 400, "object"),
        ("POST", "/v1/rebalance", None, 400, "object"),
        ("POST", "/v1/rebalance?dry_run=true", {}, 400, "query"),
        ("POST", "/v1/groups/99/leader", {}, 404, "group 99"),
        ("POST", "/v1/groups/1/leader", {"node": 99}, 404, "node 99"),
        ("DELETE", "/v1/nodes/99", None, 404, "node 99"),
        ("DELETE", f"/v1/nodes/{2**32}", None, 400, "id"),
        ("DELETE", "/v1/nodes/3", None, 409, "copies"),
        ("DELETE", "/v1/nodes/3?dryrun=true", None, 400, "dryrun"),
        ("DELETE", "/v1/nodes/3?allow_fewer_copies=true", {"dry_run": True}, 400, "body"),
        ("GET", "/v1/operations/99", None, 404, "operation 99"),
        ("DELETE", "/v1/operations/99", None, 404, "operation 99"),
    ],
)
def test_a_refusal_names_its_cause(
    api: Contract, method: str, path: str, body: Any, status: int, cause: str
) -> None:
    before = api.call("GET", "/v1/operations")
    assert cause in api.call(method, path, body, status)["error"]
    assert api.call("GET", "/v1/operations") == before


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        (JSON, b"{", 400),
        (JSON, b"{}" + b" " * (512 << 10), 413),
        ({}, b"{}", 415),
        ({"Content-Type": "text/plain"}, b"{}", 415),
        (JSON | {"Origin": "http://other.example"}, b"{}", 403),
        (JSON | {"Origin": "http://127.0.0.1:1"}, b"{}", 403),
        (JSON | {"Origin": "null"}, b"{}", 403),
        (JSON | {"Sec-Fetch-Site": "cross-site"}, b"{}", 403),
        (JSON | {"Sec-Fetch-Site": "same-site"}, b"{}", 403),
        (JSON | {"Host": "rebound.example", "Origin": "http://rebound.example"}, b"{}", 403),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_bad_or_foreign_request_starts_nothing(
    api: Contract, headers: dict[str, str], body: bytes, status: int
) -> None:
    before = api.call("GET", "/v1/operations")
    assert api.node.http("POST", "/v1/rebalance", body, headers)[0] == status
    assert api.call("GET", "/v1/operations") == before


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost:9000", "[::1]:8000"])
def test_the_nodes_own_page_may_call(api: Contract, host: str) -> None:
    headers = JSON | {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert api.node.http("POST", "/v1/rebalance", b'{"dry_run": true}', headers)[0] == HTTPStatus.OK


def test_another_method_is_refused_in_json(api: Contract) -> None:
    status, answer = api.node.admin_call("GET", "/v1/rebalance")
    assert (status, list(answer)) == (HTTPStatus.METHOD_NOT_ALLOWED, ["error"])
