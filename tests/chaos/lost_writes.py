"""Counts the acknowledged writes that are lost when a primary's host is cut off from the others.

The writer can still reach that host, as an application beside it could.
"""

import itertools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

from chaos.clients import Client
from chaos.probe import RETRY_S, is_written, next_write_at
from chaos.report import Report
from chaos.stage import plan_secured
from rig.background import in_background
from rig.cluster import Cluster, Node, slot_of
from rig.network import Network, private_network
from rig.peers import FSYNC_ALWAYS, REDIS, VALKEY, PeerCluster
from rig.wait import wait_until

TAG = "{writer}"
WRITES_BEFORE_AND_AFTER = 200
HEALING_LIMIT_S = 120

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    name: str
    title: str
    plan: Callable[[Path, Network], Cluster[Node]]
    must_lose_nothing: bool = False


def _peer(name: str, title: str, program: str, more: Mapping[str, str]) -> System:
    settings = {**FSYNC_ALWAYS, "protected-mode": "no", **more}
    return System(name, title, lambda home, net: PeerCluster(home, program, settings, net.hosts))


SYSTEMS = [
    System("quorate", "Quorate", plan_secured, must_lose_nothing=True),
    _peer("redis", "Redis, `appendfsync always`", REDIS, {}),
    _peer("valkey", "Valkey, `appendfsync always`", VALKEY, {}),
    _peer("valkey-1s", "Valkey, `always`, 1 s timeout", VALKEY, {"cluster-node-timeout": "1000"}),
]


def write(nodes: Sequence[Node], acknowledged: list[str], stopping: Event) -> None:
    """Write each key once. Stay with a node for as long as it acknowledges, then try the next."""
    keys = (f"{TAG}:{number}" for number in itertools.count())
    with Client(0, nodes) as client:
        for node in itertools.cycle(nodes):
            while not stopping.is_set() and is_written(client, node, key := next(keys)):
                acknowledged.append(key)
            if stopping.wait(RETRY_S):
                return


def has_one_leader(cluster: Cluster[Node]) -> bool:
    """Whether all nodes name the same leader for the writer's slot, and only it takes writes."""
    slot = slot_of(TAG)
    named = {
        f"{ip}:{port}"
        for node in cluster.nodes
        for first, last, (ip, port, *_), *_ in node.call("CLUSTER", "SLOTS")
        if first <= slot <= last
    }
    with Client(0, cluster.nodes) as client:
        writable = {node.address for node in cluster.nodes if is_written(client, node, TAG)}
    return len(named) == 1 and named == writable


def measure(cluster: Cluster[Node], network: Network, cut_s: int) -> tuple[int, int, float]:
    """The writes acknowledged, those lost, and the seconds until another host took a write."""
    primary = cluster.slot_leaders()[slot_of(TAG)]
    survivors = [node for node in cluster.nodes if node.host != primary.host]
    acknowledged: list[str] = []

    def wait_for_writes() -> None:
        goal = len(acknowledged) + WRITES_BEFORE_AND_AFTER
        wait_until("writes succeed", lambda: len(acknowledged) >= goal, HEALING_LIMIT_S)

    with in_background([partial(write, cluster.nodes, acknowledged)]):
        wait_for_writes()
        started = time.monotonic()
        with network.partition(network.around(primary.host, from_clients=False)):
            failover_s = next_write_at(survivors, TAG, cut_s) - started
            time.sleep(max(0, started + cut_s - time.monotonic()))
        wait_until("the cluster heals", partial(has_one_leader, cluster), HEALING_LIMIT_S)
        wait_for_writes()
    found = wait_until("the keys are read", partial(cluster.read, acknowledged), HEALING_LIMIT_S)
    return len(acknowledged), sum(found[key] != key.encode() for key in acknowledged), failover_s


def run(home: Path, systems: Sequence[System], cut_s: int) -> Report:
    report = Report(
        f"One writer, while its primary's host is cut off from the other two for {cut_s} s.",
        ["System", "Acknowledged writes", "Lost", "Failover s"],
    )
    for system in systems:
        log.info("cutting off a host of %s", system.name)
        with private_network(3) as network, system.plan(home / system.name, network) as cluster:
            cluster.start()
            acknowledged, lost, failover_s = measure(cluster, network, cut_s)
        failed_over = failover_s < float("inf")
        met = lost == 0 and failed_over if system.must_lose_nothing else None
        failover = f"{failover_s:.2f}" if failed_over else "none"
        report.add(system.title, acknowledged, lost, failover, met=met)
    return report
