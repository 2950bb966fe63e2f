"""The checks on queues find each kind of violation, and allow what a correct queue may do."""

import pytest

from chaos.history import ANSWERED
from chaos.ledger import Ack, Ledger, Message, Read

STEP_NS = 1_000_000


def ledger_of(story: str) -> Ledger:
    """Each step takes a millisecond, and names messages by number. A quote marks a second id."""
    ledger = Ledger(ack_wait_ms=3)
    for index, (verb, *words) in enumerate(step.split() for step in story.split(";")):
        start, end = index * STEP_NS, (index + 1) * STEP_NS - 1
        messages = [Message("key", int(word.rstrip("'"))) for word in words]
        if verb == "read":
            ledger.reads.append(Read(start, end, list(zip(messages, words, strict=True))))
        elif verb in ("ack", "ack?"):
            ledger.acks.append(Ack(start, end if verb == "ack" else None, messages))
        elif verb == "dead":
            ledger.dead.update(messages)
        else:
            outcomes = {"add": ANSWERED, "add?": "UNCERTAIN", "refuse": "TRYAGAIN", "wait": ""}
            ledger.sent |= dict.fromkeys(messages, outcomes[verb])
    return ledger


@pytest.mark.parametrize(
    "story",
    [
        "add 1 2 3; read 1 2; ack 1 2; read 3; ack 3",
        "add 1 2; read 1 2; wait; wait; read 1; ack? 1; read 1 2; ack 1 2",
        "add? 1 2; add 3; read 2 3; ack 2 3",
        "add 1 2; read 1; dead 1; read 2; ack 2",
        # The last delivery timed out, and was acknowledged before it became a dead letter.
        "add 1 2; read 1; wait; wait; read 2; ack 1; ack 2",
    ],
)
def test_a_correct_queue_passes(story: str) -> None:
    assert list(ledger_of(story).violations()) == []


@pytest.mark.parametrize(
    ("story", "violation"),
    [
        ("add 1 2; read 1; ack 1", "is lost"),
        ("add 1; read 1", "is lost"),
        ("refuse 1; read 1; ack 1", "was refused"),
        ("add? 1; read 1 1'; ack 1", "added twice"),
        ("add 1; read 1; ack 1; read 1; ack 1", "after its acknowledgement"),
        ("add 1 2; read 2 1; ack 1 2", "overtook"),
        ("add 1 2; read 2; ack 2; read 1; ack 1", "overtook"),
        ("add 1 2; read 1; read 2; ack 1 2", "overtook"),
        ("add 1 2; read 1; wait; wait; wait; read 2; ack 2; read 1; ack 1", "overtook"),
    ],
)
def test_each_violation_is_found(story: str, violation: str) -> None:
    (found,) = ledger_of(story).violations()
    assert violation in found
