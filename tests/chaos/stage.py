"""Clusters whose nodes each have a host of their own."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.network import Network, private_network
from rig.quorate import QuorateCluster


def plan_secured(home: Path, network: Network) -> QuorateCluster:
    cluster = QuorateCluster.plan(home, network.hosts)
    password, cluster_secret = secrets.token_hex(16), secrets.token_hex(16)
    for node in cluster.nodes:
        node.set_secrets(password, cluster_secret)
    return cluster


@contextmanager
def staged(home: Path, size: int) -> Iterator[tuple[QuorateCluster, Network]]:
    """A running cluster on default settings."""
    with private_network(size) as network, plan_secured(home, network) as cluster:
        cluster.start()
        yield cluster, network
