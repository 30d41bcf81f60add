"""Stock clients with their default settings. PYTHONPATH picks another redis-py."""

import subprocess

import pytest
import redis


def redis_cli(server, *words, **options):
    return subprocess.run(["redis-cli", "-p", str(server.port), *words], capture_output=True,
                          check=True, text=True, timeout=60, **options).stdout


def test_redis_cli(server):
    assert redis_cli(server, "BF.MADD", "f", "a", "b") == "1\n1\n"
    assert redis_cli(server, "-3", "BF.EXISTS", "f", "a") == "(true)\n"
    assert redis_cli(server, "--scan") == "f\n"
    assert "Adds an item" in redis_cli(server, input="help BF.ADD\n")
    piped = redis_cli(server, "--pipe", input="".join(f"BF.ADD f {i}\r\n" for i in range(5000)))
    assert "errors: 0, replies: 5000" in piped


def test_redis_benchmark(server):
    result = subprocess.run(["redis-benchmark", "-p", str(server.port), "-n", "2000", "--csv", "-t",
                             "ping,set,get,incr,mset"], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) == 7
    assert server.client()("GET", "counter:__rand_int__") == b"2000"


def test_redis_py_filters(server):
    filters = redis.Redis(port=server.port).bf()
    assert filters.create("f", 0.001, 1000, expansion=4)
    assert filters.add("f", "a") == 1
    assert filters.madd("f", "a", "b") == [0, 1]
    assert filters.insert("f", ["c"], noCreate=True) == [1]
    assert filters.exists("f", "z") == 0
    info = filters.info("f")
    assert (info.capacity, info.insertedNum, info.expansionRate) == (1000, 3, 4)
    iterator, chunk = filters.scandump("f", 0)
    while iterator != 0:
        filters.loadchunk("g", iterator, chunk)
        iterator, chunk = filters.scandump("f", iterator)
    assert filters.mexists("g", "a", "c", "z") == [1, 1, 0]


def test_redis_py_cuckoo_filters(server):
    filters = redis.Redis(port=server.port).cf()
    assert filters.create("f", 1000, expansion=3, bucket_size=4, max_iterations=50)
    assert (filters.add("f", "a"), filters.addnx("f", "a")) == (1, 0)
    assert filters.insert("f", ["a", "b"], nocreate=True) == [1, 1]
    assert filters.insertnx("f", ["b", "c"], capacity=100) == [0, 1]
    assert filters.count("f", "a") == 2
    assert (filters.delete("f", "b"), filters.exists("f", "b")) == (1, 0)
    info = filters.info("f")
    assert (info.insertedNum, info.deletedNum, info.bucketSize, info.expansionRate) == (3, 1, 4, 4)
    iterator, chunk = filters.scandump("f", 0)
    while iterator != 0:
        filters.loadchunk("g", iterator, chunk)
        iterator, chunk = filters.scandump("f", iterator)
    assert filters.mexists("g", "a", "b", "c") == [1, 0, 1]


def test_redis_py_sorted_sets(server):
    stock = redis.Redis(port=server.port, decode_responses=True)
    assert stock.zadd("z", {"a": 1.5, "b": float("inf"), "c": -2}) == 3
    assert (stock.zincrby("z", 1, "a"), stock.zrank("z", "a")) == (2.5, 1)
    assert list(map(tuple, stock.zrange("z", 0, 1, withscores=True))) == [("c", -2), ("a", 2.5)]
    assert stock.zunionstore("u", {"z": 2}, aggregate="MAX") == 3
    assert dict(stock.zscan_iter("u")) == {"a": 5, "b": float("inf"), "c": -4}
    assert tuple(stock.bzpopmin(["none", "z"], 1)) == ("z", "c", -2)
    assert stock.bzpopmax("none", 0.01) is None


