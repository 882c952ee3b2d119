"""Splits, tags and rollouts, as callers see them."""
import collections
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.host import until
from harness.namespace import QUICK, condition, service

pytestmark = pytest.mark.both_modes


def set_traffic(ns, *targets, status="True"):
    ns.patch("ksvc", "app", {"spec": {"traffic": targets}})
    return ns.wait("ksvc", "app", status)


def greeted(ns, where="app"):
    response = ns.request(where)
    assert response.status == 200, response.text
    return response.text.split()[1].rstrip("!")


@contextlib.contextmanager
def steady_caller(ns):
    """Calls the app throughout the block, and fails if any call does. Yields what it has seen."""
    seen, done = collections.Counter(), threading.Event()

    def call():
        while not done.wait(0.005):
            seen[greeted(ns)] += 1

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(call)
        try:
            yield seen
        finally:
            done.set()
            caller.result()


def test_blue_green_and_back_without_a_failed_request(ns):
    blue, green = {"revisionName": "app-00001"}, {"revisionName": "app-00002", "tag": "next"}
    ns.deploy("app", env={"TARGET": "blue"})
    with steady_caller(ns) as seen:
        staged = ns.deploy("app", env={"TARGET": "green"},
                           traffic=[{**blue, "percent": 100}, green])
        assert greeted(ns, staged["status"]["traffic"][1]["url"]) == "green"
        assert "green" not in seen

        set_traffic(ns, {**blue, "percent": 80}, {**green, "percent": 20})
        counts = collections.Counter(greeted(ns) for _ in range(400))
        assert 30 < counts["green"] < 140, counts

        set_traffic(ns, {**green, "percent": 100})
        assert {greeted(ns) for _ in range(20)} == {"green"}
        set_traffic(ns, {**blue, "percent": 100})
        assert {greeted(ns) for _ in range(20)} == {"blue"}
        assert ns.request(f"http://next-{ns.host('app')}").status == 404


def test_a_bad_change_leaves_the_urls_working(ns):
    latest = {"latestRevision": True, "percent": 100, "tag": "live"}
    url = ns.deploy("app", env={"TARGET": "old"}, traffic=[latest])["status"]["traffic"][0]["url"]
    with steady_caller(ns):
        missing = set_traffic(ns, {"revisionName": "app-1", "percent": 100}, status="False")
        assert "These exist: app-00001" in condition(missing)["message"]
        assert greeted(ns, url) == "old"

        too_long = set_traffic(ns, {**latest, "tag": "t" * 60}, status="False")
        assert "63 characters" in condition(too_long)["message"]
        assert greeted(ns, url) == "old"

        crashing = service("app", env={"EXIT_CODE": 1}, traffic=[latest])
        ns.patch("ksvc", "app", {"spec": crashing["spec"]})
        ns.wait("ksvc", "app", "False", reason="RevisionFailed")
        assert greeted(ns, url) == "old"


def test_a_gradual_rollout(ns):
    ns.deploy("app", env={"TARGET": "old"})
    ns.patch("ksvc", "app",
             {"metadata": {"annotations": {"serving.knative.dev/rollout-duration": "4s"}}})
    shares = []
    with steady_caller(ns) as seen, ns.watch("rt") as events:
        ns.patch("ksvc", "app", {"spec": service("app", env={"TARGET": "new"})["spec"]})
        for event in events:
            newest = event["object"]["status"]["traffic"][-1]
            if newest["revisionName"] == "app-00002":
                shares.append(newest["percent"])
            if shares and condition(event["object"])["status"] == "True":
                break
        until(lambda: seen["new"], "an answer from the new revision")
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (1, 100)
    assert greeted(ns) == "new"


def test_old_revisions_are_collected_under_load(own_knap):
    knap = own_knap()
    knap.configure("gc", {"min-non-active-revisions": "0", "max-non-active-revisions": "0"})
    ns = knap.namespace()
    limits = {"containerConcurrency": 1, "scaling": {**QUICK, "max-scale": 1}}
    ns.deploy("app", env={"TARGET": 1}, **limits)
    with contextlib.closing(knap.connect()) as waiting:
        with ns.hold("app"):
            waiting.request("GET", "/", headers={"Host": ns.host("app")})
            for target in 2, 3:
                ns.deploy("app", env={"TARGET": target}, **limits)
        assert waiting.getresponse().read() == b"Hello 1!\n"
    with steady_caller(ns):
        until(lambda: len(ns.list("rev")) == 1, "one revision")
    assert greeted(ns) == "3"


def test_a_route_splits_over_configurations_without_a_service(ns):
    for name in "blue", "green":
        ns.create({**service(name, env={"TARGET": name}), "kind": "Configuration"})
    traffic = [{"configurationName": "blue", "percent": 100},
               {"configurationName": "green", "percent": 0, "tag": "next"}]
    ns.create({"apiVersion": "serving.knative.dev/v1", "kind": "Route",
               "metadata": {"name": "site"}, "spec": {"traffic": traffic}})
    ns.wait("rt", "site")
    assert ns.request("site").text == "Hello blue!\n"
    assert ns.request("next-site").text == "Hello green!\n"

    ns.patch("cfg", "blue", {"spec": service("blue", env={"TARGET": "navy"})["spec"]})
    until(lambda: ns.request("site").text == "Hello navy!\n")
