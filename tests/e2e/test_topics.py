"""Partitioned topics, and the passing of requests between nodes that they rest on."""

import itertools
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex
from typing import Any

import pytest
from redis.exceptions import ResponseError

from e2e.lab import Lab
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import wait_until
from rig.wire import Wire, encode

NUMBERS = itertools.count()


def as_dict(words: list[Any]) -> dict[str, Any]:
    return dict(zip(words[::2], words[1::2], strict=True))


class Topic(ExitStack):
    """A topic with a name of its own. Each command goes to the next running node."""

    def __init__(self, cluster: QuorateCluster) -> None:
        super().__init__()
        self.cluster, self.name = cluster, f"topic-{next(NUMBERS)}"
        self._nodes = (node for node in itertools.cycle(cluster.nodes) if node.running)

    def __call__(self, line: str) -> Any:
        return next(self._nodes).call(*self.words(line))

    def words(self, line: str) -> list[str]:
        subcommand, *rest = line.split()
        return ["TOPIC", subcommand, self.name, *rest]

    def send(self, node: QuorateNode, *lines: str) -> Wire:
        wire = self.enter_context(node.wire())
        wire.send(b"".join(encode(*self.words(line)) for line in lines))
        return wire

    def block(self, node: QuorateNode, consumer: str) -> Wire:
        wire = self.enter_context(node.wire())
        client = wire.ask("CLIENT", "ID")[1:]
        wire.send(encode(*self.words(f"READ group {consumer} BLOCK 0")))
        wait_until("it blocks", lambda: "flags=b" in node.call("CLIENT", "LIST", "ID", client))
        return wire

    def partitions(self) -> list[dict[str, Any]]:
        return [as_dict(each) for each in as_dict(self("DESCRIBE"))["partitions"]]

    def column(self, name: str) -> list[Any]:
        return [partition[name] for partition in self.partitions()]

    def total(self, name: str) -> int:
        return sum(as_dict(group)[name] for groups in self.column("groups") for group in groups)

    def leader(self, partition: int) -> QuorateNode:
        return self.cluster.slot_leaders()[slot_of(self.column("key")[partition])]

    def drain(self) -> list[list[str]]:
        found = []
        while messages := self("READ group drainer"):
            assert self(f"ACK group {' '.join(id for id, _ in messages)}") == len(messages)
            found += [fields for _, fields in messages]
        return found


def key_for(partition: int, count: int) -> str:
    return next(str(n) for n in itertools.count() if slot_of(str(n)) % count == partition)


@pytest.fixture
def topic(shared_quorate: QuorateCluster) -> Iterator[Topic]:
    with Topic(shared_quorate) as topic:
        yield topic


def test_partitions_are_spread_and_filled_in_turn(topic: Topic) -> None:
    assert topic("CREATE PARTITIONS 12 ACKWAIT 5000 MAXAGE 60000") == "OK"
    assert topic("LIST") == [topic.name]
    leaders = topic.cluster.slot_leaders()
    shares = Counter(leaders[slot_of(key)] for key in topic.column("key"))
    assert all(3 <= shares[node] <= 5 for node in topic.cluster.nodes)

    wire = topic.send(topic.cluster.nodes[0], *["ADD FIELDS a b"] * 24)
    assert [int(wire.frame().partition(":")[0]) for _ in range(24)] == [*range(12)] * 2
    assert topic.column("length") == [2] * 12
    assert as_dict(topic.leader(3).call("XINFO", "STREAM", topic.column("key")[3]))["max-age"]


def test_a_pipeline_keeps_the_order_of_replies_and_of_each_key(topic: Topic) -> None:
    topic("CREATE PARTITIONS 5")
    lines = [f"ADD KEY {n % 7} FIELDS {n % 7} {n}" for n in range(3000)]
    wire = topic.send(topic.cluster.nodes[1], *lines[:9], "ADD KEY 1 FIELDS odd", *lines[9:])
    wire.send(encode("PING"))
    replies = [wire.frame() for _ in range(3002)]
    assert (replies.pop(9)[:4], replies.pop()) == ("-ERR", "+PONG")
    assert [it[0] for it in replies] == [str(slot_of(str(n % 7)) % 5) for n in range(3000)]
    found = topic.drain()
    for key in range(7):
        assert [int(n) for it, n in found if it == str(key)] == [*range(key, 3000, 7)]
    assert (topic.total("lag"), topic.total("pending")) == (0, 0)


