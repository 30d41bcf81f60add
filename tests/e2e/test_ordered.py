import socket
import struct
import time

import pytest

import heartbeats
from harness import encode, wait_until


def start_waiting(server, control, *command):
    before = int(control.info("blocked_clients"))
    waiter = server.client()
    waiter.send(encode(*command))
    wait_until(lambda: int(control.info("blocked_clients")) == before + 1)
    return waiter


@pytest.mark.parametrize("leaving", ["close", "reset", "half-close", "kill"])
def test_waiters_are_served_in_order_and_one_that_has_gone_takes_nothing(server, client, leaving):
    first, gone, last = (start_waiting(server, client, "BZPOPMIN", "z", 0) for _ in range(3))
    assert client("CLIENT", "LIST").count(b"flags=b") == 3
    assert server.metrics()["winnow_blocked_connections"] == 3
    if leaving == "kill":
        assert client("CLIENT", "KILL", "%s:%d" % gone.socket.getsockname()) == b"OK"
    elif leaving == "half-close":
        gone.socket.shutdown(socket.SHUT_WR)
    else:
        linger = struct.pack("ii", leaving == "reset", 0)
        gone.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        gone.close()
    wait_until(lambda: client.info("blocked_clients") == "2")
    last.send(encode("PING"))
    assert client("ZADD", "z", 1, "a", 2, "b", 3, "c") == 3
    assert first.read() == [b"z", b"a", b"1"]
    assert (last.read(), last.read()) == ([b"z", b"b", b"2"], b"PONG")
    assert client("ZRANGE", "z", 0, -1) == [b"c"]


def test_a_wait_ends_at_its_timeout_and_the_pipeline_goes_on(server, client):
    client("HELLO", 3)
    started = time.monotonic()
    client.send(encode("SET", "k", 1) + encode("BZMPOP", 0.2, 1, "z", "MIN")
                + encode("BZPOPMAX", "z", 0.1) + encode("GET", "k"))
    assert [client.read_typed()[0] for _ in range(4)] == ["+", "_", "_", "$"]
    assert time.monotonic() - started >= 0.3
    assert (client("ZADD", "z", 1, "a"), client("ZCARD", "z")) == (1, 1)
    # It must not keep the server from stopping.
    server.left_waiting = start_waiting(server, server.client(), "BZPOPMIN", "never", 1e15)


@pytest.mark.parametrize("shards", [0, 4])
def test_heartbeats_keep_the_count_exact_and_the_memory_flat(server, shards):
    seen = heartbeats.run(server, seconds=3, rate=5000, life_millis=500, shards=shards)
    assert seen["checks with one right answer"] > seen["checks"] / 4
    # All 15,000 members would take 900 KB.
    assert max(seen["used"]) < 600_000


def test_the_sweep_frees_a_set_that_nobody_asks_about_also_after_a_restart(start, tmp_path):
    flags = ("--dir", tmp_path / "data")
    server = start(*flags)
    members = [word for i in range(20_000) for word in (i, i)]
    assert server.client()("ZADDEX", "z", "PX", 1500, *members) == 20_000
    server.client()("ZADDEX", "kept", "EX", 1000, 1, "a")
    server.kill()
    client = start(*flags).client()
    wait_until(lambda: client("DBSIZE") == 1)
    assert int(client.info("used_memory")) < 2000
    assert 900 < client("ZTTL", "kept", "MEMBERS", 1, "a")[0] <= 1000


def test_the_metrics_give_the_figures_of_stats_and_count_scheduled_checks(start):
    server = start("--validate-interval", 1)
    client = server.client()
    client("ZADD", "z", *(word for i in range(50_000) for word in (i, i)))
    client("TRIE.SET", "t", "a", "b")
    stats, metrics = client.stats("z"), server.metrics()
    assert sum(stats["heights"]) == stats["items"] == 50_000
    assert len(stats["heights"]) == stats["levels"]
    assert stats["heights"][1] == pytest.approx(50_000 / 32, rel=0.2)
    assert 16 <= stats["search_path_p99"] <= 28
    assert 400_000 < stats["pool_used_bytes"] <= stats["pool_bytes"] < stats["memory_bytes"]
    for figure in ("items", "search_path_p99", "pool_used_bytes", "pool_bytes", "memory_bytes"):
        assert metrics[f'winnow_ordered_{figure}{{key="z",type="zset"}}'] == stats[figure]
    series = 'winnow_ordered_items_by_height{key="z",type="zset",height="2"}'
    assert metrics[series] == stats["heights"][1]
    assert metrics['winnow_ordered_items{key="t",type="trie"}'] == 1
    wait_until(lambda: server.metrics()["winnow_validations_total"] >= 2)
    assert server.metrics()["winnow_validation_failures_total"] == 0


def test_a_wait_for_a_sets_lock_is_counted(server, client):
    client("ZADD", "z", *(word for i in range(50_000) for word in (i, i)))
    other = server.client()

    def has_waited():
        other.send(encode("ZUNIONSTORE", "copy", 1, "z"))
        for _ in range(50):
            client("ZSCORE", "z", 1)
        other.read()
        return float(client.stats("z")["lock_wait_seconds"]) > 0.001

    wait_until(has_waited)
