"""The layered filters of proto/, written again in Python from its text, against a real server."""

import struct
import time
from collections import Counter, namedtuple

import pytest

from test_contract import MASK, A, hash_halves, payloads, positions
from test_stored import varint

Shape = namedtuple("Shape", "capacity segments segment_bytes limit cells step bits has_memory")
SHAPE = struct.Struct("<QQIIIIBB")
SEED = 7
ITEMS = [b"item %d" % i for i in range(300)]


def stored(client, name, has_tallies=False):
    """The options, the counter, the shape and the segments of a filter with one layer."""
    header, piece = payloads(client("DUMP", "f"))
    assert header.startswith(bytes([len(name)]) + name + b"\1\1\1")
    *options, counter = struct.unpack_from("<QQQ", header, len(name) + 45)
    shape = Shape(*SHAPE.unpack(header[len(name) + 69:]))
    assert struct.unpack_from("<QQ", piece, 8) == (1, 2**28) and piece[-16:] == bytes(16)
    rest, segments = piece[24:-16], []
    while rest:
        segment, rest, tallies = rest[:shape.segment_bytes], rest[shape.segment_bytes:], []
        if has_tallies:
            count, rest = varint(rest)
            tallies, rest = list(struct.iter_unpack("<QQ", rest[:16 * count])), rest[16 * count:]
        segments.append((segment, tallies))
    assert len(segments) == shape.segments == 2
    return options, counter, shape, segments


def locate(low, shape, places_per_cell=1):
    per_segment = shape.cells * places_per_cell
    return divmod(low * shape.segments * per_segment >> 64, per_segment)


def fingerprint(item, shape, tag_bits):
    low, high = hash_halves(item, SEED)
    prints = (2**(shape.bits - 1 - tag_bits - shape.step) - 1) << shape.step
    return *locate(low, shape), 1 + (high * prints >> 64)


def entries(shape, segments, tag_bits):
    for number, (segment, _) in enumerate(segments):
        body = int.from_bytes(segment[32:], "little")
        for index in range(4 * shape.cells):
            if slot := (body >> index * shape.bits) % 2**shape.bits:
                found, is_away = slot >> tag_bits + 1, slot >> tag_bits & 1
                distance = 1 + (((found << tag_bits + 1) * A & MASK) * (shape.cells - 1) >> 64)
                home = (index // 4 - is_away * distance) % shape.cells
                yield (number, home, found), slot % 2**tag_bits


@pytest.mark.parametrize("error", [0.01, 1e-9])
def test_cuckoo(client, error):
    client("CF.RESERVE", "f", 300, "ERROR", error, "SEED", SEED, "SHARDS", 2, "BUCKETSIZE", 3)
    client("CF.INSERT", "f", "ITEMS", *ITEMS, *[ITEMS[0]] * 9), client("CF.DEL", "f", ITEMS[0])
    options, deletes, shape, segments = stored(client, b"cuckoo", has_tallies=True)
    assert (options, deletes) == ([3, 20], 1)
    held = Counter(entry for entry, _ in entries(shape, segments, 0))
    for number, (segment, tallies) in enumerate(segments):
        load = sum(count for entry, count in held.items() if entry[0] == number)
        assert struct.unpack_from("<I4xQ", segment) == (load, sum(count for _, count in tallies))
        held.update({(number, key % 4096, key // 4096): count for key, count in tallies})
    assert held == Counter(fingerprint(item, shape, 0) for item in ITEMS + [ITEMS[0]] * 8)


def test_window(client):
    window = 10**8
    client("BF.RESERVE", "f", 0.001, 300, "WINDOW", window, "SEED", SEED, "SHARDS", 2)
    client("BF.MADD", "f", *ITEMS)
    options, generation, shape, segments = stored(client, b"window")
    assert (options, generation) == ([1000 * window, 0], 8 + int(4 * time.time() / window))
    assert dict(entries(shape, segments, 3)) == {
        fingerprint(item, shape, 3): generation % 8 for item in ITEMS}
    for segment, _ in segments:
        load, written_in, *by_tag = struct.unpack_from("<I4xQ8H", segment)
        assert written_in == generation and by_tag[generation % 8] == sum(by_tag) == load


@pytest.mark.parametrize("error", [0.01, 1e-9])
def test_counting(client, error):
    added = ITEMS + [ITEMS[0]] * 20
    client("CBF.RESERVE", "f", error, 400, "SEED", SEED, "SHARDS", 2)
    client("CBF.MADD", "f", *added)
    _, _, shape, segments = stored(client, b"counting")
    counters = Counter(bit for item in added for bit in positions(
        item, SEED, shape.cells, shape.segments, shape.step, shape.bits))
    planes = sum((min(count, 15) >> plane & 1) << 2048 * (bit // 512) + 512 * plane + bit % 512
                 for bit, count in counters.items() for plane in range(4))
    assert int.from_bytes(b"".join(segment[24:] for segment, _ in segments), "little") == planes
    headers = zip(*(struct.unpack_from("<IIQQ", segment) for segment, _ in segments))
    saturated, touches = sum(count >= 15 for count in counters.values()), len(added) * shape.step
    assert [sum(field) for field in headers] == [len(counters), saturated, touches, touches]


def numbers(shape, segments):
    for number, (segment, _) in enumerate(segments):
        body, end = segment[8:], 0
        for group in range(shape.cells):
            distance, count = struct.unpack_from("<HB", body, 3 * group)
            home = 3 * shape.cells + group * shape.step
            assert home + distance == max(home, end)
            end = home + distance + (count * (shape.bits + 1) + 64 + 7) // 8
            bits = int.from_bytes(body[home + distance:end], "little")
            code = bits >> count * shape.bits
            ones = [at for at in range(64 + count) if code >> at & 1]
            for index, at in enumerate(ones):
                yield number, 64 * group + at - index, (bits >> index * shape.bits) % 2**shape.bits


def number_of(name, seed, offset, shape):
    low, high = hash_halves(name, seed)
    return *locate(low, shape, 64), (high + offset) % 2**shape.bits


def test_range_of_integers(client):
    values = [*range(-100, 100), *range(10**6, 10**9, 10**7)]
    client("RF.RESERVE", "f", 1e-6, 300, "SEED", SEED, "SHARDS", 2)
    for value in values:
        client("RF.ADD", "f", value)
    options, _, shape, segments = stored(client, b"range")
    expected, sizes = [], Counter()
    for value in (value + 2**63 for value in values):
        shift = options[0].bit_length() - 3
        while shift > 2 and sizes[value >> shift, shift] == 4:
            shift -= 3
        sizes[value >> shift, shift] += 1
        name = struct.pack("<QQ", value >> shift, shift)
        expected.append(number_of(name, SEED, value % 2**shift, shape))
    assert options == [1024, 0] and list(numbers(shape, segments)) == sorted(expected)


def test_range_of_strings(client):
    client("RF.RESERVE", "f", 1e-6, 300, "PREFIXLEN", 6, "SEED", SEED, "SHARDS", 2)
    client("RF.ADD", "f", *ITEMS)
    options, count, shape, segments = stored(client, b"range")
    expected = {number_of(item[:size], SEED, 0, shape) for item in ITEMS for size in range(1, 7)}
    expected |= {number_of(item, SEED ^ MASK, 0, shape) for item in ITEMS}
    assert (options, count) == ([0, 6], 300) and list(numbers(shape, segments)) == sorted(expected)
