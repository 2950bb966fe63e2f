"""Words the results as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

from bench import delays
from bench.memory import Data
from bench.speed import Speed
from bench.systems import QUORATE, Kind, System
from bench.workloads import Metric, Workload

Results = Mapping[Workload, Mapping[System, Speed]]


def speed_table(results: Results) -> str:
    header = ["Workload", "System", "Requests/s", "p50 ms", "p99 ms", "CPU µs/request", "Snapshots"]
    rows = [
        [
            workload.title if index == 0 else "",
            system.title,
            f"{speed.requests_per_s:,.0f}",
            f"{speed.p50_ms:.2f}",
            f"{speed.p99_ms:.2f}",
            f"{speed.cpu_us_per_request:.2f}",
            str(speed.snapshots) if system is QUORATE else "",
        ]
        for workload, speeds in results.items()
        for index, (system, speed) in enumerate(speeds.items())
    ]
    return table(header, rows)


def ratio_table(results: Results) -> str:
    """Quorate's figures over those of the peer that is better by that figure."""
    kinds = {Kind.DURABLE_PEER: "`always`", Kind.VOLATILE_PEER: "no persistence"}
    columns = [(kind, metric) for kind in kinds for metric in Metric]
    titles = [f"{metric.value}, to {kinds[kind]}" for kind, metric in columns]
    rows = []
    for workload, speeds in results.items():
        ratios = [_ratio(speeds, kind, metric) for kind, metric in columns]
        cells = ["" if ratio is None else f"{ratio:.2f}x" for ratio in ratios]
        rows.append([workload.title, *cells, *_verdict(workload, speeds)])
    return table(["Workload", *titles, "Target, to `always`", "Met"], rows)


def memory_table(results: Mapping[Data, Mapping[System, float]]) -> str:
    systems = list(next(iter(results.values())))
    rows = []
    for data, sizes in results.items():
        peers = [size for system, size in sizes.items() if system is not QUORATE]
        verdict = ["", "", ""]
        if QUORATE in sizes and peers:
            ratio = sizes[QUORATE] / min(peers)
            verdict = [f"{ratio:.2f}x", f"{data.target:g}x", yes_or_no(ratio <= data.target)]
        rows.append([data.title, *(f"{sizes[system]:.1f}" for system in systems), *verdict])
    return table(["Data", *(system.name for system in systems), "Ratio", "Target", "Met"], rows)


def delay_table(results: Mapping[str, Sequence[float]]) -> str:
    rows = [
        [kind, *(f"{ms:.1f}" for ms in worst), yes_or_no(max(worst) < delays.TARGET_MS)]
        for kind, worst in results.items()
    ]
    return table(["Type", *delays.PHASES, f"Under {delays.TARGET_MS} ms"], rows)


def _ratio(speeds: Mapping[System, Speed], kind: Kind, metric: Metric) -> float | None:
    peers = [speed for system, speed in speeds.items() if system.kind is kind]
    if not peers:
        return None
    if metric is Metric.THROUGHPUT:
        return speeds[QUORATE].requests_per_s / max(peer.requests_per_s for peer in peers)
    return speeds[QUORATE].cpu_us_per_request / min(peer.cpu_us_per_request for peer in peers)


def _verdict(workload: Workload, speeds: Mapping[System, Speed]) -> list[str]:
    target = workload.target
    if target is None:
        return ["", ""]
    bound = "at least" if target.metric is Metric.THROUGHPUT else "at most"
    goal = f"{target.metric.value} {bound} {target.ratio:g}x"
    ratio = _ratio(speeds, Kind.DURABLE_PEER, target.metric)
    if ratio is None:
        return [goal, "unknown: no such peer ran"]
    if target.needs_snapshots and speeds[QUORATE].snapshots == 0:
        return [goal, "unknown: too short for a snapshot"]
    return [goal, yes_or_no(target.is_met_by(ratio))]


def yes_or_no(met: bool) -> str:
    return "yes" if met else "**no**"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
