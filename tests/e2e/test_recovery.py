"""`quorate recover`, after a majority is lost for good."""

import subprocess

from e2e.lab import Lab, assert_serves, sample
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode, quorate_binary
from rig.wire import TIMEOUT_S


def recover(nodes: list[QuorateNode], *flags: str) -> tuple[int, str]:
    command = [quorate_binary(), "recover", *(str(node.dir) for node in nodes), *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    return result.returncode, result.stdout + result.stderr


def test_one_survivor_of_three_serves_again_and_grows_back(lab: Lab) -> None:
    three = lab.start(3, log_budget="1MiB")
    values = sample(1000, 2000)
    three.write(values)
    three.wait_converged()
    survivor, *lost = three.nodes
    assert recover([survivor])[0] == 1, "a running node's directory is locked"
    three.kill()
    assert "start them instead" in recover(three.nodes)[1]

    status, outlook = recover([survivor])
    assert (status, outlook.count("MAY LOSE"), outlook.count("is given up")) == (0, 3, 2)
    assert recover([survivor]) == (status, outlook)
    assert recover([survivor], "--accept-data-loss")[0] == 0

    cluster = QuorateCluster([survivor])
    cluster.start()
    assert cluster.read(values) == values
    lost[0].start()
    assert lost[0].process.wait() == 1
    assert "another cluster" in lost[0].process.output()

    for _ in range(2):
        lab.join(cluster)
    survivor.operate("/v1/rebalance")
    survivor.kill()
    cluster.wait_ready()
    assert cluster.read(values) == values


def test_each_group_keeps_what_its_survivors_have(lab: Lab) -> None:
    six = lab.start(6)
    values = assert_serves(six)
    six.wait_converged()
    survivors = sorted(six.nodes, key=lambda node: node.status()["id"])[:2]
    kept = {replica["group"] for node in survivors for replica in node.replicas()}
    doomed = [node for node in six.nodes if node.led_groups()[0] not in kept]
    leaders = six.slot_leaders()
    six.kill()

    status, outlook = recover(survivors, "--accept-data-loss")
    assert (status, outlook.count("MAY LOSE"), outlook.count("A majority survives")) == (0, 2, 2)
    assert "LOSE ALL THEIR KEYS" in outlook
    cluster = QuorateCluster(survivors)
    for node in survivors:
        node.start()
    cluster.wait_ready()
    expected = {k: None if leaders[slot_of(k)] in doomed else v for k, v in values.items()}
    assert cluster.read(values) == expected
    survivors[0].operate("/v1/rebalance")
    assert_serves(cluster)
    cluster.wait_converged()
