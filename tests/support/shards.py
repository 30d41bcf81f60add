"""A cluster of real servers around a real etcd, and a bare client that follows its redirects."""

import binascii
import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from functools import cache

from group import Group
from harness import TIMEOUT, Client, cli, encode, fetch, free_ports, wait_until

# After these, the command has not run.
REFUSALS = (b"-MOVED", b"-TRYAGAIN", b"-CLUSTERDOWN", b"-LOADING")


def slot_of(tag):
    return binascii.crc_hqx(str(tag).encode(), 0) % 16384


@cache
def tag_for(slot):
    return "{%d}" % next(number for number in itertools.count() if slot_of(number) == slot)


class Etcd:
    def __init__(self, folder, *flags, scheme="http"):
        self.port, peer = free_ports(2)
        self.url, self.dir = f"{scheme}://localhost:{self.port}", folder / f"etcd-{self.port}"
        self.command = ["setpriv", "--pdeathsig", "KILL", "etcd", "--data-dir", self.dir, *flags,
                        f"--listen-client-urls={scheme}://127.0.0.1:{self.port}",
                        f"--advertise-client-urls={self.url}", "--heartbeat-interval=10",
                        f"--listen-peer-urls=http://127.0.0.1:{peer}", "--election-timeout=100"]
        self.start()

    def start(self):
        log = self.dir.with_suffix(".log")
        with open(log, "wb") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output)
        wait_until(lambda: "serving" in log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait(TIMEOUT)

    def post(self, path, **request):
        return json.loads(fetch(f"{self.url}/v3/{path}", data=json.dumps(request).encode()))


class Tripwire:
    """A relay. It shows each request to `on_request`, which may hold it back for a while, or
    give a function to call before the answer passes."""

    def __init__(self, port, target):
        self.listener, self.target = socket.create_server(("127.0.0.1", port)), target
        self.on_request = lambda _: None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1],
                                 daemon=True).start()

    def serve(self, near):
        awaited = []

        def before_answer(_):
            while awaited:
                if call := awaited.pop():
                    call()

        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target)) as far:
            back = threading.Thread(target=self.pump, args=(far, near, before_answer), daemon=True)
            back.start()
            self.pump(near, far, lambda data: awaited.append(self.on_request(data)))
            back.join()

    @staticmethod
    def pump(source, sink, look):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                look(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Shards(Group):
    """With `has_tripwires`, servers reach each other and etcd through those."""

    def __init__(self, folder, has_tripwires=False):
        super().__init__(folder)
        self.etcd, self.tripwires = Etcd(folder), []
        self.etcd_url = self.etcd.url
        if has_tripwires:
            [port] = free_ports(1)
            self.relay(port, self.etcd.port)
            self.etcd_url = f"127.0.0.1:{port}"

    def __exit__(self, *failure):
        try:
            super().__exit__(*failure)
        finally:
            self.etcd.kill()
            for tripwire in self.tripwires:
                tripwire.close()

    def relay(self, port, target):
        self.tripwires.append(Tripwire(port, target))

    def add(self, *flags, follows=None):
        member = super().add("--cluster-etcd", self.etcd_url, *flags, follows=follows,
                             relays=self if self.tripwires else False)
        member.address = f"127.0.0.1:{member.public}"
        return member

    def create(self, count, *flags):
        primaries = [self.add(*flags) for _ in range(count)]
        cli(primaries[0].server, "cluster", "create", *(one.address for one in primaries))
        return primaries

    def add_replicas(self, primary, count, *flags):
        """Returns when every server's map lists them."""
        replicas = [self.add(*flags, follows=primary) for _ in range(count)]
        for member, replica in itertools.product(self.members, replicas):
            wait_until(lambda: replica.address.encode() in (member("CLUSTER", "MAP") or b""))
        return replicas


def map_of(member):
    return json.loads(member("CLUSTER", "MAP"))


def cluster_info(member):
    return dict(line.split(":") for line in member("CLUSTER", "INFO").decode().split())


def move(source, target, first, last=None):
    """Returns when both know how it ended. Gives the failure, which is empty if there was none."""
    assert source("CLUSTER", "MOVE", target.address, first, last or first) == b"OK"
    wait_until(lambda: map_of(source)["move"] is None)
    wait_until(lambda: map_of(target)["version"] >= map_of(source)["version"])
    return map_of(source)["failure"]


class Follower:
    """It goes straight to each server, past any tripwire."""

    def __init__(self, members):
        self.members, self.member, self.client = members, members[0], None

    def close(self):
        if self.client:
            self.client.close()
        self.client = None

    def turn_to(self, member):
        self.close()
        self.member = member or self.members[(self.members.index(self.member) + 1)
                                             % len(self.members)]

    def attempt(self, commands):
        """The replies to a command or a transaction. If it raises, that may have run."""
        deadline = time.monotonic() + TIMEOUT
        for tries in itertools.count():
            assert time.monotonic() < deadline, commands
            time.sleep(0.005 * (tries > 1))
            try:
                self.client = self.client or self.member.server.client()
            except ConnectionError:
                self.turn_to(None)
                continue
            self.client.send(b"".join(encode(*command) for command in commands))
            replies = [self.client.read() for _ in commands]
            errors = [one for one in replies if isinstance(one, bytes) and one.startswith(REFUSALS)]
            if not errors:
                return replies
            port = errors[0].rsplit(b":")[-1] if errors[0].startswith(b"-MOVED") else None
            self.turn_to(next((one for one in self.members if b"%d" % one.public == port), None))

    def __call__(self, *words):
        """For a command that may be repeated."""
        while True:
            try:
                return self.attempt([words])[0]
            except (EOFError, ConnectionError):
                self.turn_to(None)

    stats = Client.stats
