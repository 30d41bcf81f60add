import itertools

import pytest

import reshard
from harness import wait_until
from move_rounds import STEPS, VICTIMS, Trial, run
from shards import Shards, map_of

LARGE_BYTES = 3_000_000


def test_a_kill_around_the_freeze_loses_nothing(tmp_path):
    cases = [("copying", "target"), ("frozen", "source"), ("delivered", "etcd"),
             ("committed", "target")]
    seen = run(tmp_path, cases, LARGE_BYTES, 1)
    assert seen["moves rolled back"] >= 2 and seen["reads"] > 0 < seen["acknowledged writes"]


@pytest.mark.full
def test_no_kill_at_any_step_loses_anything(tmp_path):
    seen = run(tmp_path, itertools.product(STEPS, VICTIMS), LARGE_BYTES, 2)
    assert seen["moves rolled back"] >= 8 and seen["reads"] > 0 < seen["acknowledged writes"]


@pytest.mark.full
def test_a_failover_within_a_move_loses_nothing(tmp_path):
    flags = ["--repl-lease-ms", 1000, "--snapshot-log-size", "1mb", "--snapshot-log-percent", 0]
    with Shards(tmp_path, has_tripwires=True) as shards:
        primaries = shards.create(2, *flags)
        groups = [[one, *shards.add_replicas(one, 1, *flags)] for one in primaries]
        trial = Trial(shards, LARGE_BYTES, 3)

        def fail_over(dead):
            [successor] = [one for group in groups if dead in group for one in group
                           if one is not dead]
            assert successor("REPLICAOF", "NO", "ONE") == b"OK"
            dead.start()
            dead.follow(successor)
            wait_until(lambda: all({(shard["primary"], *shard["replicas"])
                                    for shard in map_of(member)["shards"]}
                                   >= {(successor.address, dead.address)}
                                   for member in shards.members))
            return successor

        def rounds():
            ends = primaries
            for step, victim in [("copying", "target"), ("frozen", "source"),
                                 ("delivered", "target"), ("committed", "source")]:
                ends = trial.run_round(*ends, step, victim, fail_over)

        assert trial.run(rounds)["reads"] > 0


def test_three_shards_become_four_and_three_again_under_load(tmp_path):
    figures = reshard.run(tmp_path, LARGE_BYTES, 100)
    assert figures["adds to it"] > 0 < figures["other writes"]
