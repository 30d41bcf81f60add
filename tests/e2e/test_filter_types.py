"""The commands of the cuckoo, counting, window and range filters, BF.MERGE and PLAN."""

import subprocess
import time

import pytest

from harness import encode, wait_until

WRONG_TYPE = b"-WRONGTYPE Operation against a key holding the wrong kind of value"
RESERVES = {
    "bloom": ["BF.RESERVE", "f", 1e-7, 100],
    "window": ["BF.RESERVE", "f", 1e-7, 100, "WINDOW", 1000],
    "cuckoo": ["CF.RESERVE", "f", 100, "ERROR", 1e-7],
    "counting": ["CBF.RESERVE", "f", 1e-7, 100],
    "range": ["RF.RESERVE", "f", 1e-7, 100],
}
ADDS = {"BF": ["BF.MADD", "f"], "CF": ["CF.INSERT", "f", "ITEMS"], "CBF": ["CBF.MADD", "f"],
        "RF": ["RF.ADD", "f"]}


def family(kind):
    return RESERVES[kind][0].split(".")[0]


def as_map(reply):
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2])}


def pipeline(client, commands):
    client.send(b"".join(encode(*command) for command in commands))
    return [client.read() for _ in commands]


@pytest.mark.parametrize("kind", RESERVES)
def test_parameters_survive_a_kill_and_growth_uses_them(start, kind):
    first = start()
    assert first.client()(*RESERVES[kind], "SEED", 9, "SHARDS", 3, "EX", 1000) == b"OK"
    first.kill()
    server = start("--dir", first.dir)
    client = server.client()
    assert client(*RESERVES[kind]) == b"-ERR item exists"
    assert client(*ADDS[family(kind)], *range(20_000)) == [1] * 20_000
    assert sum(client(f"{family(kind)}.MEXISTS", "f", *range(50_000))) == 20_000
    stats = client.stats("f")
    assert (stats["type"].decode(), stats["seed"], stats["shards"]) == (kind, 9, 3)
    assert stats["items"] == 20_000 and stats["layers"] > 5 and 900 < client("TTL", "f") <= 1000
    assert 0 < float(stats["estimated_error"]) <= float(stats["target_error"]) == 1e-7
    assert server.metrics()['winnow_filter_filtered_total{key="f"}'] == 30_000


@pytest.mark.parametrize("kind", RESERVES)
def test_a_repaired_filter_answers_maybe(start, kind):
    first = start()
    first.client()(*RESERVES[kind]), first.client()(*ADDS[family(kind)], *range(50))
    first.stop()
    [log] = first.dir.glob("wal-*")
    data = bytearray(log.read_bytes())
    data[-20] ^= 1
    log.write_bytes(data)
    assert start("--dir", first.dir, "--repair").process.wait(60) == 0
    client = start("--dir", first.dir).client()
    assert client(f"{family(kind)}.MEXISTS", "f", 49, 12345) == [1, 1]
    assert client.stats("f")["state"] == b"degraded"


def test_one_item_a_thousand_times_takes_no_memory(client):
    client("CF.RESERVE", "c", 16384, "EXPANSION", 2)
    before = client("MEMORY", "USAGE", "c")
    assert set(pipeline(client, [["CF.ADD", "c", "same"]] * 1000)) == {1}
    assert client("MEMORY", "USAGE", "c") <= before + 16
    assert client("CF.COUNT", "c", "same") == 1000
    assert pipeline(client, [["CF.DEL", "c", "same"]] * 1001) == [1] * 1000 + [0]


@pytest.mark.parametrize("kind", ["cuckoo", "counting"])
def test_each_item_of_a_grown_filter_is_deleted_and_the_others_stay(client, kind):
    prefix, items = family(kind), list(range(10_000))
    client(*(["CF.RESERVE", "f", 1000] if kind == "cuckoo" else ["CBF.RESERVE", "f", 0.01, 1000]))
    client(*ADDS[prefix], *items)
    while items:
        gone, items = items[:500], items[500:]
        assert pipeline(client, [[f"{prefix}.DEL", "f", item] for item in gone]) == [1] * 500
        assert not items or all(client(f"{prefix}.MEXISTS", "f", *items))
    assert client.stats("f")["items"] == 0
    assert not any(client(f"{prefix}.MEXISTS", "f", *range(10_000)))


def test_reply_types_in_resp3(client):
    client("HELLO", 3)
    commands = ["CF.ADD c a", "CF.COUNT c a", "CF.DEL c a", "CBF.ADD b a", "CBF.COUNT b a",
                "CBF.DEL b z", "RF.ADD r 1", "RF.RANGE r 0 1", "RF.INFO r", "CBF.INFO b"]
    client.send("".join(f"{command}\r\n" for command in commands).encode())
    assert "".join(client.read_typed()[0] for _ in commands) == "#:##:#*#%%"


