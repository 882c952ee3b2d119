"""HUP executes the file that is now at knap's path, and nobody notices."""
import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import streams
from harness.api import read_response
from harness.client import BINARY
from harness.flows import Subscribers, event_headers, ready
from harness.footprint import ALWAYS, alive, children, identities
from harness.host import until
from harness.load import Load
from harness.namespace import service
from harness.workloads import core, deployment, pod, ready_pods, script
from harness.writers import KeptAlive, Writers

LONG = bool(os.environ.get("KNAP_LONG"))
ONE = {"min-scale": 1, "max-scale": 1}


def start(own_knap):
    knap = own_knap("--workers", "2", start=False)
    knap.binary = knap.folder / "knap"
    knap.binary.symlink_to(BINARY)
    knap.manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    knap.manager.settimeout(60)
    knap.manager.bind(f"\0manager-{knap.port}")
    knap.env["NOTIFY_SOCKET"] = f"@manager-{knap.port}"
    knap.start().import_image()
    assert notice(knap) == "READY=1"
    return knap, knap.namespace("default")


def notice(knap):
    return knap.manager.recv(100).decode().split()[0]


def install(knap, content=None, mode=0o755):
    """As a package manager does. Without `content`, a copy of the real one."""
    draft = knap.binary.with_suffix(".new")
    if content is None:
        shutil.copyfile(BINARY, draft)
    else:
        draft.write_bytes(content)
    draft.chmod(mode)
    draft.rename(knap.binary)


def upgrade(knap):
    """The first is to a new file. Copying it for each would take most of the time."""
    if knap.binary.is_symlink():
        install(knap)
    knap.upgrade()
    assert [notice(knap), notice(knap)] == ["RELOADING=1", "READY=1"]
    assert os.path.samefile(f"/proc/{knap.pid()}/exe", knap.binary)
    status = Path(f"/proc/{knap.pid()}/status").read_text()
    assert "Name:\tknap\n" in status and "CapBnd:\t0000000000000000" in status


def refusal_of(knap):
    knap.process.send_signal(signal.SIGHUP)
    assert [notice(knap), notice(knap)] == ["RELOADING=1", "READY=1"]
    assert os.path.samefile(f"/proc/{knap.pid()}/exe", BINARY)
    return knap.log().rpartition("upgrading: trying")[2]


def remnants(knap):
    return set(children(knap.pid())) - {knap.keeper()}


@pytest.mark.long
def test_no_request_is_dropped_and_no_pod_restarted(own_knap):
    knap, ns = start(own_knap)
    ns.create(service("limited", scaling=ONE, containerConcurrency=1))
    ns.create(service("full", scaling=ONE, containerConcurrency=1))
    ns.create(deployment("db"))
    ns.create(core("Service", "db", spec={"selector": {"app": "db"}, "ports": [{"port": 8080}]}))
    ns.deploy("hello", scaling=ALWAYS)
    ns.wait("ksvc", "limited")
    ns.wait("ksvc", "full")
    ready_pods(ns, "db")
    until(lambda: ns.get("endpoints", "db")["subsets"])
    ns.create(pod("reader", script("exec wget -qO- 'http://db:8080/drip?n=1000000&ms=100'")))
    until(lambda: ns.wait("pods", "reader") and ns.logs("reader"))
    client = KeptAlive(knap)

    def call_limited():
        response = client.post(ns.host("limited"), "/?sleep=20", "body")
        assert (response.status, response.headers["X-Open"]) == (200, "1"), response.text

    def call_through_pod():
        """A new connection, and from the pod a lookup and a connection to a cluster IP."""
        assert "Hello" in ns.sh("hello", "wget -qO- http://db:8080/")

    with Subscribers() as subscribers, contextlib.ExitStack() as stack:
        writers = Writers(ns, subscribers)
        before = identities(ns)
        idle = stack.enter_context(contextlib.closing(knap.connect()))
        stack.callback(client.close)
        stack.callback(writers.producer.close)
        loads = [stack.enter_context(Load(attempt, clients)) for attempt, clients in [
            (call_limited, 3), (call_through_pod, 1), (writers.write_object, 1),
            (writers.send_event, 2)]]
        with ns.hold("full"):
            for turn in range(20 if LONG else 2):
                if turn % 4 == 0:  # it cannot wait through more upgrades than that
                    queued = stack.enter_context(contextlib.closing(knap.connect()))
                    queued.request("POST", "/echo", "patient", {"Host": ns.host("full")})
                for _ in range(2):
                    idle.request("POST", "/echo", "kept", {"Host": ns.host("hello")})
                    assert read_response(idle).text == "kept"
                for load in loads:
                    load.go_on(3)
                upgrade(knap)
            idle.request("POST", "/echo", "kept", {"Host": ns.host("hello")})
            assert read_response(idle).text == "kept"
            for load in loads:
                load.go_on(3)
        response = read_response(queued)
        assert (response.text, response.headers["X-Open"]) == ("patient", "1")
        stack.close()
        assert [load.failures for load in loads] == [[]] * len(loads)
        writers.assert_nothing_lost()

    read = len(ns.logs("reader"))
    until(lambda: len(ns.logs("reader")) > read, "the connection to the cluster IP to go on")
    assert identities(ns) == before
    if LONG:  # its idle connections keep the later remnants for 30 s
        until(lambda: len(remnants(knap)) == 1, "all but the remnant with that connection to end")
    ns.delete("pods", "reader")
    ns.delete("deployments", "db")
    until(lambda: not remnants(knap), "the remnants to end")
    knap.stop()
    assert notice(knap) == "STOPPING=1"


