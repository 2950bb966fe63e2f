"""What clients see while leaders change."""

import pytest

from e2e.lab import Lab, assert_serves
from rig.cluster import slot_of
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import encode
from rig.writers import Writers


def test_no_request_gets_an_error_during_a_failover(three: QuorateCluster) -> None:
    leader, *survivors = three.nodes
    key = three.key_led_by(leader)
    leader.kill()

    def written() -> bool:
        with survivors[0].wire() as first, survivors[1].wire() as second:
            replies = [wire.call("SET", key, "red") for wire in (first, second)]
        assert all(reply.startswith((b"+OK", b"-MOVED")) for reply in replies), replies
        return b"+OK" in replies

    wait_until("a survivor takes the write", written)


def test_a_request_is_held_until_the_election_ends(three: QuorateCluster) -> None:
    leader, asked, paused = three.nodes
    key = three.key_led_by(leader)
    paused.process.pause()
    leader.kill()
    asked.wait_until("misses its leaders", lambda node: not node.is_ready())

    with asked.wire() as wire:
        wire.send(encode("SET", key, "red"))
        assert three.leaders(), "topology commands are never held"
        paused.process.resume()
        assert wire.reply() in (b"+OK", f"-MOVED {slot_of(key)} {paused.address}".encode())


def test_without_a_majority_a_write_is_refused_and_never_applied(three: QuorateCluster) -> None:
    *killed, survivor = three.nodes
    key = three.key_led_by(killed[0])
    for node in killed:
        node.kill()
    survivor.wait_until("misses its leaders", lambda node: not node.is_ready())

    assert survivor.is_healthy()
    assert three.leaders(), "CLUSTER SLOTS must still cover every slot"
    with survivor.wire() as wire:
        assert wire.call("SET", key, "red").startswith((b"-CLUSTERDOWN", b"-TRYAGAIN"))
        assert wire.call("PING") == b"+PONG"
    three.start()
    assert three.read([key]) == {key: None}


def test_a_leader_forgets_a_write_that_did_not_commit(three: QuorateCluster) -> None:
    leader, *followers = three.nodes
    key = three.key_led_by(leader)
    three.write({key: b"committed"})

    with leader.wire() as wire:
        for follower in followers:
            follower.process.pause()
        # Sent within the lease, so it runs. It then dies unread in the followers' sockets.
        assert wire.call("SET", key, "lost").startswith(b"-UNCERTAIN")
        assert wire.call("PING") == b"+PONG"
    leader.process.pause()
    for follower in followers:
        follower.kill()
    for follower in followers:
        follower.start()
    QuorateCluster(followers).wait_ready()
    leader.process.resume()
    three.start()

    leader.wait_until("has rebuilt its replica", lambda node: node.status()["rebuilds"])
    assert three.read([key]) == {key: b"committed"}
    three.wait_converged()


@pytest.mark.parametrize("reads", ["lease", "quorum"])
def test_a_deposed_leader_never_answers_from_its_old_state(lab: Lab, reads: str) -> None:
    cluster = lab.start(3, reads=reads)
    deposed, *others = cluster.nodes
    majority = QuorateCluster(others)
    key = cluster.key_led_by(deposed)
    cluster.write({key: b"old"})

    with deposed.wire() as wire:
        assert wire.call("GET", key) == b"old"
        deposed.process.pause()
        majority.wait_ready()
        majority.write({key: b"new"})
        wire.send(encode("GET", key))
        deposed.process.resume()
        assert wire.reply().startswith((b"-MOVED", b"new"))


def test_leaders_are_balanced_again_when_a_node_returns(three: QuorateCluster) -> None:
    node, *others = three.nodes
    node.kill()
    three.wait_ready()
    assert set(three.leaders()) == set(others)
    values = assert_serves(three)

    node.start()
    wait_until("each node leads", lambda: all(len(n.led_groups()) == 1 for n in three.nodes))
    three.wait_ready()
    assert set(three.leaders()) == set(three.nodes)
    assert three.read(values) == values
    assert [node.status()["rebuilds"] for node in three.nodes] == [0, 0, 0]


def test_sigterm_hands_leadership_over_before_the_exit(three: QuorateCluster) -> None:
    leaving, *staying = three.nodes
    assert leaving.terminate() == 0
    assert sum(len(node.led_groups()) for node in staying) == 3


def test_a_rolling_restart_gives_writers_no_error_reply(three: QuorateCluster) -> None:
    with Writers(three) as writers:
        for node in three.nodes:
            writers.wait_for_writes()
            assert node.terminate() == 0
            writers.wait_for_writes()
            three.start()
    assert writers.error_replies == []
    assert writers.lost() == []
