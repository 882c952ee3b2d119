"""Revisions: their images, and what their conditions say when they cannot run."""
import pytest

from harness import images
from harness.host import until
from harness.namespace import condition, service
from harness.registry import Registry
from harness.workloads import deployment

pytestmark = pytest.mark.both_modes


def with_deadline(obj, deadline):
    annotations = obj["spec"]["template"]["metadata"]["annotations"]
    annotations["serving.knative.dev/progress-deadline"] = deadline
    return obj


def test_a_revision_keeps_its_image_when_the_tag_moves(knap, ns):
    tag = f"knap.local/{ns.name}:latest"
    knap.import_image(images.app_archive(tag, Env=["TARGET=first"]))
    ns.deploy("app", container={"image": tag})
    pinned = ns.get("rev", "app-00001")["status"]["containerStatuses"][0]["imageDigest"]
    assert pinned.startswith(f"knap.local/{ns.name}@sha256:")

    knap.import_image(images.app_archive(tag, Env=["TARGET=second"]))
    old = ns.pods("app")[0]["metadata"]["name"]
    ns.delete("pods", old)
    until(lambda: not ns.get("pods", old), "the pod to go")
    assert "first" in ns.request("app").text

    ns.deploy("app", container={"image": tag}, env={"EDIT": 1})
    assert "second" in ns.request("app").text
    assert ns.sh("app", "echo $K_SERVICE $K_CONFIGURATION $K_REVISION $PORT").split() == [
        "app", "app", "app-00002", "8080"]


@pytest.mark.standalone("`knap image import` fills the store of its own node")
@pytest.mark.parametrize("registry, reason", [
    ("127.0.0.1:1", "ResolvingDigests"),
    ("dev.local", "ErrImagePull"),
])
def test_an_image_that_is_imported_later(knap, ns, registry, reason):
    tag = f"{registry}/{ns.name}:latest"
    ns.create(service("app", container={"image": tag}))
    ns.wait("rev", "app-00001", "Unknown", reason=reason)
    until(lambda: tag in condition(ns.get("ksvc", "app")).get("message", ""), "the cause")
    knap.import_image(images.app_archive(tag))
    ns.wait("ksvc", "app")
    assert ns.request("app").status == 200


@pytest.mark.standalone("the registry is on this process's loopback")
def test_a_login_and_an_image_that_come_later(ns):
    with Registry("basic") as registry:
        ns.create(service("app", container={"image": f"{registry.host}/late:1"}))

        def await_cause(words):
            until(lambda: words in condition(ns.wait("ksvc", "app", "False"))["message"], words)
            ns.wait("rev", "app-00001", "False", reason="ContainerMissing")

        await_cause("401")
        ns.create(registry.secret("login"))
        ns.patch("serviceaccounts", "default", {"imagePullSecrets": [{"name": "login"}]})
        await_cause("404")
        registry.push("late:1", [images.app_layer()], Entrypoint=["/app"])
        ns.wait("ksvc", "app")
    assert ns.request("app").status == 200


@pytest.mark.parametrize("fields, reason, words", [
    pytest.param({"env": {"LISTEN_PORT": 3000}}, "PortMismatch", ["3000", "8080"],
                 marks=pytest.mark.standalone("only knap's own node sees a pod's sockets")),
    ({"nodeSelector": {"disk": "tape"}}, "Unschedulable", ["selector"]),
    ({"container": {"resources": {"requests": {"memory": "1Pi"}}}}, "Unschedulable", ["memory"]),
    ({"container": {"command": ["sh", "-c", "echo growing; exec tail /dev/zero"],
                    "resources": {"limits": {"memory": "16Mi"}}}},
     "ExitCode137", ["OOMKilled", "16Mi", "growing"]),
], ids=["port", "node", "size", "memory"])
def test_a_fault_shows_in_the_service(ns, fields, reason, words):
    ns.create(service("app", **fields))
    ns.wait("rev", "app-00001", "False", reason=reason)
    message = condition(ns.wait("ksvc", "app", "False"))["message"]
    assert all(word in message for word in words), message


