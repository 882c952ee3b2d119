"""Secrets stay in their namespace, and out of all that knap says, even at the level debug."""
import base64
import json

import pytest

from conftest import serving
from harness import tls
from harness.api import ApiError, read_response
from harness.host import until
from harness.kafka import Front, Kafka
from harness.namespace import condition, service
from harness.registry import http_server
from harness.telemetry import fetch
from harness.workloads import app, container_status, core, pod, run, script, secret, waiting

MARK = "hush7Q2x"  # in every secret value; short, since a parser may quote only a piece


def encoded(text):
    return base64.b64encode(text.encode()).decode()


# Base64 spells it in one of three ways, depending on what precedes it.
SPELLINGS = [MARK, *(encoded("." * shift + MARK)[4 if shift else 0:-4] for shift in range(3))]


def assert_absent(text, *more):
    for value in *SPELLINGS, *more:
        at = text.find(value)
        assert at < 0, text[max(at - 300, 0):at + 100]


@pytest.fixture(scope="module")
def knap():
    with serving("--log-level", "debug", "--workers", "1") as server:
        server.configure("observability", {"logging.enable-request-log": "true"})
        yield server


def assert_nothing_told(ns, *more):
    """In the log, the metrics, and every other object of the namespace, Events included."""
    knap = ns.knap
    kinds = {knap.api.path(kind, ns=ns.name) for kind, resource in knap.api.resources.items()
             if resource["namespaced"] and "list" in resource["verbs"]}
    with knap.api.send("GET", ns.path("secrets")) as connection:
        with pytest.raises(AssertionError):
            assert_absent(read_response(connection).text)
        for path in kinds - {ns.path("secrets")}:
            connection.request("GET", path, None, {"Authorization": f"Bearer {knap.api.token}"})
            response = read_response(connection)
            assert response.status == 200, response.text
            assert_absent(response.text, *more)
    assert_absent(knap.log() + fetch(knap.metrics_port, "/metrics"), knap.api.token, *more)


