"""What Serving does only on Kubernetes, where kubelets and ReplicaSets run the pods."""
import contextlib
import json
import re

from harness.host import until
from harness.images import APP
from harness.load import Load
from harness.namespace import QUICK, condition, service
from harness.workloads import core

INSTALL = ["--replicas", "2"]
DRAINING = "knap.dev/draining"
GPU = "example.com/gpu"


def live_pods(ns, name):
    return {pod["metadata"]["name"]: pod for pod in ns.pods(name)
            if "deletionTimestamp" not in pod["metadata"]}


def wait_for_pods(ns, name, count):
    def check():
        pods = live_pods(ns, name)
        assert [condition(pod).get("status") for pod in pods.values()] == ["True"] * count
        return pods
    return until(check, f"{count} ready pods of {name}")


def draining(ns, name):
    return {name for name, pod in live_pods(ns, name).items()
            if DRAINING in pod["metadata"]["annotations"]}


def bound(ns, revision, **annotations):
    ns.patch("revisions", revision, {"metadata": {"annotations": {
        f"autoscaling.knative.dev/{key}-scale": str(value) for key, value in annotations.items()}}})


def create_asleep(ns, obj):
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    until(lambda: ns.knap.api.raw("POST", ns.path(obj), obj).status == 201, "the new setting")
    ns.wait("ksvc", obj["metadata"]["name"])


def test_a_request_does_not_wait_for_the_kubelet(ns):
    # The kubelet will not try this probe for an hour.
    probe = {"httpGet": {"path": "/health"}, "initialDelaySeconds": 3600, "periodSeconds": 1}
    obj = service("cold", env={"FAIL_FOR_MS": 2000}, scaling={"initial-scale": 0},
                  container={"readinessProbe": probe})
    create_asleep(ns, obj)
    assert not ns.pods("cold")

    assert ns.request("cold").status == 200
    pod, = ns.pods("cold")
    assert condition(pod)["status"] == "False"
    container, = pod["spec"]["containers"]
    assert "@sha256:" in container["image"]
    assert container["lifecycle"]["preStop"]["sleep"]["seconds"] > 0


def test_scale_down_takes_idle_pods_and_drains_the_others(ns):
    ns.deploy("app", scaling={"min-scale": 3, "max-scale": 3}, containerConcurrency=1)
    wait_for_pods(ns, "app", 3)
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        busy = {first.enter_context(ns.hold("app")): first,
                second.enter_context(ns.hold("app")): second}

        def chooses_the_idle_pod():
            """The leader hears of another replica's requests a moment late, and a choice stands."""
            bound(ns, "app-00001", min=1, max=2)
            until(lambda: draining(ns, "app") or len(live_pods(ns, "app")) == 2, "a choice")
            if draining(ns, "app").isdisjoint(busy):
                return True
            bound(ns, "app-00001", min=3, max=3)
            until(lambda: not draining(ns, "app"), "the choice to be taken back")
            return False

        until(chooses_the_idle_pod, "the idle pod to be chosen")
        assert set(wait_for_pods(ns, "app", 2)) == set(busy)

        bound(ns, "app-00001", max=1)
        until(lambda: draining(ns, "app"), "a busy pod to drain")
        bound(ns, "app-00001", min=2, max=2)
        until(lambda: not draining(ns, "app"), "the drain to be taken back")
        bound(ns, "app-00001", min=1, max=1)
        chosen, = until(lambda: draining(ns, "app"), "a busy pod to drain")
        assert ns.get("deployments", "app-00001-deployment")["spec"]["replicas"] == 2
        busy.pop(chosen).close()
        assert set(wait_for_pods(ns, "app", 1)) == set(busy)


def test_an_eviction_under_load_fails_no_request(ns):
    def call():
        response = ns.request("app", "/?sleep=100", method="POST", body="x")
        assert response.status == 200, response.text

    ns.deploy("app", scaling={"min-scale": 2, "max-scale": 2})
    evicted, _ = wait_for_pods(ns, "app", 2)
    with Load(call, 4) as load:
        load.go_on()
        ns.knap.api.call("POST", ns.path("pods", f"{evicted}/eviction"), {
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}})
        until(lambda: not ns.get("pods", evicted), "the pod to go")
        load.go_on()
    assert load.failures == []


def test_an_idle_pod_gives_its_device_to_one_that_waits(knap, ns):
    node, = knap.api.call("GET", "/api/v1/nodes")["items"]
    ns.patch("nodes", f"{node['metadata']['name']}/status",
             {"status": {"capacity": {GPU: "1"}, "allocatable": {GPU: "1"}}})
    knap.configure("autoscaler", {"least-stay": "1s"})
    gpu = {"resources": {"limits": {GPU: "1"}}}
    ns.deploy("first", container=gpu, scaling={"window": "1h"})
    with ns.hold("first"):
        ns.create(service("second", container=gpu, scaling={"window": "1h"}))
        ns.wait("revisions", "second-00001", "Unknown", reason="Unschedulable")
        assert GPU in ns.cli("why", "second", check=False).stdout
        assert len(live_pods(ns, "first")) == 1 and not draining(ns, "first")
    ns.wait("ksvc", "second")
    assert not live_pods(ns, "first")
    assert ns.request("first").status == 200
    assert not live_pods(ns, "second")


