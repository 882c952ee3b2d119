"""Delivery to Knative Services, and a disk that fills. The rest is in tests/unit/eventing."""
import os
import signal
import subprocess

from harness.flows import Subscribers, event_headers, ready, send, to
from harness.host import until
from harness.namespace import condition, service

NO_RETRY = {"retry": 0, "timeout": "PT20S"}
MIB = 1 << 20


def backlog(ns, trigger):
    topics = ns.knap.api.call("GET", f"/knap/v1/events/namespaces/{ns.name}")["items"]
    found = [s for topic in topics for s in topic["subscribers"] if s["name"] == trigger]
    assert found, topics
    return found[0]


def wait_for(ns, trigger, **counts):
    def check():
        seen = backlog(ns, trigger)
        assert {key: seen[key] for key in counts} == counts, seen
        return seen
    return until(check, f"{counts} at {trigger}")


def subscribe(ns, name, path, delivery):
    ready(ns, "Trigger", name, broker="b", delivery=delivery, filter={"attributes": {"type": name}},
          subscriber={**to("Service", name), "uri": path})


def test_delivery_to_services(own_knap):
    knap = own_knap("--workers", "2")
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns = knap.namespace("default")
    asleep = {"initial-scale": 0}
    ns.create(service("cold", {"START_DELAY_MS": 4000}, asleep))
    ns.create(service("busy", None, {**asleep, "max-scale": 2}, containerConcurrency=1))
    ns.create(service("broken", {"EXIT_CODE": 3}, asleep))
    broker = ready(ns, "Broker", "b")
    for name in ("cold", "busy", "broken"):
        ns.wait("ksvc", name)
    subscribe(ns, "cold", "/echo", {"retry": 0, "timeout": "PT3S"})
    subscribe(ns, "busy", "/echo?sleep=200", NO_RETRY)
    subscribe(ns, "broken", "/echo", NO_RETRY)

    for name in ["cold", "broken"] + ["busy"] * 20:
        assert send(knap, broker, type=name).status == 202
    until(lambda: len(ns.pods("busy")) == 2, "the backlog to scale its subscriber")
    wait_for(ns, "busy", delivered=20, failed=0)
    wait_for(ns, "cold", delivered=1, failed=0)
    assert "503" in wait_for(ns, "broken", failed=1)["problem"]

    # After a crash the routes, the pods and the backlog come back in any order.
    for _ in range(6):
        assert send(knap, broker, type="busy").status == 202
    knap.restart(signal.SIGKILL)
    ns.wait("triggers", "busy")
    wait_for(ns, "busy", delivered=26, failed=0)
    wait_for(ns, "broken", failed=1)


def test_a_full_disk_refuses_events_and_loses_none(own_knap):
    knap = own_knap(start=False)
    knap.data_dir.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=90m", "tmpfs", knap.data_dir], check=True)
    try:
        with Subscribers() as sinks:
            fill_and_recover(knap.start(), sinks)
        knap.stop()
    finally:
        subprocess.run(["umount", "--lazy", knap.data_dir], check=True)


def fill_and_recover(knap, sinks):
    ns = knap.namespace("default")
    ready(ns, "Broker", "b")
    ready(ns, "Trigger", "t", broker="b", subscriber={"uri": "http://127.0.0.1:1"},
          delivery={"retry": 1000, "backoffPolicy": "linear", "backoffDelay": "PT0.05S"})
    acknowledged = set()

    def post(size=MIB):
        headers = event_headers()
        answer = knap.request("127.0.0.1", "/default/b", "POST", bytes(size), headers,
                              internal=True)
        if answer.status == 202:
            acknowledged.add(headers["ce-id"])
        else:
            assert (answer.status, answer.headers["Retry-After"]) == (503, "1"), answer.text
        return answer

    refusal = next(answer for answer in (post() for _ in range(90)) if answer.status != 202)
    assert "disk is nearly full" in refusal.text and len(acknowledged) > 5
    ns.wait("brokers", "b", "False", "LogHasRoom", "LogNotWritable")

    # Something else takes the space that the log has left alone.
    room = os.statvfs(knap.data_dir)
    filler = knap.data_dir / "filler"
    filler.write_bytes(bytes(room.f_bavail * room.f_frsize - MIB))
    assert post().status == 503
    filler.unlink()

    # Once they are delivered, the old events make way for many times as many.
    ns.patch("triggers", "t", {"spec": {"subscriber": sinks.at("t")}})
    for _ in range(3):
        wait_for(ns, "t", backlog=0)
        assert [post().status for _ in range(10)] == [202] * 10
    wait_for(ns, "t", backlog=0, failed=0, dropped=0)
    assert {got.headers["ce-id"] for got in sinks.received["t"]} == acknowledged
    until(lambda: condition(ns.get("brokers", "b"), "LogHasRoom")["status"] == "True")
