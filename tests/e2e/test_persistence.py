import json
import resource
import shutil
import stat
import subprocess
import time

import pytest
import redis

from harness import BIN, TIMEOUT, encode, wait_until


@pytest.fixture
def restart(start):
    def kill_and_start(server, *flags, **options):
        server.kill()
        again = start("--dir", server.dir, *flags, **options)
        again.dir = server.dir
        return again
    return kill_and_start


def tool(directory, *flags):
    command = [BIN / "winnow-server", "--dir", directory, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def newest_segment(server):
    return max(server.dir.glob("wal-*"))


@pytest.mark.parametrize("durability", ["always", "everysec"])
def test_parameters_survive_a_kill_and_growth_uses_them(start, restart, durability):
    server, twin = start("--durability", durability), start().client()
    for client in server.client(), twin:
        client("BF.RESERVE", "f", 1e-7, 100, "EXPANSION", 3, "SEED", 9)
        client("BF.MADD", "f", *range(50))
    client = restart(server, "--bf-error-rate", 0.2, "--bf-expansion-factor", 7).client()
    for each in client, twin:
        assert each("BF.MADD", "f", *range(5000)) == [0] * 50 + [1] * 4950
    assert {**client.stats("f"), "created_at": 0} == {**twin.stats("f"), "created_at": 0}
    assert not any(client("BF.MEXISTS", "f", *range(5000, 100000)))


@pytest.mark.parametrize("saves", [False, True])
def test_loaded_and_restored_filters_keep_their_items(server, client, restart, saves):
    client("BF.MADD", "f", *range(3000))
    client("RESTORE", "restored", 0, client("DUMP", "f"))
    iterator, chunk = client("BF.SCANDUMP", "f", 0)
    while iterator != 0:
        client("BF.LOADCHUNK", "loaded", iterator, chunk)
        iterator, chunk = client("BF.SCANDUMP", "f", iterator)
    answers = client("BF.MEXISTS", "f", *range(6000))
    client("DEL", "f")
    assert not saves or client("SAVE") == b"OK"
    client = restart(server).client()
    for key in "restored", "loaded":
        assert client("BF.MEXISTS", key, *range(6000)) == answers


def test_expiry_times_are_absolute(server, client, restart):
    client("SET", "saved", 1, "EX", 1000)
    client("SET", "kept", 1, "PX", 2000)
    client("SAVE")
    client("BF.RESERVE", "logged", 0.01, 100, "EX", 1000)
    client("SET", "gone", 1, "PX", 2000)
    assert client("PERSIST", "kept") == 1
    deadlines = [client("PEXPIRETIME", key) for key in ["saved", "logged"]]
    server.kill()
    time.sleep(2)
    client = restart(server).client()
    assert [client("PEXPIRETIME", key) for key in ["saved", "logged", "kept", "gone"]] == [
        *deadlines, -1, -2]


def test_declared_instances_are_created_once(start, restart, tmp_path):
    config = tmp_path / "winnow.json"
    config.write_text(json.dumps({"instances": ["BF.RESERVE f 0.01 1000"]}))
    server = start("--config", config)
    server.client()("BF.ADD", "f", "x")
    assert restart(server, "--config", config).client()("BF.MEXISTS", "f", "x", "y") == [1, 0]


def test_without_a_log_only_a_save_writes(start, restart):
    server = start("--durability", "none")
    client = server.client()
    client("SET", "a", 1)
    assert not server.dir.exists()
    assert client("SAVE") == b"OK"
    client("SET", "a", 2)
    assert list(files(server.dir)) == ["snapshot"]
    server = restart(server, "--durability", "none")
    client = server.client()
    assert client("INCR", "a") == 2
    client.send(encode("SHUTDOWN", "SAVE"))
    assert server.process.wait(TIMEOUT) == 0
    assert restart(server).client()("GET", "a") == b"2"


def test_a_save_never_replaces_data_that_was_not_loaded(start):
    late = start("--durability", "none")
    other = start("--dir", late.dir)
    other.client()("SET", "a", 1)
    assert b"another winnow-server" in late.client()("SAVE")
    other.stop()
    assert b"did not load" in late.client()("SHUTDOWN", "SAVE")
    assert late.client().info("rdb_last_bgsave_status") == "err"


def test_the_snapshot_file_alone_is_a_backup(server, start, tmp_path):
    stock = redis.Redis(port=server.port)
    stock.bf().madd("f", *range(1000))
    assert stock.bgsave()
    wait_until(lambda: stock.info()["rdb_saves"] == 1)
    assert abs(stock.lastsave().timestamp() - time.time()) < TIMEOUT
    (tmp_path / "restored").mkdir()
    shutil.copy(server.dir / "snapshot", tmp_path / "restored")
    assert "is sound: 1 keys" in tool(tmp_path / "restored", "--check").stdout
    client = start("--dir", tmp_path / "restored").client()
    assert client("BF.MEXISTS", "f", *range(1000), "no") == [1] * 1000 + [0]


def test_a_backup_under_way_keeps_its_bytes_when_the_snapshot_is_replaced(server, client, tmp_path):
    snapshot = server.dir / "snapshot"
    client("SET", "a", 1), client("SAVE")
    first = snapshot.read_bytes()
    with snapshot.open("rb") as being_copied:
        client("SET", "a", 2), client("SAVE")
        assert being_copied.read() == first
    second = snapshot.read_bytes()
    (tmp_path / "link").hardlink_to(snapshot)
    client("SET", "a", 3), client("SAVE")
    assert (tmp_path / "link").read_bytes() == second


def test_snapshots_run_by_themselves_and_bound_the_disk(start, restart):
    server = start("--snapshot-log-size", "1mb")
    client = server.client()

    def disk_bytes():
        return int(subprocess.run(["du", "-sb", server.dir], capture_output=True).stdout.split()[0])

    for i in range(300):
        client("SET", "k", b"%03d" % i * 30000)
    wait_until(lambda: disk_bytes() < 2e6)
    client("BF.RESERVE", "f", 0.01, 10_000_000)
    wait_until(lambda: client("SAVE") == b"OK")
    client("DEL", "f")
    wait_until(lambda: disk_bytes() < 2e6)
    assert restart(server).client()("GET", "k") == b"299" * 30000


def test_the_log_takes_17_bytes_an_item_of_any_length(server, client):
    client("BF.RESERVE", "f", 0.001, 100000)
    for first in range(0, 20000, 100):
        client("BF.MADD", "f", *(f"{i:0200}" for i in range(first, first + 100)))
    logged = int(client.info("aof_current_size"))
    # What is present already is not logged again.
    assert client("BF.ADD", "f", f"{0:0200}") == 0
    assert server.metrics()["winnow_log_size_bytes"] == logged
    server.stop()
    assert logged <= newest_segment(server).stat().st_size <= 17 * 20000


def test_metrics_follow_the_log_and_the_snapshot(server, client):
    for i in range(10):
        client("INCR", "n")
    client("SAVE")
    metrics = server.metrics()
    assert metrics["winnow_log_fsync_seconds_count"] == 10
    assert metrics['winnow_log_fsync_seconds_bucket{le="+Inf"}'] == 10
    assert metrics["winnow_log_fsync_seconds_sum"] > 0 == metrics["winnow_log_size_bytes"]
    assert metrics["winnow_snapshot_last_size_bytes"] == (server.dir / "snapshot").stat().st_size
    assert metrics["winnow_snapshot_last_timestamp_seconds"] == pytest.approx(time.time(), abs=60)
    assert metrics["winnow_snapshots_total"] == 1


def test_the_directory_is_private_and_has_one_user(server, client, start):
    client("SAVE")
    assert {stat.S_IMODE(path.stat().st_mode) for path in server.dir.iterdir()} == {0o600}
    assert stat.S_IMODE(server.dir.stat().st_mode) == 0o700
    for flags in [], ["--durability", "none"], ["--check"], ["--repair"]:
        second = start("--dir", server.dir, *flags)
        assert second.process.wait(TIMEOUT) == 1 and "another winnow-server" in second.log()


def test_an_unusable_directory_is_named(start, tmp_path):
    (tmp_path / "file").write_text("keep")
    assert "file: Not a directory" in start("--dir", tmp_path / "file").log()
    assert "does not exist" in tool(tmp_path / "missing", "--check").stderr
    assert "no snapshot and no log" in tool(tmp_path, "--check").stderr
    assert "Ready" in start("--dir", f"{tmp_path}/new/deeper/").log()


def test_a_torn_group_is_dropped_and_logged(server, client, restart):
    client("SET", "a", "first"), client("SET", "a", "second")
    server.kill()
    segment = newest_segment(server)
    segment.write_bytes(segment.read_bytes().replace(b"second", b"sec\0\0\0"))
    server = restart(server)
    assert "Dropped a torn commit group" in server.log()
    assert server.client()("APPEND", "a", "!") == 6
    assert restart(server).client()("GET", "a") == b"first!"


def test_corruption_is_refused_until_it_is_repaired(server, client, restart):
    client("BF.ADD", "f", "x"), client("SET", "a", "payload"), client("SET", "b", 2)
    server.stop()
    segment = newest_segment(server)
    segment.write_bytes(segment.read_bytes().replace(b"payload", b"pAyload"))
    before = files(server.dir)
    refused, checked = restart(server), tool(server.dir, "--check")
    assert refused.process.wait(TIMEOUT) == checked.returncode == 1
    for text in refused.log(), checked.stderr:
        assert f"{segment} is corrupt at offset" in text
    assert files(server.dir) == before

    assert "1 filters degraded" in tool(server.dir, "--repair").stdout
    assert set(before.values()) < set(files(server.dir).values())
    client = restart(server).client()
    assert client("MGET", "a", "b") == [None, b"2"]
    assert client("BF.MEXISTS", "f", "x", "y") == [1, 1]
    assert client.stats("f")["state"] == b"degraded"


def limit_file_size(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("durability", ["always", "everysec"])
def test_a_full_disk_refuses_writes_until_there_is_room(start, restart, durability):
    server = start("--durability", durability)
    client = server.client()
    client("BF.RESERVE", "f", 1e-9, 1_000_000)
    limit_file_size(server, 300_000)
    # This is more than the room that is kept, so it is in memory when the disk refuses it.
    client.send(encode("BF.MADD", "f", *range(30000)) + encode("PING"))
    assert client.read().startswith(b"-MISCONF The write is not on disk")
    assert client.read() == b"PONG"
    assert b"File too large" in client("BF.ADD", "f", 1)
    assert client("BF.EXISTS", "f", "no") == 0
    assert client.info("aof_last_write_status") == "err"
    assert server.metrics()["winnow_log_refusing_writes"] == 1
    assert client("SAVE").startswith(b"-ERR cannot write")
    assert not list(server.dir.glob("*.unfinished"))

    limit_file_size(server, resource.RLIM_INFINITY)
    wait_until(lambda: client("BF.ADD", "f", 1) == 0)
    assert "writes resume" in server.log()
    assert restart(server).client()("BF.CARD", "f") == 30000


def test_a_snapshot_frees_a_log_that_cannot_grow(server, client, restart):
    limit_file_size(server, 400_000)
    for _ in range(3):
        assert client("SET", "k", "x" * 60_000) == b"OK"
    assert b"not on disk" in client("SET", "k", "y" * 300_000)
    assert client("SAVE") == b"OK"
    wait_until(lambda: client("APPEND", "k", "!") == 300_001)
    assert restart(server).client()("STRLEN", "k") == 300_001


def test_a_repair_degrades_a_declared_filter_that_was_lost(start, restart, tmp_path):
    config = tmp_path / "winnow.json"
    config.write_text(json.dumps({"instances": ["BF.RESERVE f 0.01 1000"]}))
    server = start("--config", config)
    server.client()("BF.ADD", "f", "x"), server.client()("SAVE")
    server.stop()
    (server.dir / "snapshot").write_bytes(b"")
    assert "1 filters degraded" in tool(server.dir, "--repair", "--config", config).stdout
    assert restart(server, "--config", config).client()("BF.EXISTS", "f", "x") == 1


@pytest.mark.parametrize("ends_with", ["the copies", "SIGTERM", "SHUTDOWN SAVE"])
def test_copies_that_wait_for_a_snapshot_hold_up_nothing(server, client, restart, ends_with):
    client("BF.RESERVE", "large", 0.001, 50_000_000)
    copiers = [server.client() for _ in range(6)]
    for i, copier in enumerate(copiers):
        copier("BF.INSERT", i, "CAPACITY", 3_500_000, "ITEMS", "x")
    client("BGSAVE")
    for i, copier in enumerate(copiers):
        copier.send(encode("COPY", i, f"copy {i}"))
    assert not any(client("BF.MEXISTS", "large", *range(40000)))
    if ends_with == "SIGTERM":
        return server.stop()
    if ends_with == "SHUTDOWN SAVE":
        client.send(encode("SHUTDOWN", "SAVE"))
        assert server.process.wait(TIMEOUT) == 0 and server.log().count("Saved a snapshot") == 2
        return
    assert [copier.read() for copier in copiers] == [1] * 6
    client = restart(server).client()
    assert all(client("BF.MEXISTS", f"copy {i}", "x", "y") == [1, 0] for i in range(6))


def test_a_client_that_stops_sending_still_gets_its_replies(client):
    client.send(encode("INCR", "n") * 5000 + encode("QUIT"))
    client.socket.shutdown(1)
    assert [client.read() for _ in range(5001)] == [*range(1, 5001), b"OK"]


@pytest.mark.full
@pytest.mark.release_only
def test_a_filter_of_more_than_4_gib_is_saved_in_little_memory_and_loads_in_sight(start, restart):
    server = start("--maxmemory", "6gb")
    client = server.client()
    client("BF.RESERVE", "f", 1e-7, 1 << 30)
    client("BF.MADD", "f", *range(500000))
    before = server.resident_bytes()
    client("BGSAVE")
    while client.info("rdb_bgsave_in_progress") == "1":
        assert client("BF.ADD", "f", time.monotonic_ns()) == 1
        assert server.resident_bytes() < before + 64e6
        time.sleep(0.5)
    items = client("BF.CARD", "f")

    server = restart(server, "--maxmemory", "6gb", waits=False)
    wait_until(lambda: "Listening" in server.log())
    client = server.client()
    for command in ["BF.EXISTS", "f", 1], ["BF.ADD", "f", 1], ["PING"], ["SAVE"]:
        assert client(*command).startswith(b"-LOADING")
    assert int(client.info("loading_total_bytes")) > 1 << 32
    assert server.metrics()["winnow_loading"] == 1
    assert server.get("/healthz") == "ok\n" and "Loading" in server.get("/")
    with pytest.raises(OSError, match="503"):
        server.get("/readyz")
    server.wait_until_ready()
    assert server.get("/readyz") == "ok\n"
    assert client("BF.CARD", "f") == items
    assert client("BF.MEXISTS", "f", *range(1000000)) == [1] * 500000 + [0] * 500000
    server.stop()
    shutil.rmtree(server.dir)
