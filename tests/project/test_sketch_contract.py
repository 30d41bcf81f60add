"""proto/sketches.md, written again in Python from its text, against a real server."""

import struct
from collections import Counter

import pytest
from xxhash import xxh3_64_intdigest as xxh3

from test_contract import MASK, payloads
from test_stored import varint

ITEMS = [b"item %d" % (i * i % 500) for i in range(1500)]


def stored(client, name):
    """The header after its type, and the only piece after its number."""
    header, piece = payloads(client("DUMP", "k"))
    assert header.startswith(bytes([len(name)]) + name + b"\1") and piece[0] == 1
    return header[len(name) + 2:], piece[1:]


def count_min_cells(item, seed, width, depth):
    lines = -(-width * depth // 16)
    blocks = max(1, lines // (64 * -(-depth // 16)))
    block_lines = lines // blocks
    x = xxh3(item, seed)
    block = x * blocks >> 64
    for row in range(0, depth, 2):
        x = (x ^ x >> 32) * 0x9E3779B97F4A7C15 & MASK
        pick = x * 256 * block_lines >> 64
        line = 32 * (block * block_lines + pick // 256)
        yield from [line + pick % 32] if row + 1 == depth else [line + pick % 16,
                                                                line + 16 + pick // 16 % 16]


@pytest.mark.parametrize("width, depth, increment", [(30, 3, 1), (700, 5, 9000), (300, 20, 10**9)])
def test_count_min(client, width, depth, increment):
    client("CMS.INITBYDIM", "k", width, depth, "SHARDS", 2, "SEED", 7)
    client("CMS.INCRBY", "k", *(word for item in ITEMS for word in (item, increment)))
    cells = Counter()
    for item in ITEMS:
        own = list(count_min_cells(item, 7, width, depth))
        count = min(cells[cell] for cell in own) + increment
        for cell in own + [cell ^ 1 for cell in own if count >= 2**15]:
            cells[cell] = max(cells[cell], count)
    header, piece = stored(client, b"cms")
    assert struct.unpack("<BQQIIQ", header) == (2, 7, width, depth, 2, increment * len(ITEMS))
    numbers = struct.unpack(f"<{len(piece) // 4}I", piece[1:])
    size = len(numbers) // (1 + piece[0])
    found = Counter()
    for i, (word, high) in enumerate(zip(numbers[:size], numbers[size:] or [0] * size)):
        second, first = divmod(word, 2**16)
        if first >= 2**15:
            first = second = first % 2**15 + (second % 2**15 << 15) + (high << 30)
        found[2 * i], found[2 * i + 1] = first, second
    assert +found == cells and piece[0] == (increment == 10**9)


def murmur(item):
    def fold(x):
        return x ^ x >> 47

    factor, whole = 0xC6A4A7935BD1E995, len(item) // 8 * 8
    h = 0xADC83B19 ^ len(item) * factor & MASK
    for (word,) in struct.iter_unpack("<Q", item[:whole]):
        h = (h ^ fold(word * factor & MASK) * factor) * factor & MASK
    if item[whole:]:
        h = (h ^ int.from_bytes(item[whole:], "little")) * factor & MASK
    return fold(fold(h) * factor & MASK)


def registers_of(string, precision):
    if string[4] % 2 == 0:
        bits = int.from_bytes(string[16:], "little")
        return [bits >> 6 * i & 63 for i in range(2**precision)]
    registers, codes = [], iter(string[16:])
    for code in codes:
        if code >= 0x80:
            registers += [(code - 0x80) // 4 + 1] * (code % 4 + 1)
        else:
            registers += [0] * (1 + (code if code < 0x40 else (code - 0x40) * 256 + next(codes)))
    return registers


@pytest.mark.parametrize("precision", [4, 9, 14, 17])
def test_hyperloglog(client, precision):
    items = ITEMS + [b"abcdefghijklmnopqrstuvwxy\xff"[-size:] for size in range(26)] + [b""]
    client("PFRESERVE", "k", "PRECISION", precision), client("PFADD", "k", *items)
    registers = [0] * 2**precision
    for item in items:
        rest, index = divmod(murmur(item) + 2**64, 2**precision)
        registers[index] = max(registers[index], (rest & -rest).bit_length())
    header, piece = stored(client, b"hll")
    assert header == bytes([3, precision]) and piece == client("GET", "k")
    assert piece[4:6] == {4: b"\3\4", 9: b"\2\x09", 14: b"\1\0", 17: b"\3\x11"}[precision]
    assert registers_of(piece, precision) == registers


def test_top_k(client):
    client("TOPK.RESERVE", "k", 5, 10, 3, 0.9), client("TOPK.ADD", "k", *ITEMS)
    header, piece = stored(client, b"topk")
    assert struct.unpack_from("<BQIIId", header) == (2, 0, 5, 10, 3, 0.9)
    total, rest = varint(header[29:])
    most_lost, rest = varint(rest)
    assert (total, len(rest), piece[0]) == (len(ITEMS), 8, 0)
    words, places, names, rest = [0] * 40, {}, {}, piece[1:]
    while rest:
        head, rest = varint(rest)
        number, rest = varint(rest)
        if head % 4 == 0:
            words[head // 4] = number
        elif head % 4 == 1:
            places[number], rest = varint(rest)
        else:
            names[rest[:number]], rest = head // 4, rest[number:]

    def count(item):
        bucket = 4 * (xxh3(item) * 10 >> 64)
        cells = [word >> 24 for word in words[bucket + 1:bucket + 4]
                 if word % 2**24 == max(1, xxh3(item) % 2**24)]
        return places[names[item]] if item in names else sum(cells)

    assert client("TOPK.COUNT", "k", *ITEMS) == [count(item) for item in ITEMS]
    assert most_lost == max(words[::4]) and len(names) == 5
    assert sum(words[::4]) + sum(word >> 24 for word in words) + sum(places.values()) == total


def test_t_digest(client):
    client("TDIGEST.CREATE", "k"), client("TDIGEST.ADD", "k", *range(1000), *[5000] * 300)
    client("TDIGEST.ADD", "k", 2.5, -1)
    header, piece = stored(client, b"tdigest")
    compressions, rest = varint(piece)
    count, rest = varint(rest)
    centroids = []
    for _ in range(count):
        mean, (word, rest) = struct.unpack_from("<d", rest)[0], varint(rest[8:])
        centroids.append((mean, *divmod(word, 2)))
    assert (header, compressions, rest) == (struct.pack("<I", 100), 1, struct.pack("<dd", -1, 2.5))
    assert (centroids[0], centroids[-1]) == ((0, 1, 1), (5000, 300, 1))
    start = 0
    for mean, weight, is_point in centroids[:-1]:
        assert (mean, is_point) == (start + (weight - 1) / 2, weight == 1)
        start += weight
    assert start == 1000
