"""What Eventing does differently on a cluster, with two replicas. The rest is in tests/e2e."""
import http.client
import itertools
import json
import os
import signal
import ssl
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from harness import host
from harness.flows import Subscribers, event_headers, manifest, ready
from harness.host import until
from harness.kafka import Front, Kafka

INSTALL = ["--replicas", "2"]
PATIENT = {"retry": 10000, "backoffPolicy": "linear", "backoffDelay": "PT0.2S"}


class Roomy(Subscribers):
    request_queue_size = 256  # a backlog comes on many connections at once


@pytest.fixture
def subscribers():
    with Roomy() as running:
        yield running


def post(knap, pod, addressable, body, **attributes):
    url = urlsplit(addressable["status"]["address"]["url"])
    return knap.request(url.netloc, url.path or "/", "POST", body, event_headers(**attributes),
                        at=(pod["status"]["podIP"], 8081)).status


def events(ns, *args):
    return [json.loads(line) for line in ns.cli("events", *args, "-o", "json").stdout.splitlines()]


def wait_known(knap, ns, broker, subscribers, name):
    """Until every replica matches events for the Trigger: only the leader speaks in its status."""
    for pod in knap.replicas():
        mark = f"probe {pod['metadata']['name']}"
        until(lambda: post(knap, pod, broker, mark) == 202 and
              any(got.body == mark.encode() for got in subscribers.received[name]), mark)


def thing_kind(knap):
    """A kind that knap does not know, with an address."""
    knap.apply([{
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced",
                 "names": {"kind": "Thing", "plural": "things"},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": {
                     "openAPIV3Schema": {"type": "object",
                                         "x-kubernetes-preserve-unknown-fields": True}}}]}}])
    knap.kubectl("wait", "--for=condition=Established", "crd/things.example.com")


def make_thing(ns, name, labels=None, **fields):
    ns.knap.api.call("POST", f"/apis/example.com/v1/namespaces/{ns.name}/things", {
        "apiVersion": "example.com/v1", "kind": "Thing",
        "metadata": {"name": name, "labels": labels}, **fields})


def test_a_source_watches_and_sends_to_kinds_that_knap_lacks(knap, ns, subscribers):
    thing_kind(knap)
    ns.kubectl("create", "clusterrole", ns.name, "--verb=get", "--resource=things.example.com")
    knap.kubectl("label", "clusterrole", ns.name, "duck.knative.dev/addressable=true")
    ns.kubectl("create", "serviceaccount", "watcher")
    make_thing(ns, "sink", {"watched": "yes"}, status={"address": {
        "url": subscribers.at("sink")["uri"]}})
    thing = {"apiVersion": "example.com/v1", "kind": "Thing"}
    selector = {"matchExpressions": [{"key": "watched", "operator": "In", "values": ["yes", "y"]}]}
    ns.create({"apiVersion": "sources.knative.dev/v1", "kind": "ApiServerSource",
               "metadata": {"name": "things"},
               "spec": {"serviceAccountName": "watcher", "mode": "Resource",
                        "resources": [{**thing, "selector": selector}],
                        "sink": {"ref": {**thing, "name": "sink"}}}})
    ns.wait("apiserversources", "things", "False", "SufficientPermissions")
    ns.kubectl("create", "role", "watcher", "--verb=get,list,watch",
               "--resource=things.example.com")
    ns.kubectl("create", "rolebinding", "watcher", "--role=watcher",
               f"--serviceaccount={ns.name}:watcher")
    ns.wait("apiserversources", "things")

    make_thing(ns, "other")
    make_thing(ns, "mine", {"watched": "y"}, spec={"size": 3})
    ns.kubectl("label", "things.example.com", "mine", "watched-")
    got = subscribers.wait("sink", 2)
    assert [(each.headers["ce-type"].rsplit(".")[-1], each.headers["ce-name"]) for each in got] == [
        ("add", "mine"), ("delete", "mine")]
    assert json.loads(got[0].body)["spec"] == {"size": 3}


