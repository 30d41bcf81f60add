"""The commands of the Count-Min, HyperLogLog, Top-K and t-digest sketches."""

import json
import time
from pathlib import Path

import pytest

from harness import encode

# What Redis 8.8 gave for GET and PFCOUNT after PFADD of the first so many of "item 0", "item 1"...
FROM_REDIS = json.loads(Path(__file__).with_name("redis_hyperloglogs.json").read_text())


def items(first, end):
    return [f"item {i}" for i in range(first, end)]


def as_map(reply):
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2])}


def test_a_count_passes_32_bits(client):
    client("CMS.INITBYDIM", "s", 2000, 5)
    narrow = client.stats("s")
    assert [client("CMS.INCRBY", "s", "x", 3 * 10**9) for _ in "12"] == [[3 * 10**9], [6 * 10**9]]
    assert client("CMS.INCRBY", "s", "y", 1, "x", 2**63 - 1) == b"-CMS: INCRBY overflow"
    assert client("CMS.QUERY", "s", "x", "y") == [6 * 10**9, 0]
    assert (narrow["counter_bits"], client.stats("s")["counter_bits"]) == (32, 64)


@pytest.mark.parametrize("rest, error", [
    ("2 a b WEIGHTS 1", "wrong number of keys/weights"), ("2 a b WEIGHTS 1 -1", "negative"),
    (f"2 a b WEIGHTS 1 {2**62}", "overflow"), ("2 a none", "does not exist"),
    ("1 narrow", "width/depth"), ("1 seeded", "seed")])
def test_a_refused_count_min_merge_changes_nothing(client, rest, error):
    for key in "abd":
        client("CMS.INITBYDIM", key, 100, 5), client("CMS.INCRBY", key, "x", 7)
    client("CMS.INITBYDIM", "narrow", 99, 5), client("CMS.INITBYDIM", "seeded", 100, 5, "SEED", 1)
    before = client("DUMP", "d")
    assert error in client("CMS.MERGE", "d", *rest.split()).decode()
    assert client("DUMP", "d") == before


def test_a_merge_takes_other_shard_counts_and_keeps_the_expiry(client):
    client("CMS.INITBYPROB", "a", 0.001, 0.01, "SHARDS", 8), client("CMS.INITBYDIM", "b", 2000, 7)
    client("CMS.INCRBY", "a", "x", 3), client("CMS.INCRBY", "b", "x", 4)
    client("EXPIRE", "a", 1000)
    assert client("CMS.MERGE", "a", 2, "a", "b", "WEIGHTS", 2, 10) == b"OK"
    assert (client("CMS.QUERY", "a", "x"), client.stats("a")["shards"]) == ([46], 8)
    assert client("TTL", "a") > 900


@pytest.mark.parametrize("create, good, bad, ask, answer", [
    ("CMS.INITBYDIM k 100 5", "CMS.INCRBY k x 2", "CMS.INCRBY k x 2 y z", "CMS.QUERY k x", [6]),
    ("CMS.INITBYDIM k 100 5", "CMS.INCRBY k x 2", "CMS.INCRBY k x 2 y", "CMS.QUERY k x", [6]),
    ("TOPK.RESERVE k 3", "TOPK.ADD k x", "TOPK.ADD k x " + "y" * 2**20, "TOPK.COUNT k x", [3]),
    ("TDIGEST.CREATE k", "TDIGEST.ADD k 2", "TDIGEST.ADD k 2 nan", "TDIGEST.RANK k 5", [3])],
    ids=lambda words: str(words)[:20])
def test_a_bad_request_in_a_pipeline_fails_alone(client, create, good, bad, ask, answer):
    client(*create.split())
    client.send(b"".join(encode(*line.split()) for line in [good, good, bad, good]))
    assert [client.read_typed()[0] == "-" for _ in range(4)] == [False, False, True, False]
    assert client(*ask.split()) == answer


@pytest.mark.parametrize("made", FROM_REDIS, ids=lambda made: str(made["items"]))
def test_hyperloglogs_go_both_ways_with_redis(client, made):
    string, half = bytes.fromhex(made["string"]), made["items"] // 2
    client("PFADD", "ours", *items(0, made["items"]))
    assert client("PFCOUNT", "ours") == made["count"]
    assert (client("GET", "ours"), client("TYPE", "ours")) == (string, b"string")

    client("SET", "theirs", string[:15] + b"\x80" + string[16:], "EX", 1000)
    assert client("PFCOUNT", "theirs") == client("PFCOUNT", "theirs", "ours") == made["count"]
    assert client("PFADD", "theirs", *items(0, half)) == 0
    for key in ("ours", "theirs"):
        assert client("PFADD", key, *items(half, made["items"] + 500)) == 1
    assert client("PFCOUNT", "theirs") == client("PFCOUNT", "ours") > made["count"]
    assert client("TTL", "theirs") > 900 and client.stats("theirs")["type"] == b"hll"


