"""knap deploy, why, token, and the logs of pods that have gone."""
import json
import os
import shutil
import subprocess
import threading

import pytest

from harness.host import until
from harness.images import APP, app_layer, digest, tar
from harness.namespace import service
from harness.registry import Registry
from harness.server import BINARY

pytestmark = pytest.mark.both_modes


def test_deploy_update_and_split(ns):
    first = ns.cli("deploy", "app", "--image", APP, "--env", "TARGET=one", "--port", "9000",
                   "--min-scale", "1")
    assert first.stdout == ns.get("ksvc", "app")["status"]["url"] + "\n"
    assert "created" in first.stderr and "100%  app-00001" in first.stderr
    assert "one" in ns.request(first.stdout.strip()).text
    assert "unchanged" in ns.cli("deploy", "app", "--min-scale", "1").stderr
    ns.cli("deploy", "app", "-e", "TARGET=dry", "--dry-run")

    second = ns.cli("deploy", "app", "-e", "TARGET=two", "--no-traffic", "--tag", "@latest=next")
    assert "app-00002 has no share" in second.stderr
    assert "one" in ns.request("app").text and "two" in ns.request("next-app").text
    moved = json.loads(ns.cli("deploy", "app", "--traffic", "next=100", "-o", "json").stdout)
    assert [(t["revisionName"], t["percent"]) for t in moved["status"]["traffic"]] == [
        ("app-00002", 100)]

    told = ns.cli("why", "ksvc/app").stdout
    assert "app is ready at http" in told and "app-00002 has 100% of the traffic and 1 pod." in told
    assert "never stops" in told and "autoscaling.knative.dev/min-scale: 1 (annotation)" in told
    assert 'did you mean "app"' in ns.cli("why", "apq", check=False).stderr
    assert ns.knap.cli("completion", "--line", "--", "why", "-n", ns.name, "ksvc/a").stdout == \
        "ksvc/app\n"


def test_a_crash_is_explained_and_mended(ns):
    ns.create(service("app", container={"command": ["sh", "-c", "echo no database; exit 3"]}))
    failed = ns.cli("deploy", "app", check=False)
    assert (failed.returncode, failed.stdout) == (6, "")
    assert "exited with code 3" in failed.stderr and "no database" in failed.stderr

    result = ns.cli("why", "app", "-o", "json", check=False)
    why = json.loads(result.stdout)
    assert (result.returncode, why["state"]) == (6, "failed") and "knap logs" in why["fix"]
    assert [step["kind"] for step in why["chain"]][:3] == ["Service", "Configuration", "Revision"]

    ns.patch("ksvc", "app", {"spec": service("app", scaling={"window": "90s"})["spec"]})
    ns.cli("deploy", "app")
    assert "stops 1m30s after the last request" in ns.cli("why", "app").stdout


def test_deploy_names_what_it_waits_for(ns):
    ns.create(service("app", container={"envFrom": [{"secretRef": {"name": "absent"}}]}))
    until(lambda: "absent" in ns.cli("why", "app", check=False).stdout)
    result = ns.cli("deploy", "app", "--timeout", "1ms", check=False)
    assert result.returncode == 6 and "Create what it names" in result.stderr


@pytest.mark.standalone("the kubelet does not report the progress of a pull")
def test_deploy_shows_a_pull(ns):
    release, layer = threading.Event(), tar({"noise": os.urandom(1000)})

    def hold(request, data):
        release.wait(120)
        request.answer(200, data)

    with Registry(redirect=True) as registry:
        registry.callback(release.set)
        registry.storage_faults[digest(layer)] = hold
        registry.push("app:1", [app_layer(), layer], Entrypoint=["/app"])
        command = [BINARY, "deploy", "app", "--image", f"{registry.host}/app:1", "-n", ns.name,
                   "--timeout", "60s"]
        with subprocess.Popen(command, env=ns.knap.env, text=True, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as deploy:
            assert any("Pulling the image: 1 of 2 layers" in line for line in deploy.stdout)
            release.set()
            assert deploy.stdout.readlines()[-1].startswith("http://") and deploy.wait() == 0


def test_logs_outlast_pods_services_and_a_restart(own_knap):
    knap = own_knap()
    ns, other = knap.namespace("default"), knap.namespace()
    for text in ("first", "second"):
        ns.deploy("app", env={"TARGET": text})
        ns.request("app", f"/log?text={text}")
        if text == "first":
            pod = ns.pods("app")[0]["metadata"]["name"]
    ns.delete("revisions", "app-00001")
    until(lambda: not ns.get("pods", pod))

    def said(*args):
        lines = ns.cli("logs", *args).stdout.splitlines()
        return [line for line in lines if line in ("first", "second")]
    until(lambda: said("app") == ["first", "second"])
    assert said(pod) == said("revision/app-00001") == ["first"]
    ns.delete("ksvc", "app")
    knap.restart()
    assert sorted(said("app")) == sorted(said("ksvc/app")) == ["first", "second"]
    assert other.cli("logs", "app", check=False).returncode == 3
    assert ns.kubectl("logs", pod, check=False).returncode == 1

    old = shutil.copy(knap.kubeconfig, knap.folder / "old")
    assert "no longer works" in knap.cli("token", "rotate").stdout
    knap.cli("get", "ksvc")
    assert knap.cli("get", "ksvc", "--kubeconfig", old, check=False).returncode == 5
    knap.stop()
    assert knap.cli("get", "ksvc", "--kubeconfig", old, check=False).returncode == 4
