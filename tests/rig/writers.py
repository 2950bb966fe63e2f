"""Concurrent clients that keep writing through faults, and remember what was acknowledged."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

from redis.exceptions import ResponseError

from rig.cluster import Cluster, Node, no_retry
from rig.wait import POLL_INTERVAL_S, UNAVAILABLE, wait_until


class Writers(AbstractContextManager["Writers"]):
    """They write until the `with` block ends, each key once, so that no write hides a lost one."""

    def __init__(self, cluster: Cluster[Node], count: int = 4) -> None:
        self.acknowledged: list[tuple[str, bytes]] = []
        self.error_replies: list[ResponseError] = []
        self._cluster = cluster
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(count)
        self._writers = [self._threads.submit(self._write, writer) for writer in range(count)]

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._threads.shutdown()
        for writer in self._writers:
            writer.result()

    def wait_for_writes(self, count: int = 200) -> None:
        """Wait for this many more acknowledgements."""
        goal = len(self.acknowledged) + count
        wait_until(f"{count} more writes succeed", lambda: len(self.acknowledged) >= goal)

    def lost(self) -> list[str]:
        """The keys whose acknowledged value cannot be read now."""
        written = dict(self.acknowledged)
        found = self._cluster.read(written)
        return [key for key, value in written.items() if found[key] != value]

    def _write(self, writer: int) -> None:
        numbers = itertools.count()
        while not self._stopping.is_set():
            try:
                with self._cluster.client(retry=no_retry()) as client:
                    while not self._stopping.is_set():
                        key = f"writer:{writer}:{next(numbers)}"
                        value = f"value of {key}".encode()
                        if client.set(key, value):
                            self.acknowledged.append((key, value))
            except UNAVAILABLE as error:
                if isinstance(error, ResponseError):
                    self.error_replies.append(error)
                self._stopping.wait(POLL_INTERVAL_S)
