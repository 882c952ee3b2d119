"""knap events, and its paths in the API."""
import base64
import json
import subprocess
from datetime import datetime, timezone

import pytest

from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.server import BINARY

EXACT_JSON = '{"big": 123456789012345678901234567890, "price": 1.10}'

pytestmark = pytest.mark.both_modes


@pytest.fixture
def subscribers():
    with Subscribers() as server:
        yield server


@pytest.fixture
def broker(ns):
    return ready(ns, "Broker", "default", delivery={"retry": 1})


def add_trigger(ns, subscribers, name, *answer, **attributes):
    ready(ns, "Trigger", name, broker="default", subscriber=subscribers.at(name, *answer),
          filter={"attributes": attributes})


def records(ns, *args):
    return [json.loads(line) for line in ns.cli("events", *args, "-o", "json").stdout.splitlines()]


def ids(ns, *args):
    return [record["event"]["id"] for record in records(ns, *args)]


def backlog(ns, trigger):
    return records(ns, "backlog", "--trigger", trigger)[0]


def test_send_keeps_every_byte(ns, broker, subscribers, tmp_path):
    add_trigger(ns, subscribers, "all")
    blob = bytes(range(256)) * 14000  # in base64, more than other API requests may hold
    (tmp_path / "blob").write_bytes(blob)
    sent = ns.cli("events", "send", "--type", "a.b", "--id", "one", "--subject", "s", "-e", "k=v=w",
                  "--data", EXACT_JSON)
    assert sent.stdout == "event one stored in broker/default for 1 subscriber\n"
    ns.cli("events", "send", "--type", "a.b", "--id", "two", "--data-file", tmp_path / "blob")
    batch = ('[{"specversion": "1.0", "id": "three", "source": "/s", "type": "t", "data": %s}]\r\n'
             % EXACT_JSON)
    (tmp_path / "batch").write_text(batch, encoding="utf-16")
    ns.cli("events", "send", "-f", tmp_path / "batch")

    got = {event.headers["ce-id"]: event for event in subscribers.wait("all", 3)}
    assert got["one"].body == got["three"].body == EXACT_JSON.encode() and got["two"].body == blob
    assert [got["one"].headers[name] for name in ("ce-type", "ce-subject", "ce-k", "content-type")
            ] == ["a.b", "s", "v=w", "application/json"]
    assert got["two"].headers["content-type"] == "application/octet-stream"
    assert EXACT_JSON in ns.cli("events", "trace", "one", "-o", "json").stdout
    assert base64.b64decode(records(ns, "trace", "two")[0]["event"]["data_base64"]) == blob


