"""Tries Quorate's guarantees on real processes, and prints the figures as Markdown.

Without a subcommand, runs `faults`. A violation or a missed target gives the exit status 1, and
keeps the logs and the history.
"""

import argparse
import logging
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.__main__ import positive
from chaos import backlog, failover, lost_writes, rolling_restart, rounds, steady
from chaos.faults import FAULTS
from chaos.report import Report
from rig.process import unwind_on_termination
from rig.quorate import TARGET

log = logging.getLogger("chaos")

Experiment = Callable[[Path, argparse.Namespace], Report]


class Subcommand:
    def __init__(self, subcommands: Any, name: str, summary: str, run: Experiment) -> None:
        self.parser = subcommands.add_parser(name, help=summary, description=summary)
        self.parser.set_defaults(run=run)
        # The temporary directory is often in memory, where a sync costs nothing.
        self.parser.add_argument(
            "--dir", type=Path, default=TARGET / "chaos", help="for data (default: target/chaos)"
        )

    def number(self, flag: str, default: int, meaning: str) -> None:
        text = f"{meaning} (default: {default})"
        self.parser.add_argument(flag, type=positive, default=default, metavar="N", help=text)

    def selection(self, flag: str, table: Sequence[Any]) -> None:
        """An option that names rows of a table, and gives those rows."""
        rows = {row.name: row for row in table}
        names = ", ".join(rows)

        def row(name: str) -> Any:
            if name not in rows:
                raise argparse.ArgumentTypeError(f"{name} is not one of: {names}")
            return rows[name]

        self.parser.add_argument(
            flag, nargs="+", type=row, default=table, metavar="NAME", help=names
        )


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    subcommands = parser.add_subparsers(required=True)

    command = Subcommand(
        subcommands,
        "faults",
        "check the history of clients under random faults",
        lambda home, o: rounds.run(home, o.duration, o.seed, o.nodes, o.faults),
    )
    command.number("--duration", 60, "seconds after which no round starts")
    command.parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    command.parser.add_argument("--nodes", type=int, choices=range(3, 10), default=3)
    command.selection("--faults", FAULTS)

    command = Subcommand(
        subcommands,
        "failover",
        "time the next write after a leader is killed or cut off",
        lambda home, o: failover.run(home, o.tries),
    )
    command.number("--tries", 20, "tries of each fault")

    command = Subcommand(
        subcommands,
        "lost-writes",
        "count the writes that Quorate, Redis and Valkey lose in a partition",
        lambda home, o: lost_writes.run(home, o.systems, o.duration),
    )
    command.number("--duration", 24, "seconds for which the host is cut off")
    command.selection("--systems", lost_writes.SYSTEMS)

    command = Subcommand(
        subcommands,
        "rolling-restart",
        "count clients' errors while each node restarts",
        lambda home, o: rolling_restart.run(home, o.passes),
    )
    command.number("--passes", 5, "restarts of each node")

    command = Subcommand(
        subcommands,
        "steady",
        "count elections during heavy work",
        lambda home, o: steady.run(
            home, o.parts, steady.Sizes(o.load_s, o.command_s, o.value_mb, o.snapshot_mb)
        ),
    )
    command.selection("--parts", steady.PARTS)
    command.number("--load-s", 600, "seconds of full load")
    command.number("--command-s", 3, "seconds that the slow command takes at least")
    command.number("--value-mb", 512, "size of the large value")
    command.number("--snapshot-mb", 5120, "size of the snapshot; three copies must fit in memory")

    command = Subcommand(
        subcommands,
        "backlog",
        "measure memory while a stream grows far past it",
        lambda home, o: backlog.run(home, backlog.Sizes(o.size_mb * 10**6, o.entry_bytes)),
    )
    command.number("--size-mb", 4000, "size of the stream; six copies must fit on the disk")
    command.number("--entry-bytes", 4000, "size of an entry")

    is_named = arguments and arguments[0] in (*subcommands.choices, "-h", "--help")
    return parser.parse_args(arguments if is_named else ["faults", *arguments])


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    options.dir.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(dir=options.dir, prefix="run-")).resolve()
    handlers: list[logging.Handler] = [
        logging.StreamHandler(),
        logging.FileHandler(home / "chaos.log"),
    ]
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=handlers)
    log.setLevel(logging.INFO)
    try:
        report: Report = options.run(home, options)
    except (Exception, KeyboardInterrupt):
        log.exception("the run failed")
    else:
        print(report)
        if not report.has_miss:
            shutil.rmtree(home)
            return 0
    log.error("the evidence is in %s", home)
    return 1


if __name__ == "__main__":
    unwind_on_termination()
    sys.exit(main(sys.argv[1:]))
