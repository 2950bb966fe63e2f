"""The benchmark runs from end to end, and judges targets rightly. No test asserts a speed."""

from pathlib import Path

import pytest

from bench.__main__ import main
from bench.report import ratio_table
from bench.speed import Speed
from bench.systems import SYSTEMS
from bench.workloads import WORKLOADS


def cells(table: str, first: str) -> list[list[str]]:
    """The other cells of the rows that begin with `first`."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    return [row[1:] for row in rows if row[:1] == [first]]


def test_a_brief_run_reports_speed_ratios_and_memory(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    options = "--systems quorate valkey-always --workloads get-pipelined memory --data hashes"
    main([*options.split(), "--rounds=1", "--duration=1", "--elements=50000", f"--dir={tmp_path}"])

    output = capsys.readouterr().out
    speed, ratios = cells(output, "`GET` that hits, 50 clients, pipeline 32")
    assert speed[0] == "Quorate"
    assert int(speed[1].replace(",", "")) > 0
    assert ratios[-1] in ("yes", "**no**")
    ((*_, verdict),) = cells(output, "Hashes of 5 short fields")
    assert verdict in ("yes", "**no**")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "quorate", "verdict"),
    [
        ("set-pipelined", Speed(400, 1, 1, 9, snapshots=3), "yes"),
        ("set-pipelined", Speed(399, 1, 1, 9, snapshots=3), "**no**"),
        ("set-pipelined", Speed(400, 1, 1, 9, snapshots=0), "unknown: too short for a snapshot"),
        ("get-pipelined", Speed(1, 1, 1, 2.9, snapshots=0), "yes"),
        ("get-pipelined", Speed(1, 1, 1, 3.1, snapshots=0), "**no**"),
    ],
)
def test_a_target_is_judged_against_the_durable_peer_that_is_better_by_its_metric(
    name: str, quorate: Speed, verdict: str
) -> None:
    (workload,) = (workload for workload in WORKLOADS if workload.name == name)
    fastest, thriftiest = Speed(200, 1, 1, 8, 0), Speed(100, 1, 1, 5, 0)
    volatile = Speed(900, 1, 1, 1, 0)
    speeds = dict(zip(SYSTEMS, [quorate, fastest, thriftiest, volatile, volatile], strict=True))

    (row,) = cells(ratio_table({workload: speeds}), workload.title)
    assert row[-1] == verdict