def test_the_string_commands_see_a_hyperloglog_as_its_string(client):
    client("PFADD", "h", "a", "b"), client("EXPIRE", "h", 1000)
    string = client("GET", "h")
    assert (client("STRLEN", "h"), client("MGET", "h")) == (len(string), [string])
    assert client("APPEND", "h", "x") == len(string) + 1
    assert client("GET", "h") == string + b"x" and client("TTL", "h") > 900
    for command in ("PFCOUNT h", "PFADD h c", "PFMERGE d h"):
        assert client(*command.split()).startswith(b"-INVALIDOBJ")
    assert client("GET", "h") == string + b"x" and client("EXISTS", "d") == 0


def test_a_hyperloglog_merge_can_be_repeated_and_folds_to_the_lower_precision(client):
    client("PFRESERVE", "a", "ERROR", 0.005), client("PFRESERVE", "b", "PRECISION", 10)
    client("PFRESERVE", "all", "PRECISION", 10), client("PFADD", "all", *items(0, 9000))
    client("PFADD", "a", *items(0, 6000)), client("PFADD", "b", *items(4000, 9000))
    for _ in range(3):
        assert client("PFMERGE", "d", "a", "b") == b"OK"
        assert client("PFCOUNT", "d") == client("PFCOUNT", "a", "b") == client("PFCOUNT", "all")
    assert [client.stats(key)["precision"] for key in "abd"] == [16, 10, 10]
    client("SET", "copy", client("GET", "a")), client("PFADD", "copy", *items(6000, 7000))
    assert client.stats("copy")["precision"] == 16


@pytest.mark.release_only
def test_a_union_of_many_keys_takes_little_memory(server, client):
    client("SET", "h", bytes.fromhex(FROM_REDIS[-1]["string"]))
    client("TDIGEST.CREATE", "d", "COMPRESSION", 5000), client("TDIGEST.ADD", "d", *range(50_000))
    assert client("PFCOUNT", *["h"] * 20_000) == FROM_REDIS[-1]["count"]
    assert client("TDIGEST.MERGE", "e", 1000, *["d"] * 1000) == b"OK"
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 100_000


def test_one_long_name_does_not_make_every_top_k_reply_look_large(client):
    client("CONFIG", "SET", "client-reply-buffer-limit", "1mb")
    client("TOPK.RESERVE", "t", 10, 100_000, 7, 0.9), client("TOPK.ADD", "t", "x" * 200_000)
    assert client("TOPK.ADD", "t", *["a"] * 6000) == [None] * 6000


def test_a_narrow_top_k_lists_no_item_twice(client):
    client("TOPK.RESERVE", "t", 12, 4, 3, 0.9)
    for step in range(30):
        client("TOPK.ADD", "t", *(f"name\0{i * i % (step % 10 + 1)}" for i in range(100)))
        listed = client("TOPK.LIST", "t")
        assert len(listed) == len(set(listed)) <= 10 and b"name\x000" in listed


def test_huge_top_k_increments_take_no_longer_than_small_ones(client):
    def seconds(increment):
        client("DEL", "t"), client("TOPK.RESERVE", "t", 2, 1, 2, 0.9)
        pairs = [word for item in items(0, 20_000) for word in (item, increment)]
        start = time.monotonic()
        assert len(client("TOPK.INCRBY", "t", *pairs)) == 20_000
        return time.monotonic() - start

    # A step for each unit would take minutes.
    assert seconds(100_000) < seconds(1) + 10
    reply = client("TOPK.INCRBY", "t", "x", 100_001, "item 19999", 5)
    assert b"100,000" in reply[0] and reply[1] is None


@pytest.mark.parametrize("samples, answers", [
    ([], "nan nan | nan nan nan | nan nan nan | -2 -2 -2 | -2 -2 -2 | nan nan | nan"),
    ([4], "4 4 | 4 4 4 | 0 0.5 1 | -1 0 1 | 1 0 -1 | 4 inf | 4"),
    ([0.1] * 5000 + [4] * 5000,
     "0.1 4 | 0.1 4 4 | 0 0.75 1 | -1 7500 10000 | 10000 2500 -1 | 0.1 0.1 | 0.1"),
    ([-1e308, 4, 1e308], "-1e+308 1e+308 | -1e+308 4 1e+308 | 0 0.5 1 | -1 1 3 | 3 1 -1"
                         " | -1e+308 4 | -5e+307")])
