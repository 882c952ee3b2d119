"""Sources, and a sink in this process that keeps what they send."""
from .flows import Subscribers, manifest, ready, to
from .host import until


def source(kind, name, sink, version="v1", **spec):
    """`sink` is a URL or a Destination."""
    sink = {"uri": sink} if isinstance(sink, str) else sink
    return {"apiVersion": f"sources.knative.dev/{version}", "kind": kind,
            "metadata": {"name": name}, "spec": {"sink": sink, **spec}}


class Sink(Subscribers):
    """A single subscriber. Each attempt is a dict of the event's attributes, with its `data` and
    the `status` that answer(event) chose."""

    def __init__(self, answer=lambda event: 202):
        super().__init__()
        self.answer, self.attempts = answer, []
        self.url = self.at("sink", self.note)["uri"]

    def note(self, got):
        event = {name[3:].lower(): value for name, value in got.headers.items()
                 if name.lower().startswith("ce-")}
        event.update(datacontenttype=got.headers["Content-Type"], data=got.body)
        event["status"] = self.answer(event)
        self.attempts.append(event)
        return event["status"], {}, b""

    def events(self):
        return [event for event in self.attempts if event["status"] < 300]

    def payloads(self):
        return [event["data"] for event in self.events()]

    def accepted(self, count):
        """The events that it has accepted, once there are at least that many."""
        def check():
            assert len(self.events()) >= count, self.attempts[-10:]
            return self.events()
        return until(check, f"{count} events")


def broker_to(ns, sink):
    """The Destination of a ready Broker that sends every event to the sink."""
    ns.create(manifest("Broker", "default"))
    ready(ns, "Trigger", "all", broker="default", subscriber={"uri": sink.url})
    return to("Broker", "default")
