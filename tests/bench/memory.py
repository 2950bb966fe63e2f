"""Measures how many resident bytes one element takes, on one node."""

import itertools
import logging
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.systems import System, running, wait_quiet

SMALL = 5
ELEMENTS_IN_A_COMMAND = 100
CITIES = [b"Lagos", b"Lima", b"Oslo", b"Pune", b"Seoul", b"Turin"]

Command = Sequence[bytes]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    name: str
    title: str
    # Gives the commands that add so many elements.
    commands: Callable[[int], Iterable[Command]]
    # The command that counts the elements of the key `one`, if they are all there.
    length: str | None
    # At most this ratio to the better peer.
    target: float
    elements_in_a_key: int = SMALL


def into_one_key(words: Command, elements: Iterable[Command]) -> Iterator[Command]:
    remaining = iter(elements)
    while batch := list(itertools.islice(remaining, ELEMENTS_IN_A_COMMAND)):
        yield (*words, *itertools.chain.from_iterable(batch))


def _one(command: bytes, element: Callable[[int], Command]) -> Callable[[int], Iterable[Command]]:
    return lambda count: into_one_key((command, b"one"), map(element, range(count)))


def _many(command: bytes, content: Callable[[int], Command]) -> Callable[[int], Iterable[Command]]:
    return lambda count: ((command, b"user:%d" % n, *content(n)) for n in range(count // SMALL))


def _strings(count: int) -> Iterator[Command]:
    # The letters keep a server from storing either as an integer.
    return ((b"SET", b"k%015d" % number, b"v%031d" % number) for number in range(count))


def _number(below: int = 10_000_000) -> int:
    return int(random.random() * below)


def _profile(number: int) -> Command:
    return (
        *(b"name", b"u%d" % number, b"age", b"%d" % _number(90), b"city", random.choice(CITIES)),
        *(b"plan", b"free", b"seen", b"%d" % (1_800_000_000 + _number())),
    )


def _ids(_: int) -> Command:
    return [b"%d" % (_number(2_000_000) * SMALL + index) for index in range(SMALL)]


def _items(number: int) -> Command:
    return [b"item:" + id_ for id_ in _ids(number)]


def _member(number: int) -> Command:
    return (b"member:%d" % number,)


def _match(key: bytes) -> Command:
    a, b = (b"%d" % _number(1000) for _ in range(2))
    return (b"XADD", key, b"*", b"player-a", a, b"player-b", b, b"winner", random.choice((a, b)))


DATA = [
    Data("strings", "Strings of 32 bytes under 16-byte keys", _strings, None, 0.8, 1),
    Data("hashes", "Hashes of 5 short fields", _many(b"HSET", _profile), None, 0.8),
    Data(
        "sorted-set",
        "One sorted set, random scores",
        _one(b"ZADD", lambda n: (b"%r" % (random.random() * 1e6), *_member(n))),
        "ZCARD",
        0.6,
    ),
    Data("sets", "Sets of 5 like `item:4821907`", _many(b"SADD", _items), None, 0.8),
    Data("integer-sets", "Sets of 5 integers", _many(b"SADD", _ids), None, 0.8),
    Data("set", "One set, like `member:4821907`", _one(b"SADD", _member), "SCARD", 0.8),
    Data("lists", "Lists of 5 like `item:4821907`", _many(b"RPUSH", _items), None, 0.8),
    Data(
        "list",
        "One list, the same in random order",
        _one(b"RPUSH", lambda _: (b"item:%d" % _number(),)),
        "LLEN",
        0.8,
    ),
    Data(
        "stream",
        "One stream, like `player-a 417 player-b 982 winner 417`",
        lambda count: (_match(b"one") for _ in range(count)),
        "XLEN",
        9 / 18.5,
    ),
    Data(
        "streams",
        "Streams of 5 of the same",
        lambda count: (_match(b"club:%d" % (n // SMALL)) for n in range(count)),
        None,
        0.8,
    ),
]


def measure_memory(system: System, data: Data, count: int, parent: Path) -> float:
    """The growth of the node's process, for each element."""
    random.seed(0)
    with running(system.alone, parent) as cluster:
        wait_quiet(cluster)
        before = cluster.resident_bytes()
        cluster.run_all(data.commands(count), None)
        wait_quiet(cluster)
        growth = cluster.resident_bytes() - before
        if data.length:
            stored = cluster.nodes[0].call(data.length, "one")
        else:
            stored = cluster.key_count() * data.elements_in_a_key
        if stored != count:
            raise RuntimeError(f"{system.name} holds {stored} elements of {count}")
    log.info(f"memory  {system.name:14}{data.name:18}{growth / count:.1f} bytes")
    return growth / count
