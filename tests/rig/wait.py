"""Waiting for a condition."""

import time
from collections.abc import Callable
from http.client import HTTPException
from typing import TypeVar

from redis.exceptions import RedisClusterException, RedisError

T = TypeVar("T")

POLL_INTERVAL_S = 0.02

# What a client sees of a node that is down, starting or without a leader.
UNAVAILABLE = (OSError, HTTPException, RedisError, RedisClusterException)


def wait_until(what: str, condition: Callable[[], T | None], timeout_s: float = 30) -> T:
    """Return the first true result of `condition`. An unavailable node counts as not yet."""
    deadline = time.monotonic() + timeout_s
    while True:
        last_error = None
        try:
            if result := condition():
                return result
        except UNAVAILABLE as error:
            last_error = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s in vain until {what}") from last_error
        time.sleep(POLL_INTERVAL_S)
