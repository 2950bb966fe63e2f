"""Slots, redirects and the `CLUSTER` commands."""

import re
from typing import Any

import pytest

from rig.cluster import SLOT_COUNT, Cluster, Node, slot_of


def test_only_the_leader_serves_a_key_and_the_others_name_it(cluster: Cluster[Node]) -> None:
    leader, *others = cluster.nodes
    key = cluster.key_led_by(leader)
    moved = f"-MOVED {slot_of(key)} {leader.address}".encode()
    for other in others:
        with other.wire() as wire:
            assert wire.call("SET", key, "red") == moved
            assert wire.call("READONLY") == b"+OK"
            assert wire.call("GET", key) == moved
    assert leader.call("GET", key) is None


def test_keys_of_two_slots_are_refused_even_on_one_node(cluster: Cluster[Node]) -> None:
    node = cluster.nodes[0]
    first, second = cluster.keys_led_by(node, 2)
    with node.wire() as wire:
        assert wire.call("MSET", first, "1", second, "2").startswith(b"-CROSSSLOT")
    assert cluster.key_count() == 0


@pytest.mark.parametrize("key", ["", "plain", "{user}:1", "a{b}{c}", "a{}{b}", "a{{b}}", "a{b"])
def test_keyslot_agrees_with_the_client(cluster: Cluster[Node], key: str) -> None:
    assert cluster.nodes[0].call("CLUSTER", "KEYSLOT", key) == slot_of(key)


def test_the_keys_of_a_slot_are_counted_and_listed(cluster: Cluster[Node]) -> None:
    keys = ["{user}:1", "{user}:2", "{user}:3"]
    cluster.write(dict.fromkeys([*keys, "elsewhere"], b"x"))
    slot = slot_of("user")
    leader = cluster.slot_leaders()[slot]
    assert leader.call("CLUSTER", "COUNTKEYSINSLOT", slot) == 3
    assert sorted(leader.call("CLUSTER", "GETKEYSINSLOT", slot, 10)) == keys
    assert len(leader.call("CLUSTER", "GETKEYSINSLOT", slot, 2)) == 2


def test_every_node_gives_the_same_slots_with_no_replicas(cluster: Cluster[Node]) -> None:
    names = {node.port: node.call("CLUSTER", "MYID") for node in cluster.nodes}
    assert all(re.fullmatch("[0-9a-f]{40}", name) for name in names.values())
    assert len(set(names.values())) == 3
    assert set(cluster.leaders()) == set(cluster.nodes)

    first, *others = (sorted(node.call("CLUSTER", "SLOTS")) for node in cluster.nodes)
    assert others == [first, first]
    assert [entry[2:] for entry in first] == [
        [["127.0.0.1", port, names[port], []]] for _, _, (_, port, *_), *_ in first
    ]


def test_cluster_nodes_lists_each_node_as_master_of_its_slots(cluster: Cluster[Node]) -> None:
    asked = cluster.nodes[0]
    lines = [line.split() for line in asked.call("CLUSTER", "NODES").splitlines()]
    listed = {address.split("@")[0]: (name, rest) for name, address, *rest in lines}
    assert len(lines) == 3

    leaders = cluster.slot_leaders()
    for node in cluster.nodes:
        name, (flags, primary, _ping, _pong, _epoch, link, *ranges) = listed[node.address]
        assert name == node.call("CLUSTER", "MYID")
        assert flags == ("myself,master" if node is asked else "master")
        assert (primary, link) == ("-", "connected")
        bounds = [[int(bound) for bound in text.split("-")] for text in ranges]
        slots = [slot for pair in bounds for slot in range(pair[0], pair[-1] + 1)]
        assert slots == [slot for slot in range(SLOT_COUNT) if leaders[slot] is node]


def test_cluster_shards_agrees_with_cluster_slots(cluster: Cluster[Node]) -> None:
    def fields(flat: list[Any]) -> dict[str, Any]:
        return dict(zip(flat[::2], flat[1::2], strict=True))

    ports: dict[int, int] = {}
    for shard in map(fields, cluster.nodes[0].call("CLUSTER", "SHARDS")):
        (member,) = map(fields, shard["nodes"])
        assert (member["role"], member["health"]) == ("master", "online")
        for first, last in zip(shard["slots"][::2], shard["slots"][1::2], strict=True):
            ports |= dict.fromkeys(range(first, last + 1), member["port"])
    assert ports == {slot: node.port for slot, node in enumerate(cluster.slot_leaders())}


def test_cluster_info(cluster: Cluster[Node]) -> None:
    assert set(cluster.nodes[0].call("CLUSTER", "INFO").splitlines()) >= {
        "cluster_state:ok",
        "cluster_slots_assigned:16384",
        "cluster_known_nodes:3",
        "cluster_size:3",
    }
