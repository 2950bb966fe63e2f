"""The faults. Each lasts for a `with` block. To add one, add a row to `FAULTS`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from rig.hosts import PEER_OFFSET
from rig.network import Cut, Network, between
from rig.quorate import QuorateCluster, QuorateNode

Injected = AbstractContextManager[None]


@dataclass(frozen=True)
class Scene:
    """What a fault acts on."""

    cluster: QuorateCluster
    network: Network
    rng: Random
    # Every node, with the main victim first.
    nodes: Sequence[QuorateNode]

    @property
    def victim(self) -> QuorateNode:
        return self.nodes[0]


def assert_running(nodes: Sequence[QuorateNode]) -> None:
    for node in nodes:
        assert node.running, f"{node} exited by itself:\n{node.process.output()[-2000:]}"


def start(nodes: Sequence[QuorateNode]) -> None:
    for node in nodes:
        node.start()
    for node in nodes:
        node.wait_healthy()


def stop(node: QuorateNode) -> None:
    status = node.terminate()
    assert status == 0, f"{node} answered SIGTERM with the exit status {status}"


@contextmanager
def killed(nodes: Sequence[QuorateNode]) -> Iterator[None]:
    assert_running(nodes)
    QuorateCluster(nodes).kill()
    yield
    start(nodes)


@contextmanager
def terminated(node: QuorateNode) -> Iterator[None]:
    stop(node)
    yield
    start([node])


@contextmanager
def paused(node: QuorateNode) -> Iterator[None]:
    node.process.pause()
    yield
    node.process.resume()


@contextmanager
def wiped(scene: Scene) -> Iterator[None]:
    """A ready node votes in all its groups, so that at most one copy is ever missing."""
    scene.cluster.wait_ready()
    scene.victim.wipe()
    yield
    start([scene.victim])
    scene.cluster.wait_ready()


def isolated(scene: Scene, *, from_clients: bool) -> Injected:
    network = scene.network
    return network.partition(network.around(scene.victim.host, from_clients=from_clients))


def split(scene: Scene) -> Injected:
    """Between a minority and a majority, or else between every two nodes."""
    hosts = [node.host for node in scene.nodes]
    if scene.rng.random() < 0.5:
        return scene.network.partition(Cut(a, b) for a in hosts for b in hosts)
    half = len(hosts) // 2
    return scene.network.partition(between(hosts[:half], hosts[half:]))


def one_link(scene: Scene) -> Injected:
    """Two nodes lose each other, and all others still reach both."""
    return scene.network.partition(between([scene.victim.host], [scene.nodes[1].host]))


def one_way(scene: Scene, *, by_connection: bool) -> Injected:
    """The victim cannot send, or cannot receive: any packet, or on connections made that way."""
    pairs = [(scene.victim, other) for other in scene.nodes[1:]]
    if scene.rng.random() < 0.5:
        pairs = [(b, a) for a, b in pairs]
    return scene.network.partition(
        Cut(a.host, b.host, b.port + PEER_OFFSET if by_connection else None) for a, b in pairs
    )


class Layer(Enum):
    PROCESS = auto()
    NETWORK = auto()


@dataclass(frozen=True)
class Fault:
    name: str
    # A fault of the network may happen within one of a process.
    layer: Layer
    inject: Callable[[Scene], Injected]


FAULTS = [
    Fault("kill-one", Layer.PROCESS, lambda s: killed([s.victim])),
    Fault("kill-majority", Layer.PROCESS, lambda s: killed(s.nodes[: len(s.nodes) // 2 + 1])),
    Fault("kill-all", Layer.PROCESS, lambda s: killed(s.nodes)),
    Fault("terminate", Layer.PROCESS, lambda s: terminated(s.victim)),
    Fault("pause", Layer.PROCESS, lambda s: paused(s.victim)),
    Fault("wipe", Layer.PROCESS, wiped),
    Fault("isolate", Layer.NETWORK, lambda s: isolated(s, from_clients=True)),
    Fault("cut-from-peers", Layer.NETWORK, lambda s: isolated(s, from_clients=False)),
    Fault("split", Layer.NETWORK, split),
    Fault("one-link", Layer.NETWORK, one_link),
    Fault("one-way-packets", Layer.NETWORK, lambda s: one_way(s, by_connection=False)),
    Fault("one-way-connections", Layer.NETWORK, lambda s: one_way(s, by_connection=True)),
]
