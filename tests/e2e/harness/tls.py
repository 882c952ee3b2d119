"""Certificates, an HTTPS client, and pebble, the ACME server that Let's Encrypt makes for tests."""
import base64
import contextlib
import datetime
import http.client
import json
import os
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .api import read_response
from .host import free_port, until
from .namespace import condition
from .registry import Identity
from .workloads import secret

DAY = datetime.timedelta(days=1)
PROVISIONED = "CertificateProvisioned"


def key_pem(key):
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                             serialization.NoEncryption()).decode()


class Pair:
    """A certificate for `name` and its key, in PEM. Without an issuer it is a root."""

    def __init__(self, name, issuer=None, ca=False, life=DAY, key=None):
        self.private = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer, now = issuer or self, datetime.datetime.utcnow()
        self.serial = x509.random_serial_number()
        certificate = (
            x509.CertificateBuilder(signer.subject, self.subject, self.private.public_key(),
                                    self.serial)
            .not_valid_before(now - 2 * DAY).not_valid_after(now + life)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
            .add_extension(x509.BasicConstraints(ca or not issuer, None), True)
            .sign(signer.private, hashes.SHA256()))
        self.cert = certificate.public_bytes(serialization.Encoding.PEM).decode()
        self.key = key_pem(self.private)


def tls_secret(name, cert, key):
    return {**secret(name, **{"tls.crt": cert, "tls.key": key}), "type": "kubernetes.io/tls"}


def local_ca(knap):
    data = knap.namespace("knative-serving").get("secrets", "knap-local-ca")["data"]
    return base64.b64decode(data["ca.crt"]).decode()


def trusting(ca):
    return ssl.create_default_context(cadata=ca)


def connect(knap, host, context, session=None):
    """A verified HTTP/1.1 connection to the TLS listener."""
    connection = http.client.HTTPConnection(host, knap.tls_port)
    connection.sock = context.wrap_socket(
        socket.create_connection((knap.address, knap.tls_port), 60), server_hostname=host,
        session=session)
    return connection


def get(knap, host, ca, path="/"):
    """The response, with the `serial` of the certificate; None if the handshake fails."""
    try:
        connection = connect(knap, host, trusting(ca))
    except ssl.SSLError:
        return None
    with contextlib.closing(connection):
        serial = int(connection.sock.getpeercert()["serialNumber"], 16)
        connection.request("GET", path)
        response = read_response(connection)
        response.serial = serial
        return response


def map_host(ns, host, **spec):
    ref = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"}
    ns.create({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
               "metadata": {"name": host},
               "spec": {"ref": ref, **spec}})


def served(knap, host, ca, other_than=None):
    """Waits for a certificate that the CA signed, and returns its serial number."""
    def check():
        response = get(knap, host, ca)
        assert response and response.serial != other_than
        return response
    response = until(check, f"a certificate for {host}")
    assert response.status == 200 and "Hello" in response.text
    return response.serial


def reported(ns, kind, name, part, type=PROVISIONED):
    """Waits for a condition with that in its message."""
    def check():
        found = condition(ns.get(kind, name), type)
        assert part in found.get("message", ""), found
        return found
    return until(check, f"{name} to report {part}")


@contextlib.contextmanager
def running(command, log, **env):
    with open(log, "w") as out, subprocess.Popen(command, stdout=out, stderr=out,
                                                 env={**os.environ, **env}) as process:
        try:
            yield
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Pebble:
    def __init__(self, folder):
        self.identity = Identity(folder, "pebble")
        self.log_path = Path(folder, "pebble.log")
        self.port, self.management_port = free_port(), free_port()

    def issuer(self, **fields):
        """The `acme` of a ClusterIssuer."""
        bundle = base64.b64encode(self.identity.certificate_file.read_bytes()).decode()
        return {"server": f"https://127.0.0.1:{self.port}/dir", "caBundle": bundle,
                "email": "ops@example.org", "privateKeySecretRef": {"name": "acme-account"},
                "solvers": [{"http01": {"ingress": {"class": "kourier"}}}], **fields}

    def root(self):
        context = trusting(self.identity.certificate_file.read_text())
        connection = http.client.HTTPSConnection("127.0.0.1", self.management_port, context=context)
        with contextlib.closing(connection):
            connection.request("GET", "/roots/0")
            return read_response(connection).text


@contextlib.contextmanager
def pebble(http_port, **settings):
    """It finds every name at 127.0.0.1, validates on `http_port`, and refuses many good nonces."""
    with tempfile.TemporaryDirectory(prefix="knap-pebble-") as folder:
        server, dns_port, control_port = Pebble(folder), free_port(), free_port()
        config = Path(folder, "config.json")
        config.write_text(json.dumps({"pebble": {
            "listenAddress": f"127.0.0.1:{server.port}",
            "managementListenAddress": f"127.0.0.1:{server.management_port}",
            "certificate": str(server.identity.certificate_file),
            "privateKey": str(server.identity.key_file),
            "httpPort": http_port, "tlsPort": free_port(), **settings}}))
        dns = ["pebble-challtestsrv", "-dns01", f"127.0.0.1:{dns_port}", "-defaultIPv6", "",
               "-management", f"127.0.0.1:{control_port}",
               "-http01", "", "-https01", "", "-tlsalpn01", ""]
        acme = ["pebble", "-strict", "-config", config, "-dnsserver", f"127.0.0.1:{dns_port}"]
        with running(dns, Path(folder, "dns.log")), \
                running(acme, server.log_path, PEBBLE_VA_NOSLEEP="1", PEBBLE_WFE_NONCEREJECT="20",
                        PEBBLE_AUTHZREUSE="0"):
            ports = dns_port, server.port, server.management_port
            until(lambda: all(map(listens, ports)), "pebble to listen")
            yield server
