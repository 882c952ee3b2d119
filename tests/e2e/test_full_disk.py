"""On a full disk knap refuses what it cannot keep, goes on serving, and recovers by itself."""
import contextlib
import errno
import itertools
import signal
import subprocess

import pytest

from harness import images
from harness.api import ApiError
from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.namespace import condition, service


def config_map(name, size=10):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
            "data": {"key": "x" * size}}


class Disk:
    """A tmpfs that fills up by shrinking. Like a real disk, it then has no room for a folder."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.mount("size=256m,nr_inodes=100000")

    def mount(self, options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.path],
                              capture_output=True).returncode == 0

    def fill(self):
        filler = self.path / "filler"
        filler.mkdir()
        assert self.mount("remount,size=24m,nr_inodes=2000")
        for write in (lambda n: (filler / f"{n}.large").write_bytes(bytes(1 << 20)),
                      lambda n: (filler / f"{n}.small").touch()):
            with pytest.raises(OSError) as full:
                for number in itertools.count():
                    write(number)
            assert full.value.errno == errno.ENOSPC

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

        # The write-ahead log may have room of its own for a few.
        acknowledged = ["before"]
        with pytest.raises(ApiError, match="free space") as refusal:
            for name in map(str, range(20)):
                ns.create(config_map(name, size=900_000))
                acknowledged.append(name)
        assert refusal.value.code >= 500
        with pytest.raises(ApiError, match="free space"):
            ns.create(service("refused"))
        assert ns.get("ksvc", "refused") is None
        answer = send(knap, broker, "refused" * 100_000)
        assert (answer.status, answer.headers["Knap-Reason"]) == (503, "EventNotStored")
        other = images.oci_archive("knap.local/other:1", [images.tar({"a": bytes(1 << 20)})])
        with pytest.raises(AssertionError, match="No space left"):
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

    ns.create(config_map("after"))
    knap.restart(signal.SIGKILL)
    stored = {obj["metadata"]["name"] for obj in ns.list("configmaps")}
    assert stored >= {*acknowledged, "after"}


def test_a_start_on_a_full_disk(small):
    knap, disk = small
    knap.start().import_image()
    ns = knap.namespace("default")
    ns.deploy("hello")
    knap.stop()
    assert disk.mount("remount,size=24m")
    with contextlib.suppress(OSError):
        (knap.data_dir / "filler").write_bytes(bytes(24 << 20))
    knap.start()
    assert ns.request("hello").status == 200
