"""KafkaSource and KafkaSink against librdkafka's mock cluster.

The mock takes 3 s to form a group and 9 s to form it again, so many sources share one crash, and
other tests run while their groups form again."""
import collections
import contextlib
import json
import signal
import ssl
import subprocess

import pytest

from conftest import serving
from harness.host import free_port, until
from harness.kafka import PRODUCE, TOO_LARGE, Front, Kafka, record
from harness.namespace import condition
from harness.sources import Sink, broker_to, source
from harness.workloads import core, secret

FRONT_IP = "192.0.2.9"
QUICK_RETRY = {"retry": 1, "backoffDelay": "PT0.01S"}
PADDING = b"." * 100  # the mock doubts a batch that is short for its count


@pytest.fixture
def kafka():
    with Kafka() as cluster:
        yield cluster


@pytest.fixture
def sink():
    with Sink() as running:
        yield running


def read(ns, kafka, name, sink, version="v1beta1", annotations=None, **spec):
    """A KafkaSource whose topic and group have its name."""
    obj = source("KafkaSource", name, sink, version,
                 **{"bootstrapServers": [kafka.address], "topics": [name], "consumerGroup": name,
                    "initialOffset": "earliest", **spec})
    obj["metadata"]["annotations"] = annotations
    ns.create(obj)


def write(ns, kafka, name, **spec):
    ns.create({"apiVersion": "eventing.knative.dev/v1alpha1", "kind": "KafkaSink",
               "metadata": {"name": name},
               "spec": {"bootstrapServers": [kafka.address], "topic": name, **spec}})


def post(ns, name, body=b"hello", **attributes):
    attributes = {"specversion": "1.0", "id": "1", "source": "/test", "type": "t", **attributes}
    headers = {f"ce-{key}": value for key, value in attributes.items() if value}
    return ns.knap.request("kafka-sink-ingress.knative-eventing.svc.cluster.local",
                           f"/{ns.name}/{name}", "POST", body,
                           {**headers, "Content-Type": "text/plain"}, internal=True)


def commits(kafka, name, offset, partition=0):
    def check():
        assert kafka.committed(name, name, partition) == offset
        return True
    until(check, f"{name} to commit {offset}")


def picky(event):
    return 500 if event["data"] == b"poison" else 202


class Crash(contextlib.ExitStack):
    """Sources that read until they are idle or held, a kill -9, more records and a new start.
    `before` has the attempts at each sink until the kill, and `offsets` the commits."""

    def __enter__(self):
        self.knap = self.enter_context(serving("--workers", "1", start=False)).start()
        self.ns, self.kafka = self.knap.namespace(), self.enter_context(Kafka())
        self.sinks = collections.defaultdict(lambda: self.enter_context(Sink(picky)))
        return self

    def add(self, name, *batches, partitions=1, sink=None, **spec):
        self.kafka.create(name, partitions)
        for batch in batches:
            self.kafka.produce(name, *batch)
        read(self.ns, self.kafka, name, sink or self.sinks[name].url, **spec)

    def run(self):
        event = {"ce_specversion": "1.0", "ce_id": "own", "ce_source": "/s", "ce_type": "t"}
        poisoned = b"first", b"poison", b"last"
        self.add("gaps", (PADDING, None, None, b"b", None), (None, PADDING, None), version="v1")
        self.add("malformed", (record(b"good", **event), record(b"bad", ce_specversion="1.0")))
        self.add("latest", [b"old"], initialOffset="latest")
        self.add("headers", [record(b"\0\xff", b"k", contentType="a")],
                 sink=broker_to(self.ns, self.sinks["headers"]),
                 ceOverrides={"extensions": {"team": "a"}})
        self.add("held", poisoned, partitions=2, delivery=QUICK_RETRY)
        self.kafka.produce("held", b"beside", partition=1)
        self.add("unordered", poisoned, delivery=QUICK_RETRY, ordering="unordered")
        self.add("skipped", poisoned, delivery=QUICK_RETRY,
                 annotations={"knap.dev/on-failure": "skip"})
        self.add("dead", poisoned,
                 delivery={**QUICK_RETRY, "deadLetterSink": self.sinks["letters"].at("letters")})

        self.held = self.ns.wait("kafkasources", "held", "False", "Delivering")
        self.sinks["headers"].accepted(1), self.sinks["unordered"].accepted(2)
        for name, offset in {"gaps": 8, "malformed": 2, "latest": 1, "held": 1, "unordered": 1,
                             "skipped": 3, "dead": 3}.items():
            commits(self.kafka, name, offset)
        commits(self.kafka, "held", 1, partition=1)

        self.knap.stop(signal.SIGKILL)
        self.before = {name: sink.events() for name, sink in self.sinks.items()}
        self.sinks["held"].answer = self.sinks["unordered"].answer = lambda event: 202
        for name in "gaps", "malformed", "latest":
            self.kafka.produce(name, b"new")
        self.knap.start()

    def payloads_after(self, name, count):
        """Without repeats: an attempt from before the kill may be answered after it."""
        def check():
            payloads = list(dict.fromkeys(self.sinks[name].payloads()[len(self.before[name]):]))
            return len(payloads) >= count and payloads
        return until(check, f"{count} new events of {name}")


