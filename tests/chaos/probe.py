"""Finds the moment at which a slot takes writes again."""

import time
from collections.abc import Sequence
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event

from chaos.clients import Client
from chaos.history import Command
from rig.background import in_background
from rig.cluster import Node

RETRY_S = 0.005


def is_written(client: Client, node: Node, key: str) -> bool:
    operations = client.run(node, [Command(("SET", key, key), None)])
    return any(operation.is_acknowledged_write for operation in operations)


def next_write_at(nodes: Sequence[Node], key: str, limit_s: float) -> float:
    """When one of `nodes` first acknowledges a write, by `time.monotonic`, or else infinity.

    Each node has a prober of its own, so that one that holds a request delays no other.
    """
    times = SimpleQueue[float]()

    def probe(node: Node, stopping: Event) -> None:
        with Client(0, [node]) as client:
            while not is_written(client, node, key):
                if stopping.wait(RETRY_S):
                    return
            times.put(time.monotonic())

    with in_background([partial(probe, node) for node in nodes]):
        try:
            return times.get(timeout=limit_s)
        except Empty:
            return float("inf")
