"""Random faults under concurrent clients, in rounds that each end with every check.

The seed fixes the faults and each client's choices, but not how real processes interleave.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

from chaos import history
from chaos.clients import HABITS, Client, acting
from chaos.faults import Fault, Layer, Scene, assert_running, terminated
from chaos.history import Operation
from chaos.queues import queueing
from chaos.report import Report
from chaos.reshaping import Operator
from chaos.stage import plan_joiner, staged
from chaos.workloads import Keys, keys_of_round
from rig.network import Network
from rig.quorate import QuorateCluster
from rig.wait import wait_until

FAULTS_PER_ROUND = 4
OVERLAP_CHANCE = 0.25
# From less than an election's timeout to more than a node holds a request.
FAULT_S = (0.1, 3.0)
CALM_S = (0.1, 1.0)
LOG_BUDGETS = [{}, {"log_budget": "1 MiB"}, {"log_budget": "1 MiB"}, {}]
MARKERS_PER_GROUP = 8

LOGGED_EVENTS = {
    "leaderships": " leading ",
    "rebuilds": "undoing batches",
    "snapshots installed": "installed a snapshot",
}

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        cluster: QuorateCluster,
        network: Network,
        operator: Operator,
        home: Path,
        faults: Sequence[Fault],
        seed: int,
    ) -> None:
        self.outcomes = Counter[str]()
        self.queued = Counter[str]()
        self.faults = Counter({fault.name: 0 for fault in faults})
        self.rounds = 0
        self._cluster = cluster
        self._network = network
        self._operator = operator
        self._history_file = home / "history.jsonl"
        self._seed = seed
        self._rng = Random(seed)
        self._deck = self._deal(faults)
        self._overlapping = [fault for fault in faults if fault.layer is Layer.NETWORK]
        self._markers: dict[str, bytes] = {}

    def play_round(self) -> None:
        nodes, keys = self._operator.nodes, keys_of_round(self.rounds)
        operations: list[Operation] = []
        try:
            with (
                queueing(nodes, str(self.rounds), self._seed, self.queued),
                acting(nodes, keys, f"{self._seed}:{self.rounds}", operations),
            ):
                self._set_log_budget()
                with self._operator.next_turn():
                    for _ in range(FAULTS_PER_ROUND):
                        time.sleep(self._rng.uniform(*CALM_S))
                        self._suffer(next(self._deck))
                self._cluster.wait_ready()
            self._demand_progress()
            operations += self._final_reads(keys)
        finally:
            history.save(operations, self._history_file)
        history.check(self._history_file)
        assert any(each.is_acknowledged_write for each in operations), "no write was acknowledged"
        self._cluster.wait_converged()
        assert_running(self._cluster.nodes)
        self.outcomes.update(_describe(each) for each in operations if each.command.call)
        self.rounds += 1

    def _deal(self, faults: Sequence[Fault]) -> Iterator[Fault]:
        """Every fault happens once before any happens again."""
        while True:
            yield from self._rng.sample(faults, len(faults))

    def _set_log_budget(self) -> None:
        settings = LOG_BUDGETS[self.rounds % len(LOG_BUDGETS)]
        for node in self._cluster.nodes:
            if node.settings != settings:
                with terminated(node):
                    node.settings = settings
                node.wait_ready()

    def _suffer(self, fault: Fault) -> None:
        rng, faults = self._rng, [fault]
        if fault.layer is Layer.PROCESS and self._overlapping and rng.random() < OVERLAP_CHANCE:
            faults.append(rng.choice(self._overlapping))
        scenes = [self._scene() for _ in faults]
        with ExitStack() as stack:
            for each, scene in zip(faults, scenes, strict=True):
                log.info("%d ns: %s, %s", time.monotonic_ns(), each.name, scene.victim)
                stack.enter_context(each.inject(scene))
                self.faults[each.name] += 1
            time.sleep(rng.uniform(*FAULT_S))
        log.info("%d ns: healed", time.monotonic_ns())
        assert_running(self._cluster.nodes)

    def _scene(self) -> Scene:
        """The victim is a leader, if there is one."""
        assert_running(self._cluster.nodes)
        nodes = self._rng.sample(self._cluster.nodes, len(self._cluster.nodes))
        nodes.sort(key=lambda node: not (node.is_ready() and node.led_groups()))
        return Scene(self._cluster, self._network, Random(self._rng.random()), nodes)

    def _demand_progress(self) -> None:
        """Write new keys to every group, and find those of all earlier rounds intact."""
        count = MARKERS_PER_GROUP * len(self._cluster.nodes)
        markers = {f"marker:{self.rounds}:{n}": b"%d:%d" % (self.rounds, n) for n in range(count)}

        def write_and_read() -> dict[str, bytes | None]:
            self._cluster.write(markers)
            return self._cluster.read(self._markers)

        self._markers |= markers
        found = wait_until("every group takes writes", write_and_read)
        lost = [key for key, value in self._markers.items() if found[key] != value]
        assert not lost, f"acknowledged writes are lost: {lost}"

    def _final_reads(self, keys: Keys) -> list[Operation]:
        with Client(len(HABITS), self._cluster.nodes) as client:
            for key, workload in keys.items():
                if workload.read:
                    wait_until(f"{key} is read", partial(client.is_settled, workload.read(key)))
            return client.history


def _describe(operation: Operation) -> str:
    return f"{'read' if operation.command.is_read else 'write'}: {operation.outcome}"


def run(home: Path, duration_s: int, seed: int, size: int, faults: Sequence[Fault]) -> Report:
    log.info("seed %d", seed)
    started = time.monotonic()
    with staged(home, size, spare_hosts=1) as (cluster, network), ExitStack() as cleanup:
        guest = plan_joiner(home, network.hosts[-1], cluster.nodes[0])
        cleanup.callback(guest.kill)
        operator = Operator(cluster, guest, Random(seed))
        played = Run(cluster, network, operator, home, faults, seed)
        while time.monotonic() < started + duration_s:
            played.play_round()
            log.info(
                "round %d passed: %d operations so far", played.rounds, played.outcomes.total()
            )
    logs = "".join(it.log.read_text(errors="replace") for it in operator.nodes if it.log.exists())
    assert "panicked at" not in logs, "a node panicked"

    elapsed_s = time.monotonic() - started
    report = Report(
        f"No violation in {elapsed_s:.0f} s of faults on {size} nodes, with seed {seed}.",
        ["What", "Count"],
    )
    report.add("rounds", played.rounds)
    report.add("operations checked", played.outcomes.total())
    for outcome, count in [*sorted(played.outcomes.items()), *played.queued.items()]:
        report.add(outcome, count)
    for name, count in played.faults.items():
        report.add(f"fault: {name}", count)
    for ending, count in sorted(operator.endings().items()):
        report.add(ending, count)
    for event, text in LOGGED_EVENTS.items():
        report.add(event, logs.count(text))
    return report
