"""Where nodes run, and on which ports."""

import itertools
import random
import socket
from dataclasses import dataclass

ADMIN_OFFSET = 1000
STANDALONE_OFFSET = 2000
PEER_OFFSET = 10000

# With every offset added, these stay apart from each other and below the ephemeral ports.
CLIENT_PORTS = range(11000, 12000)

_next_index = itertools.count(random.randrange(len(CLIENT_PORTS)))


@dataclass(frozen=True)
class Host:
    """An address, and the words that run a command there, such as `ip netns exec NAME`."""

    ip: str
    command_prefix: tuple[str, ...] = ()


LOOPBACK = Host("127.0.0.1")


def free_ports(count: int) -> list[int]:
    """Consecutive client ports that are free, as are the ports that a node derives from them."""
    for _ in CLIENT_PORTS:
        ports = [CLIENT_PORTS[next(_next_index) % len(CLIENT_PORTS)] for _ in range(count)]
        offsets = (0, ADMIN_OFFSET, STANDALONE_OFFSET, PEER_OFFSET)
        if ports == sorted(ports) and all(_is_free(p + o) for p in ports for o in offsets):
            return ports
    raise RuntimeError(f"no {count} consecutive ports are free in {CLIENT_PORTS}")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK.ip, port)).close()
    except OSError:
        return False
    return True
