"""Clients and followers that misbehave cost a bounded amount, and the others are still served."""

import random
import resource
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from e2e.lab import Lab, assert_serves
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import POLL_INTERVAL_S
from rig.wire import Wire, encode

KIB = 2**10
MIB = 2**20

# The limits in crates/server/src/clients.rs.
SMALL_BYTES = 64 * KIB
PAUSE_OUTPUT_BYTES = 256 * MIB
MAX_BUFFER_BYTES = 3072 * MIB
# The limits in crates/replication: a group's cache, its uncommitted batches, and unsynced frames.
REPLICATION_BYTES = (16 + 8 + 32) * MIB
# The limit in crates/cluster/src/upkeep.rs.
FOLLOWER_ALLOWANCE = 4
# For what the allocator and RocksDB keep, and for replies that are under way as a limit is reached.
SLACK_BYTES = 96 * MIB
# Unsent replies come and go in all sizes, which leaves holes in the heap.
OUTPUT_MEMORY_BYTES = 2 * PAUSE_OUTPUT_BYTES

CROWD = 10_000


@pytest.fixture
def lone(lab: Lab) -> QuorateNode:
    return lab.start(1).nodes[0]


@contextmanager
def at_most(limit: int, measure: Callable[[], int]) -> Iterator[None]:
    """Demand that a figure, sampled all through the block, never passes `limit`."""
    stopping = threading.Event()

    def watch() -> int:
        peak = measure()
        while not stopping.wait(POLL_INTERVAL_S):
            peak = max(peak, measure())
        return max(peak, measure())

    with ThreadPoolExecutor(1) as threads:
        peak = threads.submit(watch)
        try:
            yield
        finally:
            stopping.set()
    assert peak.result() <= limit, f"{peak.result() // MIB} MiB is over {limit // MIB} MiB"


@contextmanager
def memory_grows_by_at_most(limit: int, *nodes: QuorateNode) -> Iterator[None]:
    with ExitStack() as stack:
        for resident_bytes in (node.process.resident_bytes for node in nodes):
            stack.enter_context(at_most(resident_bytes() + limit, resident_bytes))
        yield


@contextmanager
def connections(node: QuorateNode, count: int) -> Iterator[list[Wire]]:
    with ExitStack() as stack:
        yield [stack.enter_context(node.wire()) for _ in range(count)]


def assert_served(node: QuorateNode, key: str = "polite") -> None:
    value = random.randbytes(100)
    with node.wire() as wire:
        assert wire.call("SET", key, value) == b"+OK"
        assert wire.call("GET", key) == value


def wait_for_used_memory(node: QuorateNode, is_expected: Callable[[int], bool]) -> None:
    node.wait_until("holds as much as expected", lambda n: is_expected(n.info()["used_memory"]))


def terms(cluster: QuorateCluster) -> list[list[int]]:
    return [[replica["term"] for replica in node.status()["replicas"]] for node in cluster.nodes]


def test_slow_readers_are_paused_and_lose_no_reply(lone: QuorateNode) -> None:
    value, readers, requests = random.randbytes(MIB), 16, 64
    with lone.wire() as wire:
        assert wire.call("SET", "large", value) == b"+OK"

    with (
        memory_grows_by_at_most(OUTPUT_MEMORY_BYTES, lone),
        connections(lone, readers) as wires,
    ):
        for wire in wires:
            wire.send(encode("GET", "large") * requests)
        wait_for_used_memory(lone, lambda used: used >= PAUSE_OUTPUT_BYTES)
        assert_served(lone)
        with lone.wire() as wire:
            assert wire.call("GET", "large") == value
        for _ in range(requests):
            assert all(wire.reply() == value for wire in wires)
    wait_for_used_memory(lone, lambda used: used < 8 * MIB)


def test_endless_pipelines_that_never_read_are_closed(lone: QuorateNode) -> None:
    lone.call("SET", "page", "x" * 4 * KIB)
    pipelines = [encode("GET", "page"), encode("SET", "counter", "0") + encode("GET", "page")] * 2

    def send_until_closed(requests: bytes) -> None:
        with lone.wire() as wire, suppress(ConnectionError):
            while True:
                wire.send(requests * 1000)

    with (
        memory_grows_by_at_most(OUTPUT_MEMORY_BYTES, lone),
        ThreadPoolExecutor(len(pipelines)) as threads,
    ):
        senders = threads.map(send_until_closed, pipelines)
        wait_for_used_memory(lone, lambda used: used >= PAUSE_OUTPUT_BYTES)
        assert_served(lone)
        list(senders)
    assert "does not read its replies" in lone.process.output()
    wait_for_used_memory(lone, lambda used: used < 8 * MIB)