def test_a_cold_start_goes_on_and_a_stop_waits_for_an_old_stream(own_knap):
    knap, ns = start(own_knap)
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    gate = "trap 'exec /app' USR1; echo waiting; sleep 1000 & wait"
    ns.deploy("slow", scaling={"initial-scale": 0}, container={"command": ["sh", "-c", gate]})
    with contextlib.closing(knap.connect()) as waiting:
        waiting.request("POST", "/echo", "cold", {"Host": ns.host("slow")})
        [name] = before = until(lambda: [p for p in ns.pods("slow") if
                                         p["status"]["phase"] == "Running"] and identities(ns))
        until(lambda: ns.logs(name))
        upgrade(knap)
        os.kill(before[name][2], signal.SIGUSR1)
        response = read_response(waiting)
        assert (response.text, response.headers["X-Pod"]) == ("cold", name)

    with ns.hold("slow"):
        upgrade(knap)
        knap.process.send_signal(signal.SIGTERM)
        assert notice(knap) == "STOPPING=1"
    knap.process.wait(25)


@pytest.mark.long
def test_a_server_does_not_relay_events_to_itself(own_knap):
    """From its second upgrade on, it has the very listener to which it relays them."""
    knap, ns = start(own_knap)
    broker = urlsplit(ready(ns, "Broker", "default")["status"]["address"]["url"])

    def ports():
        rows = knap.run("ss", "-Htlnp").stdout.splitlines()
        return {row.split()[3].rpartition(":")[2] for row in rows if f"pid={knap.pid()}," in row}

    at_first = ports()
    knap.upgrade()
    [relay] = ports() - at_first

    def relayed():
        return knap.run("ss", "-Htn", "state", "established", "dport", "=",
                        f":{relay}").stdout.count("\n")

    with contextlib.ExitStack() as stack:
        def post(body, **headers):
            connection = stack.enter_context(contextlib.closing(knap.connect(internal=True)))
            connection.request("POST", broker.path, body,
                               {"Host": broker.netloc, **event_headers(), **headers})
            return connection

        slow = post(None, **{"Content-Length": "4", "Expect": "100-continue"})
        assert slow.sock.recv(100, socket.MSG_PEEK).startswith(b"HTTP/1.1 100")
        knap.process.send_signal(signal.SIGHUP)
        events = []
        until(lambda: events.append(post("body")) or relayed(), "an event to be relayed")
        for _ in range(200):  # turns of the loops, in which a chain of relays would grow
            assert knap.request("nobody.test").status == 404
        assert relayed() <= 2 * len(events)
        slow.send(b"body")
        assert {read_response(event).status for event in [slow, *events]} == {202}


