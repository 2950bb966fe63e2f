"""Plays each file in `conversations`: several connections to one node, and all that they hear.

    a> WORDS; WORDS     sends requests on connection `a`
    a< FRAME            reads one, as `Wire.frame` gives it; `...` matches anything
    a< closed           expects the end of the connection
    a? WORDS => FRAME   asks until that is the answer

`@` stands for a hash tag that the node serves, and `#a` for the id of `a`. A blank line closes
every connection.
"""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig.cluster import Cluster, Node
from rig.wait import wait_until

CONVERSATIONS = sorted((Path(__file__).parent / "conversations").glob("*.txt"))


class Scene(ExitStack):
    def __init__(self, node: Node, tag: str, names: set[str]) -> None:
        super().__init__()
        self.tag = tag
        self.wires = {name: self.enter_context(node.wire(timeout_s=10)) for name in names}
        self.ids = {name: wire.ask("CLIENT", "ID")[1:] for name, wire in self.wires.items()}

    def play(self, line: str) -> None:
        wire, action = self.wires[line[0]], line[1]
        text = re.sub(r"#(\w)", lambda name: self.ids[name[1]], line[3:])
        text = re.sub(r"@(?!0__)", self.tag, text)
        if action == ">":
            wire.send(text.replace("; ", "\r\n").encode() + b"\r\n")
        elif action == "?":
            request, expected = text.split(" => ")
            wait_until(line, lambda: matches(wire.ask(*request.split()), expected), timeout_s=10)
        elif text == "closed":
            assert wire.is_closed(), line
        else:
            frame = wire.frame()
            assert matches(frame, text), f"{line}\nbut got {frame}"


def matches(frame: str, expected: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, expected.split("..."))), frame))


@pytest.mark.parametrize("path", CONVERSATIONS, ids=lambda path: path.stem)
def test_conversation(cluster: Cluster[Node], path: Path) -> None:
    node = cluster.nodes[0]
    # Some frames quote the length of a key.
    tag = next(f"{{{key}}}" for key in cluster.keys_led_by(node, 50) if len(key) == len("key:10"))
    for script in path.read_text().strip().split("\n\n"):
        lines = [line for line in script.splitlines() if not line.startswith("#")]
        with Scene(node, tag, {line[0] for line in lines}) as scene:
            for line in lines:
                try:
                    scene.play(line)
                except OSError as error:
                    raise AssertionError(line) from error
        node.wait_until("has seen them leave", lambda node: node.info()["connected_clients"] == 1)
