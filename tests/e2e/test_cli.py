"""knap apply, get, delete and logs, with kubectl as the measure where they do the same."""
import base64
import contextlib
import json
import queue
import ssl
import subprocess
import threading

import pytest
import yaml

from harness.host import free_port, until
from harness.images import APP
from harness.namespace import service
from harness.registry import Identity, http_server
from harness.server import BINARY


def config_map(name, labels=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "data": data,
            "metadata": {"name": name, **({"labels": labels} if labels else {})}}


def apply(ns, *objects, flags=(), **how):
    return ns.cli("apply", "-f", "-", *flags, input=yaml.dump_all(objects), **how)


def refusal(ns, *args, status=1, **how):
    result = ns.cli(*args, check=False, **how)
    assert result.returncode == status, result
    return result.stderr


def names(ns, *args):
    return ns.cli("get", "-o", "name", *args).stdout.split()


def assert_same_table(ns, types):
    theirs = [line.rstrip() for line in ns.kubectl("get", types).stdout.splitlines()]
    assert ns.cli("get", types).stdout.splitlines() == theirs


@contextlib.contextmanager
def running(ns, *args):
    """Yields a function that returns the command's lines up to one that has the given text."""
    lines = queue.Queue()
    with subprocess.Popen([BINARY, *args, "-n", ns.name], env=ns.knap.env, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        reader = threading.Thread(target=lambda: [lines.put(line) for line in process.stdout])
        reader.start()

        def read_until(text):
            seen = [lines.get(timeout=60)]
            while text not in seen[-1]:
                seen.append(lines.get(timeout=60))
            return seen
        try:
            yield read_until
        finally:
            process.terminate()
            reader.join()


def test_apply_a_service(ns):
    manifest = service("hello", env={"TARGET": "one"})
    assert apply(ns, manifest).stdout == "service.serving.knative.dev/hello created\n"
    ns.wait("ksvc", "hello")
    assert apply(ns, manifest).stdout.endswith("hello unchanged\n")
    assert apply(ns, service("hello", env={"TARGET": "two"})).stdout.endswith("hello configured\n")
    ns.wait("ksvc", "hello")
    assert "two" in ns.request("hello").text
    assert len(ns.list("revisions")) == 2
    assert_same_table(ns, "ksvc")


def test_apply_and_kubectl_take_turns(ns):
    first = config_map("shared", {"old": "x"}, script="a < b && c", gone="1")
    apply(ns, first)
    assert "unchanged" in ns.kubectl("apply", "-f", "-", input=json.dumps(first)).stdout
    ns.patch("configmaps", "shared", {"data": {"theirs": "1"}})
    second = config_map("shared", script="d", kubectls="1")
    ns.kubectl("apply", "-f", "-", input=json.dumps(second))
    assert "unchanged" in apply(ns, second).stdout
    apply(ns, config_map("shared", script="e"))
    stored = ns.get("configmaps", "shared")
    assert stored["data"] == {"script": "e", "theirs": "1"} and "labels" not in stored["metadata"]


def test_apply_merges_the_lists_of_core_kinds(ns):
    def deployment(*variables):
        container = {"name": "app", "image": APP, "env": [{"name": v} for v in variables]}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "db"}, "spec": {
            "replicas": 0, "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}},
                         "spec": {"containers": [container]}}}}
    apply(ns, deployment("KEPT", "GONE"))
    ns.patch("deployments", "db", {"spec": deployment("KEPT", "THEIRS", "GONE")["spec"]})
    stored = json.loads(apply(ns, deployment("KEPT", "NEW"), flags=["-o", "json"]).stdout)
    variables = stored["spec"]["template"]["spec"]["containers"][0]["env"]
    assert [variable["name"] for variable in variables] == ["KEPT", "THEIRS", "NEW"]


