import signal
import socket
import stat
import subprocess

import pytest

from harness import BIN, ROOT, TIMEOUT, Client, encode, free_ports


def refusal(server):
    assert server.process.wait(TIMEOUT) == 1
    return server.log()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, "SHUTDOWN"])
def test_it_stops_cleanly_with_clients_connected(start, tmp_path, stop):
    path = tmp_path / "w.sock"
    server = start("--unixsocket", path)
    idle, halfway, client = server.client(), server.client(), Client(path)
    halfway.send(b"MULTI\r\n*2\r\n$3\r\nGET")
    assert idle("WATCH", "k") == client("SET", "k", "v") == b"OK"
    assert stat.S_IMODE(path.stat().st_mode) == 0o700
    client.send(encode(stop)) if stop == "SHUTDOWN" else server.process.send_signal(stop)
    assert server.process.wait(TIMEOUT) == 0
    assert idle.is_closed() and client.is_closed() and not path.exists()
    assert "Stopped" in server.log()


def test_a_flag_beats_the_environment_which_beats_the_file(start, tmp_path):
    config = tmp_path / "winnow.json"
    config.write_text('{"maxclients": 11, "slowlog-max-len": 11, "bf-initial-size": 11}')
    env = {"WINNOW_CONFIG": str(config), "WINNOW_MAXCLIENTS": "22", "WINNOW_SLOWLOG_MAX_LEN": "22"}
    client = start("--maxclients", 33, env=env).client()
    names = ["maxclients", "slowlog-max-len", "bf-initial-size"]
    assert [client("CONFIG", "GET", name)[1] for name in names] == [b"33", b"22", b"11"]


def test_a_kubernetes_service_link_is_not_taken_for_the_port(start, tmp_path):
    [port] = free_ports(1)
    config = tmp_path / "winnow.json"
    config.write_text(f'{{"port": {port}, "metrics-port": 0}}')
    start("--config", config, env={"WINNOW_PORT": "tcp://127.0.0.1:1"}, set_ports=False)
    assert Client(("127.0.0.1", port))("PING") == b"PONG"


def test_the_example_config_starts_and_creates_its_filter(start):
    client = start("--config", ROOT / "config/winnow.json").client()
    assert client("BF.INFO", "users", "CAPACITY") == [1000000]


@pytest.mark.parametrize("line, cause", [("BF.RESERVE f 100 0.01", "error rate"),
                                         ("FLUSHALL", "RESERVE command")])
def test_a_bad_instance_stops_the_start(start, tmp_path, line, cause):
    config = tmp_path / "winnow.json"
    config.write_text(f'{{"instances": ["{line}"]}}')
    assert cause in refusal(start("--config", config))


@pytest.mark.parametrize("flags, cause", [
    (["--bind", "0.0.0.0"], "set --requirepass"),
    (["--bind", "127.0.0.1 ::"], "set --requirepass"),
    (["--metrics-bind", "0.0.0.0", "--requirepass", "x"], "set --metrics-token"),
    (["--maxmemory", "plenty"], "--maxmemory"),
    (["--threads", "0"], "--threads"),
    (["--prot", "1"], "--prot"),
    (["--port", "0"], "no client could connect"),
    (["--config", "/nonexistent.json"], "No such file"),
    (["--requirepass-file", "/dev/null"], "exactly one line"),
])
def test_a_bad_setting_is_named(start, flags, cause):
    assert cause in refusal(start(*flags))


def test_a_taken_port_or_socket_is_named_and_left_alone(start, tmp_path):
    path = tmp_path / "w.sock"
    first = start("--unixsocket", path)
    assert f"127.0.0.1:{first.port}: Address already in use" in refusal(start("--port", first.port))
    assert "Address already in use" in refusal(start("--unixsocket", path))
    assert Client(path)("PING") == b"PONG"


def test_an_abandoned_socket_is_replaced_but_no_other_file(start, tmp_path):
    abandoned, precious = tmp_path / "old.sock", tmp_path / "notes"
    with socket.socket(socket.AF_UNIX) as old:
        old.bind(str(abandoned))
    start("--unixsocket", abandoned, "--port", 0)
    assert Client(abandoned)("PING") == b"PONG"
    precious.write_text("keep")
    refusal(start("--unixsocket", precious))
    assert precious.read_text() == "keep"


@pytest.mark.parametrize("content", [b"se cret", b"se cret\n", b"\xef\xbb\xbfse cret\r\n\r\n"])
def test_a_password_file_reads_the_same_however_it_was_saved(start, tmp_path, content):
    (tmp_path / "password").write_bytes(content)
    server = start("--requirepass-file", tmp_path / "password")
    client = server.client()
    assert client("PING").startswith(b"-NOAUTH")
    assert client("AUTH", "se cret") == b"OK"
    assert "cret" not in server.log()


def test_help_gives_flags_defaults_and_variables():
    text = subprocess.check_output([BIN / "winnow-server", "--help"], text=True)
    assert "--metrics-port N=9379" in text and "WINNOW_METRICS_PORT" in text


@pytest.mark.parametrize("program", ["winnow-server", "winnow-cli", "winnow-bench"])
def test_no_library_is_loaded_from_the_working_directory(program, tmp_path):
    (tmp_path / "libfmt.so.9").write_text("not a library")
    subprocess.run([BIN / program, "--help"], cwd=tmp_path, check=True, capture_output=True)
