// Uses a topic through ioredis's cluster client. Its argument is the port of one node.
import assert from "node:assert/strict";
import { Cluster } from "ioredis";

const cluster = new Cluster([{ host: "127.0.0.1", port: Number(process.argv[2]) }]);
const topic = (...words) => cluster.call("TOPIC", ...words);

assert.equal(await topic("CREATE", "jobs", "PARTITIONS", 4), "OK");
assert.ok((await topic("LIST", "*")).includes("jobs"));

const numbers = Array.from({ length: 20 }, (_, number) => `${number}`);
const pipeline = cluster.pipeline();
for (const number of numbers) {
  pipeline.call("TOPIC", "ADD", "jobs", "KEY", "ada", "FIELDS", "number", number);
}
const ids = (await pipeline.exec()).map(([error, id]) => error ?? id);

assert.deepEqual(
  await topic("READ", "jobs", "workers", "one", "BLOCK", 5000),
  ids.map((id, number) => [id, ["number", numbers[number]]]),
);
assert.equal(await topic("ACK", "jobs", "workers", ...ids), ids.length);
assert.equal(await topic("READ", "jobs", "workers", "one"), null);
assert.equal(await topic("DROP", "jobs"), 1);
await assert.rejects(topic("DESCRIBE", "jobs"), /^ReplyError: NOTOPIC/);
cluster.disconnect();
