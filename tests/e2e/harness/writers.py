"""Clients that keep their connections, and what was acknowledged to them."""
import http.client
import itertools
import threading
from urllib.parse import urlsplit

from .api import read_response
from .flows import event_headers, ready
from .host import until
from .workloads import core


class KeptAlive:
    """One connection for each thread. It never sends a request twice."""

    def __init__(self, knap, internal=False):
        self.knap, self.internal, self.connections = knap, internal, {}

    def post(self, host, path, body="", headers=None):
        connection = self.connections.setdefault(threading.get_ident(),
                                                 self.knap.connect(self.internal))
        try:
            connection.request("POST", path, body, {"Host": host, **(headers or {})})
            return read_response(connection)
        except (OSError, http.client.HTTPException):
            connection.close()
            raise

    def close(self):
        for connection in self.connections.values():
            connection.close()


class Writers:
    """Of objects and of events. `subscribers` gets the events."""

    def __init__(self, ns, subscribers):
        self.ns, self.subscribers, self.numbers = ns, subscribers, itertools.count()
        self.broker = urlsplit(ready(ns, "Broker", "default")["status"]["address"]["url"])
        ready(ns, "Trigger", "all", broker="default", subscriber=subscribers.at("all"),
              delivery={"retry": 1000, "backoffPolicy": "linear", "backoffDelay": "PT0.1S"})
        self.producer = KeptAlive(ns.knap, internal=True)
        self.objects, self.events = set(), set()

    def write_object(self):
        name = f"map-{next(self.numbers)}"
        self.ns.create(core("ConfigMap", name))
        self.objects.add(name)

    def send_event(self):
        name = f"event-{next(self.numbers)}"
        response = self.producer.post(self.broker.netloc, self.broker.path, name,
                                      event_headers(id=name))
        assert response.status == 202, response.text
        self.events.add(name)

    def assert_nothing_lost(self):
        assert self.objects and self.events
        assert self.objects <= {obj["metadata"]["name"] for obj in self.ns.list("configmaps")}

        def all_arrived():
            arrived = {got.body.decode() for got in list(self.subscribers.received["all"])}
            assert not self.events - arrived
            return True
        until(all_arrived, "the acknowledged events")