def test_a_full_cuckoo_filter_refuses_as_redisbloom_does_and_loses_nothing(client):
    client("CF.RESERVE", "f", 1000, "EXPANSION", 0)
    replies = client("CF.INSERT", "f", "ITEMS", *range(2000))
    assert set(replies[:1000]) == {1} and set(replies[1200:]) == {-1}
    assert client("CF.ADD", "f", "more") == b"-Filter is full"
    assert all(client("CF.MEXISTS", "f", *(i for i, reply in enumerate(replies) if reply == 1)))


def test_compaction_of_a_large_filter_frees_its_layers(client):
    client("CF.RESERVE", "f", 20_000)
    reserved = client("MEMORY", "USAGE", "f")
    client("CF.INSERT", "f", "ITEMS", *range(70_000))
    for first in range(10_000, 70_000, 5000):
        pipeline(client, [["CF.DEL", "f", item] for item in range(first, first + 5000)])
    assert client("CF.COMPACT", "f") == b"OK"
    assert client("MEMORY", "USAGE", "f") < reserved + 1000
    assert all(client("CF.MEXISTS", "f", *range(10_000)))


def test_saturated_counters_are_shown(client):
    assert client("CBF.MADD", "f", *["x"] * 20) == [1] + [0] * 19
    stats = client.stats("f")
    assert client("CBF.COUNT", "f", "x") == 15
    assert stats["saturated_counters"] == stats["counters_per_item"]


def test_a_window_forgets_also_across_a_restart(start):
    first = start()
    client = first.client()
    client("BF.RESERVE", "w", 1e-6, 1000, "WINDOW", 4)
    before = time.time()
    assert client("BF.MADD", "w", "old", "renewed") == [1, 1]
    after = time.time()
    first.kill()
    client = start("--dir", first.dir).client()
    time.sleep(max(0, before + 2.5 - time.time()))
    assert client("BF.ADD", "w", "renewed") == 0 or time.time() > before + 4
    time.sleep(max(0, after + 5.01 - time.time()))
    assert client("BF.EXISTS", "w", "old") == 0
    assert client("BF.EXISTS", "w", "renewed") == client("BF.CARD", "w") == 1 \
        or time.time() > before + 6.5
    assert client("TYPE", "w") == b"MBbloom--" and client("BF.INFO", "w", "CAPACITY") == [1000]


@pytest.fixture
def stepped_clock(tmp_path):
    """An environment whose wall clock is ahead by as many seconds as a file has bytes."""
    ahead, library = tmp_path / "ahead", tmp_path / "clock.so"
    source = """
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        extern "C" int clock_gettime(clockid_t clock, timespec* time) {
          const int result = syscall(SYS_clock_gettime, clock, time);
          struct stat file;
          if (clock == CLOCK_REALTIME && syscall(SYS_newfstatat, -1, AHEAD, &file, 0) == 0)
            time->tv_sec += file.st_size;
          return result;
        }"""
    subprocess.run(["c++", "-shared", "-fPIC", f'-DAHEAD="{ahead}"', "-o", library, "-xc++", "-"],
                   input=source, text=True, check=True)
    return {"LD_PRELOAD": str(library)}, lambda seconds: ahead.write_bytes(bytes(seconds))


def await_step(server, logged_bytes):
    wait_until(lambda: server.client().info("aof_current_size") != logged_bytes)


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_clock_is_no_time_for_a_window(start, stepped_clock, step):
    env, set_ahead = stepped_clock
    set_ahead(3600)
    first = start(env=env)
    client = first.client()
    client("BF.RESERVE", "w", 1e-6, 1000, "WINDOW", 600)
    client("BF.ADD", "w", "before")
    logged = client.info("aof_current_size")
    set_ahead(3600 + step)
    await_step(first, logged)
    client("BF.ADD", "w", "after")
    client("COPY", "w", "copy")
    client("RESTORE", "restored", 0, client("DUMP", "w"))
    client("BF.RESERVE", "new", 1e-6, 1000, "WINDOW", 600)
    client("BF.MADD", "new", "before", "after")

    def answers():
        return {tuple(client("BF.MEXISTS", key, "before", "after"))
                for key in ["w", "copy", "restored", "new"]}

    assert answers() == {(1, 1)}
    last = first
    for time_down, expected in [(300, (1, 1)), (500, (0, 0))]:
        last.kill()
        step += time_down
        set_ahead(3600 + step)
        last = start("--dir", first.dir, env=env)
        client = last.client()
        assert answers() == {expected}


