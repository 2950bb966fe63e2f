"""Shows that heavy work costs no election. To add a kind of work, add a row to `PARTS`."""

import itertools
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from bench.driver import GRACE_S, Load, drive
from bench.systems import wait_quiet
from bench.workloads import GET, KEYS_PER_SLOT, SET
from chaos.report import Report
from rig.background import in_background
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until
from rig.wire import Wire, encode

MB = 2**20
SLOW_LIMIT_S = 900
SETTLED_S = 2
SAMPLE_INTERVAL_S = 0.02
NEIGHBOUR_LIMIT_S = 0.5
LONGEST_LCS_INPUT = 11_000
# Small enough to be stored within a table's chunk, so that changing one value changes the chunk.
SNAPSHOT_VALUE_BYTES = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sizes:
    load_s: int
    command_s: int
    value_mb: int
    snapshot_mb: int


def terms(cluster: QuorateCluster) -> dict[int, int]:
    """The highest term of each group, the catalog included."""
    replicas = [each for node in cluster.running_nodes() for each in node.status()["replicas"]]
    return dict(sorted((replica["group"], replica["term"]) for replica in replicas))


def settled_terms(cluster: QuorateCluster) -> dict[int, int]:
    """Waits out the hand-overs that balance a new cluster."""

    def unchanged() -> dict[int, int] | None:
        before = terms(cluster)
        time.sleep(SETTLED_S)
        return before if terms(cluster) == before else None

    return wait_until("the terms settle", unchanged)


@contextmanager
def sampling(measure: Callable[[], float]) -> Iterator[list[float]]:
    samples = [measure()]

    def sample(stopping: Event) -> None:
        while not stopping.wait(SAMPLE_INTERVAL_S):
            samples.append(measure())

    with in_background([sample]):
        yield samples
    samples.append(measure())


def timed(wire: Wire, expected: bytes, *words: bytes | str) -> float:
    request = encode(*words)
    started = time.monotonic()
    wire.send(request)
    reply = wire.reply()
    elapsed_s = time.monotonic() - started
    if reply != expected:
        raise AssertionError(f"{words[0]!r} was answered with {reply[:100]!r}")
    return elapsed_s


@contextmanager
def beside_a_neighbour(cluster: QuorateCluster) -> Iterator[tuple[Wire, str, list[float]]]:
    """A connection, a hash tag, and the times of writes to another group of the same leader."""
    node = cluster.nodes[0]
    led = node.led_groups()
    tag, neighbour, *_ = (_tag_in(g["slots"]) for g in node.slot_groups() if g["id"] in led)
    with (
        node.wire(SLOW_LIMIT_S) as wire,
        node.wire(SLOW_LIMIT_S) as other,
        sampling(lambda: timed(other, b"+OK", "SET", neighbour, "x")) as waits,
    ):
        yield wire, tag, waits


def _tag_in(ranges: Sequence[Sequence[int]]) -> str:
    tags = (f"{{{number}}}" for number in itertools.count())
    return next(t for t in tags if any(first <= slot_of(t) <= last for first, last in ranges))


