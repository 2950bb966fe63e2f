"""A child process, with its log and its descendants."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rig.wait import wait_until

EXIT_TIMEOUT_S = 20


def unwind_on_termination() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that children are stopped on the way out."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


class Process:
    """Runs in a process group of its own, in the directory of the log that it appends to."""

    def __init__(self, command: Sequence[str], log: Path, environment: Mapping[str, str]) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("QUORATE_")}
        self._log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            self._popen = subprocess.Popen(
                command,
                cwd=log.parent,
                env={**inherited, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._root = psutil.Process(self._popen.pid)
        self._descendants: set[psutil.Process] = set()

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def output(self) -> str:
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def descendants(self) -> list[psutil.Process]:
        """Those that are alive, including any that were seen earlier and are now orphans."""
        with suppress(psutil.NoSuchProcess):
            self._descendants.update(self._root.children(recursive=True))
        self._descendants = set(filter(_is_alive, self._descendants))
        return list(self._descendants)

    def cpu_seconds(self) -> float:
        """User and system time, with that of children, both running and ended."""
        total = 0.0
        for process in (self._root, *self.descendants()):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def resident_bytes(self) -> int:
        return self._root.memory_info().rss

    def peak_resident_bytes(self) -> int:
        """The most since the start or the last call, as the kernel has seen it."""
        folder = Path("/proc", str(self._popen.pid))
        peak_kib = int((folder / "status").read_text().split("VmHWM:")[1].split()[0])
        (folder / "clear_refs").write_text("5")
        return peak_kib * 1024

    def virtual_bytes(self) -> int:
        return self._root.memory_info().vms

    def listening_ips(self) -> set[str]:
        sockets = self._root.net_connections()
        return {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr}

    def signal(self, number: signal.Signals) -> None:
        self._popen.send_signal(number)

    def press_ctrl_c(self) -> None:
        """Interrupt the whole process group, as a terminal does."""
        os.killpg(self._popen.pid, signal.SIGINT)

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)
        wait_until("the process pauses", lambda: self._root.status() == psutil.STATUS_STOPPED)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self) -> int:
        return self._popen.wait(EXIT_TIMEOUT_S)

    def kill(self) -> None:
        """`kill -9` the process and its descendants."""
        descendants = self.descendants()
        self._popen.kill()
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()
        wait_until("the descendants end", lambda: not self.descendants())


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
