"""A primary and its replicas, while the roles stay as they are."""

import json
import os
import shutil
import subprocess
import time

import pytest
from redis.sentinel import Sentinel

from group import Group
from harness import BIN, ROOT, encode, free_ports, wait_until

SHORT_LEASE = ["--repl-lease-ms", 600]


@pytest.fixture
def group(tmp_path):
    with Group(tmp_path) as servers:
        yield servers


@pytest.mark.parametrize("durability", ["always", "everysec", "none"])
def test_a_replica_has_each_write_when_it_is_acknowledged(group, durability):
    primary = group.add("--durability", durability)
    primary("BF.MADD", "f", *range(1000))
    replica = group.add("--durability", durability)
    replica("SET", "own", 1)
    replica.follow(primary)
    assert replica("KEYS", "*") == [b"f"]
    writer, reader = primary.server.client(), replica.server.client()
    for item in range(1000, 1300):
        writer("BF.ADD", "f", item)
        assert reader("BF.EXISTS", "f", item) == 1
    large = b"x" * 5_000_000
    writer("RESTORE", "g", 0, writer("DUMP", "f")), writer("SET", "large", large)
    assert reader("BF.MEXISTS", "g", *range(1300)) == [1] * 1300 and reader("GET", "large") == large
    assert reader("SET", "k", 1) == b"-READONLY You can't write against a read only replica."
    assert replica.contents() == primary.contents()


def test_roles_are_told_as_redis_tells_them(group):
    primary, replica = group.form(1)
    position = int(primary.info()["master_repl_offset"])
    assert primary("ROLE") == [b"master", position,
                               [[b"127.0.0.1", b"%d" % replica.public, b"%d" % position]]]
    assert replica("ROLE") == [b"slave", b"127.0.0.1", primary.public, b"connected", position]
    assert primary.info()["slave0"] == (
        f"ip=127.0.0.1,port={replica.public},state=online,offset={position},lag=0")
    assert replica.info().items() >= {
        "role": "slave", "master_port": str(primary.public), "slave_priority": "100",
        "slave_repl_offset": str(position)}.items()
    assert b"replica" in replica("HELLO") and b"master" in primary("HELLO")
    assert replica("SLAVEOF", "127.0.0.1", primary.public).startswith(b"OK Already connected")
    assert b" flags=S " in primary("CLIENT", "LIST", "TYPE", "replica")
    primary("CLIENT", "KILL", "TYPE", "normal")
    primary("SET", "k", 1)
    assert primary.syncs() == (1, 0)
    assert primary("CLIENT", "KILL", "TYPE", "replica") == 1
    wait_until(lambda: primary.syncs() == (1, 1))
    label = f'{{replica="127.0.0.1:{replica.public}"}}'
    wait_until(lambda: primary.server.metrics()["winnow_replica_in_sync" + label] == 1)
    assert replica.server.metrics()["winnow_replication_is_replica"] == 1
    assert "1 of 1 replicas in sync" in primary.server.get("/")


def test_a_replica_that_was_never_in_sync_does_not_look_current(group):
    replica = group.add("--replicaof", f"127.0.0.1:{free_ports(1)[0]}")
    assert replica.info().items() >= {"slave_priority": "0", "slave_repl_offset": "0",
                                      "master_link_down_since_seconds": "-1"}.items()
    wait_until(lambda: b"Connection refused" in replica("BF.EXISTS", "f", "x"))
    assert replica("DBSIZE").startswith(b"-MASTERDOWN") and replica("PING") == b"PONG"
    client = replica.server.client()
    assert [client(*words.split()) for words in ["MULTI", "FILTER.CHECK f x", "EXEC"]][2] == [[1]]
    assert client("REPLICAOF", "no", "one") == client("SET", "k", 1) == b"OK"


