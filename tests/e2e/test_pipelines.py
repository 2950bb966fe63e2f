"""Pipelines on one connection, byte for byte."""

from e2e.lab import Lab
from rig.cluster import Cluster, Node
from rig.wire import encode


def test_inline_and_framed_commands_mix(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    with node.wire() as wire:
        wire.send(f'SET {key} "two words"\r\n'.encode() + encode("GET", key) + b"PING\n")
        assert [wire.reply() for _ in range(3)] == [b"+OK", b"two words", b"+PONG"]


def test_errors_and_redirects_keep_their_place_among_writes(cluster: Cluster[Node]) -> None:
    node, other, _ = cluster.nodes
    key, foreign = cluster.key_led_by(node), cluster.key_led_by(other)
    commands = [("INCR", key), ("GET", foreign), ("INCR", key), ("GET",), ("PING",), ("GET", key)]
    with node.wire() as wire:
        wire.send(b"".join(encode(*command) for command in commands))
        replies = [wire.reply().split()[0] for _ in commands]
    assert replies == [b":1", b"-MOVED", b":2", b"-ERR", b"+PONG", b"2"]


def test_a_pipeline_may_be_sent_whole_before_any_reply_is_read(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    key = cluster.key_led_by(node)
    # Both the requests and the replies are more than the sockets' buffers hold.
    values = [b"%01000d" % number for number in range(20_000)]
    with node.wire() as wire:
        wire.send(b"".join(encode("SET", key, value) + encode("GET", key) for value in values))
        for value in values:
            assert (wire.reply(), wire.reply()) == (b"+OK", value)


def test_a_pipeline_over_several_groups_of_one_node_answers_in_order(lab: Lab) -> None:
    cluster = lab.start(3, groups=9)
    node = cluster.nodes[0]
    assert len(node.led_groups()) == 3
    keys = cluster.keys_led_by(node, 500)

    with node.wire() as wire:
        requests = (encode("INCRBY", k, str(n)) + encode("GET", k) for n, k in enumerate(keys))
        wire.send(b"".join(requests) + encode("DBSIZE") + encode("FLUSHALL") + encode("DBSIZE"))
        for number in range(len(keys)):
            assert (wire.reply(), wire.reply()) == (b":%d" % number, b"%d" % number)
        assert [wire.reply() for _ in range(3)] == [b":500", b"+OK", b":0"]
