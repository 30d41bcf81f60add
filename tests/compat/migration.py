"""Migrates from a real Redis with RedisBloom, which it empties, and compares the answers.

    PYTHONPATH=tests/support /usr/bin/python3 tests/compat/migration.py --peer 127.0.0.1:6380
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import Client, Server, cli

RECORDING = Path(__file__).with_name("peer_filters.json")


def batches(first, end):
    return ([f"user:{i}" for i in range(at, min(at + 10_000, end))]
            for at in range(first, end, 10_000))


def answers(client, key, first, end):
    return [x for items in batches(first, end) for x in client("BF.MEXISTS", key, *items)]


def record(peer):
    """Small filters' chunks and false positives, for the tests that have no peer."""
    filters = {}
    for name, options in {"grown": [0.05, 20], "equal-layers": [0.2, 60, "EXPANSION", 1],
                          "nonscaling": [0.03, 200, "NONSCALING"]}.items():
        peer("BF.RESERVE", name, *options), peer("BF.MADD", name, *next(batches(0, 190)))
        chunks = [[0]]
        while (step := peer("BF.SCANDUMP", name, chunks[-1][0]))[0] != 0:
            chunks.append([step[0], step[1].hex()])
        filters[name] = {"chunks": chunks[1:], "items": peer("BF.CARD", name), "false_positives": [
            i for i, x in enumerate(answers(peer, name, 0, 1000)) if x and i >= 190]}
    RECORDING.write_text("{\n%s\n}\n" % ",\n".join(json.dumps({name: value})[1:-1]
                                                   for name, value in filters.items()))


def compare(peer, address, items, probes, folder):
    for some in batches(0, items):
        peer("BF.MADD", "grown", *some)
    for some in batches(0, 100_000):
        peer("PFADD", "dense", *some)
        peer("ZADD", "ranks", *(word for name in some for word in (hash(name) / 7, name)))
    peer("PFADD", "sparse", "a", "b"), peer("SET", b"\xff", b"\x00", "EX", 1000)
    peer("EXPIRE", "grown", 1000), peer("RPUSH", "list", "x"), peer("CF.ADD", "cuckoo", "x")
    server = Server(folder / "server.log")
    print(cli(server, "migrate", "--from", f"redis://{address}", status=1).stdout.decode(), end="")
    first = items - probes // 10
    expected = answers(peer, "grown", first, first + probes)
    for _ in range(2):
        client = server.client()
        assert answers(client, "grown", first, first + probes) == expected
        for question in [["BF.CARD", "grown"], ["PFCOUNT", "dense"], ["PFCOUNT", "sparse"],
                         ["ZRANGE", "ranks", 0, -1, "WITHSCORES"], ["GET", b"\xff"]]:
            assert client(*question) == peer(*question), question
        for key in ["grown", b"\xff", "ranks"]:
            assert abs(client("PEXPIRETIME", key) - peer("PEXPIRETIME", key)) < 1000
        server.kill()
        server = Server(folder / "server.log")
    print(f"{probes} equal answers, {sum(expected) - probes // 10} of them false positives,",
          f"from {server.client().stats('grown')['layers']} layers; and again after kill -9")
    server.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", required=True)
    parser.add_argument("--items", type=int, default=5_000_000)
    parser.add_argument("--probes", type=int, default=1_000_000)
    parser.add_argument("--record", action="store_true")
    given = parser.parse_args()
    host, port = given.peer.rsplit(":", 1)
    redis = Client((host, int(port)))
    redis("FLUSHALL")
    with tempfile.TemporaryDirectory() as temporary:
        record(redis) if given.record else compare(redis, given.peer, given.items, given.probes,
                                                   Path(temporary))
