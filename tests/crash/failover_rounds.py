"""Fails one server of a group under Sentinel, again and again, while a stock client keeps adding.

Meanwhile a reader asks every server, also one that is cut off, for the newest acknowledged items.
It may be refused, but must never be told that one is absent.

    PYTHONPATH=tests/support /usr/bin/python3 tests/crash/failover_rounds.py --rounds 50
"""

import argparse
import itertools
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import redis
from redis.sentinel import Sentinel

from group import SENTINELS, Group
from harness import Client, encode, free_ports, wait_until

NAME = "winnow"
ERROR = 0.01
PROBES = 20_000
# Each filter's commands: to create it, to add and to ask.
FILTERS = [[command.split() for command in line.split(", ")] for line in (
    f"BF.RESERVE bloom {ERROR} 2000, BF.MADD bloom, BF.MEXISTS bloom",
    f"BF.RESERVE window {ERROR} 2000 WINDOW 36000, BF.MADD window, BF.MEXISTS window",
    f"CF.RESERVE cuckoo 2000 ERROR {ERROR}, CF.INSERTNX cuckoo ITEMS, CF.MEXISTS cuckoo",
    f"CBF.RESERVE counting {ERROR} 2000, CBF.MADD counting, CBF.MEXISTS counting",
    f"RF.RESERVE range {ERROR} 2000, RF.ADD range, RF.MEXISTS range")]
FAILURES = ["kill the primary", "cut off the primary", "pause the primary", "switch over",
            "restart the primary", "kill a replica", "pause a replica", "cut off a replica"]


def start_sentinel(folder, port, primary, is_hurried):
    config = folder / f"sentinel-{port}.conf"
    config.write_text(f"""bind 127.0.0.1
port {port}
dir {folder}
logfile sentinel-{port}.log
sentinel monitor {NAME} 127.0.0.1 {primary.public} 2
sentinel down-after-milliseconds {NAME} 1000
sentinel failover-timeout {NAME} 4000
""")
    # Debian's redis-sentinel is a link to this program, and its package would start a service.
    program = folder / f"{port}-redis-sentinel"
    program.symlink_to(shutil.which("redis-check-rdb"))
    process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", program, config])

    def is_up():
        with suppress(OSError), Client(("127.0.0.1", port)) as client:
            # Or it takes 20 s to notice that a former primary is back.
            periods = ["INFO-PERIOD", 500, "PUBLISH-PERIOD", 300] if is_hurried else []
            return client("SENTINEL", "DEBUG", *periods)

    wait_until(is_up)
    return process


