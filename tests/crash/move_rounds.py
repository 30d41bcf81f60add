"""Kills the source, the target, the mover or etcd at each step of a slot's move.

The slot has keys of every kind. Writers keep an exact model of theirs, and a reader asks every
server for the newest acknowledged items. It may be refused, but never told that one is absent.

    PYTHONPATH=tests/support /usr/bin/python3 tests/crash/move_rounds.py --large-bytes 1000000000
"""

import argparse
import itertools
import re
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import BIN, TIMEOUT, cli, wait_until
from kill_rounds import SHARED, Writer
from ordered_writes import add_ballast, check_ballast
from shards import Follower, Shards, map_of, move, tag_for

# The first of the second shard, and so the one that a rebalance gives back to it.
SLOT = 8192
TAG = tag_for(SLOT)
STEPS = ["planned", "copying", "catching up", "frozen", "delivered", "committed", "cleaning up"]
VICTIMS = ["source", "target", "mover", "etcd"]
FILTERS = [[command.split() for command in kind] for kind in SHARED]
LARGE = [["BF.RESERVE", "large"], ["BF.MADD", "large"], ["BF.MEXISTS", "large"]]
MARKER = "written during the copy"


class Tagged(Follower):
    """It puts the writers' keys in the one slot."""

    def __init__(self, trial):
        super().__init__(trial.shards.members)
        self.keys = trial.keys

    def attempt(self, commands):
        return super().attempt([[TAG + word if word in self.keys else word for word in command]
                                for command in commands])


