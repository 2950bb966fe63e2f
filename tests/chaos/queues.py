"""Producers and consumers of a stream with a policy, and of a topic. Some die as they work."""

import itertools
import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from threading import Event

from chaos.clients import CONNECT_TIMEOUT_S
from chaos.history import ANSWERED, BROKEN, outcome_of
from chaos.ledger import Ack, Ledger, Message, Read
from rig.background import in_background
from rig.cluster import Node
from rig.wait import wait_until
from rig.wire import Wire, encode

ACK_WAIT_MS = 300
POLICY = f"ACKWAIT {ACK_WAIT_MS} MAXDELIVERIES 3"
READ_OPTIONS = "COUNT 50 BLOCK 100"
PRODUCERS, CONSUMERS, KEYS_PER_PRODUCER = 2, 3, 4
DEATH_CHANCE = 0.05
# No consumer can process one message in this many.
POISON_EVERY = 97
# Longer than a request is held by two nodes in turn.
PATIENCE_S = 6
PAUSE_S = 0.05
DRAIN_LIMIT_S = 60

ENTRY = re.compile(r"\(([\d:-]+) \(key (\S+) number (\d+)")


class Caller:
    """Keeps to one node until that fails or redirects, and never sends a command twice."""

    def __init__(self, nodes: Sequence[Node], rng: Random) -> None:
        self.rng = rng
        self._nodes, self._node = nodes, rng.choice(nodes)
        self._wire: Wire | None = None

    def run(self, lines: Sequence[str], *, dies: bool = False) -> list[tuple[str, str]]:
        """The outcome and reply of each command. One that `dies` leaves without reading them."""
        replies: list[str] = []
        try:
            wire = self._connect()
            wire.send(b"".join(encode(*line.split()) for line in lines))
            while len(replies) < len(lines) and not dies:
                replies.append(wire.frame())
        except OSError:
            time.sleep(PAUSE_S)
        results = [(outcome_of(reply), reply) for reply in replies]
        results += [(BROKEN, "")] * (len(lines) - len(replies))
        if results[-1][0] != ANSWERED:
            self.leave(to=results[-1][1].rpartition(" ")[2])
        return results

    def insist(self, line: str) -> str:
        """The reply to a command that is safe to repeat."""
        return wait_until(line, lambda: next((r for o, r in self.run([line]) if o == ANSWERED), ""))

    def leave(self, to: str = "") -> None:
        if self._wire:
            self._wire.close()
        named = [node for node in self._nodes if node.address == to]
        self._wire, self._node = None, self.rng.choice(named or self._nodes)

    def _connect(self) -> Wire:
        if not self._wire:
            self._wire = self._node.wire(CONNECT_TIMEOUT_S)
            if self._node.password:
                assert self._wire.ask("AUTH", self._node.password) == "+OK"
            self._wire.set_timeout(PATIENCE_S)
        return self._wire


class Queue(ABC):
    def __init__(self, name: str) -> None:
        self.name, self.ledger = name, Ledger(ACK_WAIT_MS)

    @abstractmethod
    def create(self, caller: Caller) -> None: ...

    @abstractmethod
    def add(self, key: str, fields: str) -> str: ...

    @abstractmethod
    def read(self, consumer: str) -> str: ...

    @abstractmethod
    def ack(self, ids: str) -> str: ...

    @abstractmethod
    def streams(self, caller: Caller) -> list[str]:
        """Their keys. The dead letters of each are in `KEY:dead`."""

    def produce(self, name: str, caller: Caller, stopping: Event) -> None:
        rng, numbers = caller.rng, itertools.count(1)
        while not stopping.wait(rng.uniform(0, 2 * PAUSE_S)):
            keys = [f"{name}.{rng.randrange(KEYS_PER_PRODUCER)}" for _ in range(rng.randint(1, 6))]
            messages = [Message(key, next(numbers)) for key in keys]
            lines = [self.add(key, f"key {key} number {number}") for key, number in messages]
            results = caller.run(lines, dies=rng.random() < DEATH_CHANCE)
            self.ledger.sent.update(zip(messages, (it for it, _ in results), strict=True))

    def consume(self, name: str, caller: Caller, stopping: Event) -> None:
        def dies() -> bool:
            return caller.rng.random() < DEATH_CHANCE

        while not stopping.is_set():
            started_ns = time.monotonic_ns()
            ((_, reply),) = caller.run([self.read(name)], dies=dies())
            if not (batch := _entries(reply)):
                continue
            self.ledger.reads.append(Read(started_ns, time.monotonic_ns(), batch))
            done = {message: id for message, id in batch if message.number % POISON_EVERY}
            if not done or dies():
                caller.leave()
                continue
            started_ns = time.monotonic_ns()
            ((outcome, _),) = caller.run([self.ack(" ".join(done.values()))], dies=dies())
            applied_by_ns = time.monotonic_ns() if outcome == ANSWERED else None
            self.ledger.acks.append(Ack(started_ns, applied_by_ns, list(done)))

    def drain(self, caller: Caller) -> None:
        for key in self.streams(caller):

            def is_drained(key: str = key) -> bool:
                return bool(
                    re.search(r"pending :0 .* lag :0", caller.insist(f"XINFO GROUPS {key}"))
                )

            wait_until(f"{key} is drained", is_drained, DRAIN_LIMIT_S)
            letters = _entries(caller.insist(f"XRANGE {key}:dead - +"))
            self.ledger.dead.update(message for message, _ in letters)

    def check(self) -> Counter[str]:
        ledger = self.ledger
        violations = list(itertools.islice(ledger.violations(), 10))
        assert not violations, f"in {self.name}: {violations}"
        assert ledger.acknowledged(), f"{self.name} took no message"
        counts = {
            "messages acknowledged": len(ledger.acknowledged()),
            "deliveries": sum(len(read.batch) for read in ledger.reads),
            "dead letters": len(ledger.dead),
        }
        return Counter({f"{type(self).__name__.lower()}: {it}": n for it, n in counts.items()})


