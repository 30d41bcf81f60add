"""Life at maxmemory: keys are written until it refuses, some are removed, and others follow."""

import random
from pathlib import Path

import pytest

from harness import encode, wait_until

LIMIT = 512 << 20
BATCH = 200
pytestmark = [pytest.mark.release_only, pytest.mark.full]


def scored(count):
    return [word for i in range(count) for word in (i, f"member:{i}")]


KINDS = {
    "short strings": [["SET", b"x" * 600]],
    "long strings": [["SET", b"x" * 5000]],
    "huge strings": [["SET", b"x" * 300_000]],
    "bloom": [["BF.RESERVE", 0.01, 1000], ["BF.ADD", "x"]],
    "large bloom": [["BF.RESERVE", 0.01, 500_000], ["BF.ADD", "x"]],
    "cuckoo": [["CF.ADD", "x"]],
    "counting": [["CBF.ADD", "x"]],
    "range": [["RF.ADD", 1]],
    "count-min": [["CMS.INITBYDIM", 2000, 5], ["CMS.INCRBY", "x", 1]],
    "hyperloglog": [["PFRESERVE", "PRECISION", 10], ["PFADD", *range(200)]],
    "top-k": [["TOPK.RESERVE", 10], ["TOPK.ADD", *range(20)]],
    "t-digest": [["TDIGEST.CREATE"], ["TDIGEST.ADD", *range(200)]],
    "sorted set": [["ZADD", *scored(100)]],
    "map": [["VMAP.PUT", "a", b"x" * 900], ["VMAP.PUT", "b", "y"]],
    "trie": [["TRIE.SET", "a", b"x" * 900], ["TRIE.SET", "b", "y"]],
}


class Life:
    def __init__(self, server):
        self.server, self.client = server, server.client()
        self.keys, self.made, self.dice = [], 0, random.Random(1)

    def fill(self, *kinds):
        """A refusal may come early, until the gaps of removed keys have been closed."""
        # The next connection goes to the other thread.
        self.client, _ = self.server.client(), self.client
        wait_until(lambda: self.write_until_refused(kinds) > 0.93)

    def write_until_refused(self, kinds):
        templates = [[encode(name, "?" * 9, *rest) for name, *rest in KINDS[kind]]
                     for kind in kinds]
        while True:
            names = [b"%09d" % number for number in range(self.made, self.made + BATCH)]
            self.made += BATCH
            self.keys += names
            commands = [command.replace(b"?" * 9, name) for name in names
                        for command in self.dice.choice(templates)]
            self.client.send(b"".join(commands))
            if "-OOM" in repr([self.client.read() for _ in commands]):
                return int(self.client.info("used_memory")) / LIMIT

    def remove(self, share):
        self.dice.shuffle(self.keys)
        for _ in range(0, int(share * len(self.keys)), 1000):
            self.client("DEL", *self.keys[-1000:])
            del self.keys[-1000:]

    def peak_share(self):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0]) / LIMIT


@pytest.fixture
def life(start):
    return Life(start("--threads", 2, "--maxmemory", LIMIT))


def test_keys_of_all_types_come_and_go_within_a_tenth_of_the_limit(life):
    for _ in range(3):
        life.fill(*(kind for kind in KINDS if not kind.startswith(("huge", "large"))))
        life.remove(0.5)
    assert 0.5 < life.peak_share() <= 1.1


@pytest.mark.parametrize("put, remove", [
    (lambda name: ["TRIE.SET", "large", name, b"x" * 600],
     lambda name: ["TRIE.DEL", "large", name]),
    (lambda name: ["VMAP.PUT", "large", name, b"x" * 600],
     lambda name: ["VMAP.DEL", "large", name]),
    (lambda name: ["ZADD", "large", 0, name * 60], lambda name: ["ZREM", "large", name * 60]),
], ids=["trie", "map", "sorted set"])
def test_so_do_keys_after_gaps_within_one_large_value(life, put, remove):
    def send(commands):
        life.client.send(b"".join(encode(*command) for command in commands))
        assert "-" not in repr([life.client.read() for _ in commands])

    batches = [[b"%09d" % (first + i) for i in range(1000)] for first in range(0, 600_000, 1000)]
    for names in batches:
        send([put(name) for name in names])
    for names in batches:
        send([remove(name) for name in names[::2]])
    if life.client("TYPE", "large") == b"vmap":
        assert life.client("VMAP.TRIM", "large", 900_000) >= 300_000
    life.fill("long strings")
    assert life.peak_share() <= 1.1
    assert life.client("VALIDATE", "large") == b"OK"


def test_so_do_keys_that_cannot_use_the_gaps_of_earlier_ones(life):
    for kind in ["short strings", "long strings", "large bloom", "sorted set", "huge strings"]:
        life.fill(kind)
        life.remove(0.5)
    assert 0.5 < life.peak_share() <= 1.1
    assert life.client("FLUSHALL") == b"OK"
    wait_until(lambda: life.server.resident_bytes() < LIMIT / 4)
