"""No reply is dropped as a connection or a node ends, and no idle connection does harm."""

import os
import signal
import socket
from contextlib import ExitStack

from e2e.lab import Lab, assert_serves
from rig.quorate import QuorateNode
from rig.wait import wait_until
from rig.wire import Wire, encode

VALUE = os.urandom(2**20)
UNREAD_REPLIES = 30


def ask_for_more_than_the_socket_holds(node: QuorateNode, wire: Wire, last: bytes = b"") -> None:
    assert wire.call("SET", "large", VALUE) == b"+OK"
    wire.send(encode("GET", "large") * UNREAD_REPLIES + encode("INCR", "count") + last)
    node.wait_until("has run the write", lambda node: node.call("EXISTS", "count"))


def assert_all_replies(wire: Wire) -> None:
    assert all(wire.reply() == VALUE for _ in range(UNREAD_REPLIES))
    assert wire.reply() == b":1"


def test_sigterm_waits_for_queued_replies(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with node.wire() as wire, node.wire() as watcher:
        ask_for_more_than_the_socket_holds(node, wire)
        node.process.signal(signal.SIGTERM)
        wait_until("the node retires", lambda: not node.is_ready())
        assert not watcher.is_answered(0.5), "the node has closed its connections"
        assert_all_replies(wire)
    assert node.process.wait() == 0


def test_input_after_quit_costs_no_reply(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with node.wire() as wire:
        ask_for_more_than_the_socket_holds(node, wire, last=encode("QUIT"))
        wire.send(encode("PING"))
        assert_all_replies(wire)
        assert wire.reply() == b"+OK"
        assert wire.is_closed()


def test_a_client_that_sits_on_a_huge_reply_is_closed(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with node.wire() as wire:
        assert wire.call("SET", "large", VALUE) == b"+OK"
        wire.send(encode("MGET", *["large"] * 300))
        node.wait_until("closes it", lambda node: "does not read" in node.process.output())


def test_a_huge_client_name_is_refused(lab: Lab) -> None:
    (node,) = lab.start(1).nodes
    with node.wire() as wire:
        assert b"exceeds maximum" in wire.call("CLIENT", "SETNAME", "n" * 5000)
        assert wire.call("CLIENT", "SETNAME", "n" * 4000) == b"+OK"


def test_idle_admin_and_peer_connections_leave_descriptors_for_the_log(lab: Lab) -> None:
    cluster = lab.plan(1, log_budget="1 MiB")
    (node,) = cluster.nodes
    node.start(["prlimit", "--nofile=512", *node.command()])
    node.wait_ready()
    with node.wire() as wire, ExitStack() as stack:
        assert wire.call("PING") == b"+PONG"
        for port in [node.port + 1000, node.port + 10_000] * 300:
            stack.enter_context(socket.create_connection((node.host.ip, port)))
        assert all(wire.call("SET", "large", VALUE) == b"+OK" for _ in range(20))


def test_a_log_that_cannot_be_written_stops_nothing(lab: Lab) -> None:
    cluster = lab.plan(1)
    (node,) = cluster.nodes
    node.start(["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *node.command()])
    node.wait_ready()
    assert_serves(cluster)
