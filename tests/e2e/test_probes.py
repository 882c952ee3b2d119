"""Readiness, liveness and startup probes."""
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import streams
from harness.host import until
from harness.namespace import condition, service
from harness.workloads import app, container_status, pod, variables

HEALTH = {"httpGet": {"path": "/health"}}
BRISK = {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10}


def only_pod(ns, name):
    return until(lambda: ns.pods(name), f"a pod of {name}")[0]["metadata"]["name"]


def unready_for(ns, name, words):
    until(lambda: words in condition(ns.get("pods", name)).get("message", ""), words)


@pytest.mark.parametrize("handler", [
    HEALTH, {"exec": {"command": ["wget", "-qO-", "http://127.0.0.1:$(PORT)/health"]}}])
def test_a_pass_is_proof_so_the_delay_is_not_waited_out(ns, handler):
    ns.deploy("web", env={"FAIL_FOR_MS": 300},
              container={"readinessProbe": {**handler, "initialDelaySeconds": 3600}})
    assert ns.request("web").status == 200


@pytest.mark.both_modes
def test_a_tcp_probe_waits_out_its_delay(ns):
    began = time.monotonic()
    ns.deploy("web", env={"FAIL_FOR_MS": 1500},
              container={"readinessProbe": {"tcpSocket": {}, "initialDelaySeconds": 2}})
    assert time.monotonic() - began >= 2
    assert ns.request("web").status == 200


def test_an_unready_pod_gets_no_requests_and_says_why(ns):
    ns.deploy("web", scaling={"min-scale": 2, "max-scale": 2},
              container={"readinessProbe": {**HEALTH, **BRISK}})
    sick = ns.request("web", "/health?set=500").headers["X-Pod"]
    unready_for(ns, sick, "Readiness probe failed: HTTP probe failed with statuscode: 500")
    assert sick not in {ns.request("web").headers["X-Pod"] for _ in range(20)}

    ip = ns.get("pods", sick)["status"]["podIP"]
    ns.sh("web", f"wget -qO- {ip}:8080/health?set=200", check=False)
    assert container_status(ns, sick, lambda s: s["ready"])["restartCount"] == 0
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: ns.request("web", "/?sleep=200"), range(8))
        assert sick in {answer.headers["X-Pod"] for answer in answers}


def test_a_failed_liveness_probe_restarts_the_container(ns):
    ns.deploy("web", container={"livenessProbe": {**HEALTH, **BRISK}})
    name = ns.request("web", "/health?set=500").headers["X-Pod"]
    status = container_status(ns, name, lambda s: s["restartCount"] == 1 and s["ready"])
    assert "Liveness probe failed" in status["lastState"]["terminated"]["message"]
    assert ns.request("web", "/health").status == 200


def test_a_startup_probe_holds_the_others_back_and_has_a_limit(ns):
    tcp = {"tcpSocket": {"port": 8080}, **BRISK}
    ns.create(pod("slow", app(env=variables(PORT=8080, START_DELAY_MS=1500), livenessProbe=tcp,
                              startupProbe={**tcp, "failureThreshold": 60})))
    ns.create(pod("stuck", app(env=variables(PORT=1), startupProbe=tcp)))
    assert container_status(ns, "slow", lambda s: s["ready"])["restartCount"] == 0
    status = container_status(ns, "stuck", lambda s: s["lastState"])
    assert "nothing listens on port 8080" in status["lastState"]["terminated"]["message"]


def test_grpc_probe(ns):
    streams.install(ns.knap)
    ns.deploy("rpc", container={**streams.GRPC,
                                "readinessProbe": {"grpc": {"port": 8080}, **BRISK}})
    with streams.grpc_channel(ns.knap, ns.host("rpc")) as channel:
        channel.unary_unary("/knap.Test/Health")(b"2", timeout=60)
    unready_for(ns, only_pod(ns, "rpc"), "NOT_SERVING")


@pytest.mark.both_modes
def test_every_container_must_be_ready(ns):
    sidecar = app(name="side", env=variables(PORT=9000, START_DELAY_MS=400, TARGET="side"),
                  readinessProbe={"httpGet": {"port": 9000}})
    ns.deploy("web", containers=[sidecar, app(env=[], ports=[{"containerPort": 8081}])])
    assert ns.sh("web", "wget -qO- 127.0.0.1:9000").strip() == "Hello side!"


def test_an_app_that_listens_only_on_loopback_is_reached(ns):
    ns.deploy("shy", env={"LISTEN_IP": "127.0.0.1"})
    assert ns.request("shy").status == 200


def httpd(address):
    return {"command": ["sh", "-c", f"echo hi >/tmp/index.html; httpd -p {address} -h /tmp; "
                                    "LISTEN_PORT=9 LISTEN_IP=127.0.0.1 exec /app"]}


def test_an_app_that_listens_with_ipv6_is_reached_or_told_why_not(ns):
    ns.create(service("six", container=httpd("[::1]:8080")))
    ns.create(service("odd", env={"LISTEN_IP": "127.0.0.2"}))
    ns.deploy("both", container=httpd("[::]:8080"))
    assert ns.request("both").text == "hi\n"
    for name in "six", "odd":
        assert "listen on 0.0.0.0" in condition(ns.wait("ksvc", name, "False"))["message"]


def test_the_wrong_port_is_named(ns):
    ns.create(service("lost", env={"LISTEN_PORT": 3000}))
    ns.wait("pods", only_pod(ns, "lost"), "False", reason="PortMismatch")
    message = condition(ns.wait("ksvc", "lost", "False"))["message"]
    assert "3000" in message and "8080" in message
