"""Kills a server under concurrent writes, again and again, and checks what it recovers.

Each writer has keys of its own. After a kill they must be exactly as some command left them, from
the last that was acknowledged to the last that was sent. All writers also add to a shared filter
of each type, and to a shared Count-Min sketch, sorted set and trie.

    PYTHONPATH=tests/support /usr/bin/python3 tests/crash/kill_rounds.py --rounds 1000
"""

import argparse
import random
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import Server, encode
from ordered_writes import OrderedWrites, add_ballast, check_ballast
from sketch_writes import SketchWrites

WRITERS = 3
# At this rate no new item is ever taken for present, so a filter's count is exact.
ERROR = 1e-12
MAX_FILTER_ITEMS = 3000
# Each shared filter's commands: to create it, to add and to ask.
SHARED = [line.split(", ") for line in (
    "BF.RESERVE bloom 0.001 5000, BF.MADD bloom, BF.MEXISTS bloom",
    "BF.RESERVE window 0.001 5000 WINDOW 3600, BF.MADD window, BF.MEXISTS window",
    "CF.RESERVE cuckoo 5000, CF.INSERT cuckoo ITEMS, CF.MEXISTS cuckoo",
    "CBF.RESERVE counting 0.001 5000, CBF.MADD counting, CBF.MEXISTS counting",
    "RF.RESERVE range 0.001 5000, RF.ADD range, RF.MEXISTS range")]