def test_apply_reads_folders_lists_and_json(ns, tmp_path):
    listed = {"apiVersion": "v1", "kind": "List", "items": [config_map("b"), config_map("c")]}
    (tmp_path / "1.yaml").write_text("# none\n---\n" + yaml.dump_all([config_map("a"), listed]))
    stream = "".join(json.dumps(config_map(name, text="😀"), indent="\t") for name in "de")
    (tmp_path / "2.json").write_text(stream, encoding="utf-8-sig")
    (tmp_path / "3.yml").write_text(yaml.dump(config_map("f")), encoding="utf-16", newline="\r\n")
    (tmp_path / "notes.txt").write_text("{")
    (tmp_path / "more").mkdir()
    (tmp_path / "more/4.yaml").write_text(yaml.dump(config_map("g")))
    everything = [f"configmap/{name}" for name in "abcdefg"]

    assert ns.cli("apply", "-f", tmp_path, "--dry-run=server").stdout.count("created") == 6
    assert not ns.get("configmaps", "a")
    assert ns.cli("apply", "-f", tmp_path, "-R", "-o", "name").stdout.split() == everything
    assert ns.get("configmaps", "e")["data"] == {"text": "😀"}
    assert ns.cli("delete", "-R", "-f", tmp_path, "-o", "name").stdout.split() == everything
    assert not ns.get("configmaps", "g")


def test_apply_names_every_fault_and_goes_on(ns):
    invalid = service("invalid", containerConcurrency=-1, timeoutSeconds=-1)
    misspelt = service("misspelt", container={"imagePolicy": "x"}, concurrency=1)
    warned = service("warned", scaling={"min-scal": 1})
    result = apply(ns, invalid, misspelt, {**config_map("a"), "kind": "Configmap"}, warned,
                   check=False)
    assert (result.returncode, result.stdout) == (1, "service.serving.knative.dev/warned created\n")
    for part in ("error: spec.template.spec.containerConcurrency", "containers[0].imagePolicy",
                 "error: spec.template.spec.timeoutSeconds", "spec.template.spec.concurrency",
                 "write ConfigMap", "Warning: ", "min-scale"):
        assert part in result.stderr
    assert names(ns, "ksvc") == ["service.serving.knative.dev/warned"]


@pytest.mark.parametrize("text, message", [
    ("a: [", "line"),
    ("kind: ConfigMap", "input:7: error: apiVersion: is missing"),
    ("{apiVersion: v1, kind: ConfigMap, metadata: {name: 123}}", "put it in quotes"),
    ("<html>", "expected an object"),
])
def test_apply_sends_nothing_of_a_malformed_file(ns, text, message):
    assert message in refusal(ns, "apply", "-f", "-",
                              input=f"{yaml.dump(config_map('first'))}---\n{text}")
    assert not ns.get("configmaps", "first")


def test_mistaken_commands(ns):
    elsewhere = json.dumps({**config_map("a"), "metadata": {"name": "a", "namespace": "default"}})
    assert "-n says" in refusal(ns, "apply", "-f", "-", input=elsewhere)
    for command, status, message in (
        ("apply app.yaml", 2, "knap apply -f app.yaml"),
        ("apply -f absent.yaml", 3, "absent.yaml"),
        ("apply -f /dev/null", 1, "no object"),
        ("aplly", 2, 'did you mean "apply"'),
        ("get", 2, "name a type"),
        ("get ksvcs", 3, 'no type "ksvcs"; did you mean "ksvc"'),
        ("get ksvc absent", 3, '"absent" not found'),
        ("get ksvc -o jsonpath={.a}", 2, "json, yaml"),
        ("get ksvc a -A", 2, "one namespace"),
        ("delete cm", 2, "--all"),
        ("delete cm/", 2, "not a name"),
        ("delete cm ..", 2, "not a name"),
        ("delete cm a --all", 2, "names do not go with"),
        ("logs hello", 3, 'no Service "hello"'),
        ("image rm", 2, "needs an image"),
        ("why pod/a", 2, "name one Service"),
        ("deploy a", 3, "give --image"),
        ("deploy a b:1", 2, "--image b:1"),
        ("deploy a --image b --traffic @latest=50", 2, "adds up to 50"),
        ("deploy a --image b --min-scale 2 --max-scale 1", 1, "max-scale"),
    ):
        assert message in refusal(ns, *command.split(), status=status), command


