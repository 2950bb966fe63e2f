"""Runs the code of docs/examples.md."""

import re

from rig.cluster import slot_of
from rig.quorate import REPOSITORY, QuorateCluster

PAGE = REPOSITORY / "docs" / "examples.md"
FAILOVER = "# The lock's leader may die here."


def test_the_examples_run_through_a_failover(three: QuorateCluster) -> None:
    def kill_leader() -> None:
        leader = three.slot_leaders()[slot_of("lock:invoices")]
        leader.kill()
        for node in three.others(leader):
            node.wait_until(
                "sees new leaders", lambda it: it.is_ready() and leader not in three.leaders()
            )

    # Prose becomes blank lines, so that a failure names the page's own line.
    parts = re.split(r"^```(?:python)?$", PAGE.read_text(), flags=re.MULTILINE)
    code = "".join(
        part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts)
    )
    assert code.count(FAILOVER) == 1
    code = code.replace("port=7000", f"port={three.nodes[0].port}").replace(
        FAILOVER, "kill_leader()"
    )
    exec(compile(code, PAGE, "exec"), {"kill_leader": kill_leader})
