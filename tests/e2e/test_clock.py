"""knap's wall clock jumps, as when NTP first reaches a machine. The machine's own never does."""
import base64
import datetime
import json
import os
import socket
import ssl
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from harness.flows import Subscribers, ready, send
from harness.host import REPO, until
from harness.namespace import condition, service

DAY = 24 * 3600
YEAR = 365 * DAY
NO_CHECK_TIME = 0x200000  # X509_V_FLAG_NO_CHECK_TIME


class Clock:
    def __init__(self, knap):
        self.knap, self.offset, self.path = knap, 0, knap.folder / "clock"
        self.path.write_bytes(bytes(8))
        library = knap.folder / "clock.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, REPO / "tests/e2e/app/clock.c"],
                       check=True)
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        knap.env.update(LD_PRELOAD=str(library), CLOCK_FILE=str(self.path), ASAN_OPTIONS=sanitizer)

    def start(self):
        """The test's own client keeps the real time, so it must not look at dates."""
        self.knap.start().api.tls.verify_flags |= NO_CHECK_TIME

    def jump(self, seconds):
        self.offset += seconds
        with self.path.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", self.offset))

    def now(self):
        return time.time() + self.offset

    def suits(self, certificate):
        now = datetime.datetime.utcfromtimestamp(self.now())
        return certificate.not_valid_before <= now <= certificate.not_valid_after


@pytest.fixture
def clock(own_knap):
    clock = Clock(own_knap("--workers", "1", start=False))
    clock.start()
    clock.knap.import_image()
    return clock


def served_certificate(port, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port)),
                             server_hostname=name) as connection:
        return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))


def test_timeouts_and_scaling_take_no_notice(clock):
    ns = clock.knap.namespace("default")
    ns.deploy("steady", scaling={"window": "1h"}, timeoutSeconds=200)
    ns.deploy("hasty", scaling={"window": "6s"}, timeoutSeconds=2)
    ns.create(service("slow", container={"readinessProbe": {"exec": {
        "command": ["test", "-e", "/tmp/go"]}}}))
    [slow] = until(lambda: [pod for pod in ns.pods("slow") if pod["status"]["phase"] == "Running"])
    steady = ns.request("steady").headers["X-Pod"]

    with ns.hold("steady"):
        clock.jump(YEAR)
        until(lambda: ns.list("pods") and "clock has jumped forward" in clock.knap.log())
    until(lambda: condition(ns.get("deployments", "slow-00001-deployment"), "Progressing")[
        "lastUpdateTime"] > time.strftime("%Y-%m-%d", time.gmtime(clock.now() - DAY)))
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(ns.request, "hasty", "/?sleep=100000")
        until(lambda: late.done() or ns.request("hasty").headers["X-Open"] == "2")
        clock.jump(-2 * YEAR)
        assert late.result().status == 504

    assert condition(ns.get("revisions", "slow-00001"))["status"] == "Unknown"
    clock.jump(YEAR)  # kubectl checks the dates
    clock.knap.kubectl("exec", slow["metadata"]["name"], "--", "touch", "/tmp/go")
    clock.jump(-YEAR)
    ns.wait("ksvc", "slow")
    until(lambda: ns.get("deployments", "hasty-00001-deployment")["spec"]["replicas"] == 0)
    assert ns.request("steady").headers["X-Pod"] == steady


def test_certificates_and_tokens_follow(clock):
    knap, ns = clock.knap, clock.knap.namespace("default")
    clock.jump(-YEAR)  # so that the local CA is older than every date below
    knap.configure("network", {"external-domain-tls": "Enabled"})
    knap.configure("domain", {"localhost": None, "example.test": ""})
    url = ns.deploy("app", scaling={"min-scale": 1},
                    container={"volumeMounts": [{"name": "t", "mountPath": "/t"}]},
                    volumes=[{"name": "t", "projected": {
                        "sources": [{"serviceAccountToken": {"path": "token"}}]}}])["status"]["url"]

    def token_is_good():
        token = ns.sh(url, "cat /t/token")
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        review = knap.api.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews",
                               {"spec": {"token": token}})
        return claims["nbf"] <= clock.now() < claims["exp"] and review["status"]["authenticated"]

    authority = x509.load_pem_x509_certificate(ssl.DER_cert_to_PEM_cert(
        knap.api.tls.get_ca_certs(binary_form=True)[0]).encode())
    for seconds in (4 * YEAR, -3 * YEAR):
        clock.jump(seconds)
        assert clock.suits(authority)
        assert clock.suits(served_certificate(knap.api_port, "localhost"))
        until(lambda: clock.suits(served_certificate(knap.tls_port, "app.default.example.test")))
        # A new pod wakes the engine, as the kernel does after a real step.
        ns.create(service(f"nudge{seconds}"))
        until(token_is_good)


def test_schedules_retention_and_collection_follow(clock):
    knap, ns = clock.knap, clock.knap.namespace("default")
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    knap.configure("gc", {"min-non-active-revisions": "1"})
    for number in range(3):
        ns.deploy("app", env={"TARGET": number}, scaling={"initial-scale": 0})
    broker = ready(ns, "Broker", "default")
    with Subscribers() as subscribers:
        answers = iter([503])
        ready(ns, "Trigger", "retried", broker="default", filter={"attributes": {"type": "test"}},
              subscriber=subscribers.at("retried", lambda got: (next(answers, 202), {}, b"")),
              delivery={"retry": 1, "backoffPolicy": "exponential", "backoffDelay": "PT1000S"})
        assert send(knap, broker, "waits").status == 202
        subscribers.wait("retried")
        clock.jump(DAY - int(clock.now()) % DAY + 3600)
        ready(ns, "PingSource", "daily", schedule="0 0 * * *", timezone="UTC",
              sink=subscribers.at("ping"))

        # One tick makes up for a year of them. Old Revisions go, but for the least number.
        clock.jump(YEAR)
        until(lambda: len(ns.list("revisions")) == 2)
        subscribers.wait("ping")
        clock.jump(-2 * YEAR)
        until(lambda: ns.list("pods") is not None and "clock has jumped back" in knap.log())
        ns.patch("pingsources", "daily", {"metadata": {"labels": {"some": "more-turns"}}})
        clock.jump(DAY)
        until(lambda: ns.list("pods") is not None and len(subscribers.received["ping"]) >= 2)

        # The event is older than any retention, and its retry is due in a year by the saved date.
        ns.patch("triggers", "retried", {"spec": {"delivery": {"backoffDelay": "PT0.1S"}}})
        knap.stop()
        clock.start()
        assert subscribers.bodies("retried", 2) == ["waits", "waits"]
        assert len(subscribers.received["ping"]) == 2
