"""The console, in a real browser. With KNAP_SCREENSHOTS=FOLDER the tests save what they see."""
import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from harness.browser import chromium
from harness.devices import cleared_namespace, deploy, knap_with_cards
from harness.flows import Subscribers, manifest, ready, reference, send, to
from harness.host import until
from harness.namespace import service
from test_access import account, binding, holding, rbac, refusal, rule, token_of

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
ENDPOINTS = "/knap/v1/console"


@pytest.fixture(scope="module")
def knap():
    with knap_with_cards(1) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as one:
        yield one


@pytest.fixture
def page(browser, knap):
    browser.look()
    browser.open(knap.cli("console").stdout.strip())
    yield browser
    assert not browser.texts("main img, main b")
    assert not browser.script_errors()
    browser.open("about:blank")


def look_everywhere(page, name):
    for width, dark in (375, True), (375, False), (1200, True), (1200, False):
        page.look(width, dark)
        until(lambda: not page.overflows(), "it to fit")
        page.picture(f"{name}-{width}-{'dark' if dark else 'light'}")


def link_of(ns, headers=None):
    link = urlsplit(ns.knap.api.call("POST", "/knap/v1/console-links", None, headers)["path"])
    return link.path, holding(ns, link.fragment.removeprefix("token=")).knap.api


def test_an_empty_console_says_what_to_do(page):
    page.wait("main", "No Services yet", "knap deploy")
    assert "token" not in page.driver.current_url
    look_everywhere(page, "empty")
    page.go("#/devices")
    page.wait("td", "free")
    page.go("#/events")
    page.wait("main", "No Brokers or sources yet")
    page.driver.refresh()
    page.wait("main", "No Brokers or sources yet")
    own = page.driver.execute_script("return performance.getEntriesByType('resource')"
                                     ".map(entry => entry.name.startsWith(location.origin))")
    assert own and all(own)


def test_the_list_follows_services_and_their_load(page, ns):
    ns.deploy("hello", scaling={"min-scale": 2})
    ns.create(service("broken", env={"EXIT_CODE": 3, "EXIT_MESSAGE": MARKUP}))
    page.wait("tbody tr:first-child", "broken", "Failed")
    page.wait("tbody tr", "hello", "Running", ns.host("hello"))

    def measured():
        assert ns.request("hello", "/?sleep=20").status == 200
        rate, median, _, pods = page.texts("tbody tr:nth-child(2) .number")
        assert rate not in ("0", "–") and median.endswith("s") and pods == "2"
        return True
    until(measured, "the rate and the latency")
    look_everywhere(page, "services")

    page.click("tbody tr:first-child a")
    why = json.loads(ns.cli("why", "broken", "-o", "json", check=False).stdout)
    page.wait(".why", "Cause:", MARKUP, why["fix"])
    page.wait(".log", MARKUP)
    look_everywhere(page, "broken")
    ns.delete("ksvc", "broken")
    page.wait("#notice", "no Service broken")
    page.go("#/services")
    page.wait(".bar", "1 Service,")


def test_a_service_of_the_hpa_class_shows_its_pods(page, ns):
    ns.deploy("steady", scaling={"class": "hpa.autoscaling.knative.dev", "metric": "cpu"},
              container={"resources": {"requests": {"cpu": "100m"}}})
    page.wait("tbody tr", "steady", "Running")


