"""Filters that RedisBloom made, from a recording; and migrate, with a Winnow as its source."""

import json
import struct

import pytest

from harness import cli
from migration import RECORDING, answers, batches

FILTERS = json.loads(RECORDING.read_text())


def chunks_of(name):
    return [(iterator, bytes.fromhex(data)) for iterator, data in FILTERS[name]["chunks"]]


def load(client, key, chunks):
    return [client("BF.LOADCHUNK", key, *chunk) for chunk in chunks]


def false_positives(client, key):
    found = answers(client, key, 0, 1000)
    assert all(found[:190])
    return [i for i, x in enumerate(found) if x and i >= 190]


@pytest.mark.parametrize("name", FILTERS)
def test_it_answers_as_it_did_there_also_when_a_restart_cuts_the_load(start, server, client, name):
    *early, last = chunks_of(name)
    assert set(load(client, "f", early)) == {b"OK"} and all(answers(client, "f", 0, 1000))
    client("SAVE"), server.kill()
    client = start("--dir", server.dir).client()
    assert load(client, "f", [last]) == [b"OK"]
    client("RESTORE", "g", 0, client("DUMP", "f"))
    for key in "fg":
        assert false_positives(client, key) == FILTERS[name]["false_positives"]
        assert client("BF.CARD", key) == FILTERS[name]["items"]


def test_it_takes_adds_within_its_rate_and_a_rebuild_gives_it_the_fast_layout(client):
    load(client, "f", chunks_of("grown")), load(client, "full", chunks_of("nonscaling"))
    assert client("BF.MADD", "full", *range(100))[-1].endswith(b"non scaling filter is full")
    assert client("BF.MADD", "f", "new", "new") == [1, 0]
    for items in batches(190, 50_000):
        client("BF.MADD", "f", *items)
    assert all(answers(client, "f", 0, 50_000))
    assert sum(answers(client, "f", 50_000, 150_000)) < 0.05 * 100_000
    assert b"must be rebuilt" in client("BF.MERGE", "g", 1, "f")
    client("FILTER.BEGIN", "f", "WATERMARK", 0), client("BF.ADD", "f", "late")
    client("FILTER.COMMIT", "f", 2)
    stats = client.stats("f")
    assert (stats["type"], stats["hash"], stats["target_error"]) == (b"bloom", b"xxh3-128", b"0.05")
    assert client("FILTER.CHECK", "f", "late") == [1]


def test_wrong_chunks_are_refused_by_name(client):
    (_, header), first, second, *_ = chunks_of("grown")
    old_hash = header[:12] + struct.pack("<I", 1) + header[16:]
    assert b"32-bit hash" in client("BF.LOADCHUNK", "f", 1, old_hash)
    for at in range(len(header)):
        client("BF.LOADCHUNK", "lie", 1, header[:at] + b"\xff" + header[at + 1:])
        client("BF.LOADCHUNK", "lie", *first), client("STATS", "lie"), client("DEL", "lie")
    assert client.info("used_memory") == "0"
    load(client, "f", [(1, header)])
    assert b"in the order" in client("BF.LOADCHUNK", "f", *second)
    assert b"bad data" in client("BF.LOADCHUNK", "f", second[0], first[1] + second[1])
    assert load(client, "f", [first, first])[0] == b"OK"
    assert client.stats("f")["state"] == b"degraded"


def test_migrate_copies_with_expiry_and_names_what_it_leaves(start, server, client):
    source = start("--requirepass", "p@ss")
    there = source.client()
    there("AUTH", "p@ss")
    load(there, "filter", chunks_of("grown"))
    there("ZADD", "ranks", "-inf", "last", *(word for i in range(5000) for word in (i / 7, i)))
    there("MSET", *(word for i in range(500) for word in (f"s{i}", i)), b"\xff\n", b"\x00")
    there("PFADD", "visits", *range(5000)), there("TRIE.SET", "trie\x1b", "a", "b")
    for key in ["filter", "ranks", "s1"]:
        there("EXPIRE", key, 1000)
    client("SET", "s2", "mine"), client("ZADD", "ranks", 1, "mine")
    url = f"redis://:p%40ss@127.0.0.1:{source.port}"
    report = cli(server, "migrate", "--from", url, status=1).stdout.decode()
    assert sorted(line.split(": ")[1] for line in report.splitlines()[:-1]) == [
        "ranks", "s2", "trie\\x1b"]
    assert client("GET", "s2") == b"mine" and client("DBSIZE") == there("DBSIZE") - 1
    cli(server, "migrate", "--from", url, "--match", "[rs]*", "--replace")
    for question in [["ZRANGE", "ranks", 0, -1, "WITHSCORES"], ["PFCOUNT", "visits"],
                     ["MGET", "s2", b"\xff\n"], ["TTL", "s3"]]:
        assert client(*question) == there(*question)
    assert all(900 < client("TTL", key) <= 1000 for key in ["filter", "ranks", "s1"])
    assert false_positives(client, "filter") == FILTERS["grown"]["false_positives"]
