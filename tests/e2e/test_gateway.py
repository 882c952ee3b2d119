"""The request path: headers, limits, timeouts and retries, with real pods."""
import contextlib
import email
import http.client
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import read_response
from harness.host import until
from harness.images import APP
from harness.namespace import QUICK, condition

pytestmark = pytest.mark.both_modes


def head_at_app(ns, name, **kwargs):
    response = ns.request(name, "/request", **kwargs)
    assert response.status == 200, response.text
    return email.message_from_string(response.text.split("\r\n", 1)[1])


def refusal(response):
    assert re.fullmatch(r"[^\n]+\.\n", response.text), response.text
    return response.status, response.headers["Knap-Reason"]


def wait_for_pods(ns, name, count):
    def check():
        pods = ns.pods(name)
        return len(pods) == count and all(condition(p).get("status") == "True" for p in pods)
    until(check, f"{count} ready pods")


def test_headers_and_hosts(knap, ns):
    ns.deploy("app", env={"TARGET": "one"})
    ns.deploy("other", env={"TARGET": "two"})
    host = ns.host("app")

    head = head_at_app(ns, f"http://{host.upper()}:{knap.port}", headers={"X-Mine": "a  b"})
    assert head["Host"] == head["X-Forwarded-Host"] == f"{host.upper()}:{knap.port}"
    assert head["X-Forwarded-For"] == knap.caller
    assert head["X-Forwarded-Proto"] == "http"
    assert head["Forwarded"] == f'for={knap.caller};host="{head["Host"]}";proto=http'
    assert head["K-Proxy-Request"] == "activator"
    assert "traceparent" not in head
    assert head["X-Mine"] == "a  b"

    # curl sends no Accept-Encoding, and here speaks HTTP/2 to an app that does not.
    seen = knap.run("curl", "-sf", "--http2-prior-knowledge", "-H", f"Host: {host}",
                    f"http://{knap.address}:{knap.port}/request").stdout
    assert seen.startswith("GET /request HTTP/1.1") and "accept-encoding" not in seen.lower()

    internal = {"Knative-Serving-Revision": "other-00001", "Knative-Serving-Namespace": ns.name,
                "K-Original-Host": ns.host("other")}
    assert "one" in ns.request("app", headers=internal).text
    head = head_at_app(ns, "app", headers=internal)
    assert head["Host"] == host and not any(name in head for name in internal)

    for local in f"app.{ns.name}", f"app.{ns.name}.svc", f"app.{ns.name}.svc.cluster.local:80":
        assert "one" in knap.request(local, internal=True).text
        assert refusal(knap.request(local)) == (404, "UnknownHost")

    with socket.create_connection(knap.gateway(), timeout=60) as raw:
        raw.sendall(f"POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 1\r\n"
                    "Transfer-Encoding: chunked\r\n\r\n".encode())
        answer = raw.makefile().read()
    assert answer.startswith("HTTP/1.1 400") and "Knap-Reason: " in answer


def test_only_a_trusted_proxy_is_believed(own_knap):
    knap = own_knap()
    ns = knap.namespace()
    ns.deploy("app")
    claims = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https",
              "X-Real-IP": "192.0.2.1"}
    head = head_at_app(ns, "app", headers=claims)
    assert [head[name] for name in claims] == ["127.0.0.1", "http", None]

    ns.patch("ksvc", "app",
             {"metadata": {"annotations": {"networking.knative.dev/http-protocol": "redirected"}}})
    until(lambda: ns.request("app").status == 301, "the redirect")
    assert (ns.request("app", "/a?b", headers=claims).headers["Location"] ==
            f"https://{ns.host('app')}:{knap.tls_port}/a?b")

    knap.configure("network", {"trusted-proxies": "10.0.0.0/8, 127.0.0.1"})

    def believed():
        head = head_at_app(ns, "app", headers=claims)
        assert [head[name] for name in claims] == ["192.0.2.1, 127.0.0.1", "https", "192.0.2.1"]
        assert ns.request("app").headers["Location"] == f"https://{ns.host('app')}/"
        for schemes, status in ("https, http", 200), ("http", 301):
            assert ns.request("app", headers={"X-Forwarded-Proto": schemes}).status == status
        return True
    until(believed, "every loop to trust the proxy")