def variable(name, key):
    return {"name": key.upper(), "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def test_a_pod_gets_no_secret_of_another_namespace(knap, ns):
    other = knap.namespace()
    other.create(secret("theirs", key=MARK))
    mounts = [{"name": "v", "mountPath": "/v"}]
    volumes = [{"name": "v", "secret": {"secretName": "theirs", "optional": True}}]
    optional = [{"secretRef": {"name": "theirs", "optional": True}}]
    look = script("ls /v; cat /v/* /proc/*/environ; true", volumeMounts=mounts, envFrom=optional)
    assert run(other, "owner", look, volumes=volumes).count(MARK) >= 2
    assert_absent(run(ns, "stranger", look, volumes=volumes))

    for number, name in enumerate([f"{other.name}/theirs", f"../{other.name}/theirs"]):
        try:
            ns.create(pod(f"path-{number}", app(env=[variable(name, "key")])))
        except ApiError as refusal:
            assert refusal.code == 422
        else:
            container_status(ns, f"path-{number}", waiting("CreateContainerConfigError"))

    token = ns.knap.api.call("POST", ns.path("serviceaccounts", "default/token"), {"spec": {}})
    token = token["status"]["token"]
    for path in other.path("secrets", "theirs"), other.path("secrets"), "/api/v1/secrets":
        assert knap.api.raw("GET", path, headers={"Authorization": f"Bearer {token}"}).status == 403
    assert_nothing_told(other, token)
    knap.discard(other)


def test_variables_and_api_keys_are_not_told(ns):
    ns.create(secret("keys", key=f"{MARK}-key"))
    ns.create(secret("bad", nul=f"{MARK}\0", long=MARK * 20000))
    ns.create(core("Secret", "bytes", data={"raw": base64.b64encode(
        MARK.encode() + b"\xff").decode()}))
    guarded = service("app", container={"env": [variable("keys", "key")]})
    guarded["metadata"]["annotations"] = {"knap.dev/api-key-secret": "keys"}
    ns.create(guarded)
    for key in "nul", "long":
        ns.create(pod(key, app(env=[variable("bad", key)])))
        container_status(ns, key, waiting("CreateContainerConfigError"))
    assert MARK in run(ns, "raw", script("echo $RAW", env=[variable("bytes", "raw")]))

    ns.wait("ksvc", "app")
    right = ns.request("app", "/sh", method="POST", body="echo $KEY",
                       headers={"Authorization": f"Bearer {MARK}-key"})
    wrong = ns.request("app", headers={"X-Api-Key": f"{MARK}-typo"})
    assert (right.text, wrong.status) == (f"{MARK}-key\n", 401)
    assert ns.knap.api.raw("GET", ns.path("pods"),
                           headers={"Authorization": f"Bearer {MARK}"}).status == 401
    until(lambda: "/sh" in ns.knap.log(), "the request log")
    assert_absent(wrong.text)
    assert_nothing_told(ns)


def test_pull_secrets_are_not_told(ns):
    logins = []

    def refuse(request):
        logins.append(request.headers["Authorization"])
        request.answer(401, headers={"WWW-Authenticate": 'Basic realm="test"'})

    with http_server(refuse) as registry:
        config = json.dumps({"auths": {registry: {"username": "ann", "password": MARK}}})
        for name, text in ("whole", config), ("torn", config[:-4]):
            ns.create(secret(name, **{".dockerconfigjson": text}))
        image = {"image": f"{registry}/private:1"}
        pulls = [{"name": "torn"}, {"name": "whole"}]
        ns.create(service("app", container=image, imagePullSecrets=pulls))
        ns.create(pod("plain", app(**image), imagePullSecrets=pulls))
        ns.wait("ksvc", "app", "False")
        container_status(ns, "plain", lambda status: "Pull" in str(status["state"]))
    assert f"Basic {encoded('ann:' + MARK)}" in logins
    assert_nothing_told(ns)


def test_tls_keys_are_not_told(ns):
    pair, stranger = tls.Pair("a.test"), tls.Pair("b.test")
    for host, cert, key in [("torn.test", pair.cert, pair.key.replace("\n", f"\n{MARK}!", 1)),
                            ("mismatched.test", pair.cert, stranger.key),
                            ("swapped.test", pair.key, pair.cert)]:
        ns.create({**tls.tls_secret(host, cert, key), "stringData": {"note": MARK}})
        ns.create({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
                   "metadata": {"name": host},
                   "spec": {"tls": {"secretName": host}, "ref": {
                       "apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"}}})
        ns.wait("dm", host, "False", type="CertificateProvisioned")
    assert_nothing_told(ns, *(each.key.splitlines()[2] for each in (pair, stranger)))


def test_kafka_logins_are_not_told(ns):
    login = {"protocol": "SASL_PLAINTEXT", "user": "ann", "password": MARK}
    faults = {"login": ({}, "wrong password"),
              "protocol": ({"protocol": MARK}, "protocol"),
              "mechanism": ({"sasl.mechanism": MARK}, "mechanism"),
              "key": ({"protocol": "SSL", "user.crt": MARK, "user.key": MARK}, "ssl.")}
    with Kafka() as kafka, Front(kafka, "127.0.0.1", "127.0.0.1", None, "ann", "other") as front:
        for name, (changes, _) in faults.items():
            ns.create(secret(name, **{**login, **changes}))
            ns.create({"apiVersion": "eventing.knative.dev/v1alpha1", "kind": "KafkaSink",
                       "metadata": {"name": name},
                       "spec": {"bootstrapServers": [front.address], "topic": "t",
                                "auth": {"secret": {"ref": {"name": name}}}}})
        for name, (_, words) in faults.items():
            until(lambda: words in condition(ns.get("kafkasinks", name)).get("message", ""), words)
        assert_nothing_told(ns)


def test_refusals_do_not_quote_a_secret(ns):
    """They end up in the logs of whatever deploys."""
    ns.create({**secret("fixed", key=MARK), "immutable": True})
    start = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
    manifests = [
        start + f"data: {{key: {MARK}!}}",
        start + f"stringData: {{key: [{MARK}]}}",
        start + f"stringData: {MARK}",
        start + f"stringData:\n  key: *{MARK}",
        start + f"stringData:\n  key: \"{MARK}",
        start + f"type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: {MARK}}}",
        start.replace("name: s", "name: fixed") + f"stringData: {{key: {MARK}2}}",
    ]
    for manifest in manifests:
        result = ns.cli("apply", "-f", "-", input=manifest, check=False)
        assert result.returncode != 0, manifest
        assert_absent(result.stdout + result.stderr)
    for value in f'"{MARK}\\q"', f'"{MARK}\n"', f'"a" "{MARK}"':
        response = ns.knap.api.raw("POST", ns.path("secrets"),
                                   '{"stringData": {"key": %s}}' % value)
        assert response.status == 400
        assert_absent(response.text)
    assert_nothing_told(ns)
