"""Quorate's nodes and clusters, and its admin API."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

import tomli_w

from rig.cluster import Cluster, Node
from rig.hosts import ADMIN_OFFSET, LOOPBACK, Host, free_ports
from rig.wait import wait_until
from rig.wire import TIMEOUT_S

REPOSITORY = Path(__file__).resolve().parents[2]
TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
CATALOG = 0
DEFAULT_REPLICAS = 3


def built_binary(package: str, variable: str) -> str:
    path = Path(os.environ.get(variable, TARGET / "debug" / package)).resolve()
    assert path.is_file(), f"{path} is missing: run `cargo build -p {package}`, or set {variable}"
    return str(path)


def quorate_binary() -> str:
    return built_binary("quorate", "QUORATE_BIN")


def bearer(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


class QuorateNode(Node):
    """Changes to `flags`, to `settings` (its config file) and to `environment` apply at a start."""

    def __init__(self, home: Path, host: Host, port: int) -> None:
        super().__init__(home, host, port)
        self.dir = home / "data"
        self.listen = self.address
        self.config_file = home / "quorate.toml"
        self.admin_port = port + ADMIN_OFFSET
        self.flags: list[str] = []
        self.settings: dict[str, Any] = {}

    @classmethod
    def on_free_port(cls, parent: Path, host: Host = LOOPBACK) -> Self:
        (port,) = free_ports(1)
        return cls(parent / f"node-{port}", host, port)

    def command(self) -> list[str]:
        command = [quorate_binary(), "serve", "--dir", str(self.dir), "--listen", self.listen]
        if self.settings:
            self.config_file.write_text(tomli_w.dumps(self.settings))
            command += ["--config", str(self.config_file)]
        return command + self.flags

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self.dir)

    def set_secrets(self, password: str, cluster_secret: str) -> None:
        self.password = password
        self.environment |= {"QUORATE_PASSWORD": password, "QUORATE_CLUSTER_SECRET": cluster_secret}

    def http(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        with closing(HTTPConnection(self.host.ip, self.admin_port, TIMEOUT_S)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def http_get(self, path: str, token: str | None = None) -> tuple[int, bytes]:
        return self.http("GET", path, None, bearer(token))

    def admin_call(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        """The status and the JSON of the answer, be it a refusal or not."""
        headers = bearer(self.password) | {"Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        status, answer = self.http(method, path, data, headers)
        return status, json.loads(answer)

    def admin(self, path: str, method: str = "GET", body: Any = None) -> Any:
        status, answer = self.admin_call(method, path, body)
        if status not in (HTTPStatus.OK, HTTPStatus.ACCEPTED):
            raise HTTPException(f"{self} answered {method} {path} with {status}: {answer}")
        return answer

    def admin_post(self, path: str, **body: Any) -> Any:
        return self.admin(path, "POST", body)

    def wait_done(self, operation: Any, timeout_s: float = 60) -> Any:
        """Wait until an operation that the API returned has ended, and demand that it is done."""

        def ended() -> Any:
            latest = self.admin(f"/v1/operations/{operation['id']}")
            return latest["state"] != "running" and latest

        latest = wait_until(f"operation {operation['id']} has ended", ended, timeout_s)
        assert latest["state"] == "done", latest
        return latest

    def operate(self, path: str, method: str = "POST") -> Any:
        """Start an operation that needs no options, and wait until it is done."""
        return self.wait_done(self.admin(path, method, {} if method == "POST" else None))

    @property
    def admin_url(self) -> str:
        return f"http://{self.host.ip}:{self.admin_port}"

    def status(self) -> Any:
        return self.admin("/v1/node")

    def topology(self) -> Any:
        return self.admin("/v1/cluster")

    def slot_groups(self) -> list[Any]:
        return [group for group in self.topology()["groups"] if group["id"] != CATALOG]

    def replicas(self) -> list[Any]:
        """This node's replicas of slot groups."""
        return [replica for replica in self.status()["replicas"] if replica["group"] != CATALOG]

    def led_groups(self) -> list[int]:
        return [replica["group"] for replica in self.replicas() if replica["leading"]]

    def is_healthy(self) -> bool:
        return self.http_get("/healthz")[0] == HTTPStatus.OK

    def is_ready(self) -> bool:
        return self.http_get("/readyz")[0] == HTTPStatus.OK

    def wait_healthy(self) -> None:
        self.wait_until("is healthy", QuorateNode.is_healthy)

    def wait_ready(self) -> None:
        self.wait_until("is ready", QuorateNode.is_ready)


class QuorateCluster(Cluster[QuorateNode]):
    def __init__(self, nodes: Sequence[QuorateNode], copies: int = DEFAULT_REPLICAS) -> None:
        super().__init__(nodes, min(copies, len(nodes)))

    @classmethod
    def plan(
        cls,
        home: Path,
        hosts: Sequence[Host] = (LOOPBACK,) * 3,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """One founding node for each host, not yet started."""
        settings = settings or {}
        nodes = [QuorateNode.on_free_port(home, host) for host in hosts]
        for node in nodes:
            node.settings |= settings
            node.password = settings.get("password")
            if len(nodes) > 1:
                node.flags += ["--bootstrap", ",".join(founder.address for founder in nodes)]
        return cls(nodes, settings.get("replicas", DEFAULT_REPLICAS))

    def start(self) -> None:
        """Start every node that is not running, and wait until the leaders are balanced."""
        for node in self.nodes:
            if not node.running:
                node.start()
        for node in self.nodes:
            node.wait_ready()
        self.wait_balanced()

    def wait_ready(self) -> None:
        """Wait until the running nodes are ready, and agree on who leads."""
        for node in self.running_nodes():
            node.wait_ready()
        wait_until("the nodes agree on the leaders", self._agreed_leaders)

    def wait_balanced(self) -> None:
        """Wait until no node with replicas leads two groups more than another."""

        def balanced() -> bool:
            led = Counter(self._agreed_leaders().values())
            counts = [led[node.status()["id"]] for node in self.running_nodes() if node.replicas()]
            return bool(led) and max(counts) - min(counts) <= 1

        wait_until("the leaders are balanced", balanced)

    def wait_converged(self) -> None:
        """Wait until the replicas of each group have applied as much, and demand equal digests."""

        def digests_at_rest() -> set[tuple[int, int, str]] | None:
            digests = {
                (entry["group"], entry["applied"], entry["digest"])
                for node in self.running_nodes()
                for entry in node.admin("/v1/node/digests")
            }
            positions = {(group, applied) for group, applied, _ in digests}
            return digests if len(positions) == len(dict(positions)) else None

        digests = wait_until("the replicas have applied the same entries", digests_at_rest)
        groups = {group for group, _, _ in digests}
        assert len(digests) == len(groups), f"replicas differ: {sorted(digests)}"

    def snapshots_taken(self) -> int:
        return sum(node.status()["snapshots"] for node in self.running_nodes())

    def _agreed_leaders(self) -> dict[int, int]:
        """The leader of each slot group, or nothing unless all nodes name those that do lead."""
        nodes = self.running_nodes()
        actual = {group: node.status()["id"] for node in nodes for group in node.led_groups()}
        views = [{group["id"]: group["leader"] for group in node.slot_groups()} for node in nodes]
        return actual if all(view == actual for view in views) else {}