def test_each_consumer_holds_a_partition_until_it_acknowledges(topic: Topic) -> None:
    topic("CREATE PARTITIONS 3")
    for partition in [0, 1, 2] * 3:
        topic(f"ADD KEY {key_for(partition, 3)} FIELDS a b")
    reads = [topic(f"READ group {consumer} COUNT 2") for consumer in "abc"]
    assert sorted("".join(id[0] for id, _ in read) for read in reads) == ["00", "11", "22"]
    assert topic("READ group d") is None
    assert topic("READ group d BLOCK 20") is None
    assert (topic.total("lag"), topic.total("pending")) == (3, 6)

    waiting = topic.block(topic.cluster.nodes[0], "d")
    ids = [id for id, _ in reads[1]]
    assert topic(f"ACK group {' '.join(ids)}") == 2
    assert re.fullmatch(rf"\(\({ids[0][0]}:\S+ \(a b\)\)\)", waiting.frame())
    assert len(topic("READ another a BLOCK 1")) == 3


def test_a_message_passes_on_and_then_becomes_a_dead_letter(topic: Topic) -> None:
    topic("CREATE PARTITIONS 1 ACKWAIT 100 MAXDELIVERIES 2")
    poison, _ = topic("ADD FIELDS n 1"), topic("ADD FIELDS n 2")
    reads = [topic(f"READ group {consumer} COUNT 1 BLOCK 0") for consumer in "abc"]
    assert [fields[1] for ((_, fields),) in reads] == ["1", "1", "2"]
    wait_until("it is a dead letter", lambda: topic.column("dead-letters") == [1])
    ((_, letter),) = topic.leader(0).call("XRANGE", *topic.column("dead-letter-key"), "-", "+")
    assert f"0:{as_dict(letter)['origin-id']}" == poison


def test_waiting_consumers_take_turns_and_nothing_is_stranded(topic: Topic) -> None:
    topic("CREATE PARTITIONS 6")
    node = topic.cluster.nodes[0]
    gone, first, second = (topic.block(node, consumer) for consumer in ["gone", "a", "b"])
    before = node.call("CLIENT", "LIST").count("cmd=topic|read ")
    gone.close()
    wait_until("it has left", lambda: node.call("CLIENT", "LIST").count("cmd=topic|read ") < before)

    topic("ADD FIELDS n first")
    assert "(n first)" in first.frame()
    keys = [key_for(partition, 6) for partition in range(6)]
    adds = topic.send(topic.cluster.nodes[1], *(f"ADD KEY {key} FIELDS n later" for key in keys))
    assert all(":" in adds.frame() for _ in keys)
    assert second.frame().count("(n later)") == 1
    assert (topic.total("pending"), len(topic.drain())) == (2, 4)


def test_a_waiting_consumer_can_be_unblocked_and_hears_of_a_drop(topic: Topic) -> None:
    topic("CREATE PARTITIONS 2")
    node = topic.cluster.nodes[0]
    unblocked = topic.block(node, "a")
    clients = re.findall(r"id=(\d+) .*flags=b.*cmd=topic\|read ", node.call("CLIENT", "LIST"))
    assert node.call("CLIENT", "UNBLOCK", clients[-1]) == 1
    assert unblocked.frame() == "nil"
    waiting = topic.block(node, "a")
    assert topic("DROP") == 1
    assert waiting.frame() == "-NOTOPIC No such topic"


def test_a_topic_or_group_that_is_made_again_starts_afresh(topic: Topic) -> None:
    topic("CREATE PARTITIONS 2")
    topic("ADD FIELDS a b")
    assert topic.drain() == [["a", "b"]]
    assert (topic("DELGROUP group"), topic("DELGROUP group")) == (1, 0)
    assert topic.drain() == [["a", "b"]]

    assert (topic("DROP"), topic("DROP"), topic("LIST")) == (1, 0, [])
    assert not any(node.call("KEYS", f"*:{topic.name}:*") for node in topic.cluster.nodes)
    topic("CREATE PARTITIONS 2")
    assert (topic.column("length"), topic.column("groups")) == ([0, 0], [[], []])


