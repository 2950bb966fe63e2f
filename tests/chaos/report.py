"""An experiment's figures, as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.report import table, yes_or_no


@dataclass
class Report:
    introduction: str
    header: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)
    has_miss: bool = False

    def add(self, *cells: str | int, met: bool | None = None) -> None:
        """`met` is `None` for a figure without a target."""
        texts = [f"{cell:,}" if isinstance(cell, int) else cell for cell in cells]
        self.rows.append([*texts, "" if met is None else yes_or_no(met)])
        self.has_miss |= met is False

    def __str__(self) -> str:
        has_targets = any(row[-1] for row in self.rows)
        header = [*self.header, "Met"] if has_targets else self.header
        return f"{self.introduction}\n\n{table(header, [row[: len(header)] for row in self.rows])}"