def test_links_resume_after_restarts_and_across_a_snapshot(group):
    primary, replica = group.form(1, "--min-replicas-to-write", 0, *SHORT_LEASE)
    replica.server.kill()
    primary("BF.MADD", "f", *range(100_000)), primary("SAVE"), primary("SET", "k", 1)
    replica.start()
    replica.await_lease()
    assert primary.syncs() == (1, 1)
    primary.restart()
    primary("SET", "k", 2)
    wait_until(lambda: replica("GET", "k") == b"2")
    assert primary.syncs() == (0, 1)

    replica.server.stop()
    primary("CONFIG", "SET", "repl-backlog-size", 0)
    primary("SET", "k", 3), primary("SAVE")
    replica.start()
    replica.await_lease()
    assert primary.syncs() == (1, 1) and replica.contents() == primary.contents()


def test_writers_wait_for_a_silent_replica_only_until_its_lease_has_run_out(group):
    primary, silent, other = group.form(2, *SHORT_LEASE)
    primary("BF.ADD", "f", "old"), primary("FILTER.COMPLETE", "f")
    assert silent("FILTER.CHECK", "f", "new") == [0]
    group.network.partition([silent], [primary])
    writer = primary.server.client()
    assert writer("BF.ADD", "f", "new") == other("BF.EXISTS", "f", "new") == 1
    assert silent("BF.EXISTS", "f", "new").startswith(b"-MASTERDOWN")
    assert silent("FILTER.CHECK", "f", "new", "never") == [1, 1]
    assert writer("WAIT", 2, 50) == writer("WAIT", 1, 0) == 1
    assert silent("CONFIG", "SET", "replica-serve-stale-data", "yes") == b"OK"
    assert silent("BF.MEXISTS", "f", "old", "new") == [1, 0]
    assert silent("FILTER.CHECK", "f", "new") == [1]
    writer.send(encode("WAIT", 2, 0))
    group.network.heal()
    assert writer.read() == 2
    wait_until(lambda: silent("FILTER.CHECK", "f", "new", "never") == [1, 0])


def test_a_restarted_primary_honours_the_leases_that_it_gave(group):
    primary, far, _ = group.form(2)
    group.network.partition([far], [primary])
    primary.restart()
    wait_until(lambda: primary("BF.ADD", "f", "x") in (0, 1))
    assert far("BF.EXISTS", "f", "x").startswith(b"-MASTERDOWN")


def test_a_replica_that_stops_gives_its_lease_back(group):
    primary, leaving, _ = group.form(2, "--repl-lease-ms", 600_000)
    leaving.server.stop()
    assert primary("SET", "k", 1) == b"OK"


def test_a_primary_that_has_had_a_replica_serves_nothing_without_one(group):
    primary, replica = group.form(1, *SHORT_LEASE)
    primary("BF.ADD", "f", "x"), primary("FILTER.COMPLETE", "f")
    replica.pause()
    assert primary("BF.ADD", "f", "y").endswith(b"may or may not take effect")
    replica.server.kill()
    for _ in range(2):
        assert primary("BF.ADD", "f", "y").startswith(b"-NOREPLICAS Not enough good replicas")
        assert primary("BF.EXISTS", "f", "z").startswith(b"-NOREPLICAS")
        assert primary("FILTER.CHECK", "f", "z") == [1]
        primary.restart()
    primary("CONFIG", "SET", "min-replicas-to-write", 0)
    assert primary("BF.ADD", "f", "z") == 1
    primary("CONFIG", "SET", "min-replicas-to-write", 1)
    assert primary("SET", "k", 1).startswith(b"-NOREPLICAS")
    assert primary("REPLICATION", "FORGET", "127.0.0.1", replica.public) == 1
    assert primary("SET", "k", 1) == b"OK"


