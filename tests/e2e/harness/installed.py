"""knap on the test cluster, as `knap install` puts it there."""
import contextlib
import functools
import hashlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from .api import Api
from .client import BINARY, SANITIZER_REPORT, Client
from .cluster import REGISTRY, dropped
from .host import REPO, until
from .namespace import condition

SYSTEM = "knative-serving"
# Any later flag wins.
FLAGS = ["--replicas", "1", "--service-type", "ClusterIP"]
BRIEF = {"Accept": "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata"}
RUNNING = ["pingsources", "apiserversources", "containersources", "kafkasources", "triggers",
           "brokers", "dm", "ksvc", "rt", "configurations", "deployments", "pods"]
SETTINGS = {"config-deployment": {"insecure-registries": REGISTRY}}


class Installed(Client):
    """Has the methods of server.Knap that make sense here. Requests go through the Services."""
    port = internal_port = 80
    tls_port = 443
    caller = "10.244.0.1"  # kube-proxy gives the node's requests its address among the pods
    standalone = False

    def __init__(self, cluster, settings=None):
        """`settings` has more data for ConfigMaps, by their names."""
        super().__init__(cluster.state, cluster.kubeconfig)
        self.cluster, self.api, self.system = cluster, cluster.api, self.namespace(SYSTEM)
        self.import_image = cluster.import_image
        self.new_namespace_name = cluster.new_namespace_name
        self.settings = {**SETTINGS, **(settings or {})}
        self.record = cluster.state / "installed"

    @functools.cached_property
    def image(self):
        """The name of the image of the binary under test, which is in the registry."""
        tag = hashlib.sha256(Path(BINARY).read_bytes()).hexdigest()[:12]
        name, archive = f"{REGISTRY}/knap:{tag}", self.folder / f"knap-{tag}.tar"
        if not archive.exists():
            subprocess.run([REPO / "packaging/build-image", BINARY, archive], check=True)
            self.import_image(archive.read_bytes(), name)
        return name

    def manifests(self, *flags):
        """The objects of `knap install`, with what this cluster's registry needs."""
        domain = [] if "--eventing-only" in flags else ["--domain", "localhost"]
        printed = self.cli("install", "--image", self.image, "-o", "json", *domain, *FLAGS, *flags)
        objects = json.loads(printed.stdout)["items"]
        for obj in objects:
            if obj["kind"] == "ConfigMap" and obj["metadata"]["namespace"] == SYSTEM:
                obj.setdefault("data", {}).update(self.settings.get(obj["metadata"]["name"], {}))
        return objects

    def install(self, *flags):
        """Installs or upgrades, which undoes every change to the ConfigMaps, and waits. It costs
        nothing if this very install is in force."""
        with self.cluster.lock():
            wanted = json.dumps([self.image, self.settings, *flags])
            if not self.record.exists() or self.record.read_text() != wanted:
                self.changed()
                self.apply(self.manifests(*flags))
                self.wait_ready()
                self.record.write_text(wanted)
        return self.find_gateway()

    def apply(self, objects):
        """CRDs are large, so one that nobody has touched since it was applied is passed over."""
        for obj in objects:
            path = self.api.path(obj, obj["metadata"]["name"])
            is_crd = obj["kind"] == "CustomResourceDefinition"
            if is_crd and self.receipt(obj, self.api.raw("GET", path, None, BRIEF).text).exists():
                continue
            stored = self.api.call("PATCH", path, obj,
                                   {"Content-Type": "application/apply-patch+yaml"},
                                   fieldManager="harness", force="true")
            if is_crd:
                self.receipt(obj, json.dumps(stored)).touch()
            elif obj["kind"] == "ConfigMap" and stored.get("data") != obj.get("data"):
                self.api.call("PUT", path, obj)

    def receipt(self, obj, stored):
        metadata = json.loads(stored)["metadata"]
        facts = json.dumps([obj, metadata.get("uid"), metadata.get("generation")])
        return self.folder / f"applied-{hashlib.sha256(facts.encode()).hexdigest()}"

    def discard(self, ns):
        """Deletes what runs. To delete the namespace would take Kubernetes hundreds of calls."""
        for kind in filter(self.api.resources.__contains__, RUNNING):
            self.api.raw("DELETE", ns.path(kind))

    def changed(self):
        """Call it before you alter the install by hand, so that the next install() is made."""
        self.record.unlink(missing_ok=True)

    def configure(self, name, data):
        self.changed()
        super().configure(name, data)

    def wait_ready(self):
        """Until all replicas are of the latest template and ready, and their Services answer."""
        def rolled_out():
            workload = self.system.get("statefulsets", "knap")
            status, pods = workload["status"], self.replicas()
            assert status.get("observedGeneration") == workload["metadata"]["generation"]
            # A StatefulSet would wait for ever for a replica that an earlier build left broken.
            for pod in pods:
                if condition(pod).get("status") != "True" and not is_current(pod, status):
                    self.kubectl("delete", "pod", pod["metadata"]["name"], "-n", SYSTEM,
                                 "--wait=false", "--ignore-not-found")
            assert len(pods) == workload["spec"]["replicas"], status
            for pod in pods:
                assert is_current(pod, status) and condition(pod).get("status") == "True", (
                    pod["status"].get("containerStatuses") or pod["status"], self.log()[-3000:])
            return True

        until(rolled_out, "knap's replicas", 180)
        self.api = self.cluster.api = Api(self.kubeconfig)  # it has new kinds
        self.find_gateway()
        for address in (self.internal_address, 80), (self.service_ip("knap-webhook"), 443):
            until(lambda: accepts(address), f"kube-proxy to route {address}")

    def service_ip(self, name):
        return (self.system.get("services", name) or {}).get("spec", {}).get("clusterIP")

    def find_gateway(self):
        self.address = self.service_ip("knap-gateway")
        self.internal_address = self.service_ip("knap-internal")
        return self

    def replicas(self):
        """The pods. Call one with request(..., at=(pod["status"]["podIP"], 8080))."""
        return self.system.list("pods", "app=knap")

    def leader_name(self):
        return self.system.get("leases", "knap")["spec"].get("holderIdentity", "").partition("_")[0]

    def leader_first(self):
        leader = until(self.leader_name, "a leader")
        return sorted(self.replicas(), key=lambda pod: pod["metadata"]["name"] != leader)

    @contextlib.contextmanager
    def killed(self, pod):
        """The kubelet restarts it, but meanwhile it cannot find the API server and lead again."""
        pid = self.cluster.pid_of(pod)
        with dropped(f"INPUT -s {pod['status']['podIP']} -p tcp --syn"):
            os.kill(pid, signal.SIGKILL)
            until(lambda: not Path(f"/proc/{pid}").exists(), "the replica to end")
            yield

    def pid(self):
        return self.cluster.pid_of(self.replicas()[0])

    def log(self):
        """Of all replicas, with that of the run before if one has ended."""
        return "".join(
            f"-- {pod['metadata']['name']}\n" + self.system.logs(pod["metadata"]["name"], **which)
            for pod in self.replicas()
            for which in [{"previous": "true"}] * bool(restarts(pod)) + [{}])

    def check_log(self):
        assert not SANITIZER_REPORT.search(self.log()), self.log()


def is_current(pod, status):
    return (pod["metadata"]["labels"]["controller-revision-hash"] == status["updateRevision"] and
            "deletionTimestamp" not in pod["metadata"])


def restarts(pod):
    return sum(status["restartCount"] for status in pod["status"].get("containerStatuses", []))


def accepts(address):
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True
