"""`quorate status`, `rebalance` and the other commands that call the admin API."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from e2e.lab import Lab
from rig.quorate import QuorateCluster, QuorateNode, quorate_binary
from rig.wait import wait_until
from rig.wire import TIMEOUT_S

NOT_DONE, BAD_FLAGS, REFUSED, NO_ANSWER, DEGRADED, UNAVAILABLE = range(1, 7)


def attempt(url: str, line: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [quorate_binary(), *line.split(), "--admin", url]
    env = os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=TIMEOUT_S)


def quorate(url: str, line: str, status: int = 0, **environment: str) -> str:
    """Demand an exit status, and give standard output, or else standard error."""
    result = attempt(url, line, **environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout or result.stderr


@contextmanager
def losing_answers(node: QuorateNode) -> Iterator[str]:
    """The URL of a relay to `node` that passes a POST on, and hangs up without its answer."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, body = node.http_get(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            node.admin_post(self.path, **json.loads(body))

    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_status_shows_every_node(shared_quorate: QuorateCluster) -> None:
    url = shared_quorate.nodes[0].admin_url
    wait_until("the cluster is healthy", lambda: attempt(url, "status").returncode == 0)
    text = quorate(url.removeprefix("http://"), "status")
    assert "is healthy" in text
    assert all(node.address in text for node in shared_quorate.nodes)
    assert len(json.loads(quorate(url, "status --json"))["groups"]) == 3


def test_slots_move_only_without_dry_run(shared_quorate: QuorateCluster) -> None:
    node = shared_quorate.nodes[0]
    move = "move-slots 0-9,20 --to-group 2"
    assert "0-9, 20" in quorate(node.admin_url, f"{move} --dry-run")
    assert node.slot_groups()[0]["slots"][0][0] == 0

    assert json.loads(quorate(node.admin_url, f"{move} --json"))["state"] == "done"
    assert node.slot_groups()[1]["slots"][:2] == [[0, 9], [20, 20]]
    assert "move 0-9, 20 to group 2" in quorate(node.admin_url, "operations")


def test_a_change_whose_answer_is_lost_is_made_once(shared_quorate: QuorateCluster) -> None:
    node = shared_quorate.nodes[0]
    before = len(node.admin("/v1/operations"))
    with losing_answers(node) as url:
        assert "done" in quorate(url, "move-slots 100-199 --to-group 3")
    assert len(node.admin("/v1/operations")) == before + 1


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("move-slots 1-x --to-group 2", BAD_FLAGS, "0-999"),
        ("status --admin https://127.0.0.1:1", BAD_FLAGS, "http://"),
        ("move-slots 16384 --to-group 2", REFUSED, "16384"),
        ("remove-node 99", REFUSED, "node 99"),
        ("wait 99", REFUSED, "operation 99"),
    ],
)
def test_a_failure_names_its_cause(
    shared_quorate: QuorateCluster, line: str, status: int, cause: str
) -> None:
    assert cause in quorate(shared_quorate.nodes[0].admin_url, line, status)


def test_the_password_comes_from_the_environment(lab: Lab) -> None:
    (node,) = lab.start(1, password="sesame").nodes
    assert "QUORATE_PASSWORD" in quorate(node.admin_url, "operations", REFUSED)
    assert quorate(node.admin_url, "operations --json", QUORATE_PASSWORD="sesame") == "[]\n"


def test_the_exit_status_follows_the_clusters_health(three: QuorateCluster) -> None:
    urls = ",".join(node.admin_url for node in three.nodes)
    for node, status in zip(three.nodes, (DEGRADED, UNAVAILABLE, NO_ANSWER), strict=True):
        node.kill()

        def has_status(status: int = status) -> bool:
            return attempt(urls, "status").returncode == status

        wait_until(f"the exit status is {status}", has_status)


def test_an_operation_is_cancelled_and_a_node_removes_itself(
    lab: Lab, three: QuorateCluster
) -> None:
    founder, joiner = three.nodes[0], lab.node()
    joiner.flags += ["--join", founder.address]
    joiner.start()
    joiner.wait_ready()
    url = founder.admin_url

    def is_healthy() -> bool:
        cluster = founder.topology()
        return len(cluster["nodes"]) == 4 and cluster["health"] == "healthy"

    wait_until("the node has joined", is_healthy)
    held = founder.admin_post("/v1/rebalance")["id"]
    joiner.process.pause()
    assert f"operation {held} is running" in quorate(url, "rebalance", REFUSED)
    assert "cancelled" in quorate(url, f"cancel {held}")
    assert "cancelled" in quorate(url, f"wait {held}", NOT_DONE)
    joiner.process.resume()

    wait_until("the node is back", is_healthy)
    assert "done" in quorate(url, "rebalance")
    assert "done" in quorate(url, f"remove-node {founder.status()['id']}")
    assert founder.process.wait() == 0
