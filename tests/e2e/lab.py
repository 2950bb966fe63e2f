"""Makes the nodes and clusters of a test."""

import random
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig.hosts import LOOPBACK, Host
from rig.quorate import QuorateCluster, QuorateNode


class Lab(ExitStack):
    """On exit, it kills all that it made, and fails the test if any node has panicked."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        self.home = home

    def node(self, host: Host = LOOPBACK) -> QuorateNode:
        node = QuorateNode.on_free_port(self.home, host)
        self.callback(_finish, node)
        return node

    def plan(self, size: int, **settings: Any) -> QuorateCluster:
        cluster = QuorateCluster.plan(self.home, [LOOPBACK] * size, settings)
        for node in cluster.nodes:
            self.callback(_finish, node)
        return cluster

    def start(self, size: int, **settings: Any) -> QuorateCluster:
        cluster = self.plan(size, **settings)
        cluster.start()
        return cluster

    def join(self, cluster: QuorateCluster, **settings: Any) -> QuorateNode:
        """Add a node with the settings of the others, and wait until it is ready."""
        node, member = self.node(), cluster.running_nodes()[0]
        node.settings |= member.settings | settings
        node.flags += ["--join", member.address]
        node.start()
        node.wait_ready()
        cluster.nodes.append(node)
        return node


def _finish(node: QuorateNode) -> None:
    node.kill()
    if node.log.exists():
        assert b"panicked at" not in node.log.read_bytes(), f"{node} panicked: see {node.log}"


def sample(count: int = 100, value_bytes: int = 16) -> dict[str, bytes]:
    """Keys in many slots, whose values are new at each call and do not compress."""
    return {f"sample:{number}": random.randbytes(value_bytes) for number in range(count)}


def assert_serves(cluster: QuorateCluster) -> dict[str, bytes]:
    """Write to every group and read it back. Returns what was written."""
    values = sample()
    cluster.write(values)
    assert cluster.read(values) == values
    return values


def refused_start(node: QuorateNode) -> str:
    """Demand that a start fails with one line, and changes no data. Returns the line."""
    before = _contents(node.dir)
    node.start()
    assert node.process.wait() > 0
    lines = node.process.output().splitlines()
    assert len(lines) == 1, lines
    assert lines[0].startswith("quorate: ")
    assert _contents(node.dir) == before
    return lines[0]


def _contents(directory: Path) -> dict[Path, int | None]:
    paths = [directory, *directory.rglob("*")] if directory.exists() else []
    return {path: hash(path.read_bytes()) if path.is_file() else None for path in paths}
