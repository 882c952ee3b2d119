"""kubectl, unchanged, against knap."""
import contextlib
import json
import re
import subprocess

import pytest
import yaml

from harness.host import until
from harness.namespace import service
from harness.workloads import app, container_status, core, pod, script

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def send(ns, obj, *args, **how):
    return ns.kubectl(*args, "-f", "-", input=yaml.dump(obj), **how)


def settings(**data):
    return core("ConfigMap", "one", data=data)


def labelled(obj, **labels):
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}


def managers(obj):
    return [(e["manager"], e["operation"]) for e in obj["metadata"]["managedFields"]]


@contextlib.contextmanager
def following(ns, *args):
    """Yields the output of a kubectl that keeps running."""
    with subprocess.Popen(["timeout", "60", "kubectl", "-n", ns.name, *args], env=ns.knap.env,
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client", "server"])
def test_apply_and_diff(ns, flags):
    first = labelled(service("hello", env={"TARGET": "one"}), kept="1", dropped="1")
    second = labelled(service("hello", env={"TARGET": "two"}), kept="1")
    assert send(ns, first, "apply", *flags).stderr == ""
    ns.patch("ksvc", "hello", {"metadata": {"labels": {"theirs": "1"}}})
    before = ns.wait("ksvc", "hello")["metadata"]
    send(ns, first, "apply", *flags)
    assert ns.get("ksvc", "hello")["metadata"]["generation"] == before["generation"]
    assert send(ns, first, "diff", *flags).stdout == ""

    diff = send(ns, second, "diff", *flags, check=False)
    assert diff.returncode == 1 and re.search(r"^\+ +value: two", diff.stdout, re.M), diff.stderr
    send(ns, second, "apply", *flags)
    assert ns.wait("ksvc", "hello")["metadata"]["labels"] == {"kept": "1", "theirs": "1"}
    assert ns.request("hello").text == "Hello two!\n"


def test_apply_prunes(ns):
    for name in "old", "new":
        send(ns, labelled(core("ConfigMap", name), app="a"), "apply", "--prune", "-l", "app=a")
    assert [obj["metadata"]["name"] for obj in ns.list("cm")] == ["new"]


def test_server_side_conflicts_and_force(ns):
    send(ns, settings(a="1"), "apply", "--server-side", "--field-manager=ann")
    refused = send(ns, settings(a="2"), "apply", "--server-side", check=False)
    assert 'conflict with "ann": .data.a' in refused.stderr
    assert ns.get("cm", "one")["data"] == {"a": "1"}
    send(ns, settings(a="2"), "apply", "--server-side", "--force-conflicts")
    assert managers(ns.get("cm", "one")) == [("kubectl", "Apply")]


def test_from_client_side_to_server_side_and_back(ns):
    send(ns, labelled(service("hello"), a="1", b="1"), "apply")
    changed = labelled(service("hello", env={"TARGET": "two"}), a="2", c="1")
    assert send(ns, changed, "apply", "--server-side").stderr == ""
    migrated = ns.get("ksvc", "hello")
    assert migrated["metadata"]["labels"] == {"a": "2", "c": "1"}
    assert ("kubectl-client-side-apply", "Update") not in managers(migrated)
    assert json.loads(migrated["metadata"]["annotations"][LAST_APPLIED])["spec"] == changed["spec"]
    send(ns, labelled(changed, a="3"), "apply")
    assert ns.get("ksvc", "hello")["metadata"]["labels"] == {"a": "3"}


def test_apply_leaves_what_knap_wrote(ns):
    ns.deploy("hello")
    before = ns.get("rev", "hello-00001")["metadata"]["labels"]
    revision = {"apiVersion": "serving.knative.dev/v1", "kind": "Revision",
                "metadata": {"name": "hello-00001"}}
    send(ns, labelled(revision, mine="1"), "apply", "--server-side")
    ns.deploy("hello", env={"TARGET": "two"})
    until(lambda: ns.get("rev", "hello-00001")["metadata"]["labels"] != {**before, "mine": "1"})
    assert managers(ns.get("rev", "hello-00001")) == [("kubectl", "Apply")]
    send(ns, revision, "apply", "--server-side")
    assert set(ns.get("rev", "hello-00001")["metadata"]["labels"]) >= {
        "serving.knative.dev/service", "serving.knative.dev/configuration"}
    assert "mine" not in ns.get("rev", "hello-00001")["metadata"]["labels"]


def test_create_and_dry_run(ns):
    ns.kubectl("create", "configmap", "one", "--from-literal=k=v")
    ns.kubectl("create", "secret", "generic", "one", "--from-literal=k=v")
    ns.kubectl("create", "deployment", "one", "--image=example.com/app", "--replicas=0")
    ns.kubectl("create", "service", "clusterip", "one", "--tcp=80:8080")
    assert ns.get("secrets", "one")["data"] == {"k": "dg=="}
    assert ns.get("deploy", "one")["spec"]["replicas"] == 0
    assert ns.get("svc", "one")["spec"]["ports"][0]["targetPort"] == 8080
    assert "already exists" in send(ns, settings(), "create", check=False).stderr

    made = send(ns, service("dry"), "create", "--dry-run=server", "-o", "json").stdout
    assert json.loads(made)["spec"]["template"]["spec"]["timeoutSeconds"] == 300
    send(ns, service("dry"), "apply", "--server-side", "--dry-run=server")
    ns.kubectl("delete", "cm", "one", "--dry-run=server")
    assert not ns.list("ksvc") and ns.get("cm", "one")["data"] == {"k": "v"}
    misspelt = send(ns, {**settings(), "dat": {}}, "apply", "--server-side", check=False)
    assert 'unknown field "dat"' in misspelt.stderr


def test_get_wait_and_describe(ns):
    def get(*args):
        return ns.kubectl("get", *args).stdout

    ns.create(labelled(service("hello", scaling={"min-scale": 1}), tier="web"))
    ns.kubectl("wait", "ksvc/hello", "--for=condition=Ready", "--timeout=60s")
    ns.kubectl("wait", "pods", "--all", "--for=jsonpath={.status.phase}=Running", "--timeout=60s")
    url = ns.get("ksvc", "hello")["status"]["url"]

    head, row = get("ksvc", "--show-labels").splitlines()
    assert head.split() == "NAME URL LATESTCREATED LATESTREADY READY REASON LABELS".split()
    assert row.split() == ["hello", url, "hello-00001", "hello-00001", "True", "tier=web"]
    assert "NODE" in get("po", "-o", "wide", "--field-selector=status.phase=Running")
    assert yaml.safe_load(get("ksvc", "hello", "-o", "yaml"))["status"]["url"] == url
    assert json.loads(get("ksvc", "-o", "json"))["items"][0]["status"]["url"] == url
    for form in ("jsonpath={.status.url}", "go-template={{.status.url}}",
                 "custom-columns=URL:.status.url"):
        assert get("kservice", "hello", "--no-headers", "-o", form).strip() == url
    assert ns.name in get("ksvc", "-A", "-l", "tier in (web)")

    everything = {line.partition("/")[0] for line in get("all", "-o", "name").split()}
    assert everything >= {"pod", "service", "deployment.apps"}
    assert everything >= {f"{kind}.serving.knative.dev"
                          for kind in ("service", "route", "configuration", "revision")}
    assert len(get("rt,config,rev,kpa,sks,king,deploy", "-o", "name").split()) == 7

    described = ns.kubectl("describe", "ksvc", "hello").stdout
    assert re.search(r'Normal +Created .* Created Configuration "hello"', described), described
    ns.create(pod("stuck", app(image="knap.local/absent", imagePullPolicy="Never")))
    until(lambda: re.search(r"Warning .*knap.local/absent", ns.kubectl("describe", "pods").stdout))
    ns.kubectl("describe", f"deployment/{ns.list('deploy')[0]['metadata']['name']}",
               "service/hello", f"namespace/{ns.name}", "serviceaccount/default")
    assert "Created Route" in ns.kubectl("events", "--for", "ksvc/hello").stdout


def test_get_sorts_pages_and_watches(ns):
    for name, rank in ("a", "3"), ("b", "1"), ("c", "2"):
        ns.create(core("ConfigMap", name, data={"rank": rank}))
    rows = ns.kubectl("get", "cm", "--sort-by=.data.rank", "--chunk-size=2", "--no-headers").stdout
    assert [row[0] for row in rows.splitlines()] == list("bca")
    with following(ns, "get", "cm", "-w", "--output-watch-events", "--no-headers") as rows:
        assert [next(rows).split()[:2] for _ in "abc"] == [["ADDED", name] for name in "abc"]
        ns.patch("cm", "a", {"data": {"more": ""}})
        assert next(rows).split()[:3] == ["MODIFIED", "a", "2"]
        ns.delete("cm", "a")
        assert next(rows).split()[:2] == ["DELETED", "a"]


def test_edit_patch_replace_label_and_annotate(ns):
    ns.create(settings(k="before"))
    ns.create(service("hello", env={"TARGET": "before"}))
    ns.wait("ksvc", "hello")
    ns.knap.run("env", "KUBE_EDITOR=sed -i s/before/after/", "kubectl", "edit", "-n", ns.name,
                "cm/one", "ksvc/hello")
    ns.wait("ksvc", "hello")
    assert ns.request("hello").text == "Hello after!\n"

    ns.kubectl("patch", "cm/one", "-p", '{"data": {"a": "1"}}')
    ns.kubectl("patch", "cm/one", "--type=merge", "-p", '{"data": {"b": "2"}}')
    ns.kubectl("patch", "cm/one", "--type=json", "-p", '[{"op": "remove", "path": "/data/a"}]')
    assert ns.get("cm", "one")["data"] == {"k": "after", "b": "2"}
    assert "merge" in ns.kubectl("patch", "ksvc/hello", "-p", '{"spec": {}}', check=False).stderr
    send(ns, settings(only="this"), "replace")
    assert ns.get("cm", "one")["data"] == {"only": "this"}

    ns.kubectl("label", "ksvc/hello", "a=1", "b=2")
    ns.kubectl("label", "ksvc/hello", "a-", "b=3", "--overwrite")
    ns.kubectl("annotate", "ksvc/hello", "example.com/note=a b")
    metadata = ns.get("ksvc", "hello")["metadata"]
    assert (metadata["labels"], metadata["annotations"]["example.com/note"]) == ({"b": "3"}, "a b")


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_delete(ns, cascade):
    ns.deploy("hello")
    ns.kubectl("delete", "ksvc", "hello", f"--cascade={cascade}")
    assert not ns.get("ksvc", "hello")
    if cascade == "orphan":
        assert "ownerReferences" not in ns.get("rt", "hello")["metadata"]
        assert ns.request("hello").status == 200
    elif cascade == "foreground":
        assert not ns.list("rt") and not ns.list("rev")
    else:
        ns.kubectl("wait", "--for=delete", "rev/hello-00001", "--timeout=60s")


def test_logs(ns):
    def logs(*args):
        return ns.kubectl("logs", *args).stdout

    talker = pod("talker", script("echo one; echo two; echo three"),
                 script("echo aside", name="side"), restartPolicy="Never")
    ns.create(labelled(talker, app="talker"))
    until(lambda: ns.get("pods", "talker").get("status", {}).get("phase") == "Succeeded")
    assert logs("talker") == logs("talker", "--since=1h") == "one\ntwo\nthree\n"
    assert logs("talker", "-c", "side") == "aside\n"
    assert logs("talker", "--tail=1") == "three\n"
    assert logs("talker", "--limit-bytes=5") == "one\nt"
    assert logs("talker", "--since-time=2999-01-01T00:00:00Z") == ""
    assert re.fullmatch(r"[-\d]+T[:.\d]+Z three\n", logs("talker", "--timestamps", "--tail=1"))
    assert sorted(logs("-l", "app=talker", "--all-containers", "--prefix", "--tail=1")
                  .splitlines()) == ["[pod/talker/app] three", "[pod/talker/side] aside"]
    assert "previous" in ns.kubectl("logs", "talker", "-p", check=False).stderr


def test_logs_follow_and_previous(ns):
    ns.deploy("hello", scaling={"min-scale": 1})
    with following(ns, "logs", "-f", "deploy/hello-00001-deployment") as lines:
        assert "listening" in next(lines)
        ns.request("hello", "/log?text=marker")
        assert next(lines) == "marker\n"
    ns.request("hello", "/exit?code=3", method="POST")
    name = ns.pods("hello")[0]["metadata"]["name"]
    container_status(ns, name, lambda status: status["restartCount"] and status["ready"])
    assert "marker" in ns.kubectl("logs", name, "--previous").stdout
    assert "marker" not in ns.kubectl("logs", name).stdout
