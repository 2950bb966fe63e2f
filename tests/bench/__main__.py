"""Measures Quorate, Redis Cluster and Valkey Cluster, and prints Markdown tables.

The default run takes about an hour. To try one workload in seconds:

    scripts/bench --systems quorate --workloads set-pipelined --rounds 1
"""

import argparse
import logging
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from bench import delays, driver, memory, report
from bench.speed import measure_speed
from bench.systems import QUORATE, SYSTEMS, Kind, System
from bench.workloads import WORKLOADS
from rig.peers import REDIS, VALKEY
from rig.process import unwind_on_termination
from rig.quorate import TARGET

MEMORY = "memory"
DELAYS = "delays"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    for flag, names in (
        ("--systems", [system.name for system in SYSTEMS]),
        ("--workloads", [*(workload.name for workload in WORKLOADS), MEMORY, DELAYS]),
        ("--data", [data.name for data in memory.DATA]),
    ):
        add(flag, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--rounds", type=positive, default=3, help="runs to take the median of (default: 3)")
    add("--duration", type=positive, help="seconds for each run (default: the workload's own)")
    add("--elements", type=positive, help="(default: 5 million for memory, 10 for delays)")
    # The temporary directory is often in memory, where a sync costs nothing.
    add("--dir", type=Path, default=TARGET / "bench", help="for data (default: target/bench)")
    return parser.parse_args(arguments)


def print_setting() -> None:
    memory_gib = psutil.virtual_memory().total / 2**30
    versions = [
        subprocess.check_output([program, "--version"], text=True).split(" sha=")[0]
        for program in (REDIS, VALKEY)
    ]
    print(f"{psutil.cpu_count()} cores and {memory_gib:.0f} GiB, shared with the load generator.")
    print(f"{'; '.join(versions)}.")


def print_speed(systems: Sequence[System], options: argparse.Namespace) -> None:
    workloads = [
        replace(workload, duration_s=options.duration or workload.duration_s)
        for workload in WORKLOADS
        if workload.name in options.workloads
    ]
    if not workloads:
        return
    results = measure_speed(systems, workloads, options.rounds, options.dir)
    print(f"\n## Speed\n\nThree shards of three copies, and {driver.VALUE_BYTES}-byte values.")
    print(f"Medians of {options.rounds} round(s); snapshots are the total of all rounds.\n")
    print(report.speed_table(results))
    if QUORATE in systems and len(systems) > 1:
        print(f"\n## Quorate's ratio to the better peer\n\n{report.ratio_table(results)}")


def print_memory(systems: Sequence[System], options: argparse.Namespace) -> None:
    # Persistence does not change a peer's memory, so each peer is measured once.
    names = {system.name for system in systems}
    measured = [
        s
        for s in systems
        if s.kind is not Kind.DURABLE_PEER or s.name.removesuffix("-always") not in names
    ]
    count = -(-(options.elements or 5_000_000) // memory.SMALL) * memory.SMALL
    results = {
        data: {s: memory.measure_memory(s, data, count, options.dir) for s in measured}
        for data in memory.DATA
        if data.name in options.data
    }
    print(f"\n## Memory\n\nResident bytes for each of {count:,} elements, on one node.\n")
    print(report.memory_table(results))


def print_delays(options: argparse.Namespace) -> None:
    count = options.elements or 10_000_000
    results = {kind.name: delays.measure_delays(kind, count, options.dir) for kind in delays.KINDS}
    print(f"\n## Delays\n\nThe slowest read in ms, beside a key of {count:,} elements.\n")
    print(report.delay_table(results))


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    systems = [system for system in SYSTEMS if system.name in options.systems]
    print_setting()
    print_speed(systems, options)
    if MEMORY in options.workloads:
        print_memory(systems, options)
    if DELAYS in options.workloads and QUORATE in systems:
        print_delays(options)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bench").setLevel(logging.INFO)
    unwind_on_termination()
    main()
