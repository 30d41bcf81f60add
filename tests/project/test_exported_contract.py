"""A reader of exported Bloom filters, written from proto/ alone, against the server's answers."""

import json
import struct

import pytest

from harness import ROOT, cli
from test_contract import MASK, SHAPE, payloads, positions

# What every filter's header has, if it has no life.
PRELUDE = struct.Struct("<BBQQdIIqB")


def murmur64a(data, seed):
    factor = 0xC6A4A7935BD1E995
    hashed = seed ^ len(data) * factor & MASK
    for at in range(0, len(data), 8):
        word = int.from_bytes(data[at:at + 8], "little")
        if at + 8 <= len(data):
            word = word * factor & MASK
            word = (word ^ word >> 47) * factor & MASK
        hashed = (hashed ^ word) * factor & MASK
    hashed = (hashed ^ hashed >> 47) * factor & MASK
    return hashed ^ hashed >> 47


def bloom_layers(seed, pieces):
    """Each as its bytes, and what gives an item's bits."""
    layers = []
    for piece in pieces:
        _, *shape = SHAPE.unpack_from(piece, 16)
        [blocks] = struct.unpack_from("<Q", piece, 38)
        if not layers or len(layers[-1][0]) == layers[-1][2]:
            layers.append((bytearray(), lambda item, shape=shape: positions(item, seed, *shape),
                           64 * shape[0] * shape[1]))
        layers[-1][0].extend(piece[46:46 + 64 * blocks])
    return [layer[:2] for layer in layers]


def imported_layers(header, pieces):
    rest = b"".join(piece[25:] for piece in pieces)
    for _, size, bits, _, probes in struct.iter_unpack("<QQQdI", header[8:]):
        def bits_of(item, bits=bits, probes=probes):
            a = murmur64a(item, 0xC6A4A7935BD1E995)
            return ((a + i * murmur64a(item, a) & MASK) % bits for i in range(probes))
        yield rest[:size], bits_of
        rest = rest[size:]


def read_export(path):
    """Gives a function that answers for an item."""
    header, *pieces = payloads(path.read_bytes())
    name, header = header[1:1 + header[0]], header[2 + header[0]:]
    algorithm, _, seed, *_, state = PRELUDE.unpack_from(header)
    assert (name, algorithm, state) in [(b"bloom", 1, 0), (b"imported", 3, 0)]
    layers = (bloom_layers(seed, pieces) if name == b"bloom"
              else list(imported_layers(header[PRELUDE.size:], pieces)))
    return lambda item: any(all(data[bit // 8] >> bit % 8 & 1 for bit in bits_of(item))
                            for data, bits_of in layers)


@pytest.mark.parametrize("made", ["0.2 100", "1e-5 100 SEED 7 SHARDS 3", "0.01 2000000", "there"])
def test_it_gives_the_servers_answers(server, client, tmp_path, made):
    if made == "there":
        recorded = json.loads((ROOT / "tests/compat/peer_filters.json").read_text())
        for iterator, chunk in recorded["grown"]["chunks"]:
            client("BF.LOADCHUNK", "f", iterator, bytes.fromhex(chunk))
    else:
        client("BF.RESERVE", "f", *made.split())
    items = [b"%d" % i * (1 + i % 5) for i in range(3000)]
    client("BF.MADD", "f", *items[:1000])
    cli(server, "export", "f", tmp_path / "f")
    assert list(map(read_export(tmp_path / "f"), items)) == client("BF.MEXISTS", "f", *items)