def test_probes_never_reach_the_app(ns):
    ns.deploy("app")
    assert ns.request("app", "/count", headers={"User-Agent": "kube-probe/1.34"}).status == 200
    probe = {"K-Network-Probe": "probe"}
    assert refusal(ns.request("app", "/count", headers=probe)) == (400, "InvalidProbe")
    response = ns.request("app", "/count", headers={**probe, "K-Network-Hash": "abc"})
    assert (response.status, response.headers["K-Network-Hash"]) == (200, "abc")
    assert ns.request("app", "/count", headers={"K-Network-Probe": "queue"}).text == "queue"
    assert ns.request("app", "/count").text.strip() == "1"


def test_container_concurrency_is_exact_and_no_free_pod_is_passed_over(ns):
    ns.deploy("app", containerConcurrency=1, scaling={"min-scale": 3, "max-scale": 3})
    wait_for_pods(ns, "app", 3)
    with ns.hold("app") as busy, ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda i: ns.request("app", f"/?sleep={i % 4 * 10}"), range(60)))
    assert {(r.status, r.headers["X-Open"]) for r in responses} == {(200, "1")}
    pods = {r.headers["X-Pod"] for r in responses}
    assert len(pods) == 2 and busy not in pods


@pytest.mark.parametrize("field, reason", [("timeoutSeconds", "RequestTimeout"),
                                           ("responseStartTimeoutSeconds", "ResponseStartTimeout"),
                                           ("idleTimeoutSeconds", "IdleTimeout")])
def test_timeouts(ns, field, reason):
    ns.deploy("app", scaling={"min-scale": 1}, **{field: 2})
    with ThreadPoolExecutor(3) as pool:
        start = time.monotonic()
        silent, steady, stalled = (pool.submit(ns.request, "app", path) for path in (
            "/?sleep=30000", "/drip?n=12&ms=250", "/drip?n=2&ms=3000"))
        assert refusal(silent.result()) == (504, reason)
        assert time.monotonic() - start >= 2
        assert f"request timeout ({field}: 2)" in silent.result().text
        assert steady.result().text.count("data:") == 12
        if field == "idleTimeoutSeconds":
            assert isinstance(stalled.exception(), (http.client.IncompleteRead, ConnectionError))
        else:
            assert stalled.result().text.count("data:") == 2


def test_time_in_the_queue_counts(ns):
    ns.deploy("app", containerConcurrency=1, timeoutSeconds=2, scaling={"max-scale": 1})
    with ns.hold("app"):
        response = ns.request("app")
    assert refusal(response) == (504, "RequestTimeout")
    assert "no pod with a free slot" in response.text


def test_an_app_that_closes_idle_connections(knap, ns):
    ns.deploy("app", env={"IDLE_CLOSE_MS": 1000})
    counts = []
    with contextlib.closing(knap.connect()) as connection:
        for pause in 0, 0, 0.995, 0, 1, 0.4, 1.005, 0:
            time.sleep(pause)
            connection.request("POST", "/count", b"x", {"Host": ns.host("app")})
            response = connection.getresponse()
            assert response.status == 200
            counts.append(int(response.read()))
    assert counts == list(range(1, 9))


@pytest.mark.standalone("it lists the sockets of knap's own network")
def test_closed_connections_to_a_pod_keep_no_ports(knap, ns):
    ns.deploy("app", env={"LISTEN_PORT": 8765}, container={"ports": [{"containerPort": 8765}]})

    def ports(state):
        sockets = knap.run("ss", "-Htn", "state", state, "dport", "=", ":8765").stdout
        return {line.split()[-2] for line in sockets.splitlines()}

    with contextlib.ExitStack() as requests:
        for _ in range(20):
            requests.enter_context(ns.hold("app"))
        used = ports("established")
    assert len(used) >= 20
    # TIME-WAIT lasts 60 s. A probe's connection may be among them.
    until(lambda: len(used & ports("all")) <= len(used) - 20, "the ports to be free", timeout=30)


def test_a_post_that_the_app_saw_is_not_sent_again(ns):
    ns.deploy("app")
    response = ns.request("app", "/exit?code=1", method="POST", body=b"x")
    assert refusal(response) == (502, "NoResponse")
    until(lambda: ns.request("app").status == 200, "the container to be restarted")
    assert ns.pods("app")[0]["status"]["containerStatuses"][0]["restartCount"] <= 1