@pytest.fixture(scope="module")
def crash():
    with Crash() as story:
        story.run()
        yield story


def test_a_plain_record_reaches_a_broker_with_its_headers(crash):
    event = crash.before["headers"][0]
    assert event["source"] == f"/apis/v1/namespaces/{crash.ns.name}/kafkasources/headers#headers"
    assert [event[name] for name in ("id", "data", "key", "kafkaheadercontenttype", "team")] == [
        "partition:0/offset:0", b"\0\xff", "k", "a", "a"]


def test_a_record_that_fails_is_held_or_dead_lettered(crash):
    assert "offset 1 of held[0]" in condition(crash.held, "Delivering")["message"]
    assert sorted(event["data"] for event in crash.before["held"]) == [b"beside", b"first"]
    assert [event["data"] for event in crash.sinks["dead"].attempts] == [
        b"first", b"poison", b"poison", b"last"]
    [letter] = crash.sinks["letters"].wait("letters")
    assert (letter.body, letter.headers["ce-knativeerrorcode"]) == (b"poison", "500")


def test_an_absent_kafka_shows_and_recovers(ns, kafka, sink):
    count = 300
    kafka.create("t")
    kafka.hide("t")
    kafka.set_up(False)
    read(ns, kafka, "t", sink.url)
    write(ns, kafka, "t")

    def both(status, reason=None):
        return [condition(ns.wait(kind, "t", status, reason=reason))
                for kind in ("kafkasinks", "kafkasources")]
    assert all("refused" in seen["message"] for seen in both("False", "KafkaUnreachable"))
    assert post(ns, "t").status == 503
    kafka.set_up(True)
    both("False", "TopicNotFound")
    kafka.hide("t", False)
    both("True")
    kafka.produce("t", *(b"%d" % i + PADDING for i in range(count)))
    offsets = [int(event["knativekafkaoffset"]) for event in sink.accepted(count)]
    assert offsets == list(range(count))
    commits(kafka, "t", count)

    kafka.set_up(False)
    both("False", "KafkaUnreachable")
    kafka.set_up(True)
    both("True")
    assert post(ns, "t", id="round").status == 202
    assert sink.accepted(count + 1)[count]["id"] == "round"
    commits(kafka, "t", count + 1)


def test_kafka_sink(ns, kafka):
    for mode in "binary", "structured":
        kafka.create(mode)
        write(ns, kafka, mode, contentMode=mode)
    for mode in "binary", "structured":
        address = ns.wait("kafkasinks", mode)["status"]["address"]
        assert address["url"].endswith(f"/{ns.name}/{mode}")
        assert post(ns, mode, partitionkey="k").status == 202

    assert kafka.read("binary") == [record(
        b"hello", b"k", ce_specversion="1.0", ce_id="1", ce_source="/test", ce_type="t",
        ce_partitionkey="k", **{"content-type": "text/plain"})]
    [structured] = kafka.read("structured")
    assert structured["headers"] == {"content-type": "application/cloudevents+json"}
    assert (structured["key"], json.loads(structured["value"])["data"]) == (b"k", "hello")

    refusal = post(ns, "binary", type=None)
    assert refusal.status == 400 and "type" in refusal.text
    kafka.refuse_next(PRODUCE, TOO_LARGE)
    assert post(ns, "binary").status == 413
    assert len(kafka.read("binary")) == 1
    ns.delete("kafkasinks", "binary")
    until(lambda: post(ns, "binary").status == 404, "the address to go")


