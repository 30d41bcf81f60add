import json
import subprocess

import pytest

from harness import BIN, free_ports, wait_until


def bench(port, *flags):
    command = [BIN / "winnow-bench", "--server", f"127.0.0.1:{port}", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_every_row_runs_beside_a_peer_and_leaves_other_keys_alone(start, server, client):
    peer = start()
    client("SET", "mine", "kept")
    result = bench(server.port, "--peer", f"127.0.0.1:{peer.port}", "--scale", 0.002, "--rounds", 1,
                   "--metrics", f"127.0.0.1:{server.metrics_port}", "--json")
    rows = {row["row"]: row for row in json.loads(result.stdout)}
    listed = bench(server.port, "--list").stdout.split()
    assert {x for x in listed if not x.startswith(("threads-", "replicated-"))} <= set(rows)
    madd = rows["bf-madd"]
    assert madd["ratio"] == pytest.approx(madd["peer"]["ns_per_item"] / madd["this"]["ns_per_item"])
    assert 0 < madd["this"]["p50_us"] <= madd["this"]["p99_us"]
    assert 0 < rows["accuracy-0.01-nonscaling"]["this"]["error_rate"] < 0.02
    assert client("KEYS", "*") == [b"mine"]


def test_the_sketch_rows_count_the_words_of_a_text(server, tmp_path):
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbfThe cat, the DOG;\r\n\r\nthe end")
    result = bench(server.port, "--rows", "sketch-*-words", "--text", tmp_path / "text", "--json")
    rows = {row["row"]: row["this"] for row in json.loads(result.stdout)}
    assert rows["sketch-topk-words"]["found_of_100"] == 4
    assert rows["sketch-cms-words"]["most_over"] == rows["sketch-hll-words"]["rms_error"] == 0


@pytest.mark.parametrize("distribution", ["uniform", "skewed", "hot"])
def test_a_custom_load_sends_what_was_asked(server, client, distribution):
    result = bench(server.port, "--command", "bf.mexists", "--batch", 10, "--keys", 5, "--preload",
                   1000, "--items", 3000, "--rounds", 2, "--distribution", distribution)
    assert "ns_per_item" in result.stdout
    assert b"cmdstat_bf.mexists:calls=600," in client("INFO", "commandstats")


def test_a_failure_is_named_and_not_timed(start):
    assert "cannot connect" in bench(free_ports(1)[0], "--rows", "bf-madd").stderr
    result = bench(start("--maxmemory", "1mb").port, "--rows", "bf-madd")
    assert result.returncode == 1 and "OOM" in result.stderr and result.stdout == ""


def test_the_replicated_rows_run_only_where_there_is_a_replica(start, server):
    flags = ["--rows", "replicated-*", "--scale", 0.002, "--rounds", 1, "--json"]
    assert "has no replica" in bench(server.port, *flags).stderr
    replica = start("--replicaof", f"127.0.0.1:{server.port}").client()
    wait_until(lambda: replica.info("master_link_status") == "up")
    assert json.loads(bench(server.port, *flags).stdout)[0]["row"] == "replicated-bf-madd"


# They would disturb other clients or the server, or have rows of their own.
UNSWEPT = {"asking", "auth", "bgsave", "cluster", "flushall", "flushdb", "quit", "readonly",
           "readwrite", "replicaof", "replication", "save", "shutdown", "slaveof", "subscribe",
           "unsubscribe", "layers", "bf.loadchunk", "cf.loadchunk", "filter.abort",
           "filter.backfill", "filter.commit"}


def test_the_sweep_times_every_other_command_and_leaves_no_key(start):
    server, peer = start("--durability", "none"), start("--durability", "none")
    result = bench(server.port, "--peer", f"127.0.0.1:{peer.port}", "--sweep", "--rows", "many:*",
                   "--scale", 0.0005, "--rounds", 1, "--json")
    rows = {row["row"]: row for row in json.loads(result.stdout)}
    row = rows["many:bloom:BF.MADD:x1000"]
    assert row["ratio"] == pytest.approx(
        row["peer"]["ns_per_command"] / row["this"]["ns_per_command"])
    client = server.client()
    timed = {word.lower() for name in rows for word in name.split(":")[2].split("+")}
    commands = {name.decode().split("|")[0] for name in client("COMMAND", "LIST")}
    assert commands - timed == UNSWEPT
    assert client("DBSIZE") == 0
