// Produces, consumes or administers with kafkajs. programs_test.go describes the input and output.
const { deepEqual } = require("node:assert");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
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
  for await (const line of createInterface({ input: process.stdin })) {
    const [key, value] = line.split("\t");
    const message = { key, value, headers: { type: "placed" } };
    await producer.send({ topic, compression, messages: [message] }).then(
      ([place]) => show(place.partition, place.baseOffset, message),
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
