"""The same requests go to knap and to a real kube-apiserver, and the answers must agree.

A scenario makes requests and asserts nothing. What its Client notes about the answers is compared.
"""
import difflib
import json
from itertools import islice
from types import SimpleNamespace

import yaml

from harness.host import until
from harness.kubernetes import kube_apiserver
from harness.namespace import Namespace
from harness.workloads import core, deployment

PATCH_TYPES = {"merge": "application/merge-patch+json", "json": "application/json-patch+json",
               "strategic": "application/strategic-merge-patch+json",
               "apply": "application/apply-patch+yaml"}
HOLD = "example.com/hold"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Kubernetes writes these defaults into a pod template. knap leaves them implied.
IMPLIED = "imagePullPolicy", "schedulerName", "terminationMessagePath", "terminationMessagePolicy"
GROUP = "caching.internal.knative.dev"
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)


def config_map(name, data=None, **metadata):
    return {**core("ConfigMap", name), "metadata": {"name": name, **metadata},
            **({"data": data} if data else {})}


def idle(*containers, **spec):
    return deployment("web", *containers, replicas=0, **spec)


def container(name, **fields):
    return {"name": name, "image": "knap.local/absent:1", **fields}


def env(*names):
    return [{"name": name, "value": "1"} for name in names]


def pod_patch(**spec):
    return {"spec": {"template": {"spec": spec}}}


def owners(obj):
    """On Kubernetes an update of a Deployment also owns the implied defaults and the empty structs,
    so only the manager is compared there."""
    return {f"{e['manager']} {e['operation']} {e.get('subresource', '')}":
            None if obj["kind"] == "Deployment" and e["operation"] == "Update" else e["fieldsV1"]
            for e in obj["metadata"].get("managedFields", [])}


