"""Stock cluster clients with their default settings, on three shards."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from redis.cluster import RedisCluster
from redis.sentinel import Sentinel

from failover_rounds import NAME, start_sentinel
from harness import free_ports, wait_until
from shards import Shards, map_of, tag_for


@pytest.fixture(scope="module")
def primaries():
    with tempfile.TemporaryDirectory() as folder, Shards(Path(folder)) as shards:
        primaries = shards.create(3)
        shards.add_replicas(primaries[1], 1)
        yield primaries


def redis_cli(*words, **options):
    return subprocess.run(["redis-cli", *words], capture_output=True, check=True, text=True,
                          timeout=60, **options).stdout


def test_redis_py(primaries):
    stock = RedisCluster("127.0.0.1", primaries[0].public, decode_responses=True)
    assert (len(stock.get_primaries()), len(stock.get_replicas())) == (3, 1)
    before = [one("DBSIZE") for one in primaries]
    for name in range(20):
        assert stock.bf().create(f"bf {name}", 0.001, 1000)
        assert stock.bf().madd(f"bf {name}", "a", "a") == [1, 0]
        assert stock.cf().add(f"cf {name}", "a") and stock.cf().count(f"cf {name}", "a") == 1
        assert stock.execute_command("CBF.ADD", f"cbf {name}", "a") == 1
        assert stock.cms().initbydim(f"cms {name}", 100, 3)
        assert stock.cms().incrby(f"cms {name}", ["a"], [4]) == [4]
        assert stock.topk().reserve(f"topk {name}", 1, 50, 4, 0.9)
        assert stock.topk().add(f"topk {name}", "a") == [None]
        assert stock.execute_command("TDIGEST.CREATE", f"digest {name}")
        assert stock.pfadd(f"hll {name}", 1, 2) and stock.pfcount(f"hll {name}") == 2
        assert stock.zadd(f"{{{name}}}a", {"x": 2, "y": 1}) == 2
        assert stock.zunionstore(f"{{{name}}}b", [f"{{{name}}}a"]) == 2
    pipeline = stock.pipeline()
    for name in range(20):
        pipeline.zrank(f"{{{name}}}b", "x")
    assert pipeline.execute() == [1] * 20
    assert all(one("DBSIZE") > size for one, size in zip(primaries, before))
    assert len(list(stock.scan_iter("bf ?*"))) >= 20
    readers = RedisCluster("127.0.0.1", primaries[0].public, read_from_replicas=True)
    assert [readers.zcard(f"{{{name}}}b") for name in range(20) for _ in "ab"] == [2] * 40


def test_redis_cli(primaries):
    checked = redis_cli("--cluster", "check", primaries[0].address,
                        "--cluster-search-multiple-owners")
    assert "All nodes agree about slots configuration" in checked
    assert "All 16384 slots covered" in checked and "ERR" not in checked
    for tag in map(tag_for, [0, 8000, 16383]):
        lines = ["BF.ADD %s1 a", "CMS.INITBYDIM %s2 9 2", "PFADD %s3 a", "ZADD %s4 1 a"]
        assert [redis_cli("-c", "-p", str(primaries[0].public), *(line % tag).split())
                for line in lines] == ["1\n", "OK\n", "1\n", "1\n"]


@pytest.mark.full
def test_node_redis_and_ioredis(primaries, node_clients):
    subprocess.run(["node", "cluster.mjs", str(primaries[2].public)], cwd=node_clients, check=True,
                   timeout=60)
    assert all(one("KEYS", "* node *") for one in primaries)


@pytest.mark.full
def test_after_sentinels_failover_the_other_shards_name_the_new_primary(tmp_path):
    with Shards(tmp_path) as shards:
        other, primary = shards.create(2)
        replicas = shards.add_replicas(primary, 2)
        ports = free_ports(3)
        sentinels = [start_sentinel(tmp_path, port, primary, True) for port in ports]
        try:
            for one in Sentinel([("127.0.0.1", port) for port in ports]).sentinels:
                wait_until(lambda: one.sentinel_master(NAME)["num-other-sentinels"] == 2
                           and len(one.sentinel_slaves(NAME)) == 2)
            stock, key = RedisCluster("127.0.0.1", other.public), tag_for(16000)
            assert stock.bf().add(key, "before")
            primary.server.kill()
            wait_until(lambda: not other("GET", key).endswith(primary.address.encode()))
        finally:
            for sentinel in sentinels:
                sentinel.kill()
                sentinel.wait()
        assert map_of(other)["shards"][1]["primary"] in [one.address for one in replicas]
        assert stock.bf().madd(key, "before", "after") == [0, 1]
