"""`quorate dev`, `--help` and `--version`."""

import signal
import socket
import subprocess
import tomllib
from collections.abc import Callable

import pytest

from e2e.lab import Lab, assert_serves
from rig.cluster import LOG_NAME
from rig.hosts import LOOPBACK, free_ports
from rig.process import Process
from rig.quorate import REPOSITORY, QuorateCluster, QuorateNode, quorate_binary
from rig.wait import wait_until


def run_dev(lab: Lab, ports: list[int]) -> Process:
    flags = ["--nodes", str(len(ports)), "--port", str(ports[0]), "--dir", "dev"]
    dev = Process([quorate_binary(), "dev", *flags], lab.home / LOG_NAME, {})
    lab.callback(dev.kill)
    return dev


def wait_for_instructions(dev: Process, port: int) -> None:
    wait_until("dev says how to connect", lambda: f"redis-cli -c -p {port}" in dev.output())


@pytest.mark.parametrize(
    "stop",
    [Process.press_ctrl_c, lambda dev: dev.signal(signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
def test_dev_runs_a_cluster_stops_it_and_keeps_its_data(
    lab: Lab, stop: Callable[[Process], None]
) -> None:
    ports = free_ports(3)
    cluster = QuorateCluster([QuorateNode(lab.home, LOOPBACK, port) for port in ports])

    dev = run_dev(lab, ports)
    wait_for_instructions(dev, ports[0])
    assert len(dev.descendants()) == 3
    values = assert_serves(cluster)

    stop(dev)
    assert dev.wait() == 0
    assert dev.descendants() == []
    assert all((lab.home / f"dev/node-{port}/node").is_file() for port in ports)

    wait_for_instructions(run_dev(lab, ports), ports[0])
    assert cluster.read(values) == values


def test_dev_runs_a_single_node(lab: Lab) -> None:
    node = lab.node()
    wait_for_instructions(run_dev(lab, [node.port]), node.port)
    assert node.redis_cli("-c", "SET", "colour", "red") == "OK\n"


def test_dev_leaves_no_node_behind_when_a_port_is_in_use(lab: Lab) -> None:
    ports = free_ports(3)
    with socket.create_server((LOOPBACK.ip, ports[2])):
        dev = run_dev(lab, ports)
        wait_until("dev gives up", lambda: not dev.descendants() and not dev.running)
    assert dev.wait() > 0
    assert "in use" in dev.output()
    assert not (lab.home / "dev").exists()
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((LOOPBACK.ip, port))


def output_of(*arguments: str) -> str:
    return subprocess.check_output([quorate_binary(), *arguments], text=True)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "dev serve"),
        ("dev", "--nodes --port --dir"),
        ("serve", "--config --dir --listen --bootstrap --join --groups --insecure"),
    ],
)
def test_help(command: str, words: str) -> None:
    text = output_of(*command.split(), "--help")
    assert [word for word in words.split() if word not in text] == []


def test_version() -> None:
    workspace = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]
    assert output_of("--version") == f"quorate {workspace['package']['version']}\n"
