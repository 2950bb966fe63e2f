"""What became of a queue's messages, and whether a correct queue could have done that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chaos.history import ANSWERED, NOT_APPLIED


class Message(NamedTuple):
    """The messages of a routing key are sent in the order of their numbers."""

    key: str
    number: int


@dataclass(frozen=True)
class Read:
    started_ns: int
    ended_ns: int
    # Each message with its id.
    batch: Sequence[tuple[Message, str]]


@dataclass(frozen=True)
class Ack:
    started_ns: int
    # `None` unless it is known to have been applied.
    applied_by_ns: int | None
    messages: Sequence[Message]


@dataclass
class Ledger:
    ack_wait_ms: int
    # The outcome of adding each message.
    sent: dict[Message, str] = field(default_factory=dict)
    reads: list[Read] = field(default_factory=list)
    acks: list[Ack] = field(default_factory=list)
    dead: set[Message] = field(default_factory=set)

    def violations(self) -> Iterator[str]:
        """For a queue that has been drained."""
        yield from self._lost()
        yield from self._invented()
        yield from self._redelivered()
        yield from self._disordered()

    def acknowledged(self) -> list[Message]:
        return sorted(message for message, outcome in self.sent.items() if outcome == ANSWERED)

    def _deliveries(self) -> Iterator[tuple[Read, Message, str]]:
        return ((read, message, id) for read in self.reads for message, id in read.batch)

    def _lost(self) -> Iterator[str]:
        done = self.dead.union(*(ack.messages for ack in self.acks))
        return (f"{it} is lost" for it in self.acknowledged() if it not in done)

    def _invented(self) -> Iterator[str]:
        ids: dict[Message, str] = {}
        for _, message, id in self._deliveries():
            if message not in self.sent or self.sent[message] in NOT_APPLIED:
                yield f"{message} was refused, and yet delivered"
            if ids.setdefault(message, id) != id:
                yield f"{message} was added twice"

    def _redelivered(self) -> Iterator[str]:
        applied = [(ack.applied_by_ns, ack) for ack in self.acks if ack.applied_by_ns is not None]
        applied.sort(key=lambda pair: -pair[0])
        done_ns = {message: at_ns for at_ns, ack in applied for message in ack.messages}
        for read, message, _ in self._deliveries():
            if done_ns.get(message, read.started_ns) < read.started_ns:
                yield f"{message} was delivered after its acknowledgement"

    def _disordered(self) -> Iterator[str]:
        """A message may come only with, or after the end of, each earlier one of its key."""
        ended_ns = self._earliest_ends()
        open_by_key = defaultdict[str, list[Message]](list)
        for message in self.acknowledged():
            if message not in self.dead:
                open_by_key[message.key].append(message)
        for read in sorted(self.reads, key=lambda read: read.ended_ns):
            seen = set[Message]()
            for message, _ in read.batch:
                line = open_by_key[message.key]
                earlier = (it for it in line if it < message and it not in seen)
                if missed := [it for it in earlier if ended_ns[it] > read.ended_ns]:
                    yield f"{message} overtook {missed[0]}"
                seen.add(message)
            for key in {message.key for message in seen}:
                open_by_key[key] = [it for it in open_by_key[key] if ended_ns[it] > read.ended_ns]

    def _earliest_ends(self) -> dict[Message, float]:
        """A message may end once its `ACK` is sent, or its last delivery can have timed out."""
        ends = defaultdict[Message, float](lambda: float("inf"))
        for read, message, _ in sorted(self._deliveries(), key=lambda it: it[0].started_ns):
            ends[message] = read.started_ns + self.ack_wait_ms * 1e6
        for ack in self.acks:
            for message in ack.messages:
                ends[message] = min(ends[message], ack.started_ns)
        return ends
