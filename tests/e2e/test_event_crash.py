"""Over repeated kill -9 under load, every acknowledged event arrives."""
import contextlib
import http.client
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from harness.api import read_response
from harness.flows import Subscribers, event_headers, ready
from harness.host import until

PRODUCERS = 8
KILLS = 5
EVENTS_BETWEEN = 250


def body_of(name):
    return name.encode().ljust(1024, b".")


def test_every_acknowledged_event_arrives(own_knap):
    knap = own_knap("--workers", "2", start=False).start()
    ns = knap.namespace("default")
    url = urlsplit(ready(ns, "Broker", "default")["status"]["address"]["url"])
    acknowledged, numbers = [], itertools.count()

    def produce():
        """Until the kill. Just after a start the Broker may answer 503."""
        with (contextlib.suppress(OSError, http.client.HTTPException),
              contextlib.closing(knap.connect(internal=True)) as connection):
            for name in map(str, numbers):
                connection.request("POST", url.path, body_of(name),
                                   {"Host": url.netloc, **event_headers(id=name)})
                response = read_response(connection)
                assert response.status in (202, 503), response.text
                if response.status == 202:
                    acknowledged.append(name)

    with Subscribers() as subscribers:
        def add_trigger(name, *answer):
            ready(ns, "Trigger", name, {"knap.dev/max-in-flight": "4"}, broker="default",
                  subscriber=subscribers.at(name, *answer),
                  delivery={"retry": 100000, "backoffPolicy": "linear", "backoffDelay": "PT0.2S"})

        def missing(name):
            intact = {got.headers["ce-id"] for got in list(subscribers.received[name])
                      if got.body == body_of(got.headers["ce-id"] or "")}
            return set(acknowledged) - intact

        # One is killed in the midst of deliveries. The other has only a backlog and retries.
        add_trigger("up")
        add_trigger("down", lambda got: (503, {}, b""))
        for _ in range(KILLS):
            goal = len(acknowledged) + EVENTS_BETWEEN
            with ThreadPoolExecutor(PRODUCERS) as pool:
                producers = [pool.submit(produce) for _ in range(PRODUCERS)]
                try:
                    until(lambda: len(acknowledged) >= goal or any(p.done() for p in producers))
                finally:
                    knap.stop(signal.SIGKILL)
            for producer in producers:
                producer.result()
            assert len(acknowledged) >= goal
            knap.start()

        # At another path, so that no refused attempt counts as an arrival.
        ns.patch("triggers", "down", {"spec": {"subscriber": subscribers.at("mended")}})

        def all_arrived():
            assert not missing("up") and not missing("mended")
            return True
        until(all_arrived, "the acknowledged events")