def test_asynchronous_writes_wait_only_when_asked(group):
    primary, replica = group.form(1, "--repl-mode", "async")
    assert replica("GET", "k").startswith(b"-MASTERDOWN")
    replica.pause()
    writer = primary.server.client()
    assert writer("SET", "k", 1) == b"OK" and writer("WAIT", 1, 50) == 0
    assert [writer(*words.split()) for words in ["MULTI", "WAIT 1 0", "EXEC"]][2] == [0]
    replica.resume()
    assert writer("WAIT", 1, 0) == 1
    primary("CONFIG", "SET", "repl-mode", "sync")
    wait_until(lambda: replica("GET", "k") == b"1")


def test_expiry_shows_at_once_and_is_recorded_by_the_primary_alone(group):
    primary, replica = group.form(1, "--repl-lease-ms", 600_000)
    primary("SET", "k", 1, "PX", 300), primary("ZADD", "z", 1, "stays")
    primary("ZADDEX", "z", "PX", 300, 2, "goes")
    primary.pause()
    wait_until(lambda: replica("ZRANGE", "z", 0, -1) == [b"stays"] and not replica("EXISTS", "k"))
    position = replica.info()["slave_repl_offset"]
    time.sleep(0.25)
    assert replica.info()["slave_repl_offset"] == position
    primary.resume()
    wait_until(lambda: replica("DBSIZE") == 1)
    primary("ZADD", "z", 3, "goes")
    assert replica.contents() == primary.contents() and primary.syncs() == (1, 0)


def test_a_replica_takes_more_than_its_maxmemory_and_declares_nothing(group, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"instances": ["BF.RESERVE declared 0.01 100"]}))
    primary = group.add(*SHORT_LEASE)
    replica = group.add("--maxmemory", "1mb", "--config", config, follows=primary)
    replica.await_lease()
    assert primary("BF.RESERVE", "f", 0.01, 5_000_000) == b"OK"
    assert replica("KEYS", "*") == [b"f"]
    primary("DEL", "f"), replica("REPLICAOF", "NO", "ONE")
    wait_until(lambda: replica("KEYS", "*") == [b"declared"])
    assert replica("BF.RESERVE", "f", 0.01, 5_000_000).startswith(b"-OOM")


@pytest.mark.parametrize("loss", ["empty disk", "old disk", "no log"])
def test_a_primary_that_has_lost_data_does_not_take_it_from_its_replica(group, loss):
    primary, replica = group.form(1, "--durability", "none" if loss == "no log" else "always",
                                  *SHORT_LEASE)
    old = shutil.copytree(primary.server.dir, group.folder / "old")
    primary("BF.ADD", "f", "x"), primary("BF.ADD", "f", "y")
    primary.server.kill()
    if loss != "no log":
        shutil.rmtree(primary.server.dir)
    if loss == "old disk":
        old.rename(primary.server.dir)
    primary.start()
    wait_until(lambda: b"has lost writes" in primary("PING"))
    assert primary("BF.EXISTS", "f", "x").startswith(b"-NOREPLICAS")
    assert replica("REPLICAOF", "NO", "ONE") == b"OK"
    assert replica("BF.EXISTS", "f", "x") == 1
    assert replica.state("f") == "open"
    assert primary("PING") == b"PONG"
    primary.follow(replica)
    assert primary.contents() == replica.contents()


def test_repeating_replicaof_accepts_a_primary_that_was_restored(group):
    primary, replica = group.form(1, "--durability", "none", *SHORT_LEASE)
    primary("SET", "k", "saved"), primary("SAVE"), primary("SET", "k", "lost")
    primary.restart()
    wait_until(lambda: b"repeat REPLICAOF" in replica("GET", "k"))
    wait_until(lambda: replica("REPLICAOF", "127.0.0.1", primary.public) == b"OK")
    wait_until(lambda: replica("GET", "k") == b"saved")