def test_a_replicas_window_keeps_its_primarys_time(start, stepped_clock):
    env, set_ahead = stepped_clock
    primary = start(env=env)
    replica = start("--replicaof", f"127.0.0.1:{primary.port}", env=env)
    writer, reader = primary.client(), replica.client()
    writer("BF.RESERVE", "w", 1e-6, 1000, "WINDOW", 600)
    version = writer("FILTER.BEGIN", "w", "WATERMARK", 0)
    writer("BF.ADD", "w", "before")
    wait_until(lambda: reader("BF.EXISTS", "w", "before") == 1)
    logged = writer.info("aof_current_size")
    set_ahead(3600)
    wait_until(lambda: reader("BF.EXISTS", "w", "before") == 0 or "has stepped" in replica.log())
    assert "has stepped" in replica.log()
    await_step(primary, logged)
    writer("BF.ADD", "w", "after")
    assert reader("BF.MEXISTS", "w", "before", "after") == [1, 1]
    assert writer("FILTER.COMMIT", "w", version) == b"OK"
    assert reader("BF.MEXISTS", "w", "before", "after") == [1, 1]
    wait_until(lambda: reader("DUMP", "w") == writer("DUMP", "w"))


def test_a_window_goes_on_when_a_slow_clock_is_corrected(start, stepped_clock):
    env, set_ahead = stepped_clock
    set_ahead(3600)
    first = start(env=env)
    first.client()("BF.RESERVE", "w", 1e-6, 1000, "WINDOW", 0.5)
    first.client()("BF.ADD", "w", "x")
    first.stop()
    set_ahead(0)
    client = start("--dir", first.dir, env=env).client()
    time.sleep(0.7)
    assert client("BF.EXISTS", "w", "x") == 1
    set_ahead(3600)
    wait_until(lambda: client("BF.EXISTS", "w", "x") == 0)


def test_a_refused_add_to_a_window_breaks_no_watch(server, client):
    client("BF.RESERVE", "w", 1e-9, 10, "WINDOW", 1000, "NONSCALING")
    client("BF.MADD", "w", *range(100)), client("WATCH", "w")
    assert server.client()("BF.ADD", "w", "more") == b"-ERR non scaling filter is full"
    assert pipeline(client, [["MULTI"], ["PING"], ["EXEC"]])[-1] == [b"PONG"]


def test_ranges_of_integers(client):
    client("RF.RESERVE", "r", 1e-6, 100)
    assert client("RF.RANGE", "r", "-inf", "+inf") == 0
    assert client("RF.ADD", "r", -2**63, 1000, 2**63 - 1, 1000) == [1, 1, 1, 0]
    asked = [(1000, 1000), (0, 999), (1001, 2024), (-5, 1000), ("-inf", -2**63), (2**63 - 1, "inf"),
             (2, 1), ("a", 5), (0, 2**62)]
    assert pipeline(client, [["RF.RANGE", "r", *bounds] for bounds in asked]) == [
        1, 0, 0, 1, 1, 1, b"-ERR min is above max",
        b"-ERR min or max is not an integer or out of range", 1]
    assert b"PREFIXLEN" in client("RF.PREFIX", "r", "1")
    assert client("RF.RANGE", "missing", 1, 2) == client("RF.EXISTS", "missing", "x") == 0


def test_a_value_that_is_no_integer_refuses_only_its_own_command(client):
    refusal = b"-ERR value is not an integer or out of range"
    assert client("RF.ADD", "r", 1, "1.5") == refusal and client("EXISTS", "r") == 0
    commands = [["RF.ADD", "r", 5], ["RF.ADD", "r", 6, 2**63], ["RF.ADD", "r", 7]]
    assert pipeline(client, commands) == [[1], refusal, [1]]
    assert pipeline(client, [["RF.EXISTS", "r", v] for v in (5, "", 6, 7)]) == [1, refusal, 0, 1]


def test_prefixes_of_strings(client):
    client("RF.RESERVE", "p", 1e-6, 100, "PREFIXLEN", 4)
    assert client("RF.ADD", "p", "winnow", "wind", "") == [1, 1, 1]
    prefixes = ["", "w", "winn", "winnower", "wino", "x"]
    assert pipeline(client, [["RF.PREFIX", "p", p] for p in prefixes]) == [1, 1, 1, 1, 0, 0]
    assert client("RF.MEXISTS", "p", "wind", "win", "") == [1, 0, 1]
    assert (client("RF.RANGE", "p", "wia", "wiz"), client("RF.RANGE", "p", "woa", "woz")) == (1, 0)
    assert as_map(client("RF.INFO", "p"))["Number of items inserted"] == 3


