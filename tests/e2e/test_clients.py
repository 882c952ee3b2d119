"""helm 3, helm 4 and the official Python client, unchanged, against knap."""
import json

import kubernetes
import pytest
import yaml

from harness.host import require, until
from harness.namespace import condition, service
from harness.workloads import core, deployment, pod, script


def write_chart(folder):
    hook = pod("migrate", script("echo migrated"), restartPolicy="Never")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    settings = yaml.dump(core("ConfigMap", "settings")) + "data: {{ toJson .Values.data }}\n"
    files = {
        "Chart.yaml": yaml.dump({"apiVersion": "v2", "name": "shop", "version": "1.0.0",
                                 "kubeVersion": ">=1.30.0"}),
        "templates/hook.yaml": yaml.dump(hook),
        "templates/service.yaml": yaml.dump(service("hello", env={"TARGET": "{{ .Values.to }}"})),
        "templates/settings.yaml": settings,
        "templates/worker.yaml":
            "{{ if .Values.worker }}\n" + yaml.dump(deployment("worker")) + "{{ end }}\n",
    }
    (folder / "templates").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)


@pytest.mark.parametrize("program", ["helm3", "helm4"])
def test_helm(knap, tmp_path, program):
    require(program)
    ns = knap.namespace(program)

    def helm(*args):
        return knap.run(program, *args, "-n", ns.name)

    def serving():
        ns.wait("ksvc", "hello")
        return ns.request("hello").text, ns.get("cm", "settings")["data"]

    write_chart(tmp_path)
    installed = helm("install", "shop", tmp_path, "--create-namespace", "--wait", "--timeout=40s",
                     "--set", "to=one,worker=true,data.a=x")
    assert installed.stderr == ""
    assert ns.logs("migrate") == "migrated\n"
    assert ns.get("deploy", "worker")["status"]["readyReplicas"] == 1
    if program == "helm4":  # helm 3 does not wait for custom kinds
        assert condition(ns.get("ksvc", "hello"))["status"] == "True"
    assert serving() == ("Hello one!\n", {"a": "x"})

    ns.patch("cm", "settings", {"data": {"theirs": "z"}})
    helm("upgrade", "shop", tmp_path, "--wait", "--set", "to=two,data.b=y")
    assert serving() == ("Hello two!\n", {"b": "y", "theirs": "z"})
    assert not ns.get("deploy", "worker")

    helm("rollback", "shop", "1", "--wait")
    assert serving() == ("Hello one!\n", {"a": "x", "theirs": "z"})
    history = json.loads(helm("history", "shop", "-o", "json").stdout)
    assert [release["status"] for release in history] == ["superseded", "superseded", "deployed"]

    helm("uninstall", "shop", "--wait")
    assert [kind for kind in ("ksvc", "cm", "secrets") if ns.list(kind)] == []
    until(lambda: not ns.list("deploy"))
    ns.delete("namespaces", ns.name)


@pytest.fixture
def client(knap):
    with kubernetes.config.new_client_from_config(str(knap.kubeconfig)) as api_client:
        yield api_client


def test_python_client_with_core_kinds(ns, client):
    """Its models refuse an answer that lacks a required field."""
    v1 = kubernetes.client.CoreV1Api(client)
    assert kubernetes.client.VersionApi(client).get_code().major == "1"
    made = v1.create_namespaced_config_map(ns.name, core("ConfigMap", "one", data={"k": "v"}))
    made.data["k"] = "w"
    v1.replace_namespaced_config_map("one", ns.name, made)
    patched = v1.patch_namespaced_config_map("one", ns.name, {"data": {"l": "x"}})
    assert patched.data == {"k": "w", "l": "x"}
    with pytest.raises(kubernetes.client.ApiException) as stale:
        v1.replace_namespaced_config_map("one", ns.name, made)
    assert stale.value.status == 409
    assert v1.delete_namespaced_config_map("one", ns.name).status == "Success"

    v1.create_namespaced_pod(ns.name, pod("once", script("echo hi"), restartPolicy="Never"))
    events = kubernetes.watch.Watch().stream(v1.list_namespaced_pod, ns.name, timeout_seconds=60)
    assert any(event["object"].status and event["object"].status.phase == "Succeeded"
               for event in events)
    assert v1.read_namespaced_pod_log("once", ns.name) == "hi\n"
    assert v1.list_node().items and v1.list_namespace().items


def test_python_client_with_knative_kinds(ns, client, tmp_path):
    custom = kubernetes.client.CustomObjectsApi(client)
    where = "serving.knative.dev", "v1", ns.name, "services"
    custom.create_namespaced_custom_object(*where, service("hello", scaling={"min-scale": 1}))
    events = kubernetes.watch.Watch().stream(custom.list_namespaced_custom_object, *where,
                                             timeout_seconds=60)
    assert any(condition(event["object"]).get("status") == "True" for event in events)
    custom.patch_namespaced_custom_object(*where, "hello", {"metadata": {"labels": {"a": "b"}}})
    assert kubernetes.client.AppsV1Api(client).list_namespaced_deployment(ns.name).items
    v1 = kubernetes.client.CoreV1Api(client)
    assert v1.list_namespaced_service(ns.name).items and v1.list_namespaced_pod(ns.name).items
    assert v1.list_namespaced_event(ns.name).items

    dynamic = kubernetes.dynamic.DynamicClient(client, cache_file=str(tmp_path / "discovery"))
    services = dynamic.resources.get(api_version="serving.knative.dev/v1", kind="Service")
    assert services.get("hello", ns.name).metadata.labels.a == "b"
    services.delete("hello", ns.name)
    assert not ns.get("ksvc", "hello")
