"""Deadlines hold across failovers and restarts."""

import time

from e2e.lab import Lab, sample
from rig.quorate import QuorateCluster
from rig.wait import wait_until


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def test_a_new_leader_keeps_deadlines_and_hides_what_has_expired(three: QuorateCluster) -> None:
    leader = three.nodes[0]
    brief, lasting = three.keys_led_by(leader, 2)
    leader.call("SET", lasting, "x", "EX", 1000)
    lasting_deadline_ms = leader.call("PEXPIRETIME", lasting)
    brief_deadline_ms = now_ms() + 1000
    leader.call("SET", brief, "x", "PXAT", brief_deadline_ms)

    leader.kill()
    three.wait_ready()

    with three.client() as client:
        assert client.pexpiretime(lasting) == lasting_deadline_ms
        wait_until("the deadline passes", lambda: now_ms() > brief_deadline_ms)
        assert client.get(brief) is None
        assert client.set(brief, "again", nx=True)


def test_keys_that_nobody_reads_leave_every_replica(three: QuorateCluster) -> None:
    three.write({"lasting": b"x"})
    with three.pipeline() as pipeline:
        for key, value in sample(600).items():
            pipeline.set(key, value, px=1000)
        assert all(pipeline.execute())

    three.nodes[0].kill()

    for survivor in three.running_nodes():
        survivor.wait_until("holds one key", lambda n: sum(r["keys"] for r in n.replicas()) == 1)
    three.start()
    assert three.key_count() == 1
    three.wait_converged()


def test_a_deadline_that_was_lifted_does_not_return_with_a_restart(lab: Lab) -> None:
    cluster = lab.start(1)
    deadline_ms = now_ms() + 1500
    with cluster.client() as client:
        client.set("expiring", "x", pxat=deadline_ms)
        client.set("reprieved", "x", pxat=deadline_ms)
        assert client.persist("reprieved")

    cluster.kill()
    wait_until("the deadline passes", lambda: now_ms() > deadline_ms)
    cluster.start()

    assert cluster.read(["expiring", "reprieved"]) == {"expiring": None, "reprieved": b"x"}