class Trial:
    def __init__(self, shards, large_bytes, seed):
        self.shards, self.seen, self.is_over = shards, Counter(), threading.Event()
        self.writers = [Writer(number, seed) for number in range(2)]
        self.keys = {add[1] for _, add, _ in [*FILTERS, LARGE]}
        for writer in self.writers:
            self.keys |= {*writer.strings, *writer.filters, writer.counter, *writer.sketches.keys,
                          writer.sketches.scratch, *writer.ordered.keys}
        # All items below this are acknowledged.
        self.acknowledged = 0
        self.client = Tagged(self)
        with shards.members[1].server.client() as owner:
            add_ballast(owner, TAG)
        for writer in self.writers:
            writer.sketches.create(self.client)
        for reserve in [*(kind[0] for kind in FILTERS), [*LARGE[0], 0.01, large_bytes * 7 // 10]]:
            assert self.client(*reserve) == self.client("FILTER.COMPLETE", reserve[1]) == b"OK"

    def write_model(self, writer):
        client = Tagged(self)
        while not self.is_over.wait(0.002):
            unit = writer.next_unit()
            try:
                replies = client.attempt(unit)
                assert not re.search("b['\"]-", repr(replies)), (unit, replies)
                writer.states.pop(0)
                self.seen["acknowledged writes"] += 1
            except (EOFError, ConnectionError):
                client.turn_to(None)
                writer.verify(client)
        writer.verify(client)

    def add(self):
        client = Tagged(self)
        while not self.is_over.wait(0.005):
            items = range(self.acknowledged, self.acknowledged + 10)
            for _, add, _ in [*FILTERS, LARGE]:
                assert set(client(*add, *items)) <= {0, 1}
            self.acknowledged = items.stop

    def read(self):
        asks = itertools.cycle(ask for _, _, ask in [*FILTERS, LARGE])
        while not self.is_over.wait(0.005):
            command, key = next(asks)
            for member in self.shards.members:
                newest = range(max(self.acknowledged - 10, 0), self.acknowledged)
                with suppress(OSError, EOFError), member.server.client() as client:
                    client("READONLY")
                    answer = client(command, TAG + key, *newest)
                    assert isinstance(answer, bytes) or 0 not in answer, (member.public, key)
                    self.seen["reads refused" if isinstance(answer, bytes) else "reads"] += 1

    def check(self):
        goal = self.acknowledged + 20
        wait_until(lambda: self.acknowledged >= goal)
        added = range(self.acknowledged)
        for _, _, ask in [*FILTERS, LARGE]:
            assert self.client.stats(ask[1])["state"] == b"complete", ask
            assert self.client(*ask, *added) == [1] * len(added), ask

    def at_step(self, step, act):
        """Has act() run there, in the next move. Gives an event for when it has."""
        seen, has_acted = Counter(), threading.Event()

        def act_once():
            if not seen["acted"]:
                seen["acted"] = 1
                act()
                has_acted.set()

        def on_request(data):
            reached = {"planned": b"IMPORT\r\n$5\r\nBEGIN" in data,
                       "copying": b"$7\r\nRECORDS" in data and seen["batches"] == 1,
                       "catching up": MARKER.encode() in data,
                       "frozen": b"IMPORT\r\n$3\r\nEND" in data,
                       "delivered": seen["ended"] and b"/v3/kv/txn" in data}
            seen["batches"] += b"$7\r\nRECORDS" in data
            seen["ended"] += reached["frozen"]
            if reached["copying"] and step == "catching up":
                # It is too large to be left for the freeze.
                Tagged(self)("SET", TAG + MARKER, MARKER * 20_000)
            if reached.get(step):
                act_once()
            if reached["delivered"] and step == "committed":
                return act_once
            if reached["delivered"] and step == "cleaning up":
                return threading.Timer(0.005, act_once).start

        self.client("DEL", TAG + MARKER)
        for tripwire in self.shards.tripwires:
            tripwire.on_request = on_request
        return has_acted

    def serving(self):
        """The servers that would take a write in the slot."""
        def takes_write(member):
            with suppress(OSError, EOFError):
                return member("DEL", TAG + "nothing") == 0

        return [member for member in self.shards.members if takes_write(member)]

    def run_round(self, source, target, step, victim, recover):
        """The slot starts and ends at `target`. recover() brings a server back, or replaces it."""
        assert move(target, source, SLOT) == ""
        movers = []
        kill = {"source": source.server.kill, "target": target.server.kill,
                "mover": lambda: movers[0].kill(), "etcd": self.shards.etcd.kill}[victim]
        has_killed = self.at_step(step, kill)
        movers.append(subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", BIN / "winnow-cli", "-p", str(source.server.port),
             "cluster", "rebalance"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        assert has_killed.wait(TIMEOUT), (step, victim)
        time.sleep(0.05)
        # A slot that the target has got stays there.
        assert target not in self.serving() or source not in self.serving(), (step, victim)
        if victim == "etcd":
            self.shards.etcd.start()
        elif victim == "source":
            source = recover(source)
        elif victim == "target":
            target = recover(target)
        output = movers[0].communicate(timeout=5 * TIMEOUT)[0]
        self.seen["moves rolled back"] += b"rolled back" in output
        if victim == "mover":
            cli(source.server, "cluster", "rebalance")
        else:
            assert b"not all slots were moved" not in output, output
        wait_until(lambda: map_of(target)["move"] is None)
        wait_until(lambda: self.serving() == [target])
        wait_until(lambda: source.server.metrics()["winnow_keys"] == 0)
        self.check()
        return source, target

    def run(self, rounds):
        """Calls rounds() under load."""
        with ThreadPoolExecutor(4) as pool:
            work = [pool.submit(self.add), pool.submit(self.read),
                    *(pool.submit(self.write_model, writer) for writer in self.writers)]
            try:
                rounds()
            finally:
                self.is_over.set()
                for future in work:
                    future.result()
        check_ballast(self.client, [writer.ordered for writer in self.writers])
        return self.seen + Counter({"items": self.acknowledged})


def restart(member):
    member.start()
    return member


def run(folder, cases, large_bytes, seed):
    with Shards(folder, has_tripwires=True) as shards:
        source, target = shards.create(2)
        trial = Trial(shards, large_bytes, seed)

        def rounds():
            for step, victim in cases:
                trial.run_round(source, target, step, victim, restart)
                print(f"{victim} killed when {step}", flush=True)

        return trial.run(rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--large-bytes", type=int, default=3_000_000)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        cases = itertools.product(arguments.steps, VICTIMS)
        print(dict(run(Path(temporary), cases, arguments.large_bytes, arguments.seed)))
