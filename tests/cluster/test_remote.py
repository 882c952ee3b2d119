"""knap as a client of a real API server, through a relay that records requests and spoils some."""
import base64
import contextlib
import http.client
import json
import socket
import ssl
import time
from collections import namedtuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from harness.client import Client
from harness.host import until
from harness.kubernetes import kube_apiserver
from harness.namespace import service
from harness.registry import Identity, http_server
from harness.server import Replica

SERVICES = "/apis/serving.knative.dev/v1/services"
Call = namedtuple("Call", "method path query time token")


def status(code, reason):
    return {"kind": "Status", "apiVersion": "v1", "code": code, "reason": reason,
            "message": f"the test says {reason}"}


class Relay:
    """It lets in `token`, and makes pages of two objects. `spoil(call, request)` may act first,
    and returns True if it has answered."""

    def __init__(self, api):
        self.api, self.token, self.calls, self.watches = api, "first", [], {}
        self.spoil = lambda call, request: False

    def handle(self, request):
        url = urlsplit(request.path)
        call = Call(request.command, url.path, dict(parse_qsl(url.query)), time.monotonic(),
                    request.headers.get("Authorization", "").removeprefix("Bearer "))
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        self.calls.append(call)
        with contextlib.suppress(OSError, http.client.HTTPException):
            if self.token and call.token != self.token:
                request.answer(401, status(401, "Unauthorized"))
            elif not self.spoil(call, request):
                self.forward(call, request, body)

    def forward(self, call, request, body):
        query = {**call.query, **({"limit": 2} if "limit" in call.query else {})}
        fields = {name: request.headers[name] for name in ("Accept", "Content-Type")}
        with self.api.send(call.method, f"{call.path}?{urlencode(query)}", body, fields) as server:
            upstream, response = server.sock, server.getresponse()
            if "watch" not in query:
                request.answer(response.status, response.read())
                return
            request.send_response(response.status)
            request.end_headers()
            self.watches[call.path] = upstream
            while piece := response.read1():
                request.wfile.write(piece)

    def cut(self, path):
        with contextlib.suppress(OSError):
            until(lambda: path in self.watches, f"a watch of {path}")
            socket.socket.shutdown(self.watches.pop(path), socket.SHUT_RDWR)

    def of(self, path, since=0):
        return [call for call in self.calls[since:] if call.path == path]


class InPod(Replica):
    """Finds its credentials where the kubelet puts them."""
    MOUNT = """mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
        ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@" """

    def command(self):
        return ["unshare", "--mount", "sh", "-c", self.MOUNT, self.folder, "env", "-u",
                "KUBECONFIG", *super().command()]


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    """An API server with the CRDs and no controllers. Of the cluster it uses the network."""
    with kube_apiserver() as api:
        client = Client(tmp_path_factory.mktemp("client"), api.kubeconfig)
        printed = client.cli("install", "--image", "knap", "--serving-only", "-o", "json").stdout
        for obj in json.loads(printed)["items"]:
            if obj["kind"] in ("Namespace", "ConfigMap"):
                api.call("POST", api.path(obj), obj)
            elif obj["kind"] == "CustomResourceDefinition":
                obj["spec"].pop("conversion", None)
                api.call("POST", api.path(obj), obj)
        client.kubectl("wait", "crd", "--all", "--for=condition=Established")
        del api.resources
        client.api = api
        yield client


@contextlib.contextmanager
def relaying(server, folder, client_ca=None):
    relay, identity = Relay(server.api), Identity(folder, "relay")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.certificate_file, identity.key_file)
    if client_ca:
        tls.load_verify_locations(client_ca)
        tls.verify_mode = ssl.CERT_REQUIRED
    with http_server(relay.handle, tls) as relay.host:
        relay.ca = identity.certificate_file.read_bytes()
        yield relay
        for path in list(relay.watches):
            relay.cut(path)


def create(ns, name):
    """Nothing gives it defaults here. Its image is absent, so that knap has little else to do."""
    return ns.create(service(name, container={"name": "app", "image": "knap.local/absent"},
                             traffic=[{"latestRevision": True, "percent": 100}]))


def await_children(ns, *names):
    until(lambda: {c["metadata"]["name"] for c in ns.list("configurations")} >= set(names),
          f"the Configurations of {names}")


def test_a_client_certificate_in_a_kubeconfig(server, tmp_path):
    user = Identity(tmp_path, "user")
    with relaying(server, tmp_path, user.certificate_file) as relay:
        relay.token = None
        (tmp_path / "kubeconfig").write_text(json.dumps({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {
                "server": f"https://{relay.host}",
                "certificate-authority-data": base64.b64encode(relay.ca).decode()}}],
            "users": [{"name": "u", "user": {"client-certificate": str(user.certificate_file),
                                             "client-key": str(user.key_file)}}]}))
        knap = Replica(tmp_path, tmp_path / "kubeconfig", "--serving-only")
        with contextlib.ExitStack() as stack:
            stack.callback(knap.stop)
            knap.spawn()
            until(knap.is_ready, "knap to have read the cluster")


