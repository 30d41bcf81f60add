import base64
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest

from harness import BIN, ROOT, Client, cli, encode, wait_until
from shards import Etcd, Follower, Shards, cluster_info, map_of, move, slot_of, tag_for

# Of two shards, the first has the low one and the second the high one.
LOW, HIGH = tag_for(5), tag_for(9000)
MAP_KEY = base64.b64encode(b"/winnow/winnow/map").decode()


@pytest.fixture
def shards(tmp_path):
    with Shards(tmp_path) as all_of_them:
        yield all_of_them


@pytest.fixture
def wired(tmp_path):
    with Shards(tmp_path, has_tripwires=True) as all_of_them:
        yield all_of_them


def moved(slot, member):
    return f"-MOVED {slot} {member.address}".encode()


def put_map(etcd, text):
    etcd.post("kv/put", key=MAP_KEY, value=base64.b64encode(text.encode()).decode())


def stop_at(shards, words):
    """Holds back the first request with these words until the event that it gives is set."""
    has_come, may_pass = threading.Event(), threading.Event()

    def on_request(data):
        if words in data and not has_come.is_set():
            has_come.set()
            may_pass.wait(60)

    for tripwire in shards.tripwires:
        tripwire.on_request = on_request
    return has_come, may_pass


def test_a_server_by_itself_has_no_cluster(client):
    assert client.info("cluster_enabled") == "0"
    for command in ["CLUSTER INFO", "CLUSTER JOIN", "READONLY", "ASKING"]:
        assert client(*command.split()) == b"-ERR This instance has cluster support disabled"


def test_slots_redirects_and_transactions(shards):
    low, high = shards.create(2)
    client = low.server.client()
    # The slots are from Redis Cluster's specification.
    keys = ["123456789", "{123456789}a", "a{123456789}{b}", "", "{}{123456789}", "{{a}}", "{a"]
    slots = [client("CLUSTER", "KEYSLOT", key) for key in keys]
    assert slots[:4] == [0x31C3, 0x31C3, 0x31C3, 0] and slots[4] != 0x31C3 and slots[5] == slots[6]
    for key in ("é€ a key that takes several steps"[:size] for size in range(33)):
        assert client("CLUSTER", "KEYSLOT", key) == slot_of(key)
    for command in ["GET", "BF.EXISTS", "FILTER.CHECK", "BF.ADD", "ZCARD", "WATCH", "STATS"]:
        words = [command, HIGH, "x"][:3 if "." in command else 2]
        assert client(*words) == moved(9000, high)
    assert client("MSET", LOW + "a", 1, LOW + "b", 2) == b"OK"
    crossed = b"-CROSSSLOT Keys in request don't hash to the same slot"
    assert client("MGET", LOW, tag_for(6)) == client("ZUNIONSTORE", LOW, 1, HIGH) == crossed
    assert [client(*x.split()) for x in ["MULTI", f"INCR {LOW}a", f"GET {tag_for(6)}", "EXEC"]] == [
        b"OK", b"QUEUED", b"QUEUED", crossed]
    assert [client(*x.split())[:10] for x in ["MULTI", f"INCR {LOW}a", f"GET {HIGH}", "EXEC"]] == [
        b"OK", b"QUEUED", b"-MOVED 900", b"-EXECABORT"]
    assert client("GET", LOW + "a") == b"1"
    assert client("CLUSTER", "COUNTKEYSINSLOT", 5) == 2 and client("DBSIZE") == 2
    assert sorted(client("CLUSTER", "GETKEYSINSLOT", 5, 9)) == sorted(client("KEYS", "*"))
    assert len(client("CLUSTER", "GETKEYSINSLOT", 5, 1)) == 1
    assert client("CLUSTER", "GETKEYSINSLOT", 69, 9) == []
    assert client("CLUSTER", "COUNTKEYSINSLOT", 16384) == b"-ERR Invalid or out of range slot"
    my_id = client("CLUSTER", "MYID")
    assert high("CLUSTER", "SLOTS")[0] == [0, 8191, [b"127.0.0.1", low.public, my_id, []]]
    assert high("CLUSTER", "SHARDS")[0][:2] == [b"slots", [0, 8191]]
    assert f"{my_id.decode()} {low.address}@0 myself,master" in client("CLUSTER", "NODES").decode()
    assert cluster_info(low)["cluster_state"] == "ok" and b"cluster" in client("HELLO")


