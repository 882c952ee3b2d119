"""knap check, files as people save them, and what the command table yields."""
import json
import os
import pty
import re
import shlex
import subprocess

import pytest
import yaml

from harness.host import REPO
from harness.images import APP
from harness.server import BINARY, SANITIZER_REPORT

SERVICE = f"""\
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
spec:
  template:
    spec:
      containers:
        - image: {APP}
          env:
            - name: TARGET
              value: "1"
"""

CLOUD_RUN = f"""\
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
  namespace: '123456789012'
  selfLink: /apis/serving.knative.dev/v1/namespaces/123456789012/services/hello
  uid: 6f1c2d3e-0000-4000-8000-000000000000
  resourceVersion: AAYfQ2x1
  generation: 7
  labels:
    cloud.googleapis.com/location: europe-west1
  annotations:
    run.googleapis.com/ingress: internal
    run.googleapis.com/operation-id: 0a1b
    serving.knative.dev/creator: someone@example.com
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/maxScale: '100'
        run.googleapis.com/startup-cpu-boost: 'true'
    spec:
      containerConcurrency: 80
      timeoutSeconds: 300
      serviceAccountName: 123456789012-compute@developer.gserviceaccount.com
      nodeSelector:
        run.googleapis.com/accelerator: nvidia-l4
      containers:
      - image: {APP}
        ports:
        - {{name: http1, containerPort: 8080}}
        startupProbe:
          timeoutSeconds: 240
          periodSeconds: 240
          tcpSocket: {{port: 8080}}
  traffic:
  - {{percent: 100, latestRevision: true}}
status:
  url: https://hello-abc-ew.a.run.app
"""


def run(*args, **how):
    """With no server, and no kubeconfig."""
    result = subprocess.run([BINARY, *args], capture_output=True, text=True, timeout=90,
                            env={**os.environ, "KUBECONFIG": "/dev/null"}, **how)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def findings(text):
    result = run("check", "-f", "-", "-o", "json", input=text)
    report = json.loads(result.stdout)
    assert result.returncode == (not report["valid"])
    return report["findings"]


MISTAKES = [
    ('"1"', "1", 12, "spec.template.spec.containers[0].env[0].value", "put the value in quotes"),
    ("kind: Service", "kind: service", 2, "kind", "write Service"),
    ("/v1", "/v1alpha1", 1, "apiVersion", "retired version of Service; write serving.knative"),
    (" env:", " evn:", 10, "spec.template.spec.containers[0].evn", 'did you mean "env"'),
    ("      containers:", "      env: []\n      containers:", 8, "spec.template.spec.env",
     "move it to spec.template.spec.containers,"),
    ("serving.knative.dev/v1\nkind: Service", "sinks.knative.dev/v1alpha1\nkind: JobSink", 2,
     "kind", "Eventing that knap does not have"),
    ("    spec:", "\tspec:", 7, None, "indented with a tab"),
    ("apiVersion", "apiversion", 1, "apiversion", "write apiVersion"),
    ("metadata", "metdata", 3, "metdata", "write metadata"),
    ("name: hello", "nmae: hello", 4, "metadata.nmae", "write name"),
    ("  name: hello", "\xa0name: hello", 4, "\xa0name", "no-break space"),
    ("serving.knative.dev/v1", "v1", 1, "apiVersion", "write serving.knative.dev/v1"),
    ("serving.knative.dev/v1\nkind: Service",
     "kustomize.config.k8s.io/v1beta1\nkind: Kustomization", 2, "kind", "render it first"),
]


@pytest.mark.parametrize("old, new, line, field, fix", MISTAKES)
def test_check_and_apply_name_the_place_and_the_fix(ns, old, new, line, field, fix):
    text = SERVICE.replace(old, new)
    [found] = findings(text)
    assert (found["line"], found.get("field")) == (line, field) and fix in found["message"]
    applied = ns.cli("apply", "-f", "-", input=text, check=False)
    assert applied.returncode == 1 and fix in applied.stderr
    assert f"standard input:{line}: error: {field or ''}" in applied.stderr


def test_check_goes_through_every_file(tmp_path):
    bad = yaml.safe_load(SERVICE.replace('"1"', "1"))
    (tmp_path / "a.yaml").write_text("a: [\n")
    (tmp_path / "b.JSON").write_text(json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(SERVICE), bad]}, indent=1),
        encoding="utf-16", newline="\r\n")
    lines = (tmp_path / "b.JSON").read_text("utf-16").splitlines()
    [line] = [n for n, text in enumerate(lines, 1) if text.endswith('"value": 1')]
    result = run("check", "-f", tmp_path)
    assert result.stdout == "2 objects checked: 2 errors, 0 warnings\n"
    assert re.findall(r"(\w+\.\w+):(\d+): error", result.stderr) == [
        ("a.yaml", "2"), ("b.JSON", str(line))]


