"""PingSource, ApiServerSource, SinkBinding and ContainerSource, from manifest to delivery."""
import base64
import json
from pathlib import Path

import pytest

from harness.api import ApiError
from harness.host import until
from harness.namespace import condition
from harness.sources import Sink, broker_to, source
from harness.workloads import core, script

pytestmark = pytest.mark.both_modes

EVERY_SECOND = "* * * * * *"


@pytest.fixture
def sink():
    with Sink() as running:
        yield running


@pytest.mark.parametrize("version", ["v1", "v1beta2"])
def test_ping_through_a_broker(ns, sink, version):
    payload = bytes(range(256))
    ns.create(source("PingSource", "p", broker_to(ns, sink), version, schedule=EVERY_SECOND,
                     timezone="Asia/Shanghai", contentType="image/png",
                     dataBase64=base64.b64encode(payload).decode(),
                     ceOverrides={"extensions": {"team": "a"}}))
    assert ns.wait("pingsources", "p")["status"]["sinkUri"].endswith(f"/{ns.name}/default")
    event = sink.accepted(1)[0]
    assert (event["type"], event["source"]) == (
        "dev.knative.sources.ping", f"/apis/v1/namespaces/{ns.name}/pingsources/p")
    assert (event["data"], event["datacontenttype"], event["team"]) == (payload, "image/png", "a")


def test_kafkas_library_is_not_loaded_without_kafka(own_knap, sink):
    ns = own_knap().namespace()
    ns.create(source("PingSource", "p", sink.url, schedule=EVERY_SECOND))
    sink.accepted(1)
    assert "librdkafka" not in Path(f"/proc/{ns.knap.pid()}/maps").read_text()


def test_ping_retries_503_and_not_500(ns, sink):
    def attempts_at_first():
        events = sink.attempts
        return [event["status"] for event in events if event["id"] == events[0]["id"]]

    def answer(event):
        if sink.attempts and event["id"] != sink.attempts[0]["id"]:
            return 202
        return 503 if len(attempts_at_first()) < 2 else 500
    sink.answer = answer
    ns.create(source("PingSource", "p", sink.url, schedule=EVERY_SECOND))
    until(lambda: f"PingSource {ns.name}/p dropped 1 event" in ns.knap.log(), "the drop")
    assert attempts_at_first() == [503, 503, 500]


def test_bad_schedules_are_refused(ns):
    for spec, field, words in (({"timezone": "UTC+8"}, "spec.timezone", "IANA"),
                               ({"schedule": "0 24 * * *"}, "spec.schedule", "column 3")):
        with pytest.raises(ApiError) as refusal:
            ns.create(source("PingSource", "p", "http://a.test", **spec))
        assert refusal.value.fields == [field] and words in refusal.value.message


def test_api_server_source_has_its_accounts_rights(ns, sink):
    def rbac(kind, **fields):
        return ns.create({**core(kind, "reader", **fields),
                          "apiVersion": "rbac.authorization.k8s.io/v1"})

    def grant():
        rbac("RoleBinding", subjects=[{"kind": "ServiceAccount", "name": "reader"}],
             roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"})
        ns.wait("apiserversources", "a")

    ns.create(core("ServiceAccount", "reader"))
    rbac("Role", rules=[{"apiGroups": [""], "resources": ["secrets"],
                         "verbs": ["get", "list", "watch"]}])
    ns.create(source("ApiServerSource", "a", sink.url, serviceAccountName="reader",
                     mode="Resource", resources=[{"apiVersion": "v1", "kind": "Secret"}]))
    refused = ns.wait("apiserversources", "a", "False", reason="InsufficientPermissions")
    assert 'cannot get, list, watch resource "secrets"' in condition(refused)["message"]
    ns.create(core("Secret", "before"))

    grant()
    made = ns.create(core("Secret", "during"))
    assert json.loads(sink.accepted(1)[0]["data"]) == made
    if ns.knap.standalone:  # Kubernetes lets a watch that is open go on
        ns.delete("rolebindings", "reader")
        ns.create(core("Secret", "after"))
        ns.wait("apiserversources", "a", "False")
        grant()
    ns.delete("secrets", "during")
    assert [(event["name"], event["type"]) for event in sink.accepted(2)] == [
        ("during", "dev.knative.apiserver.resource.add"),
        ("during", "dev.knative.apiserver.resource.delete")]


SEND = ("wget -qO- --header 'ce-specversion: 1.0' --header 'ce-id: 1' --header 'ce-type: t' "
        "--header 'ce-source: /pod' --post-data \"$K_CE_OVERRIDES\" \"$K_SINK\"")


def test_container_source(ns, sink):
    pod = {"containers": [script(f"{SEND}; exec /app")]}
    ns.create(source("ContainerSource", "c", broker_to(ns, sink), template={"spec": pod},
                     ceOverrides={"extensions": {"team": "a"}}))
    ns.wait("containersources", "c")
    assert json.loads(sink.accepted(1)[0]["data"]) == {"extensions": {"team": "a"}}
    assert ns.get("deployments", "c-deployment")["metadata"]["generation"] == 1


def test_sink_binding_for_a_service(ns, sink):
    subject = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"}
    ns.create(source("SinkBinding", "b", broker_to(ns, sink), subject=subject))
    ns.wait("sinkbindings", "b", "False", reason="SubjectMissing")
    ns.deploy("app")
    ns.wait("sinkbindings", "b")
    ns.sh("app", SEND)
    assert sink.accepted(1)[0]["source"] == "/pod"
    assert len(ns.list("revisions")) == 1

    ns.delete("sinkbindings", "b")
    until(lambda: ns.sh("app", "echo ${K_SINK-unset}") == "unset\n", "the variable to go")