def _entries(reply: str) -> list[tuple[Message, str]]:
    return [(Message(key, int(number)), id) for id, key, number in ENTRY.findall(reply)]


class Stream(Queue):
    def create(self, caller: Caller) -> None:
        script = "redis.pcall('XGROUP','CREATE',KEYS[1],'workers',0,'MKSTREAM')"
        caller.insist(f"EVAL {script} 1 {self.name}")
        caller.insist(
            f"XGROUP POLICY {self.name} workers {POLICY} DEADLETTER {self.name}:dead ORDERED"
        )

    def add(self, key: str, fields: str) -> str:
        return f"XADD {self.name} * {fields}"

    def read(self, consumer: str) -> str:
        return f"XREADGROUP GROUP workers {consumer} {READ_OPTIONS} STREAMS {self.name} >"

    def ack(self, ids: str) -> str:
        return f"XACK {self.name} workers {ids}"

    def streams(self, caller: Caller) -> list[str]:
        return [self.name]


class Topic(Queue):
    def create(self, caller: Caller) -> None:
        def exists() -> bool:
            if caller.insist(f"TOPIC LIST {self.name}") != "()":
                return True
            return caller.run([f"TOPIC CREATE {self.name} PARTITIONS 6 {POLICY}"])[0][0] == ANSWERED

        wait_until("the topic exists", exists)

    def add(self, key: str, fields: str) -> str:
        return f"TOPIC ADD {self.name} KEY {key} FIELDS {fields}"

    def read(self, consumer: str) -> str:
        return f"TOPIC READ {self.name} workers {consumer} {READ_OPTIONS}"

    def ack(self, ids: str) -> str:
        return f"TOPIC ACK {self.name} workers {ids}"

    def streams(self, caller: Caller) -> list[str]:
        return re.findall(r" key (\S+)", caller.insist(f"TOPIC DESCRIBE {self.name}"))


@contextmanager
def queueing(nodes: Sequence[Node], name: str, seed: int, counts: Counter[str]) -> Iterator[None]:
    """Use two new queues beside the block, which must leave the cluster whole. Then check them."""
    queues = [Stream(f"{{stream-{name}}}"), Topic(f"topic-{name}")]

    def act(role: Callable[[str, Caller, Event], None], actor: str, stopping: Event) -> None:
        caller = Caller(nodes, Random(f"{seed}:{actor}"))
        role(actor, caller, stopping)
        caller.leave()

    auditor = Caller(nodes, Random(seed))
    for queue in queues:
        queue.create(auditor)
    consumers = [partial(act, q.consume, f"{q.name}c{n}") for q in queues for n in range(CONSUMERS)]
    producers = [partial(act, q.produce, f"{q.name}p{n}") for q in queues for n in range(PRODUCERS)]
    with in_background(consumers):
        with in_background(producers):
            yield
        for queue in queues:
            queue.drain(auditor)
    auditor.leave()
    for queue in queues:
        counts.update(queue.check())
