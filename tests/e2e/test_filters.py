from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from harness import encode, wait_until


def in_batches(call, items):
    return [x for start in range(0, len(items), 1000) for x in call(*items[start:start + 1000])]


@pytest.mark.parametrize("sizing", ["reserved", "nonscaling", "grown"])
def test_half_of_a_dictionary_is_loaded_and_all_of_it_queried(server, sizing):
    words = Path("/usr/share/dict/american-english-insane").read_bytes().splitlines()
    added, never_added = words[::2], words[1::2]
    stock = redis.Redis(port=server.port)
    filters = stock.bf()
    if sizing != "grown":
        filters.create("words", 0.01, len(added), noScale=sizing == "nonscaling" or None)

    new = sum(in_batches(lambda *items: filters.madd("words", *items), added))
    answers = in_batches(lambda *items: filters.mexists("words", *items), words)
    assert all(answers[::2])
    rate = sum(answers[1::2]) / len(never_added)
    print(f"{sizing}: {len(added)} of {len(words)} words, false positive rate {rate:.4%}")
    assert 0 < rate <= 0.01

    metrics = server.metrics()
    assert metrics['winnow_filter_queries_total{key="words"}'] == len(words)
    assert metrics['winnow_filter_fallbacks_total{key="words"}'] == sum(answers)
    assert metrics['winnow_filter_filtered_total{key="words"}'] == len(words) - sum(answers)
    assert metrics['winnow_filter_fill_ratio{key="words"}'] == new / filters.info("words").capacity

    target = stock.info()["simd_target"]
    assert f"SIMD target {target}," in server.log()
    assert target not in ("Scalar", "Emu128", "SCALAR", "EMU128")


def test_batches_into_ten_thousand_filters_from_several_connections(server):
    def items(worker, key):
        return [f"{worker}:{key}:{i}" for i in range(30)]

    def sweep(worker, command):
        client = server.client()
        replies = []
        for first in range(0, 10000, 100):
            keys = range(first, first + 100)
            client.send(b"".join(encode(command, key, *items(worker, key)) for key in keys))
            replies += [answer for _ in keys for answer in client.read()]
        return set(replies)

    # Each filter grows twice.
    server.client()("CONFIG", "SET", "bf-initial-size", 20)
    with ThreadPoolExecutor(3) as pool:
        assert all(seen <= {0, 1} for seen in pool.map(sweep, range(3), ["BF.MADD"] * 3))
        assert list(pool.map(sweep, range(3), ["BF.MEXISTS"] * 3)) == [{1}] * 3
    assert server.client()("BF.INFO", 9999, "FILTERS") == [3]
    assert server.open_files() < 50


@pytest.mark.release_only
def test_an_idle_server_is_small(client, server):
    assert client("PING") == b"PONG"
    assert server.resident_bytes() < 20e6


@pytest.mark.release_only
def test_a_default_filter_takes_no_more_than_319_bytes(server, client):
    def add_to(keys):
        for first in keys[::500]:
            client.send(b"".join(encode("BF.ADD", f"filter:{first + i}", "x") for i in range(500)))
            assert all(client.read() == 1 for _ in range(500))

    # The buffers and the code are paged in first.
    add_to(range(500))
    before = server.resident_bytes()
    add_to(range(500, 100500))
    assert int(client.info("used_memory")) / 100500 <= 319
    assert (server.resident_bytes() - before) / 100000 <= 319


@pytest.mark.release_only
def test_a_deleted_filter_gives_its_memory_back(server, client):
    client("BF.RESERVE", "f", 0.01, 100_000_000)
    client("BF.MADD", "f", *range(300000))
    assert server.resident_bytes() > 130e6
    client("DEL", "f")
    wait_until(lambda: server.resident_bytes() < 70e6)


@pytest.mark.full
@pytest.mark.release_only
def test_a_filter_of_more_than_4_gib_saves_and_loads(start):
    client = start("--maxmemory", "12gb", "--durability", "none").client()
    assert client("BF.RESERVE", "f", 1e-7, 1 << 30) == b"OK"
    assert client("MEMORY", "USAGE", "f") > 1 << 32
    in_batches(lambda *items: client("BF.MADD", "f", *items), range(500000))
    iterator, chunk = client("BF.SCANDUMP", "f", 0)
    while iterator != 0:
        assert client("BF.LOADCHUNK", "g", iterator, chunk) == b"OK"
        iterator, chunk = client("BF.SCANDUMP", "f", iterator)
    answers = in_batches(lambda *items: client("BF.MEXISTS", "g", *items), range(1000000))
    assert answers == [1] * 500000 + [0] * 500000
