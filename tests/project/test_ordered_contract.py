"""proto/ordered.md, written again in Python from its text, against a real server."""

import struct

from xxhash import xxh3_64_digest

from test_contract import payloads


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number % 0x80 + 0x80]) + varint(number >> 7)


def text(data):
    return varint(len(data)) + data


def place(score, name):
    return struct.pack("<d", score) + text(name)


def chunk(kind, payload):
    start = b"WN\1" + struct.pack("<BQ", kind, len(payload)) + payload
    return start + xxh3_64_digest(start)[::-1]


def restore(client, header, first, second, change):
    """Gives the one piece that the server saves of the result."""
    dump = chunk(1, header) + chunk(2, b"\1" + first + b"\1") + chunk(2, b"\2" + second + b"\0")
    assert client("RESTORE", "k", 0, dump + chunk(3, change)) == b"OK"
    saved_header, piece = payloads(client("DUMP", "k"))
    assert (piece[0], piece[-1]) == (1, 0)
    return saved_header, piece[1:-1]


def test_sorted_set(client):
    header = text(b"zset") + b"\1" + struct.pack("<I", 2)
    far = 9 * 10**12
    puts = [b"\1" + place(i, b"%d" % i) for i in range(5)]
    timed = [b"\2" + place(9, name) + varint(far + i) for i, name in enumerate([b"x", b"y" * 200])]
    change = b"\3" + text(b"0") + b"\4" + place(2, b"2") + place(3, b"3") + b"\5" + varint(far + 1)
    saved = restore(client, header, b"".join(puts), b"".join(timed), change)
    assert saved == (header, puts[1] + puts[4] + timed[1])
    assert client("ZPEXPIRETIME", "k", "MEMBERS", 2, 4, b"y" * 200) == [-1, far + 1]


def test_versioned_map(client):
    name = text(b"vmap") + b"\1"
    rows = [b"\1" + varint(version) + text(b"f") + text(b"v") for version in (1, 200)]
    deletion = b"\2" + varint(300) + text(b"f")
    change = deletion + b"\3\1" + text(b"f") + b"\4" + varint(250)
    saved = restore(client, name + struct.pack("<QQ", 200, 0), *rows, change)
    assert saved == (name + struct.pack("<QQ", 300, 250), rows[1] + deletion)
    assert client("VMAP.HISTORY", "k", "f") == [[200, b"v"], [300, None]]


def test_trie(client):
    header = text(b"trie") + b"\1"
    sets = [b"\1" + text(field) + text(b"v") for field in (b"", b"a", b"ab")]
    saved = restore(client, header, sets[0] + sets[1], sets[2], b"\2" + text(b"a"))
    assert saved == (header, sets[0] + sets[2])
    assert client("TRIE.LONGEST", "k", "ax") == [b"", b"v"]