def test_requests_are_told_of_a_pod_that_keeps_crashing(ns):
    ns.create(core("ConfigMap", "fate"))
    ns.deploy("app", scaling=QUICK, container={"envFrom": [{"configMapRef": {"name": "fate"}}]})
    ns.patch("configmaps", "fate", {"data": {"EXIT_CODE": "3", "EXIT_MESSAGE": "no database"}})
    ns.delete("pods", *live_pods(ns, "app"), gracePeriodSeconds=0)

    def refused():
        response = ns.request("app")
        return response.status != 200 and response.headers["Knap-Reason"] == "CrashLoopBackOff" \
            and response
    response = until(refused, "the cause")
    assert "code 3" in response.text and "no database" not in response.text
    until(lambda: "no database" in ns.cli("why", "app", check=False).stdout, "knap why to tell")


def test_the_hpa_class_is_left_to_kubernetes(ns):
    ns.deploy("app", container={"resources": {"requests": {"cpu": "10m"}}},
              scaling={"class": "hpa.autoscaling.knative.dev", "metric": "cpu", "target": 70,
                       "min-scale": 1, "max-scale": 4})
    hpa = ns.get("hpa", "app-00001")
    assert (hpa["spec"]["minReplicas"], hpa["spec"]["maxReplicas"]) == (1, 4)
    assert hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 70
    assert ns.request("app").status == 200


def test_the_commands_work(ns):
    ns.cli("deploy", "app", "--image", APP)
    assert ns.request("app", "/log?text=marker").status == 200
    assert "is ready" in ns.cli("why", "app").stdout
    assert ns.host("app") in ns.cli("get", "ksvc").stdout
    until(lambda: "marker" in ns.cli("logs", "ksvc/app").stdout, "the log")


def test_a_pass_that_changes_nothing_writes_nothing(knap, ns):
    def writes():
        counter = (r'(?m)^apiserver_request_total.*group="(?:apps)?",'
                   r'resource="(?:deployments|services)".*subresource="",verb="PUT".* (\S+)$')
        return sum(map(float, re.findall(counter, knap.api.raw("GET", "/metrics").text)))

    create_asleep(ns, service("app", scaling={"initial-scale": 0},
                              container={"livenessProbe": {"httpGet": {}}}))
    before = writes()
    assert before
    # Each gives the Revision a pass.
    for count in range(1, 21):
        bound(ns, "app-00001", max=count)
        until(lambda: ns.get("metrics", "app-00001")["metadata"]["annotations"].get(
            "autoscaling.knative.dev/max-scale") == str(count), "the change to be passed on")
    assert writes() - before < 10  # other Services may still be changing


def test_napping_warns(ns):
    obj = service("app", scaling=QUICK)
    obj["spec"]["template"]["metadata"]["annotations"]["knap.dev/idle"] = "freeze"
    assert "standalone" in ns.knap.api.raw("POST", ns.path(obj), obj).headers["Warning"]
    until(lambda: "StandaloneOnly" in json.dumps(ns.list("events")), "the warning")


def test_knative_serving_sets_the_settings_the_service_and_the_replicas(knap):
    def resource(replicas, kind):
        return {"spec": {"high-availability": {"replicas": replicas},
                         "ingress": {"kourier": {"service-type": kind}}}}

    def applied(replicas, kind):
        until(lambda: (knap.system.get("statefulsets", "knap")["spec"]["replicas"],
                       knap.system.get("services", "knap-gateway")["spec"]["type"]) ==
              (replicas, kind), f"{replicas} replicas behind a {kind}")

    knap.changed()
    obj = {"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing",
           "metadata": {"name": "knative-serving"}, **resource(1, "NodePort")}
    obj["spec"]["config"] = {"autoscaler": {"max-scale": "7"}}
    knap.system.create(obj)
    try:
        applied(1, "NodePort")
        assert knap.system.get("configmaps", "config-autoscaler")["data"]["max-scale"] == "7"
        knap.system.patch("knativeservings", "knative-serving", resource(2, "ClusterIP"))
        applied(2, "ClusterIP")
        knap.system.patch("knativeservings", "knative-serving", resource(0, "ClusterIP"))
        until(lambda: "at least 1" in json.dumps(knap.system.list("events")), "a warning")
    finally:
        knap.system.delete("knativeservings", "knative-serving")
