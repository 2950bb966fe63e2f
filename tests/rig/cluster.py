"""What the nodes and clusters of Quorate, Redis and Valkey have in common."""

import itertools
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from redis import Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, ClusterPipeline
from redis.crc import key_slot
from redis.retry import Retry

from rig.hosts import Host
from rig.process import Process
from rig.wait import wait_until
from rig.wire import TIMEOUT_S, Wire, encode

SLOT_COUNT = 16384
LOG_NAME = "output.log"
LOAD_BATCH_KEYS = 3000


def no_retry() -> Retry:
    return Retry(NoBackoff(), 0)


class Node(ABC):
    """One server process. Its files live under `home`, and outlast a restart."""

    def __init__(self, home: Path, host: Host, port: int) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.host = host
        self.port = port
        self.address = f"{host.ip}:{port}"
        self.log = home / LOG_NAME
        self.environment: dict[str, str] = {}
        self.password: str | None = None
        self._process: Process | None = None

    def __repr__(self) -> str:
        return f"node {self.address}"

    @abstractmethod
    def command(self) -> list[str]:
        """The command line that `start` runs by default."""

    @property
    def process(self) -> Process:
        assert self._process, f"{self} was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def start(self, command: Sequence[str] | None = None) -> None:
        assert not self.running, f"{self} is already running"
        words = [*self.host.command_prefix, *(command or self.command())]
        self._process = Process(words, self.log, self.environment)

    def wait_until(self, what: str, condition: Callable[[Self], object]) -> None:
        """Wait for a condition on this node, but fail at once if the node exits."""

        def check() -> object:
            assert self.running, f"{self} has exited:\n{self.process.output()[-2000:]}"
            return condition(self)

        wait_until(f"{self} {what}", check)

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def terminate(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.process.signal(signal.SIGTERM)
        return self.process.wait()

    def client(self) -> Redis:
        """A client of this node alone, which speaks RESP2, gives text and never retries."""
        return Redis(
            self.host.ip,
            self.port,
            password=self.password,
            socket_timeout=TIMEOUT_S,
            retry=no_retry(),
            protocol=2,
            decode_responses=True,
        )

    def call(self, *words: str | int) -> Any:
        """Run one command on a connection of its own, and return the reply unconverted."""
        with self.client() as client:
            client.response_callbacks.clear()
            return client.execute_command(*words)

    def info(self) -> Any:
        with self.client() as client:
            return client.info()

    def wire(self, timeout_s: float = TIMEOUT_S) -> Wire:
        return Wire(self.host.ip, self.port, timeout_s)

    def redis_cli(self, *arguments: str) -> str:
        """Run `redis-cli` against this node, demand success, and return what it printed."""
        command = ["redis-cli", "-h", self.host.ip, "-p", str(self.port), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


N = TypeVar("N", bound=Node, covariant=True)


class Cluster(ABC, Generic[N]):
    """Leaving its `with` block kills every node."""

    def __init__(self, nodes: Iterable[N], copies: int) -> None:
        self.nodes = list(nodes)
        self.copies = copies

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @abstractmethod
    def start(self) -> None:
        """Start the nodes, and wait until the cluster is at its best."""

    def kill(self) -> None:
        """`kill -9` all nodes at once."""
        for node in self.running_nodes():
            node.process.signal(signal.SIGKILL)
        for node in self.nodes:
            node.kill()

    def running_nodes(self) -> list[N]:
        return [node for node in self.nodes if node.running]

    def others(self, node: Node) -> list[N]:
        return [other for other in self.nodes if other is not node]

    def client(self, **options: Any) -> RedisCluster:
        """redis-py's cluster client, on its default settings."""
        seeds = [
            ClusterNode(node.host.ip, node.port)  # type: ignore[no-untyped-call]
            for node in self.running_nodes() or self.nodes
        ]
        defaults: dict[str, Any] = {"password": self.nodes[0].password}
        return RedisCluster(startup_nodes=seeds, **(defaults | options))

    @contextmanager
    def pipeline(self, **options: Any) -> Iterator[ClusterPipeline]:
        with self.client(**options) as client:
            yield client.pipeline()

    def slot_leaders(self) -> list[N]:
        """The node that serves each slot, according to `CLUSTER SLOTS`."""
        by_address = {node.address: node for node in self.nodes}
        ranges = sorted(self.running_nodes()[0].call("CLUSTER", "SLOTS"))
        leaders: list[N] = []
        for first, last, (ip, port, *_), *_ in ranges:
            assert first == len(leaders), f"slots overlap or are missing: {ranges}"
            leaders += [by_address[f"{ip}:{port}"]] * (last - first + 1)
        assert len(leaders) == SLOT_COUNT, f"slots are missing: {ranges}"
        return leaders

    def leaders(self) -> list[N]:
        return list(dict.fromkeys(self.slot_leaders()))

    def leader_of(self, key: str) -> N:
        return self.slot_leaders()[slot_of(key)]

    def keys_led_by(self, node: Node, count: int) -> list[str]:
        leaders = self.slot_leaders()
        assert node in leaders, f"{node} leads no slot"
        keys = (f"key:{number}" for number in itertools.count())
        return list(itertools.islice((k for k in keys if leaders[slot_of(k)] is node), count))

    def key_led_by(self, node: Node) -> str:
        return self.keys_led_by(node, 1)[0]

    def key_count(self) -> int:
        return sum(node.call("DBSIZE") for node in self.leaders())

    def flush(self) -> None:
        for node in self.leaders():
            node.call("FLUSHALL")

    def load(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        """Set many keys, far faster than redis-py. The leaders must not change meanwhile."""
        self.run_all(((b"SET", key, value) for key, value in pairs), b"+OK")

    def run_all(self, commands: Iterable[Sequence[bytes]], expected: bytes | None) -> None:
        """Pipeline commands whose first argument is their key. Demand `expected`, or no error."""
        leaders = self.slot_leaders()
        remaining = iter(commands)
        with ExitStack() as stack:
            wires = {node: stack.enter_context(node.wire()) for node in set(leaders)}
            while batch := list(itertools.islice(remaining, LOAD_BATCH_KEYS)):
                requests: Mapping[N, list[bytes]] = {node: [] for node in wires}
                for words in batch:
                    requests[leaders[key_slot(words[1])]].append(encode(*words))
                for node, wire in wires.items():
                    wire.send(b"".join(requests[node]))
                for node, wire in wires.items():
                    for _ in requests[node]:
                        reply = wire.reply()
                        is_right = reply == expected if expected else not reply.startswith(b"-")
                        assert is_right, f"{node} answered {reply!r}"

    def write(self, values: Mapping[str, bytes]) -> None:
        with self.pipeline() as pipeline:
            for key, value in values.items():
                pipeline.set(key, value)
            assert pipeline.execute() == [True] * len(values)

    def read(self, keys: Collection[str]) -> dict[str, bytes | None]:
        with self.pipeline() as pipeline:
            for key in keys:
                pipeline.get(key)
            return dict(zip(keys, pipeline.execute(), strict=True))

    def cpu_seconds(self) -> float:
        return sum(node.process.cpu_seconds() for node in self.running_nodes())

    def resident_bytes(self) -> int:
        return sum(node.process.resident_bytes() for node in self.running_nodes())


def slot_of(key: str) -> int:
    return key_slot(key.encode())