def test_the_webhook_binds_a_subject_that_comes_later(ns):
    ns.create({"apiVersion": "sources.knative.dev/v1", "kind": "SinkBinding",
               "metadata": {"name": "jobs"},
               "spec": {"sink": {"uri": "http://sink.example/"},
                        "subject": {"apiVersion": "batch/v1", "kind": "Job",
                                    "selector": {"matchLabels": {"bound": "yes"}}}}})
    ns.wait("sinkbindings", "jobs")

    def variables(labels):
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "labels": labels},
               "spec": {"template": {"spec": {"restartPolicy": "Never",
                                              "containers": [{"name": "c", "image": "none"}]}}}}
        made = ns.create(job, dryRun="All")["spec"]["template"]["spec"]["containers"][0]
        return {each["name"]: each.get("value") for each in made.get("env", [])}

    until(lambda: variables({"bound": "yes"}).get("K_SINK") == "http://sink.example/", "K_SINK")
    assert variables({"bound": "no"}) == {}


def test_the_tools_see_every_replica(knap, ns, subscribers):
    broker = ready(ns, "Broker", "default")
    refused_bodies = {b"x"}
    ready(ns, "Trigger", "picky", broker="default", subscriber=subscribers.at(
        "picky", lambda got: (400 if got.body in refused_bodies else 202, {}, b"")))
    wait_known(knap, ns, broker, subscribers, "picky")
    for i, pod in enumerate(knap.replicas() * 2):
        assert post(knap, pod, broker, "x", id=f"bad{i}") == 202
    until(lambda: ns.get("triggers", "picky")["status"]["annotations"]["knap.dev/failed"] == "4",
          "the status to count both logs")
    failed = events(ns, "failed")
    assert sorted((item["event"]["id"], item["replica"]) for item in failed) == [
        ("bad0", "knap-0"), ("bad1", "knap-1"), ("bad2", "knap-0"), ("bad3", "knap-1")]
    assert [row["failed"] for row in events(ns, "backlog")] == [4]

    ns.kubectl("create", "serviceaccount", "nobody")
    refused = ns.cli("events", "failed", "-b", "default", "--account", "nobody", check=False)
    assert refused.returncode and 'cannot get resource "brokers"' in refused.stderr

    refused_bodies.clear()
    assert events(ns, "replay", "--failed")[0]["count"] == 4
    assert events(ns, "send", "--type", "t", "--id", "sent")[0]["subscribers"] == 1
    assert [item["event"]["id"] for item in events(ns, "tail", "--no-follow", "--last", "1")] == [
        "sent"]


def test_the_console_needs_its_link(knap, ns):
    link = json.loads(knap.cli("console", "-o", "json").stdout)
    url, name = urlsplit(link["url"]), link["forward"].split()[-2]
    address = knap.system.get("pods", name)["status"]["podIP"]
    token = url.fragment.removeprefix("token=")

    def get(path, token=None):
        connection = http.client.HTTPSConnection(address, 6443,
                                                 context=ssl._create_unverified_context())
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()

    assert get(url.path)[0] == 200
    assert get("/knap/v1/console/services")[0] == 401
    assert get("/knap/v1/console/services", "wrong")[0] == 401
    for view in "services", "flow":
        assert get(f"/knap/v1/console/{view}", token)[0] == 200, view
    assert get(f"/knap/v1/events/namespaces/{ns.name}", token)[0] == 403
    status, log = get(f"/api/v1/namespaces/knative-serving/pods/{name}/log", token)
    assert status == 200 and b"reading the cluster" in log