def test_a_declared_length_reserves_no_memory(lone: QuorateNode) -> None:
    count = 500
    with memory_grows_by_at_most(count * SMALL_BYTES, lone), connections(lone, count) as wires:
        for wire in wires:
            wire.send(encode("PING") + b"*1000000\r\n$%d\r\nthe start" % (512 * MIB))
        assert all(wire.reply() == b"+PONG" for wire in wires)
        assert_served(lone)
        assert lone.info()["used_memory"] < count * SMALL_BYTES


def test_half_sent_requests_past_the_limit_are_closed(lone: QuorateNode) -> None:
    half = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (128 * MIB) + bytes(64 * MIB)
    with (
        memory_grows_by_at_most(MAX_BUFFER_BYTES + SLACK_BYTES, lone),
        connections(lone, MAX_BUFFER_BYTES // len(half) + 8) as wires,
    ):
        for wire in wires:
            with suppress(ConnectionError):
                wire.send(half)
        assert_served(lone)
        assert "buffers are at their limit" in lone.process.output()
    wait_for_used_memory(lone, lambda used: used < 8 * MIB)


def test_clients_past_max_clients_are_refused_until_one_leaves(lab: Lab) -> None:
    (node,) = lab.start(1, max_clients=20).nodes
    with connections(node, 19) as wires:
        assert all(wire.call("PING") == b"+PONG" for wire in wires)
        with node.wire() as last:
            assert last.call("PING") == b"+PONG"
            for _ in range(100):
                with node.wire() as extra:
                    assert extra.reply().startswith(b"-ERR max number of clients")
                    assert extra.is_closed()
            assert last.call("SET", "colour", "red") == b"+OK"
            assert node.is_ready()
        node.wait_until("takes a client again", lambda node: node.call("GET", "colour"))
        assert b"rejected_connections:10" in wires[0].call("INFO", "stats")


@pytest.fixture
def many_descriptors() -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert hard > CROWD + 1000, "raise the hard limit on open files"
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.usefixtures("many_descriptors")
def test_ten_thousand_connections_idle_and_then_busy(three: QuorateCluster) -> None:
    node, depth, rounds = three.nodes[0], 16, 3
    key, terms_before = three.key_led_by(node), terms(three)
    counter = f"{{{key}}}:counter"
    idle_limit = CROWD * SMALL_BYTES // 4

    with memory_grows_by_at_most(CROWD * SMALL_BYTES, node), ExitStack() as stack:
        with memory_grows_by_at_most(idle_limit, node):
            wires = stack.enter_context(connections(node, CROWD))
            node.wait_until("has all", lambda node: node.info()["connected_clients"] > CROWD)
            assert_served(node, key)

        counts: list[bytes] = []
        for _ in range(rounds):
            for wire in wires:
                wire.send(encode("INCR", counter) * depth)
            assert_served(node, key)
            counts += [wire.reply() for wire in wires for _ in range(depth)]

    assert set(counts) ^ {b":%d" % (n + 1) for n in range(CROWD * depth * rounds)} == set()
    assert terms(three) == terms_before


def test_a_stalled_follower_costs_bounded_memory_and_log(lab: Lab) -> None:
    budget, data_bytes, written_bytes = 16 * MIB, 2 * MIB, 192 * MIB
    cluster = lab.start(3, log_budget=budget, groups=1)
    (leader,) = cluster.leaders()
    stalled, follower = cluster.others(leader)
    values = [(b"key:%d" % n, random.randbytes(32 * KIB)) for n in range(data_bytes // (32 * KIB))]
    log_limit = FOLLOWER_ALLOWANCE * (budget + data_bytes // 2) + data_bytes + budget

    stalled.process.pause()
    with (
        memory_grows_by_at_most(REPLICATION_BYTES + SLACK_BYTES, leader, follower),
        leader.wire() as wire,
    ):
        pipeline = b"".join(encode("SET", key, value) for key, value in values)
        for _ in range(written_bytes // data_bytes):
            wire.send(pipeline)
            assert_served(leader)
            assert [wire.reply() for _ in values] == [b"+OK"] * len(values)
            # A log passes its limit by what is written during a snapshot, and then comes back.
            for node in (leader, follower):
                node.wait_until("bounds its log", lambda it: it.status()["log_bytes"] <= log_limit)

    stalled.process.resume()
    cluster.wait_converged()
    assert stalled.status()["snapshots_installed"] >= 1
    assert_serves(cluster)
