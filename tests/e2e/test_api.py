"""The Kubernetes API, over its wire."""
import json

import pytest

from harness.api import ApiError
from harness.host import until
from harness.namespace import service

TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io, application/json"}


def config_map(name, data=None, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata},
            "data": data or {}}


def owned_by(owner, name, **metadata):
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner["metadata"]["name"],
                 "uid": owner["metadata"]["uid"], "blockOwnerDeletion": True}
    return config_map(name, ownerReferences=[reference], **metadata)


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def refusal(call, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        call(*args, **kwargs)
    return caught.value


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic {}", "Bearer {}x"])
def test_only_the_token_is_let_in(knap, authorization):
    headers = {"Authorization": authorization.format(knap.api.token)}
    for path in "/api/v1/secrets", "/apis", "/knap/v1/images":
        assert refusal(knap.api.call, "GET", path, None, headers).code == 401
    assert knap.api.raw("GET", "/readyz", None, headers).text == "ok"


def test_create_get_update_delete(ns):
    made = ns.create(config_map("one", {"k": "v"}))
    assert made["metadata"]["uid"] and made["metadata"]["creationTimestamp"]
    assert ns.get("configmaps", "one") == made
    assert refusal(ns.create, config_map("one")).status["reason"] == "AlreadyExists"
    assert ns.replace(made) == made, "a write that changes nothing keeps its version"

    changed = ns.replace({**made, "data": {"k": "w"}})
    assert changed["data"] == {"k": "w"}
    assert refusal(ns.replace, {**made, "data": {"k": "stale"}}).status["reason"] == "Conflict"
    assert refusal(ns.delete, "configmaps", "one", preconditions={"uid": "other"}).code == 409

    assert ns.delete("configmaps", "one")["status"] == "Success"
    assert refusal(ns.delete, "configmaps", "one").message == 'configmaps "one" not found'


def test_generated_names_and_dry_runs(ns):
    name = ns.create(config_map("", generateName="some-"))["metadata"]["name"]
    assert name.startswith("some-") and len(name) == len("some-") + 5
    assert ns.create(config_map("dry"), dryRun="All")["metadata"]["name"] == "dry"
    assert ns.patch("configmaps", name, {"data": {"a": "b"}}, dryRun="All")["data"] == {"a": "b"}
    ns.delete("configmaps", name, dryRun=["All"])
    assert [(c["metadata"]["name"], c.get("data", {})) for c in ns.list("cm")] == [(name, {})]


@pytest.mark.parametrize("content_type, patch", [
    ("application/merge-patch+json", {"data": {"a": None, "c": "3"}}),
    ("application/strategic-merge-patch+json", {"data": {"a": None, "c": "3"}}),
    ("application/json-patch+json", [{"op": "remove", "path": "/data/a"},
                                     {"op": "add", "path": "/data/c", "value": "3"}]),
])
def test_patches(ns, content_type, patch):
    ns.create(config_map("one", {"a": "1", "b": "2"}))
    assert ns.patch("configmaps", "one", patch, content_type)["data"] == {"b": "2", "c": "3"}


def test_status_is_a_subresource(ns):
    path = ns.path("images", "one")
    made = ns.create({"apiVersion": "caching.internal.knative.dev/v1alpha1",
                      "kind": "Image", "metadata": {"name": "one"}, "spec": {"image": "one"},
                      "status": {"observedGeneration": 7}})
    assert not made.get("status")
    edit = {"spec": {**made["spec"], "image": "two"}, "status": {"observedGeneration": 1}}
    after = ns.knap.api.call("PUT", path + "/status", {**made, **edit})
    assert (after["spec"], after["status"]) == (made["spec"], edit["status"])
    after = ns.replace({**after, "spec": edit["spec"], "status": {}})
    assert (after["spec"], after["status"]) == (edit["spec"], edit["status"])
    assert after["metadata"]["generation"] == 2


@pytest.mark.parametrize("method, suffix, body, content_type, code, says", [
    ("POST", "", "{", None, 400, "line 1"),
    ("POST", "", "[]", None, 400, "must be an object"),
    ("POST", "", '{"metadata": 5}', None, 400, "metadata"),
    ("POST", "", "a", "text/plain", 415, "text/plain"),
    ("POST", "", {**config_map("x"), "kind": "Secret"}, None, 400, "Secret"),
    ("POST", "", config_map("x", namespace="other"), None, 400, "other"),
    ("POST", "", config_map("Bad_Name"), None, 422, "metadata.name"),
    ("POST", "", config_map("x", {"k": "v" * 4_000_000}), None, 413, "larger"),
    ("POST", "?dryRun=yes", config_map("x"), None, 400, "dryRun"),
    ("POST", "?fieldValidation=Strict", {**config_map("x"), "dat": {}}, None, 400, '"dat"'),
    ("POST", "/one", config_map("one"), None, 405, "POST"),
    ("PUT", "/one", config_map("two"), None, 400, "two"),
    ("PUT", "/absent", config_map("absent"), None, 404, "absent"),
    ("PATCH", "/one", {}, "application/json", 415, "merge-patch"),
    ("PATCH", "/one", '"text"', "application/merge-patch+json", 400, "maps"),
    ("DELETE", "/one", {"propagationPolicy": "Soon"}, None, 400, "Soon"),
    ("GET", "?labelSelector=a+in+(", None, None, 400, ""),
    ("GET", "?fieldSelector=data.k%3Dv", None, None, 400, "data.k"),
    ("GET", "?limit=many", None, None, 400, "limit"),
    ("GET", "?continue=nonsense", None, None, 400, "continue"),
    ("GET", "?watch=1&resourceVersion=x", None, None, 400, "resourceVersion"),
    ("GET", "/%zz", None, None, 400, "escape"),
    ("GET", "/one/status", None, None, 404, "could not find"),
], ids=lambda value: str(value)[:20])
def test_bad_requests_get_a_status_and_change_nothing(ns, method, suffix, body, content_type,
                                                      code, says):
    before = [ns.create(config_map("one"))]
    headers = {"Content-Type": content_type or "application/json"}
    error = refusal(ns.knap.api.call, method, ns.path("cm") + suffix, body, headers)
    assert (error.status["kind"], error.code) == ("Status", code)
    assert says in error.message
    assert ns.list("configmaps") == before


def test_unknown_fields_are_dropped_with_a_warning(ns):
    response = ns.knap.api.raw("POST", ns.path("cm"), {**config_map("x"), "a\r\nB: c": 1})
    assert response.status == 201 and "B" not in response.headers
    assert response.headers["Warning"].startswith('299 - "unknown field \\"a')
    assert set(json.loads(response.body)) <= {"apiVersion", "kind", "metadata", "data"}


def test_selectors_and_pages(ns):
    for name, labels in ("a", {"t": "x"}), ("b", {"t": "y"}), ("c", {}), ("d", {"t": "x"}):
        ns.create(config_map(name, labels=labels))
    for selector, wanted in {"t=x": "ad", "t!=x": "bc", "t in (y,z)": "b", "!t": "c"}.items():
        assert names(ns.list("configmaps", selector)) == list(wanted), selector

    def page(**query):
        return ns.knap.api.call("GET", ns.path("cm"), **query)

    assert names(page(fieldSelector="metadata.name!=a")["items"]) == list("bcd")
    first = page(limit=3)
    last = page(limit=3, **{"continue": first["metadata"]["continue"]})
    assert (names(first["items"]), names(last["items"])) == (list("abc"), ["d"])
    assert "continue" not in last["metadata"]

    ns.knap.api.call("DELETE", ns.path("cm"), labelSelector="t=x")
    assert names(ns.list("configmaps")) == list("bc")


def test_tables(ns):
    ns.create(config_map("one", {"a": "1", "b": "2"}))
    for path in ns.path("cm"), ns.path("cm", "one"):
        table = ns.knap.api.call("GET", path, None, TABLE)
        assert [c["name"] for c in table["columnDefinitions"]] == ["Name", "Data", "Age"]
        [row] = table["rows"]
        assert row["cells"][:2] == ["one", 2] and "data" not in row["object"]
    table = ns.knap.api.call("GET", ns.path("cm"), None, TABLE, includeObject="Object")
    assert table["rows"][0]["object"]["data"] == {"a": "1", "b": "2"}


def test_a_watch_replays_then_follows_and_sees_the_selector_crossed(ns):
    since = ns.create(config_map("one"))["metadata"]["resourceVersion"]
    ns.patch("cm", "one", {"metadata": {"labels": {"t": "x"}}})
    with ns.watch("cm", resourceVersion=since, labelSelector="t=x") as events:
        assert next(events)["type"] == "ADDED"
        changed = ns.patch("cm", "one", {"data": {"k": "v"}})
        assert next(events) == {"type": "MODIFIED", "object": changed}
        ns.patch("cm", "one", {"metadata": {"labels": None}})
        assert next(events)["type"] == "DELETED"


def test_a_streaming_list_marks_its_end_and_times_out(ns):
    ns.create(config_map("one"))
    with ns.watch("cm", sendInitialEvents="true", resourceVersionMatch="NotOlderThan",
                  allowWatchBookmarks="true", timeoutSeconds=1) as events:
        added, mark, *rest = events
    assert (added["type"], mark["type"]) == ("ADDED", "BOOKMARK")
    assert mark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
    assert [event["type"] for event in rest] == ["BOOKMARK"]


def test_a_watch_from_before_a_restart_is_told_to_list_again(own_knap):
    ns = own_knap().namespace()
    since = ns.create(config_map("one"))["metadata"]["resourceVersion"]
    ns.patch("cm", "one", {"data": {"k": "v"}})
    token = ns.knap.api.token
    ns.knap.restart()
    assert ns.knap.api.token == token
    with ns.watch("cm", resourceVersion=since) as events:
        [event] = events
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


def test_finalizers_hold_an_object(ns):
    ns.create(config_map("one", finalizers=["example.com/hold"]))
    assert ns.delete("cm", "one")["metadata"]["deletionTimestamp"]
    assert ns.get("cm", "one")
    ns.patch("cm", "one", {"metadata": {"finalizers": None}})
    assert ns.get("cm", "one") is None


def test_dependents_go_with_their_owner(ns):
    owner = ns.create(config_map("owner"))
    ns.create(owned_by(ns.create(owned_by(owner, "child")), "grandchild"))
    ns.delete("cm", "owner")
    until(lambda: not ns.list("cm"))


def test_foreground_deletion_waits_for_dependents(ns):
    ns.create(owned_by(ns.create(config_map("owner")), "child", finalizers=["example.com/hold"]))
    ns.delete("cm", "owner", propagationPolicy="Foreground")
    until(lambda: ns.get("cm", "child")["metadata"].get("deletionTimestamp"))
    assert ns.get("cm", "owner")
    ns.patch("cm", "child", {"metadata": {"finalizers": None}})
    until(lambda: not ns.list("cm"))


def test_orphans_stay(ns):
    ns.create(owned_by(ns.create(config_map("owner")), "child"))
    ns.delete("cm", "owner", propagationPolicy="Orphan")
    until(lambda: not ns.get("cm", "owner"))
    assert not ns.get("cm", "child")["metadata"].get("ownerReferences")


def test_a_deleted_namespace_is_emptied(knap):
    ns = knap.namespace()
    ns.deploy("hello")
    ns.delete("namespaces", ns.name)
    until(lambda: not ns.get("namespaces", ns.name))
    assert [kind for kind in ("ksvc", "rev", "kingress", "pods") if ns.list(kind)] == []
    assert ns.name in refusal(ns.create, service("hello")).message
    until(lambda: ns.request("hello").status == 404)
