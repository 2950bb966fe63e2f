"""The time from losing a leader to the next acknowledged write in its group."""

import logging
import random
import statistics
import time
from pathlib import Path

from chaos.faults import FAULTS, Fault, Scene
from chaos.probe import next_write_at
from chaos.report import Report
from chaos.stage import staged

MEDIAN_TARGET_S = 0.5
WORST_TARGET_S = 0.7
LIMIT_S = 10
# So that a fault falls anywhere between two heartbeats.
LONGEST_DELAY_S = 0.2

TITLES = {"kill-one": "`kill -9`", "isolate": "Cut off"}

log = logging.getLogger(__name__)


def measure(fault: Fault, scene: Scene) -> float:
    """The clock starts before the fault is ordered, so the figure errs on the long side."""
    scene.cluster.start()
    key = scene.cluster.key_led_by(scene.victim)
    scene.cluster.write({key: b"before"})
    time.sleep(scene.rng.uniform(0, LONGEST_DELAY_S))
    assert scene.victim.led_groups(), f"{scene.victim} stopped leading without a fault"
    started = time.monotonic()
    with fault.inject(scene):
        elapsed_s = next_write_at(scene.nodes[1:], key, LIMIT_S) - started
    log.info("%s, %s: %.3f s", fault.name, scene.victim, elapsed_s)
    return elapsed_s


def run(home: Path, tries: int) -> Report:
    report = Report(
        f"From losing a leader to the next acknowledged write in its group, in {tries} tries. "
        f"The targets are {MEDIAN_TARGET_S} s at the median and {WORST_TARGET_S} s at worst.",
        ["Fault", "Best s", "Median s", "Worst s"],
    )
    rng = random.Random()
    with staged(home, 3) as (cluster, network):
        for fault in (fault for fault in FAULTS if fault.name in TITLES):
            scenes = (
                Scene(cluster, network, rng, rng.sample(cluster.nodes, 3)) for _ in range(tries)
            )
            times = [measure(fault, scene) for scene in scenes]
            median, worst = statistics.median(times), max(times)
            figures = [f"{figure:.3f}" for figure in (min(times), median, worst)]
            met = median < MEDIAN_TARGET_S and worst < WORST_TARGET_S
            report.add(TITLES[fault.name], *figures, met=met)
    return report
