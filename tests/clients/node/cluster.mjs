import assert from "node:assert/strict";
import { Cluster } from "ioredis";
import { createCluster } from "redis";

const port = Number(process.argv[2]);
const names = Array.from({ length: 20 }, (_, i) => `node ${i}`);

const client = await createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${port}` }] }).connect();
assert.equal(client.masters.length, 3);
for (const name of names) {
  await client.bf.reserve(`bf ${name}`, 0.001, 1000);
  assert.deepEqual(await client.bf.mAdd(`bf ${name}`, ["a", "a"]), [true, false]);
  assert.equal(await client.cf.add(`cf ${name}`, "a"), true);
  assert.equal(await client.cf.del(`cf ${name}`, "a"), true);
  await client.cms.initByDim(`cms ${name}`, 100, 3);
  assert.deepEqual(await client.cms.incrBy(`cms ${name}`, { item: "a", incrementBy: 4 }), [4]);
  await client.topK.reserve(`topk ${name}`, 2);
  await client.topK.add(`topk ${name}`, ["a", "a", "b"]);
  assert.deepEqual(await client.topK.list(`topk ${name}`), ["a", "b"]);
  await client.tDigest.create(`digest ${name}`);
  await client.tDigest.add(`digest ${name}`, [1, 2, 3]);
  assert.equal(await client.tDigest.max(`digest ${name}`), 3);
  await client.pfAdd(`hll ${name}`, ["a", "b"]);
  assert.equal(await client.pfCount(`hll ${name}`), 2);
  await client.zAdd(`{${name}}a`, [{ score: 2, value: "x" }, { score: 1, value: "y" }]);
  assert.equal(await client.zUnionStore(`{${name}}b`, [`{${name}}a`]), 2);
  assert.deepEqual(await client.multi().zRank(`{${name}}b`, "x").zCard(`{${name}}a`).exec(), [1, 2]);
}
await client.close();

const other = new Cluster([{ host: "127.0.0.1", port }]);
for (const name of names) assert.deepEqual(await other.zrange(`{${name}}b`, 0, -1), ["y", "x"]);
other.disconnect();
