"""Sends generated sorted-set commands to Winnow and to Redis, and compares the replies' bytes.

It empties both servers. docs/development.md shows how to run it.
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from differential import address_of  # noqa: E402
from generator import BAD_NUMBERS, Generator  # noqa: E402
from harness import Client, encode  # noqa: E402

RECORDING = Path(__file__).with_name("peer_sorted_sets.json")
RECORDED_SEEDS = 6
RECORDED_COMMANDS = 3000
SIZES = [0, 5, 120, 140, 1500, 10_000]
SHARDS = [0, 3, 16, 0, 1, 2, 64]
# Ranges of names are defined only where all scores are equal, as they are in "names".
KEYS = ["a", "b", "c", "large"]
ODD_SCORES = ["0", "-0", "-0.0", "inf", "-inf", "+inf", "1e308", "-1e308", "5e-324", "0.1", "1e17",
              "9007199254740993", "1e-7", "0x10", "+3", "123456.789", "1.7976931348623157e308"]
ODD_NAMES = ["", "\0", "m1\0", "é", "\x7f", "007", "-0", "12", "1.5", "x" * 64, "x" * 65, "y" * 300]

TEMPLATES = """
ZADD key pair pair* | ZADD key pair | ZADD key add_option* pair pair* | ZADD key add_option* pair
ZADD key INCR add_option* pair | ZINCRBY key pair | ZINCRBY key pair | ZREM any member member*
ZADD NAMES 0 member 0 member | ZSCORE any member | ZMSCORE any member member* | ZCARD any
ZRANK any member | ZRANK any member rank_option | ZREVRANK any member
ZREVRANK any member WITHSCORE
ZRANGE any ranks range_option* | ZREVRANGE any ranks range_option* | ZRANGE any ranks WITHSCORES
ZRANGE any scores BYSCORE limit range_option* | ZRANGE any high_scores BYSCORE REV limit WITHSCORES
ZRANGEBYSCORE any scores limit range_option* | ZREVRANGEBYSCORE any high_scores limit range_option*
ZRANGE NAMES lexes BYLEX limit range_option* | ZRANGEBYLEX NAMES lexes limit range_option*
ZREVRANGEBYLEX NAMES lexes limit | ZLEXCOUNT NAMES lexes | ZCOUNT any scores
ZCOUNT any bound bound
ZREMRANGEBYRANK small ranks | ZREMRANGEBYSCORE small scores | ZREMRANGEBYLEX NAMES near_lexes
ZREMRANGEBYRANK any near_ranks | ZRANGESTORE small any ranks range_option*
ZRANGESTORE small any scores BYSCORE limit | ZRANGESTORE small NAMES lexes BYLEX REV limit
ZRANGESTORE small any high_scores BYSCORE REV LIMIT 0 130 | ZRANGESTORE small LARGE 0 edge
ZPOPMIN any pop_count | ZPOPMAX any pop_count | ZMPOP counted end count_option
ZUNION small_sources with_scores | ZINTER sources with_scores | ZDIFF small_first with_scores
ZINTERCARD counted card_option* | ZUNIONSTORE small small_sources | ZINTERSTORE small sources
ZDIFFSTORE small small_first | ZRANDMEMBER any random_count | ZSCAN small 0 COUNT 99999 scan_option*
ZSCAN small bad_cursor | waiting
"""

OPTIONS = {
    "pair": "score member",
    "add_option": "NX | XX | GT | LT | CH | CH | XX | INCR",
    "rank_option": "WITHSCORE | WITHSCORE | WITHSCORES | WITHSCORE WITHSCORE",
    "range_option": "WITHSCORES | WITHSCORES | WITHSCORES | WITHSCORES | | | | REV | limit"
                    " | NOSUCH",
    "limit": "LIMIT offset count",
    "edge": "126 | 127 | 128",
    "pop_count": " | | 0 | 1 | 2 | 5 | -1 | X | 1 1",
    "end": "MIN | MAX | MIN | MAX | MID",
    "count_option": " | | COUNT 3 | COUNT 1 | COUNT 0 | COUNT X | COUNT | COUNT 1 COUNT 1",
    "counted": "1 any | 2 small any | 3 small small any | 2 any | 0 any | X any | -1 any",
    "with_scores": "WITHSCORES | WITHSCORES | ",
    "aggregate": " | | AGGREGATE SUM | AGGREGATE MIN | AGGREGATE MAX | AGGREGATE COUNT"
                 " | AGGREGATE X",
    "small_sources": "1 small WEIGHTS score aggregate | 2 small small aggregate | 0 small"
                     " | 3 small small small aggregate WEIGHTS score score score | 9 small"
                     " | 2 small small WEIGHTS score score aggregate | 2 small small WEIGHTS 1",
    "sources": "small_sources | 2 any small aggregate | 3 any small any WEIGHTS score 2 score",
    "small_first": "1 small | 2 small any | 3 small any any | 2 small any WEIGHTS 1 1 | X small",
    "card_option": " | LIMIT 0 | LIMIT 3 | LIMIT -1 | LIMIT X | WITHSCORES",
    "random_count": " | 0 | 3 | -3 | 200 | 2 WITHSCORES | -4 WITHSCORES | X | 1 NOSUCH"
                    " | -9223372036854775808 | 9223372036854775807 WITHSCORES",
    "scan_option": "MATCH pattern | MATCH pattern | COUNT 0 | COUNT X | NOVALUES | TYPE ZSET",
    "bad_cursor": "X | -1",
    "waiting": "BZPOPMIN small any timeout | BZPOPMAX any timeout"
               " | BZMPOP timeout counted end count_option",
    "timeout": "0 | 0.5 | 1 | 0 | -1 | X | 1E17",
}


class SetGenerator(Generator):
    def __init__(self, seed):
        super().__init__(seed)
        self.templates = [t.split() for t in TEMPLATES.strip().replace("\n", "|").split("|")]
        self.size = SIZES[seed % len(SIZES)]
        self.spread = self.pick(3, 50, 10**6)

    def __getattr__(self, name):
        return lambda: self.one_of(OPTIONS[name])

    def pattern(self):
        return self.pick("m1*", "*", "?", "[mx]*[0-4]")

    def small(self):
        return self.pick(*KEYS[:3]) if self.random.random() < 0.95 else self.pick("text", "none")

    def key(self):
        return self.pick(self.small(), "large")

    def any(self):
        return self.pick(self.small(), self.key(), "large", "names")

    def member(self):
        number = self.random.randrange(self.pick(12, 2 + self.size))
        return self.mostly(f"m{number}", ODD_NAMES)

    def sound_score(self):
        whole = self.random.randrange(-self.spread, self.spread)
        return self.mostly(self.pick(str(whole), f"{whole}.25", f"{whole / 10:.1f}"), ODD_SCORES)

    def score(self):
        is_sound = self.random.random() < 0.98
        bad = ["nan", "1e999", "1e-999", "", " 1", "x"]
        return self.sound_score() if is_sound else self.pick(*bad)

    def bound(self):
        odd = self.random.random() < 0.05
        text = self.pick("", "nan", " 1", "1e999", "x", "1 ", "(1") if odd else self.sound_score()
        return self.pick("", "", "(") + text

    def scores(self):
        return self.pick(["-inf", self.bound()], [self.bound(), "+inf"],
                         [self.bound(), self.bound()])

    def high_scores(self):
        return self.scores()[::-1]

    def lex(self):
        return self.mostly(self.pick("[", "(") + self.member(),
                           ["-", "+", "", "m1", "+x", "[", "("])

    def lexes(self):
        return self.pick(["-", self.lex()], [self.lex(), "+"], ["+", "-"], [self.lex(), self.lex()])

    def near_lexes(self):
        name = f"m{self.random.randrange(10, 20 + self.size)}"
        return [self.pick("[", "(") + name, self.pick("[", "(") + name + "2"]

    def near_ranks(self):
        start = self.random.randint(-self.size - 3, self.size + 3)
        stop = start + self.random.randint(-1, 4)
        return [str(start), str(min(stop, -1) if start < 0 else stop)]

    def ranks(self):
        odd = [["0", self.pick(*BAD_NUMBERS)], ["-9223372036854775808", "3"], ["0", "0"],
               ["-9", "-1"], ["-3", "9223372036854775807"], ["1", "20"], ["-1", "0"]]
        return self.pick(self.near_ranks(), self.near_ranks(), self.pick(*odd))

    def offset(self):
        return self.mostly(str(self.pick(0, 0, 1, self.random.randint(0, self.size))), ["-1", "x"])

    def count(self):
        return self.pick("0", "1", "3", "20", "7", "-1" if self.size < 1000 else "300")

    def filling(self, key, count):
        words = ["ZADD", key]
        for number in self.random.sample(range(count), count):
            words += ["0" if key == "names" else self.sound_score(), f"m{number}"]
        return words

    def batch(self):
        """Commands that are sent at once. Runs of one kind reach Winnow's handlers together."""
        if self.random.random() < 0.01:
            key = self.pick(*KEYS, "names")
            count = self.size if key in ("large", "names") else min(self.size, 140)
            return [self.pick(self.filling(key, count), ["ZREMRANGEBYRANK", key, "0", "-1"])
                    if key in KEYS[:3] else self.filling(key, count), ["SET", "text", "x"]]
        template = self.random.choice(self.templates)
        batch = [self.bent(template) for _ in range(self.pick(1, 1, 3, 12))]
        if len(template) > 2 and template[1] in ("key", "any") and self.random.random() < 0.7:
            batch = [words[:1] + batch[0][1:2] + words[2:] if len(batch[0]) > 1 else words
                     for words in batch]
        # No command waits inside a transaction.
        if template == ["waiting"] or (self.random.random() < 0.05 and not is_random(batch)):
            return [["MULTI"], *batch, ["EXEC"]]
        return batch

    def bent(self, template):
        words = [word.lower() if word in ("NAMES", "LARGE") else word
                 for word in self.expand(template)]
        if self.random.random() < 0.02:
            words = self.pick(words[:2], words[:-1], words + ["zzz"])
        return [word.lower() if word.isupper() and self.random.random() < 0.2 else word
                for word in words]


