"""An operator who changes the cluster's shape during a round's faults.

Rounds take turns: slots move back and forth, a guest node joins and gets its share, it is removed,
and nothing changes. A call that is refused is made again, through any node.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from http import HTTPStatus
from random import Random
from threading import Event
from typing import Any

from rig.background import in_background
from rig.quorate import QuorateCluster, QuorateNode
from rig.wait import UNAVAILABLE, wait_until

SLOTS = 16384
MAX_MOVED_SLOTS = 6000
CANCEL_CHANCE = 0.1
MAX_GAP_S = 0.3
REFUSALS = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.SERVICE_UNAVAILABLE)

# Makes one call through that node.
Order = Callable[[QuorateNode], None]


class Operator:
    def __init__(self, cluster: QuorateCluster, guest: QuorateNode, rng: Random) -> None:
        self._cluster = cluster
        self._guest = guest
        self._rng = rng
        self._turns: Iterator[Callable[[], AbstractContextManager[None]]] = itertools.cycle(
            [partial(self._repeating, self._move), self._grow, self._shrink, nullcontext]
        )
        self._operations: dict[int, str] = {}

    @property
    def nodes(self) -> list[QuorateNode]:
        """All that may serve in some round."""
        return list(dict.fromkeys([*self._cluster.nodes, self._guest]))

    def next_turn(self) -> AbstractContextManager[None]:
        """A `with` block for a round's faults, after which no operation runs."""
        return next(self._turns)()

    def endings(self) -> Counter[str]:
        return Counter(self._operations.values())

    @contextmanager
    def _grow(self) -> Iterator[None]:
        self._guest.start()
        self._cluster.nodes.append(self._guest)
        self._cluster.wait_ready()
        with self._repeating(lambda node: _call(node, "POST", "/v1/rebalance", {})):
            yield
        # The last one may have been cancelled.
        rebalance = partial(self._guest.admin_post, "/v1/rebalance")
        self._guest.wait_done(wait_until("a rebalance starts", rebalance))
        assert self._guest.led_groups(), f"a rebalance gave {self._guest} nothing to lead"
        self._check_slots()

    @contextmanager
    def _shrink(self) -> Iterator[None]:
        """The guest stops by itself, so only faults of the network hit it."""
        path = f"/v1/nodes/{self._guest.status()['id']}"
        self._cluster.nodes.remove(self._guest)
        with self._repeating(lambda node: _call(node, "DELETE", path)):
            yield
            wait_until(f"{self._guest} has left", lambda: not self._guest.running)
        status = self._guest.process.wait()
        assert status == 0, f"{self._guest} left with the exit status {status}"
        self._guest.wipe()

    @contextmanager
    def _repeating(self, order: Order) -> Iterator[None]:
        def operate(stopping: Event) -> None:
            while not stopping.wait(self._rng.uniform(0, MAX_GAP_S)):
                with suppress(*UNAVAILABLE):
                    self._attend(self._rng.choice(self._cluster.nodes), order)

        with in_background([operate]):
            yield
        self._check_slots()

    def _attend(self, node: QuorateNode, order: Order) -> None:
        running = self._running(node)
        if not running:
            order(node)
        elif self._rng.random() < CANCEL_CHANCE:
            _call(node, "DELETE", f"/v1/operations/{running[0]}")

    def _move(self, node: QuorateNode) -> None:
        first = self._rng.randrange(SLOTS)
        last = min(SLOTS - 1, first + self._rng.randrange(MAX_MOVED_SLOTS))
        group = self._rng.choice(node.slot_groups())["id"]
        _call(node, "POST", "/v1/slots/move", {"slots": [[first, last]], "to_group": group})

    def _running(self, node: QuorateNode) -> list[int]:
        operations = node.admin("/v1/operations")
        for each in operations:
            if each["state"] != "running" and any(each["plan"][it] for it in ("groups", "moves")):
                self._operations[each["id"]] = f"{each['goal']['kind']}: {each['state']}"
        return [each["id"] for each in operations if each["state"] == "running"]

    def _check_slots(self) -> None:
        """Wait until no operation runs, and every node shows each slot where it should be."""

        def at_rest(node: QuorateNode) -> list[Any] | None:
            groups = node.slot_groups()
            is_in_place = all(group["slots"] == group["wanted_slots"] for group in groups)
            return groups if is_in_place and not self._running(node) else None

        for node in self._cluster.nodes:
            groups = wait_until(f"{node} sees no slot move", partial(at_rest, node))
            ranges = sorted(each for group in groups for each in group["slots"])
            slots = [slot for first, last in ranges for slot in range(first, last + 1)]
            assert slots == list(range(SLOTS)), f"{node} shows the slots {ranges}"


def _call(node: QuorateNode, method: str, path: str, body: Any = None) -> None:
    status, answer = node.admin_call(method, path, body)
    is_expected = status in (HTTPStatus.OK, HTTPStatus.ACCEPTED, *REFUSALS)
    assert is_expected, f"{node} answered {method} {path} with {status}: {answer}"
