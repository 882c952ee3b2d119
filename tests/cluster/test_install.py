"""`knap install`: its webhooks, its rights, and taking over from upstream."""
import base64
import json
import ssl

import pytest
import yaml

from harness.api import ApiError
from harness.host import until
from harness.namespace import service

KNAP = "system:serviceaccount:knative-serving:knap"
HOOKS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")


def refusal(write, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        write(*args, **kwargs)
    return caught.value


def can(knap, user, *what):
    return knap.kubectl("auth", "can-i", f"--as={user}", *what, check=False).stdout.strip() == "yes"


def test_admission(knap, ns):
    half_a_core = {"resources": {"limits": {"cpu": 0.5}}}
    stored = ns.create(service("a", container=half_a_core), dryRun="All")
    spec = stored["spec"]["template"]["spec"]
    assert spec["timeoutSeconds"] == 300
    assert spec["containers"][0]["resources"]["limits"]["cpu"] == "500m"
    assert stored["metadata"]["annotations"]["serving.knative.dev/creator"]

    bad = refusal(ns.create, service("a", containerConcurrency=-1))
    assert (bad.code, bad.fields) == (422, ["spec.template.spec.containerConcurrency"])
    warned = ns.kubectl("create", "--dry-run=server", "-f-",
                        input=json.dumps(service("a", scaling={"min-scal": 1})))
    assert warned.stderr.count("min-scale") == 1

    assert "stable-window" in refusal(knap.system.patch, "configmaps", "config-autoscaler",
                                      {"data": {"stable-window": "soon"}}).message
    knap.configure("defaults", {"revision-timeout-seconds": "77"})
    until(lambda: ns.create(service("a"), dryRun="All")["spec"]["template"]["spec"][
        "timeoutSeconds"] == 77, "the webhook to follow the setting")
    knap.configure("defaults", {"revision-timeout-seconds": None})


def test_versions(knap, ns):
    def path(version):
        return f"/apis/eventing.knative.dev/{version}/namespaces/{ns.name}/eventtypes"

    attributes = [{"name": name, "required": True, "value": name[:2]}
                  for name in ("specversion", "id", "type", "source", "tenant")]
    knap.api.call("POST", path("v1beta3"), {
        "apiVersion": "eventing.knative.dev/v1beta3", "kind": "EventType",
        "metadata": {"name": "paid"}, "spec": {"attributes": attributes}})
    assert knap.api.call("GET", path("v1beta1") + "/paid")["spec"]["type"] == "ty"
    assert knap.api.call("GET", path("v1beta3"))["items"][0]["spec"]["attributes"] == attributes


def test_rotation_fails_no_write(knap, ns):
    def served():
        address = knap.replicas()[0]["status"]["podIP"], 9443
        return ssl.get_server_certificate(address).strip().encode()

    before = knap.system.get("secrets", "knap-webhook-certs")["data"]
    assert served() in base64.b64decode(before["tls.crt"])
    knap.system.patch("secrets", "knap-webhook-certs", {"data": {"tls.key": None}})
    failures = []

    def rotated():
        try:
            ns.create(service("a"), dryRun="All")
        except ApiError as error:
            failures.append(error)
        data = knap.system.get("secrets", "knap-webhook-certs")["data"]
        assert data["next.crt"] != before["next.crt"]
        assert served() in base64.b64decode(before["next.crt"])
        for kind in HOOKS:
            for hook in ns.get(kind, "knap")["webhooks"]:
                assert base64.b64decode(data["next.crt"]) in base64.b64decode(
                    hook["clientConfig"]["caBundle"])
        return True

    until(rotated, "the next certificate")
    ns.create(service("a"), dryRun="All")
    assert not failures


def test_rights(knap, ns):
    for role in "view", "edit":
        ns.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    assert can(knap, "view", "list", "ksvc", "-n", ns.name)
    assert not can(knap, "view", "create", "brokers", "-n", ns.name)
    assert can(knap, "edit", "create", "brokers", "-n", ns.name)
    assert not can(knap, "edit", "create", "kingress", "-n", ns.name)
    assert not can(knap, KNAP, "create", "pods", "--subresource=exec", "-n", ns.name)
    assert not can(knap, KNAP, "update", "mutatingwebhookconfigurations/other")
    assert any("brokers" in rule["resources"]
               for rule in ns.get("clusterroles", "addressable-resolver")["rules"])


def would_have_claims(knap, ns, default_class):
    ns.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "a.b/c",
               "metadata": {"name": "disk", "annotations": {
                   "storageclass.kubernetes.io/is-default-class": str(default_class).lower()}}})
    try:
        return "volumeClaimTemplates" in knap.manifests()[-1]["spec"]
    finally:
        ns.delete("storageclasses", "disk")


def test_a_running_install_keeps_its_storage(knap, ns):
    assert not would_have_claims(knap, ns, default_class=True)


def respell_as_upstream(ns):
    """Go writes some empty values out."""
    for kind, name, spec in [("ksvc", "a", "/spec/template/spec"),
                             ("revisions", "a-00001", "/spec"),
                             ("configurations", "a", "/spec/template/spec")]:
        patch = [{"op": "add", "path": f"{spec}/containers/0/resources", "value": {}}]
        until(lambda: ns.patch(kind, name, patch, "application/json-patch+json"),
              "the webhooks to be forgotten")


def test_without_knap_and_then_by_the_olm_bundle(knap, ns, tmp_path):
    ns.deploy("a")
    knap.changed()
    knap.system.patch("statefulsets", "knap", {"spec": {"replicas": 0}})
    until(lambda: not knap.replicas(), "knap to stop")

    assert "defaults.knap.dev" in refusal(ns.create, service("b")).message
    knap.configure("gc", {"min-non-active-revisions": "3"})
    ns.kubectl("create", "deployment", "plain", "--image=plain", "--replicas=0")

    # What is left is as upstream would have left it.
    for kind in HOOKS:
        ns.delete(kind, "knap")
    knap.system.delete("statefulsets", "knap")
    respell_as_upstream(ns)
    generation = ns.get("configurations", "a")["metadata"]["generation"]

    assert would_have_claims(knap, ns, default_class=True)
    assert not would_have_claims(knap, ns, default_class=False)

    # OLM makes an account, a role and a Deployment of the ClusterServiceVersion.
    knap.cli("install", "--image", knap.image, "--replicas=1", "--olm", tmp_path)
    csv = yaml.safe_load((tmp_path / "manifests/knap.clusterserviceversion.yaml").read_text())
    (deployment,), (rights,) = map(csv["spec"]["install"]["spec"].get,
                                   ("deployments", "clusterPermissions"))
    account = rights["serviceAccountName"]
    ns.kubectl("create", "serviceaccount", account)
    ns.create({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
               "metadata": {"name": ns.name}, "rules": rights["rules"]})
    knap.kubectl("create", "clusterrolebinding", ns.name, f"--clusterrole={ns.name}",
                 f"--serviceaccount={ns.name}:{account}")
    ns.create({"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment["spec"],
               "metadata": {"name": deployment["name"]}})
    until(lambda: knap.system.get("statefulsets", "knap"), "the installer")
    knap.wait_ready()
    assert knap.system.get("configmaps", "config-gc")["data"] == {"min-non-active-revisions": "3"}

    until(lambda: ns.patch("ksvc", "a", {"metadata": {"labels": {"team": "x"}}}), "the webhook")
    until(lambda: ns.get("configurations", "a")["metadata"]["labels"].get("team"), "the label")
    ns.wait("ksvc", "a")
    assert ns.get("configurations", "a")["metadata"]["generation"] == generation
    assert ns.request("a").status == 200
