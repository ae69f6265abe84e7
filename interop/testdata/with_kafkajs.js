// Produces, consumes or administers with kafkajs. programs_test.go describes the input and output.
const { deepEqual } = require("node:assert");
const { readFileSync } = require("node:fs");
const { CompressionTypes, Kafka } = require("kafkajs");

const [verb, settings] = [process.argv[2], JSON.parse(process.argv[3])];
const { brokers, topic, token } = settings;
const kafka = new Kafka({
  brokers,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
  ...(token && { ssl: { ca: [readFileSync(settings.ca_file)] }, sasl: { mechanism: "plain", username: "anyone", password: token } }),
});

const show = (partition, offset, m) => console.log([partition, offset, m.key, `type=${m.headers.type}`, m.value].join("\t"));

async function produce() {
  const producer = kafka.producer({ idempotent: settings.idempotent });
  await producer.connect();
  const compression = settings.codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None;
  // kafkajs does not batch. Sending line by line would fall behind on a slow machine.
  let rest = "";
  for await (const text of process.stdin.setEncoding("utf8")) {
    const lines = (rest + text).split("\n");
    rest = lines.pop();
    const messages = lines.map((line) => line.split("\t")).map(([key, value]) => ({ key, value, headers: { type: "placed" } }));
    await producer.send({ topic, compression, messages }).then(
      // It tells where each partition's records begin, and not which they are.
      (places) => messages.forEach((m) => (messages.length === 1 ? show(places[0].partition, places[0].baseOffset, m) : show(0, -1, m))),
      (error) => console.error(error.message),
    );
  }
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: settings.group });
  process.once("SIGTERM", () => consumer.disconnect().then(() => process.exit()));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ partition, message }) => show(partition, message.offset, message) });
}

async function administer() {
  const admin = kafka.admin();
  await admin.connect();
  await admin.createTopics({ topics: [{ topic: "new", numPartitions: 3, configEntries: [{ name: "retention.ms", value: "3600000" }] }] });
  deepEqual((await admin.listTopics()).sort(), ["new", topic]);
  deepEqual((await admin.listGroups()).groups.map((g) => g.groupId), [settings.group]);
  deepEqual((await admin.describeGroups([settings.group])).groups[0].state, "Empty");
  await admin.deleteTopics({ topics: [topic] });
  await admin.disconnect();
}

({ produce, consume, administer })[verb]();