def test_bad_changes_are_refused_with_their_cause(shards):
    low, high = shards.create(2)
    stranger = shards.add()
    wait_until(lambda: stranger("GET", LOW) == moved(5, low))
    for member, words, cause in [
            (low, ["MOVE", high.address, 9000, 9001], "does not own slots 9000-9001"),
            (low, ["MOVE", low.address, 1, 2], "the target is this shard"),
            (low, ["MOVE", stranger.address, 1, 2], "no shard has"),
            (low, ["MOVE", high.address, 2, 1], "ends before it starts"),
            (low, ["MOVE", high.address, 1, 2, 3], "its first and its last"),
            (low, ["FORGET", high.address], "has slots"),
            (low, ["REPLACE", high.address], "another shard's"),
            (low, ["IMPORT", "BEGIN", 1], "no such move"),
            (low, ["IMPORT", "RECORDS", "x"], "no import")]:
        assert cause in member("CLUSTER", *words).decode()
    assert low("CLUSTER", "ABORT") == 0
    assert b"still serves" in stranger("CLUSTER", "REPLACE", high.address)
    assert b"a cluster already" in cli(low.server, "cluster", "create", stranger.address,
                                       status=1).stderr
    assert move(low, high, 5, 99) == ""
    placed = map_of(low)["shards"]
    for task in ["add-shard", "remove-shard"]:
        cli(low.server, "cluster", task, stranger.address)
    assert map_of(low)["shards"] == placed
    assert b"no shard would be left" in cli(low.server, "cluster", "remove-shard", low.address,
                                            high.address, status=1).stderr


@pytest.mark.parametrize("flags, cause", [
    (["--cluster-etcd", "nowhere"], "must list URLs"),
    (["--cluster-etcd", "127.0.0.1:1", "--bind", "0.0.0.0"], "needs replica-announce-ip")])
def test_bad_settings_stop_the_start(start, flags, cause):
    server = start(*flags)
    assert server.process.wait(60) == 1 and cause in server.log()


def test_a_server_brings_its_keys_and_cannot_leave_with_some_of_them(shards, start):
    alone = start()
    alone.client()("BF.ADD", LOW, "x"), alone.client()("BF.ADD", HIGH, "x")
    alone.stop()
    shutil.copytree(alone.dir, copy := alone.dir.with_name("copy"))
    low, high, late = shards.add("--dir", alone.dir), shards.add(), shards.add("--dir", copy)
    assert low("BF.EXISTS", LOW, "x").startswith(b"-CLUSTERDOWN")
    cli(low.server, "cluster", "create", low.address, high.address)
    assert low("BF.EXISTS", LOW, "x") == high("BF.EXISTS", HIGH, "x") == 1
    assert b"has keys" in late("CLUSTER", "JOIN")
    low.server.stop()
    assert b"needs cluster-etcd" in start("--dir", alone.dir).client()("BF.EXISTS", HIGH, "x")


