"""Fixtures that start clusters, and always stop them."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.lab import Lab
from rig.cluster import Cluster, Node
from rig.peers import NO_PERSISTENCE, VALKEY, PeerCluster
from rig.quorate import QuorateCluster, QuorateNode


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[Lab]:
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def three(lab: Lab) -> QuorateCluster:
    """A running cluster of three nodes, for this test alone to break."""
    return lab.start(3)


@pytest.fixture
def node(lab: Lab) -> QuorateNode:
    """A node that is not yet started, and has no flags but its directory and address."""
    return lab.node()


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def shared_quorate(shared_home: Path) -> Iterator[QuorateCluster]:
    """A running cluster of three nodes, for the tests of a module that break nothing."""
    with Lab(shared_home) as lab:
        yield lab.start(3)


@pytest.fixture(scope="session")
def shared_peer(shared_home: Path, pytestconfig: pytest.Config) -> Iterator[PeerCluster]:
    program = pytestconfig.getoption("--peer")
    # Without this, Valkey's INFO names some fields differently from Redis's.
    compatibility = {"extended-redis-compatibility": "yes"} if program == VALKEY else {}
    with PeerCluster(shared_home, program, NO_PERSISTENCE | compatibility, copies=1) as peer:
        peer.start()
        yield peer


@pytest.fixture
def cluster(request: pytest.FixtureRequest, shared_home: Path) -> Cluster[Node]:
    """An empty, shared cluster of three nodes: Quorate's, or that of the server in `--peer`."""
    name = "shared_peer" if request.config.getoption("--peer") else "shared_quorate"
    shared: Cluster[Node] = request.getfixturevalue(name)
    shared.flush()
    return shared
