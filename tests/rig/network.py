"""Hosts in network namespaces on one bridge, and partitions between them.

The namespaces have no names. Only descriptors and processes hold them, and those processes die
with this one, so runs cannot collide and even `kill -9` leaves nothing behind.
"""

import ctypes
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from rig.hosts import Host

CLONE_NEWNET = 0x40000000
SUBNET = "10.77.0"
HUB_MAC = "02:00:00:00:00:01"
CLIENTS = Host(f"{SUBNET}.254")

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Cut:
    """Drops the packets from one host to another: all of them, or those to one port."""

    source: Host
    target: Host
    port: int | None = None

    def rule(self) -> str:
        port = f"tcp dport {self.port}" if self.port else ""
        return f"ip saddr {self.source.ip} ip daddr {self.target.ip} {port} drop"


def between(these: Iterable[Host], those: Sequence[Host]) -> list[Cut]:
    return [cut for a in these for b in those for cut in (Cut(a, b), Cut(b, a))]


@dataclass(frozen=True)
class Network:
    hosts: Sequence[Host]

    def around(self, host: Host, *, from_clients: bool) -> list[Cut]:
        peers = [other for other in self.hosts if other != host]
        return between([host], [*peers, CLIENTS] if from_clients else peers)

    @contextmanager
    def partition(self, cuts: Iterable[Cut]) -> Iterator[None]:
        """All cuts begin at one instant, and end at one. A sender gets no error, only silence."""
        rules = "\n".join(cut.rule() for cut in cuts)
        chains = "\n".join(
            f"chain {hook} {{ type filter hook {hook} priority 0;\n{rules}\n}}"
            for hook in ("input", "forward", "output")
        )
        _run(["nft", "-f", "-"], f"table bridge partition {{\n{chains}\n}}\n")
        try:
            yield
        finally:
            _run(["nft", "delete table bridge partition"])


@contextmanager
def private_network(size: int) -> Iterator[Network]:
    """Move this thread, and the threads and processes that it starts, to the address `CLIENTS`."""
    with ExitStack() as stack:

        def current_namespace() -> int:
            descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            stack.callback(os.close, descriptor)
            return descriptor

        def new_namespace() -> int:
            _demand(_libc.unshare(CLONE_NEWNET), "cannot make a network namespace without root")
            return current_namespace()

        original = current_namespace()
        namespaces = [new_namespace() for _ in range(size + 1)]
        stack.callback(lambda: _demand(_libc.setns(original, CLONE_NEWNET), "cannot return"))
        _ip(CLIENTS, f"link add hub address {HUB_MAC} type bridge", *_bring_up("hub", CLIENTS))
        yield Network([_plug_in(n, held) for n, held in enumerate(namespaces[:-1], start=1)])


def _plug_in(number: int, namespace: int) -> Host:
    path = f"/proc/{os.getpid()}/fd/{namespace}"
    host = Host(f"{SUBNET}.{number}", ("nsenter", f"--net={path}", "setpriv", "--pdeathsig=KILL"))
    _ip(
        CLIENTS,
        f"link add port{number} type veth peer name eth0 netns {path}",
        f"link set port{number} master hub up",
    )
    _ip(host, *_bring_up("eth0", host))
    return host


def _bring_up(device: str, host: Host) -> list[str]:
    return [f"address add {host.ip}/24 dev {device}", f"link set {device} up", "link set lo up"]


def _ip(host: Host, *commands: str) -> None:
    _run([*host.command_prefix, "ip", "-batch", "-"], "\n".join(commands) + "\n")


def _run(command: Sequence[str], script: str = "") -> None:
    subprocess.run(command, input=script, text=True, check=True)


def _demand(status: int, failure: str) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), failure)
