"""Clusters whose nodes each have a host of their own."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.hosts import Host
from rig.network import Network, private_network
from rig.quorate import QuorateCluster, QuorateNode


def plan_secured(home: Path, network: Network, size: int | None = None) -> QuorateCluster:
    cluster = QuorateCluster.plan(home, network.hosts[:size])
    password, cluster_secret = secrets.token_hex(16), secrets.token_hex(16)
    for node in cluster.nodes:
        node.set_secrets(password, cluster_secret)
    return cluster


def plan_joiner(home: Path, host: Host, member: QuorateNode) -> QuorateNode:
    node = QuorateNode.on_free_port(home, host)
    node.password, node.environment = member.password, dict(member.environment)
    node.flags += ["--join", member.address]
    return node


@contextmanager
def staged(home: Path, size: int, spare_hosts: int = 0) -> Iterator[tuple[QuorateCluster, Network]]:
    """A running cluster on default settings."""
    with (
        private_network(size + spare_hosts) as network,
        plan_secured(home, network, size) as cluster,
    ):
        cluster.start()
        yield cluster, network
