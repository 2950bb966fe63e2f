"""What clients do to keys. To add a workload, add a row to `WORKLOADS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from chaos.history import Command

KEYS_PER_WORKLOAD = 8
BALLAST = "x" * (32 << 10)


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


def ballast(draw: Draw) -> Command:
    """Fills the log, so that snapshots happen. Only the digests check these keys."""
    return Command(("SET", draw.key, draw.unique + BALLAST), None)


@dataclass(frozen=True)
class Workload:
    name: str
    write: Callable[[Draw], Command]
    is_checked: bool = True


WORKLOADS = [
    Workload("register", register),
    Workload("counter", counter),
    Workload("append", append),
    Workload("ballast", ballast, is_checked=False),
]

Keys = Mapping[str, Workload]


def keys_of_round(number: int) -> Keys:
    """Keys that are checked are new in each round."""
    return {
        f"{workload.name}:{number if workload.is_checked else 'any'}:{index}": workload
        for workload in WORKLOADS
        for index in range(KEYS_PER_WORKLOAD)
    }