def is_random(batch):
    return batch[0][0].upper() in ("ZSCAN", "ZRANDMEMBER")


def generate(seed, count):
    generator = SetGenerator(seed)
    fillings = [generator.filling(key, generator.size) for key in ("large", "names")]
    batches = [[["SET", "text", "x"], *fillings]]
    while count > 0:
        batches.append(generator.batch())
        count -= len(batches[-1])
    return batches


def without_chance(words, reply):
    """A scan has another order, and random members have only their shape in common."""
    def shape(part):
        marker, value = part
        return [marker, list(map(shape, value)) if isinstance(value, list) else value is None]

    if reply[0] == "-":
        return reply
    if words[0].upper() == "ZRANDMEMBER":
        return shape(reply)
    cursor, (_, flat) = reply[1]
    return [cursor, sorted(zip(flat[::2], flat[1::2]))]


def answers(address, protocol, batches, shards=0):
    end = b"$6\r\nend\0\1\2\r\n"
    client = Client(address)
    client("HELLO", protocol)
    client("FLUSHALL")
    for key in [*KEYS, "names"] if shards else []:
        assert client("ZRESERVE", key, "SHARDS", shards) == b"OK"
    for batch in batches:
        client.send(b"".join(encode(*words) for words in batch))
        if is_random(batch):
            yield repr([without_chance(words, client.read_typed()) for words in batch]).encode()
            continue
        client.send(encode("ECHO", "end\0\1\2"))
        received = bytearray()
        while not received.endswith(end):
            received += client.file.read1() or sys.exit(f"{address} closed the connection")
        yield bytes(received)
    client("FLUSHALL")
    client.close()


