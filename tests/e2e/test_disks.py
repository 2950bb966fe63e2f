"""Disks that fail, are damaged, are wiped or fill up."""

import errno
import itertools
import os
import random
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

from e2e.lab import Lab, assert_serves, sample
from rig.cluster import slot_of
from rig.hosts import Host
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until

KIB = 2**10
MIB = 2**20
SMALL_LOG = "1 MiB"
SEGMENT_BYTES = 512 * KIB
VALUE_BYTES = 32 * KIB
# A node may notice that its disk is full before it takes another write.
WRITTEN_BEFORE_FILLING = {"{key}:0": b"first"}
LAST_VALUE = b"the last value that was acknowledged"

FAULT_SHIM = r"""
// While the file $FAULT_SWITCH exists, $FAULT_CALL fails on paths that contain $FAULT_PATH.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(const char *call, int fd) {
    char link[64], path[4096] = {0};
    if (strcmp(call, getenv("FAULT_CALL")) || access(getenv("FAULT_SWITCH"), F_OK)) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, getenv("FAULT_PATH"))) return 0;
    errno = EIO;
    return 1;
}

ssize_t write(int fd, const void *bytes, size_t count) {
    return fails("write", fd) ? -1 : syscall(SYS_write, fd, bytes, count);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    return fails("write", fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, count, offset);
}

int fdatasync(int fd) { return fails("sync", fd) ? -1 : syscall(SYS_fdatasync, fd); }

int fsync(int fd) { return fails("sync", fd) ? -1 : syscall(SYS_fsync, fd); }
"""


@pytest.fixture(scope="module")
def shim(tmp_path_factory: pytest.TempPathFactory) -> Path:
    library = tmp_path_factory.mktemp("shim") / "faults.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    subprocess.run(command, input=FAULT_SHIM, text=True, check=True)
    return library


def plant_fault(node: QuorateNode, shim: Path, call: str, folder: str) -> Path:
    """From the node's next start, `call` fails in `folder` while the returned file exists."""
    switch = node.home / "fault"
    node.environment |= {
        "LD_PRELOAD": str(shim),
        "FAULT_CALL": call,
        "FAULT_PATH": f"{node.dir.resolve() / folder}/",
        "FAULT_SWITCH": str(switch),
    }
    return switch


def assert_stopped_by_fault(node: QuorateNode) -> None:
    assert node.process.wait() > 0
    assert os.strerror(errno.EIO) in node.process.output().splitlines()[-1]