def test_a_digests_edge_cases(client, samples, answers):
    client("TDIGEST.CREATE", "d"), client("TDIGEST.ADD", "d", *samples)
    for bad in ("nan", "inf", "-inf"):
        assert client("TDIGEST.ADD", "d", 7, bad).startswith(b"-ERR T-Digest")
    replies = [[client("TDIGEST.MIN", "d"), client("TDIGEST.MAX", "d")],
               client("TDIGEST.QUANTILE", "d", 0, 0.5, 1),
               *(client(f"TDIGEST.{name}", "d", "-inf", 4, "inf")
                 for name in ("CDF", "RANK", "REVRANK")),
               client("TDIGEST.BYRANK", "d", 0, 1), [client("TDIGEST.TRIMMED_MEAN", "d", 0, 0.5)]]
    assert " | ".join(" ".join(x.decode() if isinstance(x, bytes) else str(x) for x in reply)
                      for reply in replies) == answers


def test_stats_and_metrics_give_each_sketchs_error_bound(server, client):
    client("CMS.INITBYDIM", "cms", 100, 3), client("TOPK.RESERVE", "topk", 1, 1, 1, 0.9)
    client("TDIGEST.CREATE", "tdigest"), client("PFADD", "hll")
    keys = ["cms", "hll", "topk", "tdigest"]
    assert [client.stats(key)["error_bound"] for key in keys] == [0] * 4
    client("CMS.INCRBY", "cms", "x", 5000), client("PFADD", "hll", *range(5000))
    client("TOPK.ADD", "topk", *range(5000)), client("TDIGEST.ADD", "tdigest", *range(5000))
    metrics = server.metrics()
    for key in keys:
        stats = client.stats(key)
        assert stats["items"] == pytest.approx(5000, abs=100) and 50 < stats["error_bound"] < 5000
        for name in ("items", "error_bound", "memory_bytes"):
            assert metrics[f'winnow_sketch_{name}{{key="{key}",type="{key}"}}'] == stats[name]


@pytest.mark.parametrize("question, expected", [
    ("CMS ERROR 0.001", {"width": 2000, "depth": 10}),
    ("CMS CAPACITY 1000000 ERROR 0.0001 PROBABILITY 0.01 SHARDS 4", {"width": 20000, "depth": 7}),
    ("CMS CAPACITY 10000000000 MEMORY 1mb", {"error": b"0.000153"}),
    ("CMS ERROR 0.001 MEMORY 100kb", {"capacity": 2**30 - 1}),
    ("HLL ERROR 0.01", {"precision": 14, "error": b"0.008125"}),
    ("HLL MEMORY 4kb", {"precision": 12}),
    ("HLL ERROR 0.01 MEMORY 600", {"capacity": 240})])
def test_plan_predicts_a_sketchs_memory(client, question, expected):
    plan = as_map(client("PLAN", *question.split()))
    assert {name: plan[name] for name in expected} == expected
    assert client(*plan["command"].split()) == b"OK"
    if question.startswith("CMS"):
        client("CMS.INCRBY", "key", "x", plan["capacity"])
    else:
        client("PFADD", "key", *range(min(plan["capacity"], 50_000)))
    assert client.stats("key")["memory_bytes"] == plan["memory_bytes"]


@pytest.mark.parametrize("command, error", [
    ("CMS.INITBYDIM k 5 2000", "depth"), (f"CMS.INITBYDIM k {2**40} 5", "2^40"),
    ("CMS.INITBYPROB k 1e-300 0.5", "2^40"), ("CMS.INITBYDIM k 5 5 SHARDS 0", "shards"),
    ("CMS.INITBYDIM k 5 5 SHARD 2", "'SHARD'"), (f"CMS.INITBYDIM k {2**37} 5", "OOM"),
    ("PFRESERVE k PRECISION 3", "[4, 18]"), ("PFRESERVE k ERROR 0.002", "0.00203125"),
    ("PFRESERVE k SIZE 9", "PRECISION or ERROR"), ("TOPK.RESERVE k 20000000", "16777216"),
    ("TOPK.RESERVE k 5 5 2000 0.9", "depth"), (f"TOPK.RESERVE k 5 {2**32 - 1} 900 1", "OOM"),
    ("TDIGEST.CREATE k COMPRESSION 100001", "100000"), ("PLAN CMS CAPACITY 5", "two of"),
    ("PLAN CMS ERROR 0.1 PROBABILITY 2", "prob"), ("PLAN HLL MEMORY 9", "at least"),
    (f"PLAN CMS ERROR 0.1 CAPACITY {2**62}", "2^62")])
def test_what_cannot_be_made_is_refused_by_name(client, command, error):
    assert error in client(*command.split()).decode()
    assert client("DBSIZE") == 0
