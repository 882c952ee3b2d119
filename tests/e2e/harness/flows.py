"""Eventing's objects, a producer, and a subscriber that records what it gets."""
import http.server
import itertools
import threading
from collections import defaultdict, namedtuple
from urllib.parse import urlsplit

from . import host
from .host import until

GROUPS = {"Broker": "eventing", "Trigger": "eventing", "Sequence": "flows", "Parallel": "flows",
          "Channel": "messaging", "InMemoryChannel": "messaging", "Subscription": "messaging",
          "Service": "serving", "PingSource": "sources"}
Received = namedtuple("Received", "headers body")
_ids = itertools.count()


def reference(kind, name):
    return {"apiVersion": f"{GROUPS[kind]}.knative.dev/v1", "kind": kind, "name": name}


def to(kind, name):
    return {"ref": reference(kind, name)}


def manifest(kind, name, annotations=None, **spec):
    return {"apiVersion": f"{GROUPS[kind]}.knative.dev/v1", "kind": kind,
            "metadata": {"name": name, "annotations": annotations or {}}, "spec": spec}


def ready(ns, kind, name, annotations=None, **spec):
    """Creates the object, and returns it once it is ready."""
    return ns.wait(ns.create(manifest(kind, name, annotations, **spec)), name)


def event_headers(**attributes):
    """Of a binary-mode event. An attribute that is None is left out."""
    every = {"specversion": "1.0", "id": f"e{next(_ids)}", "source": "/test", "type": "test",
             **attributes}
    return {f"ce-{name}": value for name, value in every.items() if value is not None}


def send(knap, addressable, body="", **attributes):
    url = urlsplit(addressable["status"]["address"]["url"])
    return knap.request(url.netloc, url.path or "/", "POST", body, event_headers(**attributes),
                        internal=True)


class Subscribers(http.server.ThreadingHTTPServer):
    """One subscriber for each path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            name = self.path[1:]
            got = Received(self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.server.received[name].append(got)
            status, headers, body = self.server.answers[name](got)
            self.send_response(status)
            for field in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*field)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__((host.address, 0), self.Handler)
        self.received, self.answers = defaultdict(list), {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def at(self, name, answer=lambda got: (202, {}, b"")):
        """A Destination. `answer` gives the status, headers and body for each event."""
        self.answers[name] = answer
        return {"uri": f"http://{host.address}:{self.server_port}/{name}"}

    def wait(self, name, count=1):
        """All that it has got, once that is at least `count` events."""
        until(lambda: len(self.received[name]) >= count, f"{count} events at {name}")
        return self.received[name]

    def bodies(self, name, count=1):
        return sorted(got.body.decode() for got in self.wait(name, count))
