"""A long stream of entries that do not compress, each of which can be told from all others."""

import random

from rig.cluster import Node
from rig.wire import encode

BATCH_BYTES = 1_000_000
# A prime that is far above the size of a block, so that no block holds the same bytes twice.
NOISE_BYTES = 16_000_057


class Backlog:
    """Its entries have the ids `1-0`, `2-0` and so on."""

    def __init__(self, key: str, entry_bytes: int) -> None:
        self.key = key
        self.entry_bytes = entry_bytes
        self.length = 0
        self._batch = max(1, BATCH_BYTES // entry_bytes)
        self._noise = random.randbytes(NOISE_BYTES + entry_bytes)

    def value(self, number: int) -> bytes:
        start = number * self.entry_bytes % NOISE_BYTES
        return self._noise[start : start + self.entry_bytes]

    def grow(self, leader: Node, size_bytes: int) -> None:
        numbers = range(self.length + 1, self.length + 1 + size_bytes // self.entry_bytes)
        with leader.wire() as wire:
            for start in range(0, len(numbers), self._batch):
                batch = numbers[start : start + self._batch]
                requests = [encode("XADD", self.key, f"{n}-0", "v", self.value(n)) for n in batch]
                # A bare pipeline would wait for a commit after every few entries.
                wire.send(b"".join([encode("MULTI"), *requests, encode("EXEC")]))
                *_, header = [wire.reply() for _ in range(len(batch) + 2)]
                assert header == b"*%d" % len(batch), f"{leader} answered {header!r}"
                for number in batch:
                    reply = wire.reply()
                    assert reply == b"%d-0" % number, f"{leader} answered {reply!r}"
                    self.length = number

    def check(self, leader: Node, first: int = 1, page: int | None = None) -> None:
        """Read it from `first` on, in pages of that many entries, and demand every byte."""
        page = page or self._batch
        with leader.wire() as wire:
            for start in range(first, self.length + 1, page):
                numbers = range(start, min(start + page, self.length + 1))
                header = wire.call("XRANGE", self.key, f"{start}-0", "+", "COUNT", str(page))
                assert header == b"*%d" % len(numbers), f"{leader} answered {header!r}"
                for number in numbers:
                    expected = [b"*2", b"%d-0" % number, b"*2", b"v", self.value(number)]
                    assert [wire.reply() for _ in expected] == expected, f"entry {number} differs"