def write_until_refused(
    node: QuorateNode, key: str, written: dict[str, bytes], max_bytes: int = 64 * MIB
) -> bytes:
    """Set keys of the slot of `key`, and note those acknowledged. Returns the last reply."""
    with node.wire() as wire:
        for _ in range(max_bytes // VALUE_BYTES):
            name, value = f"{{{key}}}:{len(written)}", random.randbytes(VALUE_BYTES)
            if (reply := wire.call("SET", name, value)) != b"+OK":
                break
            written[name] = value
    return reply


@pytest.mark.parametrize("call", ["write", "sync"])
def test_a_failing_log_stops_the_node_without_acknowledging(
    lab: Lab, shim: Path, call: str
) -> None:
    cluster = lab.plan(1, log_budget=SMALL_LOG)
    (node,) = cluster.nodes
    switch = plant_fault(node, shim, call, "wal")
    cluster.start()
    values = assert_serves(cluster)

    switch.touch()
    with suppress(ConnectionError), node.wire() as wire:
        assert wire.call("SET", "colour", "red").startswith(b"-UNCERTAIN")
    assert_stopped_by_fault(node)

    switch.unlink()
    cluster.start()
    assert cluster.read(values) == values


@pytest.mark.parametrize("call", ["write", "sync"])
def test_a_failing_snapshot_stops_the_node_and_loses_nothing(
    lab: Lab, shim: Path, call: str
) -> None:
    cluster = lab.plan(1, log_budget=SMALL_LOG)
    (node,) = cluster.nodes
    switch = plant_fault(node, shim, call, "snapshots")
    cluster.start()

    switch.touch()
    written: dict[str, bytes] = {}
    with suppress(ConnectionError):
        write_until_refused(node, "key", written)
    assert_stopped_by_fault(node)

    switch.unlink()
    cluster.start()
    assert written
    assert cluster.read(written) == written


def test_a_follower_whose_sync_fails_does_not_complete_a_majority(lab: Lab, shim: Path) -> None:
    cluster = lab.plan(3, log_budget=SMALL_LOG)
    leader, failing, absent = cluster.nodes
    switch = plant_fault(failing, shim, "sync", "wal")
    cluster.start()
    key = cluster.key_led_by(leader)
    absent.kill()
    cluster.wait_ready()
    assert leader.call("SET", key, "red") == "OK"

    switch.touch()
    with leader.wire() as wire:
        assert wire.call("SET", key, "blue").startswith((b"-UNCERTAIN", b"-CLUSTERDOWN"))
    assert_stopped_by_fault(failing)


def flip(pattern: str, offsets: Callable[[bytes], range]) -> Callable[[Path], None]:
    def damage(directory: Path) -> None:
        flipped = 0
        for path in directory.glob(pattern):
            content = bytearray(path.read_bytes())
            for offset in offsets(bytes(content)):
                content[offset] ^= 1
                flipped += 1
            path.write_bytes(content)
        assert flipped, f"nothing in {pattern} was damaged"

    return damage


def last_value(content: bytes) -> range:
    offset = content.find(LAST_VALUE)
    return range(max(offset, 0), offset + 1)


def middle(content: bytes) -> range:
    return range(len(content) // 2, len(content) // 2 + 1)


def throughout(content: bytes) -> range:
    """Some of a snapshot's file is garbage, where damage does not matter."""
    return range(100, len(content), 500)


def shorten_manifest(directory: Path) -> None:
    path = max(directory.glob("snapshots/MANIFEST-*"))
    os.truncate(path, path.stat().st_size // 4)


DAMAGES: dict[str, Callable[[Path], None]] = {
    "log": flip("wal/*.log", last_value),
    "missing segment": lambda directory: max(directory.glob("wal/*.log")).unlink(),
    "blob": flip("snapshots/*.blob", throughout),
    "table": flip("snapshots/*.sst", throughout),
    "manifest": flip("snapshots/MANIFEST-*", middle),
    "short manifest": shorten_manifest,
    "node file": flip("node", middle),
    "missing node file": lambda directory: (directory / "node").unlink(),
}


def fill(cluster: QuorateCluster) -> dict[str, bytes]:
    """Leave data that is only in snapshots, and data that is only in the log."""
    values = sample(200, value_bytes=KIB)
    cluster.write(values)
    for _ in range(3):
        cluster.load((b"filler:%d" % number, bytes(16 * KIB)) for number in range(48))
    for node in cluster.nodes:
        node.wait_until("has purged its log", lambda node: node.status()["log_bytes"] <= MIB)
    cluster.write({"last": LAST_VALUE})
    cluster.wait_converged()
    return values | {"last": LAST_VALUE}


def replica_ids(node: QuorateNode) -> set[str]:
    return {replica["replica"] for replica in node.status()["replicas"]}


def assert_returns_as_new(
    cluster: QuorateCluster, node: QuorateNode, old_ids: set[str], values: dict[str, bytes]
) -> None:
    for each in cluster.nodes:
        if not each.running:
            each.start()
    cluster.wait_ready()
    assert replica_ids(node).isdisjoint(old_ids)
    assert len({each.topology()["id"] for each in cluster.nodes}) == 1
    node.wait_until("votes", lambda node: all(r["voter"] for r in node.status()["replicas"]))
    cluster.wait_converged()

    cluster.others(node)[0].kill()
    cluster.wait_ready()
    assert cluster.read(values) == values
    assert_serves(cluster)


@pytest.mark.parametrize("damage", ["log", "blob", "table", "manifest", "node file"])
def test_a_damaged_node_returns_as_a_new_replica(lab: Lab, damage: str) -> None:
    cluster = lab.start(3, log_budget=SMALL_LOG)
    values, node = fill(cluster), cluster.nodes[1]
    old_ids = replica_ids(node)
    assert node.terminate() == 0
    DAMAGES[damage](node.dir)

    assert_returns_as_new(cluster, node, old_ids, values)
    assert "discarding this node's damaged data" in node.process.output()


def stored_data(directory: Path) -> dict[Path, int]:
    """All but RocksDB's own records, which it rewrites whenever it is opened."""
    paths = (directory.glob(pattern) for pattern in ["node", "wal/*.log", "snapshots/*.blob"])
    return {path: hash(path.read_bytes()) for path in itertools.chain(*paths)}


def assert_refused_to_start(node: QuorateNode) -> None:
    assert node.process.wait() > 0
    line = node.process.output().splitlines()[-1]
    assert str(node.dir) in line
    assert "start a majority of the other nodes" in line
    assert "put back a good copy" in line


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_node_with_no_peers_refuses_to_start(lab: Lab, damage: str) -> None:
    cluster = lab.start(1, log_budget=SMALL_LOG)
    values, (node,) = fill(cluster), cluster.nodes
    assert node.terminate() == 0
    good_copy = shutil.copytree(node.dir, node.home / "copy")
    DAMAGES[damage](node.dir)

    before = stored_data(node.dir)
    node.start()
    assert_refused_to_start(node)
    assert stored_data(node.dir) == before

    node.dir = good_copy
    cluster.start()
    assert cluster.read(values) == values


def test_a_damaged_and_a_wiped_node_do_not_count_on_a_minority(lab: Lab) -> None:
    cluster = lab.start(3, log_budget=SMALL_LOG)
    values, (wiped, damaged, healthy) = fill(cluster), cluster.nodes
    old_ids = replica_ids(wiped)
    wiped.wipe()
    assert damaged.terminate() == 0
    good_copy = shutil.copytree(damaged.dir, damaged.home / "copy")
    DAMAGES["log"](damaged.dir)
    healthy.wait_until("has lost its majority", lambda node: not node.is_ready())

    before = stored_data(damaged.dir)
    wiped.start()
    damaged.start()
    assert_refused_to_start(wiped)
    assert_refused_to_start(damaged)
    assert stored_data(damaged.dir) == before

    damaged.dir = good_copy
    assert_returns_as_new(cluster, wiped, old_ids, values)


@pytest.mark.parametrize(
    ("rank", "peers_are_down"),
    [(0, False), (2, False), (0, True)],
    ids=["first", "last", "first, with its peers down"],
)
def test_a_wiped_node_returns_as_a_new_replica(lab: Lab, rank: int, peers_are_down: bool) -> None:
    cluster = lab.start(3, log_budget=SMALL_LOG)
    values, node = fill(cluster), sorted(cluster.nodes, key=lambda node: node.address)[rank]
    old_ids, cluster_id = replica_ids(node), node.topology()["id"]
    node.wipe()
    if peers_are_down:
        cluster.kill()
        node.start()
        node.wait_until("waits", lambda node: "waiting for a node" in node.process.output())
        assert not node.is_ready()

    assert_returns_as_new(cluster, node, old_ids, values)
    assert node.topology()["id"] == cluster_id
    assert "founding a cluster" not in node.process.output()


class SmallDisk:
    """A tmpfs for a node's directory, in a private mount namespace that outlasts its restarts."""

    SIZE_BYTES = 48 * MIB

    def __init__(self, lab: Lab, node: QuorateNode) -> None:
        mount = (node.home / "disk").resolve()
        mount.mkdir()
        script = f'mount -t tmpfs -o size={self.SIZE_BYTES} tmpfs "$0" && echo mounted && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(mount)]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        lab.enter_context(holder)
        assert holder.stdout
        assert holder.stdout.readline() == b"mounted\n", "this test needs user namespaces"

        enter = ("nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials")
        node.host = Host(node.host.ip, enter)
        node.dir = mount / "data"
        self._ballast = Path(f"/proc/{holder.pid}/root{mount}/ballast")

    def fill(self, left_bytes: int) -> None:
        """Take the room, as another program would."""
        with self._ballast.open("wb", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):  # noqa: PT012
                while True:
                    ballast.write(bytes(MIB))
            ballast.truncate(ballast.tell() - left_bytes)

    def make_room(self) -> None:
        self._ballast.unlink()


def start_on_small_disks(
    lab: Lab, size: int, left_bytes: int
) -> tuple[QuorateCluster, list[SmallDisk]]:
    cluster = lab.plan(size, log_budget=SMALL_LOG)
    disks = [SmallDisk(lab, node) for node in cluster.nodes]
    cluster.start()
    cluster.write(WRITTEN_BEFORE_FILLING)
    for disk in disks:
        disk.fill(left_bytes)
    return cluster, disks


def leader_of_key(cluster: QuorateCluster) -> QuorateNode:
    return cluster.slot_leaders()[slot_of("key")]


def use_up_a_segment(cluster: QuorateCluster) -> dict[str, bytes]:
    """Have nodes find that they have no room for another. Returns what was acknowledged."""
    written = dict(WRITTEN_BEFORE_FILLING)
    write_until_refused(leader_of_key(cluster), "key", written, SEGMENT_BYTES)
    for node in cluster.nodes:
        node.wait_until("is full", lambda node: node.status()["disk_full"])
    return written


def assert_reads(cluster: QuorateCluster, written: dict[str, bytes]) -> None:
    """Probes with a plain client first, since the cluster client would retry for minutes."""

    def first_is_read() -> bool:
        return bool(leader_of_key(cluster).call("STRLEN", next(iter(written))))

    wait_until("a read succeeds", first_is_read, timeout_s=5)
    assert cluster.read(written) == written


def assert_recovers(cluster: QuorateCluster, disks: list[SmallDisk]) -> None:
    for disk in disks:
        disk.make_room()
    for node in cluster.nodes:
        node.wait_until("has room", lambda node: not node.status()["disk_full"])
    wait_until("writes succeed", lambda: assert_serves(cluster))
    cluster.wait_converged()


@pytest.mark.parametrize("size", [1, 3])
def test_full_disks_refuse_writes_serve_reads_and_recover(lab: Lab, size: int) -> None:
    cluster, disks = start_on_small_disks(lab, size, left_bytes=MIB)
    written = use_up_a_segment(cluster)
    assert write_until_refused(leader_of_key(cluster), "key", written).startswith(b"-NOSPACE")
    assert_reads(cluster, written)
    for node in cluster.nodes:
        node.wait_until("says why", lambda node: "the disk is nearly full" in node.process.output())

    assert_recovers(cluster, disks)
    cluster.kill()
    cluster.start()
    assert_reads(cluster, written)
    assert cluster.key_count() == len(written) + len(sample())


@pytest.mark.parametrize("size", [1, 3])
def test_a_fast_writer_that_fills_the_disks_is_refused_clearly(lab: Lab, size: int) -> None:
    cluster, disks = start_on_small_disks(lab, size, left_bytes=3 * MIB)
    written = dict(WRITTEN_BEFORE_FILLING)

    def refusal() -> bytes | None:
        reply = write_until_refused(leader_of_key(cluster), "key", written)
        return None if reply.startswith(b"-MOVED") else reply

    assert wait_until("a write is refused", refusal).startswith(b"-NOSPACE")
    assert_reads(cluster, written)
    assert_recovers(cluster, disks)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("left_bytes", "restarts"),
    [(MIB, 1), (MIB, 3), (0, 1)],
    ids=["once", "three times", "with no byte free"],
)
def test_full_disks_serve_reads_after_a_restart(
    lab: Lab, size: int, left_bytes: int, restarts: int
) -> None:
    cluster, disks = start_on_small_disks(lab, size, left_bytes)
    written = use_up_a_segment(cluster)
    for _ in range(restarts):
        cluster.kill()
        for node in cluster.nodes:
            node.start()
        for node in cluster.nodes:
            node.wait_until("has started", QuorateNode.status)
        assert_reads(cluster, written)

    assert_recovers(cluster, disks)
    assert_reads(cluster, written)


@pytest.mark.parametrize("size", [1, 3])
def test_flushing_the_data_that_filled_the_disks_makes_room(lab: Lab, size: int) -> None:
    cluster, _ = start_on_small_disks(lab, size, left_bytes=12 * MIB)
    written: dict[str, bytes] = {}

    def is_refused() -> bool:
        return write_until_refused(leader_of_key(cluster), "key", written).startswith(b"-NOSPACE")

    wait_until("a write is refused", is_refused)
    cluster.flush()
    assert_recovers(cluster, [])


def test_one_full_disk_of_three_stops_no_writes(lab: Lab) -> None:
    cluster, (disk, *roomy) = start_on_small_disks(lab, 3, left_bytes=MIB)
    full, other, _ = cluster.nodes
    for each in roomy:
        each.make_room()

    written: dict[str, bytes] = {}
    write_until_refused(full, cluster.key_led_by(full), written)
    full.wait_until("has handed over", lambda node: not node.led_groups())
    wait_until("the others lead", lambda: full not in cluster.leaders())
    written |= sample(200, VALUE_BYTES)
    cluster.write(written)
    assert full.status()["disk_full"]

    full.kill()
    full.start()
    full.wait_until("has started", QuorateNode.status)
    disk.make_room()
    full.wait_until("leads again", QuorateNode.led_groups)
    cluster.wait_converged()
    other.kill()
    cluster.wait_ready()
    assert cluster.read(written) == written
    assert_serves(cluster)