def test_a_role_outlasts_a_restart_until_the_setting_changes(group):
    first, second = group.form(1, *SHORT_LEASE)
    second("REPLICAOF", "NO", "ONE")
    first.follow(second)
    for member in (first, second):
        member.restart()
    first.await_lease()
    assert (first("ROLE")[0], second("ROLE")[0]) == (b"slave", b"master")
    second.server.stop()
    second.start("--replicaof", "localhost 1")
    assert second("ROLE")[:3] == [b"slave", b"localhost", 1]
    second.server.kill()
    (second.server.dir / "role").write_text("{")
    result = subprocess.run([BIN / "winnow-server", "--dir", second.server.dir, "--metrics-port",
                             "0", "--port", str(second.ports[0])], capture_output=True, timeout=60)
    assert result.returncode == 1 and b"role is damaged" in result.stderr


def test_bad_requests_are_refused_by_name(group):
    primary, replica = group.form(1)
    chained = group.add(follows=replica)
    wait_until(lambda: b"is a replica: follow" in chained("GET", "k"))
    for request, complaint in [
            ("REPLICAOF localhost 70000", "port must be"), ("REPLICAOF a,b=c 1", "host must be"),
            ("WAIT 1 -1", "timeout is negative"), ("WAIT x 1", "not an integer"),
            ("REPLICATION PULL 0", "without JOIN"), ("REPLICATION JOIN {", "parse error"),
            ("REPLICATION CLAIM {}", "not found"),
            ('REPLICATION JOIN {"protocol":9}', "protocol 9"),
            (f"REPLICATION FORGET 127.0.0.1 {replica.public}", "stop it first")]:
        assert complaint.encode() in primary(*request.split()), request
    assert b"cannot be used with replica" in replica("WAIT", 1, 1)
    assert primary("SET", "k", 1) == b"OK" and replica("GET", "k") == b"1"


@pytest.mark.full
@pytest.mark.parametrize("durability", ["always", "none"])
def test_a_full_sync_of_a_gigabyte_under_writes_takes_little_memory(group, durability):
    primary = group.add("--durability", durability, relays=False)
    client = primary.server.client()
    assert client("BF.RESERVE", "f", 0.01, 800_000_000) == b"OK"
    assert client("MEMORY", "USAGE", "f") > 10**9
    client("BF.MADD", "f", *range(100_000))
    items = ["__rand_int__"] * 100
    load = subprocess.Popen(["timeout", "400", "redis-benchmark", "-p", str(primary.public), "-l",
                             "-c", "8", "-r", "2000000000", "-q", "BF.MADD", "f", *items],
                            stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: client("BF.CARD", "f") > 1_000_000)
        before = most = primary.server.resident_bytes()
        replica = group.add("--durability", durability, follows=primary, relays=False)

        def is_synced():
            nonlocal most
            most = max(most, primary.server.resident_bytes())
            return replica.info()["master_link_status"] == "up"

        wait_until(is_synced, 330)
        assert load.poll() is None
    finally:
        load.terminate()
        load.wait()
    print(f"{(most - before) / 1e6:.1f} MB more")
    assert most - before < 64e6 and primary.syncs()[0] == 1
    wait_until(lambda: replica("BF.CARD", "f") == client("BF.CARD", "f"))


@pytest.mark.full
def test_the_script_runs_a_group_that_a_client_finds_through_sentinel(tmp_path):
    first = 20_000 + os.getpid() % 1000 * 10
    with subprocess.Popen(["setpriv", "--pdeathsig", "TERM", ROOT / "scripts/run-group", tmp_path,
                           str(first)],
                          env={**os.environ, "WINNOW_SERVER": BIN / "winnow-server"},
                          stdout=subprocess.PIPE, text=True) as script:
        assert any(line.startswith("Ready") for line in script.stdout)
        sentinel = Sentinel([("127.0.0.1", first + 3)])
        assert sentinel.master_for("winnow").bf().add("f", "x") == 1
        assert sentinel.slave_for("winnow").bf().exists("f", "x") == 1
        assert len(sentinel.discover_slaves("winnow")) == 2
        script.terminate()
    assert "Stopped" in (tmp_path / f"{first}.log").read_text()