def test_get(ns):
    apply(ns, config_map("a", {"test": ns.name}, k="v"), config_map("b"), service("hello"))
    ns.wait("ksvc", "hello")
    for spelling in ("ksvc", "KService", "services.serving.knative.dev", "service.serving",
                     "services.v1.serving.knative.dev"):
        assert names(ns, spelling) == ["service.serving.knative.dev/hello"]
    assert "service/hello" in names(ns, "services")
    assert {"route.serving.knative.dev/hello", "service/hello"} <= set(names(ns, "all"))
    assert names(ns, "cm/b", "ksvc/hello") == ["configmap/b", "service.serving.knative.dev/hello"]

    stored = ns.get("configmaps", "a")
    assert json.loads(ns.cli("get", "cm", "a", "-o", "json").stdout) == stored
    assert yaml.safe_load(ns.cli("get", "cm", "-l", "test", "-oyaml").stdout)["items"] == [stored]
    rows = ns.cli("get", "cm", "-A", "-l", f"test={ns.name}").stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [["NAMESPACE", "NAME"], [ns.name, "a"]]
    assert_same_table(ns, "ksvc,routes")
    assert " IP " in ns.cli("get", "pods", "-o", "wide").stdout
    assert " IP " not in ns.cli("get", "pods").stdout
    nothing = ns.cli("get", "cm", "-l", "absent")
    assert not nothing.stdout and "No resources found" in nothing.stderr


def test_get_watches(ns):
    ns.create(config_map("before"))
    with running(ns, "get", "cm", "-w") as table, \
            running(ns, "get", "cm/after", "-w", "-ojson") as one:
        assert table("before")[0].startswith("NAME")
        one("yet")
        ns.create(config_map("other"))
        ns.create(config_map("after"))
        assert [line.split()[0] for line in table("after")][-2:] == ["other", "after"]
        assert "other" not in "".join(one('"after"'))


