"""HTTPS at the gateway, with certificates from the local CA and pebble."""
import asyncio
import base64
import contextlib
import os

import grpc
import pytest
import websockets
from cryptography.hazmat.primitives.asymmetric import rsa

from conftest import serving
from harness import streams, tls
from harness.api import ApiError, read_response
from harness.host import free_port, until
from harness.tls import PROVISIONED, map_host, reported, served
from harness.workloads import secret

APP = "app.default.localhost"


@pytest.fixture(scope="module")
def knap():
    with serving("--workers", "2") as server:
        server.namespace("default").deploy("app", scaling={"min-scale": 1})
        yield server


@pytest.fixture
def ns(knap):
    """The namespace with the app. Afterwards TLS is off again, and no host is mapped."""
    namespace = knap.namespace("default")
    yield namespace
    knap.configure("network", dict.fromkeys(
        ["external-domain-tls", "auto-tls", "http-protocol", "namespace-wildcard-cert-selector"]))
    for item in namespace.list("dm"):
        namespace.delete("dm", item["metadata"]["name"])
    until(lambda: not namespace.list("kcert"), "the Certificates to go")
    knap.configure("certmanager", {"issuerRef": None})


@pytest.fixture(scope="module")
def pebble(knap):
    with tls.pebble(knap.port) as server:
        yield server


def issuer(name, **spec):
    return {"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer",
            "metadata": {"name": name}, "spec": spec}


def use_issuer(ns, name, **spec):
    ns.create(issuer(name, **spec))
    ns.wait("clusterissuers", name)
    ns.knap.configure("certmanager", {"issuerRef": f"kind: ClusterIssuer\nname: {name}"})
    ns.knap.configure("network", {"external-domain-tls": "Enabled"})


def test_the_local_ca_is_switched_on_and_off_while_knap_runs(knap, ns, tmp_path):
    knap.configure("network", {"auto-tls": "Enabled"})
    url = f"https://{APP}:{knap.tls_port}"
    until(lambda: ns.wait("ksvc", "app")["status"]["url"] == url, "an https URL")
    ca = tls.local_ca(knap)
    assert "x-forwarded-proto: https" in tls.get(knap, APP, ca, "/request").text.lower()
    assert ns.request("app").status == 200
    assert tls.get(knap, "other.default.localhost", ca) is None

    (tmp_path / "ca.crt").write_text(ca)
    for flags, version in (["--http1.1"], "1.1"), ([], "2"), (["--tls-max", "1.2"], "2"):
        output = knap.run("curl", "-sSf", "--cacert", tmp_path / "ca.crt", *flags, url,
                          "--resolve", f"{APP}:{knap.tls_port}:127.0.0.1",
                          "-w", "%{http_version}").stdout
        assert "Hello" in output and output.endswith(f"\n{version}")

    knap.configure("network", {"http-protocol": "Redirected"})
    until(lambda: ns.request("app").status == 301, "a redirect")
    assert ns.request("app", "/a?b=c").headers["Location"] == f"{url}/a?b=c"
    assert knap.request("app.default.svc", internal=True).status == 200

    knap.configure("network", {"auto-tls": "Disabled", "http-protocol": None})
    ns.wait("routes", "app", type=PROVISIONED, reason="TLSNotEnabled")
    until(lambda: tls.get(knap, APP, ca) is None, "the certificate to go")


def test_grpc_and_websocket_pass_and_local_hosts_stay_closed(knap, ns):
    streams.install(knap)
    knap.configure("network", {"external-domain-tls": "Enabled"})
    own = knap.namespace()
    for name, container in ("rpc", streams.GRPC), ("echo", streams.WEBSOCKET):
        own.deploy(name, container=container)
    until(lambda: own.wait("ksvc", "echo")["status"]["url"].startswith("https:"), "an https URL")
    ca, large = tls.local_ca(knap), os.urandom(1 << 20)
    until(lambda: tls.get(knap, own.host("echo"), ca), "a certificate")

    with grpc.secure_channel(f"ipv4:127.0.0.1:{knap.tls_port}",
                             grpc.ssl_channel_credentials(ca.encode()),
                             [("grpc.ssl_target_name_override", own.host("rpc"))]) as channel:
        reply, call = channel.unary_unary("/knap.Test/Echo").with_call(
            large, timeout=60, wait_for_ready=True)
        assert reply == large and dict(call.trailing_metadata())["x-size"] == str(len(large))

    async def talk(host):
        async with websockets.connect(f"wss://{host}/", host="127.0.0.1", port=knap.tls_port,
                                      ssl=tls.trusting(ca), server_hostname=host, max_size=None,
                                      compression=None, open_timeout=60) as socket:
            await socket.send(large)
            return await socket.recv()
    assert asyncio.run(talk(own.host("echo"))) == large

    with contextlib.closing(tls.connect(knap, own.host("echo"), tls.trusting(ca))) as connection:
        connection.request("GET", "/", headers={"Host": "app.default.svc.cluster.local"})
        assert read_response(connection).status == 404
    for name in "rpc", "echo":
        own.delete("ksvc", name)