def test_a_missing_secret_is_named_and_then_found(ns):
    reference = {"secretKeyRef": {"name": "greeting", "key": "target"}}
    ns.create(service("app", container={"env": [{"name": "TARGET", "valueFrom": reference}]}))
    failed = ns.wait("rev", "app-00001", "False", reason="CreateContainerConfigError")
    assert "greeting" in condition(failed)["message"]

    ns.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "greeting"},
               "stringData": {"target": "secret"}})
    ns.wait("ksvc", "app")
    assert "secret" in ns.request("app").text


def test_a_crash_stays_readable_at_zero_pods(ns):
    crashing = service("app", env={"EXIT_CODE": 7, "EXIT_MESSAGE": "no 100%s database"})
    ns.create(with_deadline(crashing, "2s"))
    ns.wait("rev", "app-00001", "False", reason="ExitCode7")
    until(lambda: all(pod["status"]["phase"] == "Failed" for pod in ns.pods("app")), "zero pods")
    ready = condition(ns.get("ksvc", "app"))
    assert ready["status"] == "False"
    assert "code 7: no 100%s database" in ready["message"]


@pytest.mark.standalone("the test cluster has no storage class")
def test_traffic_stays_when_one_of_three_pods_can_start(ns):
    ns.deploy("app", env={"TARGET": "old"})
    ns.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "lock"},
               "spec": {"accessModes": ["ReadWriteMany"],
                        "resources": {"requests": {"storage": "1Mi"}}}})
    only_one = service(
        "app", scaling={"initial-scale": 3},
        container={"command": ["sh", "-c", "mkdir /lock/taken && exec /app"],
                   "volumeMounts": [{"name": "lock", "mountPath": "/lock"}]},
        volumes=[{"name": "lock", "persistentVolumeClaim": {"claimName": "lock"}}])
    ns.patch("ksvc", "app", {"spec": only_one["spec"]})
    until(lambda: any(condition(pod).get("status") == "True"
                      for pod in ns.list("pods", "serving.knative.dev/revision=app-00002")))
    until(lambda: "File exists" in condition(ns.get("ksvc", "app")).get("message", ""), "the cause")
    assert condition(ns.get("rev", "app-00002"))["status"] == "Unknown"
    assert "old" in ns.request("app").text


def test_a_shortage_passes_with_no_edit(own_knap):
    ns = own_knap().namespace()
    cpus = ns.list("nodes")[0]["status"]["allocatable"]["cpu"]
    whole_machine = {"resources": {"requests": {"cpu": cpus}}}
    ns.deploy("first", container=whole_machine, scaling={"min-scale": 1})
    ns.create(with_deadline(service("second", container=whole_machine), "2s"))
    until(lambda: "Insufficient cpu" in condition(
        ns.wait("rev", "second-00001", "Unknown", reason="Unschedulable"))["message"], "the cause")
    ns.wait("deployments", "second-00001-deployment", "False", "Progressing")
    assert condition(ns.get("ksvc", "second"))["status"] == "Unknown"
    ns.delete("ksvc", "first")
    ns.wait("ksvc", "second")


@pytest.mark.standalone("Kubernetes' scheduler does not say which waits may pass")
def test_waiting_for_a_neighbour_is_no_failure(ns):
    beside = {"labelSelector": {"matchLabels": {"app": "db"}},
              "topologyKey": "kubernetes.io/hostname"}
    ns.create(service("app", affinity={
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}))
    ns.wait("rev", "app-00001", "Unknown", reason="Unschedulable")
    ns.create(deployment("db"))
    ns.wait("ksvc", "app")


def test_a_restart_changes_no_condition_and_wakes_nothing(own_knap):
    knap = own_knap()
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns = knap.namespace()
    ns.deploy("asleep", scaling={"initial-scale": 0})
    ns.deploy("awake", scaling={"min-scale": 1})

    def readiness():
        return [condition(obj) for kind in ("ksvc", "config", "rt", "rev") for obj in ns.list(kind)]

    before = readiness()
    knap.restart()
    assert ns.request("awake").status == 200
    knap.namespace().deploy("later")
    assert readiness() == before
    assert not ns.pods("asleep")