def test_delete_selects_and_waits(ns):
    held = config_map("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    apply(ns, config_map("a", {"x": "1"}), config_map("b", {"x": "1"}), config_map("c"), held)
    deleted = ns.cli("delete", "cm", "-l", "x=1").stdout
    assert deleted == 'configmap "a" deleted\nconfigmap "b" deleted\n'
    assert '"a" not found' in refusal(ns, "delete", "cm", "a", "c", status=3)
    assert not ns.get("configmaps", "c")
    ns.cli("delete", "cm/a", "--ignore-not-found")

    assert "example.com/hold" in refusal(ns, "delete", "cm", "held", "--timeout", "50ms")
    with subprocess.Popen([BINARY, "delete", "cm", "held", "-n", ns.name], env=ns.knap.env,
                          stdout=subprocess.PIPE) as waiting:
        assert b"deleted" in waiting.stdout.readline() and waiting.poll() is None
        ns.patch("configmaps", "held", {"metadata": {"finalizers": None}})
        assert waiting.wait(60) == 0


def test_logs(ns):
    ns.deploy("app", scaling={"min-scale": 1})
    pod = ns.pods("app")[0]["metadata"]["name"]
    for text in ("first", "second"):
        ns.request("app", f"/log?text={text}")
    until(lambda: ns.cli("logs", pod).stdout.endswith("first\nsecond\n"))
    for source in (["ksvc/app"], ["revision/app-00001"], ["deploy/app-00001-deployment"],
                   ["-l", "serving.knative.dev/service=app"], [pod, "-c", "user-container"]):
        assert ns.cli("logs", "--tail", "1", *source).stdout == "second\n"
    assert json.loads(ns.cli("logs", pod, "--tail=1", "-o", "json").stdout) == {
        "pod": pod, "container": "user-container", "line": "second"}
    assert "only user-container" in refusal(ns, "logs", pod, "-c", "other")

    ns.request("app", "/exit?code=3")
    until(lambda: ns.cli("logs", pod, "--previous", check=False).stdout.endswith("second\n"))


def test_logs_follow_a_service_to_its_new_pods(ns):
    ns.deploy("app")
    with running(ns, "logs", "-f", "--prefix", "ksvc/app") as read_until:
        ns.request("app", "/log?text=first")
        read_until("/user-container] first")
        ns.deploy("app", env={"TARGET": "new"})
        ns.request("app", "/log?text=second")
        assert "app-00002" in read_until("second")[-1]


def test_kubeconfig_lists_contexts_and_faults(ns, tmp_path):
    own = yaml.safe_load(ns.knap.kubeconfig.read_text())
    cluster = own["clusters"][0]
    (tmp_path / "token").write_text(ns.knap.api.token + "\n")
    stranger = Identity(tmp_path, "stranger").certificate_file.name
    (tmp_path / "config").write_text(yaml.dump({
        "current-context": "mine",
        "clusters": [
            {"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}},
            {"name": "other", "cluster": {"server": cluster["cluster"]["server"],
                                          "certificate-authority": stranger}}],
        "users": [{"name": "file", "user": {"tokenFile": "token"}},
                  {"name": "wrong", "user": {"token": "guess"}},
                  {"name": "plugin", "user": {"exec": {"command": "login"}}}],
        "contexts": [{"name": name, "context": {"cluster": to, "user": user, "namespace": ns.name}}
                     for name, to, user in (
                         ("mine", cluster["name"], "file"), ("wrong", cluster["name"], "wrong"),
                         ("plugin", "down", "plugin"), ("down", "down", "file"),
                         ("other", "other", "file"))]}))
    ns.create(config_map("here"))

    def get(*flags, files=f"{tmp_path}/absent::{tmp_path}/config:{ns.knap.kubeconfig}"):
        result = ns.knap.run("env", f"KUBECONFIG={files}", BINARY, "get", "cm/here", "-o", "name",
                             *flags, check=False)
        return result.stdout + result.stderr
    assert get() == get("--kubeconfig", ns.knap.kubeconfig, "-n", ns.name) == "configmap/here\n"
    assert "no such file" in get(files=f"{tmp_path}/absent")
    assert "not a kubeconfig" in get(files=f"{tmp_path}/token")
    for context, message in (("absent", "it has mine, wrong"), ("wrong", "does not accept"),
                             ("plugin", "exec"), ("down", "start `knap serve`"),
                             ("other", "not the server that the kubeconfig trusts")):
        assert message in get("--context", context)


def test_a_cluster_with_client_certificates_pages_and_a_broken_group(knap, tmp_path):
    """What Kubernetes does and knap's own server does not."""
    server, user = Identity(tmp_path, "kubernetes", "127.0.0.2"), Identity(tmp_path, "admin")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=user.certificate_file)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(server.certificate_file, server.key_file)
    jobs = "/apis/batch/v1/namespaces/default/jobs?limit=500"
    documents = {
        "/apis": {"groups": [{"versions": [{"groupVersion": version}]}
                             for version in ("metrics.k8s.io/v1beta1", "batch/v1")]},
        "/api/v1": {"groupVersion": "v1", "resources": []},
        "/apis/batch/v1": {"groupVersion": "batch/v1",
                           "resources": [{"name": "jobs", "kind": "Job", "namespaced": True}]},
        jobs: {"metadata": {"continue": "a/b"}, "items": [{"metadata": {"name": "one"}}]},
        jobs + "&continue=a%2Fb": {"items": [{"metadata": {"name": "two"}}]},
    }

    def handle(request):
        path = request.path.removeprefix("/prefix")
        request.answer(200 if path in documents else 503 if "metrics" in path else 404,
                       documents.get(path, b"no"))

    with http_server(handle, tls) as host:
        (tmp_path / "config").write_text(json.dumps({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {
                "server": f"https://{host}/prefix/", "tls-server-name": "kubernetes",
                "certificate-authority": str(server.certificate_file)}}],
            "users": [{"name": "u", "user": {
                "client-certificate": user.certificate_file.name,
                "client-key-data": base64.b64encode(user.key_file.read_bytes()).decode()}}]}))
        flags = ("--kubeconfig", tmp_path / "config")
        items = json.loads(knap.cli("get", "job", "-o", "json", *flags).stdout)["items"]
        assert items == [{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
                         for name in ("one", "two")]
        assert "not a standalone knap" in refusal(knap, "image", "list", *flags)
