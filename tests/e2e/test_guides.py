"""The manifests and commands of published guides to Knative, in their order, with the test app's
image. Left out are commands that download: test_installs.py stands in.

The guides are other people's work and are not part of the project. They are read from the folder
that $KNAP_GUIDES names.
"""
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from harness.devices import GPU, write_spec
from harness.flows import manifest, ready, send, to
from harness.host import REPO, require, until
from harness.images import APP
from harness.namespace import service

GUIDES = Path(os.environ.get("KNAP_GUIDES", REPO.parent / "shared/guides"))
MANIFEST = re.compile(r"^apiVersion: .*\n(?:(?:[ \t].*|(?:kind|metadata|spec|data):.*|)\n)+", re.M)
COMMAND = re.compile(r"^(?:kubectl|oc|curl) (?:.*\\\n)*.*", re.M)
EDIT = re.compile(r"^data:\n(?: .*\n)+", re.M)
EDITOR = """import sys, yaml
obj = yaml.safe_load(open(sys.argv[2]))
obj.setdefault("data", {}).update(yaml.safe_load(sys.argv[1])["data"])
yaml.dump(obj, open(sys.argv[2], "w"))
"""
# What a command with these words has to print.
OUTPUT = {
    "get csv": "Succeeded", "get knativeserving": "True", "get pods -n knative-serving": "1/1",
    "get pods -n knative-eventing": "1/1", "get ksvc": "hello-app|my-app", "curl ": "^Hello ",
    "app=activator": "gateway: ", "app=autoscaler": "autoscaler: ", " edit ": "edited",
}


def steps(guide):
    """Each manifest and each command, with the text that follows it."""
    text = guide.read_text() + "\n"
    found = [(m, yaml.safe_load(m[0])) for m in MANIFEST.finditer(text)]
    found += [(m, m[0]) for m in COMMAND.finditer(text) if "https://" not in m[0]]
    return [(step, text[m.end():]) for m, step in sorted(found, key=lambda pair: pair[0].start())]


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


def fit_to_this_machine(ns, pod):
    """Its cards are stand-ins, and it has less memory than a model needs."""
    pod["containers"][0]["resources"]["limits"].pop("memory", None)
    labels = ns.list("nodes")[0]["metadata"]["labels"]
    for key in pod.get("nodeSelector", {}):
        pod["nodeSelector"][key] = labels[key]


def check_service(ns, obj):
    name, template = obj["metadata"]["name"], obj["spec"]["template"]
    provide_what_it_assumes(ns, obj)
    container = template["spec"]["containers"][0]
    container["image"] = APP
    if GPU in container.get("resources", {}).get("limits", {}):
        fit_to_this_machine(ns, template["spec"])
    apply(ns, obj)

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


def check_trigger(ns, obj):
    """An event that passes its filter wakes a subscriber that has never had a pod."""
    name = obj["spec"]["subscriber"]["ref"]["name"]
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy(name, scaling={"initial-scale": 0})
    obj["spec"]["subscriber"]["uri"] = "/log?text=delivered"
    apply(ns, obj)
    ns.wait("triggers", obj["metadata"]["name"])
    assert not ns.pods(name)
    broker = ns.get("brokers", obj["spec"]["broker"])
    assert send(ns.knap, broker, **obj["spec"]["filter"]["attributes"]).status == 202
    await_delivery(ns, name)


def await_delivery(ns, name):
    until(lambda: any("delivered" in ns.logs(pod["metadata"]["name"]) for pod in ns.pods(name)),
          f"an event at {name}")


def check_source(ns, obj):
    name, sink = obj["metadata"]["name"], obj["spec"]["sink"]["ref"]
    if sink["kind"] == "Service":
        ns.deploy(sink["name"])
        obj["spec"]["sink"]["uri"] = "/log?text=delivered"
    elif not ns.get("brokers", sink["name"]):
        ready(ns, "Broker", sink["name"])
    if account := obj["spec"].get("serviceAccountName"):
        ensure(ns, "ServiceAccount", account)
        ns.kubectl("create", "rolebinding", account, "--clusterrole=view",
                   f"--serviceaccount={ns.name}:{account}")
    if obj["kind"] == "PingSource":
        obj["spec"]["schedule"] = "* " + obj["spec"]["schedule"].replace("0", "*")
    apply(ns, obj)

    # The guide's Kafka does not exist here.
    ns.wait(obj, name, type="SinkProvided" if obj["kind"] == "KafkaSource" else "Ready")
    if obj["kind"] == "PingSource":
        ns.deploy("cleaner")
        ns.create(manifest("Trigger", "cleaner", broker=sink["name"],
                           subscriber={**to("Service", "cleaner"), "uri": "/log?text=delivered"}))
        await_delivery(ns, "cleaner")
    elif obj["kind"] == "ApiServerSource":
        ns.patch("pods", ns.pods(sink["name"])[0]["metadata"]["name"],
                 {"metadata": {"annotations": {"changed": "yes"}}})
        await_delivery(ns, sink["name"])
    ns.delete(obj, name)


def check_manifest(knap, obj):
    name = obj["metadata"]["name"]
    ns = knap.namespace(obj["metadata"].get("namespace", "default"))
    ensure(ns, "Namespace", ns.name)
    apply(ns, obj, "--dry-run=server")
    if obj["kind"] == "Service":
        check_service(ns, obj)
    elif obj["kind"] == "KnativeServing":
        check_settings(ns, obj)
    elif obj["kind"] == "Trigger":
        check_trigger(ns, obj)
    elif obj["kind"].endswith("Source"):
        check_source(ns, obj)
    else:
        apply(ns, obj)
    if obj["kind"] == "DomainMapping":
        assert_answers(ns, ns.wait("domainmappings", name)["status"]["url"])


def check_command(knap, command, last_manifest, following):
    if command.endswith(" -w"):
        with subprocess.Popen(["timeout", "60", *command.split()], env=knap.env, text=True,
                              stdout=subprocess.PIPE) as watch:
            heading = watch.stdout.readline()
            watch.terminate()
        assert heading.startswith("NAME"), command
        return
    if file := re.search(r"apply -f ([\w-]+\.yaml)", command):
        (knap.folder / file[1]).write_text(yaml.dump(last_manifest))
    if " edit " in command:
        knap.env["KUBE_EDITOR"] = shlex.join([sys.executable, "-c", EDITOR,
                                              EDIT.search(following)[0]])
    output = knap.run("env", "-C", knap.folder, "no_proxy=*", "bash", "-o", "pipefail", "-c",
                      command).stdout
    wanted = next((pattern for words, pattern in OUTPUT.items() if words in command), r"\S")
    assert re.search(wanted, output), (command, output)


# The fifth guide has neither manifests nor commands.
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_guide(own_knap, tmp_path, number):
    if not GUIDES.is_dir():
        pytest.skip(f"the guides are not at {GUIDES}")
    write_spec(tmp_path, 8)
    knap, manifests = own_knap("--cdi-dir", tmp_path), [None]
    for step, following in steps(next(GUIDES.glob(f"{number}-*"))):
        if isinstance(step, str):
            require(step.split()[0])
            check_command(knap, step, manifests[-1], following)
        else:
            check_manifest(knap, step)
            manifests.append(step)
    assert any(obj["kind"] == "Service" for obj in manifests[1:])
