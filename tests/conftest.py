"""Options and reporting for all Python tests."""

from collections.abc import Generator
from pathlib import Path

import pytest

from rig.cluster import LOG_NAME
from rig.peers import REDIS, VALKEY
from rig.process import unwind_on_termination

LOG_TAIL_LINES = 40

pytest.register_assert_rewrite("e2e.lab")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--peer",
        choices=[REDIS, VALKEY],
        help="run only the tests that hold for any Redis Cluster, against this server",
    )


def pytest_configure() -> None:
    unwind_on_termination()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if config.getoption("--peer"):
        config.hook.pytest_deselected(items=[i for i in items if "cluster" not in i.fixturenames])
        items[:] = [item for item in items if "cluster" in item.fixturenames]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Function,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the end of each node's log with a failure."""
    report = yield
    if report.failed:
        for home in (item.funcargs or {}).values():
            for log in sorted(home.rglob(LOG_NAME)) if isinstance(home, Path) else []:
                lines = log.read_text(errors="replace").splitlines()
                report.sections.append((str(log), "\n".join(lines[-LOG_TAIL_LINES:])))
    return report
