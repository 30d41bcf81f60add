"""Keeps a primary and its replica under mixed load, and compares both with exact models.

    PYTHONPATH=tests/support:tests/crash /usr/bin/python3 tests/stress/soak.py --minutes 60

In each round, modelled writers use every type, a filter is rebuilt under its own clients, keys and
members expire, snapshots are taken, and the benchmark sends every command of one family. Then all
stop for the comparison. WINNOW_TEST_BIN picks a build with a sanitizer.
"""

import argparse
import itertools
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from group import Group
from harness import BIN, encode, wait_until
from kill_rounds import SHARED, WRITERS, Writer
from ordered_writes import add_ballast, check_ballast
from rebuild_rounds import KINDS, Trial

# A sanitizer on a busy machine can hold a replica up for longer than the usual lease.
FLAGS = ["--snapshot-log-size", "8mb", "--repl-lease-ms", 30_000]
MEMORY = ["used_memory", "used_memory_rss"]


def expire(client, dice):
    name, life = f"brief:{dice.getrandbits(40)}", dice.randint(1, 300)
    commands = [["SET", f"{name}:{i}", "x" * dice.randrange(500), "PX", life] for i in range(50)]
    commands += [["ZADDEX", "brief:set", "PX", life, 0, name], ["BF.ADD", name, "x"],
                 ["PEXPIRE", name, life]]
    client.send(b"".join(encode(*command) for command in commands))
    assert all(client.read() in (b"OK", 1) for _ in commands)
    time.sleep(0.01)


def save(client, dice):
    time.sleep(dice.random())
    if dice.random() < 0.2:
        client("BGSAVE", "SCHEDULE")


class Soak:
    def __init__(self, group, seed):
        self.members = self.primary, self.replica = group.form(1, *FLAGS, relays=False)
        self.seed, self.seen = seed, Counter()
        self.control = self.primary.server.client()
        self.writers = [Writer(number, seed) for number in range(WRITERS)]
        add_ballast(self.control)
        for writer in self.writers:
            writer.sketches.create(self.control)
        rows = self.bench("--list").split()
        self.families = sorted({row.rsplit(":", 2)[0] for row in rows})
        random.Random(seed).shuffle(self.families)

    def bench(self, *flags):
        return subprocess.check_output(
            [BIN / "winnow-bench", "--server", f"127.0.0.1:{self.primary.public}", "--sweep",
             "--rounds", "1", "--scale", "0.1", *flags], text=True)

    def load(self, number, seconds):
        for reserve, _, _ in SHARED:
            self.control("DEL", reserve.split()[1]), self.control(*reserve.split(), "SHARDS", 4)
        self.control("DEL", "f")
        trial = Trial(None, list(KINDS)[number % len(KINDS)], f"{self.seed}/{number}",
                      self.primary.server)
        trial.begin(self.control, random.Random(number))
        steps = [trial.write, trial.delete, trial.read, trial.rebuild, expire, save]

        def write(writer):
            writer.shared_items = []
            with self.primary.server.client() as client:
                self.seen["modelled writes"] += writer.write_until_killed(
                    client, number, lambda: trial.is_over)

        with ThreadPoolExecutor(len(steps) + WRITERS) as pool:
            work = [pool.submit(task) for task in [
                *(partial(trial.keep_running, step) for step in steps),
                *(partial(write, writer) for writer in self.writers)]]
            try:
                end = time.monotonic() + seconds
                self.bench("--rows", self.families[number % len(self.families)] + ":*")
                while not trial.is_over and (time.monotonic() < end or not trial.seen["rebuilds"]):
                    time.sleep(0.05)
            finally:
                trial.is_over = True
        for task in work:
            task.result()
        self.seen["rebuilds"] += trial.seen["rebuilds"]

    def compare(self):
        wait_until(lambda: self.control("KEYS", "brief:*") == [])
        for writer in self.writers:
            assert len(writer.states) == 1
            writer.verify(self.control)
        check_ballast(self.control, [writer.ordered for writer in self.writers])
        # A member that lives for a millisecond may not have been swept yet.
        wait_until(lambda: self.primary.contents() == self.replica.contents())
        assert all(self.control("VALIDATE", key) == b"OK" for key in self.control("KEYS", "*"))

    def memory(self):
        """Without the keys whose size follows the round's length and chance."""
        self.control("DEL", "f", *(reserve.split()[1] for reserve, _, _ in SHARED))
        return [int(member.info()[name]) for member in self.members for name in MEMORY]


def run(folder, seconds, round_seconds, seed, report=lambda _: None):
    """Gives what it has done, and the memory after each round."""
    with Group(folder) as group:
        soak, memory, end = Soak(group, seed), [], time.monotonic() + seconds
        for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            soak.load(number, round_seconds)
            soak.compare()
            memory.append(soak.memory())
            report(f"Round {number}: " + " ".join(f"{size / 1e6:.1f}" for size in memory[-1]))
        info = soak.primary.info()
        assert info["sync_full"] == "1"
        return dict(soak.seen, **{name: int(info[name]) for name in [
            "total_commands_processed", "expired_keys", "rdb_saves"]}), memory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("Used and resident MB, of the primary and of the replica")
    with tempfile.TemporaryDirectory() as temporary:
        done, sizes = run(Path(temporary), 60 * options.minutes, 20, options.seed,
                          partial(print, flush=True))
    print(done)
    for column in zip(*sizes):
        quarters = [statistics.median(column[i * len(column) // 4:][:len(column) // 4 + 1])
                    for i in range(4)]
        print("Median MB in each quarter:", *(f"{size / 1e6:.1f}" for size in quarters))
        assert quarters[3] <= 1.1 * quarters[1] + 4e6, "memory grows"