def test_servers_go_on_without_etcd_and_never_take_an_older_map(shards):
    low, high = shards.create(2)
    old = low("CLUSTER", "MAP").decode()
    low("BF.ADD", LOW, "x")
    assert move(low, high, 5) == ""
    version = map_of(low)["version"]
    wait_until(lambda: all(json.loads((one.server.dir / "slot-map").read_text())["version"]
                           == version for one in (low, high)))
    shards.etcd.kill()
    low.restart(), high.restart()
    assert low("BF.EXISTS", LOW, "x") == moved(5, high) and high("BF.EXISTS", LOW, "x") == 1
    assert b"etcd at" in low("CLUSTER", "MOVE", high.address, 6, 6)
    assert b"cannot watch" in cli(low.server, "cluster", "status", status=1).stderr
    shards.etcd.start()
    for text, cause in [("{", "unusable"), (old.replace("8191", "9000"), "two owners"),
                        (json.dumps(json.loads(old) | {"version": version}),
                         f"a map of version {version}"),
                        (json.dumps(json.loads(old) | {"cluster": "ab", "version": 999}),
                         "another cluster"), (old, f"version {json.loads(old)['version']},")]:
        put_map(shards.etcd, text)
        wait_until(lambda: cause in low.server.log())
        assert cause.encode() in low("CLUSTER", "MOVE", high.address, 6, 6)
        assert map_of(low)["version"] == version and high("BF.EXISTS", LOW, "x") == 1
    assert b"lacks the cluster's map" in cli(low.server, "cluster", "add-shard",
                                             shards.add().address, status=1).stderr
    assert low("CLUSTER", "REPUBLISH") == b"OK"
    assert move(high, low, 5) == "" and low("BF.EXISTS", LOW, "x") == 1


def test_no_map_makes_a_server_answer_for_keys_that_it_lacks(shards):
    low, high = shards.create(2)
    low("BF.ADD", LOW, "x")
    right, wrong = map_of(low), map_of(low)
    wrong["shards"][0]["slots"], wrong["shards"][1]["slots"] = [], [[0, 16383]]
    put_map(shards.etcd, json.dumps(wrong | {"version": 100}))
    wait_until(lambda: high("BF.EXISTS", LOW, "x").startswith(b"-CLUSTERDOWN"))
    assert high.server.metrics()["winnow_cluster_missing_slots"] == 8192
    time.sleep(0.3)
    put_map(shards.etcd, json.dumps(right | {"version": 101}))
    wait_until(lambda: low("BF.EXISTS", LOW, "x") == 1)

    high.server.kill()
    shutil.move(high.server.dir, old_data := high.server.dir.with_name("old"))
    high.start()
    wait_until(lambda: b"CLUSTER REPLACE" in high("BF.EXISTS", HIGH, "x"))
    assert b"CLUSTER REPLACE" in high("CLUSTER", "JOIN")
    assert high("CLUSTER", "REPLACE", high.address) == b"OK"
    assert high("FILTER.CHECK", HIGH, "x") == [1]
    returned = shards.add("--dir", old_data)
    wait_until(lambda: returned("BF.EXISTS", HIGH, "x") == moved(9000, high))


def test_a_copy_of_a_shard_serves_only_once_it_has_taken_its_place(shards):
    low, high = shards.create(2)
    assert high("BF.ADD", HIGH, "old") == 1
    high.server.kill()
    shutil.copytree(high.server.dir, backup := high.server.dir.with_name("backup"))
    copy = shards.add("--dir", backup)
    assert copy("BF.ADD", HIGH, "new") == moved(9000, high)
    assert copy("CLUSTER", "JOIN") == b"OK" and copy("BF.ADD", HIGH, "new") == 1
    high.start()
    wait_until(lambda: high("BF.EXISTS", HIGH, "new") == moved(9000, copy))
    assert b"this shard at" in high("CLUSTER", "MOVE", low.address, 9000, 9000)
    copy.server.kill()
    assert high("CLUSTER", "REPLACE", copy.address) == b"OK" and high("BF.EXISTS", HIGH, "old") == 1
    copy.start()
    wait_until(lambda: copy("BF.EXISTS", HIGH, "old") == moved(9000, high))


