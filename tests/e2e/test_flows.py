"""Eventing's objects: Brokers, Triggers, channels and flows."""
import signal

import pytest
import yaml

from harness.api import ApiError
from harness.flows import Subscribers, event_headers, manifest, ready, reference, send, to
from harness.host import until
from harness.namespace import condition

pytestmark = pytest.mark.both_modes

INGRESS = "broker-ingress.knative-eventing.svc.cluster.local"


@pytest.fixture
def sinks():
    with Subscribers() as server:
        yield server


def appending(suffix):
    return lambda got: (200, event_headers(), got.body + suffix.encode())


def test_a_trigger_follows_its_broker_and_its_subscriber(knap, ns, sinks):
    ns.create(manifest("Trigger", "t", broker="b", subscriber=to("Channel", "late")))
    ns.wait("triggers", "t", "False", "BrokerReady", "BrokerDoesNotExist")
    broker = ready(ns, "Broker", "b")
    assert broker["status"]["address"] == {"name": "http", "url": f"http://{INGRESS}/{ns.name}/b"}
    waiting = ns.wait("triggers", "t", type="BrokerReady")
    assert 'channels.messaging.knative.dev "late" not found' in condition(waiting)["message"]

    assert send(knap, broker, "early").status == 202
    until(lambda: ns.get("triggers", "t")["status"].get("annotations", {}).get("knap.dev/backlog")
          == "1", "the backlog to show")
    if knap.standalone:
        assert ns.kubectl("get", "trigger", "t", "-o", "wide").stdout.split()[-2:] == ["1", "0"]
    ns.create(manifest("Subscription", "s", channel=reference("Channel", "late"),
                       subscriber=sinks.at("s")))
    ready(ns, "Channel", "late")
    assert sinks.bodies("s") == ["early"]
    assert ns.wait("triggers", "t")["status"]["subscriberUri"] == (
        f"http://late-kn-channel.{ns.name}.svc.cluster.local")

    ns.delete("brokers", "b")
    ns.wait("triggers", "t", "False", reason="BrokerDoesNotExist")
    until(lambda: send(knap, broker).status == 404, "the gateway to forget the Broker")


def test_an_edit_of_a_trigger_is_in_force_once_it_is_ready(knap, ns, sinks):
    broker = ready(ns, "Broker", "b")
    ready(ns, "Trigger", "t", broker="b", subscriber=sinks.at("old"),
          filter={"attributes": {"type": "old"}})
    ns.patch("triggers", "t", {"spec": {"subscriber": sinks.at("new"),
                                        "filter": {"attributes": {"type": "new"}}}})
    ns.wait("triggers", "t")
    for name in ("old", "new"):
        send(knap, broker, name, type=name)
    assert sinks.bodies("new") == ["new"] and not sinks.received["old"]


def test_a_bad_filter_is_refused_with_its_place(ns):
    with pytest.raises(ApiError) as refusal:
        ns.create(manifest("Trigger", "t", broker="b", subscriber=to("Channel", "c"),
                           filters=[{"any": [{"cesql": "type = = 1"}]}]))
    assert refusal.value.fields == ["spec.filters[0].any[0].cesql"]
    assert "8" in refusal.value.message


def test_a_backlog_warns_before_its_cap(knap, ns):
    broker = ready(ns, "Broker", "b", {"knap.dev/overflow": "reject"})
    ns.create(manifest("Trigger", "t", {"knap.dev/max-backlog": "4"}, broker="b",
                       subscriber=to("Service", "absent")))
    ns.wait("triggers", "t", type="BacklogHasRoom")
    assert [send(knap, broker).status for _ in range(3)] == [202] * 3
    filling = ns.wait("triggers", "t", "False", "BacklogHasRoom", "BacklogFilling")
    assert "get 429" in condition(filling, "BacklogHasRoom")["message"]
    assert send(knap, broker).status == 202
    ns.wait("triggers", "t", "False", "BacklogHasRoom", "BacklogFull")
    assert send(knap, broker).status == 429


def test_a_channel_gives_each_event_to_each_subscription(knap, ns, sinks):
    channel = ready(ns, "Channel", "c", delivery={"deadLetterSink": sinks.at("dead")})
    ready(ns, "Subscription", "a", channel=reference("Channel", "c"),
          subscriber=sinks.at("a", appending("a")), reply=sinks.at("reply"))
    ready(ns, "Subscription", "b", channel=reference("InMemoryChannel", "c"),
          subscriber=sinks.at("b", lambda got: (400, {}, b"")), delivery={"retry": 0})
    assert send(knap, channel, "x").status == 202
    assert sinks.bodies("reply") == ["xa"] and sinks.bodies("dead") == ["x"]

    ns.delete("sub", "b")
    until(lambda: [s["name"] for s in ns.get("imc", "c")["spec"]["subscribers"]] == ["a"])
    until(lambda: [s["ready"] for s in ns.get("channels", "c")["status"]["subscribers"]]
          == ["True"])
    ns.delete("channels", "c")
    ns.wait("sub", "a", "False", reason="ChannelReferenceFailed")
    until(lambda: not ns.list("imc") and not ns.list("services"), "its parts to go")


def test_a_sequence_gains_and_loses_steps(knap, ns, sinks):
    steps = [sinks.at(name, appending(name)) for name in "abc"]
    sequence = ready(ns, "Sequence", "s", steps=steps[:2], reply=sinks.at("end"))
    send(knap, sequence, "1")
    assert sinks.bodies("end") == ["1ab"]
    for number, count in ((2, 3), (3, 1)):
        ns.patch("sequences", "s", {"spec": {"steps": steps[:count]}})
        status = ns.wait("sequences", "s")["status"]
        send(knap, sequence, str(number))
        assert sinks.bodies("end", number)[-1] == str(number) + "abc"[:count]
        names = [f"s-kn-sequence-{i}" for i in range(count)]
        assert [s["channel"]["name"] for s in status["channelStatuses"]] == names
        until(lambda: [c["metadata"]["name"] for c in ns.list("imc")] == names)


