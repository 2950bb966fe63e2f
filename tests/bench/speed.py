"""Measures throughput, latency and server CPU."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.driver import GRACE_S, drive
from bench.systems import System, running, wait_quiet
from bench.workloads import Workload
from rig.cluster import Cluster, Node
from rig.quorate import QuorateCluster

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Speed:
    requests_per_s: float
    p50_ms: float
    p99_ms: float
    cpu_us_per_request: float
    snapshots: int


def measure_speed(
    systems: Sequence[System], workloads: Sequence[Workload], rounds: int, parent: Path
) -> dict[Workload, dict[System, Speed]]:
    """Each round runs every system in turn, so that the machine's drift falls on all alike."""
    runs: dict[tuple[Workload, System], list[Speed]] = defaultdict(list)
    for round_number in range(1, rounds + 1):
        for system in systems:
            with running(system.for_speed, parent) as cluster:
                for workload in workloads:
                    if system.name.startswith("valkey") and not workload.is_in_valkey:
                        continue
                    speed = _run(cluster, workload)
                    runs[workload, system].append(speed)
                    log.info(
                        f"round {round_number}/{rounds}  {system.name:14}{workload.name:18}"
                        f"{speed.requests_per_s:10,.0f}/s {speed.cpu_us_per_request:8.2f} µs CPU"
                    )
    return {w: {s: _summarize(runs[w, s]) for s in systems if runs[w, s]} for w in workloads}


def _run(cluster: Cluster[Node], workload: Workload) -> Speed:
    workload.prepare(cluster)
    wait_quiet(cluster)
    misses, snapshots, cpu_s = _misses(cluster), _snapshots(cluster), cluster.cpu_seconds()

    limit = ("--duration", str(workload.duration_s))
    outcome = drive(cluster, workload.load, *limit, timeout_s=workload.duration_s + GRACE_S)
    snapshots = _snapshots(cluster) - snapshots
    # The work that a server puts off is part of what the requests cost.
    wait_quiet(cluster)
    cpu_s = cluster.cpu_seconds() - cpu_s

    if _misses(cluster) != misses:
        raise RuntimeError(f"{workload.name} read keys that do not exist")
    cpu_us = cpu_s * 1e6 / outcome.requests
    return Speed(outcome.requests_per_s, outcome.p50_ms, outcome.p99_ms, cpu_us, snapshots)


def _misses(cluster: Cluster[Node]) -> int:
    return sum(node.info().get("keyspace_misses", 0) for node in cluster.leaders())


def _snapshots(cluster: Cluster[Node]) -> int:
    return cluster.snapshots_taken() if isinstance(cluster, QuorateCluster) else 0


def _summarize(runs: Sequence[Speed]) -> Speed:
    """The median of each figure, and the total of the snapshots."""
    return Speed(
        median(run.requests_per_s for run in runs),
        median(run.p50_ms for run in runs),
        median(run.p99_ms for run in runs),
        median(run.cpu_us_per_request for run in runs),
        sum(run.snapshots for run in runs),
    )