@pytest.mark.parametrize("command, cause", [
    ("BF.RESERVE f 0.01 10 WINDOW 0", "window"), ("BF.RESERVE f 0.01 10 WINDOW inf", "window"),
    ("BF.RESERVE f 0.01 10 WINDOW", "syntax"), ("BF.RESERVE f 1e-11 10 WINDOW 5", "1e-10"),
    ("CF.RESERVE f 100 ERROR 2", "error rate"), ("CF.RESERVE f 100 EROR 0.1", "'EROR'"),
    ("CBF.RESERVE f 100 0.01", "error rate"), ("CBF.RESERVE f 0.01 10 WINDOW 5", "'WINDOW'"),
    ("RF.RESERVE f 0.01 10 MAXRANGE 0", "MAXRANGE"), ("RF.RESERVE f 0.1 10 PREFIXLEN 257", "256"),
    ("RF.RESERVE f 0.01 10 MAXRANGE 5 PREFIXLEN 5", "both"), ("RF.RESERVE f 1e-11 10", "1e13"),
    ("CBF.DEL f x", "not found"), ("BF.MERGE f 1 g", "not found"), ("BF.MERGE f 2 g", "numkeys"),
    ("BF.MERGE f 0 g", "numkeys"), ("PLAN TREE CAPACITY 5 ERROR 0.1", "BLOOM"),
    ("PLAN BLOOM CAPACITY 5", "two of"), ("PLAN BLOOM CAPACITY 5 ERROR 7", "error rate"),
    ("PLAN CUCKOO CAPACITY 1000000 MEMORY 1kb", "at least"),
    ("PLAN RANGE ERROR 0.1 MEMORY 1mb X", "'X'"),
])
def test_a_mistake_is_named_and_makes_no_key(client, command, cause):
    reply = client(*command.split())
    assert reply.startswith(b"-") and cause.encode() in reply and client("DBSIZE") == 0


@pytest.mark.parametrize("command", ["CBF.EXISTS f 1", "CBF.COUNT f 1", "CBF.DEL f 1", "RF.ADD f 1",
                                     "RF.EXISTS f 1", "RF.RANGE f 1 2", "RF.PREFIX f 1"])
def test_another_type_is_an_error_and_not_absent(client, command):
    client("BF.ADD", "f", 1)
    assert client(*command.split()) == WRONG_TYPE


def test_a_merge_keeps_the_targets_items_expiry_and_counts(client):
    for key, items in (("a", range(300)), ("b", range(200, 500)), ("d", range(500, 600))):
        client("BF.RESERVE", key, 0.001, 1000, "EX", 1000), client("BF.MADD", key, *items)
    client("BF.EXISTS", "d", 1)
    for _ in range(3):
        assert client("BF.MERGE", "d", 3, "a", "b", "d") == b"OK"
        assert client("BF.CARD", "d") == pytest.approx(600, abs=15)
    assert client.stats("d")["queries"] == 1 and client("TTL", "d") > 900
    assert all(client("BF.MEXISTS", "d", *range(600)))
    assert client("BF.MERGE", "new", 1, "a") == b"OK" and client("TTL", "new") == -1
    assert client("COMMAND", "GETKEYS", "BF.MERGE", "d", 2, "a", "b") == [b"d", b"a", b"b"]


def test_a_refused_merge_says_why_and_changes_nothing(client):
    for key, first in (("a", 0), ("b", 20_000)):
        client("BF.RESERVE", key, 0.01, 20_000)
        client("BF.MADD", key, *range(first, first + 20_000))
    client("BF.RESERVE", "seeded", 0.01, 20_000, "SEED", 1), client("CF.ADD", "cuckoo", 1)
    client("BF.RESERVE", "window", 0.01, 20_000, "WINDOW", 60)
    before = client("DUMP", "a")
    for source, cause in (("b", b"error rate"), ("seeded", b"seeds"), ("window", b"WINDOW"),
                          ("cuckoo", b"WRONGTYPE")):
        assert cause in client("BF.MERGE", "a", 1, source)
    assert client("DUMP", "a") == before


@pytest.mark.parametrize("kind", ["BLOOM", "BLOOM WINDOW 60", "BLOOM NONSCALING", "COUNTING",
                                  "CUCKOO SHARDS 3", "RANGE MAXRANGE 99", "RANGE PREFIXLEN 4"])
@pytest.mark.parametrize("given", ["CAPACITY 100 ERROR 0.01", "CAPACITY 700000 ERROR 1e-5",
                                   "ERROR 0.001 MEMORY 1000000", "CAPACITY 100000 MEMORY 400000"])
def test_a_plan_is_what_its_command_allocates(client, kind, given):
    plan = as_map(client("PLAN", *kind.split(), *given.split()))
    assert client("DBSIZE") == 0 and client(*plan["command"].split()) == b"OK"
    stats = client.stats("key")
    assert (stats["memory_bytes"], stats["shards"]) == (plan["memory_bytes"], plan["shards"])
    assert float(stats["target_error"]) == float(plan["error"])
    if "MEMORY" in given:
        assert 0.95 <= plan["memory_bytes"] / int(given.split()[-1]) <= 1