def without_empties(value):
    if isinstance(value, list):
        return [without_empties(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = {key: without_empties(member) for key, member in value.items()
               if key not in IMPLIED}
    return {key: member for key, member in members.items() if member not in ({}, None)}


def essence(body):
    """An answer without what may differ: wording, identifiers, times, and a controller's work."""
    if body["kind"] == "Status":
        causes = body.get("details", {}).get("causes", [])
        conflicts = [c for c in causes if c.get("reason") != "FieldValueInvalid"]
        return {"status": body["status"], "reason": body.get("reason"),
                "causes": sorted(f"{c['reason']} {c.get('field')}" for c in conflicts)
                if body.get("code") in (409, 504) else None}
    metadata = body["metadata"]
    if "items" in body:
        return {"kind": body["kind"], "more": bool(metadata.get("continue")),
                "items": [item["metadata"]["name"] for item in body["items"]]}
    metadata.get("annotations", {}).pop("deployment.kubernetes.io/revision", None)
    kept = "name", "labels", "annotations", "finalizers", "generation", "ownerReferences"
    content = {**body, "status": None, "metadata": {key: metadata.get(key) for key in kept}}
    return {**without_empties(content), "owners": owners(body),
            "deleting": "deletionTimestamp" in metadata}


class Client:
    def __init__(self, api, name):
        self.api, self.notes = api, []
        self.ns = Namespace(SimpleNamespace(api=api), name)
        self.ns.create(core("Namespace", name))

    def note(self, what, **facts):
        self.notes.append((what, facts))

    def call(self, method, target, body=None, content_type="application/json", **query):
        """`target` is a kind, then maybe a name and a subresource: "cm/one"."""
        kind, _, name = target.partition("/")
        headers = {"Content-Type": content_type, "User-Agent": "tester/1.0"}
        response = self.api.raw(method, self.ns.path(kind, name), body, headers, **query)
        warned = "unknown field" in response.headers.get("Warning", "")
        self.note(f"{method} {target}", code=response.status, warned=warned,
                  **essence(json.loads(response.body)))
        return json.loads(response.body)

    def patch(self, how, target, body, **query):
        return self.call("PATCH", target, body, PATCH_TYPES[how], **query)

    def apply(self, manager, obj, **query):
        target = f"{obj['kind'].lower()}s/{obj['metadata']['name']}"
        return self.patch("apply", target, obj, fieldManager=manager, **query)

    def watch(self, count, **query):
        with self.ns.watch("cm", **query) as events:
            for event in islice(events, count):
                # When the last finalizer goes, Kubernetes shows the state before and knap after.
                obj = event["object"]
                gone = event["type"] == "DELETED" and "deletionTimestamp" in obj["metadata"]
                self.note("event", type=event["type"], name=obj["metadata"]["name"],
                          **({} if gone else essence(obj)))

    def same_version(self, a, b):
        self.note("versions", same=version(a) == version(b))


def version(obj):
    return obj["metadata"]["resourceVersion"]


@scenario
def life_cycle(c):
    made = c.call("POST", "cm", config_map("one", {"k": "v"}, labels={"a": "b"}))
    c.call("POST", "cm", config_map("one"))
    c.same_version(made, c.call("PUT", "cm/one", made))
    c.same_version(made, c.call("PUT", "cm/one", {**made, "data": {"k": "w"}}, fieldManager="b"))
    c.call("PUT", "cm/one", {**made, "data": {"k": "stale"}})
    c.call("PUT", "cm/one", config_map("one", {"new": "unconditional"}))
    c.call("DELETE", "cm/one", {"preconditions": {"uid": "other"}})
    c.call("DELETE", "cm/one", {"preconditions": {"resourceVersion": version(made)}})
    c.call("DELETE", "cm/one", {"dryRun": ["All"]})
    c.call("POST", "cm", config_map("dry"), dryRun="All")
    c.call("GET", "cm")
    for method in "DELETE", "DELETE", "GET":
        c.call(method, "cm/one")
    c.call("PUT", "cm/one", config_map("one"))
    c.patch("merge", "cm/one", {})


@scenario
def refusals(c):
    c.call("POST", "cm", {**config_map("one", {"k": "v"}), "immutable": True})
    c.patch("merge", "cm/one", {"data": {"k": "w"}})
    for body in ("{", config_map("Bad_Name"), config_map(""), config_map("x", namespace="other"),
                 config_map("x", {"bad key": ""}), config_map("x", labels={"a": "b c"})):
        c.call("POST", "cm", body)
    c.call("POST", "cm", "a", "text/plain")
    c.call("POST", "cm/one", config_map("one"))
    c.call("PUT", "cm/one", config_map("two"))
    c.call("PATCH", "cm/one", {})
    for mode in "Strict", "Warn", "Ignore":
        c.call("POST", "cm", {**config_map(mode.lower()), "dat": {}}, fieldValidation=mode)
        c.patch("merge", "cm/one", {"dat": {"a": "b"}}, fieldValidation=mode)
    c.call("POST", "cm", config_map("x"), fieldManager="m" * 129)
    c.patch("merge", "cm/one", {}, force="true")
    c.call("GET", "cm", labelSelector="a in (")
    c.call("GET", "cm", fieldSelector="data.k=v")
    c.call("GET", "cm", **{"continue": "nonsense"})
    c.ns.name = "absent"
    c.call("POST", "cm", config_map("one"))
    c.call("GET", "cm")


@scenario
def lists(c):
    for name, labels in ("d", {"t": "x"}), ("b", {"t": "y"}), ("c", {}), ("a", {"t": "x"}):
        c.call("POST", "cm", config_map(name, labels=labels))
    for selector in "t=x", "t!=x", "t in (y,z)", "t notin (y)", "t", "!t":
        c.call("GET", "cm", labelSelector=selector)
    c.call("GET", "cm", fieldSelector="metadata.name!=a")
    first = c.call("GET", "cm", limit=3)
    c.call("GET", "cm", limit=3, **{"continue": first["metadata"]["continue"]})
    c.call("GET", "cm", resourceVersion=int(version(first)) + 10**9)
    c.call("DELETE", "cm", labelSelector="t=x")
    c.call("GET", "cm")


@scenario
def watches(c):
    since = version(c.call("POST", "cm", config_map("one", finalizers=[HOLD])))
    c.call("POST", "cm", config_map("two", labels={"t": "x"}))
    for change in {"labels": {"t": "x"}}, {"annotations": {"a": "b"}}, {"labels": None}:
        c.patch("merge", "cm/one", {"metadata": change})
    c.call("DELETE", "cm/one")
    c.patch("merge", "cm/one", {"metadata": {"finalizers": [HOLD, "example.com/late"]}})
    c.patch("merge", "cm/one", {"metadata": {"finalizers": None}})
    c.call("GET", "cm/one")
    c.patch("merge", "cm/two", {"data": {"k": "v"}})
    c.watch(7, resourceVersion=since)
    c.watch(5, resourceVersion=since, labelSelector="t=x")
    c.watch(1)


@scenario
def patches(c):
    c.call("POST", "cm", config_map("one", {"a": "1", "b": "2"}, finalizers=[HOLD]))
    c.patch("merge", "cm/one", {"data": {"a": None, "c": "3"}}, fieldManager="merger")
    c.patch("strategic", "cm/one", {"metadata": {"finalizers": ["example.com/more"]}})
    c.patch("strategic", "cm/one", {"metadata": {"$deleteFromPrimitiveList/finalizers": [HOLD]}})
    c.patch("strategic", "cm/one", {"data": {"$patch": "replace", "z": "9"}})
    for operation in ({"op": "copy", "from": "/data/z", "path": "/data/y"},
                      {"op": "move", "from": "/data/z", "path": "/data/x"},
                      {"op": "replace", "path": "/data/absent", "value": "1"},
                      {"op": "remove", "path": "/data/none"},
                      {"op": "test", "path": "/data/x", "value": "other"},
                      {"op": "remove", "path": "/metadata/finalizers/0"}):
        c.patch("json", "cm/one", [operation])
    c.patch("json", "cm/one", {})
    c.patch("merge", "cm/one", {"metadata": {"resourceVersion": "1"}})
    c.call("POST", "secrets", core("Secret", "one", stringData={"k": "v"}))
    c.patch("merge", "secrets/one", {"type": "example.com/other"})


@scenario
def strategic_lists(c):
    c.call("POST", "deploy", idle(container("a", env=env("A", "B"), args=["1"]), container("b")))
    for spec in ({"containers": [{"name": "a", "env": env("C"), "args": ["2"]}]},
                 {"containers": [{"name": "a", "env": [{"name": "A", "$patch": "delete"}]}]},
                 {"$setElementOrder/containers": [{"name": "b"}, {"name": "a"}]},
                 {"containers": [container("c", resources={"limits": {"cpu": 0.5}})]},
                 {"containers": [container("d"), {"$patch": "replace"}]}):
        c.patch("strategic", "deploy/web", pod_patch(**spec))
    c.patch("merge", "deploy/web", {"metadata": {"labels": {"a": "b"}}})
    c.patch("merge", "deploy/web", {"spec": {"selector": {"matchLabels": {"app": "other"}}}})


@scenario
def apply_shares_and_drops_fields(c):
    first = config_map("one", {"a": "1", "b": "2"}, labels={"l": "1"}, finalizers=[HOLD])
    c.apply("ann", first, dryRun="All")
    c.same_version(c.apply("ann", first), c.apply("ann", first))
    c.apply("bob", config_map("one", {"b": "2", "c": "3"}, finalizers=["example.com/bob"]))
    c.apply("ann", config_map("one", {"a": "1"}))
    c.apply("bob", config_map("one"))
    c.patch("apply", "cm/one", yaml.safe_dump(config_map("one", {"y": "m"})), fieldManager="ann")


@scenario
def apply_conflicts(c):
    c.apply("ann", config_map("one", {"a": "1", "b": "2"}))
    c.patch("merge", "cm/one", {"data": {"b": "edited", "c": "3"}}, fieldManager="editor")
    for data in {"a": "x"}, {"a": "x", "b": "x", "c": "x"}:
        conflict = c.apply("bob", config_map("one", data))
        c.note("wording", lines=sorted(conflict["message"].splitlines()))
    c.apply("bob", config_map("one", {"a": "x", "b": "x"}), force="true")
    c.patch("merge", "cm/one", {"data": {"a": None}})


@scenario
def apply_refusals(c):
    c.patch("apply", "cm/one", config_map("one"))
    for body in ("[", {"data": {}}, config_map("two"), config_map("one", uid="gone"),
                 config_map("one", {"bad key": ""}),
                 config_map("one", managedFields=[{"manager": "x"}])):
        c.patch("apply", "cm/one", body, fieldManager="ann")
    c.apply("ann", config_map("one", {"a": "1"}))
    c.apply("ann", config_map("one", resourceVersion="1"))
    c.patch("apply", "deploy/web/status", idle(container("a")), fieldManager="ann")


@scenario
def apply_keyed_lists(c):
    def sidecar(*containers):
        return {**idle(), **pod_patch(containers=list(containers))}

    ports = [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]
    hooks = {"preStop": {"exec": {"command": ["true"]}}}
    c.apply("ann", idle(container("a", env=env("A", "B"), ports=ports, lifecycle=hooks),
                        nodeSelector={"a": "b"}, hostIPC=False))
    c.apply("bob", sidecar({"name": "a", "env": env("C")}, container("b", args=["1"])))
    c.apply("bob", sidecar(container("a", image="knap.local/absent:2", ports=ports[1:])))
    c.apply("ann", idle(container("z"), container("a", env=env("D", "B", "A"), ports=ports[1:])))
    c.apply("ann", idle(container("a", env=env("A")), container("z", workingDir="/")))
    c.apply("bob", sidecar({"name": "z", "workingDir": ""}))
    c.patch("strategic", "deploy/web",
            pod_patch(containers=[container("z", image="knap.local/other:1")]))
    c.apply("ann", idle(container("a")))
    status = {**core("Deployment", "web"), "apiVersion": "apps/v1",
              "status": {"conditions": [{"type": "Checked", "status": "True"}]}}
    c.patch("apply", "deploy/web/status", status, fieldManager="checker")


@scenario
def apply_after_scaling(c):
    c.apply("ann", idle(container("a")))
    c.ns.patch("deploy", "web/scale", {"spec": {"replicas": 1}}, fieldManager="scaler")
    c.note("wording", message=c.apply("ann", idle(container("a")))["message"])
    c.apply("ann", idle(container("a")), force="true")


@scenario
def apply_after_client_side_apply(c):
    last = json.dumps(config_map("one", {"a": "1", "b": "2"}))
    c.call("POST", "cm", config_map("one", {"a": "1", "b": "2"}, annotations={LAST_APPLIED: last}),
           fieldManager="kubectl-client-side-apply")
    c.patch("merge", "cm/one", {"data": {"b": "edited"}})
    c.apply("other", config_map("one", {"a": "x"}))
    c.apply("kubectl", config_map("one", {"a": "x", "b": "x"}))
    c.apply("kubectl", config_map("one", {"a": "x"}, namespace=c.ns.name))


@scenario
def the_record_can_be_edited(c):
    [entry] = c.apply("ann", config_map("one", {"a": "1"}))["metadata"]["managedFields"]
    for record in [{**entry, "manager": "renamed"}], [{**entry, "operation": "Other"}], [{}]:
        c.patch("merge", "cm/one", {"metadata": {"managedFields": record}})
    c.call("POST", "cm", config_map("many", {"k": ""}), fieldManager="first")
    for number in range(12):
        c.patch("merge", "cm/many", {"data": {f"k{number}": ""}}, fieldManager=f"m{number:02}")


def cached_image(*names, **fields):
    """Of a kind whose status no controller writes."""
    return {**core("Image", "one"), "apiVersion": f"{GROUP}/v1alpha1",
            "spec": {"imagePullSecrets": [{"name": name} for name in names], "image": "one"},
            **fields}


@scenario
def custom_kinds(c):
    target = "images/one"
    c.call("POST", "images", cached_image("a.example", status={"observedGeneration": 7}))
    c.call("PUT", target, cached_image("b.example"))
    c.patch("strategic", target, {})
    c.patch("merge", target, {"metadata": {"labels": {"a": "b"}}})
    for where in target, f"{target}/status":
        edit = {"spec": {"image": where[-3:]}, "status": {"observedGeneration": 1}}
        c.note("status", status=c.patch("merge", where, edit, fieldManager="editor").get("status"))
    c.apply("ann", cached_image("b.example"))
    c.apply("ann", cached_image("b.example"), force="true")
    c.apply("bob", cached_image("b.example", "c.example"))
    c.patch("apply", f"{target}/status", cached_image(status={"observedGeneration": 2}),
            fieldManager="ann")
    c.call("DELETE", target)


def define_images(api):
    def struct(**properties):
        return {"type": "object", "properties": properties}

    text = {"type": "string"}
    secrets = {"type": "array", "items": struct(name=text)}
    schema = struct(spec=struct(imagePullSecrets=secrets, image=text),
                    status=struct(observedGeneration={"type": "integer"}))
    api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
        "metadata": {"name": f"images.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced",
                 "names": {"kind": "Image", "plural": "images"},
                 "versions": [{"name": "v1alpha1", "served": True, "storage": True,
                               "subresources": {"status": {}},
                               "schema": {"openAPIV3Schema": schema}}]}})
    until(lambda: GROUP in api.raw("GET", "/apis").text
          and "images" in api.raw("GET", f"/apis/{GROUP}/v1alpha1").text)


def lines(path, value):
    if not value or not isinstance(value, (dict, list)):
        return [f"{path} = {json.dumps(value)}"]
    members = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
    return [line for key, member in members for line in lines(f"{path} {key}", member)]


def transcript(api, play):
    client = Client(api, "parity-" + play.__name__.replace("_", "-"))
    play(client)
    return [line for number, (what, facts) in enumerate(client.notes, 1)
            for line in lines(f"{number}. {what}:", facts)]


def test_knap_answers_as_kubernetes_does(own_knap):
    """One test, so that kube-apiserver starts once however the tests are spread."""
    knap, differences = own_knap(), []
    with kube_apiserver() as kubernetes:
        define_images(kubernetes)
        for play in SCENARIOS:
            differences += difflib.unified_diff(
                transcript(kubernetes, play), transcript(knap.api, play),
                f"{play.__name__} on Kubernetes", "on knap", lineterm="", n=0)
    assert not differences, "\n".join(differences)
