"""Events that a Broker stores and delivers, beside nginx proxying the same POST.

The subscriber is another nginx, which answers 202 and counts. Nothing is pinned: the load, the
subscriber and whatever stands between them share all cores.
"""
import contextlib
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path
from string import Template
from typing import Any, Iterator
from urllib.parse import urlsplit

from harness.flows import event_headers, manifest, ready
from harness.host import free_port, until
from harness.namespace import Namespace
from harness.tls import listens
from memory import total_mb
from result import Result
from rig import own_processes, running_knap

ROUNDS = 7
SECONDS = 2
CONNECTIONS = 64
TRIGGERS = 100
BACKLOG = 1_000_000
PAYLOAD = '{"padding":"%s"}' % ("x" * (1024 - len('{"padding":""}')))

NGINX = Template("""
daemon off;
worker_processes $WORKERS;
pid $FOLDER/nginx.pid;
events { worker_connections 4096; }
http {
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path $FOLDER/body;
    proxy_temp_path $FOLDER/proxy;
    $UPSTREAM
    server { listen 127.0.0.1:$PORT reuseport; $LOCATIONS }
}
""")
SUBSCRIBER = "location / { return 202; } location = /count { stub_status; }"
PROXY = """location / {
    proxy_pass http://to; proxy_http_version 1.1; proxy_set_header Connection "";
}"""
UPSTREAM = "upstream to { server %s; keepalive 128; keepalive_requests 1000000000; }"


@contextlib.contextmanager
def running_nginx(folder: Path, locations: str, upstream: str = "",
                  workers: int = 1) -> Iterator[int]:
    port = free_port()
    home = folder / f"nginx-{port}"
    home.mkdir()
    (home / "conf").write_text(NGINX.substitute(PORT=port, FOLDER=home, WORKERS=workers,
                                                UPSTREAM=upstream, LOCATIONS=locations))
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", home / "conf"]) as process:
        try:
            until(lambda: listens(port), "nginx to listen")
            yield port
        finally:
            process.terminate()


class Subscriber:
    def __init__(self, port: int) -> None:
        self.address, self.asked = f"127.0.0.1:{port}", 0

    def received(self) -> int:
        """By its own count, less the requests for that count."""
        self.asked += 1
        with urllib.request.urlopen(f"http://{self.address}/count") as response:
            return int(response.read().splitlines()[2].split()[2]) - self.asked


def post(folder: Path, port: int, url: str, seconds: int) -> int:
    """The number of events that were acknowledged."""
    script = folder / "post.lua"
    script.write_text(f"wrk.method = 'POST'\nwrk.body = '{PAYLOAD}'\n")
    headers = {**event_headers(type="type-0"), "Content-Type": "application/json",
               "Host": urlsplit(url).netloc}
    output = subprocess.check_output(
        ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "30s", "-s", str(script),
         *(f"-H{name}: {value}" for name, value in headers.items()),
         f"http://127.0.0.1:{port}{urlsplit(url).path}"], text=True)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return int(re.findall(r"(\d+) requests in", output)[0])


def per_second(folder: Path, subscriber: Subscriber, port: int, url: str, seconds: int) -> float:
    """The clock runs until the subscriber has as many events as were acknowledged."""
    before, start = subscriber.received(), time.monotonic()
    count = post(folder, port, url, seconds)
    until(lambda: subscriber.received() - before >= count, "the events to arrive")
    elapsed = time.monotonic() - start
    # Only those that wrk left unanswered may come on top. More would be deliveries made twice.
    assert subscriber.received() - before <= count + 2 * CONNECTIONS
    return count / elapsed


def take_turns(folder: Path, subscriber: Subscriber,
               routes: dict[str, tuple[int, str]]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in routes}
    for route in routes.values():
        per_second(folder, subscriber, *route, 1)
    for _ in range(ROUNDS):
        for name, route in routes.items():
            samples[name].append(per_second(folder, subscriber, *route, SECONDS))
    return samples


def add_broker(ns: Namespace, name: str, subscriber: str, triggers: int) -> str:
    """Each Trigger is for a type of its own, from the same source. Gives the Broker's URL."""
    broker: dict[str, Any] = ready(ns, "Broker", name)
    for number in range(triggers):
        ns.create(manifest("Trigger", f"{name}-{number}", broker=name,
                           filter={"attributes": {"source": "/test", "type": f"type-{number}"}},
                           subscriber={"uri": f"http://{subscriber}/"}))
    for number in range(triggers):
        ns.wait("triggers", f"{name}-{number}")
    return str(broker["status"]["address"]["url"])


def rate(folder: Path) -> Result:
    with running_knap(folder) as ns, contextlib.ExitStack() as stack:
        subscriber = Subscriber(stack.enter_context(running_nginx(folder, SUBSCRIBER)))
        url = add_broker(ns, "one", subscriber.address, 1)
        routes = {"knap": (ns.knap.internal_port, url)}
        for workers in (1, len(os.sched_getaffinity(0))):
            port = stack.enter_context(
                running_nginx(folder, PROXY, UPSTREAM % subscriber.address, workers))
            routes[f"nginx ×{workers}"] = (port, url)
        samples = take_turns(folder, subscriber, routes)
    return Result("Events of 1 KiB, stored and delivered", "a second", samples, 0.5, paired=True,
                  at_least=True)


def many_triggers(folder: Path) -> Result:
    with running_knap(folder) as ns, running_nginx(folder, SUBSCRIBER) as port:
        subscriber, ingress = Subscriber(port), ns.knap.internal_port
        samples = take_turns(folder, subscriber, {
            "knap": (ingress, add_broker(ns, "many", subscriber.address, TRIGGERS)),
            "one Trigger": (ingress, add_broker(ns, "one", subscriber.address, 1))})
    return Result(f"Events with {TRIGGERS} Triggers, of which one matches", "a second", samples,
                  0.8, paired=True, at_least=True)


def backlog(folder: Path) -> Result:
    """The subscriber refuses connections. Memory counts from before the first event."""
    with running_knap(folder) as ns:
        url = add_broker(ns, "one", f"127.0.0.1:{free_port()}", 1)
        pids = own_processes(ns.knap.process.pid)
        before, count = total_mb(pids, "Pss"), 0
        while count < BACKLOG:
            count += post(folder, ns.knap.internal_port, url, SECONDS)

        def kept() -> int:
            (topic,) = ns.knap.api.call("GET", f"/knap/v1/events/namespaces/{ns.name}")["items"]
            return int(topic["subscribers"][0]["backlog"] + topic["subscribers"][0]["failed"])

        until(lambda: kept() >= count, "the backlog to have every event")
        added = total_mb(pids, "Pss") - before
    return Result("Memory that a backlog of a million 1 KiB events adds", "MB", {"knap": [added]},
                  20, f"{count:,} events; PSS was {before:.1f} MB before")
