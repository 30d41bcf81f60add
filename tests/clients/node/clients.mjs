import assert from "node:assert/strict";
import Redis from "ioredis";
import { createClient, RESP_TYPES } from "redis";

const port = Number(process.argv[2]);

const client = await createClient({ url: `redis://127.0.0.1:${port}` }).connect();
await client.bf.reserve("node-redis", 0.001, 1000);
assert.equal(await client.bf.add("node-redis", "a"), true);
assert.deepEqual(await client.bf.mAdd("node-redis", ["a", "b"]), [false, true]);
assert.deepEqual(await client.bf.insert("node-redis", ["c"], { NOCREATE: true }), [true]);
assert.equal((await client.bf.info("node-redis")).Capacity, 1000);
const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
for (let step = await binary.bf.scanDump("node-redis", 0); step.iterator !== 0; ) {
  await client.bf.loadChunk("copy", step.iterator, step.chunk);
  step = await binary.bf.scanDump("node-redis", step.iterator);
}
assert.deepEqual(await client.bf.mExists("copy", ["c", "z"]), [true, false]);
await client.cf.reserve("cuckoo", 1000, { BUCKETSIZE: 4, MAXITERATIONS: 50, EXPANSION: 2 });
assert.equal(await client.cf.add("cuckoo", "a"), true);
assert.equal(await client.cf.addNX("cuckoo", "a"), false);
assert.deepEqual(await client.cf.insert("cuckoo", ["a", "b"], { NOCREATE: true }), [true, true]);
assert.deepEqual(await client.cf.insertNX("cuckoo", ["b", "c"]), [0, 1]);
assert.equal(await client.cf.del("cuckoo", "b"), true);
assert.equal((await client.cf.info("cuckoo"))["Number of items inserted"], 3);
for (let step = await binary.cf.scanDump("cuckoo", 0); step.iterator !== 0; ) {
  await client.cf.loadChunk("cuckoo copy", step.iterator, step.chunk);
  step = await binary.cf.scanDump("cuckoo", step.iterator);
}
assert.equal(await client.cf.count("cuckoo copy", "a"), 2);
assert.equal(await client.cf.exists("cuckoo copy", "b"), false);
await client.cms.initByDim("cms", 2000, 7);
await client.cms.initByProb("cms sum", 0.001, 0.01);
assert.deepEqual(await client.cms.incrBy("cms", [{ item: "x", incrementBy: 5 }]), [5]);
await client.cms.merge("cms sum", [{ name: "cms", weight: 3 }]);
assert.deepEqual(await client.cms.query("cms sum", ["x", "y"]), [15, 0]);
assert.deepEqual({ ...(await client.cms.info("cms sum")) }, { width: 2000, depth: 7, count: 15 });
assert.equal(await client.pfAdd("hll", ["a", "b"]), 1);
await client.pfMerge("hll union", ["hll"]);
assert.equal(await client.pfCount(["hll union", "hll"]), 2);
await client.topK.reserve("topk", 2, { width: 50, depth: 4, decay: 0.9 });
assert.deepEqual(await client.topK.add("topk", ["a", "a", "b", "c"]), [null, null, null, "b"]);
assert.deepEqual(await client.topK.incrBy("topk", { item: "d", incrementBy: 9 }), ["c"]);
assert.deepEqual(await client.topK.query("topk", ["a", "b"]), [true, false]);
assert.deepEqual(await client.topK.count("topk", ["a", "b"]), [2, 1]);
assert.deepEqual(await client.topK.list("topk"), ["d", "a"]);
assert.deepEqual((await client.topK.listWithCount("topk"))[0], { item: "d", count: 9 });
assert.deepEqual({ ...(await client.topK.info("topk")) }, { k: 2, width: 50, depth: 4, decay: 0.9 });
const digests = client.tDigest;
await digests.create("digest", { COMPRESSION: 200 });
assert.deepEqual([await digests.min("digest"), ...(await digests.byRank("digest", [0]))], [NaN, NaN]);
await digests.add("digest", [1.5, 2, 3, 4]);
await digests.merge("digest sum", ["digest", "digest"], { COMPRESSION: 100, OVERRIDE: true });
assert.deepEqual([await digests.min("digest"), await digests.max("digest")], [1.5, 4]);
assert.deepEqual(await digests.quantile("digest", [0.5]), [3]);
assert.deepEqual(await digests.cdf("digest", [2.5]), [0.5]);
assert.deepEqual(await digests.rank("digest sum", [2.5, 0]), [4, -1]);
assert.deepEqual(await digests.revRank("digest", [1.5]), [3]);
assert.deepEqual(await digests.byRevRank("digest", [0, 9]), [4, -Infinity]);
assert.equal(await digests.trimmedMean("digest", 0.25, 0.75), 2.5);
await digests.reset("digest");
const { Capacity, Observations } = await digests.info("digest sum");
assert.deepEqual([Capacity, Observations], [610, 8]);
assert.equal(await client.zAdd("z", [{ score: 1.5, value: "a" }, { score: Infinity, value: "b" }]), 2);
assert.deepEqual((await client.zRangeWithScores("z", 0, -1)).map(({ score }) => score), [1.5, Infinity]);
assert.deepEqual({ ...(await client.bzPopMin("z", 1)) }, { key: "z", value: "a", score: 1.5 });
assert.equal(await client.bzPopMin("none", 0.01), null);
assert.deepEqual(await client.multi().set("n", "1").incr("n").exec(), ["OK", 2]);
assert.equal((await client.clientInfo()).libName, "node-redis");
await client.close();

const io = new Redis(port, "127.0.0.1");
assert.deepEqual((await io.call("BF.MADD", "ioredis", "a", "a")).map(Number), [1, 0]);
assert.deepEqual(await io.pipeline().incr("n").get("n").exec(), [[null, 3], [null, "3"]]);
assert.deepEqual(await io.multi().del("n").get("n").exec(), [[null, 1], [null, null]]);
await io.quit();
