"""A bare connection, for exact bytes and for bulk loads."""

import select
import socket
from contextlib import AbstractContextManager, suppress

TIMEOUT_S = 30


def encode(*words: bytes | str) -> bytes:
    parts = [word.encode() if isinstance(word, str) else word for word in words]
    return b"*%d\r\n" % len(parts) + b"".join([b"$%d\r\n%b\r\n" % (len(p), p) for p in parts])


class Wire(AbstractContextManager["Wire"]):
    """Never retries, reconnects or follows a redirect."""

    def __init__(self, ip: str, port: int, timeout_s: float = TIMEOUT_S) -> None:
        self._socket = socket.create_connection((ip, port), timeout_s)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def set_timeout(self, timeout_s: float) -> None:
        self._socket.settimeout(timeout_s)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def reply(self) -> bytes:
        """The content of a bulk string, or else the reply's first line, such as `+OK` or `$-1`."""
        line = _whole(self._input.readline())
        if line.startswith(b"$") and line != b"$-1":
            return _whole(self._input.read(int(line[1:]) + 2), int(line[1:]))
        return line

    def frame(self) -> str:
        """A whole reply or push on one line, such as `>(message news :1)`. Strings go unquoted."""
        line = _whole(self._input.readline())
        marker, rest = line[:1].decode(), line[1:].decode(errors="backslashreplace")
        if marker == "_" or (marker in "$*" and rest == "-1"):
            return "nil"
        if marker in "$=":
            text = _whole(self._input.read(int(rest) + 2), int(rest))
            return text.decode(errors="backslashreplace").replace("\n", "\\n") or '""'
        if marker in "*>~%":
            items = [self.frame() for _ in range(int(rest) * (2 if marker == "%" else 1))]
            return f"{marker.strip('*')}({' '.join(items)})"
        return marker + rest

    def ask(self, *words: bytes | str) -> str:
        self.send(encode(*words))
        return self.frame()

    def call(self, *words: bytes | str) -> bytes:
        self.send(encode(*words))
        return self.reply()

    def is_answered(self, within_s: float) -> bool:
        """Whether any byte arrives, for a connection whose earlier replies have been read."""
        return bool(select.select([self._socket], [], [], within_s)[0])

    def is_closed(self) -> bool:
        """Wait for the next byte, and tell whether the end of the connection came instead."""
        with suppress(ConnectionResetError):
            return not self._input.read(1)
        return True


def _whole(data: bytes, length: int = 0) -> bytes:
    """`data` less its line ending. A reply that was cut short must not pass for a shorter one."""
    if len(data) < length + 2 or not data.endswith(b"\r\n"):
        raise ConnectionError("the node closed the connection")
    return data[:-2]
