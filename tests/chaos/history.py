"""What clients asked and were told, in the form that the checker reads."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rig.quorate import built_binary

ANSWERED = "answered"
TIMED_OUT = "timed out"
BROKEN = "connection broken"
NOT_APPLIED = ("MOVED", "TRYAGAIN", "CLUSTERDOWN", "NOSPACE", "EXECABORT")
UNKNOWN = ("UNCERTAIN", TIMED_OUT, BROKEN)

VERDICT_CHARACTERS = 200


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    # The checker's `Call`, or `None` for a command that only adds load.
    call: object
    # What routes it and names its history, if that is not its first argument.
    subject: str = ""
    # The commands before it, such as a transaction's before `EXEC`.
    lead_up: tuple[tuple[str, ...], ...] = ()

    @property
    def key(self) -> str:
        return self.subject or self.words[1]

    @property
    def is_read(self) -> bool:
        return self.call == "Get"

    @classmethod
    def get(cls, key: str) -> Self:
        return cls(("GET", key), "Get")

    def gist(self, replies: Sequence[Sequence[str]]) -> str:
        """The one reply that tells the outcome, from the parts of the reply to each request."""
        *earlier, last = replies
        if last[0].startswith("-EXECABORT"):
            return next((reply for reply, *_ in earlier if reply.startswith("-")), last[0])
        if self.call not in (None, "Pop"):
            assert len(set(last)) == 1, f"{self} found its keys unequal: {last}"
        return last[-1]


@dataclass(frozen=True)
class Operation:
    client: int
    node: str
    command: Command
    started_ns: int
    ended_ns: int
    # `ANSWERED`, or one of `NOT_APPLIED` or `UNKNOWN`.
    outcome: str
    reply: str = ""

    @property
    def is_acknowledged_write(self) -> bool:
        return self.outcome == ANSWERED and not self.command.is_read

    def to_json(self) -> str:
        outcome: object = "Unknown" if self.outcome in UNKNOWN else "NotApplied"
        if self.outcome == ANSWERED:
            outcome = {"Returned": {"at": self.ended_ns, "reply": _reply_to_json(self.reply)}}
        return json.dumps(
            {
                "client": self.client,
                "key": self.command.key,
                "call": self.command.call,
                "started": self.started_ns,
                "outcome": outcome,
                "node": self.node,
                "detail": self.outcome,
            }
        )


def outcome_of(reply: str) -> str:
    """No workload stores a value that looks like another kind of reply."""
    if not reply.startswith("-"):
        return ANSWERED
    code = reply[1:].partition(" ")[0]
    assert code in NOT_APPLIED + UNKNOWN, f"no client should get this error: {reply}"
    return code


def _reply_to_json(reply: str) -> object:
    if reply.startswith(":"):
        return {"Integer": int(reply[1:])}
    return {"+OK": "Ok", "$-1": "Nil", "*-1": "Nil"}.get(reply, {"Value": reply})


def save(operations: Iterable[Operation], path: Path) -> None:
    path.write_text("".join(f"{each.to_json()}\n" for each in operations if each.command.call))


def check(path: Path) -> None:
    """Demand that a saved history is linearizable."""
    checker = built_binary("quorate-checker", "QUORATE_CHECKER")
    with path.open() as lines:
        result = subprocess.run([checker], stdin=lines, capture_output=True, text=True)
    if result.returncode != 0:
        verdict = path.with_name("violation.txt")
        verdict.write_text(result.stderr)
        first, *rest = result.stderr.splitlines() or [f"the checker ended with {result.returncode}"]
        marked = [line[:VERDICT_CHARACTERS] for line in rest if line.startswith("=>")]
        raise AssertionError("\n".join([first, *marked, f"See {verdict}."]))
