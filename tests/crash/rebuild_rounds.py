"""Rebuilds a filter again and again under writers, deleters and readers, and kills its server.

All keep to the safe orders. No row of the source may ever be answered with 0.

    PYTHONPATH=tests/support /usr/bin/python3 tests/crash/rebuild_rounds.py --rebuilds 200
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Server

ERROR = 0.02
MAX_ROWS = 4000
# What FILTER.BEGIN needs to make it, how to add to it, and its own query.
KINDS = {name: line.split(", ") for name, line in {
    "bloom": "TYPE bloom, BF.MADD f, BF.MEXISTS",
    "window": "WINDOW 3600, BF.MADD f, BF.MEXISTS",
    "cuckoo": "TYPE cuckoo, CF.INSERT f ITEMS, CF.MEXISTS",
    "counting": "TYPE counting, CBF.MADD f, CBF.MEXISTS",
    "range": "TYPE range, RF.ADD f, RF.MEXISTS",
    "prefix": "TYPE range PREFIXLEN 9, RF.ADD f, RF.MEXISTS"}.items()}


class Trial:
    def __init__(self, folder, kind, seed, server=None):
        self.folder, self.seed = folder, seed
        self.options, self.add, self.query = (words.split() for words in KINDS[kind])
        self.seen = Counter()
        self.is_over = False
        # The source. An item is its row's id, and is never used again.
        self.lock = threading.Condition()
        self.rows, self.in_flight, self.last_id = set(), set(), 0
        # What the server has acknowledged of the rebuild: its version and watermark.
        self.progress = None
        self.server = server or self.start()

    def start(self):
        server = Server(self.folder / "server.log", "--threads", 2, "--snapshot-log-size", "64kb",
                        "--snapshot-log-percent", 10)
        assert "Ready to accept" in server.log(), server.log()
        return server

    def kill_and_restart(self):
        self.server.kill()
        self.server = self.start()
        self.seen["kills"] += 1

    def keep_running(self, step):
        """A connection may fail only because its server was killed, and no reply is an error."""
        dice = random.Random(f"{self.seed}/{step.__name__}/{threading.current_thread().name}")
        try:
            while not self.is_over:
                server = self.server
                try:
                    client = server.client()
                    while not self.is_over:
                        step(client, dice)
                except (OSError, EOFError):
                    assert server.is_killed
                    while self.server is server and not self.is_over:
                        time.sleep(0.005)
        finally:
            self.is_over = True

    def sample(self, dice, count):
        with self.lock:
            return dice.sample(list(self.rows), min(count, len(self.rows)))

    def write(self, client, dice):
        with self.lock:
            first, self.last_id = self.last_id + 1, self.last_id + dice.choice([1, 30])
            items = range(first, self.last_id + 1)
            self.in_flight.add(first)
        try:
            assert set(client(*self.add, *items)) <= {0, 1}
            time.sleep(dice.choice([0, 0.001, 0.02]))
            with self.lock:
                self.rows.update(items)
            self.seen["adds"] += len(items)
        finally:
            with self.lock:
                self.in_flight.remove(first)
                self.lock.notify_all()

    def delete(self, client, dice):
        version = client.stats("f")["version"]
        items = self.sample(dice, 300 if len(self.rows) > MAX_ROWS else 10)
        with self.lock:
            self.rows.difference_update(items)
        time.sleep(dice.choice([0, 0.001, 0.05]))
        if items:
            self.seen["deletes across a commit"] += client.stats("f")["version"] != version
            assert set(client("FILTER.DEL", "f", version, *items)) <= {0, 1}
            self.seen["deletes"] += len(items)

    def expect_found(self, client, query, items):
        answers = client(query, "f", *items) if items else []
        assert len(answers) == len(items) and set(answers) <= {0, 1}, answers
        with self.lock:
            assert [item for item, x in zip(items, answers) if x == 0 and item in self.rows] == []
        self.seen["rows asked for"] += len(items)

    def read(self, client, dice):
        query = dice.choice(["FILTER.CHECK", *self.query])
        self.expect_found(client, query, self.sample(dice, 300))
        time.sleep(0.002)

    def begin(self, client, dice):
        # Small ones grow, and the commit of a large one waits for a snapshot.
        capacity = dice.choice([300, MAX_ROWS, 1_200_000 if "PREFIXLEN" not in self.options
                                else 100_000])
        self.progress = client("FILTER.BEGIN", "f", "WATERMARK", self.last_id, *self.options,
                               "CAPACITY", capacity, "ERROR", ERROR, "SEED", dice.randrange(99)), 0

    def rebuild(self, client, dice):
        """Each call starts from what STATS says, as a new coordinator would."""
        stats = client.stats("f")
        if self.progress and stats["version"] == self.progress[0]:
            self.check_commit(client, dice, stats)
        elif "rebuild_version" not in stats:
            assert self.progress is None, "the rebuild is lost"
            self.begin(client, dice)
        else:
            resumed = stats["rebuild_version"], stats["rebuild_watermark"]
            assert self.progress is None or self.progress <= resumed
            self.seen["resumed from a watermark"] += resumed[1] != 0
            self.backfill_and_commit(client, dice, *resumed)

    def backfill_and_commit(self, client, dice, version, done):
        with self.lock:
            end, awaited = self.last_id, set(self.in_flight)
            self.lock.wait_for(lambda: awaited.isdisjoint(self.in_flight))
        self.progress = version, done
        while done < end:
            with self.lock:
                page = sorted(item for item in self.rows if done < item <= end)[:200]
            done = page[-1] if page else end
            assert client("FILTER.BACKFILL", "f", version, "WATERMARK", done,
                          "ITEMS", *page) == b"OK"
            self.progress = version, done
            time.sleep(dice.random() / 100)
        assert client("FILTER.COMMIT", "f", version) == b"OK"

    def check_commit(self, client, dice, stats):
        assert stats["state"] == b"complete"
        self.expect_found(client, "FILTER.CHECK", self.sample(dice, 10 * MAX_ROWS))
        # Negative items are never added. By chance, a small sample can pass a rate that holds.
        rates = (sum(client("FILTER.CHECK", "f", *dice.sample(range(-10**8, 0), probes))) / probes
                 for probes in [20_000, 400_000])
        assert any(rate <= ERROR for rate in rates)
        self.seen["rebuilds"] += 1
        self.progress = None


def run(folder, kind, rebuilds, seed):
    trial = Trial(folder, kind, seed)
    dice = random.Random(seed)
    trial.begin(trial.server.client(), dice)
    steps = [trial.write, trial.write, trial.delete, trial.read, trial.read, trial.rebuild]
    with ThreadPoolExecutor(len(steps)) as pool:
        workers = [pool.submit(trial.keep_running, step) for step in steps]
        try:
            for lives in itertools.count():
                before = trial.seen["rebuilds"]
                # A slow machine gets longer lives.
                time.sleep(dice.random() * 0.3 * (1 + max(0, lives - 3 * before) / 4))
                if trial.is_over or trial.seen["rebuilds"] >= rebuilds:
                    break
                trial.kill_and_restart()
        finally:
            trial.is_over = True
    for worker in workers:
        worker.result()
    trial.server.stop()
    return trial.seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rebuilds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in KINDS:
        with tempfile.TemporaryDirectory() as temporary:
            print(name, dict(run(Path(temporary), name, options.rebuilds, options.seed)))
