"""Takes one stream that is far larger than memory through a cluster's life, and measures memory."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from chaos.report import Report
from rig.backlog import Backlog
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until

log = logging.getLogger("chaos")

MB = 10**6
CATCH_UP_TIMEOUT_S = 600
# Snapshots may take twice the data, and this much more.
GARBAGE_SLACK_BYTES = 17 * 2**20


@dataclass
class Sizes:
    stream_bytes: int
    entry_bytes: int
    max_resident_bytes: int = 1000 * MB
    settings: Mapping[str, str] = field(default_factory=dict)


def stored_bytes(node: QuorateNode) -> int:
    total = 0
    for path in (node.dir / "snapshots").iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def run(home: Path, sizes: Sizes) -> Report:
    report = Report(
        f"{sizes.stream_bytes // MB:,} MB of random {sizes.entry_bytes:,}-byte entries in one "
        f"stream, on three nodes. Each must stay under {sizes.max_resident_bytes // MB:,} MB.",
        ["Step", "Seconds", "Peak resident MB", "Snapshots on disk, MB"],
    )
    with QuorateCluster.plan(home, settings=sizes.settings) as cluster:

        @contextmanager
        def step(title: str) -> Iterator[None]:
            log.info(title)
            start = time.monotonic()
            yield
            seconds, nodes = f"{time.monotonic() - start:.1f}", cluster.running_nodes()
            peaks = [node.process.peak_resident_bytes() for node in nodes]
            disk = max(map(stored_bytes, nodes)) // MB
            is_met = max(peaks) < sizes.max_resident_bytes
            report.add(title, seconds, ", ".join(str(it // MB) for it in peaks), disk, met=is_met)

        def start_all() -> None:
            for node in set(cluster.nodes) - set(cluster.running_nodes()):
                node.start()
            wait_until(
                "every node has caught up",
                lambda: all(node.is_ready() for node in cluster.nodes),
                CATCH_UP_TIMEOUT_S,
            )
            cluster.wait_balanced()

        cluster.start()
        backlog = Backlog(cluster.key_led_by(cluster.nodes[0]), sizes.entry_bytes)

        def leader() -> QuorateNode:
            return cluster.leader_of(backlog.key)

        with step("Write three quarters"):
            backlog.grow(leader(), sizes.stream_bytes * 3 // 4)
        absent = cluster.others(leader())[0]
        with step("Write an eighth with one node down"):
            absent.kill()
            cluster.wait_ready()
            backlog.grow(leader(), sizes.stream_bytes // 8)
        with step("Write the rest while that node catches up"):
            absent.start()
            backlog.grow(leader(), sizes.stream_bytes // 8)
            start_all()
        with step("Kill all nodes and restart them"):
            cluster.kill()
            start_all()
        with step("Read from the start"):
            backlog.check(leader())
        with step("Wipe a node, and copy everything to it"):
            absent.wipe()
            start_all()
            cluster.wait_converged()
        with step("Move its slot to another group"):
            slot, target = slot_of(backlog.key), cluster.others(leader())[0]
            move = {"slots": [[slot, slot]], "to_group": target.led_groups()[0]}
            target.wait_done(target.admin_post("/v1/slots/move", **move), CATCH_UP_TIMEOUT_S)
            cluster.wait_converged()
        with step("Trim nine tenths, and wait for the disk"):
            kept = backlog.length // 10
            leader().call("XTRIM", backlog.key, "MAXLEN", kept)
            allowed_bytes = 2 * kept * sizes.entry_bytes + GARBAGE_SLACK_BYTES
            assert allowed_bytes < sizes.stream_bytes, "the stream is too small to show it"
            wait_until(
                "trimming has freed the disk",
                lambda: max(map(stored_bytes, cluster.nodes)) < allowed_bytes,
            )
        backlog.check(leader(), first=backlog.length - kept + 1)
    return report
