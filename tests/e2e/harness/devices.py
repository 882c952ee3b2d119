"""Stand-ins for GPUs: device nodes that no driver answers, in a CDI spec shaped like NVIDIA's.

Opening one gives "No such device or address" where the cgroup allows it, and "Operation not
permitted" where it does not.
"""
import contextlib
import os
import stat
import tempfile
from pathlib import Path

import yaml

from .host import until
from .namespace import service
from .server import Knap

GPU = "nvidia.com/gpu"
MAJOR = 60  # reserved for local and experimental use
CONTROL_MINOR = 255
PRODUCT = "Stand-in 80GB"


def write_spec(folder, cards):
    """Each card is listed under an index, a UUID and `all`. Every container that gets one also
    gets `folder`/common as /common."""
    (folder / "common").mkdir()
    (folder / "common").chmod(0o777)
    (folder / "libcuda.so").write_text("the driver\n")

    def node(name, minor):
        os.mknod(folder / name, stat.S_IFCHR | 0o600, os.makedev(MAJOR, minor))
        return {"path": f"/dev/{name}", "hostPath": str(folder / name)}

    def hook(name):
        return {"hookName": name, "path": "/bin/sh", "env": [f"HOOK={name}"],
                "args": ["sh", "-c", f"read state; echo $HOOK >> {folder}/hooks"]}

    nodes = [node(f"nvidia{card}", card) for card in range(cards)]
    devices = [{"name": name, "containerEdits": {"deviceNodes": [nodes[card]]}}
               for card in range(cards) for name in (str(card), f"GPU-{card:08x}-feed")]
    (folder / "nvidia.yaml").write_text(yaml.dump({
        "cdiVersion": "0.7.0", "kind": GPU, "annotations": {f"{GPU}.product": PRODUCT},
        "devices": [*devices, {"name": "all", "containerEdits": {"deviceNodes": nodes}}],
        "containerEdits": {
            "env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "deviceNodes": [node("nvidiactl", CONTROL_MINOR)],
            "additionalGids": [44],
            "hooks": [hook("createContainer"), hook("poststop")],
            "mounts": [
                {"hostPath": str(folder / "libcuda.so"), "containerPath": "/usr/lib/libcuda.so",
                 "options": ["ro", "nosuid", "nodev", "rbind", "rprivate"]},
                {"hostPath": str(folder / "common"), "containerPath": "/common",
                 "options": ["rbind"]}]}}))


@contextlib.contextmanager
def knap_with_cards(cards, files=None):
    """A running knap, whose `cdi_dir` has the stand-ins and these other files."""
    with tempfile.TemporaryDirectory(prefix="knap-test-") as name:
        cdi_dir = Path(name, "cdi")
        cdi_dir.mkdir()
        write_spec(cdi_dir, cards)
        for file, text in (files or {}).items():
            (cdi_dir / file).write_text(text)
        knap = Knap(name, "--workers", "2", "--cdi-dir", cdi_dir)
        knap.cdi_dir = cdi_dir
        try:
            knap.start().import_image()
            yield knap
        finally:
            knap.stop()


@contextlib.contextmanager
def cleared_namespace(knap):
    """A new namespace, whose pods have all gone afterwards."""
    ns = knap.namespace()
    try:
        yield ns
    finally:
        ns.delete("namespaces", ns.name)
        until(lambda: not ns.list("pods"), "the namespace's pods to go")


def model(name, cards=1, annotations=None, container=None, **fields):
    """A Service that asks for cards. `annotations` are knap's own, without their prefix."""
    limits = {"resources": {"limits": {GPU: cards}}} if cards else {}
    obj = service(name, container={**limits, **(container or {})}, **fields)
    obj["spec"]["template"]["metadata"]["annotations"].update(
        {f"knap.dev/{key}": value for key, value in (annotations or {}).items()})
    return obj


def deploy(ns, name, **fields):
    ns.create(model(name, **fields))
    return ns.wait("ksvc", name)


def pod_of(ns, name, path="/"):
    """The pod that answers a request."""
    response = ns.request(name, path)
    assert response.status == 200, response.text
    return response.headers["X-Pod"]


def event_reasons(ns):
    return {event["reason"] for event in ns.list("events")}
