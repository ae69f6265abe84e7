"""Produces, consumes or administers with confluent-kafka. programs_test.go describes the input and output."""
import json
import signal
import sys
import threading

from confluent_kafka import Consumer, Producer, libversion
from confluent_kafka.admin import AdminClient, NewTopic

verb, settings = sys.argv[1], json.loads(sys.argv[2])
config = {"bootstrap.servers": ",".join(settings["brokers"])}
if libversion()[1] >= 0x02050000:  # Older ones have no telemetry.
    config["enable.metrics.push"] = False
if settings["idempotent"]:
    config["enable.idempotence"] = True
if settings["codec"]:
    config["compression.codec"] = settings["codec"]
if settings["token"]:
    config |= {"security.protocol": "SASL_SSL", "ssl.ca.location": settings["ca_file"],
               "sasl.mechanism": "PLAIN", "sasl.username": "anyone", "sasl.password": settings["token"]}


def show(m, record_type):
    print(m.partition(), m.offset(), m.key().decode(), "type=" + record_type, m.value().decode(), sep="\t", flush=True)


if verb == "produce":
    producer = Producer(config)
    for line in sys.stdin:
        key, value = line.rstrip("\n").split("\t")
        producer.produce(settings["topic"], key=key, value=value, headers={"type": "placed"},
                         on_delivery=lambda error, m: error or show(m, "placed"))
        producer.poll(0)
    producer.flush()
elif verb == "administer":
    admin = AdminClient(config)
    admin.create_topics([NewTopic("new", 3, 1, config={"retention.ms": "3600000"})])["new"].result()
    assert sorted(admin.list_topics().topics) == ["new", settings["topic"]]
    assert [group.id for group in admin.list_groups(timeout=100)] == [settings["group"]]
    admin.delete_topics([settings["topic"]])[settings["topic"]].result()
else:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = Consumer(config | {"group.id": settings["group"], "auto.offset.reset": "earliest"})
    consumer.subscribe([settings["topic"]])
    while not stop.is_set():
        m = consumer.poll(0.1)
        if m is not None and not m.error():
            show(m, dict(m.headers())["type"].decode())
    consumer.close()