def test_a_request_that_crashes_one_pod_reaches_no_other(knap, ns):
    ns.deploy("app", scaling={"min-scale": 2})
    wait_for_pods(ns, "app", 2)
    with contextlib.closing(knap.connect()) as connection:
        def get(path):
            connection.request("GET", path, headers={"Host": ns.host("app")})
            return read_response(connection)

        assert get("/").status == 200  # leaves a kept-alive connection
        assert refusal(get("/exit?code=1")) == (502, "NoResponse")

    def crashes():
        return ["terminated" in pod["status"]["containerStatuses"][0].get("lastState", {})
                for pod in ns.pods("app")]
    until(lambda: any(crashes()), "the crash to show")
    wait_for_pods(ns, "app", 2)
    assert sorted(crashes()) == [False, True]


def test_no_request_fails_during_rollouts(knap, ns):
    ns.deploy("app", env={"TARGET": 0}, scaling=QUICK)
    stop, seen = threading.Event(), set()

    def call():
        with contextlib.closing(knap.connect()) as connection:
            while not stop.is_set():
                connection.request("POST", "/?sleep=20", b"x", {"Host": ns.host("app")})
                response = connection.getresponse()
                seen.add((response.status, response.read().decode().strip()))

    with ThreadPoolExecutor(4) as pool:
        try:
            callers = [pool.submit(call) for _ in range(4)]
            for number in range(3):
                ns.deploy("app", env={"TARGET": number}, scaling=QUICK)
                until(lambda: (200, f"Hello {number}!") in seen, "the new revision to answer")
            for pod in ns.pods("app"):
                ns.delete("pods", pod["metadata"]["name"])
                until(lambda: not ns.get("pods", pod["metadata"]["name"]), "the pod to go")
        finally:
            stop.set()
        for caller in callers:
            caller.result()
    assert seen == {(200, f"Hello {number}!") for number in range(3)}


def test_a_backlog_is_served_by_its_revision_after_traffic_has_moved(knap, ns):
    limits = {"containerConcurrency": 1, "scaling": {"max-scale": 1}}
    ns.deploy("app", env={"TARGET": "old"}, **limits)
    with contextlib.closing(knap.connect()) as waiting:
        with ns.hold("app"):
            waiting.request("GET", "/", headers={"Host": ns.host("app")})
            ns.deploy("app", env={"TARGET": "new"}, **limits)
            until(lambda: "new" in ns.request("app").text, "traffic to move")
        assert b"old" in waiting.getresponse().read()


def test_a_domain_mapping_to_a_core_service(knap, ns):
    labels, host = {"app": "plain"}, f"plain.{ns.name}.example"
    container = {"name": "app", "image": APP, "env": [{"name": "PORT", "value": "3000"}]}
    ns.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "plain"},
               "spec": {"selector": {"matchLabels": labels},
                        "template": {"metadata": {"labels": labels},
                                     "spec": {"containers": [container]}}}})
    ns.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "plain"},
               "spec": {"selector": labels, "ports": [{"port": 80, "targetPort": 3000}]}})
    ns.create({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
               "metadata": {"name": host},
               "spec": {"ref": {"apiVersion": "v1", "kind": "Service", "name": "plain"}}})
    ns.wait("dm", host)
    assert head_at_app(ns, f"http://{host}")["Host"] == host


def test_tag_headers_and_a_drain(own_knap):
    knap = own_knap()
    knap.configure("features", {"tag-header-based-routing": "enabled"})
    ns = knap.namespace("default")
    ns.deploy("app", env={"TARGET": "old"})
    ns.deploy("app", env={"TARGET": "new"}, traffic=[
        {"revisionName": "app-00001", "percent": 100},
        {"latestRevision": True, "percent": 0, "tag": "next"}])
    assert "old" in ns.request("app").text
    assert "new" in ns.request("app", headers={"Knative-Serving-Tag": "next"}).text
    assert head_at_app(ns, "next-app")["Knative-Serving-Tag"] == "next"
    head = head_at_app(ns, "app", headers={"Knative-Serving-Tag": "unknown"})
    assert head["Knative-Serving-Default-Route"] == "true"

    ns.patch("services", "next-app",
             {"metadata": {"labels": {"networking.knative.dev/visibility": "cluster-local"}}})
    until(lambda: ns.request("next-app").status == 404, "the tag to be hidden")
    tagged = {"Knative-Serving-Tag": "next"}
    assert "old" in ns.request("app", headers=tagged).text
    assert "new" in knap.request("app.default", headers=tagged, internal=True).text

    with contextlib.closing(knap.connect()) as idle, ns.hold("app"):
        idle.request("GET", "/", headers={"Host": ns.host("app")})
        idle.getresponse().read()
        knap.process.send_signal(signal.SIGTERM)
        assert idle.sock.recv(1) == b""
    knap.process.wait(60)
