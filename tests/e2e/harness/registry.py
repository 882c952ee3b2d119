"""Debian's docker-registry, with a token server and a storage server to put beside it."""
import base64
import contextlib
import datetime
import gzip
import http.client
import http.server
import ipaddress
import json
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .api import read_response
from .host import free_port, until
from .images import ARCHITECTURE, MEDIA, digest

USER, PASSWORD, REFRESH_TOKEN = "alice", "se:cr et", "refresh+me"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

COMPRESSORS = {
    "": bytes,
    "+gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "+zstd": lambda data: subprocess.check_output(["zstd", "-1"], input=data),
}


class Identity:
    """A key with a certificate that it signed itself."""

    def __init__(self, folder, name, address="127.0.0.1"):
        self.key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now, day = datetime.datetime.utcnow(), datetime.timedelta(days=1)
        names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address(address))]
        self.certificate = (
            x509.CertificateBuilder(subject, subject, self.key.public_key(), 1)
            .not_valid_before(now - day).not_valid_after(now + day)
            .add_extension(x509.SubjectAlternativeName(names), False)
            .add_extension(x509.BasicConstraints(True, None), True)
            .sign(self.key, hashes.SHA256()))
        self.certificate_file = Path(folder, f"{name}.crt")
        self.key_file = Path(folder, f"{name}.key")
        self.certificate_file.write_bytes(self.certificate.public_bytes(serialization.Encoding.PEM))
        self.key_file.write_bytes(self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption()))


