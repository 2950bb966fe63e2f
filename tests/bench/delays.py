"""Measures how long the life of one huge key delays a read of another key of its group."""

import logging
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from bench.memory import ELEMENTS_IN_A_COMMAND, Command, into_one_key
from bench.systems import QUORATE, running, wait_quiet
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import Wire, encode

TARGET_MS = 20
PHASES = ["Growing", "Snapshot", "Deleting", "Expiring"]
PROBE_PAUSE_S = 0.001
COMMANDS_IN_FLIGHT = 10
FILLER = encode("SET", "filler", "x" * 50_000)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Huge:
    name: str
    command: bytes
    element: Callable[[int], Command]
    # Whether a command adds only one element. It is then the same each time.
    is_one_by_one: bool = False

    def requests(self, count: int) -> list[bytes]:
        if self.is_one_by_one:
            return [encode(self.command, b"huge", *self.element(0))] * count
        commands = into_one_key((self.command, b"huge"), map(self.element, range(count)))
        return [encode(*words) for words in commands]


KINDS = [
    Huge("hash", b"HSET", lambda n: (b"field:%d" % n, b"%d" % n)),
    Huge("set", b"SADD", lambda n: (b"member:%d" % n,)),
    Huge("sorted set", b"ZADD", lambda n: (b"%d" % (n * 7919 % 10_000_019), b"member:%d" % n)),
    Huge("list", b"RPUSH", lambda n: (b"item:%d" % n,)),
    Huge("array", b"ARINSERT", lambda n: (b"item:%d" % n,)),
    Huge("stream", b"XADD", lambda _: (b"*", b"item", b"4821907"), is_one_by_one=True),
]


def _probe(ip: str, port: int, worst_s: "Synchronized[float]") -> None:
    with Wire(ip, port) as wire:
        while True:
            start = time.perf_counter()
            wire.call("GET", "other")
            with worst_s.get_lock():
                worst_s.value = max(worst_s.value, time.perf_counter() - start)
            time.sleep(PROBE_PAUSE_S)


@contextmanager
def _probing(ip: str, port: int) -> Iterator[Callable[[], float]]:
    """Gives a function for the worst delay since its last call, in ms."""
    worst_s = multiprocessing.Value("d", 0.0)
    process = multiprocessing.Process(target=_probe, args=(ip, port, worst_s), daemon=True)
    process.start()

    def take() -> float:
        wait_until("the probe has read", lambda: worst_s.value > 0)
        with worst_s.get_lock():
            worst, worst_s.value = worst_s.value, 0.0
        return float(worst * 1000)

    try:
        take()
        yield take
    finally:
        process.kill()
        process.join()


def _send(wire: Wire, requests: list[bytes], in_flight: int = COMMANDS_IN_FLIGHT) -> None:
    for first in range(0, len(requests), in_flight):
        batch = requests[first : first + in_flight]
        wire.send(b"".join(batch))
        for _ in batch:
            if (reply := wire.reply()).startswith(b"-"):
                raise RuntimeError(f"the node answered {reply!r}")


def measure_delays(kind: Huge, count: int, parent: Path) -> list[float]:
    """The worst delay in each of `PHASES`, in ms."""
    requests = kind.requests(count)
    in_flight = COMMANDS_IN_FLIGHT * (ELEMENTS_IN_A_COMMAND if kind.is_one_by_one else 1)
    with running(QUORATE.alone, parent) as cluster:
        assert isinstance(cluster, QuorateCluster)
        (node,) = cluster.nodes
        with node.wire() as wire, _probing(node.host.ip, node.port) as worst_ms:

            def end_phase() -> float:
                wait_quiet(cluster)
                return worst_ms()

            _send(wire, requests, in_flight)
            growing, snapshots = end_phase(), cluster.snapshots_taken()
            # A snapshot comes when the log is long. The key changes under it.
            while cluster.snapshots_taken() == snapshots:
                _send(wire, [FILLER] * 50 + requests[:1])
            snapshot = end_phase()
            _send(wire, [encode("DEL", "huge")])
            deleting = end_phase()
            _send(wire, requests, in_flight)
            growing = max(growing, end_phase())
            _send(wire, [encode("PEXPIRE", "huge", "100")])
            wait_until("it expires", lambda: wire.call("DBSIZE") == b":1")
            delays = [growing, snapshot, deleting, end_phase()]
    log.info(f"delays  {kind.name:14}{' '.join(f'{delay:.1f}' for delay in delays)} ms")
    return delays