def test_a_stalled_move_holds_up_no_other_slot_and_no_fenced_target(wired):
    low, high = wired.create(2, "--repl-lease-ms", 1000)
    [replica] = wired.add_replicas(high, 1)
    for key in (LOW, tag_for(6)):
        low("BF.RESERVE", key, 0.01, 5_000_000)
    has_come, may_pass = stop_at(wired, b"$7\r\nRECORDS")
    assert low("CLUSTER", "MOVE", high.address, 5, 5) == b"OK" and has_come.wait(60)
    assert low("COPY", tag_for(6), tag_for(6) + "copy") == 1 and map_of(low)["move"]
    replica.server.kill()
    wait_until(lambda: high.info()["serves_writes"] == "0")
    may_pass.set()
    assert high("SAVE") == b"OK" and high.info()["serves_writes"] == "0"
    assert low("SAVE") == b"OK"
    low.restart()
    assert low("DBSIZE") == 3


def test_only_a_newer_map_lifts_a_freeze(wired):
    low, high = wired.create(2)
    [replica] = wired.add_replicas(low, 1)
    low("BF.ADD", LOW, "x")
    has_come, may_pass = stop_at(wired, b"$3\r\nEND")
    assert low("CLUSTER", "MOVE", high.address, 5, 5) == b"OK" and has_come.wait(60)
    wired.etcd.kill()
    may_pass.set()
    wait_until(lambda: "has failed" in low.server.log())
    assert low("FLUSHALL").startswith(b"-TRYAGAIN") and high("FLUSHALL").startswith(b"-TRYAGAIN")
    assert high("DBSIZE") == 0 and high("KEYS", "*") == []
    low.restart(), high.restart()
    wait_until(lambda: low.info()["serves_writes"] == "1")
    for member in (low, high):
        assert member("BF.EXISTS", LOW, "x").startswith(b"-TRYAGAIN")
    assert low("BF.ADD", tag_for(6), "x") == 1
    assert replica("REPLICAOF", "NO", "ONE") == b"OK"
    assert replica("BF.ADD", LOW, "y").startswith(b"-TRYAGAIN")
    assert low("BF.ADD", LOW, "y").startswith(b"-CLUSTERDOWN")
    wired.etcd.start()
    wait_until(lambda: replica("BF.MEXISTS", LOW, "x", "y") == [1, 0])
    wait_until(lambda: high("GET", LOW) == moved(5, replica))
    wait_until(lambda: high.server.metrics()["winnow_keys"] == 0)


def test_a_move_is_rolled_back_on_request_or_for_lack_of_memory(wired):
    low, high = wired.create(2)
    low("BF.RESERVE", LOW, 0.01, 3_000_000), low("BF.ADD", LOW, "x")
    has_come, may_pass = stop_at(wired, b"$7\r\nRECORDS")
    assert low("CLUSTER", "MOVE", high.address, 5, 5) == b"OK" and has_come.wait(60)
    assert b"another move" in high("CLUSTER", "MOVE", low.address, 9000, 9000)
    assert b"Slots 5 are moving" in cli(low.server, "cluster", "status").stdout
    assert high("CLUSTER", "ABORT") == 1
    may_pass.set()
    high("CONFIG", "SET", "maxmemory", "1mb")
    assert "maxmemory" in move(low, high, 5)
    assert low("BF.EXISTS", LOW, "x") == 1 and high("SAVE") == b"OK"
    high.restart()
    assert move(low, high, 5) == "" and high("BF.EXISTS", LOW, "x") == 1


