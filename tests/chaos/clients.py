"""Clients that record every outcome, and never send a command twice."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from random import Random
from threading import Event

from chaos.history import ANSWERED, BROKEN, TIMED_OUT, Command, Operation, outcome_of
from chaos.workloads import Draw, Keys
from rig.background import in_background
from rig.cluster import Node
from rig.wire import Wire, encode

CONNECT_TIMEOUT_S = 0.3
# Longer than a node holds a request.
PATIENT_S = 2.5
MEAN_PAUSE_PER_COMMAND_S = 0.012


class Client(ExitStack):
    """Keeps one connection to each node."""

    def __init__(self, number: int, nodes: Sequence[Node], timeout_s: float = PATIENT_S) -> None:
        super().__init__()
        self.number = number
        self.nodes = nodes
        self.history: list[Operation] = []
        self._timeout_s = timeout_s
        self._wires: dict[Node, Wire] = {}
        for node in nodes:
            self.callback(self._disconnect, node)

    def run(self, node: Node, commands: Sequence[Command]) -> list[Operation]:
        """Send one pipeline. It has no outcomes if the node cannot be reached."""
        # In the same packet, so that a paused node finds fresh requests when it wakes.
        greeting = [("AUTH", node.password)] if node.password and node not in self._wires else []
        if node not in self._wires:
            try:
                self._wires[node] = node.wire(CONNECT_TIMEOUT_S)
            except OSError:
                return []
        wire = self._wires[node]
        wire.set_timeout(self._timeout_s)
        operations: list[Operation] = []
        started_ns = time.monotonic_ns()

        def record(outcome: str, reply: str = "") -> None:
            command, span = commands[len(operations)], (started_ns, time.monotonic_ns())
            operations.append(Operation(self.number, node.address, command, *span, outcome, reply))

        try:
            requests = [*greeting, *(words for it in commands for words in (*it.lead_up, it.words))]
            wire.send(b"".join(encode(*words) for words in requests))
            for _ in greeting:
                assert wire.reply() == b"+OK", f"{node} refused the password"
            for command in commands:
                reply = command.gist([_parts(wire) for _ in range(len(command.lead_up) + 1)])
                record(outcome_of(reply), reply)
        except OSError as error:
            self._disconnect(node)
            while len(operations) < len(commands):
                record(TIMED_OUT if isinstance(error, TimeoutError) else BROKEN)
        self.history += operations
        return operations

    def is_settled(self, read: Command) -> bool:
        """Try a read on each node, until one answers it. A pop must find nothing left."""
        answer = self._answer(read)
        while read.call == "Pop" and answer not in (None, "*-1"):
            answer = self._answer(read)
        return answer is not None

    def _answer(self, read: Command) -> str | None:
        tries = (each for node in self.nodes for each in self.run(node, [read]))
        return next((each.reply for each in tries if each.outcome == ANSWERED), None)

    def _disconnect(self, node: Node) -> None:
        if wire := self._wires.pop(node, None):
            wire.close()


def _parts(wire: Wire) -> list[str]:
    """The next reply, or the items of one that is an array with any."""
    first = wire.reply().decode()
    count = int(first[1:]) if first.startswith("*") else 0
    return [part for _ in range(count) for part in _parts(wire)] or [first]


@dataclass(frozen=True)
class Habit:
    write_share: float
    longest_pipeline: int
    timeout_s: float
    # For this long after a key's leader last answered, the client ignores redirects and failures.
    loyalty_s: float = 0


HABITS = [
    *[Habit(write_share=0.6, longest_pipeline=1, timeout_s=PATIENT_S)] * 2,
    *[Habit(write_share=0.6, longest_pipeline=1, timeout_s=0.1)] * 2,
    Habit(write_share=0.7, longest_pipeline=10, timeout_s=PATIENT_S),
    Habit(write_share=0.7, longest_pipeline=10, timeout_s=0.5),
    Habit(write_share=0.5, longest_pipeline=4, timeout_s=PATIENT_S, loyalty_s=4),
    *[Habit(write_share=0, longest_pipeline=2, timeout_s=0.1, loyalty_s=4)] * 3,
]


class Actor:
    """Drives a client by a habit."""

    def __init__(self, client: Client, habit: Habit, keys: Keys, rng: Random) -> None:
        self._client = client
        self._habit = habit
        self._keys = keys
        self._rng = rng
        self._serials = itertools.count()
        self._routes = {key: rng.choice(client.nodes) for key in keys}
        self._loyal_until = dict.fromkeys(keys, 0.0)
        self._last_read: dict[str, str] = {}

    def act_until(self, stopping: Event) -> None:
        rng = self._rng
        keys = [key for key, it in self._keys.items() if it.shows(key) or self._habit.write_share]
        while not stopping.is_set():
            first = rng.choice(keys)
            more = range(rng.randrange(self._habit.longest_pipeline))
            chosen = [first, *(first if rng.random() < 0.6 else rng.choice(keys) for _ in more)]
            node = self._routes[first]
            operations = self._client.run(node, [self._command(key) for key in chosen])
            if not operations:
                self._reroute(first, None)
            for operation in operations:
                self._learn(node, operation)
            stopping.wait(rng.uniform(0, 2 * MEAN_PAUSE_PER_COMMAND_S * len(chosen)))

    def _command(self, key: str) -> Command:
        workload = self._keys[key]
        if workload.read and self._rng.random() >= self._habit.write_share:
            return workload.read(key)
        unique = f"<{self._client.number}.{next(self._serials):05}>"
        return workload.write(Draw(self._rng, key, unique, self._last_read.get(key)))

    def _learn(self, node: Node, operation: Operation) -> None:
        key = operation.command.key
        if operation.outcome != ANSWERED:
            self._reroute(key, operation.reply.rpartition(" ")[2])
            return
        self._routes[key] = node
        self._loyal_until[key] = time.monotonic() + self._habit.loyalty_s
        if operation.command.is_read:
            self._last_read[key] = operation.reply

    def _reroute(self, key: str, address: str | None) -> None:
        if time.monotonic() >= self._loyal_until[key]:
            nodes = self._client.nodes
            self._routes[key] = self._rng.choice(
                [n for n in nodes if n.address == address] or nodes
            )


@contextmanager
def acting(
    nodes: Sequence[Node], keys: Keys, seed: str, history: list[Operation]
) -> Iterator[None]:
    """Run a client for each habit. Their operations join `history` however the block ends."""

    def act(number: int, habit: Habit, stopping: Event) -> None:
        with Client(number, nodes, habit.timeout_s) as client:
            client.callback(history.extend, client.history)
            Actor(client, habit, keys, Random(f"{seed}:{number}")).act_until(stopping)

    with in_background([partial(act, number, habit) for number, habit in enumerate(HABITS)]):
        yield
