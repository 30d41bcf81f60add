"""A replica's bytes equal its primary's, whatever has happened to the link."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from group import Group
from harness import encode, wait_until
from kill_rounds import SHARED, Writer
from ordered_writes import add_ballast

TYPES = {b"string", b"bloom", b"window", b"cuckoo", b"counting", b"range", b"cms", b"hll", b"topk",
         b"tdigest", b"zset", b"vmap", b"trie", b"imported"}
# What RedisBloom's BF.SCANDUMP starts with for an empty filter of 144 bytes.
FOREIGN_HEADER = bytes.fromhex(
    "0000000000000000" "01000000" "05000000" "02000000" "9000000000000000" "8004000000000000"
    "0000000000000000" "7b14ae47e17a743f" "8fc2f5285c0f2640" "08000000" "6400000000000000" "00")


def filter_life(chance):
    """Commands that may well be refused, on filters that are being rebuilt."""
    key = chance.choice(SHARED)[0].split()[1]
    version, items = chance.randrange(1, 8), chance.sample(range(3000), 50)
    return chance.choice([
        ["FILTER.BEGIN", key, "WATERMARK", 0], ["FILTER.BACKFILL", key, version, "ITEMS", *items],
        ["FILTER.COMMIT", key, version], ["FILTER.DEL", key, version, *items],
        ["FILTER.DEGRADE", key], ["FILTER.COMPLETE", key], ["CF.COMPACT", "cuckoo"],
        ["COPY", key, "copy", "REPLACE"], ["BF.MADD", "imported", *items],
        ["SET", f"brief {version}", 1, "PX", 20], ["BF.MADD", "brief window", *items]])


def write(primary, writer, deadline):
    with primary.server.client() as client:
        while time.monotonic() < deadline:
            commands = [command for _ in range(8) for command in writer.next_unit()]
            items = writer.random.sample(range(10**6), 20)
            commands += [[*add.split(), *items] for _, add, _ in SHARED]
            commands.append(filter_life(writer.random))
            client.send(b"".join(encode(*command) for command in commands))
            for _ in commands:
                client.read()
            del writer.states[:-1]


@pytest.mark.parametrize("durability", ["always", "none"])
def test_every_type_has_the_same_bytes_after_cuts_kills_and_snapshots(tmp_path, durability):
    chance = random.Random(durability)
    with Group(tmp_path) as group, ThreadPoolExecutor(2) as pool:
        primary, *replicas = group.form(
            2, "--durability", durability, "--snapshot-log-size", "256kb", "--snapshot-log-percent",
            0, "--repl-lease-ms", 1000, "--min-replicas-to-write", 0)
        writers = [Writer(number, durability) for number in range(2)]
        with primary.server.client() as client:
            add_ballast(client)
            for writer in writers:
                writer.sketches.create(client)
            for reserve, _, _ in SHARED:
                client(*reserve.split(), "SHARDS", 4)
            client("BF.RESERVE", "brief window", 0.01, 100, "WINDOW", 1)
            client("BF.LOADCHUNK", "imported", 1, FOREIGN_HEADER)
            assert client("BF.LOADCHUNK", "imported", 145, bytes(144)) == b"OK"
        deadline = time.monotonic() + 5
        work = [pool.submit(write, primary, writer, deadline) for writer in writers]
        while time.monotonic() < deadline:
            time.sleep(chance.uniform(0, 0.15))
            group.network.cut() if chance.random() < 0.7 else replicas[0].restart()
            chance.choice(group.members)("BGSAVE")
        for future in work:
            future.result()
        wait_until(lambda: primary("KEYS", "brief ?") == [])
        for command in ["PFADD hll x", "VMAP.PUT vmap x y", "SET last 1"]:
            primary(*command.split())
        for replica in replicas:
            wait_until(lambda: replica("GET", "last") == b"1")
        expected = primary.contents()
        assert {primary("STATS", key)[1] for key in expected} == TYPES
        full_syncs, resumptions = primary.syncs()
        assert resumptions > 5 and (full_syncs == 2 or durability == "none")
        wait_until(lambda: replicas[1].info()["serves_reads"] == "1")
        assert replicas[1].contents() == expected
        replicas[0].restart()
        replicas[0].await_lease()
        assert replicas[0].contents() == expected
