"""A real Kubernetes of one node, in namespaces of its own with no route out. Needs root."""
import contextlib
import fcntl
import hashlib
import http.client
import io
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

from . import host, images
from .api import Api, read_response
from .client import Client
from .host import REPO, until
from .kubernetes import is_ready
from .namespace import condition

FOLDER = Path(os.environ.get("KNAP_CLUSTER", REPO / "build/cluster")).resolve()
NODE_IP, POD_NET = "10.200.0.1", "10.244.0.0/16"
SERVICE_NET, API_SERVICE_IP = "10.96.0.0/16", "10.96.0.1"
REGISTRY = "knap.local"
PAUSE = f"{REGISTRY}/pause:latest"
PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet",
            "kube-proxy", "coredns", "kubectl", "containerd", "runc", "docker-registry", "iptables",
            "/usr/lib/cni/ptp"]


def cgroup_name(folder):
    return "knap-cluster-" + hashlib.sha256(bytes(folder)).hexdigest()[:8]


def cgroup_roots():
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    return [Path(fields[1]) for fields in mounts if fields[2] in ("cgroup", "cgroup2")]


def remove_cgroup(path):
    with contextlib.suppress(OSError):  # busy for a moment after its last process
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    return not path.exists()


def children(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def arguments(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    return []


def call_registry(method, path, body=None, media="application/octet-stream"):
    with contextlib.closing(http.client.HTTPConnection(NODE_IP, timeout=60)) as connection:
        connection.request(method, path, body, {"Content-Type": media})
        response = read_response(connection)
    assert response.status < 300 or method == "HEAD", response.text
    return response


@contextlib.contextmanager
def dropped(*rules):
    """Rules of iptables, on the test cluster's node."""
    with contextlib.ExitStack() as undo:
        for rule in rules:
            subprocess.run(["iptables", "-I", *rule.split(), "-j", "DROP"], check=True)
            undo.callback(subprocess.run, ["iptables", "-D", *rule.split(), "-j", "DROP"])
        yield


class Cluster(Client):
    """All but up() and down() need enter() first. The programs' logs are in FOLDER/logs."""

    def __init__(self, folder=FOLDER):
        self.state, self.process = folder / "state", None
        super().__init__(folder, self.state / "kubeconfig")

    def init_pid(self):
        """None unless the cluster runs. A pid that was reused is not taken for it."""
        with contextlib.suppress(FileNotFoundError):
            for pid in children(int((self.state / "pid").read_text())):
                if arguments(pid)[-2:] == ["harness.cluster_init", str(self.folder)]:
                    return pid
        return None

    def up(self):
        """Starts the cluster, which outlives this process, and enters it."""
        host.prepare_environment()
        missing = [program for program in PROGRAMS if not shutil.which(program)]
        assert not missing, f"missing {', '.join(missing)}: run `scripts/install cluster`"
        self.down()
        self.state.mkdir(0o700, parents=True)
        (self.folder / "logs").mkdir(exist_ok=True)
        log_path = self.folder / "logs/init.log"
        with log_path.open("w") as log:
            process = self.process = subprocess.Popen(
                ["unshare", "--pid", "--net", "--mount", "--uts", "--mount-proc", "--kill-child",
                 sys.executable, "-B", "-m", "harness.cluster_init", self.folder],
                cwd=REPO / "tests/e2e", env={"PATH": os.environ["PATH"], "HOME": self.state},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        (self.state / "pid").write_text(str(process.pid))
        try:
            until(lambda: (self.state / "started").exists() or process.poll() is not None,
                  f"the API server; see {log_path.parent}", 300)
            assert process.poll() is None, log_path.read_text()
            self.enter()
            self.import_image(images.app_archive(PAUSE, Entrypoint=["/bin/sleep", "2147483647"]))
            self.import_image()
            until(self.check_node, f"the node; see {log_path.parent}", 300)
        except BaseException:
            self.down()
            raise
        return self

    def check_node(self):
        assert condition(self.namespace("default").get("nodes", "node")).get("status") == "True"
        assert self.namespace("default").get("serviceaccounts", "default")
        return self.run("curl", "-fsSm1", "--cacert", self.state / "certificate",
                        "https://kubernetes.default.svc.cluster.local/readyz")

    def down(self):
        if pid := self.init_pid():
            os.kill(pid, signal.SIGKILL)
            # It stays in /proc until the last process of its namespace has gone.
            until(lambda: not Path(f"/proc/{pid}/ns/pid").exists(), "the cluster to end", 120)
        if self.process:
            self.process.wait(60)
        for root in cgroup_roots():
            until(lambda: remove_cgroup(root / cgroup_name(self.folder)), "its cgroups to go")
        if self.state.exists():
            shutil.rmtree(self.state)

    def enter(self):
        """Moves this thread, and all that it starts, to the node's network and DNS. Pods and
        Services can then be called by address or name, and they reach host.address."""
        assert self.init_pid(), "no cluster is up: run `tests/cluster/run up`"
        host.join(self.init_pid(), NODE_IP)
        subprocess.run(["mount", "--bind", self.state / "resolv.conf", "/etc/resolv.conf"],
                       check=True)
        self.env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "HOME": str(self.state)}
        self.api = Api(self.kubeconfig)
        return self

    def new_namespace_name(self):
        return f"test-{secrets.token_hex(3)}"

    @contextlib.contextmanager
    def lock(self):
        """Among the processes that use the cluster."""
        with (self.state / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def import_image(self, archive=None, name=None):
        """Pushes the bytes of an OCI archive, by default the test app's, as knap.local/..."""
        with tarfile.open(fileobj=io.BytesIO(archive or images.app_archive())) as tar:
            def blob(descriptor):
                return tar.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()

            top, = json.load(tar.extractfile("index.json"))["manifests"]
            name = name or top["annotations"]["org.opencontainers.image.ref.name"]
            repository, _, tag = name.removeprefix(f"{REGISTRY}/").partition(":")
            base, manifest = f"/v2/{repository}", json.loads(blob(top))
            for part in manifest["config"], *manifest["layers"]:
                if call_registry("HEAD", f"{base}/blobs/{part['digest']}").status != 200:
                    upload = call_registry("POST", f"{base}/blobs/uploads/").headers["Location"]
                    call_registry("PUT", f"{upload}&digest={part['digest']}", blob(part))
            call_registry("PUT", f"{base}/manifests/{tag or 'latest'}", blob(top), top["mediaType"])

    @contextlib.contextmanager
    def without(self, program):
        """Kills a program of the node, such as "kube-apiserver", and holds it down meanwhile."""
        supervisor, = (pid for pid in children(self.init_pid())
                       if arguments(pid)[3:4] == [program])
        (self.state / "hold" / program).touch()
        try:
            for pid in children(supervisor):
                os.kill(pid, signal.SIGKILL)
            yield
        finally:
            (self.state / "hold" / program).unlink()
            until(lambda: is_ready(self.api), "the API server", 180)

    def pid_of(self, pod):
        """The host's pid of the process that the pod's first container runs."""
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        pattern = f"{cgroup_name(self.folder)}/**/{container}/cgroup.procs"
        procs = next(path for root in cgroup_roots() for path in root.glob(pattern))
        return min(map(int, procs.read_text().split()))


@contextlib.contextmanager
def entered():
    """The cluster that is up, or else one that lasts for this block."""
    cluster = Cluster()
    if cluster.init_pid():
        yield cluster.enter()
        return
    cluster.up()
    try:
        yield cluster
    finally:
        cluster.down()
