"""The limits of docs/limits.md on real listeners, and faults that need real pods."""
import collections
import contextlib
import http.client
import itertools
import json
import os
import re
import resource
import select
import signal
import socket
import ssl
import struct
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from conftest import serving
from harness import tls
from harness.api import ApiError, read_response
from harness.client import BINARY
from harness.host import until
from harness.namespace import service
from harness.telemetry import metric
from harness.workloads import app, container_status, core, pod

OPEN_FILES = 1024
HEAD_BYTES = 64 * 1024
ALWAYS = {"min-scale": 1}
HOST = "app.default.localhost"
RESOLVER = "127.0.0.53"
LISTENERS = {  # the most connections, and a path
    "public": (OPEN_FILES * 3 // 4, "/"),
    "internal": (OPEN_FILES * 3 // 4, "/"),
    "tls": (OPEN_FILES * 3 // 4, "/"),
    "api": (256, "/version"),
    "metrics": (256, "/metrics"),
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A knap that may open few files, with one Service on all of the gateway's listeners."""
    settings = tmp_path_factory.mktemp("dns") / "resolv.conf"
    settings.write_text(f"nameserver {RESOLVER}\n")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        subprocess.run(["mount", "--bind", settings, "/etc/resolv.conf"], check=True)
        stack.callback(subprocess.run, ["umount", "/etc/resolv.conf"], check=True)
        knap = stack.enter_context(serving("--workers", "2", start=False))
        command = knap.command()
        knap.command = lambda: ["prlimit", f"--nofile={OPEN_FILES}", *command]
        knap.start().import_image()
        knap.configure("network", {"external-domain-tls": "enabled"})
        knap.namespace("default").deploy("app", scaling=ALWAYS)
        until(lambda: knap.namespace("knative-serving").get("secrets", "knap-local-ca"), "the CA")
        tls.served(knap, HOST, tls.local_ca(knap))
        yield knap


def dial(knap, listener):
    port = knap.port if listener == "public" else getattr(knap, f"{listener}_port")
    return socket.create_connection((knap.address, port), 60)


def ask(knap, listener, size=0):
    """Sends a head, which is padded to `size` bytes."""
    plain = dial(knap, listener)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    secure = listener in ("tls", "api")
    with context.wrap_socket(plain, server_hostname=HOST) if secure else plain as client:
        head = f"GET {LISTENERS[listener][1]} HTTP/1.1\r\nHost: {HOST}\r\nA: ".encode()
        client.sendall(head.ljust(size - 4, b"a") + b"\r\n\r\n")
        response = http.client.HTTPResponse(client)
        response.begin()
        response.text = response.read().decode()
        return response


def descriptors(knap):
    return len(os.listdir(f"/proc/{knap.pid()}/fd"))


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_head_at_the_limit_and_past_it(small, listener):
    assert ask(small, listener, HEAD_BYTES).status == 200
    response = ask(small, listener, HEAD_BYTES + 1)
    assert response.status == 431 and "64 KiB" in response.text


@pytest.mark.parametrize("listener", ["public", "tls", "api", "metrics"])
def test_silent_connections_are_bounded_and_make_way(small, listener):
    limit, before = LISTENERS[listener][0], descriptors(small)
    tries = collections.Counter()

    def answers(name):
        tries[name] += 1
        with contextlib.suppress(OSError):
            return ask(small, name).status == 200

    with contextlib.ExitStack() as stack:
        for _ in range(limit + 100):
            with contextlib.suppress(ConnectionResetError):
                stack.enter_context(dial(small, listener))
        for name in LISTENERS:
            until(lambda: answers(name), f"{name} to answer", timeout=25)  # before heads time out
        assert max(tries.values()) < 20, "requests were refused after the second of grace"
        assert descriptors(small) < before + limit + 20
    assert "too many open files" not in small.log()
    until(lambda: descriptors(small) < before + 20, "the connections to go")


def test_clients_vanish_mid_handshake_or_mid_write(small):
    """The stages of a request at the gateway are in tests/unit/gateway/faults_test.c."""
    ns, before, wire = small.namespace("default"), descriptors(small), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        small.api.tls.wrap_bio(ssl.MemoryBIO(), wire, server_hostname=HOST).do_handshake()
    hello, body = wire.read(), json.dumps(core("ConfigMap", "cut"))

    for reset in 0, 1:
        linger = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0)
        for listener, sent in itertools.product(["tls", "api"], [hello[:50], hello] * 5):
            with dial(small, listener) as client:
                client.setsockopt(*linger)
                client.sendall(sent)
                assert sent != hello or client.recv(1) == b"\x16"
        with small.api.send("POST", ns.path("cm"), body, {"Content-Length": len(body) + 1}) as api:
            api.sock.setsockopt(*linger)
    until(lambda: descriptors(small) < before + 5, "the connections to go", timeout=25)
    assert ns.get("configmaps", "cut") is None


def ask_at_once(client, host, path, count):
    """Starts HTTP/2, and sends that many requests in one write."""
    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload

    fields = b"\x82\x86\4%c%s\1%c%s" % (len(path), path.encode(), len(host), host.encode())
    client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0) +
                   frame(8, 0, 0, struct.pack(">I", 1 << 30)) +
                   b"".join(frame(1, 5, 2 * n + 1, fields) for n in range(count)))


def hear(clients, words, times=1):
    """Reads until one of them has been sent the words that often."""
    heard = dict.fromkeys(clients, b"")
    while not any(text.count(words) >= times for text in heard.values()):
        ready = select.select(clients, [], [], 60)[0]
        assert ready, f"nobody heard {words}"
        for client in ready:
            piece = client.recv(1 << 16)
            assert piece, "a connection has closed"
            heard[client] += piece


def test_a_full_queue_refuses_only_its_own_requests(small):
    ns = small.namespace()
    ns.deploy("busy", scaling={"min-scale": 1, "max-scale": 1}, containerConcurrency=1)
    with ns.hold("busy"), contextlib.ExitStack() as stack:
        clients = [stack.enter_context(dial(small, "public")) for _ in range(41)]
        for client, count in zip(clients, [250] * 40 + [1]):
            ask_at_once(client, ns.host("busy"), "/count", count)
        hear(clients, b"10000 requests already wait")
        refusal = ns.request("busy")
        assert (refusal.status, refusal.headers["Knap-Reason"]) == (503, "QueueFull")
        assert ask(small, "public").status == 200

        for heard in 30, 250:  # the first leaves while most of its refusals are held back
            with dial(small, "public") as client:
                start = time.monotonic()
                ask_at_once(client, ns.host("busy"), "/count", 250)
                hear([client], b"10000 requests already wait", heard)
        assert time.monotonic() - start > 0.05, "the refusals were not paced"
        stack.close()
        until(lambda: metric(small.metrics_port, "revision_request_count", service_name="busy",
                             response_code="499") == 10_000, "the queue to empty")
    assert ns.request("busy", "/count").text.strip() == "1"
    small.discard(ns)


def test_scrapes_at_once(small):
    for status in range(400, 420):  # so that a scrape takes several turns
        small.request(HOST, f"/?status={status}")
    with dial(small, "metrics") as client:
        ask_at_once(client, "knap", "/metrics", 17)
        hear([client], b"Too many scrapes")
    until(lambda: ask(small, "metrics").status == 200, "the scrapes to be dropped")


def test_exec_sessions_in_a_pod(small):
    ns = small.namespace()
    ns.create(pod("box", app(), terminationGracePeriodSeconds=1))
    container_status(ns, "box", lambda status: "running" in status["state"])
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Protocol": "v5.channel.k8s.io"}
    path = ns.path("pods", "box/exec") + "?stdin=1&stdout=1&command=cat"
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(small.api.send("GET", path, None, upgrade)).sock
                    for _ in range(33)]
        hear(sessions, b"32 sessions run in the pod already")
    small.discard(ns)