def test_a_wildcard_comes_from_the_local_ca_or_from_a_secret(knap, ns):
    knap.configure("network", {"external-domain-tls": "Enabled",
                               "namespace-wildcard-cert-selector": "{}"})
    ns.wait("kcert", "default.localhost")
    ns.patch("ksvc", "app",
             {"spec": {"traffic": [{"latestRevision": True, "percent": 100, "tag": "new"}]}})
    ca = tls.local_ca(knap)
    assert served(knap, APP, ca) == served(knap, f"new-{APP}", ca)
    assert len(ns.list("kcert")) == 1

    mine = tls.Pair("*.default.localhost")
    ns.patch("secrets", "default.localhost",
             tls.tls_secret("default.localhost", mine.cert, mine.key))
    assert served(knap, f"new-{APP}", mine.cert) == mine.serial
    ns.patch("ksvc", "app", {"spec": {"traffic": [{"latestRevision": True, "percent": 100}]}})
    ns.delete("secrets", "default.localhost")
    served(knap, APP, ca)


def test_an_intermediate_authority_of_the_operator_signs(knap, ns):
    root = tls.Pair("root")
    middle = tls.Pair("middle", root, ca=True)
    knap.namespace("knative-serving").create(tls.tls_secret("company", middle.cert, middle.key))
    use_issuer(ns, "company", ca={"secretName": "company"})
    served(knap, APP, root.cert)


@pytest.mark.parametrize("spec, field", [
    ({}, "spec"),
    ({"acme": {"server": "http://127.0.0.1/dir"}}, "spec.acme.server"),
    ({"acme": {"skipTLSVerify": True}}, "spec.acme.skipTLSVerify"),
    ({"acme": {"solvers": [{"dns01": {}}]}}, "spec.acme.solvers"),
    ({"ca": {}}, "spec.ca.secretName"),
])
def test_an_issuer_that_cannot_work_is_refused(knap, spec, field):
    with pytest.raises(ApiError) as refused:
        knap.namespace("default").create(issuer("bad", **spec))
    assert field in refused.value.fields


def test_acme_issues_behind_a_redirect_and_not_again_after_a_restart(knap, ns, pebble):
    hosts = [APP] + [f"h{i}.example.org" for i in range(5)]  # more than are ordered at once
    for host in hosts[1:]:
        map_host(ns, host)
    knap.configure("network", {"http-protocol": "redirected"})
    use_issuer(ns, "pebble", acme=pebble.issuer())
    root = pebble.root()
    serials = [served(knap, host, root) for host in hosts]
    assert ns.wait("dm", hosts[1])["status"]["url"] == f"https://{hosts[1]}:{knap.tls_port}"
    until(lambda: "acme-challenge" not in str([i["spec"] for i in ns.list("kingress")]),
          "the challenges to go")

    knap.restart()
    assert [served(knap, host, root) for host in hosts] == serials
    for certificate in ns.list("kcert"):
        assert [c["type"] for c in certificate["status"]["conditions"]] == ["Ready"]


def test_acme_renews_while_the_route_is_stuck_and_expiry_shows(knap, ns):
    """The account has an RSA key, as cert-manager makes them, and an external binding."""
    binding_key = base64.urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")
    account_key = tls.key_pem(rsa.generate_private_key(65537, 2048))
    knap.namespace("knative-serving").create(
        secret("bound", **{"tls.key": account_key, "hmac": binding_key}))
    with tls.pebble(knap.port, certificateValidityPeriod=6, externalAccountBindingRequired=True,
                    externalAccountMACKeys={"customer": binding_key}) as pebble:
        use_issuer(ns, "brief", acme=pebble.issuer(
            privateKeySecretRef={"name": "bound"},
            externalAccountBinding={"keyID": "customer",
                                    "keySecretRef": {"name": "bound", "key": "hmac"}}))
        root = pebble.root()
        first = served(knap, APP, root)
        ns.patch("ksvc", "app", {"spec": {"traffic": [{"revisionName": "none", "percent": 100}]}})
        ns.wait("routes", "app", "False", type="AllTrafficAssigned")
        served(knap, APP, root, other_than=first)

    assert reported(ns, "routes", "app", "connection refused")
    assert reported(ns, "routes", "app", "expired at")["status"] == "False"
    ns.patch("ksvc", "app", {"spec": {"traffic": [{"latestRevision": True, "percent": 100}]}})


def test_a_failed_order_says_why_and_backs_off(knap, ns, pebble):
    host = "unreachable.example.org"
    map_host(ns, host)
    with tls.pebble(free_port()) as lost:
        use_issuer(ns, "lost", acme=lost.issuer(caBundle=None))
        reported(ns, "dm", host, "TLS failed with 127.0.0.1")

        ns.patch("clusterissuers", "lost", {"spec": {"acme": lost.issuer()}})
        found = reported(ns, "dm", host, f"could not validate {host}")
        assert found["reason"] == "HTTPDowngrade" and "The next try is at" in found["message"]
        assert ns.request(ns.wait("dm", host)["status"]["url"]).status == 200

    ns.patch("clusterissuers", "lost", {"spec": {"acme": pebble.issuer()}})
    served(knap, host, pebble.root())


def test_the_server_of_an_issuer_may_have_a_cluster_name(ns, pebble):
    """The name leads to the app's plain port, so getting as far as TLS shows that it resolved."""
    use_issuer(ns, "named", acme=pebble.issuer(server="https://app.default:80/dir"))
    reported(ns, "routes", "app", "TLS failed with app.default:80")
    ns.patch("clusterissuers", "named", {"spec": {"acme": {"server": "https://a.default.svc/dir"}}})
    reported(ns, "routes", "app", "cannot resolve a.default.svc")
