"""Two replicas: limits across both, an update, the death of the leader, and a partition."""
import contextlib
import itertools
import socket
import ssl
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import dropped
from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.load import Load
from harness.namespace import QUICK, condition, service

INSTALL = ["--replicas", "2"]
# Enough that each replica owns one, but for one run in thirty.
LIMITED = [f"one-{i}" for i in range(6)]


def name(pod):
    return pod["metadata"]["name"]


def ip(pod):
    return pod["status"]["podIP"]


def at(pod):
    return ip(pod), 8080


def is_ready(knap, pod):
    return condition(knap.system.get("pods", name(pod))).get("status") == "True"


@pytest.fixture(scope="module")
def apps(knap):
    """Each of LIMITED has one pod, which takes one request at a time."""
    ns = knap.namespace()
    ns.create(service("asleep", scaling=QUICK))
    ns.create(service("open", scaling={"min-scale": 1}))
    for app in LIMITED:
        ns.create(service(app, scaling={"min-scale": 1, "max-scale": 1}, containerConcurrency=1))
    for app in "asleep", "open", *LIMITED:
        ns.wait("ksvc", app)
    yield ns
    ns.delete("namespaces", ns.name)


def caller(ns, names, **where):
    """It sends POSTs, which knap cannot send twice to hide a failure."""
    turns = itertools.cycle(names)

    def call():
        app = next(turns)
        response = ns.request(app, "/?sleep=30", method="POST", body="x", **where)
        assert response.status == 200, response.text
        assert app == "open" or response.headers["X-Open"] == "1", "over the limit"
    return call


@contextlib.contextmanager
def events(knap, ns):
    """Sends events meanwhile, and sees that each one that was acknowledged arrives."""
    with Subscribers() as sinks:
        broker = ready(ns, "Broker", "b")
        ready(ns, "Trigger", "t", broker="b", subscriber=sinks.at("t"))
        acknowledged = []

        def attempt():
            body = str(uuid.uuid4())
            assert send(knap, broker, body).status == 202
            acknowledged.append(body)

        with Load(attempt, 1) as load:
            load.go_on()
            yield load
            load.go_on()
        until(lambda: set(acknowledged) <= set(sinks.bodies("t")), "every acknowledged event")


def test_demand_at_the_follower_scales_up(knap, apps):
    scaling = {"target": 1, "target-utilization-percentage": 100, "max-scale": 2}
    apps.deploy("growing", scaling=scaling)
    follower = knap.leader_first()[1]
    with Load(lambda: apps.request("growing", "/?sleep=500", at=at(follower)), 3):
        until(lambda: len(apps.pods("growing")) == 2, "a second pod")
    apps.delete("ksvc", "growing")


def test_a_limit_is_exact_across_replicas(knap, apps):
    first, second = (Load(caller(apps, LIMITED[:1], at=at(pod)), 3) for pod in knap.replicas())
    with first, second:
        first.go_on()
        second.go_on()
    assert first.failures + second.failures == []


def test_the_app_cannot_tell_which_replica_was_called(knap, apps):
    headers = {"X-Mixed-Case": "Kept", "Knap-Relay": "1 0 0 0 other/revision"}
    first, second = (apps.request(LIMITED[0], "/request?a=b", headers=headers, at=at(pod)).text
                     for pod in knap.replicas())
    assert first == second and "X-Mixed-Case: Kept" in first and "Knap-Relay" not in first
    size = 6 << 20
    for pod in knap.replicas():
        assert apps.request(LIMITED[0], "/sh", method="POST", body="echo $K_SERVICE",
                            at=at(pod)).text == f"{LIMITED[0]}\n"
        assert len(apps.request(LIMITED[0], f"/bytes?n={size}", at=at(pod)).text) == size


def test_the_port_of_the_replicas_needs_their_key(knap):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    address = ip(knap.replicas()[0]), 7443
    with socket.create_connection(address) as plain, pytest.raises(ssl.SSLError):
        context.wrap_socket(plain)


def test_a_new_key_cuts_nothing(knap, apps):
    old = knap.system.get("secrets", "knap-peers")["data"]
    with Load(caller(apps, LIMITED), 4) as load:
        load.go_on()
        knap.system.delete("secrets", "knap-peers")
        assert until(lambda: knap.system.get("secrets", "knap-peers"), "a key")["data"] != old
        load.go_on()
    assert load.failures == []


def test_a_rolling_update_fails_nothing(knap, apps, ns):
    before = {pod["metadata"]["uid"] for pod in knap.replicas()}
    with events(knap, ns) as sender, Load(caller(apps, ["open", *LIMITED]), 8) as load:
        load.go_on()
        knap.system.kubectl("rollout", "restart", "statefulset/knap")
        until(lambda: not before & {pod["metadata"]["uid"] for pod in knap.replicas()},
              "new replicas", 180)
        knap.wait_ready()
        load.go_on()
    assert load.failures + sender.failures == []


def test_the_follower_takes_over_from_a_killed_leader(knap, apps, ns):
    leader, follower = knap.leader_first()
    until(lambda: not apps.pods("asleep"), "no pod")
    clients = 4
    plain = Load(caller(apps, ["open"], at=at(follower)), 2)
    limited = Load(caller(apps, LIMITED, at=at(follower)), clients)
    with events(knap, ns), plain, limited:
        limited.go_on()
        with knap.killed(leader):
            # A process that is dying still takes requests into its sockets, for a moment.
            inside = len(limited.failures) + clients
            with ThreadPoolExecutor() as pool:
                cold = pool.submit(apps.request, "asleep", at=at(follower))
                until(lambda: apps.pods("asleep"), "scaling to resume")
                assert cold.result().status == 200
            assert knap.leader_name() == name(follower)
            limited.go_on()
        knap.wait_ready()
    assert plain.failures == []
    assert len(limited.failures) <= inside, limited.failures
    assert all("gave no answer" in failure for failure in limited.failures), limited.failures


def test_a_partition_leaves_the_leader_with_everything(knap, apps):
    leader, follower = knap.leader_first()
    call = caller(apps, LIMITED, at=at(leader))
    with dropped(f"FORWARD -s {ip(leader)} -d {ip(follower)}",
                 f"FORWARD -s {ip(follower)} -d {ip(leader)}"):
        until(lambda: knap.request("knap", "/readyz", at=(ip(follower), 8022)).status != 200,
              "the follower to step back")
        refused = apps.request(LIMITED[0], at=at(follower))
        assert (refused.status, refused.headers["Knap-Reason"]) == (503, "ReplicaCutOff")
        assert apps.request("open", at=at(follower)).status == 200
        for app in LIMITED:
            until(lambda: apps.request(app, at=at(leader)).status == 200, f"{app} to move")
        for _ in LIMITED:
            call()
        assert knap.leader_name() == name(leader)

    until(lambda: apps.request(LIMITED[0], at=at(follower)).status == 200 and
          is_ready(knap, follower), "the follower to return")
