"""HTTPS at the gateway, with certificates that users give in Secrets."""
import contextlib
import os
import ssl

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import tls
from harness.api import read_response
from harness.tls import PROVISIONED, map_host, reported, served

pytestmark = pytest.mark.both_modes


@pytest.fixture(scope="module")
def ns(knap):
    namespace = knap.namespace()
    namespace.deploy("app", scaling={"min-scale": 1})
    yield namespace
    knap.discard(namespace)


def give(ns, host, cert, key):
    """Maps the host, with a Secret of its name."""
    ns.create(tls.tls_secret(host, cert, key))
    map_host(ns, host, tls={"secretName": host})


def test_a_secret_is_reloaded_without_cutting_a_connection(knap, ns):
    host, root = "reload.example.org", tls.Pair("root")
    first = tls.Pair(host, root)
    give(ns, host, first.cert, first.key)
    ns.wait("dm", host, type=PROVISIONED, reason="CertificateExternallyProvided")
    assert served(knap, host, root.cert) == first.serial

    middle = tls.Pair("middle", root, ca=True)
    second = tls.Pair(host, middle, key=rsa.generate_private_key(65537, 2048))
    with contextlib.closing(tls.connect(knap, host, tls.trusting(root.cert))) as connection:
        ns.replace(tls.tls_secret(host, second.cert + middle.cert, second.key))
        assert served(knap, host, root.cert, other_than=first.serial) == second.serial
        body = os.urandom(40000)
        connection.request("POST", "/echo", body)
        assert read_response(connection).body == body


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_resumes_on_every_loop(knap, ns, version):
    host = f"resume-{int(version)}.example.org"
    pair = tls.Pair(host)
    give(ns, host, pair.cert, pair.key)
    served(knap, host, pair.cert)
    context, session = tls.trusting(pair.cert), None
    context.maximum_version = version
    with contextlib.ExitStack() as open_connections:  # each new one goes to the emptier loop
        for _ in range(4):
            connection = tls.connect(knap, host, context, session)
            open_connections.callback(connection.close)
            connection.request("GET", "/")
            assert read_response(connection).status == 200
            assert connection.sock.session_reused == bool(session)
            session = connection.sock.session


def test_a_bad_certificate_shows_and_affects_no_other_host(knap, ns):
    root = tls.Pair("root")
    good, old = tls.Pair("good.test", root), tls.Pair("old.test", root, life=-tls.DAY)
    faults = {
        "junk.test": ("junk", good.key, "not valid PEM"),
        "key.test": (tls.Pair("key.test", root).cert, good.key, "with this key"),
        "name.test": (good.cert, good.key, "no certificate for name.test"),
        "old.test": (old.cert, old.key, "expired at"),
    }
    give(ns, "good.test", good.cert, good.key)
    for host, (cert, key, part) in faults.items():
        give(ns, host, cert, key)
        ns.wait("dm", host, "False", reason="CertificateProvisionFailed")
        reported(ns, "dm", host, part, "Ready")
        assert tls.get(knap, host, root.cert) is None
    ns.wait("dm", "good.test")
    assert served(knap, "good.test", root.cert) == good.serial

    mended = tls.Pair("old.test", root)
    ns.replace(tls.tls_secret("old.test", mended.cert, mended.key))
    ns.wait("dm", "old.test")
    assert served(knap, "old.test", root.cert) == mended.serial
