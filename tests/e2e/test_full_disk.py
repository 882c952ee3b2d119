"""On a full disk knap refuses what it cannot keep, goes on serving, and recovers by itself."""
import os
import signal
import subprocess

import pytest

from harness import images
from harness.api import ApiError
from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.namespace import condition


def config_map(name, size=10):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
            "data": {"key": "x" * size}}


def stores(ns, obj):
    try:
        return ns.create(obj)
    except ApiError as error:
        assert error.code >= 500 and "free space" in error.message
        return None


class Disk:
    """A tmpfs that fills up by shrinking. Like a real disk, it then has no room for a folder."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.mount("size=256m,nr_inodes=100000")

    def mount(self, options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.path],
                              capture_output=True).returncode == 0

    def fill(self, inodes=True):
        def shrink():
            usage = os.statvfs(self.path)
            size = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
            files = usage.f_files - usage.f_ffree if inodes else usage.f_files
            return self.mount(f"remount,size={size},nr_inodes={files}")
        until(shrink, "a moment in which knap takes no more")

    def enlarge(self):
        assert self.mount("remount,size=256m,nr_inodes=100000")


@pytest.fixture
def small(own_knap):
    """A knap that is not started, and its disk."""
    knap = own_knap("--workers", "1", start=False)
    yield knap, Disk(knap.data_dir)
    try:
        knap.stop()
    finally:
        subprocess.run(["umount", "--lazy", knap.data_dir], check=True)


def test_serving_goes_on_and_nothing_acknowledged_is_lost(small):
    knap, disk = small
    knap.start().import_image()
    ns = knap.namespace("default")
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("warm", scaling={"min-scale": 1})
    ns.deploy("cold", scaling={"initial-scale": 0, "window": "1h"})
    broker = ready(ns, "Broker", "default")
    with Subscribers() as subscribers:
        ready(ns, "Trigger", "all", broker="default", subscriber=subscribers.at("all"))
        assert send(knap, broker, "before").status == 202
        ns.create(config_map("before"))
        disk.fill()

        # The write-ahead log may have room for a few, and one that is under way takes effect.
        acknowledged = ["before"]
        for name in map(str, range(30)):
            if stores(ns, config_map(name, size=900_000)):
                acknowledged.append(name)
            elif not ns.get("configmaps", name):
                break
        else:
            pytest.fail("no write was refused outright")
        answer = send(knap, broker, "refused" * 100_000)
        assert (answer.status, answer.headers["Knap-Reason"]) == (503, "EventNotStored")
        other = images.oci_archive("knap.local/other:1", [images.tar({"a": bytes(1 << 20)})])
        with pytest.raises(AssertionError, match="space|disk"):
            knap.import_image(other)

        assert ns.request("warm").status == 200
        assert ns.sh("cold", "echo kept > /tmp/file; cat /tmp/file") == "kept\n"
        pod = ns.request("cold", "/log?text=lost").headers["X-Pod"]
        until(lambda: ns.get("pods", pod))

        disk.enlarge()
        until(lambda: "objects are being saved again" in knap.log())
        until(lambda: send(knap, broker, "after").status == 202)
        until(lambda: condition(ns.get("brokers", "default"), "LogHasRoom")["status"] == "True")
        until(lambda: {"before", "after"} == set(subscribers.bodies("all")))
        knap.import_image(other)
        until(lambda: condition(ns.get("pods", pod))["status"] == "True")
        ns.request("cold", "/log?text=found")
        until(lambda: "found" in ns.logs(pod))
        assert "lost" in ns.logs(pod) or "the disk refused" in ns.logs(pod)

    names = (f"after-{number}" for number in range(10000))
    acknowledged.append(until(lambda: stores(ns, config_map(next(names))))["metadata"]["name"])
    knap.restart(signal.SIGKILL)
    stored = {obj["metadata"]["name"] for obj in ns.list("configmaps")}
    assert stored >= set(acknowledged)


def test_a_start_on_a_full_disk(small):
    knap, disk = small
    knap.start().import_image()
    ns = knap.namespace("default")
    ns.deploy("hello")
    knap.stop()
    disk.fill(inodes=False)
    knap.start()
    assert ns.request("hello").status == 200
