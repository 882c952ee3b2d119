"""Uninstalling as the manual says, and then each half alone on the empty cluster."""
import json

from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.installed import SYSTEM

OURS = "app.kubernetes.io/name=knap"
CLUSTER_WIDE = ["customresourcedefinitions", "clusterroles", "clusterrolebindings", "namespaces",
                "mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
# Of the range that OpenShift gives a project.
ANY_ID = 1000670000


def groups(ns):
    return {crd["spec"]["group"] for crd in ns.list("customresourcedefinitions", OURS)}


def test_uninstalling_leaves_nothing(knap, ns):
    ns.deploy("app", scaling={"min-scale": 1})
    ready(ns, "Broker", "default")
    assert all(ns.list(kind, OURS) for kind in CLUSTER_WIDE)

    knap.changed()
    knap.kubectl("delete", "crd", "-l", OURS)
    knap.system.kubectl("delete", "statefulset", "knap", "--cascade=foreground")
    knap.kubectl("delete", "--ignore-not-found", "--wait=false", "-f-",
                 input=knap.cli("install", "--image", "any").stdout)
    for kind in CLUSTER_WIDE:
        until(lambda: not ns.list(kind, OURS), f"knap's {kind} to go", 180)
    for kind in "deployments", "services", "pods":
        until(lambda: not ns.list(kind), f"the Service's {kind} to go", 180)


def test_eventing_alone_by_helm_on_a_claim_under_any_user(knap, cluster, ns, tmp_path):
    volume = cluster.state / "volume"
    volume.mkdir(0o700)
    ns.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "log"},
               "spec": {"storageClassName": "disk", "capacity": {"storage": "10Gi"},
                        "accessModes": ["ReadWriteOnce"], "local": {"path": str(volume)},
                        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
                            {"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}}}})
    knap.cli("install", "--image", knap.image, "--eventing-only", "--helm", tmp_path)
    knap.run("helm3", "install", "knap", tmp_path, "--set",
             "replicas=0,openshift=true,storage.class=disk")
    knap.system.patch("statefulsets", "knap", {"spec": {"replicas": 1, "template": {"spec": {
        "securityContext": {"runAsUser": ANY_ID, "fsGroup": ANY_ID}}}}})
    knap.wait_ready()
    assert "serving.knative.dev" not in groups(ns) and not knap.address

    with Subscribers() as sinks:
        broker = ready(ns, "Broker", "default")
        ready(ns, "Trigger", "all", broker="default",
              subscriber=sinks.at("all", lambda got: (503, {}, b"")),
              delivery={"retry": 10000, "backoffPolicy": "linear", "backoffDelay": "PT0.2S"})
        assert send(knap, broker, "kept").status == 202
        assert {path.stat().st_uid for path in volume.iterdir()} == {ANY_ID}

        old, = knap.replicas()
        knap.system.delete("pods", old["metadata"]["name"])
        until(lambda: old["metadata"]["uid"] not in json.dumps(knap.replicas()), "the pod to go")
        sinks.received.clear()
        assert sinks.bodies("all")[0] == "kept"
    knap.discard(ns)

    knap.run("helm3", "uninstall", "knap")
    until(lambda: not knap.replicas(), "knap to stop")
    assert ns.get("namespaces", SYSTEM) and "eventing.knative.dev" in groups(ns)
    knap.kubectl("delete", "crd", "-l", OURS)


def test_serving_alone(knap, ns):
    knap.install("--serving-only")
    assert "eventing.knative.dev" not in groups(ns)
    ns.deploy("app")
    assert ns.request("app").status == 200