class Handler(http.server.BaseHTTPRequestHandler):
    """Hands each request to its server's `handle`."""

    def do_GET(self):
        self.server.handle(self)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def answer(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def http_server(handle, tls=None):
    """Yields the host and port at which handle(request) answers."""
    with Server(("127.0.0.1", free_port()), Handler) as server:
        server.handle = handle
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True,
                                            do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield "%s:%d" % server.server_address
        finally:
            server.shutdown()


class Registry(contextlib.ExitStack):
    """`auth` is None, "basic" or "token"; with tokens, anyone may pull from public/*. With
    `redirect`, blobs come from another server: see serve_storage."""

    def __init__(self, auth=None, tls=False, redirect=False, address="127.0.0.1"):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="knap-registry-")))
        self.address = (address, free_port())
        self.host = "%s:%d" % self.address
        self.auth, self.process = auth, None
        self.identity = Identity(self.folder, "registry.test", address)
        self.storage_requests, self.storage_faults = [], {}
        self.config = {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": str(self.folder)}},
            "http": {"addr": self.host, "secret": "none"},
        }
        if tls:
            self.config["http"]["tls"] = {"certificate": str(self.identity.certificate_file),
                                          "key": str(self.identity.key_file)}
        if auth:
            self.config["auth"] = self.basic_auth() if auth == "basic" else self.token_auth()
        if redirect:
            base = f"http://{self.enter_context(http_server(self.serve_storage))}"
            self.config["middleware"] = {
                "storage": [{"name": "redirect", "options": {"baseurl": base}}]}
        self.callback(self.stop)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def start(self):
        config = self.folder / "config.yml"
        config.write_text(json.dumps(self.config))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(["docker-registry", "serve", config],
                                            stdout=log, stderr=log)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(self.address) == 0 or self.process.poll() is not None
        until(listening, "the registry")
        assert self.process.poll() is None, self.log()
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def basic_auth(self):
        path = self.folder / "htpasswd"
        path.write_bytes(subprocess.check_output(["htpasswd", "-nbBC4", USER, PASSWORD]))
        return {"htpasswd": {"realm": "test", "path": str(path)}}

    def token_auth(self):
        realm = f"http://{self.enter_context(http_server(self.serve_token))}/token"
        return {"token": {"realm": realm, "service": "registry", "issuer": "test",
                          "rootcertbundle": str(self.identity.certificate_file)}}

    def token(self, repository, actions):
        der = self.identity.certificate.public_bytes(serialization.Encoding.DER)
        claims = {"iss": "test", "aud": "registry", "exp": int(time.time()) + 600,
                  "access": [{"type": "repository", "name": repository, "actions": actions}]}
        return jwt.encode(claims, self.identity.key, "ES256",
                          {"x5c": [base64.b64encode(der).decode()]})

    def serve_token(self, request):
        form = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        query = {k: v[0] for k, v in parse_qs(form or urlsplit(request.path).query).items()}
        login = request.headers["Authorization"] or query.get("refresh_token")
        if query["service"] != "registry" or login not in (None, f"Basic {BASIC}", REFRESH_TOKEN):
            return request.answer(401)
        repository = query["scope"].split(":")[1]
        actions = ["pull"] if login or repository.startswith("public/") else []
        request.answer(200, {"access_token" if form else "token": self.token(repository, actions)})

    def serve_storage(self, request):
        """Notes (digest, headers) in storage_requests. storage_faults maps a digest to a function
        that answers its next request instead, given the request and the blob."""
        blob = "sha256:" + request.path.split("/")[-2]
        self.storage_requests.append((blob, request.headers))
        data = self.blob_file(blob).read_bytes()
        fault = self.storage_faults.pop(blob, None)
        if fault:
            return fault(request, data)
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        request.answer(206 if start else 200, data[start:], part if start else None)

    def blob_file(self, blob):
        return self.folder / f"docker/registry/v2/blobs/sha256/{blob[7:9]}/{blob[7:]}/data"

    def call(self, method, repository, path, body=None, media="application/octet-stream"):
        if "tls" in self.config["http"]:
            trust = ssl.create_default_context(cafile=self.identity.certificate_file)
            connection = http.client.HTTPSConnection(self.host, context=trust)
        else:
            connection = http.client.HTTPConnection(self.host)
        login = (f"Bearer {self.token(repository, ['pull', 'push'])}" if self.auth == "token"
                 else f"Basic {BASIC}")
        with contextlib.closing(connection):
            connection.request(method, path if "://" in path else f"/v2/{repository}/{path}", body,
                               {"Authorization": login, "Content-Type": media})
            response = read_response(connection)
        assert response.status < 300, response.text
        return response

    def push_blob(self, repository, data, media):
        location = self.call("POST", repository, "blobs/uploads/").headers["Location"]
        self.call("PUT", repository, f"{location}&digest={digest(data)}", data)
        return {"mediaType": MEDIA + media, "digest": digest(data), "size": len(data)}

    def push_document(self, name, media, **fields):
        repository, tag = name.split(":")
        data = json.dumps({"schemaVersion": 2, "mediaType": MEDIA + media, **fields}).encode()
        self.call("PUT", repository, f"manifests/{tag}", data, MEDIA + media)
        return {"mediaType": MEDIA + media, "digest": digest(data), "size": len(data)}

    def push(self, name, layers, architecture=ARCHITECTURE, **config):
        """Pushes "repository:tag", and returns its descriptor. A layer is a tar, or a pair of one
        and a key of COMPRESSORS. `config` is Entrypoint, Env etc."""
        repository = name.split(":")[0]
        layers = [layer if isinstance(layer, tuple) else (layer, "") for layer in layers]
        platform = {"os": "linux", "architecture": architecture}
        document = {**platform, "config": config,
                    "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar, _ in layers]}}
        descriptor = self.push_document(
            name, "manifest.v1+json",
            config=self.push_blob(repository, json.dumps(document).encode(), "config.v1+json"),
            layers=[self.push_blob(repository, COMPRESSORS[kind](tar), f"layer.v1.tar{kind}")
                    for tar, kind in layers])
        return {**descriptor, "platform": platform}

    def push_index(self, name, descriptors):
        return self.push_document(name, "index.v1+json", manifests=descriptors)

    def secret(self, name, **login):
        """A pull secret; `login` is its entry for this registry, by default the right one."""
        config = json.dumps({"auths": {self.host: login or {"auth": BASIC}}})
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
                "type": "kubernetes.io/dockerconfigjson",
                "stringData": {".dockerconfigjson": config}}
