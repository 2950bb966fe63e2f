"""Restarts each node in turn under load, waiting only on `/readyz`, as an orchestrator does."""

from pathlib import Path

import redis

from chaos import history
from chaos.clients import acting
from chaos.faults import terminated
from chaos.history import Operation
from chaos.report import Report
from chaos.workloads import keys_of_round
from rig.quorate import QuorateCluster
from rig.writers import Writers

ERRORS_SHOWN = 3
# Timeouts are left out, because some clients wait only briefly by design.
HARMLESS = (history.ANSWERED, "MOVED", history.BROKEN, history.TIMED_OUT)


def run(home: Path, passes: int) -> Report:
    operations: list[Operation] = []
    with QuorateCluster.plan(home) as cluster:
        cluster.start()
        # redis-py hides TRYAGAIN even with its retries off, so bare clients run beside it.
        with Writers(cluster) as writers, acting(cluster.nodes, keys_of_round(0), "", operations):
            for node in cluster.nodes * passes:
                writers.wait_for_writes()
                with terminated(node):
                    writers.wait_for_writes()
                node.wait_ready()
            writers.wait_for_writes()
        lost = writers.lost()
        cluster.wait_converged()
    history.save(operations, home / "history.jsonl")
    history.check(home / "history.jsonl")

    errors = [repr(e) for e in writers.errors if not isinstance(e, redis.ConnectionError)]
    refusals = [each.reply for each in operations if each.outcome not in HARMLESS]
    report = Report(
        f"{len(cluster.nodes) * passes} restarts by SIGTERM, under redis-py's `RedisCluster` "
        "with its retries off, and bare clients whose history is linearizable.",
        ["What", "Count", "Examples"],
    )
    report.add("redis-py: acknowledged writes", len(writers.acknowledged), "")
    report.add("redis-py: reconnections", len(writers.errors) - len(errors), "")
    for title, found in (
        ("redis-py: other errors", errors),
        ("redis-py: lost writes", lost),
        ("bare clients: errors other than `MOVED`", refusals),
    ):
        examples = "; ".join(sorted(set(found))[:ERRORS_SHOWN])
        report.add(title, len(found), examples, met=not found)
    return report
