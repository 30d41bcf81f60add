"""proto/, written again in Python from its text, against the stored vectors and a real server."""

import json
import math
import struct
import time
import unicodedata

import pytest
import xxhash

from harness import ROOT

VECTORS = json.loads((ROOT / "proto/vectors.json").read_text())
MASK = 2**64 - 1
A, B, C = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B
SHAPE = struct.Struct("<QQIBB")


def encode_value(value):
    if isinstance(value, list):
        parts = [None if part is None else encode_value(part) for part in value]
        return b"".join(b"-" if part is None else b"%d:%b" % (len(part), part) for part in parts)
    return unicodedata.normalize("NFC", str(value)).encode()


def hash_halves(item, seed):
    digest = xxhash.xxh3_128_intdigest(item, seed)
    return digest & MASK, digest >> 64


def positions(item, seed, blocks_per_shard, shards, lines, bits_per_line):
    def fold(a, b):
        return (a * b >> 64) ^ (a * b & MASK)

    low, high = hash_halves(item, seed)
    block, pattern = low * shards * blocks_per_shard >> 64, high
    for j in range(lines):
        if j >= 1:
            mixed = fold(low ^ (j * A & MASK), high ^ (j * B & MASK))
            block = ((low * shards >> 64) * blocks_per_shard
                     + ((mixed * A & MASK) * blocks_per_shard >> 64))
            pattern = fold(mixed ^ high, C)
        for lane in range(8):
            if (lane + (pattern >> 48)) % 8 < bits_per_line:
                yield 512 * block + 64 * lane + (pattern >> 6 * lane) % 64


def payloads(dump):
    while dump:
        magic, version, kind, size = struct.unpack_from("<2sBBQ", dump)
        assert (magic, version) == (b"WN", 1) and kind in (1, 2)
        assert dump[12 + size:20 + size] == xxhash.xxh3_64_digest(dump[:12 + size])[::-1]
        yield dump[12:12 + size]
        dump = dump[20 + size:]


def test_the_vectors_follow_from_the_text():
    for vector in VECTORS["encodings"]:
        assert encode_value(vector["value"]).hex() == vector["item_hex"]
    for vector in VECTORS["positions"]:
        item, seed = bytes.fromhex(vector["item_hex"]), int(vector["seed_hex"], 16)
        assert ["%016x" % half for half in hash_halves(item, seed)] == vector["low_high_hex"]
        assert list(positions(item, seed, **vector["layer"])) == vector["bits"]


@pytest.mark.parametrize("error, seed, shards", [(0.2, 0, 1), (0.01, 0, 4), (1e-4, 7, 3),
                                                 (1e-12, MASK, 2)])
def test_the_server_sets_exactly_the_contracts_bits(client, error, seed, shards):
    items = [bytes(range(size)) for size in range(0, 256, 5)]
    client("BF.RESERVE", "f", error, 2000, "SEED", seed, "SHARDS", shards)
    added = sum(client("BF.MADD", "f", *items))
    header, piece = payloads(client("DUMP", "f"))

    assert header[:9] == b"\x05bloom\x01\x01\x01"
    assert struct.unpack_from("<QQdII", header, 9) == (seed, 2000, error, 2, shards)
    assert header[49] == 0 and header[50:] == piece[16:38]
    assert struct.unpack_from("<QQ", piece) == (xxhash.xxh3_64_intdigest(header[9:49]), 1)
    _, *layer = SHAPE.unpack(header[50:])
    bits = {bit for item in items for bit in positions(item, seed, *layer)}
    assert int.from_bytes(piece[46:-8], "little") == sum(1 << bit for bit in bits)
    assert piece[-8:] == struct.pack("<Q", added)


@pytest.mark.parametrize("vector", VECTORS["dumps"], ids=lambda vector: vector["type"])
def test_stored_dumps_still_open(client, vector):
    dump = bytes.fromhex(vector["dump_hex"])
    assert client("RESTORE", "k", 0, dump) == b"OK"
    assert client("DUMP", "k") == dump
    if vector["type"] == "string":
        assert client("GET", "k") == vector["holds"].encode()
    elif "question" in vector:
        assert client(*vector["question"].split()) == vector["answer"]
    elif time.time() < vector.get("holds_until", math.inf):
        assert set(client(vector["ask"], "k", *vector["holds"])) == {1}


def test_the_part_of_an_item():
    for vector in VECTORS["parts"]:
        digest = xxhash.xxh3_64_intdigest(vector["item"].encode(), 0x7061727473)
        assert (f"{digest:016x}", digest % 7, digest % 1024) == (
            vector["hash_hex"], vector["of_7"], vector["of_1024"])