def test_a_topic_outlives_a_flush(topic: Topic) -> None:
    topic("CREATE PARTITIONS 3")
    topic.cluster.flush()
    assert (topic.column("length"), topic("READ group a")) == ([0, 0, 0], None)
    topic.cluster.flush()
    topic("ADD FIELDS a b")
    assert topic.drain() == [["a", "b"]]


def test_wrong_requests_get_clear_errors(topic: Topic) -> None:
    topic("CREATE PARTITIONS 1")
    id = topic("ADD FIELDS a b")
    topic("READ group a")
    for line, error in {
        "CREATE PARTITIONS 1": "BUSYTOPIC",
        "CREATE PARTITIONS 257": "PARTITIONS must be between 1 and 256",
        "CREATE ACKWAIT 5": "syntax error",
        "CREATE PARTITIONS 1 PARTITIONS 1": "syntax error",
        "ADD KEY k FIELDS": "wrong number of arguments",
        "ADD KEY k a b": "syntax error",
        f"ADD FIELDS a {'b' * 2**22}": "exceeds maximum allowed size",
        "READ group a COUNT 0": "COUNT must be between",
        "READ group a BLOCK -1": "BLOCK must be between",
        f"READ {'g' * 201} a": "1 to 200 bytes",
        f"ACK group {id} 1:1-1": "Invalid message ID",
        f"ACK group {id} 0:x": "Invalid message ID",
        "ACK group 1-1": "Invalid message ID",
    }.items():
        with pytest.raises(ResponseError, match=error):
            topic(line)
    assert (topic.column("length"), topic.total("pending")) == ([1], 1)

    with topic.cluster.nodes[0].wire() as wire:
        assert wire.ask("TOPIC", "DESCRIBE", "missing").startswith("-NOTOPIC")
        assert "a topic's name" in wire.ask("TOPIC", "CREATE", "{a}", "PARTITIONS", "1")
        assert "not allowed" in wire.ask("EVAL", "return redis.call('TOPIC', 'DROP', 'a')", "0")
        assert wire.ask("MULTI") == "+OK"
        assert "not allowed" in wire.ask(*topic.words("DROP"))


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_calls_it_unmodified(topic: Topic, protocol: int) -> None:
    with topic.cluster.client(protocol=protocol, decode_responses=True) as client:

        def call(line: str) -> Any:
            return client.execute_command(*topic.words(line))

        call("CREATE PARTITIONS 3")
        assert call("LIST") == [topic.name]
        with client.pipeline() as pipeline:
            for number in range(3):
                pipeline.execute_command(*topic.words(f"ADD KEY ada FIELDS n {number}"))
            ids = pipeline.execute()
        assert call("READ group a BLOCK 0") == [[id, ["n", str(n)]] for n, id in enumerate(ids)]
        assert call(f"ACK group {' '.join(ids)}") == 3
        assert isinstance(call("DESCRIBE"), dict if protocol == 3 else list)
        assert call("DROP") == 1


def test_ioredis_calls_it_unmodified(shared_quorate: QuorateCluster) -> None:
    script, port = Path(__file__).with_name("topics.js"), shared_quorate.nodes[0].port
    subprocess.run(["node", script, str(port)], check=True, timeout=30)


def test_consumers_wait_through_a_failover_on_a_guarded_cluster(lab: Lab) -> None:
    cluster, secrets = lab.plan(3), (token_hex(), token_hex())
    for node in cluster.nodes:
        node.set_secrets(*secrets)
    cluster.start()
    with Topic(cluster) as topic:
        topic("CREATE PARTITIONS 1")
        leader = topic.leader(0)
        with cluster.others(leader)[0].wire() as wire:
            assert wire.ask(*topic.words("DROP")).startswith("-NOAUTH")
            assert wire.ask("AUTH", secrets[0]) == "+OK"
            assert wire.ask(*topic.words("READ group a BLOCK 50")) == "nil"
            wire.send(encode(*topic.words("READ group a BLOCK 0")))
            leader.kill()
            id = topic("ADD FIELDS a b")
            assert wire.frame() == f"(({id} (a b)))"
