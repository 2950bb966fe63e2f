"""A slow command holds up its own group, and nothing else."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from e2e.lab import Lab
from rig.cluster import slot_of
from rig.quorate import QuorateNode
from rig.wire import Wire, encode

# Nearly matches at each byte of the long keys.
SLOW_KEYS = encode("KEYS", "*" + "a" * 1000 + "?b")
LONGER_THAN_A_HOLD_S = 2.2
PATIENCE_S = 120


def tag_in_half(half: int) -> str:
    tags = (f"{{{number}}}" for number in itertools.count())
    return next(tag for tag in tags if slot_of(tag) // 8192 == half)


QUICK, SLOW = tag_in_half(0), tag_in_half(1)


@pytest.fixture(scope="module")
def busy_node(tmp_path_factory: pytest.TempPathFactory) -> Iterator[QuorateNode]:
    """One node with two groups, of which the second takes seconds to answer `SLOW_KEYS`."""
    with Lab(tmp_path_factory.mktemp("slow")) as lab:
        cluster = lab.start(1, groups=2)
        (node,) = cluster.nodes
        with node.wire(PATIENCE_S) as wire:
            for count in (2**power for power in range(5, 18)):
                cluster.load((f"{SLOW}{n}{'a' * 4000}".encode(), b"x") for n in range(count))
                wire.send(SLOW_KEYS)
                is_quick = wire.is_answered(LONGER_THAN_A_HOLD_S)
                assert wire.reply() == b"*0"
                if not is_quick:
                    break
            assert not is_quick
        yield node


def start(stack: ExitStack, node: QuorateNode, request: bytes) -> Wire:
    """Sends a request that has to wait, and returns once the node has got to it."""
    wire = stack.enter_context(node.wire(PATIENCE_S))
    wire.send(request)
    assert not wire.is_answered(0.1)
    return wire


def test_another_group_answers_during_keys_and_a_waiting_dbsize(busy_node: QuorateNode) -> None:
    with ExitStack() as stack:
        keys = start(stack, busy_node, SLOW_KEYS)
        size = start(stack, busy_node, encode("DBSIZE"))
        assert stack.enter_context(busy_node.wire(PATIENCE_S)).call("SET", QUICK, "1") == b"+OK"
        assert not keys.is_answered(0.1)
        assert keys.reply() == b"*0"
        assert size.reply().startswith(b":")


def test_a_write_between_two_slow_commands_is_acknowledged(busy_node: QuorateNode) -> None:
    with ExitStack() as stack:
        start(stack, busy_node, SLOW_KEYS)
        write = start(stack, busy_node, encode("INCR", SLOW))
        second = start(stack, busy_node, SLOW_KEYS)
        assert write.reply() == b":1"
        assert second.reply() == b"*0"