def test_a_removed_step_delivers_what_it_holds(knap, ns, sinks):
    statuses = [503]
    late = {**sinks.at("late", lambda got: (statuses[-1], {}, b"")),
            "delivery": {"retry": 10000, "backoffPolicy": "linear", "backoffDelay": "PT0.05S"}}
    first = sinks.at("a", appending("a"))
    send(knap, ready(ns, "Sequence", "s", steps=[first, late]), "1")
    sinks.wait("late")
    ns.patch("sequences", "s", {"spec": {"steps": [first]}})
    ns.wait("sequences", "s")
    assert len(ns.list("imc")) == 2
    sinks.wait("late", len(sinks.received["late"]) + 2)
    statuses.append(202)
    until(lambda: len(ns.list("imc")) == 1, "the emptied step to go")


def test_a_parallel_filters_each_branch(knap, ns, sinks):
    def only_even(got):
        return (202, {}, b"") if int(got.body) % 2 else (200, event_headers(), got.body)
    parallel = ready(ns, "Parallel", "p", reply=sinks.at("end"), branches=[
        {"filter": sinks.at("filter", only_even), "subscriber": sinks.at("e", appending("e")),
         "reply": sinks.at("own")},
        {"subscriber": sinks.at("a", appending("a"))}])
    for number in "12":
        assert send(knap, parallel, number).status == 202
    assert sinks.bodies("end", 2) == ["1a", "2a"] and sinks.bodies("own") == ["2e"]

    ns.patch("parallels", "p", {"spec": {"branches": [{"subscriber": to("Service", "absent")}]}})
    message = condition(ns.wait("parallels", "p", "False"))["message"]
    assert "p-kn-parallel-0" in message and '"absent" not found' in message


def test_a_pod_reaches_brokers_and_channels_by_name(knap, ns, sinks):
    ready(ns, "Subscription", "s", subscriber=sinks.at("s"),
          channel=reference("Channel", ready(ns, "Channel", "c")["metadata"]["name"]))
    ready(ns, "Broker", "b")
    ready(ns, "Trigger", "t", broker="b", subscriber=sinks.at("s"))
    ns.deploy("producer")
    headers = " ".join(f"--header '{name}: {value}'" for name, value in event_headers().items())
    for body, url in (("b", f"{INGRESS}/{ns.name}/b"), ("c", f"c-kn-channel.{ns.name}")):
        ns.sh("producer", f"wget -qO- {headers} --post-data {body} http://{url}")
    assert sinks.bodies("s", 2) == ["b", "c"]


def test_every_version_shows_the_same_object(knap, ns):
    def at(version, name=""):
        return f"/apis/eventing.knative.dev/{version}/namespaces/{ns.name}/eventtypes/{name}"
    attributes = [{"name": name, "required": True} for name in ("id", "specversion", "source")] + [
        {"name": "type", "required": True, "value": "order"}, {"name": "shop", "required": False}]
    newest = {"apiVersion": "eventing.knative.dev/v1beta3", "kind": "EventType",
              "metadata": {"name": "e"},
              "spec": {"attributes": attributes, "reference": reference("Broker", "b")}}
    for flags in ([], [], ["--server-side"]):
        ns.kubectl("apply", "-f", "-", *flags, input=yaml.dump(newest))
    ns.wait("eventtypes", "e", "False", reason="ResourceDoesNotExist")
    ready(ns, "Broker", "b")
    assert ns.wait("eventtypes", "e")["metadata"]["generation"] == 1
    assert knap.api.call("GET", at("v1beta3", "e"))["spec"]["attributes"] == attributes
    oldest, = knap.api.call("GET", at("v1beta1").rstrip("/"))["items"]
    assert oldest["apiVersion"].endswith("/v1beta1") and oldest["spec"]["type"] == "order"

    ping = {**manifest("PingSource", "p", sink=to("Broker", "b"), schedule="@yearly"),
            "apiVersion": "sources.knative.dev/v1beta2"}
    assert ns.create(ping)["apiVersion"] == ping["apiVersion"]
    assert ns.get("pingsources", "p")["apiVersion"] == "sources.knative.dev/v1"


def test_settings_and_a_crash(own_knap, sinks):
    knap = own_knap()
    system, ns = knap.namespace("knative-eventing"), knap.namespace("default")
    system.create({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeEventing",
                   "metadata": {"name": "e"}, "spec": {"config": {
                       "sugar": {"namespace-selector": "matchLabels: {events: 'yes'}"},
                       "br-defaults": {
                           "default-br-config": "clusterDefault: {delivery: {retry: 2}}"},
                   }}})
    system.wait("knativeeventings", "e")
    ns.patch("namespaces", "default", {"metadata": {"labels": {"events": "yes"}}})
    broker = ns.wait("brokers", "default")
    assert broker["spec"] == {"delivery": {"retry": 2}}

    ns.create(manifest("Trigger", "t", broker="default", subscriber=to("Sequence", "s")))
    ns.wait("triggers", "t", type="SubscriptionReady")
    assert send(knap, broker, "x").status == 202
    system.delete("configmaps", "config-features")
    knap.restart(signal.SIGKILL)
    assert system.get("configmaps", "config-features")
    ready(ns, "Sequence", "s", steps=[sinks.at("s")])
    assert sinks.bodies("s") == ["x"]