def test_tail_starts_near_the_end_and_follows(ns, broker):
    for number in range(12):
        assert send(ns.knap, broker, "\x1b[2Jhi", id=f"n{number}").status == 202
    assert ids(ns, "tail", "--no-follow") == [f"n{number}" for number in range(2, 12)]
    assert len(ids(ns, "tail", "--no-follow", "--since", "1h")) == 12
    heading, row = ns.cli("events", "tail", "--no-follow", "--last", "1").stdout.splitlines()
    assert heading.split() == ["STORED", "TYPE", "SOURCE", "ID", "DATA"]
    assert row.split()[1:] == ["test", "/test", "n11", "[2Jhi"]

    with subprocess.Popen([BINARY, "events", "tail", "--last", "0", "-o", "json", "-n", ns.name],
                          env=ns.knap.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert tail.stderr.readline() == b"Waiting for events.\n"
            for name in ("later", "last"):
                send(ns.knap, broker, id=name)
                assert json.loads(tail.stdout.readline())["event"]["id"] == name
        finally:
            tail.kill()


def test_trace_then_replay_what_failed(ns, broker, subscribers):
    add_trigger(ns, subscribers, "good")
    add_trigger(ns, subscribers, "bad", lambda got: (503, {}, b""))
    add_trigger(ns, subscribers, "other", type="other")
    for name in ("a", "b", "c"):
        send(ns.knap, broker, name, id=name)
    until(lambda: backlog(ns, "bad")["failed"] == 3 and backlog(ns, "good")["delivered"] == 3)

    (trace,) = records(ns, "trace", "a")
    assert {d["subscriber"]: (d["state"], [attempt["status"] for attempt in d["attempts"]])
            for d in trace["deliveries"]} == {"good": ("Delivered", [202]),
                                              "bad": ("Failed", [503, 503])}
    text = ns.cli("events", "trace", "a").stdout
    assert "trigger/bad: Failed" in text and text.count("Subscriber   503") == 2, text
    rows = [line.split() for line in ns.cli("events", "failed").stdout.splitlines()[1:]]
    assert [row[2:4] for row in rows] == [[name, "trigger/bad"] for name in "abc"]
    assert ns.cli("events", "backlog", "--trigger", "bad").stdout.splitlines()[1].split()[:5] == [
        "trigger/bad", "broker/default", "0", "0", "3"]

    subscribers.at("bad")
    subscribers.received.clear()
    assert records(ns, "discard", "--failed", "--id", "b")[0]["count"] == 1
    assert ns.cli("events", "replay", "--failed").stdout == "2 events replayed in broker/default\n"
    assert subscribers.bodies("bad", 2) == ["a", "c"]
    assert ids(ns, "failed") == []
    assert [len(record["deliveries"]) for record in records(ns, "trace", "a")] == [2, 1]


def test_replay_gives_a_new_trigger_the_past(ns, broker, subscribers):
    send(ns.knap, broker, "early", id="early")
    stored = datetime.fromisoformat(records(ns, "trace", "early")[0]["stored"])
    until(lambda: (datetime.now(timezone.utc) - stored).total_seconds() > 0.002)
    since = datetime.now(timezone.utc).isoformat()
    send(ns.knap, broker, "late")
    send(ns.knap, broker, "unwanted", type="other")
    add_trigger(ns, subscribers, "new", type="test")
    assert records(ns, "replay", "--since", since, "--trigger", "new")[0]["count"] == 1
    assert subscribers.bodies("new") == ["late"]


def test_a_channel_and_mistakes(ns, subscribers):
    def refused(*args, status):
        result = ns.cli("events", *args, check=False)
        assert result.returncode == status, result.stderr
        return result.stderr

    assert "has no Broker and no channel" in refused("tail", status=3)
    ready(ns, "Channel", "one")
    assert records(ns, "send", "--type", "t", "--id", "x") == [
        {"id": "x", "to": "channel/one", "subscribers": 0}]
    ready(ns, "Broker", "two")
    assert "It matched no subscriber." in ns.cli("events", "trace", "x").stdout
    assert "--broker two" in refused("send", "--type", "t", status=2)
    assert "absent" in refused("tail", "--broker", "absent", status=3)
    assert "trigger/absent" in refused("failed", "--trigger", "absent", status=3)
    assert 'no event with the id "y"' in refused("trace", "y", status=3)
    assert '"a-b"' in refused("send", "--type", "t", "-e", "a-b=c", status=2)
    assert "needs --failed, --since or --id" in refused("replay", status=2)
    assert "--trigger is empty" in refused("replay", "--failed", "--trigger", "", status=2)
    assert "does not take --type" in refused("replay", "--failed", "--type", "t", status=2)
    assert "with its zone" in refused("replay", "--since", "2024-05-01 12:00", status=2)


@pytest.mark.standalone("a cluster's API server does not serve these paths")
def test_viewers_see_backlogs_but_no_payloads(ns, broker):
    for role in ("view", "edit"):
        ns.create({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
                   "metadata": {"name": role}, "subjects": [{"kind": "User", "name": role}],
                   "roleRef": {"kind": "ClusterRole", "name": role}})

    def status(user, method, path, namespace=ns.name):
        return ns.knap.api.raw(method, f"/knap/v1/events/namespaces/{namespace}{path}", None,
                               {"Impersonate-User": user}).status

    assert [status(user, "GET", "") for user in ("view", "nobody")] == [200, 403]
    for method, ending, allowed in [("GET", "", 200), ("POST", "", 400), ("POST", "/replay", 400),
                                    ("DELETE", "/failed", 200)]:
        path = f"/brokers/default{ending}"
        assert status("edit", method, path) == allowed
        assert status("view", method, path) == status("edit", method, path, "default") == 403