def relay_through_kafka(ns, front, destination):
    """Returns a KafkaSink whose events a KafkaSource sends to `destination`."""
    login = {key: {"secretKeyRef": {"name": "login", "key": key}} for key in ("user", "password")}
    ns.create({"apiVersion": "sources.knative.dev/v1", "kind": "KafkaSource",
               "metadata": {"name": "kafka"},
               "spec": {"bootstrapServers": [front.address], "topics": ["relay"],
                        "initialOffset": "earliest", "net": {"sasl": {"enable": True, **login}},
                        "sink": destination}})
    ns.create({"apiVersion": "eventing.knative.dev/v1alpha1", "kind": "KafkaSink",
               "metadata": {"name": "kafka"},
               "spec": {"bootstrapServers": [front.address], "topic": "relay",
                        "auth": {"secret": {"ref": {"name": "login"}}}}})
    return ns.wait("kafkasinks", "kafka")


def test_no_event_is_lost_with_a_replica(knap, cluster, ns, subscribers):
    """One replica is killed, and keeps its log. The other's pod is deleted, with its volume."""
    no_tls = SimpleNamespace(wrap_socket=lambda connection, **_: connection)
    with Kafka() as kafka, Front(kafka, host.address, host.address, no_tls, "me", "pw") as front:
        ns.kubectl("create", "secret", "generic", "login", "--from-literal=protocol=SASL_PLAINTEXT",
                   "--from-literal=user=me", "--from-literal=password=pw")
        ns.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kafka"},
                   "data": {"bootstrap.servers": front.address, "default.topic.partitions": "4",
                            "default.topic.replication.factor": "1",
                            "auth.secret.ref.name": "login"}})
        in_kafka = ready(ns, "Broker", "kafka", {"eventing.knative.dev/broker.class": "Kafka"},
                         config={"apiVersion": "v1", "kind": "ConfigMap", "name": "kafka"})
        in_log = ready(ns, "Broker", "log")
        sink = relay_through_kafka(ns, front, subscribers.at("relayed"))
        up = [True]
        done = {"log": [], "kafka": []}

        def flaky(name):
            def answer(got):
                if not up[0]:
                    return 503, {}, b""
                done[name].append(got.body.decode())
                replies = got.body == b"ask"
                return (200, event_headers(type="test"), b"reply") if replies else (202, {}, b"")
            return subscribers.at(name, answer)

        ns.create(manifest("Trigger", "kafka",
                           {"kafka.eventing.knative.dev/delivery.order": "ordered"},
                           broker="kafka", subscriber=flaky("kafka"), delivery=PATIENT,
                           filter={"attributes": {"type": "test"}}))
        ready(ns, "Trigger", "log", broker="log", subscriber=flaky("log"), delivery=PATIENT)
        wait_known(knap, ns, in_log, subscribers, "log")
        ns.wait("triggers", "kafka")
        wait_known(knap, ns, in_kafka, subscribers, "kafka")
        killed, deleted = knap.replicas()
        assert post(knap, killed, in_kafka, "unwanted", type="other", partitionkey="k") == 202
        assert post(knap, killed, in_kafka, "ask", partitionkey="k") == 202
        until(lambda: "reply" in done["kafka"], "a reply to enter the Broker")
        assert "unwanted" not in done["kafka"]

        for pod in killed, deleted:
            until(lambda: post(knap, pod, sink, pod["metadata"]["name"]) == 202, "the KafkaSink")
        assert subscribers.bodies("relayed", 2) == ["knap-0", "knap-1"]

        up[0] = False
        sent = [f"n{i}" for i in range(40)]
        for body, pod in zip(sent, itertools.cycle([killed, deleted])):
            assert post(knap, pod, in_log, body) == 202
            assert post(knap, pod, in_kafka, body, partitionkey="k") == 202

        knap.system.delete("pods", deleted["metadata"]["name"])
        until(lambda: deleted["metadata"]["uid"] not in
              [pod["metadata"]["uid"] for pod in knap.replicas()], "the pod to go")
        os.kill(cluster.pid_of(killed), signal.SIGKILL)
        up[0] = True
        for name in done:
            until(lambda: set(sent) <= set(done[name]), f"every event of Broker {name}", 90)
        assert [body for body in dict.fromkeys(done["kafka"]) if body in sent] == sent
        for kind in "triggers", "brokers", "kafkasinks", "kafkasources":
            ns.delete(kind, "kafka")
    knap.wait_ready()
