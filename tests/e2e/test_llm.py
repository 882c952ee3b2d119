"""Routing by model, API keys and affinity, from the annotations of Services to real pods."""
import json
from pathlib import Path

import pytest

from harness.api import ApiError
from harness.host import until
from harness.namespace import condition, service

EXAMPLES = Path(__file__).parents[2] / "examples/llm"
CHAT = "/v1/chat/completions"

pytestmark = pytest.mark.both_modes


def annotated(obj, **annotations):
    obj["metadata"]["annotations"] = {f"knap.dev/{key.replace('_', '-')}": value
                                      for key, value in annotations.items()}
    return obj


def mapping(host, target, **annotations):
    ref = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": target}
    return annotated({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
                      "metadata": {"name": host}, "spec": {"ref": ref}}, **annotations)


def refusal(response):
    return response.status, response.headers["Knap-Reason"]


def test_one_host_serves_the_models_of_its_namespace(knap, ns):
    host, key = f"llm.{ns.name}.example", {"Authorization": "Bearer sk-1"}

    def chat(model, text="hi", headers=key):
        body = json.dumps({"messages": [{"role": "user", "content": text}], "model": model})
        return knap.request(host, CHAT, "POST", body, headers)

    for name in "big", "small":
        model = annotated(service(name, env={"TARGET": name}), models=f"org/{name}, {name}")
        model["metadata"]["labels"] = {"networking.knative.dev/visibility": "cluster-local"}
        ns.create(model)
    ns.create(mapping(host, "small", route_by_model="true", api_key_secret="keys"))
    elsewhere = knap.namespace()
    elsewhere.create(annotated(service("foreign"), models="foreign"))
    for where, name in (ns, "big"), (ns, "small"), (elsewhere, "foreign"):
        where.wait("ksvc", name)

    waiting = ns.wait("domainmappings", host, "False", reason="ApiKeysMissing")
    assert "The Secret keys" in condition(waiting)["message"]
    assert refusal(chat("big")) == (503, "ApiKeysMissing")
    ns.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"},
               "stringData": {"alice": "sk-1"}})
    ns.wait("domainmappings", host)

    assert refusal(chat("big", headers={})) == (401, "ApiKeyRequired")
    assert refusal(knap.request(host, "/v1/models")) == (401, "ApiKeyRequired")
    assert refusal(chat("foreign")) == (404, "UnknownModel")
    elsewhere.delete("namespaces", elsewhere.name)
    listed = json.loads(knap.request(host, "/v1/models", headers=key).text)["data"]
    assert sorted((m["id"], m["owned_by"]) for m in listed) == [
        ("big", "big"), ("org/big", "big"), ("org/small", "small"), ("small", "small")]

    assert chat("org/big").text == "Hello big!\n"
    assert chat("small").text == "Hello small!\n"
    assert chat("big", "x" * 3_000_000).text == "Hello big!\n"
    assert knap.request(host, "/count", headers=key).text == "1\n"

    ns.patch("ksvc", "small", annotated({"metadata": {}}, api_key_secret="other"))
    until(lambda: chat("small").status == 503, "the Service's own key to count")
    assert chat("big").status == 200


def test_a_key_counts_while_other_changes_are_held_up(knap, ns):
    host = f"held.{ns.name}.example"
    named = service("app")
    named["spec"]["template"]["metadata"]["name"] = "app-first"
    ns.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"},
               "stringData": {"alice": "sk-1"}})
    ns.create(named)
    ns.create(mapping(host, "app"))
    ns.wait("domainmappings", host)
    ns.wait("ksvc", "app")

    ns.patch("domainmappings", host, mapping(host, "absent", api_key_secret="keys"))
    until(lambda: knap.request(host).status == 401, "the mapping's key to count")

    lost = {"traffic": [{"revisionName": "absent", "percent": 100}]}
    ns.patch("ksvc", "app", annotated({"metadata": {}, "spec": lost}, api_key_secret="keys"))
    until(lambda: ns.request("app").status == 401, "the Service's key to count")
    assert ns.request("app", headers={"X-Api-Key": "sk-1"}).status == 200

    for name, target in ("app-second", "a"), ("app-first", "b"):
        template = service("app", env={"TARGET": target})["spec"]["template"]
        template["metadata"]["name"] = name
        ns.patch("ksvc", "app", {"spec": {"template": template}})
    ns.wait("ksvc", "app", "False", "RoutesReady", "RevisionNameTaken")
    ns.patch("ksvc", "app", annotated({"metadata": {}}, api_key_secret="other"))
    until(lambda: ns.request("app").status == 503, "the other Secret to count")


def test_a_cookie_and_a_header_keep_a_client_at_its_pod(ns):
    ns.create(annotated(service("app", scaling={"min-scale": 2}),
                        affinity_cookie="pod", affinity_header="X-User"))
    ns.wait("ksvc", "app")
    cookies = {}

    def meet_both_pods():
        for user in range(20):
            response = ns.request("app", headers={"X-User": str(user)})
            cookies[response.headers["X-Pod"]] = response.headers["Set-Cookie"].split(";")[0], user
        return len(cookies) == 2
    until(meet_both_pods, "two pods")
    meet_both_pods()
    for pod, (cookie, user) in cookies.items():
        response = ns.request("app", headers={"Cookie": cookie})
        assert (response.headers["X-Pod"], response.headers["Set-Cookie"]) == (pod, None)
        assert ns.request("app", headers={"X-User": str(user)}).headers["X-Pod"] == pod


def test_an_annotation_that_would_do_nothing_is_pointed_out(ns):
    misplaced = service("app")
    misplaced["spec"]["template"]["metadata"]["annotations"] = {"knap.dev/api-key-secret": "keys"}
    for obj, words in [
        (misplaced, "of the Service or Route to work"),
        (annotated(service("app"), api_key_secret=""), "api-key-secret"),
        (annotated(service("app"), models="a b"), "joined by commas"),
        (annotated(service("app"), models=" , "), "at least one"),
        (annotated(service("app"), route_by_model="maybe"), "route-by-model"),
        (annotated(service("app"), affinity_header="Content-Type"), "of the app's own"),
        (annotated(service("app"), affinity_cookie="a; Domain=b"), "letters, digits"),
        (mapping("a.example", "app", models="m"), "that spec.ref names"),
    ]:
        with pytest.raises(ApiError, match=words):
            ns.create(obj, dryRun="All")
    answer = ns.knap.api.raw("POST", ns.path("ksvc"), annotated(service("app"), api_key="keys"),
                             dryRun="All")
    assert "did you mean knap.dev/api-key-secret" in answer.headers["Warning"]


def test_the_examples_are_accepted(own_knap):
    knap = own_knap()
    knap.configure("features", {"kubernetes.podspec-volumes-hostpath": "enabled"})
    result = knap.kubectl("apply", "--dry-run=server", "-f", str(EXAMPLES))
    assert result.stdout.count("created") == 5 and not result.stderr
