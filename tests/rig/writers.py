"""Concurrent clients that keep writing through faults, and remember what was acknowledged."""

import itertools
from contextlib import ExitStack
from functools import partial
from threading import Event

from redis.exceptions import ResponseError

from rig.background import in_background
from rig.cluster import Cluster, Node, no_retry
from rig.wait import POLL_INTERVAL_S, UNAVAILABLE, wait_until


class Writers(ExitStack):
    """They write until the `with` block ends, each key once, so that no write hides a lost one."""

    def __init__(self, cluster: Cluster[Node], count: int = 4) -> None:
        super().__init__()
        self.acknowledged: list[tuple[str, bytes]] = []
        self.errors: list[Exception] = []
        self._cluster = cluster
        self.enter_context(in_background([partial(self._write, n) for n in range(count)]))

    @property
    def error_replies(self) -> list[ResponseError]:
        return [error for error in self.errors if isinstance(error, ResponseError)]

    def wait_for_writes(self, count: int = 200) -> None:
        """Wait for this many more acknowledgements."""
        goal = len(self.acknowledged) + count
        wait_until(f"{count} more writes succeed", lambda: len(self.acknowledged) >= goal)

    def lost(self) -> list[str]:
        """The keys whose acknowledged value cannot be read now."""
        written = dict(self.acknowledged)
        found = self._cluster.read(written)
        return [key for key, value in written.items() if found[key] != value]

    def _write(self, writer: int, stopping: Event) -> None:
        numbers = itertools.count()
        while not stopping.is_set():
            try:
                with self._cluster.client(retry=no_retry()) as client:
                    while not stopping.is_set():
                        key = f"writer:{writer}:{next(numbers)}"
                        value = f"value of {key}".encode()
                        if client.set(key, value):
                            self.acknowledged.append((key, value))
            except UNAVAILABLE as error:
                self.errors.append(error)
                stopping.wait(POLL_INTERVAL_S)