@pytest.mark.long
def test_a_binary_that_cannot_take_over_is_refused(own_knap):
    knap, ns = start(own_knap)
    ns.deploy("hello", scaling=ALWAYS)
    with open(BINARY, "rb") as real:
        whole = real.read()
    cut_short = whole[:100_000]
    for change, cause in [
        (knap.binary.unlink, "No such file"),
        (lambda: install(knap, cut_short), "it was ended by signal"),
        (lambda: install(knap, cut_short, 0o700), "cannot execute it: permission denied"),
        (lambda: install(knap, b"#!/bin/sh\necho sorry >&2; exit 3"), "status 3, and said: sorry"),
        (lambda: install(knap, Path("/bin/true").read_bytes()), "status 0, and said: nothing"),
    ]:
        change()
        with ns.hold("hello"):
            assert cause in refusal_of(knap)

    # These pass the trial. They crash at the start, or cannot reach the keeper or the database.
    before = identities(ns)
    damage = [(b"\0uv_poll_init\0", b"\0abort".ljust(14, b"\0")),
              (b"\0sendmsg\0", b"\0pread".ljust(9, b"\0")),
              (b"%s/objects.db\0", b"%s/objects/db\0")]
    for sound, broken in damage if LONG else damage[:1]:
        assert sound in whole
        install(knap, whole.replace(sound, broken))
        with ns.hold("hello"):
            assert "the old one is back" in refusal_of(knap)
    assert ns.request("hello").status == 200 and identities(ns) == before

    knap.binary.unlink()
    knap.binary.symlink_to(BINARY)
    catalog = knap.data_dir / "server/images/catalog.json"
    current = catalog.read_text()
    catalog.write_text(json.dumps({**json.loads(current), "version": 1000}))
    assert "newer" in refusal_of(knap)
    catalog.write_text(current)

    terms = {"handover": 1, "keeper": 0, "dataDir": str(knap.data_dir)}
    refusal = knap.run("env", f"KNAP_TRIAL={json.dumps(terms)}", BINARY, "serve", check=False)
    assert refusal.returncode and "the running one has 0: stop that one" in refusal.stderr
    knap.upgrade()
    assert ns.request("hello").status == 200


@pytest.mark.long
@pytest.mark.skipif(not LONG, reason="outlasts the window and the grace period of a scale to zero")
def test_a_websocket_keeps_its_pod(own_knap):
    knap, ns = start(own_knap)
    streams.install(knap)
    ns.deploy("echo", container=streams.WEBSOCKET, scaling={"window": "6s"})

    async def talk():
        async with streams.websocket(knap, ns.host("echo")) as stream:
            before = identities(ns)
            upgrade(knap)
            for _ in range(300):
                await stream.send("hello")
                assert await stream.recv() == "hello"
                await asyncio.sleep(0.2)
            assert identities(ns) == before
            assert "deletionTimestamp" not in ns.pods("echo")[0]["metadata"]

    asyncio.run(talk())


@pytest.mark.long
@pytest.mark.skipif(not LONG, reason="twenty upgrades")
def test_upgrades_leak_no_descriptor_and_an_http2_stream_outlasts_them(own_knap):
    knap, ns = start(own_knap)
    ns.deploy("hello", scaling=ALWAYS)

    def descriptors():
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in (knap.pid(), knap.keeper())]

    with subprocess.Popen(["curl", "-sN", "--http2-prior-knowledge", "-H",
                           f"Host: {ns.host('hello')}",
                           f"http://127.0.0.1:{knap.port}/drip?n=1000000&ms=50"],
                          stdout=subprocess.PIPE, bufsize=0) as curl:
        try:
            assert curl.stdout.read(1)
            upgrade(knap)
            at_first = descriptors()
            for _ in range(19):
                upgrade(knap)
            until(lambda: all(map(int.__le__, descriptors(), at_first)), f"at most {at_first}")
            for _ in range(3):  # the first takes all that has piled up
                assert curl.stdout.read(1 << 20)
            [remnant] = remnants(knap)
            knap.stop(signal.SIGKILL)
            until(lambda: not alive(remnant), "the remnant to go with its server")
        finally:
            curl.kill()