class Trial:
    def __init__(self, group, ports, seed):
        self.group, self.random, self.seen = group, random.Random(seed), Counter()
        self.sentinel = Sentinel([("127.0.0.1", port) for port in ports], socket_timeout=2)
        # All items below this are acknowledged.
        self.acknowledged = 0
        self.is_over = threading.Event()
        self.longest_gap = 0

    def write(self):
        client = self.sentinel.master_for(NAME)
        acknowledged_at = time.monotonic()
        while not self.is_over.wait(0.005):
            items = range(self.acknowledged, self.acknowledged + 10)
            pipeline = client.pipeline(transaction=False)
            for _, add, _ in FILTERS:
                pipeline.execute_command(*add, *items)
            try:
                pipeline.execute()
            except redis.RedisError:
                self.seen["writes that failed"] += 1
                time.sleep(0.03)
                continue
            self.acknowledged = items.stop
            self.longest_gap = max(self.longest_gap, time.monotonic() - acknowledged_at)
            acknowledged_at = time.monotonic()

    def read(self, member):
        while not self.is_over.is_set():
            with suppress(OSError, EOFError), member.server.client() as client:
                while not self.is_over.wait(0.005):
                    newest = range(max(self.acknowledged - 10, 0), self.acknowledged)
                    ask = random.choice(FILTERS)[2]
                    client.send(encode(*ask, *newest) + encode("FILTER.CHECK", ask[1], *newest))
                    for answer in (client.read(), client.read()):
                        is_refused = isinstance(answer, bytes)
                        assert is_refused or 0 not in answer, (member.public, ask, newest)
                        self.seen["reads refused" if is_refused else "reads answered"] += 1
            time.sleep(0.02)

    def primary(self):
        """Null unless all Sentinels name the same."""
        ports = {one.sentinel_get_master_addr_by_name(NAME)[1] for one in self.sentinel.sentinels}
        return next((member for member in self.group.members if {member.public} == ports), None)

    def is_whole(self):
        primary = self.primary()
        for one in self.sentinel.sentinels:
            state, replicas = one.sentinel_master(NAME), one.sentinel_slaves(NAME)
            if state["flags"] != "master" or state["num-other-sentinels"] != 2:
                return False
            if [(x["flags"], x["master-link-status"]) for x in replicas] != [("slave", "ok")] * 2:
                return False
        others = [member.info() for member in self.group.members if member is not primary]
        return primary and all((info.get("master_port"), info["serves_reads"])
                               == (str(primary.public), "1") for info in others)

    def await_writes(self):
        goal = self.acknowledged + 200
        wait_until(lambda: self.acknowledged >= goal)

    def fail(self, failure):
        primary, network = self.primary(), self.group.network
        others = [member for member in self.group.members if member is not primary]
        victim = self.random.choice(others) if "replica" in failure else primary
        if failure == "switch over":
            wait_until(lambda: self.switches_over())
        elif failure.startswith("restart"):
            victim.restart()
        elif failure.startswith("kill"):
            victim.server.kill()
        elif failure.startswith("pause"):
            victim.pause()
        else:
            network.partition([victim], [*self.group.members, SENTINELS])
        if victim is primary and not failure.startswith("restart"):
            wait_until(lambda: self.primary() not in (primary, None))
        self.await_writes()
        victim.start() if failure.startswith("kill") else victim.resume()
        network.heal()

    def switches_over(self):
        with suppress(redis.ResponseError):
            return self.sentinel.sentinels[0].execute_command("SENTINEL FAILOVER", NAME)

    def check(self):
        added = range(self.acknowledged)
        never_added = range(-PROBES * 1000, 0, 1000)
        for member, (_, _, ask) in itertools.product(self.group.members, FILTERS):
            assert member.state(ask[1]) == "complete", ask
            assert member(*ask, *added) == [1] * len(added), ask
            assert sum(member(*ask, *never_added)) <= ERROR * PROBES * 1.2, ask

    def run(self, failures):
        wait_until(self.is_whole)
        for failure in failures:
            self.longest_gap = 0
            self.await_writes()
            time.sleep(self.random.uniform(0, 0.2))
            self.fail(failure)
            wait_until(self.is_whole, 120)
            self.await_writes()
            print(f"{failure}: no write for {self.longest_gap:.1f} s", flush=True)
            self.check()
            self.seen[failure] += 1


def run(folder, failures, seed, is_hurried=True, lease_millis=2000):
    with Group(folder) as group, ThreadPoolExecutor(4) as pool:
        primary, *_ = group.form(2, "--repl-lease-ms", lease_millis)
        for reserve, _, _ in FILTERS:
            assert primary(*reserve) == primary("FILTER.COMPLETE", reserve[1]) == b"OK"
        ports = free_ports(3)
        sentinels = [start_sentinel(folder, port, primary, is_hurried) for port in ports]
        trial = Trial(group, ports, seed)
        work = [pool.submit(trial.write), *(pool.submit(trial.read, x) for x in group.members)]
        try:
            trial.run(failures)
        finally:
            trial.is_over.set()
            for sentinel in sentinels:
                sentinel.kill()
                sentinel.wait()
            for member in group.members:
                member.resume()
            for future in work:
                future.result()
        return trial.seen + Counter({"items": trial.acknowledged})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unhurried", action="store_true", help="keep Sentinel's own periods")
    arguments = parser.parse_args()
    chosen = random.Random(arguments.seed).choices(FAILURES, [6, 3, 3, 1, 1, 1, 1, 1],
                                                   k=arguments.rounds)
    with tempfile.TemporaryDirectory() as temporary:
        print(dict(run(Path(temporary), chosen, arguments.seed, not arguments.unhurried)))
