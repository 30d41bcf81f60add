"""winnow-cli with commands: one-shot, piped and typed."""

import json
import os
import pty
import select
import subprocess

import pytest

from harness import BIN, cli, free_ports, wait_until


def test_each_format(server, client):
    client("ZADD", "z", 1.5, b'a"\x1b\xff', 2, "é")
    words = ["ZRANGE", "z", 0, -1, "WITHSCORES"]
    assert cli(server, *words).stdout == b'a"\x1b\xff\n1.5\n\xc3\xa9\n2\n'
    assert cli(server, "--no-raw", "-3", *words).stdout.decode() == (
        '1) 1) "a\\"\\x1b\\xff"\n   2) (double) 1.5\n2) 1) "é"\n   2) (double) 2\n')
    assert json.loads(cli(server, "--json", *words).stdout) == [['a"\\x1b\\xff', 1.5], ["é", 2]]
    assert json.loads(cli(server, "--json", "STATS", "z").stdout)["items"] == 2
    assert cli(server, "--no-raw", "MGET", "no").stdout == b"1) (nil)\n"
    assert b"\nredis_version:" in cli(server, "--no-raw", "INFO").stdout


def test_a_commands_words_are_never_options_or_subcommands(server, client):
    cli(server, "MSET", "load", "--json", "-p", "--", "", "top")
    assert client("MGET", "load", "-p", "") == [b"--json", b"--", b"top"]
    cli(server, "-x", "SET", "k", input=b"a\r\nb")
    assert cli(server, "-r", 2, "STRLEN", "k").stdout == b"4\n4\n"


@pytest.mark.parametrize("words, cause", [
    (["NOSUCH"], "unknown command"), (["--password=secret"], "not expected"),
    (["top", "extra"], "not expected"), (["-u", "http://x"], "a URL is"),
    (["-u", "redis://:secret@x:99999"], "a URL is"), (["-n", 1, "PING"], "out of range"),
    (["-u", "unix:///no/such", "PING"], "cannot connect to /no/such"),
    (["-u", "redis://[::1]:0/0", "PING"], "cannot connect to [::1]:0")])
def test_an_error_is_named_and_fails(server, words, cause):
    complaint = cli(server, *words, status=1).stderr.decode()
    assert cause in complaint and "secret" not in complaint


@pytest.mark.parametrize("program, flag", [("cli", "-p"), ("server", ""), ("bench", "--rounds")])
def test_a_bad_flag_is_shown_as_text(program, flag):
    result = subprocess.run([BIN / f"winnow-{program}", *flag.split(), "a\x1b[2J"],
                            capture_output=True, timeout=60)
    assert result.returncode == 1 and b"a\\x1b[2J" in result.stderr and b"\x1b" not in result.stderr


def test_a_subscription_prints_each_message_as_it_comes(server, client):
    assert cli(server, input=b"UNSUBSCRIBE a b\nPING").stdout.endswith(b"b\n0\nPONG\n")
    with subprocess.Popen([BIN / "winnow-cli", "-p", str(server.port), "--json", "SUBSCRIBE", "c"],
                          stdout=subprocess.PIPE) as listener:
        assert json.loads(listener.stdout.readline()) == ["subscribe", "c", 1]
        client("PUBLISH", "c", "news")
        assert json.loads(listener.stdout.readline()) == ["message", "c", "news"]
        client("CLIENT", "KILL", "TYPE", "pubsub")
        assert listener.wait(60) == 1


def test_an_error_within_an_array_fails_too(server, client):
    client("BF.RESERVE", "f", 0.001, 1, "NONSCALING")
    assert cli(server, "BF.MADD", "f", "a", "b", status=1).stdout.startswith(b"1\nERR")


def test_piped_commands_are_quoted_as_in_redis_cli(server):
    script = b'\xef\xbb\xbfSET "a b" \'x\\\'\'\r\n\r\nNOSUCH\r\n' + b"INCR n\n" * 50_000
    script += b'GET "a\\x20b"\nexit\nPING'
    result = cli(server, input=script, status=1)
    assert result.stdout.startswith(b"OK\nERR unknown")
    assert result.stdout.endswith(b"\n50000\nx'\n")
    result = cli(server, input=b'PING\r\n\r\nGET "open\r\nFLUSHALL\r\n', status=1)
    assert result.stdout == b"PONG\n" and b"line 3" in result.stderr


def test_the_ways_to_connect(start, tmp_path):
    server = start("--requirepass", "p:w/@", "--unixsocket", tmp_path / "s")
    assert b"NOAUTH" in cli(server, "PING", status=1).stderr
    assert b"WRONGPASS" in cli(server, "-a", "x", "PING", status=1).stderr
    cli(server, "-s", tmp_path / "s", "PING", env={**os.environ, "REDISCLI_AUTH": "p:w/@"})
    cli(server, "-u", f"redis://default:p%3Aw%2F%40@localhost:{server.port}/0", "PING")
    cli(server, "-u", "redis://p%3Aw%2F%40@127.0.0.1", "SHUTDOWN")
    assert server.process.wait(60) == 0
    server.port = free_ports(1)[0]
    assert b"Connection refused" in cli(server, "PING", status=1).stderr


def test_top_shows_rates_and_no_raw_name(server, client):
    client("BF.MADD", "f\x1b[2J", *range(50)), client("SET", "text", 1), client("PFADD", "h", 1)
    with subprocess.Popen([BIN / "winnow-cli", "-p", str(server.port), "top", "--interval", "0.3"],
                          stdout=subprocess.PIPE) as top:
        while top.poll() is None:
            client("BF.MEXISTS", "f\x1b[2J", 1, "absent")
        heading, busy, quiet = (line.split() for line in top.stdout.read().decode().splitlines())
    row = dict(zip(heading, busy))
    assert [row[name] for name in ["KEY", "FILL", "ABSENT"]] == ["f\\x1b[2J", "50%", "50%"]
    assert row["ASKED/s"] != "0" and quiet[:2] == ["h", "hll"]


def test_the_prompt_completes_helps_and_remembers_no_password(start, tmp_path):
    server = start("--requirepass", "secret")
    outer, inner = pty.openpty()
    seen = bytearray()

    def type_and_await(keys, text):
        def has_come():
            if select.select([outer], [], [], 0)[0]:
                seen.extend(os.read(outer, 65536))
            return text in seen and seen.endswith(b"> ")
        seen.clear()
        os.write(outer, keys)
        wait_until(has_come)

    command = ["timeout", "--foreground", "120", BIN / "winnow-cli", "-p", str(server.port)]
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner,
                          env={**os.environ, "HOME": str(tmp_path), "TERM": "xterm"}) as prompt:
        type_and_await(b"", b"127.0.0.1")
        type_and_await(b"auth secret\n", b"OK\r\n")
        type_and_await(b"bf.rese\tf 0.1 10 nonsc\t\n", b"OK\r\n")
        type_and_await(b"help filter.del\n", b"FILTER.DEL key version item [item ...]")
        type_and_await(b"bf.info f expansion\n", b"1) (nil)")
        type_and_await(b"\x1b[A\n", b"1) (nil)")
        type_and_await(b"multi\n", b"(TX)> ")
        killer = server.client()
        killer("AUTH", "secret"), killer("CLIENT", "KILL", "TYPE", "normal")
        type_and_await(b"set k v\n", b"the transaction has ended")
        assert seen.endswith(b"not connected> ")
        os.write(outer, b"quit\n")
        assert prompt.wait(60) == 0
    history = tmp_path / ".winnow_cli_history"
    assert "nonscaling" in history.read_text() and "secret" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0
