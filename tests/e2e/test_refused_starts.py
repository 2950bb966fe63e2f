"""A start that cannot work says why in one line, and changes nothing."""

import socket
from secrets import token_hex

import pytest

from e2e.lab import Lab, refused_start
from rig.hosts import ADMIN_OFFSET, PEER_OFFSET
from rig.quorate import QuorateCluster, QuorateNode


@pytest.fixture
def used(node: QuorateNode) -> QuorateNode:
    """A stopped cluster of one node, which holds one key."""
    node.start()
    node.wait_ready()
    node.call("SET", "colour", "red")
    assert node.terminate() == 0
    return node


def assert_still_starts(used: QuorateNode) -> None:
    used.start()
    used.wait_ready()
    assert used.call("GET", "colour") == "red"


@pytest.mark.parametrize("offset", [0, ADMIN_OFFSET, PEER_OFFSET], ids=["client", "admin", "peer"])
def test_a_port_in_use(node: QuorateNode, offset: int) -> None:
    port = node.port + offset
    with socket.create_server((node.host.ip, port)):
        line = refused_start(node)
    assert "in use" in line
    assert str(port) in line


def test_a_port_in_use_at_a_restart(used: QuorateNode) -> None:
    with socket.create_server((used.host.ip, used.port)):
        assert "in use" in refused_start(used)
    assert_still_starts(used)


def test_a_directory_in_use(lab: Lab) -> None:
    (owner,), intruder = lab.start(1).nodes, lab.node()
    intruder.dir = owner.dir
    owner.process.pause()
    line = refused_start(intruder)
    owner.process.resume()

    assert "in use" in line
    assert str(owner.dir) in line
    owner.wait_ready()
    assert owner.call("SET", "colour", "red") == "OK"


def test_joining_with_the_directory_of_another_cluster(lab: Lab, used: QuorateNode) -> None:
    used.flags = ["--join", lab.start(1).nodes[0].address]
    assert "another cluster" in refused_start(used)
    used.flags = []
    assert_still_starts(used)


def test_a_member_given_the_directory_of_another_cluster(
    three: QuorateCluster, used: QuorateNode
) -> None:
    member = three.nodes[0]
    member.kill()
    member.dir = used.dir
    assert "another cluster" in refused_start(member)
    assert_still_starts(used)


def test_an_unknown_format_version(used: QuorateNode) -> None:
    magic = b"QUORATE\0"
    file = used.dir / "node"
    original = file.read_bytes()
    assert original.startswith(magic)
    file.write_bytes(magic + (999).to_bytes(4, "little") + original[len(magic) + 4 :])

    line = refused_start(used)
    assert "format version" in line
    assert "999" in line
    file.write_bytes(original)
    assert_still_starts(used)


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ('lisen = "127.0.0.1:7000"', "lisen", "unknown"),
        ('groups = "three"', "groups", "three"),
        ("groups = 0", "groups", "1"),
        ('reads = "stale"', "reads", "quorum"),
        ('log_budget = "plenty"', "log_budget", "plenty"),
        ('log_budget = "1 KiB"', "log_budget", "MiB"),
        ('admin_listen = "127.0.0.1"', "admin_listen", "port"),
    ],
)
def test_a_bad_config_names_file_key_and_cause(
    node: QuorateNode, text: str, key: str, cause: str
) -> None:
    node.config_file.write_text(f"# A comment.\n{text}\n")
    node.flags += ["--config", node.config_file.name]
    line = refused_start(node)
    assert node.config_file.name in line
    assert key in line
    assert cause.lower() in line.lower()


@pytest.mark.parametrize("content", [None, b"groups = = 3", b"\xff\xfe\x00"])
def test_a_config_that_is_missing_or_not_toml(node: QuorateNode, content: bytes | None) -> None:
    if content is not None:
        node.config_file.write_bytes(content)
    node.flags += ["--config", node.config_file.name]
    assert node.config_file.name in refused_start(node)


def test_a_wildcard_address_with_none_to_advertise(node: QuorateNode) -> None:
    node.listen = f"0.0.0.0:{node.port}"
    node.set_secrets(token_hex(), token_hex())
    assert "advertise" in refused_start(node)


def test_a_secret_of_the_wrong_type_is_not_repeated(node: QuorateNode) -> None:
    node.settings["password"] = 918273645
    line = refused_start(node)
    assert "password" in line
    assert "918273645" not in line
