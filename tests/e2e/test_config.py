"""Config files, and the examples in `cluster-configs`."""

import codecs
import re
import tomllib
from pathlib import Path
from secrets import token_hex

import pytest

from e2e.lab import Lab, assert_serves
from rig.hosts import ADMIN_OFFSET, PEER_OFFSET, Host, free_ports
from rig.quorate import REPOSITORY, QuorateCluster, QuorateNode, quorate_binary

EXAMPLES = sorted((REPOSITORY / "cluster-configs").iterdir())


def start_from(node: QuorateNode, config: bytes, *flags: str) -> None:
    node.config_file.write_bytes(config)
    node.start([quorate_binary(), "serve", "--config", str(node.config_file), *flags])


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_starts(lab: Lab, example: Path) -> None:
    """Each address becomes a free port, and each host of its own becomes a loopback address."""
    files = sorted(example.glob("*.toml")) if example.is_dir() else [example]
    texts = [file.read_text() for file in files]
    addresses = [tomllib.loads(text)["listen"] for text in texts]
    nodes = {
        address: lab.node(Host(re.sub(r"^.*\.(\d+):\d+$", r"127.0.0.\1", address)))
        for address in addresses
    }
    password, secret = token_hex(), token_hex()

    for text, node in zip(texts, nodes.values(), strict=True):
        if "QUORATE_PASSWORD" in texts[0]:
            node.set_secrets(password, secret)
        for address, stand_in in nodes.items():
            text = text.replace(f'"{address}"', f'"{stand_in.address}"')
        start_from(node, text.encode(), "--dir", str(node.dir))

    cluster = QuorateCluster(list(nodes.values()))
    cluster.wait_ready()
    assert len(cluster.nodes[0].topology()["nodes"]) == len(files)
    assert_serves(cluster)


@pytest.mark.parametrize(
    ("start", "newline"),
    [(codecs.BOM_UTF8, "\n"), (b"", "\r\n"), (codecs.BOM_UTF8, "\r\n")],
    ids=["BOM", "CRLF", "both"],
)
def test_a_config_from_windows(node: QuorateNode, start: bytes, newline: str) -> None:
    lines = [f'listen = "{node.address}"', "# A comment.", f'dir = "{node.dir}"', "groups = 2", ""]
    start_from(node, start + newline.join(lines).encode())
    node.wait_ready()
    assert len(node.slot_groups()) == 2
    assert (node.dir / "node").is_file()


def test_flags_override_the_file(node: QuorateNode) -> None:
    (unused_port,) = free_ports(1)
    unused_dir = node.home / "unused"
    node.settings = {"dir": str(unused_dir), "listen": f"127.0.0.1:{unused_port}", "groups": 2}
    node.flags += ["--groups", "3"]
    node.start()
    node.wait_ready()
    assert len(node.slot_groups()) == 3
    assert not unused_dir.exists()


def test_each_port_can_be_set_and_advertised_under_a_name(node: QuorateNode) -> None:
    (base,) = free_ports(1)
    node.admin_port, peer_port = base + ADMIN_OFFSET, base + PEER_OFFSET
    node.settings = {
        "advertise": f"localhost:{node.port}",
        "admin_listen": f"127.0.0.1:{node.admin_port}",
        "admin_advertise": f"localhost:{node.admin_port}",
        "peer_listen": f"127.0.0.1:{peer_port}",
        "peer_advertise": f"localhost:{peer_port}",
    }
    node.start()
    node.wait_ready()

    (member,) = node.topology()["nodes"]
    for prefix in ("", "admin_", "peer_"):
        assert member[f"{prefix}address"] == node.settings[f"{prefix}advertise"]
    assert node.call("CLUSTER", "SLOTS")[0][2][:2] == ["localhost", node.port]
