"""Redis Cluster and Valkey Cluster, to compare Quorate with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rig.cluster import SLOT_COUNT, Cluster, Node
from rig.hosts import LOOPBACK, Host, free_ports

REDIS = "redis-server"
VALKEY = "valkey-server"

# Gossip runs this fast only until the cluster has formed.
FORMING_PING_INTERVAL_MS = 100

NO_PERSISTENCE = {"save": "", "appendonly": "no"}
FSYNC_ALWAYS = {"save": "", "appendonly": "yes", "appendfsync": "always"}


class PeerNode(Node):
    def __init__(
        self, home: Path, host: Host, port: int, program: str, settings: Mapping[str, str]
    ) -> None:
        super().__init__(home, host, port)
        self._program = program
        self._settings = {
            "bind": host.ip,
            "port": str(port),
            "cluster-enabled": "yes",
            "cluster-announce-ip": host.ip,
            "repl-diskless-sync-delay": "0",
            **settings,
        }

    def command(self) -> list[str]:
        flags = [word for key, value in self._settings.items() for word in (f"--{key}", value)]
        return [self._program, *flags]


class PeerCluster(Cluster[PeerNode]):
    """One shard for each host: its primary runs there, and its replicas on the next hosts."""

    def __init__(
        self,
        home: Path,
        program: str,
        settings: Mapping[str, str],
        hosts: Sequence[Host] = (LOOPBACK,) * 3,
        copies: int = 3,
    ) -> None:
        def node(host_index: int) -> PeerNode:
            (port,) = free_ports(1)
            host = hosts[host_index % len(hosts)]
            return PeerNode(home / f"node-{port}", host, port, program, settings)

        self.shards = [[node(i + copy) for copy in range(copies)] for i in range(len(hosts))]
        super().__init__((node for shard in self.shards for node in shard), copies)

    def start(self) -> None:
        """Form the cluster. This works once: afterwards, start single nodes."""
        for node in self.nodes:
            node.start()
        for epoch, node in enumerate(self.nodes, start=1):
            node.wait_until("answers", lambda node: node.call("PING"))
            node.call("CLUSTER", "SET-CONFIG-EPOCH", epoch)
            node.call("CONFIG", "SET", "cluster-ping-interval", FORMING_PING_INTERVAL_MS)
        for index, (primary, *_) in enumerate(self.shards):
            first, end = (SLOT_COUNT * i // len(self.shards) for i in (index, index + 1))
            primary.call("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        # Introducing every pair is quicker than gossip.
        for index, node in enumerate(self.nodes):
            for other in self.nodes[:index]:
                node.call("CLUSTER", "MEET", other.host.ip, other.port)
        for primary, *replicas in self.shards:
            for replica in replicas:
                _replicate(replica, primary)
        for primary, *_ in self.shards:
            primary.wait_until("has its replicas", self._has_replicas)
        for node in self.nodes:
            node.wait_until("sees the whole cluster", self._sees_all)
        for node in self.nodes:
            node.call("CONFIG", "SET", "cluster-ping-interval", 0)

    def _sees_all(self, node: PeerNode) -> bool:
        primaries = node.call("CLUSTER", "NODES").count("master")
        return primaries == len(self.shards) and "cluster_state:ok" in node.call("CLUSTER", "INFO")

    def _has_replicas(self, primary: PeerNode) -> bool:
        online: int = primary.call("INFO", "replication").count("state=online")
        return online == self.copies - 1


def _replicate(replica: PeerNode, primary: PeerNode) -> None:
    name = primary.call("CLUSTER", "MYID")
    replica.wait_until("replicates", lambda node: node.call("CLUSTER", "REPLICATE", name))
