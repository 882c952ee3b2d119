"""The API server goes away, and comes back."""
import time

from harness.flows import Subscribers, ready, send
from harness.host import until
from harness.installed import restarts
from harness.namespace import service

# Longer than a leader may go without renewing its Lease.
OUTAGE_S = 16


def test_requests_and_events_flow_meanwhile(cluster, knap, ns):
    ns.deploy("app", env={"TARGET": "old"}, scaling={"min-scale": 1})
    with Subscribers() as sinks:
        broker = ready(ns, "Broker", "b")
        ready(ns, "Trigger", "t", broker="b", subscriber=sinks.at("t"))
        before, sent = list(map(restarts, knap.replicas())), 0
        with ns.hold("app"), cluster.without("kube-apiserver"):
            end = time.monotonic() + OUTAGE_S
            while time.monotonic() < end:
                assert ns.request("app", "/?sleep=100").text == "Hello old!\n"
                assert send(knap, broker).status == 202
                sent += 1
                sinks.wait("t", sent)

    ns.patch("ksvc", "app", {"spec": service("app", env={"TARGET": "new"})["spec"]})
    # Kubernetes' own controllers, scheduler and kubelet each back off for up to a minute.
    ns.wait("ksvc", "app", timeout=240)
    until(lambda: ns.request("app").text == "Hello new!\n", "the new revision")
    assert list(map(restarts, knap.replicas())) == before
