"""The systems that are measured."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory

from rig.cluster import Cluster, Node
from rig.hosts import LOOPBACK
from rig.peers import FSYNC_ALWAYS, NO_PERSISTENCE, REDIS, VALKEY, PeerCluster
from rig.quorate import QuorateCluster
from rig.wait import wait_until

QUIET_WINDOW_S = 0.25
QUIET_CORES = 0.2

Plan = Callable[[Path], Cluster[Node]]


class Kind(Enum):
    QUORATE = auto()
    DURABLE_PEER = auto()
    VOLATILE_PEER = auto()


@dataclass(frozen=True)
class System:
    name: str
    title: str
    kind: Kind
    for_speed: Plan
    alone: Plan


def _peer(name: str, title: str, program: str, settings: Mapping[str, str]) -> System:
    return System(
        name,
        title,
        Kind.DURABLE_PEER if settings == FSYNC_ALWAYS else Kind.VOLATILE_PEER,
        for_speed=lambda home: PeerCluster(home, program, settings),
        alone=lambda home: PeerCluster(home, program, settings, [LOOPBACK], copies=1),
    )


QUORATE = System(
    "quorate",
    "Quorate",
    Kind.QUORATE,
    QuorateCluster.plan,
    lambda home: QuorateCluster.plan(home, [LOOPBACK]),
)

SYSTEMS = [
    QUORATE,
    _peer("redis-always", "Redis, `appendfsync always`", REDIS, FSYNC_ALWAYS),
    _peer("valkey-always", "Valkey, `appendfsync always`", VALKEY, FSYNC_ALWAYS),
    _peer("redis", "Redis, no persistence", REDIS, NO_PERSISTENCE),
    _peer("valkey", "Valkey, no persistence", VALKEY, NO_PERSISTENCE),
]


@contextmanager
def running(plan: Plan, parent: Path) -> Iterator[Cluster[Node]]:
    """A new cluster, of which nothing remains afterwards to disturb the next one."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as home, plan(Path(home).resolve()) as cluster:
        cluster.start()
        yield cluster


def wait_quiet(cluster: Cluster[Node]) -> None:
    """Wait out deferred work: replicas catching up, snapshots, compactions and AOF rewrites."""

    def quiet() -> bool:
        before = cluster.cpu_seconds()
        time.sleep(QUIET_WINDOW_S)
        busy = cluster.cpu_seconds() - before > QUIET_CORES * QUIET_WINDOW_S
        return not busy and not any(node.process.descendants() for node in cluster.nodes)

    wait_until("the servers are idle", quiet, timeout_s=120)
