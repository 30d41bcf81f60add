"""Data directories that earlier builds wrote, and proto/storage.md written again from its text."""

import json
import shutil
import struct

import pytest
from xxhash import xxh3_64_intdigest as checksum

from harness import ROOT
from test_contract import SHAPE, hash_halves

STORED = sorted(path for path in (ROOT / "tests/project/stored").glob("*/*") if path.is_dir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_directory_opens_whole(start, tmp_path, stored):
    expected = json.loads((stored.parent / "expected.json").read_text())[stored.name]
    client = start("--dir", shutil.copytree(stored, tmp_path / "data")).client()
    assert sorted(key.decode() for key in client("KEYS", "*")) == sorted(expected)
    for key, value in expected.items():
        assert client("PEXPIRETIME", key) == value["expires_at"]
        if "string" in value:
            assert client("GET", key).decode() == value["string"]
        else:
            assert client("BF.CARD", key) == value["count"]
            answers = client("BF.MEXISTS", key, *range(value["items"] + 1))
            assert answers == [1] * value["items"] + [0]
            stats = {name: str(x, "ascii") if isinstance(x, bytes) else x
                     for name, x in client.stats(key).items()}
            assert value.get("stats", {}).items() <= stats.items()


def frames(path, letter):
    data = path.read_bytes()
    magic, version, _, position, check = struct.unpack_from("<7sBQQQ", data)
    assert (magic, version, check) == (b"WINNOW" + letter, 1, checksum(data[:24]))
    at = 32
    while at < len(data):
        magic, kind, size, synced, payload_check, check = struct.unpack_from("<3sBQQQI", data, at)
        payload = data[at + 32:at + 32 + size]
        seed = checksum(struct.pack("<QQ", position, at))
        assert magic == b"\xfaWF" and synced <= at and payload_check == checksum(payload)
        assert check == checksum(data[at:at + 28], seed) % 2**32
        yield kind, payload
        at += 32 + size


def varint(data):
    size = next(i for i, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:size])), data[size:]


def records(data):
    while data:
        kind, (size, data) = data[0], varint(data[1:])
        key, (size, data) = data[:size], varint(data[size:])
        yield kind, key, data[:size]
        data = data[size:]


@pytest.mark.parametrize("error", [0.01, 1e-7])
def test_the_server_writes_the_contracts_bytes(server, client, error):
    client("SET", "s", "ab", "PXAT", 2**45), client("SAVE")
    client("BF.RESERVE", "f", error, 1000), client("BF.ADD", "f", "item")
    client("APPEND", "s", "c")
    server.stop()

    (_, contents), (last_kind, summary) = frames(server.dir / "snapshot", b"S")
    [(kind, key, body)] = records(contents)
    assert (last_kind, kind, key, varint(body)) == (3, 1, b"s", (2**45, b"ab"))
    start = struct.unpack("<Qq", summary)[0]
    log = b"".join(payload for _, payload in frames(server.dir / f"wal-{start:020}", b"L"))
    assert list(frames(server.dir / "manifest", b"M")) == [
        (3, struct.pack("<QQ", start, start + len(log)))]

    create, add, append = records(log)
    assert create[:2] == (3, b"f") and create[2][:3] == b"\1\1\0"
    assert append == (2, b"s", b"\2c")
    _, per_shard, shards, lines, _ = SHAPE.unpack(create[2][-SHAPE.size:])
    (low, high), blocks = hash_halves(b"item", 0), per_shard * shards
    code = struct.pack("<QQ", low, high)
    if lines == 1:
        width = (51 + (blocks - 1).bit_length() + 7) // 8
        code = ((low * blocks >> 64) << 51 | high % 2**51).to_bytes(width, "little")
    assert add == (6, b"f", b"\1\1\0\1" + code)
    assert (lines == 1) == (error == 0.01)


def test_a_rebuild_has_the_contracts_bytes(server, client):
    for command in ["BF.RESERVE f 0.01 10", "FILTER.BEGIN f WATERMARK 9 TYPE cuckoo",
                    "FILTER.BACKFILL f 2 WATERMARK 9 ITEMS x", "FILTER.DEGRADE f"]:
        client(*command.split())
    header = client("DUMP", "f")[12 + len(b"\5bloom\1"):]
    client("FILTER.COMMIT", "f", 2), client("FILTER.BEGIN", "f", "WATERMARK", 0)
    millis = round(1000 * float(client.stats("f")["last_rebuild_seconds"]))
    client("FILTER.ABORT", "f", 3)
    server.stop()
    [segment] = server.dir.glob("wal-*")
    _, begin, add, watermark, state, commit, _, abort = (
        (kind, body) for kind, _, body in records(b"".join(x for _, x in frames(segment, b"L"))))

    # The versions, the watermark, the milliseconds, no stand-in; the rebuild; a cuckoo header.
    assert begin[0] == 13 and begin[1][:11] == bytes([1, 1, 2, 0, 0, 0, 9, 0, 0, 3, 1])
    size, life = varint(header[43:])
    assert header[42] == 128 + 1 and life[:size] == bytes([1, 2, 0, 0, 0, 9, 9, 2]) + begin[1][9:]
    assert add[1][:3] == b"\1\6\1" and [watermark, state] == [(6, b"\1\5\x09"), (6, b"\1\4\1\2")]
    assert (commit[0], commit[1][0], varint(commit[1][1:])) == (13, 2, (millis, b""))
    assert abort == (13, b"\3")
