"""Bad input on a client connection harms that connection alone."""

from contextlib import ExitStack

import pytest

from e2e.lab import Lab
from rig.cluster import Cluster, Node
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import encode

MIB = 2**20

MALFORMED = {
    "count is no number": b"*x\r\n",
    "count is too large": b"*99999999999999999999\r\n",
    "argument is no bulk string": b"*1\r\n:1\r\n",
    "length is negative": b"*1\r\n$-2\r\n",
    "length is too large": b"*1\r\n$9999999999\r\n",
    "quote is left open": b'SET key "value\r\n',
    "line never ends": b"x" * 70_000,
}


@pytest.mark.parametrize("frame", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_frame_closes_its_connection(cluster: Cluster[Node], frame: bytes) -> None:
    node = cluster.nodes[0]
    with node.wire() as bystander, node.wire() as offender:
        offender.send(frame)
        assert offender.reply().startswith(b"-ERR Protocol error")
        assert offender.is_closed()
        assert bystander.call("PING") == b"+PONG"


def test_what_precedes_a_bad_frame_runs_and_what_follows_does_not(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.wire() as wire:
        wire.send(encode("SET", key, "before") + b"*x\r\n" + encode("SET", key, "after"))
        assert wire.reply() == b"+OK"
        assert wire.reply().startswith(b"-ERR Protocol error")
        assert wire.is_closed()
    assert node.call("GET", key) == "before"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT"])
def test_no_line_of_an_http_request_runs(shared_quorate: QuorateCluster, method: str) -> None:
    node = shared_quorate.nodes[0]
    key = shared_quorate.key_led_by(node)
    shared_quorate.flush()
    line = f"SET {key} smuggled\r\n"
    with node.wire() as wire:
        wire.send(f"{method} / HTTP/1.1\r\n{line}Host: localhost\r\n\r\n{line}".encode())
        assert wire.reply().startswith(b"-ERR Protocol error")
        assert wire.is_closed()
    assert node.call("GET", key) is None


@pytest.mark.parametrize("header", [b"*2\r\n$4\r\nECHO\r\n$500000000\r\nx", b"*10000000\r\n"])
def test_a_declared_length_allocates_nothing(shared_quorate: QuorateCluster, header: bytes) -> None:
    node = shared_quorate.nodes[0]
    resident, virtual = node.process.resident_bytes(), node.process.virtual_bytes()
    with ExitStack() as stack:
        for _ in range(20):
            wire = stack.enter_context(node.wire())
            wire.send(encode("PING") + header)
            assert wire.reply() == b"+PONG"
        assert node.process.resident_bytes() - resident < 64 * MIB
        # Untouched memory is not resident. The allocator itself reserves 1 GiB at a time.
        assert node.process.virtual_bytes() - virtual < 2048 * MIB


def test_clients_past_the_limit_are_refused_until_one_leaves(lab: Lab) -> None:
    (node,) = lab.start(1, max_clients=2).nodes
    with node.wire() as first, node.wire() as second:
        assert [first.call("PING"), second.call("PING")] == [b"+PONG", b"+PONG"]
        with node.wire() as third:
            assert third.reply().startswith(b"-ERR max number of clients")
    assert wait_until("a client is let in", lambda: node.call("PING")) == "PONG"