def certificate(folder, name):
    """Self-signed. Returns the paths of the certificate and of its key."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-addext",
                    f"subjectAltName=DNS:{name}", "-out", paths[0], "-keyout", paths[1]],
                   check=True, capture_output=True)
    return paths


@pytest.fixture
def front(ns, kafka, tmp_path):
    """Has a cluster name, and wants the client certificate and the login in the Secret `kafka`."""
    host = f"kafka.{ns.name}"
    server, client = certificate(tmp_path, host), certificate(tmp_path, "client")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    tls.load_cert_chain(*server)
    tls.verify_mode = ssl.CERT_REQUIRED
    subprocess.run(["ip", "address", "replace", FRONT_IP, "dev", "lo"], check=True)
    for name in "kafka", "alias":
        ns.create(core("Service", name, spec={"clusterIP": "None"}))
        ns.create(core("Endpoints", name, subsets=[{"addresses": [{"ip": FRONT_IP}]}]))
    ns.create(secret("kafka", protocol="SASL_SSL\n", user="ann", password="wrong", **{
        "sasl.mechanism": "SCRAM-SHA-512", "ca.crt": server[0].read_text(),
        "user.crt": client[0].read_text(), "user.key": client[1].read_text()}))
    with Front(kafka, FRONT_IP, host, tls, "ann", "se cret") as running:
        yield running


@pytest.mark.both_modes
def test_tls_sasl_and_cluster_names(ns, kafka, front, sink):
    def value(key):
        return {"secretKeyRef": {"name": "kafka", "key": key}}
    auth = {"secret": {"ref": {"name": "kafka"}}}
    kafka.create("t")
    kafka.hide("t")
    write(ns, front, "t", auth=auth, numPartitions=3, replicationFactor=2)
    write(ns, front, "alias", auth=auth, bootstrapServers=[front.address.replace("kafka", "alias")])
    write(ns, front, "absent", auth={"secret": {"ref": {"name": "absent"}}})
    read(ns, front, "t", sink.url, net={
        "sasl": {"enable": True, "user": value("user"), "password": value("password")},
        "tls": {"enable": True, "caCert": value("ca.crt"), "cert": value("user.crt"),
                "key": value("user.key")}})

    def fails(kind, name, words):
        until(lambda: words in condition(ns.wait(kind, name, "False"))["message"], words)
    fails("kafkasinks", "t", "wrong password")
    fails("kafkasources", "t", "wrong password")
    fails("kafkasinks", "alias", "certificate verify failed")
    fails("kafkasinks", "absent", 'Secret "absent" does not exist')

    ns.patch("secrets", "kafka", {"stringData": {"password": front.password}})
    ns.wait("kafkasinks", "t")
    assert front.created == [("t", 3, 2)]
    assert post(ns, "t").status == 202
    assert sink.accepted(1)[0]["data"] == b"hello"

    ns.delete("kafkasources", "t")
    until(lambda: not ns.get("kafkasources", "t"), "the source to go")
    assert front.deleted == ["t"]


def test_a_source_goes_although_its_group_cannot(ns, kafka):
    """One Kafka is away. The other, the mock, lacks the request."""
    for name, address in ("away", f"127.0.0.1:{free_port()}"), ("unable", kafka.address):
        read(ns, kafka, name, "http://a.test", bootstrapServers=[address], consumers=0)
        ns.wait("kafkasources", name)
        ns.delete("kafkasources", name)
    until(lambda: not ns.list("kafkasources"), "the sources to go")
    assert [event["reason"] for event in ns.list("events")] == ["GroupNotDeleted"] * 2


def test_gaps_are_passed_and_not_replayed(crash):
    assert [event["knativekafkaoffset"] for event in crash.before["gaps"]] == ["0", "3", "6"]
    assert crash.payloads_after("gaps", 1) == [b"new"]


def test_a_malformed_last_record_is_handled_once(crash):
    assert [event["id"] for event in crash.before["malformed"]] == ["own", "partition:0/offset:1"]
    assert crash.payloads_after("malformed", 1) == [b"new"]


def test_a_held_record_survives_a_crash(crash):
    assert crash.payloads_after("held", 2) == [b"poison", b"last"]
    assert sorted(crash.payloads_after("unordered", 2)) == [b"last", b"poison"]
    commits(crash.kafka, "unordered", 3)
    until(lambda: not condition(crash.ns.get("kafkasources", "held"), "Delivering"))


def test_latest_misses_nothing_after_its_start_and_a_stop_commits(crash):
    assert (crash.before["latest"], crash.payloads_after("latest", 1)) == ([], [b"new"])
    crash.kafka.produce("latest", b"safe", b"poison")
    until(lambda: crash.sinks["latest"].attempts[-1]["data"] == b"poison")
    crash.knap.stop()
    assert crash.kafka.committed("latest", "latest") == 3
