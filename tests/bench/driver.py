"""Runs `valkey-benchmark --cluster`, and reads its report."""

import itertools
import re
import string
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from rig.cluster import Cluster, Node, slot_of

VALUE_BYTES = 64
GRACE_S = 60


@dataclass(frozen=True)
class Load:
    command: Sequence[str]
    clients: int
    pipeline: int
    # `__rand_int__` is below this, and `{tag}` picks any slot, anew for each pipeline.
    keys_per_slot: int


@dataclass(frozen=True)
class Outcome:
    requests: int
    requests_per_s: float
    p50_ms: float
    p99_ms: float


def drive(cluster: Cluster[Node], load: Load, *limit: str, timeout_s: float = GRACE_S) -> Outcome:
    """Run a load until `limit`, such as `-n 1000`. Any error reply, even MOVED, fails the run."""
    seed = cluster.nodes[0]
    command = [
        *("valkey-benchmark", "--cluster", "-h", seed.host.ip, "-p", str(seed.port)),
        *("-c", str(load.clients), "-P", str(load.pipeline), "-r", str(load.keys_per_slot)),
        *("-d", str(VALUE_BYTES), "--precision", "3", *limit, "--", *load.command),
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s)
    output = result.stdout + result.stderr
    errors = [line for line in output.splitlines() if "error" in line.lower()]
    if result.returncode != 0 or errors:
        raise RuntimeError(f"{' '.join(command)} failed:\n" + "\n".join(errors[:10] or [output]))
    return _parse(output)


def _parse(output: str) -> Outcome:
    requests = re.search(r"(\d+) requests completed", output)
    throughput = re.search(r"throughput summary: ([\d.]+)", output)
    latency = re.search(r"latency summary \(msec\):\n(.*)\n(.*)", output)
    if not (requests and throughput and latency):
        raise RuntimeError(f"valkey-benchmark printed no summary:\n{output}")
    latency_ms = dict(zip(latency[1].split(), map(float, latency[2].split()), strict=True))
    return Outcome(int(requests[1]), float(throughput[1]), latency_ms["p50"], latency_ms["p99"])


@cache
def slot_tags() -> list[str]:
    """What `{tag}` becomes for each slot: its first shortest name, padded with closing braces."""
    alphabet = string.digits + string.ascii_letters
    tags: dict[int, str] = {}
    for length in (1, 2, 3):
        for name in map("".join, itertools.product(alphabet, repeat=length)):
            tags.setdefault(slot_of(name), "{" + name.ljust(4, "}"))
    return list(tags.values())