def node_address(knap):
    return knap.namespace("default").get("nodes", "knap")["status"]["addresses"][0]["address"]


def test_dns_queries_that_await_a_silent_resolver(small):
    with socket.socket(type=socket.SOCK_DGRAM) as resolver, \
            socket.socket(type=socket.SOCK_DGRAM) as client:
        resolver.bind((RESOLVER, 53))
        client.connect((node_address(small), 53))
        waiting = set()

        def is_forwarded(name):
            client.send(name + b"\1\0\0\1\0\0\0\0\0\0\7outside\4test\0\0\1\0\1")
            while True:
                end = select.select([client, resolver], [], [], 60)[0][0]
                message = end.recv(512)
                assert end is resolver or message[3] & 15 == 2, "not SERVFAIL"
                if message[:2] == name:
                    return end is resolver
                waiting.remove(message[:2])  # it has timed out

        names = (struct.pack(">H", n) for n in range(5000))
        for name in itertools.takewhile(is_forwarded, names):
            waiting.add(name)
        assert len(waiting) == 512
    until(lambda: descriptors(small) < 256, "the queries to be given up")


def test_dns_drops_its_oldest_connection(small):
    node = node_address(small)
    query = b"id\1\0\0\1\0\0\0\0\0\0\3app\7default\3svc\7cluster\5local\0\0\1\0\1"

    def resolves(client):
        with contextlib.suppress(ConnectionError):
            client.sendall(struct.pack(">H", len(query)) + query)
            return client.recv(512)[2:4] == b"id"

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((node, 53), 60))
                   for _ in range(128)]
        assert resolves(clients[-1]) and resolves(clients[0])
        assert resolves(stack.enter_context(socket.create_connection((node, 53), 60)))
        assert not resolves(clients[0]) and resolves(clients[1])


