"""The rig's own judgement, and the experiments that are quick and need no root."""

import socket
from pathlib import Path

import pytest

from chaos import history, rolling_restart
from chaos.clients import Client
from chaos.history import Command
from chaos.workloads import read_twins
from rig.quorate import QuorateCluster
from rig.wire import Wire


def test_a_rolling_restart_costs_clients_only_reconnections(tmp_path: Path) -> None:
    report = rolling_restart.run(tmp_path, passes=1)
    assert not report.has_miss, str(report)


def test_a_write_that_vanishes_fails_the_check(tmp_path: Path) -> None:
    path = tmp_path / "history.jsonl"
    with QuorateCluster.plan(tmp_path) as cluster, Client(0, cluster.nodes) as client:
        cluster.start()
        node = cluster.nodes[0]
        key = cluster.key_led_by(node)
        client.run(node, [Command(("SET", key, "red"), {"Set": "red"}), Command.get(key)])
        history.save(client.history, path)
        history.check(path)

        cluster.flush()
        client.run(node, [Command.get(key)])
    history.save(client.history, path)
    with pytest.raises(AssertionError, match=r"not linearizable:\n=> .* Get -> Nil"):
        history.check(path)


def test_half_a_transaction_fails_the_run() -> None:
    read = read_twins("key")
    assert read.gist([["<1>", "<1>"]]) == "<1>"
    with pytest.raises(AssertionError, match="found its keys unequal"):
        read.gist([["<1><2>", "<1>"]])


def test_an_unexpected_error_fails_the_run() -> None:
    assert history.outcome_of("-MOVED 1 127.0.0.1:7000") in history.NOT_APPLIED
    assert history.outcome_of("-UNCERTAIN The write may have been applied") in history.UNKNOWN
    with pytest.raises(AssertionError, match="no client should get"):
        history.outcome_of("-ERR unknown command")


@pytest.mark.parametrize("partial", [b"", b":1", b"$6\r\nab\r\n"])
def test_a_reply_that_is_cut_short_is_no_reply(partial: bytes) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server, Wire(*server.getsockname()) as wire:
        with server.accept()[0] as connection:
            connection.sendall(partial)
        with pytest.raises(ConnectionError):
            wire.reply()
