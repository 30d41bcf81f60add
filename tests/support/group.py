"""Servers that replicate over a network which a test can cut.

The others reach each server through a relay, whose port it announces. A test's own clients go
straight to it, so they also reach a server that is cut off.
"""

import asyncio
import re
import signal
import threading
from contextlib import suppress

from harness import Server, free_ports, wait_until

SENTINELS = "sentinels"


class Network:
    """A partition holds bytes back, as lost packets do. A cut resets the connections."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.listeners, self.writers, self.apart = [], set(), set()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def relay(self, port, target):
        self.listeners.append(self.run(asyncio.start_server(
            lambda *client: self.serve(*client, port, target), "127.0.0.1", port)))

    async def serve(self, reader, writer, port, target):
        with suppress(OSError, asyncio.CancelledError):
            first = await reader.read(1 << 16)
            named = re.search(rb'"port":(\d+)', first)
            source = int(named[1]) if named else SENTINELS if b"sentinel" in first else None
            ends = frozenset([source, port])
            await self.passage(ends)
            answers, onward = await asyncio.open_connection("127.0.0.1", target)
            self.writers |= {writer, onward}
            onward.write(first)
            await asyncio.gather(self.pump(reader, onward, ends), self.pump(answers, writer, ends))
            self.writers -= {writer, onward}
        writer.close()

    async def passage(self, ends):
        while ends in self.apart:
            await asyncio.sleep(0.01)

    async def pump(self, reader, writer, ends):
        with suppress(OSError):
            while data := await reader.read(1 << 18):
                await self.passage(ends)
                writer.write(data)
                await writer.drain()
        await self.passage(ends)
        writer.close()

    def partition(self, side, other_side):
        self.apart = self.apart | {frozenset([getattr(one, "public", one), getattr(other, "public",
                                              other)]) for one in side for other in other_side}

    def heal(self):
        self.apart = set()

    def cut(self):
        async def abort_all():
            for writer in list(self.writers):
                writer.transport.abort()

        self.run(abort_all())

    def close(self):
        async def end_all():
            self.heal()
            for one in [*self.listeners, *self.writers]:
                one.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.run(end_all())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()


class Member:
    """It keeps its ports and its directory across restarts."""

    def __init__(self, network, log_path, flags):
        *self.ports, self.public = free_ports(3)
        self.log_path, self.flags = log_path, ["--threads", 2, *flags]
        if network:
            network.relay(self.public, self.ports[0])
            self.flags += ["--replica-announce-port", self.public]
        else:
            self.public = self.ports[0]
        self.start()

    def start(self, *flags):
        self.server = Server(self.log_path, *self.flags, *flags, ports=self.ports)
        assert "Ready to accept" in self.server.log(), self.server.log()

    def restart(self):
        self.server.kill()
        self.start()

    def pause(self):
        self.server.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.server.process.send_signal(signal.SIGCONT)

    def __call__(self, *words):
        with self.server.client() as client:
            return client(*words)

    def info(self):
        with self.server.client() as client:
            return client.all_info()

    def state(self, key):
        with self.server.client() as client:
            return client.stats(key)["state"].decode()

    def follow(self, primary):
        assert self("REPLICAOF", "127.0.0.1", primary.public) == b"OK"
        self.await_lease()

    def await_lease(self):
        wait_until(lambda: self.info()["serves_reads"] == "1")

    def syncs(self):
        """How many links it has begun with a snapshot, and how many without."""
        info = self.info()
        return int(info["sync_full"]), int(info["sync_partial_ok"])

    def contents(self):
        with self.server.client() as client:
            return {key: (client("DUMP", key), client("PEXPIRETIME", key))
                    for key in client("KEYS", "*")}


class Group:
    def __init__(self, folder):
        self.folder, self.network, self.members = folder, Network(), []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """Each server that still runs must stop cleanly."""
        for member in self.members:
            member.resume()
        self.network.close()
        for member in self.members:
            if failure:
                print(f"--- {member.public}\n{member.server.log()[-4000:]}")
                member.server.kill()
            elif member.server.process.returncode != -signal.SIGKILL:
                member.server.stop()

    def add(self, *flags, follows=None, relays=None):
        """`relays` takes the network's place. With False there are none."""
        if follows:
            flags = [*flags, "--replicaof", f"127.0.0.1:{follows.public}"]
        self.members.append(Member(self.network if relays is None else relays,
                                   self.folder / f"member-{len(self.members)}.log", flags))
        return self.members[-1]

    def form(self, replicas, *flags, **options):
        """Gives the primary and its replicas, once each knows of all."""
        primary = self.add(*flags, **options)
        followers = [self.add(*flags, follows=primary, **options) for _ in range(replicas)]
        for replica in followers:
            wait_until(lambda: replica.info()["master_link_status"] == "up")
        with primary.server.client() as client:
            wait_until(lambda: client("SET", "formed", 1) == b"OK" and client("DEL", "formed") == 1)
            assert client("WAIT", replicas, 0) == replicas
        return [primary, *followers]
