"""Goes from three shards to four and back, while a stock client uses keys all over the slots.

One large filter lies in a slot that moves both ways. It prints the longest pause that each server
has counted, and the longest that one add to that filter has taken.

    PYTHONPATH=tests/support /usr/bin/python3 tests/crash/reshard.py --large-bytes 1000000000
"""

import argparse
import itertools
import logging
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from redis.cluster import RedisCluster

from harness import BIN
from shards import Follower, Shards, cluster_info, map_of, tag_for

FILTERS = [f"filter {number}" for number in range(40)]
# The first shard gives away its highest slots.
LARGE = tag_for(5400) + "large"


class Load:
    def __init__(self, shards, large_bytes, batch):
        self.shards, self.batch, self.is_over = shards, batch, threading.Event()
        self.stock = RedisCluster("127.0.0.1", shards.members[0].public)
        self.spread = self.added = 0
        self.longest_add = 0
        client = Follower(shards.members)
        for key, capacity in [*((key, 1000) for key in FILTERS), (LARGE, large_bytes * 7 // 10)]:
            assert client("BF.RESERVE", key, 0.01, capacity) == b"OK"
            assert client("FILTER.COMPLETE", key) == b"OK"
        # So that no page of it is empty.
        for first in range(0, large_bytes // 1000, 10_000):
            client("BF.MADD", LARGE, *range(-first - 10_000, -first))
        self.large_bytes = client("MEMORY", "USAGE", LARGE)

    def write_all_over(self):
        while not self.is_over.wait(0.001):
            key = FILTERS[self.spread % len(FILTERS)]
            self.stock.bf().add(key, self.spread)
            self.stock.zadd("ranks of " + key, {self.spread: 1})
            self.stock.incr("count of " + key)
            assert self.stock.bf().exists(key, self.spread)
            self.spread += 1

    def write_large(self):
        client = Follower(self.shards.members)
        while not self.is_over.is_set():
            items = range(self.added, self.added + self.batch)
            start = time.monotonic()
            assert set(client("BF.MADD", LARGE, *items)) <= {0, 1}
            self.longest_add = max(self.longest_add, time.monotonic() - start)
            self.added = items.stop
            assert client("FILTER.CHECK", LARGE, items[0], items[0] // 2) == [1, 1]

    def check(self):
        client = Follower(self.shards.members)
        for number, key in enumerate(FILTERS):
            items = range(number, self.spread, len(FILTERS))
            assert client("FILTER.CHECK", key, *items) == [1] * len(items)
            assert client("ZCARD", "ranks of " + key) == len(items)
            assert int(client("GET", "count of " + key)) == len(items)
        for first in range(0, self.added, 20_000):
            assert set(client("BF.MEXISTS", LARGE,
                              *range(first, min(first + 20_000, self.added)))) == {1}
        assert {client.stats(key)["state"] for key in [*FILTERS, LARGE]} == {b"complete"}


def run(folder, large_bytes, batch, replicas=0):
    with Shards(folder) as shards, ThreadPoolExecutor(2) as pool:
        first, *_ = primaries = [*shards.create(3), shards.add()]

        def task(*words):
            subprocess.run([BIN / "winnow-cli", "-p", str(first.public), "cluster", *words],
                           check=True)
            return sorted(sum(last + 1 - start for start, last in shard["slots"])
                          for shard in map_of(first)["shards"])

        assert task("add-shard", primaries[3].address) == [0, 5461, 5461, 5462]
        for primary, _ in itertools.product(primaries, range(replicas)):
            shards.add_replicas(primary, 1)
        load = Load(shards, large_bytes, batch)
        work = [pool.submit(load.write_all_over), pool.submit(load.write_large)]
        try:
            assert task("rebalance") == [4096] * 4
            assert primaries[3]("EXISTS", LARGE) == 1
            assert task("remove-shard", primaries[3].address) == [5461, 5461, 5462]
        finally:
            load.is_over.set()
            for future in work:
                future.result()
        load.check()
        assert primaries[3]("DBSIZE") == 0
        return {"large bytes": load.large_bytes, "adds to it": load.added,
                "other writes": 3 * load.spread, "longest add, ms": round(load.longest_add * 1000),
                "longest pauses, ms": [int(cluster_info(one)["cluster_longest_pause_us"]) // 1000
                                       for one in primaries]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--large-bytes", type=int, default=1_000_000_000)
    parser.add_argument("--batch", type=int, default=1000, help="items in an add to it")
    parser.add_argument("--replicas", type=int, default=0, help="of each shard")
    arguments = parser.parse_args()
    # The stock client logs each redirect.
    logging.disable()
    with tempfile.TemporaryDirectory() as temporary:
        print(run(Path(temporary), arguments.large_bytes, arguments.batch, arguments.replicas))
