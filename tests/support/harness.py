"""A real winnow-server on loopback, and a bare RESP client for it."""

import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("WINNOW_TEST_BIN", ROOT / "build/release/bin"))
TIMEOUT = 60
ODD_KEYS = [b"", b"\\empty", b"\\other", b'a"b\\c\n} 1\nforged 1', b"\xff", b"\\xff", "é".encode(),
            b"\x00", b"k" * 99_999 + b"1", b"k" * 99_999 + b"2"]


def free_ports(count):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def wait_until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def fetch(url, **options):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, **options), timeout=TIMEOUT) as response:
        return response.read().decode()


def encode(*words):
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def plain(reply):
    """Drops the type markers, but for an error's."""
    marker, value = reply
    if isinstance(value, list):
        return [plain(element) for element in value]
    return b"-" + value if marker == "-" else value


class Client:
    def __init__(self, address):
        if isinstance(address, tuple):
            self.socket = socket.create_connection(address, TIMEOUT)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(address))
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read_typed(self):
        """The next reply as [marker, value]."""
        line = self.file.readline()
        if not line:
            raise EOFError
        marker, text = chr(line[0]), line[1:-2]
        if marker in "$=*~%" and text == b"-1":
            return [marker, None]
        if marker in "$=":
            return [marker, self.file.read(int(text) + 2)[:-2]]
        if marker in "*~%>":
            count = int(text) * (2 if marker == "%" else 1)
            return [marker, [self.read_typed() for _ in range(count)]]
        return [marker, int(text) if marker == ":" else text]

    def read(self):
        return plain(self.read_typed())

    def __call__(self, *words):
        self.send(encode(*words))
        return self.read()

    def is_closed(self):
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def info(self, name):
        return self.all_info()[name]

    def all_info(self):
        lines = self("INFO").decode().split("\r\n")
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def stats(self, key):
        reply = self("STATS", key)
        return {name.decode(): value for name, value in zip(reply[::2], reply[1::2])}


class Server:
    def __init__(self, log_path, *flags, env=None, prefix=(), set_ports=True, waits=True,
                 ports=None):
        self.port, self.metrics_port = ports or free_ports(2)
        self.log_path, self.is_killed = log_path, False
        ports = ["--port", self.port, "--metrics-port", self.metrics_port] if set_ports else []
        # The server dies with the tests, however they end.
        command = ["setpriv", "--pdeathsig", "KILL", *prefix, BIN / "winnow-server", *ports, *flags]
        # Each has a data directory of its own, unless a flag names one.
        self.dir = log_path.with_suffix(".data")
        env = {**os.environ, "WINNOW_DIR": str(self.dir), **(env or {})}
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log,
                                            env=env)
        if waits:
            self.wait_until_ready()

    def wait_until_ready(self):
        wait_until(lambda: "Ready to accept" in self.log() or self.process.poll() is not None)

    def log(self):
        return self.log_path.read_text()

    def client(self):
        return Client(("127.0.0.1", self.port))

    def get(self, path="/metrics", **options):
        return fetch(f"http://127.0.0.1:{self.metrics_port}{path}", **options)

    def metrics(self):
        lines = (line for line in self.get().splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in (x.rsplit(" ", 1) for x in lines)}

    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def kill(self):
        self.is_killed = True
        self.process.kill()
        self.process.wait(TIMEOUT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0, self.log()


def cli(server, *words, status=0, **options):
    """Runs winnow-cli to its end."""
    arguments = [x if isinstance(x, bytes) else str(x) for x in ["-p", server.port, *words]]
    options.setdefault("input", None if "stdin" in options else b"")
    result = subprocess.run([BIN / "winnow-cli", *arguments], capture_output=True,
                            timeout=TIMEOUT, **options)
    assert result.returncode == status, result
    return result