def test_bodies_at_the_limit_and_past_it(small):
    ns = small.namespace("default")

    def post(text):
        response = small.api.raw("POST", ns.path("cm"), text, {"Content-Type": "application/yaml"},
                                 dryRun="All")
        return response.status, json.loads(response.body).get("message", "")

    def nested(depth):
        return "metadata: {name: x}\nunknown: " + "[" * depth + "]" * depth

    def aliased(count):
        return f"metadata: {{name: x}}\na: &a {'x' * 10_000}\nb: [{'*a,' * count}]"

    def stored(size):
        return json.dumps(core("ConfigMap", "x", data={"k": "v" * size}))

    small_object = json.dumps(core("ConfigMap", "x"))
    for within, past, code, says in [
        (small_object.ljust(3 << 20), small_object.ljust((3 << 20) + 1), 413, "3145728 bytes"),
        (stored(1 << 20), stored((1 << 20) + 3), 422, "data"),
        (nested(100), nested(101), 400, "100 levels"),
        (aliased(110), aliased(130), 400, "too large"),
    ]:
        assert post(within) == (201, "")
        status, message = post(past)
        assert status == code and says in message


def test_objects_at_the_limit_and_past_it(small):
    ns = small.namespace("default")

    def with_volumes(count):
        return pod("x", app(), volumes=[{"name": f"v{n}", "emptyDir": {}} for n in range(count)])

    def with_tags(count):
        return service("x", traffic=[{"tag": f"t{n}", "latestRevision": True,
                                      "percent": 0 if n else 100} for n in range(count)])

    def of_size(size):
        return service("x", container={"args": ["a" * 1000] * (size // 1003)})

    for within, past, code, says in [
        (with_volumes(256), with_volumes(257), 422, "at most 256 items"),
        (with_tags(1024), with_tags(1025), 422, "at most 1024 items"),
        (of_size((3 << 19) - 5000), of_size(3 << 19), 413, "the limit is 1572864"),
    ]:
        ns.create(within, dryRun="All")
        with pytest.raises(ApiError, match=f"^{code} .*{says}"):
            ns.create(past, dryRun="All")


def test_deep_json_and_long_patches(small):
    ns = small.namespace("default")
    deep = '{"metadata": {"name": "x"}, "unknown": ' + "[" * 1_000_000
    with pytest.raises(ApiError, match="^400 .*depth"):
        small.api.call("POST", ns.path("cm"), deep)

    def patch(count):
        ns.patch("ksvc", "app", [{"op": "test", "path": "/kind", "value": "Service"}] * count,
                 "application/json-patch+json", dryRun="All")

    patch(10_000)
    with pytest.raises(ApiError, match="^400 .*10000 operations"):
        patch(10_001)


def test_a_watch_that_is_not_read_ends_with_410(small):
    ns = small.namespace()
    ns.create(core("ConfigMap", "x"))
    socket_bytes = int(Path("/proc/sys/net/ipv4/tcp_wmem").read_text().split()[2])
    with ns.watch("configmaps") as events:
        for n in range(socket_bytes // 1_000_000 + 7):  # more than that and the history hold
            ns.patch("configmaps", "x", {"data": {"k": f"{n:<1000000}"}})
        *changes, last = events
    assert (last["type"], last["object"]["code"]) == ("ERROR", 410)
    seen = [int(event["object"]["data"]["k"]) for event in changes[1:]]
    assert seen == list(range(len(seen)))
    small.discard(ns)


def test_a_malformed_url_is_no_way_past_authentication(small):
    assert small.api.raw("GET", "/api/%zz", None, {"Authorization": ""}).status == 401


def pid_with_argument(marker):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if marker.encode() in path.read_bytes():
                return int(path.parent.name)


@pytest.mark.parametrize("version", ["--http1.1", "--http2-prior-knowledge"])
def test_a_pod_hangs_or_is_killed_mid_response(small, version):
    ns, marker = small.namespace(), str(uuid.uuid4())
    ns.deploy("app", scaling={"min-scale": 1, "max-scale": 1}, container={"args": [marker]},
              containerConcurrency=1, idleTimeoutSeconds=1)

    def cut_by(number):
        with subprocess.Popen(["curl", "-sfN", version, "-H", f"Host: {ns.host('app')}",
                               f"http://127.0.0.1:{small.port}/drip?n=100000&ms=20"],
                              stdout=subprocess.PIPE) as curl:
            assert curl.stdout.readline().startswith(b"data"), "the one slot is not free"
            os.kill(pid, number)
            curl.communicate(timeout=60)
        return curl.returncode

    pid, told = pid_with_argument(marker), (18, 92)  # a partial file, a broken stream
    assert until(lambda: cut_by(signal.SIGSTOP)) in told
    os.kill(pid, signal.SIGCONT)
    assert until(lambda: cut_by(signal.SIGKILL)) in told
    until(lambda: ns.request("app").status == 200, "the one slot to be free")
    small.discard(ns)


def test_a_sidecar_raises_its_limit_on_open_files():
    """Its share of connections follows that limit, and containerd gives a soft one of 1,024."""
    command = ["prlimit", f"--nofile={OPEN_FILES}:{2 * OPEN_FILES}", BINARY, "sidecar"]
    with subprocess.Popen(command) as sidecar:
        try:
            limits = Path(f"/proc/{sidecar.pid}/limits")
            until(lambda: re.search(rf"open files +{2 * OPEN_FILES} ", limits.read_text()))
        finally:
            sidecar.kill()


@contextlib.contextmanager
def no_descriptors(knap):
    """As the server's own user, since root in a container may lack the right."""
    owner = Path(f"/proc/{knap.pid()}/status").read_text()
    user, group = (int(re.search(rf"{kind}:\s+(\d+)", owner)[1]) for kind in ("Uid", "Gid"))

    def set_soft_limit(count):
        subprocess.run(["prlimit", f"--pid={knap.pid()}", f"--nofile={count}:"], check=True,
                       user=user, group=group)

    set_soft_limit(3)
    try:
        yield
    finally:
        set_soft_limit(resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def test_no_descriptor_left(own_knap):
    knap = own_knap("--workers", "1")
    ns = knap.namespace("default")
    ns.deploy("app", scaling=ALWAYS, container={
        "livenessProbe": {"httpGet": {"path": "/count"}, "periodSeconds": 1,
                          "failureThreshold": 1}})
    name = ns.pods("app")[0]["metadata"]["name"]
    path, authorization = ns.path("cm"), {"Authorization": f"Bearer {knap.api.token}"}
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(knap.api.send("GET", "/version"))
        read_response(api)
        gateway = stack.enter_context(contextlib.closing(knap.connect()))
        gateway.request("GET", "/", headers={"Host": "unknown"})
        read_response(gateway)

        def write(method, path, body, kind="json"):
            api.request(method, path, json.dumps(body),
                        {**authorization, "Content-Type": f"application/{kind}"})
            response = read_response(api)
            if response.status >= 400:
                raise ApiError(json.loads(response.body))
            return json.loads(response.body)

        with no_descriptors(knap):
            write("POST", path, core("ConfigMap", "written"))
            write("POST", ns.path("ksvc"), service("late"))
            gateway.request("GET", "/", headers={"Host": HOST})
            refusal = read_response(gateway)
            assert (refusal.status, refusal.headers["Knap-Reason"]) == (503, "Overloaded")
            waiting = [stack.enter_context(dial(knap, each)) for each in LISTENERS]
            waiting[0].sendall(f"GET / HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            until(lambda: knap.log().count("another connection: too many open files") >= 3,
                  "the gateway, the API and the metrics to say why")
            until(lambda: "a probe is put off" in knap.log(), "the liveness probe to be due")
        assert waiting[0].recv(12) == b"HTTP/1.1 200"

    assert ns.get("configmaps", "written")
    ns.wait("ksvc", "late")
    assert ns.request("late").status == 200
    assert ns.get("pods", name)["status"]["containerStatuses"][0]["restartCount"] == 0
