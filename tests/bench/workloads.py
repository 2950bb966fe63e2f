"""The workloads and their targets. To add one, add a row to `WORKLOADS`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from hashlib import sha1

from bench.driver import VALUE_BYTES, Load, drive, slot_tags
from rig.cluster import Cluster, Node

KEY = "key:{tag}:__rand_int__"
SET = ("SET", KEY, "__data__")
GET = ("GET", KEY)

SCRIPT = "return redis.call('SET', KEYS[1], ARGV[1])"

MATCH = "XADD x:{tag} * player-a 417 player-b 982 winner 417"

KEYS_PER_SLOT = 10
ALWAYS_NEW = 100_000_000
WARM_UP_REQUESTS = 50_000


class Metric(Enum):
    THROUGHPUT = "throughput"
    CPU = "server CPU"


@dataclass(frozen=True)
class Target:
    """A ratio to the better peer with `appendfsync always`."""

    metric: Metric
    ratio: float
    needs_snapshots: bool = False

    def is_met_by(self, ratio: float) -> bool:
        return ratio >= self.ratio if self.metric is Metric.THROUGHPUT else ratio <= self.ratio


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    load: Load
    duration_s: int
    prepare: Callable[[Cluster[Node]], None]
    target: Target | None = None
    is_in_valkey: bool = True


def empty(cluster: Cluster[Node]) -> None:
    cluster.flush()


def every_key(cluster: Cluster[Node]) -> None:
    """Store each key that the driver can draw, so that `SET` overwrites and `GET` hits."""
    keys = [
        KEY.replace("{tag}", tag).replace("__rand_int__", f"{number:012}").encode()
        for tag in slot_tags()
        for number in range(KEYS_PER_SLOT)
    ]
    if cluster.key_count() == len(keys):
        return
    cluster.flush()
    cluster.load((key, b"x" * VALUE_BYTES) for key in keys)
    drive(cluster, Load(SET, 50, 32, KEYS_PER_SLOT), "-n", str(WARM_UP_REQUESTS))
    if cluster.key_count() != len(keys):
        raise RuntimeError("valkey-benchmark draws keys that were not stored, so GET would miss")


def script(cluster: Cluster[Node]) -> None:
    cluster.flush()
    for node in cluster.leaders():
        node.call("SCRIPT", "LOAD", SCRIPT)


def family(
    name: str,
    title: str,
    line: str,
    numbers: int = ALWAYS_NEW,
    prepare: Callable[[Cluster[Node]], None] = empty,
    is_in_valkey: bool = True,
) -> Workload:
    """Pipelined writes, in which `#` is a random number below `numbers`."""
    load = Load(tuple(line.replace("#", "__rand_int__").split()), 50, 32, numbers)
    return Workload(name, title, load, 3, prepare, Target(Metric.THROUGHPUT, 2), is_in_valkey)


def queue_cycle() -> Load:
    """Adds 100 entries, then reads and acknowledges them in tens.

    The driver cannot take ids from replies, so each round has a stream of its own.
    """
    key = "q:{tag}:__rand_1st__"
    lines = [f"XGROUP CREATE {key} g 0 MKSTREAM", *[f"XADD {key} 1-* job __data__"] * 100]
    for first in range(0, 100, 10):
        ids = " ".join(f"1-{first + n}" for n in range(10))
        lines += [f"XREADGROUP GROUP g c COUNT 10 STREAMS {key} >", f"XACK {key} g {ids}"]
    return Load(tuple(" ; ".join([*lines, f"DEL {key}"]).split()), 50, 1, ALWAYS_NEW)


def histories(cluster: Cluster[Node]) -> None:
    """About 120 entries in the stream of each slot."""
    cluster.flush()
    # The driver picks slots at random, and would miss some.
    cluster.run_all((MATCH.replace("{tag}", tag).encode().split() for tag in slot_tags()), None)
    drive(cluster, Load(tuple(MATCH.split()), 50, 32, 1000), "-n", "2000000")


WORKLOADS = [
    Workload(
        "set-pipelined",
        "`SET`, 50 clients, pipeline 32",
        Load(SET, clients=50, pipeline=32, keys_per_slot=KEYS_PER_SLOT),
        # Long enough to go round the log several times, with a snapshot each time.
        duration_s=10,
        prepare=every_key,
        target=Target(Metric.THROUGHPUT, 2, needs_snapshots=True),
    ),
    Workload(
        "set",
        "`SET`, 50 clients, no pipeline",
        Load(SET, clients=50, pipeline=1, keys_per_slot=KEYS_PER_SLOT),
        duration_s=2,
        prepare=every_key,
        target=Target(Metric.THROUGHPUT, 1),
    ),
    Workload(
        "get-pipelined",
        "`GET` that hits, 50 clients, pipeline 32",
        Load(GET, clients=50, pipeline=32, keys_per_slot=KEYS_PER_SLOT),
        duration_s=4,
        prepare=every_key,
        target=Target(Metric.CPU, 0.6),
    ),
    Workload(
        "set-3-clients",
        "`SET`, 3 clients, no pipeline",
        Load(SET, clients=3, pipeline=1, keys_per_slot=KEYS_PER_SLOT),
        duration_s=1,
        prepare=every_key,
    ),
    Workload(
        "insert-pipelined",
        "`SET` of new keys, 50 clients, pipeline 32",
        Load(SET, clients=50, pipeline=32, keys_per_slot=ALWAYS_NEW),
        duration_s=3,
        prepare=empty,
    ),
    family("hset", "`HSET`, 20 fields a key", "HSET h:{tag} field:# __data__", 20),
    family("hsetex", "`HSETEX`, the same", "HSETEX h:{tag} EX 999 FIELDS 1 field:# __data__", 20),
    family("rpush", "`RPUSH`", "RPUSH l:{tag} __data__"),
    family("sadd", "`SADD` of new members", "SADD s:{tag} member:#"),
    family("zadd", "`ZADD`, 1,000 members a key", "ZADD z:{tag} # member:#", 1000),
    family("geoadd", "`GEOADD` of new members", "GEOADD g:{tag} 13.# 52.# car:#"),
    family("bitfield", "`BITFIELD INCRBY`", "BITFIELD b:{tag}:# INCRBY u16 40 1", KEYS_PER_SLOT),
    family("pfadd", "`PFADD` of new elements", "PFADD p:{tag} visitor:#"),
    family("arinsert", "`ARINSERT`", "ARINSERT a:{tag} __data__", is_in_valkey=False),
    family("xadd", "`XADD` of three short fields", MATCH),
    Workload(
        "queue",
        "`XADD`, then `XREADGROUP` and `XACK` in tens",
        queue_cycle(),
        duration_s=3,
        prepare=empty,
        target=Target(Metric.THROUGHPUT, 2),
    ),
    Workload(
        "xrange",
        "`XRANGE` of up to 100 entries, 50 clients, pipeline 4",
        Load(("XRANGE", "x:{tag}", "-", "+", "COUNT", "100"), 50, 4, 1),
        duration_s=3,
        prepare=histories,
        target=Target(Metric.CPU, 1),
    ),
    family(
        "multi",
        "`MULTI`, two `INCR`, `EXEC`",
        "MULTI ; INCR c:{tag}:# ; INCR d:{tag}:# ; EXEC",
        KEYS_PER_SLOT,
    ),
    family(
        "evalsha",
        "`EVALSHA` of one `SET`",
        f"EVALSHA {sha1(SCRIPT.encode()).hexdigest()} 1 e:{{tag}}:# __data__",
        KEYS_PER_SLOT,
        script,
    ),
]