@pytest.mark.parametrize("durability", ["always", "everysec", "none"])
def test_what_is_under_way_in_a_slot_goes_with_it(shards, durability):
    low, high = shards.create(2, "--durability", durability)
    [replica] = shards.add_replicas(high, 1, "--durability", durability)
    client, popper, watcher, queuer = (low.server.client() for _ in range(4))
    client("SET", LOW + "lasting", 1, "EX", 1000), client("ZADDEX", LOW + "z", "EX", 1000, 1, "a")
    client("CF.ADD", LOW, "old"), client("FILTER.BEGIN", LOW, "WATERMARK", 0, "TYPE", "bloom")
    client("CF.ADD", LOW, "new")
    popper.send(encode("BZPOPMIN", LOW + "none", 0))
    wait_until(lambda: client.info("blocked_clients") == "1")
    watcher("WATCH", LOW + "none"), watcher("MULTI"), watcher("SET", tag_for(6), 1)
    queuer("MULTI"), queuer("SET", LOW + "none", 1)
    before = low.contents()
    assert move(low, high, 5) == ""
    assert popper.read() == queuer("EXEC") == moved(5, high) and watcher("EXEC") is None
    wait_until(lambda: high("DBSIZE") == 3)
    assert high.contents() == before and low.contents() == {}
    assert high("FILTER.COMMIT", LOW, 2) == b"OK" and high("BF.EXISTS", LOW, "new") == 1
    with replica.server.client() as reader:
        wait_until(lambda: reader("BF.EXISTS", LOW, "new") == moved(5, high))
        assert reader("READONLY") == b"OK" and reader("BF.EXISTS", LOW, "new") == 1
        assert reader("BF.ADD", LOW, "x") == moved(5, high)
        assert reader("READWRITE") == b"OK" and reader("ZCARD", LOW + "z") == moved(5, high)


def test_declared_instances_are_made_by_their_owner(shards, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"instances": [f"BF.RESERVE {x} 0.01 99" for x in (LOW, HIGH)]}))
    low, high = shards.add("--config", config), shards.add("--config", config)
    with low.server.client() as client:
        client.send(encode("CLUSTER", "JOIN") + encode("EXISTS", HIGH))
        assert [client.read(), client.read()] == [b"OK", 1]
    cli(low.server, "cluster", "create", low.address, high.address)
    assert high("EXISTS", HIGH) == 1
    low.restart(), high.restart()
    assert (low("KEYS", "*"), high("KEYS", "*")) == ([LOW.encode()], [HIGH.encode()])


def test_etcd_with_tls_or_a_password_and_a_dead_member(shards, start, pems, tmp_path):
    trust = ["--cert-file", pems / "server.crt", "--key-file", pems / "server.key"]
    secured = Etcd(tmp_path, *trust, scheme="https")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = f"http://127.0.0.1:{unused.getsockname()[1]},{secured.url}"
        assert b"not trusted" in start("--cluster-etcd", urls).client()("CLUSTER", "JOIN")
        trusting = start("--cluster-etcd", urls, "--etcd-ca-cert-file", pems / "server.crt")
        assert trusting.client()("CLUSTER", "JOIN") == b"OK"
    secured.kill()

    shards.etcd.post("auth/user/add", name="root", password="secret")
    shards.etcd.post("auth/role/add", name="root")
    shards.etcd.post("auth/user/grant", user="root", role="root")
    shards.etcd.post("auth/enable")
    flags = ["--etcd-user", "root", "--etcd-password"]
    assert b"authentication failed" in shards.add(*flags, "wrong")("CLUSTER", "JOIN")
    low, high = shards.create(2, *flags, "secret")
    shards.etcd.kill()
    shards.etcd.start()
    assert move(low, high, 5) == ""


