"""Sends generated commands to Winnow and to Redis with RedisBloom, and compares the replies.

It empties both servers. docs/development.md shows how to run it.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from generator import LAST_DUMP, Generator  # noqa: E402
from harness import Client, encode  # noqa: E402

RECORDING = Path(__file__).with_name("peer_replies.jsonl")
FULL = ["-", "ERR non scaling filter is full"]
BAD_CHUNK = ("chunk", "bad data", "Invalid header")
ADDS_OR_QUERIES = {"BF.ADD", "BF.MADD", "BF.INSERT", "BF.EXISTS", "BF.MEXISTS"}


def as_text(reply):
    marker, value = reply
    if isinstance(value, list):
        return [marker, [as_text(element) for element in value]]
    return [marker, value.decode("latin-1") if isinstance(value, bytes) else value]


def normalise(words, reply):
    """Hides what depends on the clock, on hash order, or on a listed difference."""
    name = " ".join(words[:2] if words[0].upper() in ("MEMORY", "CLIENT") else words[:1]).upper()
    marker, value = reply
    if marker == "-":
        is_bad_chunk = name.endswith("F.LOADCHUNK") and any(word in value for word in BAD_CHUNK)
        return [marker, "ERR"] if is_bad_chunk else reply
    if marker == "$" and str(value).startswith("HYLL") and value[15] >= "\x80":
        return [marker, value[:8] + "stale" + value[16:]]
    if value in (None, "", "QUEUED", -1, -2):
        return reply
    if name in ("TTL", "PTTL"):
        seconds = value / (1000 if name == "PTTL" else 1)
        return [marker, round(seconds, -3) if seconds < 1e8 else "far"]
    if name in ("EXPIRETIME", "PEXPIRETIME"):
        return reply if value >= (7e12 if name == "PEXPIRETIME" else 7e9) else [marker, "near"]
    if name in ("DUMP", "MEMORY USAGE", "CLIENT ID", "LASTSAVE", "TIME", "CF.SCANDUMP"):
        return [marker, "any"]
    if name == "MGET":
        return [marker, [normalise(["GET"], element) for element in value]]
    if name == "KEYS":
        return [marker, sorted(value)]
    if name == "SCAN":
        return [marker, [value[0], [value[1][0], sorted(value[1][1])]]]
    if name == "BF.SCANDUMP":
        return [marker, [value[0], [value[1][0], "any"]]]
    if name == "BF.INFO":
        labels = [["+", words[-1].capitalize()], *value]
        return [marker, [[element[0], "any"] if label == ["+", "Size"] and element[0] == ":"
                         else element for label, element in zip(labels, value)]]
    if name == "CF.INFO":
        return [marker, [value[0], value[1][0], value[2], value[3][0], *value[4:]]]
    if name == "TDIGEST.INFO":
        kept = ("Compression", "Capacity", "Observations")
        return [marker, [[label, figure if label[1] in kept else figure[0]]
                         for label, figure in zip(value[::2], value[1::2])]]
    if name in ADDS_OR_QUERIES and marker == "*" and FULL in value:
        return [marker, value[:value.index(FULL) + 1]]
    return reply


class Subject:
    """One connection to one server, which gives normalised replies."""

    def __init__(self, address, protocol):
        self.client = Client(address)
        self.queued = []
        self.dump = b""
        self.client("HELLO", protocol)
        self.client("FLUSHALL")
        # So low that an answer is as good as exact.
        assert self.client("CONFIG", "SET", "bf-error-rate", "1e-9") == b"OK"
        # Only Winnow has this one.
        self.client("CONFIG", "SET", "cf-error-rate", "1e-9")

    def run(self, words):
        self.client.send(encode(*[self.dump if word == LAST_DUMP else word for word in words]))
        raw = self.client.read_typed()
        reply = as_text(raw)
        name = words[0].upper()
        if name == "DUMP" and raw[0] == "$" and raw[1]:
            self.dump = raw[1]
        if reply == ["+", "QUEUED"]:
            self.queued.append(words)
        elif name == "MULTI" and reply[0] == "+":
            self.queued = []
        elif name == "EXEC" and isinstance(reply[1], list):
            pairs = zip(self.queued, reply[1], strict=True)
            return [reply[0], [normalise(*pair) for pair in pairs]]
        return normalise(words, reply)

    def close(self):
        self.client("RESET")
        self.client("CONFIG", "SET", "bf-error-rate", "0.01")
        self.client("CONFIG", "SET", "cf-error-rate", "0.01")
        self.client("FLUSHALL")


def answers(address, protocol, commands):
    subject = Subject(address, protocol)
    replies = [subject.run(words) for words in commands]
    subject.close()
    return replies


def compare(server, peer, seed, count):
    """Gives each protocol's first difference. After it the servers' data may differ."""
    generator = Generator(seed)
    commands = [generator.command() for _ in range(count)]
    for protocol in (2, 3):
        both = [answers(address, protocol, commands) for address in (server, peer)]
        for number, (words, ours, theirs) in enumerate(zip(commands, *both)):
            if ours != theirs:
                yield protocol, number, words, ours, theirs
                break


def record(peer, seed, count):
    generator = Generator(seed)
    commands = [generator.command() for _ in range(count)]
    both = [answers(peer, protocol, commands) for protocol in (2, 3)]
    with RECORDING.open("w") as out:
        for words, two, three in zip(commands, *both):
            row = [words, two] if two == three else [words, two, three]
            print(json.dumps(row, separators=(",", ":")), file=out)


def address_of(text):
    host, port = text.rsplit(":", 1)
    return host, int(port)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=address_of, required=True, help="HOST:PORT of Winnow")
    parser.add_argument("--peer", type=address_of, required=True, help="HOST:PORT of Redis")
    parser.add_argument("--seeds", type=int, default=100, help="runs, each from empty servers")
    parser.add_argument("--commands", type=int, default=2500, help="commands a run")
    parser.add_argument("--record", action="store_true", help="save the peer's replies for tests")
    options = parser.parse_args()
    if options.record:
        return record(options.peer, 0, options.commands)
    failures = 0
    for seed in range(options.seeds):
        for protocol, number, words, ours, theirs in compare(options.server, options.peer, seed,
                                                             options.commands):
            failures += 1
            print(f"seed {seed}, RESP{protocol}, command {number}: {words}\n"
                  f"  Winnow {ours}\n  peer   {theirs}")
    print(f"{2 * options.seeds * options.commands} commands, {failures} differences")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
