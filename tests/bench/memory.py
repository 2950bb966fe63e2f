"""Measures how many resident bytes one copy of a small string takes."""

import logging
from pathlib import Path

from bench.systems import System, running, wait_quiet

KEY_BYTES = 16
VALUE_BYTES = 32
TARGET_BYTES = 65

log = logging.getLogger(__name__)


def measure_memory(system: System, key_count: int, parent: Path) -> float:
    """The growth of all the system's processes, for each key and copy."""
    with running(system.for_memory, parent) as cluster:
        wait_quiet(cluster)
        before = cluster.resident_bytes()
        # The letters keep a server from storing either as an integer.
        cluster.load(
            (b"k%0*d" % (KEY_BYTES - 1, number), b"v%0*d" % (VALUE_BYTES - 1, number))
            for number in range(key_count)
        )
        wait_quiet(cluster)
        growth = cluster.resident_bytes() - before
        if (stored := cluster.key_count()) != key_count:
            raise RuntimeError(f"{system.name} holds {stored} keys of {key_count}")
    bytes_per_copy = growth / (key_count * cluster.copies)
    log.info(f"memory  {system.name:14}{bytes_per_copy:.1f} bytes")
    return bytes_per_copy
