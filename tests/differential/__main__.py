"""Sends the same random commands to a three-node cluster and to Redis, and compares the replies.

At intervals it kills the leader, and then restarts every node from a snapshot. Each time, the data
must be the same as Redis's. A difference gives the exit status 1, and keeps the nodes' files.
QUORATE_FUZZ=hash,set picks families.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.__main__ import positive
from e2e.lab import Lab
from rig.process import unwind_on_termination
from rig.quorate import TARGET, QuorateCluster, QuorateNode, built_binary

PADDING_BYTES = 256 << 10


class DifferenceError(Exception):
    """The fuzzer has printed it."""


def order(fuzzer: "subprocess.Popen[str]", line: str) -> int:
    """Returns how many commands the fuzzer has sent."""
    assert fuzzer.stdin
    assert fuzzer.stdout
    print(line, file=fuzzer.stdin, flush=True)
    if answer := fuzzer.stdout.readline():
        return int(answer)
    raise DifferenceError(f"at the order {line!r}")


def force_snapshots(cluster: QuorateCluster) -> None:
    """Fill the log until every node has a snapshot that was begun after this call."""
    before = {node: node.status()["snapshots"] for node in cluster.nodes}
    with cluster.client() as client:

        def has_taken_two(node: QuorateNode) -> bool:
            client.set("padding", random.randbytes(PADDING_BYTES))
            return bool(node.status()["snapshots"] >= before[node] + 2)

        for node in cluster.nodes:
            node.wait_until("has taken snapshots", has_taken_two)
        client.delete("padding")


def check_recovery(cluster: QuorateCluster, fuzzer: "subprocess.Popen[str]") -> None:
    (leader,) = cluster.leaders()
    leader.kill()
    cluster.wait_ready()
    order(fuzzer, "compare")

    cluster.start()
    cluster.wait_converged()
    force_snapshots(cluster)
    cluster.kill()
    cluster.start()
    order(fuzzer, "compare")
    cluster.wait_converged()


def run(home: Path, commands: int, kills: int, seed: int) -> None:
    with Lab(home) as lab:
        # With one group, the leader sees every key, as the lone Redis does.
        cluster = lab.start(3, groups=1, log_budget="4 MiB")
        binary = built_binary("quorate-differential", "QUORATE_DIFFERENTIAL")
        command = [binary, str(seed), *(node.address for node in cluster.nodes)]
        pipe, start = subprocess.PIPE, time.monotonic()
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as fuzzer:
            for number in range(1, kills + 1):
                sent = order(fuzzer, f"run {commands * number // kills}")
                check_recovery(cluster, fuzzer)
                elapsed_s = time.monotonic() - start
                print(f"{sent:,} commands, {number} kills, {elapsed_s:.0f} s: no difference")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/differential", description=__doc__)
    parser.add_argument("--commands", type=positive, default=1_000_000, metavar="N")
    parser.add_argument("--kills", type=positive, default=10, metavar="N")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    parser.add_argument("--dir", type=Path, default=TARGET / "differential", help="for data")
    options = parser.parse_args()

    options.dir.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(dir=options.dir, prefix="run-")).resolve()
    print(f"seed {options.seed}, files in {home}")
    try:
        run(home, options.commands, options.kills, options.seed)
    except DifferenceError as error:
        print(f"the run failed {error}", file=sys.stderr)
        return 1
    shutil.rmtree(home)
    return 0


if __name__ == "__main__":
    unwind_on_termination()
    sys.exit(main())
