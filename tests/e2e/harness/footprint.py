"""What a knap has on the host."""
import contextlib
import json
import os
import subprocess
from pathlib import Path

ALWAYS = {"min-scale": 1}


def output(*command):
    return subprocess.check_output(command, text=True)


def children(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children")
            for child in path.read_text().split()]


def alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Footprint:
    """What a knap that runs the Service "hello" has on the host."""

    def __init__(self, knap):
        self.knap, self.ns = knap, knap.namespace("default")
        self.ns.deploy("hello", scaling=ALWAYS)
        self.bridge_address = self.ns.sh("hello", "ip route").split()[2]
        self.bridge = json.loads(output("ip", "-j", "route", "show", "table", "local",
                                        self.bridge_address))[0]["dev"]
        self.instance = self.bridge.removeprefix("knap")
        self.keeper = knap.keeper()
        self.pods = children(self.keeper)
        self.cgroups = (knap.data_dir / "keeper/cgroups").read_text().split()
        assert all(self.left().values()), self.left()

    def left(self):
        return {
            "processes": list(filter(alive, [self.keeper, *self.pods])),
            "links": [link["ifname"] for link in json.loads(output("ip", "-j", "link"))
                      if self.instance in link["ifname"]],
            "table": self.instance in output("nft", "list", "tables"),
            "cgroups": list(filter(os.path.exists, self.cgroups)),
            "files": list(self.knap.data_dir.glob("keeper/scratch/*")),
        }

    def assert_gone(self):
        assert not any(self.left().values()), self.left()
        assert str(self.knap.data_dir) not in Path("/proc/thread-self/mounts").read_text()
        return True


def processes_of(knap, pod):
    """Those in the cgroups of a Pod object."""
    roots = (knap.data_dir / "keeper/cgroups").read_text().split()
    return {int(pid) for root in roots
            for file in Path(root, f"pod-{pod['metadata']['uid']}").glob("*/cgroup.procs")
            for pid in file.read_text().split()}


def identities(ns, labels=""):
    """By name, all of each pod that a restart would change."""
    return {pod["metadata"]["name"]: (
        pod["metadata"]["uid"], pod["status"]["podIP"], min(processes_of(ns.knap, pod)),
        [(status["restartCount"], status["state"]) for status in pod["status"]["containerStatuses"]]
    ) for pod in ns.list("pods", labels)}