class Writer:
    """Its model maps a key to a string's bytes, a filter's items or another type's own model."""

    def __init__(self, number, seed):
        self.random = random.Random(f"{seed}/{number}")
        self.strings = [f"{number}:s{i}" for i in range(3)]
        self.filters = [f"{number}:f{i}" for i in range(3)]
        self.counter = f"{number}:n"
        self.sketches = SketchWrites(number, self.random)
        self.ordered = OrderedWrites(number, self.random)
        self.next_item = 0
        self.states = [{}]
        self.shared_items = []

    def add(self, model, key):
        if len(model.get(key, ())) > MAX_FILTER_ITEMS:
            del model[key]
            return ["DEL", key]
        first, self.next_item = self.next_item, self.next_item + self.random.choice([1, 7, 300])
        items = tuple(range(first, self.next_item))
        model[key] = model.get(key, ()) + items
        return ["BF.INSERT", key, "ERROR", ERROR, "CAPACITY", 20, "ITEMS", *items]

    def command(self, model):
        """Picks a command that will succeed, and applies it to the model."""
        if self.random.random() < 0.65:
            return self.random.choice([self.sketches, self.ordered]).command(model)
        kind = self.random.choice("add add add add reserve incr append mset move del".split())
        one, other = self.random.sample(self.random.choice([self.strings, self.filters]), 2)
        text = b"%d," % self.random.getrandbits(20)
        if kind == "move" and one in model:
            copies = self.random.random() < 0.3
            model[other] = model[one] if copies else model.pop(one)
            return ["COPY", one, other, "REPLACE"] if copies else ["RENAME", one, other]
        if kind == "del":
            model.pop(one, None), model.pop(other, None)
            return ["DEL", one, other]
        if kind == "reserve" and one in self.filters and one not in model:
            model[one] = ()
            return ["BF.RESERVE", one, ERROR, self.random.choice([20_000, 600_000])]
        if kind == "append" and one in self.strings:
            model[one] = model.get(one, b"") + text
            return ["APPEND", one, text]
        if kind == "mset" and one in self.strings:
            model[one] = model[other] = text
            return ["MSET", one, text, other, text]
        if kind == "add":
            return self.add(model, self.random.choice(self.filters))
        model[self.counter] = b"%d" % (int(model.get(self.counter, 0)) + 1)
        return ["INCR", self.counter]

    def next_unit(self):
        model = dict(self.states[-1])
        commands = [self.command(model)]
        if self.random.random() < 0.2:
            commands = [["MULTI"], *commands, self.command(model), self.command(model), ["EXEC"]]
        self.states.append(model)
        return commands

    def write_until_killed(self, client, round_number, is_over=lambda: False):
        acknowledged = 0
        with suppress(EOFError, ConnectionError):
            while not is_over():
                units = [self.next_unit() for _ in range(self.random.choice([1, 1, 8]))]
                shared = [10**9 * round_number + 100 * (acknowledged // 4) + i for i in range(20)]
                commands = [command for unit in units for command in unit]
                commands += [[*add.split(), *shared] for _, add, _ in SHARED]
                client.send(b"".join(encode(*command) for command in commands))
                for unit in units:
                    replies = [client.read() for _ in unit]
                    assert not re.search("b['\"]-", repr(replies)), (unit, replies)
                    self.states.pop(0)
                    acknowledged += 1
                assert all(set(client.read()) <= {0, 1} for _ in SHARED)
                self.shared_items += shared
        return acknowledged

    def verify(self, client):
        found = {key: client("GET", key) for key in [*self.strings, self.counter]}
        found |= {key: client("BF.CARD", key) for key in self.filters if client("EXISTS", key)}
        found = {key: value for key, value in found.items() if value is not None}
        ordered = self.ordered.read(client)

        def holds(state):
            if self.ordered.expected(state) != ordered:
                return False
            sizes = {key: len(v) if key in self.filters else v for key, v in state.items()
                     if key not in self.sketches.keys | self.ordered.keys}
            return sizes == found and self.sketches.holds(client, state) and all(
                client("BF.MEXISTS", key, "never added", *state[key]) == [0] + [1] * len(state[key])
                for key in self.filters if key in state)

        self.states = [state for state in self.states if holds(state)][:1]
        assert self.states, f"no command left the keys as they are now: {found}"
        for _, _, ask in SHARED if self.shared_items else []:
            assert set(client(*ask.split(), *self.shared_items)) == {1}, ask
        self.shared_items = self.shared_items[-2000:]


def kill_while_starting(launch, chance, seen):
    server = launch(waits=False)
    deadline = time.monotonic() + 5
    while "SIMD" not in server.log() and time.monotonic() < deadline:
        time.sleep(0.0005)
    time.sleep(chance.uniform(0, 0.02))
    server.kill()
    seen["kills before it was ready"] += "Ready" not in server.log()


def run(folder, rounds, seed):
    chance = random.Random(seed)
    writers = [Writer(number, seed) for number in range(WRITERS)]
    seen = Counter()

    def launch(**options):
        return Server(folder / "server.log", "--threads", chance.choice([1, 2]), "--durability",
                      chance.choice(["always", "always", "everysec"]), "--snapshot-log-size",
                      "256kb", "--snapshot-log-percent", 0, **options)

    for round_number in range(rounds + 1):
        server = launch()
        assert "Ready" in server.log() and "degraded" not in server.log(), server.log()
        seen["torn groups"] += "torn" in server.log()
        control, *clients = (server.client() for _ in range(WRITERS + 1))
        if round_number == 0:
            add_ballast(control)
        check_ballast(control, [writer.ordered for writer in writers])
        for writer in writers:
            if round_number == 0:
                writer.sketches.create(control)
            writer.verify(control)
        if round_number == rounds:
            server.stop()
            return seen
        if round_number % 50 == 0:
            for reserve, _, _ in SHARED:
                control("DEL", reserve.split()[1]), control(*reserve.split(), "SHARDS", 4)
            for writer in writers:
                writer.shared_items = []
        with ThreadPoolExecutor(WRITERS) as pool:
            work = [pool.submit(writer.write_until_killed, client, round_number)
                    for writer, client in zip(writers, clients)]
            time.sleep(chance.uniform(0.01, 0.15))
            if chance.random() < 0.6:
                control("BGSAVE")
                time.sleep(chance.uniform(0, 0.03))
            server.kill()
            seen["acknowledged writes"] += sum(future.result() for future in work)
        for client in [control, *clients]:
            client.close()
        seen["kills in a snapshot"] += (server.dir / "snapshot.unfinished").exists()
        if chance.random() < 0.4:
            kill_while_starting(launch, chance, seen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        print(dict(run(Path(temporary), arguments.rounds, arguments.seed)))
