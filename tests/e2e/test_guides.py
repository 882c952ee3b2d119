"""The Serving manifests of published guides to Knative, in their order, with the test app's image.

The guides are other people's work and are not part of the project. They are read from the folder
that $KNAP_GUIDES names.
"""
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from harness.host import REPO, until
from harness.images import APP
from harness.namespace import condition, service

GUIDES = Path(os.environ.get("KNAP_GUIDES", REPO.parent / "shared/guides"))
MANIFEST = re.compile(r"^apiVersion: .*\n(?:(?:[ \t].*|(?:kind|metadata|spec|data):.*|)\n)+", re.M)
KINDS = {"Service", "DomainMapping", "KnativeServing", "ConfigMap"}


def manifests(guide):
    found = map(yaml.safe_load, MANIFEST.findall(guide.read_text() + "\n"))
    return [obj for obj in found if obj["kind"] in KINDS]


def ensure(ns, kind, name, **fields):
    obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}
    if not ns.get(obj, name):
        ns.create(obj)


def apply(ns, obj, *flags):
    ns.kubectl("apply", "-f", "-", *flags, input=yaml.dump(obj))


def provide_what_it_assumes(ns, obj):
    """What a reader has by that point: secrets, accounts, claims and earlier revisions."""
    name, template = obj["metadata"]["name"], obj["spec"]["template"]
    pod = template["spec"]
    ensure(ns, "ServiceAccount", pod.get("serviceAccountName", "default"))
    for variable in pod["containers"][0].get("env", []):
        if ref := variable.get("valueFrom", {}).get("secretKeyRef"):
            ensure(ns, "Secret", ref["name"], stringData={ref["key"]: "secret"})
    for volume in pod.get("volumes", []):
        if claim := volume.get("persistentVolumeClaim"):
            ensure(ns, "PersistentVolumeClaim", claim["claimName"], spec={
                "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    earlier = {target["revisionName"] for target in obj["spec"].get("traffic", [])}
    for revision in earlier - {template.get("metadata", {}).get("name")}:
        before = service(name)
        before["spec"]["template"]["metadata"]["name"] = revision
        apply(ns, before)
        ns.wait("ksvc", name)


def assert_answers(ns, url, local=False):
    host = urlsplit(url).netloc
    response = ns.knap.request(host, internal=local)
    assert response.text.startswith("Hello "), (url, response.text)
    assert not local or ns.knap.request(host).status == 404
    return response.headers["X-Pod"]


def check_service(ns, obj):
    name, template = obj["metadata"]["name"], obj["spec"]["template"]
    provide_what_it_assumes(ns, obj)
    container = template["spec"]["containers"][0]
    container["image"] = APP
    apply(ns, obj)

    if "nvidia.com/gpu" in container.get("resources", {}).get("limits", {}):
        until(lambda: re.search("nvidia.com/gpu|selector",
                                condition(ns.get("ksvc", name)).get("message", "")),
              "the missing GPU to be named")
        return
    status = ns.wait("ksvc", name)["status"]
    assert_answers(ns, status["url"], "cluster-local" in obj["metadata"].get("labels", {}).values())
    least = template.get("metadata", {}).get("annotations", {}).get(
        "autoscaling.knative.dev/min-scale", 0)
    assert len(ns.pods(name)) >= int(least)
    for wanted, target in zip(obj["spec"].get("traffic", []), status["traffic"]):
        assert wanted.items() <= target.items()
        if "tag" in wanted:
            assert assert_answers(ns, target["url"]).startswith(wanted["revisionName"])


def check_settings(ns, obj):
    apply(ns, obj)
    ns.wait("knativeservings", obj["metadata"]["name"])
    for name, data in obj["spec"]["config"].items():
        stored = ns.get("configmaps", "config-" + name.removeprefix("config-"))["data"]
        assert data.items() <= stored.items()


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_guide(own_knap, number):
    if not GUIDES.is_dir():
        pytest.skip(f"the guides are not at {GUIDES}")
    knap = own_knap()
    objects = manifests(next(GUIDES.glob(f"{number}-*")))
    assert any(obj["kind"] == "Service" for obj in objects)
    for obj in objects:
        name = obj["metadata"]["name"]
        ns = knap.namespace(obj["metadata"].get("namespace", "default"))
        ensure(ns, "Namespace", ns.name)
        apply(ns, obj, "--dry-run=server")
        if obj["kind"] == "Service":
            check_service(ns, obj)
        elif obj["kind"] == "KnativeServing":
            check_settings(ns, obj)
        else:
            apply(ns, obj)
        if obj["kind"] == "DomainMapping":
            assert_answers(ns, ns.wait("domainmappings", name)["status"]["url"])
