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
assert.deepEqual(await client.multi().set("n", "1").incr("n").exec(), ["OK", 2]);
assert.equal((await client.clientInfo()).libName, "node-redis");
await client.close();

const io = new Redis(port, "127.0.0.1");
assert.deepEqual((await io.call("BF.MADD", "ioredis", "a", "a")).map(Number), [1, 0]);
assert.deepEqual(await io.pipeline().incr("n").get("n").exec(), [[null, 3], [null, "3"]]);
assert.deepEqual(await io.multi().del("n").get("n").exec(), [[null, 1], [null, null]]);
await io.quit();