def test_redis_py_count_min_and_hyperloglog(server):
    stock = redis.Redis(port=server.port)
    sketches = stock.cms()
    assert sketches.initbydim("a", 2000, 7) and sketches.initbyprob("b", 0.001, 0.01)
    assert sketches.incrby("a", ["x", "y"], [5, 3]) == [5, 3]
    assert sketches.merge("b", 2, ["a", "a"], [1, 2])
    assert sketches.query("b", "x", "y", "z") == [15, 9, 0]
    info = sketches.info("b")
    assert (info.width, info.depth, info.count) == (2000, 7, 24)
    assert (stock.pfadd("h", 1, 2), stock.pfadd("h", 2), stock.pfadd("i", 2, 3)) == (1, 0, 1)
    assert stock.pfmerge("u", "h", "i") and stock.set("v", stock.get("u"))
    assert stock.pfcount("v") == stock.pfcount("h", "i") == 3


def test_redis_py_top_k(server):
    lists = redis.Redis(port=server.port, decode_responses=True).topk()
    assert lists.reserve("t", 2, 50, 4, 0.9)
    assert lists.add("t", "a", "a", "b", "c") == [None, None, None, "b"]
    assert lists.incrby("t", ["d"], [9]) == ["c"]
    assert lists.query("t", "a", "b") == [1, 0]
    assert lists.list("t") == ["d", "a"] and lists.list("t", withcount=True) == ["d", 9, "a", 2]
    info = lists.info("t")
    assert (info.k, info.width, info.depth, float(info.decay)) == (2, 50, 4, 0.9)


@pytest.mark.skipif(not hasattr(redis.Redis().tdigest(), "byrank"),
                    reason="this redis-py sends TDIGEST forms that RedisBloom never released")
def test_redis_py_t_digest(server):
    def numbers(*replies):
        return [float(reply) for reply in replies]

    digests = redis.Redis(port=server.port).tdigest()
    assert digests.create("d", 200) and digests.add("d", [1.5, 2, 3, 4])
    assert digests.merge("e", 2, "d", "d", compression=100, override=True)
    assert numbers(digests.min("d"), digests.max("d")) == [1.5, 4]
    assert numbers(*digests.quantile("d", 0.5, 1), *digests.cdf("d", 2.5, 9)) == [3, 4, 0.5, 1]
    assert (digests.rank("e", 2.5, 0), digests.revrank("d", 1.5)) == ([4, -1], [3])
    assert numbers(*digests.byrank("d", 1), *digests.byrevrank("d", 0, 9)) == [2, 4, float("-inf")]
    assert float(digests.trimmed_mean("d", 0.25, 0.75)) == 2.5
    assert digests.reset("d") and digests.rank("d", 1) == [-2]
    assert (digests.info("e").compression, digests.info("e").capacity) == (100, 610)


def test_redis_py_everything_else(start):
    server = start("--requirepass", "secret")
    stock = redis.Redis(port=server.port, password="secret", client_name="app")
    assert stock.set("n", 1, ex=100) and stock.ttl("n") == 100

    def double(pipe):
        value = int(pipe.get("n"))
        pipe.multi()
        pipe.set("n", 2 * value).incrbyfloat("n", 0.5)

    assert stock.transaction(double, "n") == [True, 2.5]
    assert stock.restore("m", 0, stock.dump("n")) and sorted(stock.scan_iter()) == [b"m", b"n"]
    assert stock.info()["db0"]["keys"] == 2
    assert stock.client_info()["name"] == stock.client_list()[0]["name"] == "app"
    assert stock.command()["mset"]["step_count"] == 2
    assert stock.config_set("slowlog-log-slower-than", 0) and stock.get("n")
    assert stock.slowlog_get()[0]["command"] == b"GET n"
    with pytest.raises(redis.ResponseError, match="unknown command"):
        stock.lpush("list", "x")


@pytest.mark.full
def test_node_redis_and_ioredis(server, node_clients):
    subprocess.run(["node", "clients.mjs", str(server.port)], cwd=node_clients, check=True,
                   timeout=60)
    assert server.client()("EXISTS", "node-redis", "ioredis") == 2
