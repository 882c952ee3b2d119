"""What the README promises, with the real kubectl and curl."""
import json
import re
import signal
import subprocess

import yaml

from harness.host import REPO, until
from harness.namespace import QUICK, service


def test_apply_answer_sleep_wake_restart(own_knap, tmp_path):
    knap = own_knap()
    ns = knap.namespace("default")
    manifest = tmp_path / "service.yaml"
    manifest.write_text(yaml.dump(service("hello", scaling=QUICK)))
    url = f"http://hello.default.localhost:{knap.port}"

    applied = knap.kubectl("apply", "-f", manifest)
    assert applied.stdout == "service.serving.knative.dev/hello created\n"
    knap.kubectl("wait", "--for=condition=Ready", "ksvc/hello")
    heading, row = map(str.split, knap.kubectl("get", "ksvc").stdout.splitlines())
    assert heading == ["NAME", "URL", "LATESTCREATED", "LATESTREADY", "READY", "REASON"]
    assert row == ["hello", url, "hello-00001", "hello-00001", "True"]
    assert knap.run("curl", "-sS", url).stdout == "Hello World!\n"
    logs = knap.kubectl("logs", "-l", "serving.knative.dev/service=hello").stdout
    assert logs == "app: listening on port 8080\n"
    knap.kubectl("apply", "-f", manifest)
    assert ns.get("ksvc", "hello")["metadata"]["generation"] == 1

    until(lambda: not ns.pods("hello"), "scale to zero")
    knap.restart(signal.SIGINT)
    assert knap.kubectl("get", "ksvc", "--no-headers").stdout.split() == row
    assert ns.pods("hello") == []

    with subprocess.Popen(["timeout", "60", "kubectl", "get", "pods", "-w"], env=knap.env,
                          stdout=subprocess.PIPE, text=True) as watch:
        assert knap.run("curl", "-sS", url).stdout == "Hello World!\n"
        assert any(line.split()[1:3] == ["1/1", "Running"] for line in watch.stdout)
        watch.terminate()

    manifest.write_text(yaml.dump(service("hello", env={"TARGET": "again"})))
    assert knap.kubectl("apply", "-f", manifest).stdout.endswith(" configured\n")
    assert ns.wait("ksvc", "hello")["status"]["latestReadyRevisionName"] == "hello-00002"
    assert knap.run("curl", "-sS", url).stdout == "Hello again!\n"

    knap.kubectl("delete", "-f", manifest)
    until(lambda: not ns.list("pods") and not ns.list("revisions"))


def test_kubectl_names_each_bad_field(ns):
    bad = service("bad", container={"image": ""}, timeoutSeconds=-1)
    result = ns.kubectl("apply", "-f", "-", input=json.dumps(bad), check=False)
    assert result.returncode == 1
    assert "containers[0].image" in result.stderr and "timeoutSeconds" in result.stderr
    assert ns.list("ksvc") == []


def test_kubectl_creates_built_in_kinds(ns):
    ns.kubectl("create", "secret", "generic", "one", "--from-literal=k=v")
    ns.kubectl("create", "configmap", "one", "--from-literal=k=v")
    assert ns.get("secrets", "one")["data"] == {"k": "dg=="}
    assert ns.get("configmaps", "one")["data"] == {"k": "v"}


def test_the_example(ns, tmp_path):
    subprocess.run([REPO / "examples/hello/build-image", tmp_path / "hello.tar"], check=True)
    ns.knap.cli("image", "import", tmp_path / "hello.tar")
    ns.cli("apply", "-f", REPO / "examples/hello/service.yaml")
    ns.wait("ksvc", "hello")
    assert ns.request("hello").text == "Hello World!\n"

    broker_and_trigger = re.search(r"```yaml\n(.*?)```", (REPO / "docs/eventing.md").read_text(),
                                   re.S)[1]
    ns.cli("apply", "-f", "-", input=broker_and_trigger)
    ns.wait("triggers", "orders")
    for number, size in enumerate([100000, 2]):
        ns.cli("events", "send", "--type", "order.paid", "--id", str(number), "--data", "x" * size)
        until(lambda: "Delivered" in ns.cli("events", "trace", str(number)).stdout, "the delivery")
    until(lambda: ns.cli("logs", "hello").stdout.count("event of type order.paid\n") == 2)
