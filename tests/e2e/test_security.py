"""Passwords, the cluster secret, and safe defaults."""

from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from secrets import token_hex

import pytest

from e2e.lab import Lab, assert_serves, refused_start
from rig.hosts import ADMIN_OFFSET, PEER_OFFSET
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until

PASSWORD = "the password of this test"
SECRET = "the cluster secret of this test"


@pytest.fixture(scope="module")
def guarded(shared_home: Path) -> Iterator[QuorateCluster]:
    with Lab(shared_home) as lab:
        yield lab.start(3, password=PASSWORD, cluster_secret=SECRET)


def test_commands_need_the_password(guarded: QuorateCluster) -> None:
    node = guarded.nodes[0]
    key = guarded.key_led_by(node)
    with node.wire() as wire:
        assert wire.call("SET", key, "red").startswith(b"-NOAUTH")
        assert wire.call("CLUSTER", "NODES").startswith(b"-NOAUTH")
        assert wire.call("AUTH", "wrong").startswith(b"-WRONGPASS")
        assert wire.call("HELLO", "3", "AUTH", "default", "wrong").startswith(b"-WRONGPASS")
        assert wire.call("GET", key).startswith(b"-NOAUTH")
        assert wire.call("AUTH", PASSWORD) == b"+OK"
        assert wire.call("GET", key) == b"$-1"


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_cluster_client_logs_in(guarded: QuorateCluster, protocol: int) -> None:
    with guarded.client(protocol=protocol) as client:
        assert client.set("protocol", protocol)
        assert client.get("protocol") == b"%d" % protocol


@pytest.mark.parametrize("path", ["/v1/cluster", "/v1/node", "/v1/operations", "/metrics"])
def test_the_admin_api_needs_the_password_as_its_token(guarded: QuorateCluster, path: str) -> None:
    node = guarded.nodes[0]
    for token in (None, "wrong", PASSWORD[:-1], SECRET):
        assert node.http_get(path, token)[0] == HTTPStatus.UNAUTHORIZED
    assert node.http_get(path, PASSWORD)[0] == HTTPStatus.OK


def test_every_documented_call_but_the_probes_needs_the_token(guarded: QuorateCluster) -> None:
    node = guarded.nodes[0]
    unguarded = {
        path
        for path, methods in node.admin("/openapi.json")["paths"].items()
        for method in methods
        if node.http(method.upper(), path.format(id=1), None, {})[0] != HTTPStatus.UNAUTHORIZED
    }
    assert unguarded == {"/healthz", "/readyz"}


def test_probes_need_no_token(guarded: QuorateCluster) -> None:
    assert guarded.nodes[0].is_healthy()
    assert guarded.nodes[0].is_ready()


def test_a_node_with_the_wrong_secret_cannot_join(lab: Lab, guarded: QuorateCluster) -> None:
    member, stranger = guarded.nodes[0], lab.node()
    stranger.set_secrets(PASSWORD, "another cluster secret altogether")
    stranger.flags += ["--join", member.address]
    stranger.start()

    wait_until("it says why it cannot join", lambda: "secret" in stranger.process.output())
    assert len(member.topology()["nodes"]) == 3
    assert_serves(guarded)


def test_no_secret_is_logged(guarded: QuorateCluster) -> None:
    for node in guarded.nodes:
        assert PASSWORD not in node.process.output()
        assert SECRET not in node.process.output()


def test_a_node_listens_only_on_loopback(node: QuorateNode) -> None:
    node.start()
    node.wait_ready()
    assert node.process.listening_ips() == {"127.0.0.1"}


def listen_everywhere(node: QuorateNode) -> None:
    """Open the client port alone to every interface."""
    node.listen = f"0.0.0.0:{node.port}"
    node.settings |= {
        "advertise": node.address,
        "admin_listen": f"{node.host.ip}:{node.admin_port}",
        "peer_listen": f"{node.host.ip}:{node.port + PEER_OFFSET}",
    }


@pytest.mark.parametrize(
    "secrets",
    [{}, {"password": PASSWORD}, {"cluster_secret": SECRET}],
    ids=["neither", "only a password", "only a cluster secret"],
)
def test_beyond_loopback_a_node_needs_both_secrets(
    node: QuorateNode, secrets: dict[str, str]
) -> None:
    listen_everywhere(node)
    node.settings |= secrets
    assert "--insecure" in refused_start(node)


@pytest.mark.parametrize(("port", "offset"), [("admin", ADMIN_OFFSET), ("peer", PEER_OFFSET)])
def test_the_admin_and_peer_ports_need_them_too(node: QuorateNode, port: str, offset: int) -> None:
    node.settings[f"{port}_listen"] = f"0.0.0.0:{node.port + offset}"
    node.settings[f"{port}_advertise"] = f"{node.host.ip}:{node.port + offset}"
    assert "--insecure" in refused_start(node)


def test_insecure_waives_a_missing_secret(node: QuorateNode) -> None:
    listen_everywhere(node)
    node.password = node.settings["password"] = token_hex()
    node.flags.append("--insecure")
    node.start()
    node.wait_ready()
    assert node.call("SET", "colour", "red") == "OK"