class TestInAPod:
    @pytest.fixture(scope="class")
    def running(self, server, tmp_path_factory):
        folder, early = tmp_path_factory.mktemp("pod"), server.namespace()
        for name in "abcde":
            create(early, name)
        with relaying(server, folder) as relay, contextlib.ExitStack() as stack:
            (folder / "ca.crt").write_bytes(relay.ca)
            (folder / "token").write_text(relay.token)
            knap = InPod(folder, server.kubeconfig, "--serving-only")
            knap.env["KUBERNETES_SERVICE_HOST"], knap.env["KUBERNETES_SERVICE_PORT"] = (
                relay.host.split(":"))
            stack.callback(knap.stop)
            yield knap.start(), relay, early

    @pytest.fixture
    def knap(self, running):
        return running[0]

    @pytest.fixture
    def relay(self, running):
        relay = running[1]
        yield relay
        relay.spoil = lambda call, request: False

    @pytest.fixture
    def ns(self, server):
        return server.namespace()

    def test_a_list_comes_in_pages(self, running, relay):
        await_children(running[2], *"abcde")
        lists = [call for call in relay.of(SERVICES) if "watch" not in call.query]
        assert ["continue" in call.query for call in lists] == [False, True, True]

    def test_a_watch_resumes_where_it_was_cut(self, relay, ns):
        seen = create(ns, "before")["metadata"]["resourceVersion"]
        await_children(ns, "before")
        since = len(relay.calls)
        relay.cut(SERVICES)
        create(ns, "after")
        await_children(ns, "after")
        again = relay.of(SERVICES, since)
        assert again and all("watch" in call.query for call in again)
        assert int(again[0].query["resourceVersion"]) >= int(seen)

    def test_after_410_a_list_shows_what_was_missed(self, relay, ns):
        create(ns, "gone")
        await_children(ns, "gone")

        def expire(call, request):
            if call.path == SERVICES and "watch" in call.query:
                relay.spoil = lambda call, request: False
                ns.delete("ksvc", "gone")
                create(ns, "new")
                event = {"type": "ERROR", "object": status(410, "Expired")}
                request.answer(200, json.dumps(event).encode() + b"\n")
                return True

        since, relay.spoil = len(relay.calls), expire
        relay.cut(SERVICES)
        await_children(ns, "new")
        until(lambda: "watch" in relay.of(SERVICES, since)[-1].query, "the list to end")
        assert "limit" in relay.of(SERVICES, since)[1].query

        # Had knap kept the Service, it would make its child again, before that of a later one.
        ns.delete("configurations", "gone")
        ns.delete("configurations", "new")
        await_children(ns, "new")
        assert not ns.get("configurations", "gone")

    def test_a_stray_404_deletes_nothing(self, relay, ns):
        create(ns, "app")
        await_children(ns, "app")
        since = len(relay.calls)
        relay.spoil = lambda call, request: call.path == SERVICES and not request.answer(404)
        relay.cut(SERVICES)
        until(lambda: len(relay.of(SERVICES, since)) >= 2, "knap to have had the 404")
        ns.delete("configurations", "app")
        await_children(ns, "app")

        relay.spoil = lambda call, request: False
        until(lambda: "watch" in relay.of(SERVICES)[-1].query, "a new watch")

    @pytest.mark.parametrize("method", ["GET", "POST"])
    def test_retry_after_is_obeyed(self, relay, ns, method):
        path = SERVICES if method == "GET" else ns.path("configurations")

        def throttle(call, request):
            if call.path == path:
                relay.spoil = lambda call, request: False
                request.answer(429, status(429, "TooManyRequests"), {"Retry-After": 2})
                return True

        since, relay.spoil = len(relay.calls), throttle
        if method == "GET":
            relay.cut(SERVICES)
            until(lambda: relay.of(SERVICES, since), "the next watch")
        create(ns, "app")
        await_children(ns, "app")
        refused, again = relay.of(path, since)[:2]
        assert again.time - refused.time >= 1.99

    def test_a_conflict_loses_neither_write(self, relay, ns):
        create(ns, "app")
        await_children(ns, "app")

        def write_first(call, request):
            if (call.method, call.path) == ("PUT", ns.path("configurations", "app")):
                relay.spoil = lambda call, request: False
                ns.patch("configurations", "app", {"metadata": {"finalizers": ["test.dev/mine"]}})

        relay.spoil = write_first
        ns.patch("ksvc", "app", {"spec": {"template": {"spec": {"timeoutSeconds": 7}}}})
        until(lambda: ns.get("configurations", "app")["spec"]["template"]["spec"].get(
            "timeoutSeconds") == 7, "the edit to be passed on")
        assert ns.get("configurations", "app")["metadata"]["finalizers"] == ["test.dev/mine"]

    def test_an_event_that_recurs_is_counted(self, ns):
        create(ns, "app")
        await_children(ns, "app")
        ns.delete("configurations", "app")
        until(lambda: [event["count"] for event in ns.list("events")
                       if event["message"] == 'Created Configuration "app"'] == [2])

    def test_a_rotated_token_is_read(self, knap, relay, ns):
        (knap.folder / "token").write_text("second\n")
        relay.token = "second"
        relay.cut(SERVICES)
        create(ns, "app")
        await_children(ns, "app")
        assert relay.of(SERVICES)[-1].token == "second"