def test_traffic_is_split_and_rolled_back(page, ns):
    def routed():
        targets = ns.wait("ksvc", "app")["status"]["traffic"]
        return [(t["revisionName"][-1], t["percent"], t.get("tag")) for t in targets]

    ns.deploy("app", env={"TARGET": "one"})
    ns.deploy("app", env={"TARGET": "two"},
              traffic=[{"latestRevision": True, "percent": 100, "tag": "new"}])
    page.go(f"#/services/{ns.name}/app")
    page.type("[aria-label='Percent for @latest']", "100")
    page.click("button.primary")
    page.wait("button.primary:disabled")
    page.type("[aria-label='Percent for app-00001']", "30")
    page.wait("[role=status]", "130%")
    page.type("[aria-label='Percent for @latest']", "70")
    page.click("button.primary")
    page.wait("tr", "app-00001", "30%")
    assert routed() == [("2", 70, "new"), ("1", 30, None)]

    page.click("[aria-label='All traffic to app-00001']")
    page.driver.switch_to.alert.accept()
    page.wait("tr", "app-00001", "100%")
    assert routed() == [("2", 0, "new"), ("1", 100, None)]
    assert "one" in ns.request("app").text

    page.type("[aria-label='Percent for app-00001']", "50")
    page.type("[aria-label='Percent for @latest']", "50")
    ns.patch("ksvc", "app", {"spec": {"traffic": [{"revisionName": "app-00002", "percent": 100}]}})
    page.click("button.primary")
    page.wait("[role=status]", "changed meanwhile")
    assert routed() == [("2", 100, None)]


def test_a_burst_shows_in_the_chart_the_waterfall_and_the_logs(page, ns):
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("burst", scaling={"initial-scale": 0, "max-scale": 4}, containerConcurrency=1)
    page.go(f"#/services/{ns.name}/burst")
    page.wait("main", "Asleep", "No recent cold start")
    with contextlib.ExitStack() as held:
        for _ in range(3):
            held.enter_context(ns.hold("burst"))
        for mark in "demand", "pods", "cold", "panic":
            page.wait(f".chart .{mark}")
        assert len(page.wait(".waterfall .phase")) >= 3
    ns.sh("burst", f"echo '{MARKUP}' > /proc/$PPID/fd/1")
    assert "".join(page.wait(".log", MARKUP)).count("bold") == 1
    look_everywhere(page, "service")


def test_the_holder_of_a_device_and_those_who_wait(page, knap):
    with cleared_namespace(knap) as ns, ThreadPoolExecutor(1) as pool:
        knap.configure("autoscaler", {"least-stay": "0s"})
        for name in "llama", "whisper":
            deploy(ns, name)
        page.go("#/devices")
        with ns.hold("llama"):
            answer = pool.submit(ns.request, "whisper")
            page.wait("td:nth-child(2)", "llama-00001")
            page.wait("td:nth-child(3)", "whisper-00001")
            page.wait("td:nth-child(1)", "nvidia.com/gpu=0", "80GB")
            look_everywhere(page, "devices")
        assert answer.result().status == 200
        page.wait("td:nth-child(2)", "whisper-00001")


def test_the_flow_of_events_with_backlog_and_failures(page, knap, ns):
    with Subscribers() as sinks:
        broker = ready(ns, "Broker", "orders")
        ns.deploy("billing")
        ready(ns, "PingSource", "nightly", schedule="0 0 29 2 *", sink=to("Broker", "orders"))
        ready(ns, "Channel", "audit")
        ready(ns, "Subscription", "archive", channel=reference("Channel", "audit"),
              subscriber=sinks.at("archive"))
        ready(ns, "Trigger", "to-billing", broker="orders", subscriber=to("Service", "billing"))
        ready(ns, "Trigger", "to-audit", broker="orders", subscriber=to("Channel", "audit"))
        ready(ns, "Trigger", "to-mail", broker="orders", delivery={"retry": 0},
              subscriber=sinks.at("mail", lambda got: (400, {}, MARKUP.encode())))
        ns.create(manifest("Trigger", "to-nowhere", broker="orders", subscriber=to("Service", "x")))
        ns.wait("triggers", "to-nowhere", type="BrokerReady")
        for _ in range(3):
            assert send(knap, broker).status == 202
        page.go("#/events")
        page.wait(".node", "orders", "3 accepted")
        page.wait(".node", "archive", "3 delivered")
        page.wait(".node.troubled", "to-mail", "3 failed")
        page.wait(".node.troubled", "to-nowhere", "3 waiting")
        page.wait("tr", "to-mail", "400")
        assert len(page.texts(".graph .tip")) == 10
        look_everywhere(page, "events")
        page.type("[type=search]", "billing")
        until(lambda: page.texts(".node .name") == ["nightly", "orders", "to-billing", "billing"],
              "only the way to billing")