def full_load(cluster: QuorateCluster, sizes: Sizes) -> str:
    mixes = [(SET, 32), (SET, 1), (GET, 32), (GET, 1)]
    each_s = -(-sizes.load_s // len(mixes))
    rates = []
    for command, pipeline in mixes:
        load = Load(command, clients=50, pipeline=pipeline, keys_per_slot=KEYS_PER_SLOT)
        outcome = drive(cluster, load, "--duration", str(each_s), timeout_s=each_s + GRACE_S)
        rates.append(f"`{command[0]}` pipeline {pipeline}, {outcome.requests_per_s:,.0f}/s")
    return f"{each_s} s each of: {'; '.join(rates)}; {cluster.snapshots_taken()} snapshots"


def slow_command(cluster: QuorateCluster, sizes: Sizes) -> str:
    """`KEYS` nearly matches at each byte of long keys, which double until it is slow enough."""
    pattern = "*" + "a" * 1000 + "?b"
    with beside_a_neighbour(cluster) as (wire, tag, waits):
        timed(wire, b"+OK", "SET", f"{tag}text", "a" * LONGEST_LCS_INPUT)
        lcs_s = timed(wire, b":%d" % LONGEST_LCS_INPUT, "LCS", f"{tag}text", f"{tag}text", "LEN")
        count = 16
        while (keys_s := timed(wire, b"*0", "KEYS", pattern)) < sizes.command_s:
            count *= 2
            assert count < 2**17, "`KEYS` is too quick to test with"
            cluster.load((f"{tag}{n}{'a' * 4000}".encode(), b"x") for n in range(count))
    figures = f"`KEYS` {keys_s:.1f} s, `LCS` {lcs_s:.1f} s; {_neighbour_figures(waits)}"
    assert max(waits) < NEIGHBOUR_LIMIT_S, figures
    return figures


def large_value(cluster: QuorateCluster, sizes: Sizes) -> str:
    value = os.urandom(sizes.value_mb * MB)
    with beside_a_neighbour(cluster) as (wire, tag, waits):
        key, copy = f"{tag}large", f"{tag}copy"
        times = {
            "SET": timed(wire, b"+OK", "SET", key, value),
            "COPY": timed(wire, b":1", "COPY", key, copy),
            "GET": timed(wire, value, "GET", copy),
            "DEL": timed(wire, b":2", "DEL", key, copy),
        }
    steps = ", ".join(f"`{name}` {elapsed_s:.2f} s" for name, elapsed_s in times.items())
    return f"{sizes.value_mb} MB: {steps}; {_neighbour_figures(waits)}"


def _neighbour_figures(waits: Sequence[float]) -> str:
    return f"slowest of {len(waits)} writes to another group {max(waits):.3f} s"


def large_snapshot(cluster: QuorateCluster, sizes: Sizes) -> str:
    """The leader writes all its data as one snapshot, and then streams it to a wiped node.

    A snapshot holds only what changed, so every value is changed by a record too small to fill the
    log. Overwriting one key then fills the log, without changing more.
    """
    (leader,) = cluster.leaders()
    size, value = sizes.snapshot_mb * MB, os.urandom(SNAPSHOT_VALUE_BYTES)
    numbers = range(-(-size // len(value)))
    cluster.load((b"key:%d" % number, value) for number in numbers)
    _fill_log_until_snapshot(cluster, leader)
    changes = ((b"SETRANGE", b"key:%d" % number, b"0", b"new") for number in numbers)
    cluster.run_all(changes, b":%d" % len(value))
    with sampling(lambda: _snapshot_bytes(leader)) as samples:
        _fill_log_until_snapshot(cluster, leader)
    written = max(
        s - low for s, low in zip(samples, itertools.accumulate(samples, min), strict=True)
    )
    assert written >= size, f"the snapshot took only {written / MB:,.0f} MB"

    # A node that leads nothing, not even the catalog, can go without an election.
    idle = next(n for n in cluster.nodes if not any(r["leading"] for r in n.status()["replicas"]))
    idle.wipe()
    started = time.monotonic()
    idle.start()
    wait_until("the wiped node is ready", lambda: not idle.running or idle.is_ready(), SLOW_LIMIT_S)
    elapsed_s, received = time.monotonic() - started, _snapshot_bytes(idle)
    assert idle.status()["snapshots_installed"], "the wiped node needed no snapshot"
    assert received >= size, f"the wiped node received only {received / MB:,.0f} MB"
    return (
        f"one snapshot wrote {written / MB:,.0f} MB; "
        f"a wiped node received {received / MB:,.0f} MB and was ready in {elapsed_s:.1f} s"
    )


def _fill_log_until_snapshot(cluster: QuorateCluster, leader: QuorateNode) -> None:
    """Returns once a snapshot that began after this call has ended."""
    wait_quiet(cluster)
    before, filler = leader.status()["snapshots"], os.urandom(MB)

    def has_snapshot() -> bool:
        cluster.load([(b"filler", filler)] * 4)
        return bool(leader.status()["snapshots"] > before)

    wait_until("the leader takes a snapshot", has_snapshot, SLOW_LIMIT_S)


def _snapshot_bytes(node: QuorateNode) -> int:
    total = 0
    for path in (node.dir / "snapshots").iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    # Returns its figures.
    work: Callable[[QuorateCluster, Sizes], str]
    settings: Mapping[str, int]


PARTS = [
    Part("load", "Full load", full_load, {}),
    Part("command", "A slow command", slow_command, {"groups": 6}),
    Part("value", "A large value", large_value, {"groups": 6}),
    Part("snapshot", "A large snapshot", large_snapshot, {"groups": 1}),
]


def run(home: Path, parts: Sequence[Part], sizes: Sizes) -> Report:
    report = Report(
        "Terms begun in any group, the catalog included, during heavy work on three nodes.",
        ["Work", "New terms", "Figures"],
    )
    for part in parts:
        log.info("starting the part '%s'", part.name)
        with QuorateCluster.plan(home / part.name, settings=part.settings) as cluster:
            cluster.start()
            before = settled_terms(cluster)
            try:
                figures, is_done = part.work(cluster, sizes), True
                wait_quiet(cluster)
            except (AssertionError, OSError, RuntimeError) as error:
                log.exception("the part '%s' failed", part.name)
                figures, is_done = f"failed: {' '.join(str(error).split())[-200:]}", False
            new_terms = sum(settled_terms(cluster).values()) - sum(before.values())
            is_whole = cluster.running_nodes() == cluster.nodes
        for node in cluster.nodes:
            shutil.rmtree(node.dir, ignore_errors=True)
        report.add(part.title, new_terms, figures, met=is_done and is_whole and new_terms == 0)
    return report