def digests(address, protocol, seed, shards=0):
    """One for each 50 batches."""
    replies = list(answers(address, protocol, generate(seed, RECORDED_COMMANDS), shards))
    return [hashlib.sha256(b"".join(replies[at:at + 50])).hexdigest()[:8]
            for at in range(0, len(replies), 50)]


def compare(options, seed):
    """Prints each protocol's first difference, and gives the commands and the differences."""
    batches = generate(seed, options.commands)
    shards = SHARDS[seed % len(SHARDS)]
    differences = 0
    for protocol in (2, 3):
        ours = list(answers(options.server, protocol, batches, shards))
        for batch, own, theirs in zip(batches, ours, answers(options.peer, protocol, batches)):
            if own != theirs:
                differences += 1
                print(f"seed {seed}, RESP{protocol}, {shards} shards: {batch}"[:1000],
                      f"  Winnow {own}"[:1000], f"  peer   {theirs}"[:1000], sep="\n")
                break
    return 2 * sum(map(len, batches)), differences


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", type=address_of, required=True, help="HOST:PORT of Winnow")
    parser.add_argument("--peer", type=address_of, required=True, help="HOST:PORT of Redis")
    parser.add_argument("--seeds", type=int, default=84, help="runs, each from empty servers")
    parser.add_argument("--commands", type=int, default=12_000, help="commands a run")
    parser.add_argument("--record", action="store_true", help="save the peer's replies for tests")
    options = parser.parse_args()
    if options.record:
        rows = [" ".join(digests(options.peer, 2 + seed % 2, seed))
                for seed in range(RECORDED_SEEDS)]
        RECORDING.write_text(json.dumps(rows, indent=1) + "\n")
        return 0
    runs = [compare(options, seed) for seed in range(options.seeds)]
    commands, differences = map(sum, zip(*runs))
    print(f"{commands} commands, {differences} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
