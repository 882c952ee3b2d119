"""What a client sees of defaults, refusals, warnings, patches and protobuf bodies."""
import json

import pytest

from harness.api import ApiError
from harness.images import APP
from harness.namespace import service

pytestmark = pytest.mark.both_modes

POD = "spec.template.spec"
CREATOR = "serving.knative.dev/creator"


def refusal(write, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        write(*args, **kwargs)
    assert caught.value.code == 422
    return caught.value


def apply(ns, obj, *flags, **kwargs):
    return ns.kubectl("apply", "-f", "-", *flags, input=json.dumps(obj), **kwargs)


def deployment(*containers, **pod):
    labels = {"app": "plain"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "plain"},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"image": APP, **c} for c in containers], **pod}}}}


def test_every_bad_field_comes_in_one_answer(ns):
    bad = service("Bad", env={"PORT": 80}, scaling={"window": "1s"}, traffic=[{"percent": 90}],
                  serviceAccountName="foo@bar.baz", containerConcurrency="many")
    error = refusal(ns.create, bad)
    assert sorted(error.fields) == [
        "metadata.name", "spec.template.metadata.annotations.autoscaling.knative.dev/window",
        f"{POD}.containerConcurrency", f"{POD}.containers[0].env[0].name",
        f"{POD}.serviceAccountName", "spec.traffic"]
    assert f"foo@bar.baz: {POD}.serviceAccountName\na lowercase RFC 1123 subdomain" in error.message
    assert ns.list("ksvc") == []


def test_kubectl_points_at_typos(ns):
    result = apply(ns, service("typo", container={"comand": ["x"]}), check=False)
    assert result.returncode == 1 and f'unknown field "{POD}.containers[0].comand"' in result.stderr
    if ns.knap.standalone:  # Kubernetes refuses it before any webhook
        assert 'did you mean "command"' in result.stderr

    result = apply(ns, service("typo", scaling={"min_scale": 1}), "--dry-run=server")
    assert "did you mean autoscaling.knative.dev/min-scale?" in result.stderr


def test_writing_the_same_manifest_makes_no_revision(ns):
    manifest = service("same", container={"resources": {"limits": {"cpu": 0.5}}})
    manifest["spec"]["template"]["metadata"]["name"] = "same-v1"
    apply(ns, manifest)
    first = ns.wait("ksvc", "same")
    apply(ns, manifest)
    ns.kubectl("replace", "-f", "-", input=json.dumps(manifest))
    again = ns.get("ksvc", "same")
    assert again["metadata"]["generation"] == 1
    assert again["metadata"]["annotations"][CREATOR] == first["metadata"]["annotations"][CREATOR]

    manifest["spec"]["template"]["spec"]["timeoutSeconds"] = 5
    assert "without a name change" in apply(ns, manifest, check=False).stderr
    assert refusal(ns.patch, "rev", "same-v1", {"spec": {"timeoutSeconds": 5}}).fields == ["spec"]


def test_settings_apply_at_once_and_a_bad_one_is_refused(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    knap.configure("defaults", {"revision-timeout-seconds": "42"})
    error = refusal(knap.configure, "defaults", {"revision-timeout-seconds": "601"})
    assert error.fields == ["data.revision-timeout-seconds"]
    template = ns.create(service("app"), dryRun="All")["spec"]["template"]
    assert template["spec"]["timeoutSeconds"] == 42

    flag = "kubernetes.podspec-volumes-hostpath"
    volumes = [{"name": "host", "hostPath": {"path": "/srv"}}]
    mounts = {"name": "app", "volumeMounts": [{"name": "host", "mountPath": "/srv"}]}
    gated = [service("app", container=mounts, volumes=volumes), deployment(mounts, volumes=volumes)]
    for obj in gated:
        assert flag in refusal(ns.create, obj, dryRun="All").message
    knap.configure("features", {flag: "enabled"})
    for obj in gated:
        ns.create(obj, dryRun="All")


@pytest.mark.standalone("it tests knap's own API server")
def test_kubectl_merges_lists_by_key(ns):
    def containers():
        found = ns.get("deployments", "plain")["spec"]["template"]["spec"]["containers"]
        return [(c["name"], [variable["name"] for variable in c.get("env", [])]) for c in found]

    apply(ns, deployment({"name": "a", "env": [{"name": "OLD"}]}, {"name": "b"}))
    ns.kubectl("set", "env", "deployment/plain", "-c", "a", "KEPT=1")
    assert containers() == [("a", ["OLD", "KEPT"]), ("b", [])]

    changed = deployment({"name": "c"}, {"name": "a", "env": [{"name": "NEW"}]})
    changed["spec"]["strategy"] = {"type": "Recreate"}
    apply(ns, changed)
    assert containers() == [("c", []), ("a", ["NEW", "KEPT"])]


@pytest.mark.standalone("it tests knap's own API server")
@pytest.mark.parametrize("command", [
    "deployment app --image=app --replicas=0 --port=80 -- serve it",
    "service clusterip app --tcp=80:http --tcp=81:8081 --clusterip=None",
    "secret docker-registry app --docker-username=ann --docker-password=secret",
    "serviceaccount app",
])
def test_protobuf_says_what_json_does(ns, command):
    def create(*flags):
        return ns.knap.kubectl("-n", ns.name, "create", *flags, *command.split()).stdout

    manifest = json.loads(create("--dry-run=client", "-o", "json"))
    through_json = ns.create(manifest, dryRun="All")
    create()
    through_protobuf = ns.get(manifest, "app")
    for obj in (through_json, through_protobuf):
        obj["metadata"] = obj["metadata"].get("labels")
        obj.pop("status", None)
    assert through_protobuf == through_json