@pytest.mark.long
def test_more_services_than_fit_a_page(browser, own_knap):
    count = 1000 if os.environ.get("KNAP_LONG") else 60
    names = [f"many-{number}" for number in range(count)]
    ns = own_knap().namespace()
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    for first in range(0, count, 100):
        ns.cli("apply", "-f", "-", input="\n".join(
            json.dumps(service(name, scaling={"initial-scale": 0}))
            for name in names[first:first + 100]))
    browser.open(ns.knap.cli("console").stdout.strip())
    browser.wait(".bar", f"{count:,} Services")
    assert len(browser.texts("tbody tr")) == 50
    look_everywhere(browser, "many")
    browser.type("[type=search]", names[-1])
    until(lambda: browser.texts("tbody td:first-child") == names[-1:], "one row")
    browser.open("about:blank")


def test_a_link_opens_the_console_and_no_more(own_knap):
    ns = own_knap().namespace()
    path, link = link_of(ns)
    nobody = holding(ns, "").knap.api
    assert "default-src 'self'" in nobody.raw("GET", path).headers["Content-Security-Policy"]
    for closed in "/knap/console/", "/knap/console/guess/app.js", f"{ENDPOINTS}/services":
        assert nobody.raw("GET", closed).status == 401
    key = holding(ns, path.split("/")[3]).knap.api
    assert key.raw("GET", f"{ENDPOINTS}/services").status == 401

    assert link.call("GET", f"{ENDPOINTS}/services")["services"] == []
    for method, closed in [("GET", ns.path("secrets")), ("POST", ns.path("ksvc")),
                           ("POST", "/knap/v1/token"), ("POST", "/knap/v1/console-links"),
                           ("GET", ns.path("pods", "x/exec")), ("GET", "/knap/v1/images")]:
        assert link.raw(method, closed).status == 403, closed
    ns.knap.cli("token", "rotate")
    assert link.raw("GET", f"{ENDPOINTS}/services").status == 401


def test_a_link_has_its_makers_rights(own_knap):
    ns = own_knap().namespace()
    ns.deploy("app")
    ns.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer"}})
    viewer = holding(ns, token_of(ns, "viewer"))
    assert refusal(link_of, viewer).code == 403
    ns.create(rbac("ClusterRole", "console", rules=[
        {"verbs": ["post"], "nonResourceURLs": ["/knap/v1/console-links"]},
        rule("get list", "services", "serving.knative.dev")]))
    grant = binding("console", "ClusterRole/console", "ServiceAccount/viewer", "ClusterRoleBinding")
    grant["subjects"][0]["namespace"] = ns.name
    ns.create(grant)
    _, link = link_of(viewer)

    seen = link.call("GET", f"{ENDPOINTS}/services/{ns.name}/app")
    assert seen["why"]["state"] == "ready" and not seen["containers"] and not seen["revisions"]
    change = {"from": seen["traffic"], "to": [{"revisionName": "app-00001", "percent": 100}]}
    assert link.raw("PUT", f"{ENDPOINTS}/services/{ns.name}/app/traffic", change).status == 403
    for closed in "load", "devices", "flow":
        assert link.raw("GET", f"{ENDPOINTS}/{closed}").status == 403
    assert link.raw("GET", ns.path("pods", "-/log")).status == 403

    deputy = account(ns, "deputy", rule("impersonate", "serviceaccounts"))
    _, borrowed = link_of(deputy, {"Impersonate-User": f"system:serviceaccount:{ns.name}:viewer"})
    assert borrowed.raw("GET", f"{ENDPOINTS}/services").status == 200
    ns.delete("rolebindings", "deputy")
    assert borrowed.raw("GET", f"{ENDPOINTS}/services").status == 403

    ns.delete("serviceaccounts", "viewer")
    assert link.raw("GET", f"{ENDPOINTS}/services").status == 401