def test_check_takes_settings_from_the_files():
    slow = SERVICE + "      timeoutSeconds: 3600\n"
    assert "max-revision-timeout-seconds" in findings(slow)[0]["message"]
    assert not findings(
        "{apiVersion: v1, kind: ConfigMap, data: {max-revision-timeout-seconds: '3600'},\n"
        " metadata: {name: config-defaults, namespace: knative-serving}}\n---\n" + slow)


def test_a_warning_has_the_line_of_its_annotation():
    [found] = findings(SERVICE + "    metadata:\n      annotations:\n"
                                 "        autoscaling.knative.dev/windw: 9s\n")
    assert (found["severity"], found["line"]) == ("warning", 15)


def test_a_cloud_run_export_runs(ns):
    assert [(found["severity"], found["line"]) for found in findings(CLOUD_RUN)] == [
        ("warning", line) for line in (11, 13, 21, 27, 25, 5)]
    assert "Service is public" in ns.cli("apply", "-f", "-", input=CLOUD_RUN).stderr
    ns.wait("ksvc", "hello")
    assert ns.request("hello").status == 200
    warned = ns.kubectl("annotate", "ksvc/hello", "run.googleapis.com/ingress=internal").stderr
    assert "run.googleapis.com/ingress has no effect" in warned


def test_an_export_equals_the_clean_file(ns):
    ns.cli("apply", "-f", "-", input=SERVICE)
    spec = ns.wait("ksvc", "hello")["spec"]
    export = ns.kubectl("get", "ksvc,configurations,revisions,routes", "-o", "yaml").stdout
    ns.delete("ksvc", "hello", propagationPolicy="Foreground")
    ns.cli("delete", "ksvc", "hello", "--ignore-not-found")
    for outcome in ("created", "unchanged"):
        result = ns.cli("apply", "-f", "-", input=export)
        assert result.stdout == f"service.serving.knative.dev/hello {outcome}\n"
        assert result.stderr.count("is left out") == 3
    assert ns.wait("ksvc", "hello")["spec"] == spec


FIXES = ("replace any placeholder", "ko resolve",
         "raise max-revision-timeout-seconds", "move it to spec.template.spec,",
         "must be one of http1, h2c", 'must be put under "spec.template.metadata.annotations"')


def test_manifests_from_public_repositories():
    folder = REPO.parent / "shared/data/manifests"
    if not folder.is_dir():
        pytest.skip("../shared/data/manifests is absent")
    report = json.loads(run("check", "-f", folder, "-o", "json").stdout)
    assert report["objects"] > 50
    for found in report["findings"]:
        assert found["line"] > 0
        assert found["severity"] == "warning" or re.search("|".join(FIXES), found["message"]), found


def test_every_example_uses_real_flags_and_the_manual_has_them():
    manual = run("man").stdout
    for command in re.findall(r"^  ([a-z]+) ", run("help").stdout, re.M):
        examples, _, flags = run(command, "--help").stdout.partition("Examples:")[2].partition(
            "Flags:")
        assert f"knap {command}" in examples and f".SS {command}\n" in manual
        for used in re.findall(rf"knap {command}([^|>\n]*)", examples):
            for word in shlex.split(used):
                assert not re.match(r"-\S", word) or re.search(f" {word}[, ]", flags), word
        for flag in re.findall(r" (--\S+) ", flags):
            assert flag.replace("-", r"\-") in manual


@pytest.mark.parametrize("line, offered", [
    ("knap de", "deploy delete"), ("knap deploy a --m", "--min-scale --max-scale"),
    ("knap image ", "import list rm"), ("knap why -o ", "json yaml"), ("knap get ksv", "ksvc"),
    ("knap apply -f ", ""),
])
def test_bash_completes(line, offered):
    script = ('knap() { "$0" "$@"; }; source <(knap completion bash); '
              'COMP_LINE=$1 COMP_POINT=${#1} _knap; echo "${COMPREPLY[*]}"')
    got = subprocess.check_output(["bash", "-c", script, BINARY, line], text=True)
    assert got == offered + "\n"


def test_colour_only_on_a_terminal():
    def on_terminal(**env):
        ours, theirs = pty.openpty()
        with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
            subprocess.run([BINARY, "nonsense"], stderr=terminal, env={"TERM": "xterm", **env})
            return screen.read(4096)
    assert b"\033[" in on_terminal() and b"\033[" not in on_terminal(NO_COLOR="1")
    assert "\033" not in run("nonsense").stderr + run("help").stdout
