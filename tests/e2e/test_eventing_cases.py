"""Faults that users of Knative's Brokers have reported."""
import pytest

from harness.flows import Subscribers, event_headers, ready, send
from harness.host import until
from harness.namespace import condition

pytestmark = pytest.mark.both_modes


@pytest.fixture
def sinks():
    with Subscribers() as server:
        yield server


@pytest.fixture
def broker(ns):
    return ready(ns, "Broker", "default")


def counts(ns, trigger):
    notes = ns.get("triggers", trigger)["status"]["annotations"]
    return int(notes["knap.dev/backlog"]), int(notes["knap.dev/failed"])


def test_an_event_without_a_required_attribute(knap, ns, broker, sinks):
    ready(ns, "Trigger", "all", {"knap.dev/max-in-flight": "1"}, broker="default",
          subscriber=sinks.at("all"))
    for name in ("specversion", "id", "source", "type"):
        response = send(knap, broker, "bad", **{name: None})
        assert response.status == 400 and name in response.text, response.text
    assert send(knap, broker, "good").status == 202
    assert sinks.bodies("all") == ["good"]


def test_a_hyphen_in_an_attribute_name(knap, broker):
    answers = [send(knap, broker, **{"content-type": "text/plain"}) for _ in range(100)]
    assert {answer.status for answer in answers} == {400}
    assert "content-type" in answers[0].text


def test_three_retries_and_then_one_dead_letter(knap, ns, broker, sinks):
    failing = sinks.at("failing", lambda got: (500, {}, b"no"))
    ready(ns, "Trigger", "t", broker="default", subscriber=failing,
          delivery={"retry": 3, "deadLetterSink": sinks.at("dead")})
    assert send(knap, broker, "x").status == 202
    sinks.wait("dead")
    until(lambda: counts(ns, "t") == (0, 0), "an empty backlog")
    letter, = sinks.received["dead"]
    assert len(sinks.received["failing"]) == 4
    assert (letter.body, letter.headers["ce-knativeerrorcode"]) == (b"x", "500")
    assert letter.headers["ce-knativeerrordest"] == failing["uri"]


def test_a_trigger_without_a_filter(knap, ns, broker, sinks):
    ready(ns, "Trigger", "all", broker="default", subscriber=sinks.at("all"))
    for name in "abc":
        assert send(knap, broker, name, type=name, source=f"/{name}").status == 202
    assert sinks.bodies("all", 3) == ["a", "b", "c"]


def test_filters_decide_over_filter(knap, ns, broker, sinks):
    ready(ns, "Trigger", "t", {"knap.dev/max-in-flight": "1"}, broker="default",
          subscriber=sinks.at("t"), filter={"attributes": {"type": "old"}},
          filters=[{"cesql": "type = 'new'"}])
    for name in ("old", "new"):
        assert send(knap, broker, name, type=name).status == 202
    assert sinks.bodies("t") == ["new"]


def test_a_malformed_reply_is_a_failure_that_shows(knap, ns, broker, sinks):
    malformed = sinks.at("t", lambda got: (200, event_headers(source=None), b"reply"))
    ready(ns, "Trigger", "t", broker="default", subscriber=malformed, delivery={"retry": 1})
    assert send(knap, broker).status == 202
    until(lambda: counts(ns, "t") == (0, 1), "the event to be kept as failed")
    assert len(sinks.received["t"]) == 2
    delivering = condition(ns.get("triggers", "t"), "Delivering")
    assert delivering["status"] == "False" and "source" in delivering["message"]
