"""Produces, consumes or administers with kafka-python. programs_test.go describes the input and output."""
import json
import signal
import sys
import threading

from kafka import KafkaConsumer, KafkaProducer
from kafka.admin import KafkaAdminClient, NewTopic

verb, settings = sys.argv[1], json.loads(sys.argv[2])
config = {"bootstrap_servers": settings["brokers"]}
if settings["token"]:
    config |= {"security_protocol": "SASL_SSL", "ssl_cafile": settings["ca_file"],
               "sasl_mechanism": "PLAIN", "sasl_plain_username": "anyone", "sasl_plain_password": settings["token"]}


def show(key, record_type, value, place):
    # One write, since the producer calls this from two threads.
    sys.stdout.write(f"{place.partition}\t{place.offset}\t{key}\ttype={record_type}\t{value}\n")
    sys.stdout.flush()


if verb == "produce":
    producer = KafkaProducer(**config, compression_type=settings["codec"] or None)
    for line in sys.stdin:
        key, value = line.rstrip("\n").split("\t")
        sent = producer.send(settings["topic"], key=key.encode(), value=value.encode(), headers=[("type", b"placed")])
        sent.add_callback(show, key, "placed", value)
    producer.flush()
    producer.close()
elif verb == "administer":
    admin = KafkaAdminClient(**config)
    admin.create_topics([NewTopic("new", 3, 1, topic_configs={"retention.ms": "3600000"})])
    assert sorted(admin.list_topics()) == ["new", settings["topic"]]
    assert [name for name, _ in admin.list_consumer_groups()] == [settings["group"]]
    assert admin.describe_consumer_groups([settings["group"]])[0].state == "Empty"
    admin.delete_topics([settings["topic"]])
    admin.close()
else:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = KafkaConsumer(settings["topic"], **config, group_id=settings["group"], auto_offset_reset="earliest")
    while not stop.is_set():
        for records in consumer.poll(100).values():
            for r in records:
                show(r.key.decode(), dict(r.headers)["type"].decode(), r.value.decode(), r)
    consumer.close()
