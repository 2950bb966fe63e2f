"""What clients do to keys. To add a workload, add a row to `WORKLOADS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from chaos.history import Command

KEYS_PER_WORKLOAD = 6
BALLAST = "x" * (32 << 10)
ELEMENTS = 2000
APPEND_TO_EACH = """
return {redis.call('APPEND', KEYS[1], ARGV[1]), redis.call('APPEND', KEYS[2], ARGV[1])}
"""


@dataclass(frozen=True)
class Draw:
    """What a workload makes its next write from."""

    rng: Random
    key: str
    # No other write has this value.
    unique: str
    last_read: str | None


def register(draw: Draw) -> Command:
    key, value, expected = draw.key, draw.unique, draw.last_read
    roll = draw.rng.random()
    if roll < 0.1:
        return Command(("DEL", key), "Delete")
    if roll < 0.5 and expected:
        call = {"CompareAndSet": {"expected": expected, "value": value}}
        return Command(("SET", key, value, "IFEQ", expected), call)
    return Command(("SET", key, value), {"Set": value})


def counter(draw: Draw) -> Command:
    return Command(("INCR", draw.key), {"Increment": 1})


def append(draw: Draw) -> Command:
    return Command(("APPEND", draw.key, draw.unique), {"Append": draw.unique})


def twins(draw: Draw) -> Command:
    """A transaction or a script that ran twice, or by half, would leave its trace for good."""
    keys, call = (draw.key, _twin(draw.key)), {"Append": draw.unique}
    if draw.rng.random() < 0.5:
        return Command(("EVAL", APPEND_TO_EACH, "2", *keys, draw.unique), call, draw.key)
    appends = [("APPEND", key, draw.unique) for key in keys]
    return Command(("EXEC",), call, draw.key, lead_up=(("MULTI",), *appends))


def read_twins(key: str) -> Command:
    return Command(("MGET", key, _twin(key)), "Get")


def queue(draw: Draw) -> Command:
    """Two lists are one queue: elements join the first, may move on, and leave from either."""
    if draw.rng.random() < 0.3:
        return Command(("BLMOVE", draw.key, _twin(draw.key), "LEFT", "RIGHT", "0.03"), None)
    return Command(("RPUSH", draw.key, draw.unique), {"Push": draw.unique})


def pop(key: str) -> Command:
    return Command(("BLPOP", _twin(key), key, "0.03"), "Pop", key)


def collections(draw: Draw) -> Command:
    """Grows and shrinks one collection of each kind. Only the digests check them."""
    rng = draw.rng
    names = [f"element:{rng.randrange(ELEMENTS)}" for _ in range(rng.choice([1, 3, 200]))]
    scored = [word for name in names for word in (str(rng.random()), name)]
    kind, command, *arguments = rng.choice(
        [
            ("hash", "HSET", *reversed(scored)),
            ("hash", "HPEXPIRE", str(rng.randrange(1, 500)), "FIELDS", str(len(names)), *names),
            ("set", "SADD", *names),
            ("set", "SPOP", str(len(names))),
            ("list", "LPUSH", *names),
            ("list", "LTRIM", "1", str(rng.randrange(ELEMENTS))),
            ("ranking", "ZADD", *scored),
            ("ranking", "ZREM", *names),
        ]
    )
    return Command((command, f"{{{draw.key}}}{kind}", *arguments), None, draw.key)


def _twin(key: str) -> str:
    return f"{{{key}}}twin"


def ballast(draw: Draw) -> Command:
    """Fills the log, so that snapshots happen. Only the digests check these keys."""
    return Command(("SET", draw.key, draw.unique + BALLAST), None)


@dataclass(frozen=True)
class Workload:
    name: str
    write: Callable[[Draw], Command]
    # `None` if the checker does not judge its keys.
    read: Callable[[str], Command] | None = Command.get

    def shows(self, key: str) -> bool:
        """Whether a client that never writes can look at the key."""
        return self.read is not None and self.read(key).is_read


WORKLOADS = [
    Workload("register", register),
    Workload("counter", counter),
    Workload("append", append),
    Workload("twins", twins, read_twins),
    Workload("queue", queue, pop),
    Workload("collections", collections, read=None),
    Workload("ballast", ballast, read=None),
]

Keys = Mapping[str, Workload]


def keys_of_round(number: int) -> Keys:
    """Keys that are checked are new in each round."""
    return {
        f"{workload.name}:{number if workload.read else 'any'}:{index}": workload
        for workload in WORKLOADS
        for index in range(KEYS_PER_WORKLOAD)
    }
