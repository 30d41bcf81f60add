"""Sends a steady stream of ZADDEX, and checks ZCOUNT and the server's memory all the while.

    PYTHONPATH=tests/support /usr/bin/python3 tests/e2e/heartbeats.py --seconds 120
"""

import argparse
import tempfile
import time
from collections import deque
from pathlib import Path

from harness import Server, encode

TICKS_A_SECOND = 100
MAX_LAG_SECONDS = 0.25


def peaks(samples):
    """Of each quarter of the run."""
    return [max(samples[i * len(samples) // 4:(i + 1) * len(samples) // 4]) for i in range(4)]


def run(server, seconds, rate, life_millis, shards=0):
    client = server.client()
    if shards:
        client("ZRESERVE", "z", "SHARDS", shards)
    size = rate // TICKS_A_SECOND
    head = encode("ZADDEX", "z", "PX", life_millis, "s" * 13, "m" * 13).split(b"s" * 13)[0]
    # The deadlines of the first and the last member of each tick that may still count.
    ticks = deque()
    seen = {"checks": 0, "checks with one right answer": 0}
    used, resident = [], []
    start = due = time.monotonic()
    for tick in range(int(seconds * TICKS_A_SECOND)):
        time.sleep(max(0, due - time.monotonic()))
        # After a stall it does not catch up in one burst, which would rightly take more memory.
        due = max(due, time.monotonic() - MAX_LAG_SECONDS) + 1 / TICKS_A_SECOND
        names = [b"beat:%08x" % ((tick * size + i) * 2654435761 % 2**32) for i in range(size)]
        lead = b"%b%d\r\n$13\r\n" % (head, time.time() * 1000)
        ends = ["MEMBERS", 2, names[0], names[-1]]
        client.send(lead + (b"\r\n" + lead).join(names) + b"\r\n" + encode("MULTI")
                    + encode("ZPEXPIRETIME", "z", *ends) + encode("ZPTTL", "z", *ends)
                    + encode("ZCOUNT", "z", "-inf", "+inf") + encode("EXEC"))
        assert client.file.read(4 * size) == b":1\r\n" * size
        deadlines, left, count = [client.read() for _ in range(5)][-1]
        now = deadlines[1] - left[1]
        ticks.append(deadlines)
        while ticks[0][1] < now:
            ticks.popleft()
        least = size * sum(first >= now for first, _ in ticks)
        assert least <= count <= size * len(ticks), (tick, count)
        seen["checks"] += 1
        seen["checks with one right answer"] += least == size * len(ticks)
        if tick % 10 == 0 and tick > 2 * life_millis * TICKS_A_SECOND / 1000:
            used.append(int(client.info("used_memory")))
            resident.append(server.resident_bytes())
    return seen | {"adds a second": round(seen["checks"] * size / (time.monotonic() - start)),
                   "used": peaks(used), "resident": peaks(resident)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--rate", type=int, default=200_000)
    parser.add_argument("--life-millis", type=int, default=5000)
    parser.add_argument("--shards", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        running = Server(Path(temporary) / "server.log")
        print(run(running, options.seconds, options.rate, options.life_millis, options.shards))
        running.stop()
