import json

import pytest

import sorted_sets
from differential import RECORDING, answers


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_recorded_from_redis_with_redisbloom(start, protocol):
    # As the peer was.
    server = start("--durability", "none")
    rows = [json.loads(line) for line in RECORDING.read_text().splitlines()]
    assert len(rows) > 2000
    replies = answers(("127.0.0.1", server.port), protocol, [row[0] for row in rows])
    for row, reply in zip(rows, replies):
        assert reply == row[1 if protocol == 2 else -1], row[0]


@pytest.mark.parametrize("seed", range(sorted_sets.RECORDED_SEEDS))
def test_sorted_sets_reply_as_recorded_from_redis_with_and_without_shards(start, seed):
    address = ("127.0.0.1", start("--durability", "none", "--threads", 2).port)
    recorded = json.loads(sorted_sets.RECORDING.read_text())[seed].split()
    for shards in (0, 2 + 5 * seed):
        assert sorted_sets.digests(address, 2 + seed % 2, seed, shards) == recorded, shards
