"""Commands that wait for data."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from rig.cluster import Cluster, Node
from rig.quorate import QuorateCluster
from rig.wait import wait_until
from rig.wire import Wire, encode


class Room(ExitStack):
    """Clients of one node. In their commands, `@` stands for a hash tag that the node leads."""

    def __init__(self, node: Node, tag: str) -> None:
        super().__init__()
        self.node, self._tag = node, f"{{{tag}}}"

    def send(self, lines: str) -> Wire:
        wire = self.enter_context(self.node.wire())
        lines = lines.replace("@", self._tag)
        wire.send(b"".join(encode(*line.split()) for line in lines.split(";")))
        return wire

    def block(self, lines: str) -> Wire:
        before = self.blocked()
        wire = self.send(lines)
        wait_until("the client blocks", lambda: self.blocked() > before)
        return wire

    def blocked(self) -> int:
        return int(self.node.info()["blocked_clients"])

    def read(self, wire: Wire, count: int) -> str:
        return " ".join(wire.reply().decode() for _ in range(count)).replace(self._tag, "@")

    def frame(self, wire: Wire) -> str:
        return wire.frame().replace(self._tag, "@")

    def run(self, lines: str, count: int = 1) -> str:
        return self.read(self.send(lines), count)


@pytest.fixture
def room(cluster: Cluster[Node]) -> Iterator[Room]:
    with Room(cluster.nodes[0], cluster.key_led_by(cluster.nodes[0])) as room:
        yield room
    wait_until("no client is blocked", lambda: room.blocked() == 0)


def test_clients_are_served_in_order_before_the_next_command(room: Room) -> None:
    first, second, third = (room.block("BLPOP @other @jobs 0") for _ in range(3))
    assert room.run("RPUSH @jobs a b; LLEN @jobs", 2) == ":2 :0"
    assert (room.read(first, 3), room.read(second, 3)) == ("*2 @jobs a", "*2 @jobs b")
    assert room.blocked() == 1
    room.run("RPUSH @other c")
    assert room.read(third, 3) == "*2 @other c"


def test_moves_chain(room: Room) -> None:
    last = room.block("BLPOP @c 0")
    middle = room.block("BLMOVE @b @c LEFT RIGHT 0")
    first = room.block("BRPOPLPUSH @a @b 0")
    assert room.run("RPUSH @a job; EXISTS @a @b @c", 2) == ":1 :0"
    assert [room.read(first, 1), room.read(middle, 1)] == ["job", "job"]
    assert room.read(last, 3) == "*2 @c job"


@pytest.mark.parametrize(
    "lines",
    [
        "MULTI; RPUSH @jobs gone; DEL @jobs; RPUSH @jobs a; LPUSH @jobs b; EXEC",
        "EVAL redis.call('rpush',KEYS[1],'a')redis.call('lpush',KEYS[1],'b') 1 @jobs",
        "SET @jobs text; RPUSH @staged b a; RENAME @staged @jobs",
    ],
)
def test_a_client_sees_only_the_end_of_what_made_its_key_ready(room: Room, lines: str) -> None:
    waiter = room.block("BLPOP @jobs 0")
    room.send(lines)
    assert room.read(waiter, 3) == "*2 @jobs b"


def test_a_client_waits_for_its_own_type(room: Room) -> None:
    for_list, for_sorted_set = room.block("BLPOP @key 0"), room.block("BZPOPMIN @key 0")
    room.run("ZADD @key 1 member")
    assert room.read(for_sorted_set, 4) == "*3 @key member 1"
    room.run("RPUSH @key job")
    assert room.read(for_list, 3) == "*2 @key job"


def test_a_failed_move_leaves_the_element_to_the_next_client(room: Room) -> None:
    mover, popper = room.block("BLMOVE @jobs @text LEFT LEFT 0"), room.block("BLPOP @jobs 0")
    room.run("SET @text a; RPUSH @jobs job", 2)
    assert room.read(mover, 1).startswith("-WRONGTYPE")
    assert room.read(popper, 3) == "*2 @jobs job"


def test_a_client_that_has_gone_takes_nothing(room: Room) -> None:
    room.block("BLPOP @jobs 0; SET @later 1").close()
    wait_until("it is seen to have gone", lambda: room.blocked() == 0)
    assert room.run("RPUSH @jobs job; LLEN @jobs; EXISTS @later", 3) == ":1 :1 :0"


def test_a_pipeline_stops_at_a_blocked_command_until_its_time_is_up(room: Room) -> None:
    start = time.monotonic()
    wire = room.send("INCR @count; BLMOVE @a @b LEFT LEFT 0.2; INCR @count")
    assert room.read(wire, 3) == ":1 *-1 :2"
    assert time.monotonic() - start >= 0.2


def test_nothing_blocks_in_a_transaction(room: Room) -> None:
    lines = "MULTI; BLPOP @jobs 0; BLMOVE @a @b LEFT LEFT 0; EXEC"
    assert room.run(lines, 6) == "+OK +QUEUED +QUEUED *2 *-1 $-1"


def test_a_blocked_client_is_redirected_when_its_leader_leaves(three: QuorateCluster) -> None:
    leader = three.nodes[0]
    with Room(leader, three.key_led_by(leader)) as room:
        waiter = room.block("BLPOP @jobs 0")
        assert leader.terminate() == 0
        assert room.read(waiter, 1).startswith("-MOVED")


def test_an_element_is_not_handed_out_before_its_push_commits(three: QuorateCluster) -> None:
    leader, *followers = three.nodes
    with Room(leader, three.key_led_by(leader)) as room:
        waiter = room.block("BLPOP @jobs 0")
        for follower in followers:
            follower.kill()
        room.send("RPUSH @jobs job")
        assert room.read(waiter, 1).startswith(("-UNCERTAIN", "-CLUSTERDOWN"))


def test_a_stream_reader_gets_what_came_after_it_blocked(room: Room) -> None:
    room.run("XADD @log 1 n 1")
    newest, last = (room.block(f"XREAD BLOCK 0 STREAMS {it}") for it in ["@log $", "@new +"])
    ahead = room.block("XREAD BLOCK 0 STREAMS @log 2")
    room.run("XADD @log 2 n 2; XADD @new 7 n 7", 2)
    assert room.frame(newest) == "((@log ((2-0 (n 2)))))"
    assert room.frame(last) == "((@new ((7-0 (n 7)))))"
    assert room.blocked() == 1
    room.run("XADD @log 3 n 3")
    assert room.frame(ahead) == "((@log ((3-0 (n 3)))))"


def test_consumers_take_turns(room: Room) -> None:
    room.run("XGROUP CREATE @q g $ MKSTREAM")
    wires = [room.block(f"XREADGROUP GROUP g c{n} BLOCK 0 STREAMS @q >") for n in range(3)]
    room.run("XADD @q 1 n 0; XADD @q 2 n 1; XADD @q 3 n 2", 3)
    for n, wire in enumerate(wires):
        assert room.frame(wire) == f"((@q (({n + 1}-0 (n {n})))))"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("DEL @q", "-NOGROUP"),
        ("FLUSHALL", "-NOGROUP"),
        ("PEXPIRE @q 1", "-NOGROUP"),
        ("XGROUP DESTROY @q g", "-NOGROUP"),
        ("SET @q text", "-WRONGTYPE"),
    ],
)
def test_a_consumer_learns_that_its_group_is_gone(room: Room, line: str, error: str) -> None:
    room.run("XGROUP CREATE @q g $ MKSTREAM")
    consumer = room.block("XREADGROUP GROUP g c BLOCK 0 STREAMS @q >")
    room.block("XREAD BLOCK 0 STREAMS @q $")
    room.run(line)
    assert room.read(consumer, 1).startswith(error)
    assert room.blocked() == 1


def test_mincount_waits_for_enough_or_for_the_timeout(room: Room) -> None:
    enough = room.block("XREAD BLOCK 0 MINCOUNT 3 STREAMS @a @b $ $")
    short = room.block("XREAD BLOCK 700 MINCOUNT 3 STREAMS @a $; PING")
    room.run("XADD @a 1 n 1; XADD @b 2 n 2; XADD @a 3 n 3", 3)
    assert room.frame(enough) == "((@a ((1-0 (n 1)) (3-0 (n 3)))) (@b ((2-0 (n 2)))))"
    assert room.frame(short) == "((@a ((1-0 (n 1)) (3-0 (n 3)))))"
    assert room.frame(short) == "+PONG"
    assert room.run("XREAD BLOCK 1 MINCOUNT 3 STREAMS @a $") == "*-1"


def test_an_entry_goes_from_one_blocked_consumer_to_the_next_and_then_dies(room: Room) -> None:
    room.run("XGROUP CREATE @q g $ MKSTREAM")
    room.run("XGROUP POLICY @q g ACKWAIT 150 MAXDELIVERIES 3 DEADLETTER @dead")
    wires = [room.block(f"XREADGROUP GROUP g c{n} BLOCK 0 STREAMS @q >") for n in range(4)]
    undertaker = room.block("XREAD BLOCK 0 STREAMS @dead $")
    start = time.monotonic()
    room.run("XADD @q 1 n 1")
    wires.pop(1).close()
    for wire in wires:
        assert room.frame(wire) == "((@q ((1-0 (n 1)))))"
    letter = "(n 1 origin-stream @q origin-group g origin-id 1-0 deliveries 3)"
    assert letter in room.frame(undertaker)
    assert time.monotonic() - start > 0.44
    assert room.run("XPENDING @q g", 2) == "*4 :0"


def test_an_ordered_stream_passes_to_a_blocked_consumer(room: Room) -> None:
    room.run("XGROUP CREATE @q g $ MKSTREAM; XGROUP POLICY @q g ORDERED", 2)
    room.run("XADD @q 1 n 1; XADD @q 2 n 2; XREADGROUP GROUP g first COUNT 1 STREAMS @q >", 3)
    second = room.block("XREADGROUP GROUP g second BLOCK 0 STREAMS @q >")
    assert room.run("XACK @q g 1; XREADGROUP GROUP g first STREAMS @q >", 2) == ":1 *-1"
    assert room.frame(second) == "((@q ((2-0 (n 2)))))"