def test_the_client_follows_redirects_and_spreads_a_filter(shards, tmp_path):
    low, high = shards.create(2)
    assert cli(low.server, "BF.ADD", HIGH, "x").stdout == b"1\n"
    assert cli(low.server, "cluster", "keyslot", HIGH).stdout == b"9000\n"
    script = f"INCR {HIGH}n\nINCR {LOW}n\nINCR {HIGH}n\nMULTI\nINCR {HIGH}n\nEXEC\nGET {HIGH}n\n"
    lines = cli(low.server, input=script.encode(), status=1).stdout.split(b"\n")
    assert lines[:4] == [b"1", b"1", b"2", b"OK"] and b"MOVED" in lines[4] and lines[-2] == b"2"
    cli(low.server, "export", HIGH, tmp_path / "saved")
    cli(low.server, "import", HIGH + "copy", tmp_path / "saved")
    assert high("BF.EXISTS", HIGH + "copy", "x") == 1
    assert (HIGH + "copy").encode() in cli(low.server, "top", "--interval", 0.01).stdout

    vectors = json.loads((ROOT / "proto/vectors.json").read_text())["parts"]
    items = [vector["item"] for vector in vectors] + [f"user:{i}" for i in range(60_000)]
    (tmp_path / "items").write_text("\n".join(items))
    spread = ["users", tmp_path / "items", "--parts", 7]
    cli(low.server, "load", *spread, "--complete", "--error", 1e-9)
    client = Follower([low, high])
    parts = [client.stats(f"users:{i}/7") for i in range(7)]
    assert sum(part["items"] for part in parts) == len(items)
    assert {(part["state"], part["layers"]) for part in parts} == {(b"complete", 1)}
    assert low("KEYS", "users*") and high("KEYS", "users*")
    for vector in vectors:
        assert client("FILTER.CHECK", f"users:{vector['of_7']}/7", vector["item"]) == [1]
    asked = "".join(f"user:{i}\n" for i in range(0, 120_000, 3)).encode()
    absent = "".join(f"user:{i}\n" for i in range(60_000, 120_000, 3)).encode()
    check = ["check", "users", "-", "--absent", "--parts"]
    assert cli(high.server, *check, 7, input=asked).stdout == absent
    cli(low.server, "rebuild", *spread, "--unchanged", "--type", "cuckoo", "--error", 1e-8)
    assert client.stats("users:6/7")["type"] == b"cuckoo"
    assert cli(high.server, *check, 7, input=asked).stdout == absent
    stop = f"kill -9 {high.server.process.pid}; false"
    failed = cli(low.server, "rebuild", "users", "--parts", 7, "--settle", 0, "--exec", stop,
                 status=1)
    left = 7 - len(low("KEYS", "users*"))
    assert b"%d of 7 keys may be left" % left in failed.stderr
    high.restart()
    assert b"%d of 7" % left in cli(low.server, "rebuild", "users", "--parts", 7, "--abort").stdout
    assert b"no filter users:0/8" in cli(high.server, *check, 8, input=asked, status=1).stderr
    assert b"{tag}" in cli(low.server, "load", LOW, "-", "--parts", 2, status=1).stderr


def test_a_load_goes_on_while_its_slot_moves(shards):
    low, high = shards.create(2)
    loader = subprocess.Popen([BIN / "winnow-cli", "-p", str(low.public), "load", LOW, "-"],
                              stdin=subprocess.PIPE)
    lines = [b"".join(b"%d\n" % i for i in range(n, 900_000, 3)) for n in range(3)]
    for block, ends in zip(lines, [(low, high), (high, low), (low, high)]):
        loader.stdin.write(block)
        assert move(*ends, 5) == ""
    loader.stdin.close()
    assert loader.wait(60) == 0
    assert cli(low.server, "check", LOW, "-", "--absent", input=b"".join(lines)).stdout == b""


@pytest.mark.full
def test_the_script_starts_a_cluster(tmp_path):
    first = 10_000 + os.getpid() % 1000 * 10
    with subprocess.Popen(["setpriv", "--pdeathsig", "TERM", ROOT / "scripts/run-cluster", tmp_path,
                           str(first)],
                          env={**os.environ, "WINNOW_BIN": BIN}, stdout=subprocess.PIPE) as script:
        try:
            assert any(line.startswith(b"Ready") for line in script.stdout)
            with Client(("127.0.0.1", first)) as client:
                assert len(client("CLUSTER", "SHARDS")) == 3 and client("BF.ADD", LOW, "x") == 1
        finally:
            script.terminate()
    assert script.returncode == 0
