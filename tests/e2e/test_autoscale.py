"""Pods follow load. Each scenario mostly waits for 6 s windows to pass, so they all run at once."""
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.host import until
from harness.namespace import QUICK, condition, service

pytestmark = pytest.mark.both_modes

EXACT = {**QUICK, "target-utilization-percentage": 100}
HPA = {**QUICK, "class": "hpa.autoscaling.knative.dev"}


def replicas(ns, revision="app-00001"):
    return ns.get("deployments", f"{revision}-deployment")["spec"]["replicas"]


def wait_for_pods(ns, count):
    until(lambda: replicas(ns) == count == len(ns.pods("app")), f"{count} pods")


@contextlib.contextmanager
def load(ns, clients, path="/?sleep=250", pause=0):
    """Keeps that many clients calling, and fails if any request does."""
    stop = threading.Event()

    def call():
        while not stop.wait(pause):
            response = ns.request("app", path)
            assert response.status == 200, response.text

    with ThreadPoolExecutor(clients) as pool:
        calls = [pool.submit(call) for _ in range(clients)]
        try:
            yield
        finally:
            stop.set()
        for future in calls:
            future.result()


def concurrency_up_to_the_cap_and_back(ns):
    ns.deploy("app", scaling={**EXACT, "target": 2, "max-scale": 3, "target-burst-capacity": 0})
    with load(ns, 12):
        wait_for_pods(ns, 3)
        until(lambda: ns.get("pa", "app-00001")["status"]["actualScale"] == 3)
        assert ns.get("sks", "app-00001")["spec"]["mode"] == "Serve"
    ns.wait("pa", "app-00001", "False", "Active", "NoTraffic")
    assert ns.get("sks", "app-00001")["spec"]["mode"] == "Proxy"
    wait_for_pods(ns, 1)  # leaving Serve mode starts the grace period


def requests_per_second(ns):
    ns.deploy("app", scaling={**EXACT, "metric": "rps", "target": 1, "max-scale": 2})
    with load(ns, 1, "/", pause=0.05):
        wait_for_pods(ns, 2)
    wait_for_pods(ns, 0)


def waiting_requests_each_get_a_pod(ns):
    ns.deploy("app", scaling={**QUICK, "max-scale": 5}, containerConcurrency=1)
    wait_for_pods(ns, 0)
    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(lambda _: ns.request("app", "/?sleep=6000"), range(5)))
    assert [answer.status for answer in answers] == [200] * 5
    assert len({answer.headers["X-Pod"] for answer in answers}) == 5


def a_request_meets_the_last_pod_leaving(ns):
    ns.deploy("app", scaling=QUICK)
    for _ in range(2):
        assert ns.request("app").status == 200
        until(lambda: replicas(ns) == 1, "the wake-up to be recorded")
        with ns.watch("deployments") as events:
            next(event for event in events if event["object"]["spec"]["replicas"] == 0)
            assert ns.request("app", "/?sleep=50").status == 200
    wait_for_pods(ns, 0)


def children_that_are_deleted_under_load_come_back(ns):
    def uids(kind):
        return {obj["metadata"]["uid"] for obj in ns.list(kind)}

    ns.deploy("app", scaling={"min-scale": 2})
    with load(ns, 3):
        for kind in "pods", "deployments", "pa", "sks":
            old = uids(kind)
            ns.knap.api.call("DELETE", ns.path(kind))
            until(lambda: uids(kind) and not uids(kind) & old, f"new {kind}")
            wait_for_pods(ns, 2)
    ns.wait("ksvc", "app")


def scale_down_spares_the_pod_with_a_long_request(ns):
    ns.deploy("app", scaling={**EXACT, "target": 3, "max-scale": 3})
    with contextlib.closing(ns.knap.connect()) as connection:
        with load(ns, 12):
            until(lambda: ns.get("pa", "app-00001")["status"]["actualScale"] == 3)
            connection.request("GET", "/drip?n=100000&ms=200", headers={"Host": ns.host("app")})
            stream = connection.getresponse()
        wait_for_pods(ns, 1)
        [pod] = ns.pods("app")
        assert pod["metadata"]["name"] == stream.headers["X-Pod"]
        assert "deletionTimestamp" not in pod["metadata"]
        assert ns.request("app").headers["X-Pod"] == stream.headers["X-Pod"]


def initial_scale_never_exceeds_max_scale(ns):
    with ns.watch("pods") as events:
        ns.deploy("app", scaling={**QUICK, "initial-scale": 4, "max-scale": 2})
        seen = set()
        for event in events:
            seen.add(event["object"]["metadata"]["name"])
            if event["type"] == "DELETED":
                break
    assert len(seen) == 2


def min_scale_holds_only_while_reachable(ns):
    ns.deploy("app", scaling={**QUICK, "min-scale": 2})
    wait_for_pods(ns, 2)
    ns.deploy("app", scaling={**QUICK, "min-scale": 1})
    until(lambda: replicas(ns) == 0 and len(ns.pods("app")) == 1, "the old pods to go")
    assert replicas(ns, "app-00002") == 1


def editing_a_sleeping_revision_rescales_it(ns):
    ns.deploy("app", scaling=QUICK)
    wait_for_pods(ns, 0)
    revision = ns.wait("revisions", "app-00001", "False", "Active", "NoTraffic")
    assert condition(revision)["status"] == "True"
    ns.patch("revisions", "app-00001",
             {"metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "2"}}})
    wait_for_pods(ns, 2)


def hpa_follows_cpu(ns):
    ns.deploy("app", scaling={**HPA, "metric": "cpu", "target": 50, "max-scale": 2},
              container={"resources": {"requests": {"cpu": "10m"}}})
    with load(ns, 1, "/spin?ms=40", pause=0.2):
        wait_for_pods(ns, 2)
    assert ns.get("hpa", "app-00001")["status"]["currentMetrics"][0]["resource"]["name"] == "cpu"
    wait_for_pods(ns, 1)
    assert condition(ns.get("pa", "app-00001"), "Active")["status"] == "True"


def hpa_follows_memory(ns):
    ns.deploy("app", scaling={**HPA, "metric": "memory", "target": 20, "max-scale": 2})
    assert ns.request("app", "/allocate?mb=32").status == 200
    wait_for_pods(ns, 2)


def hpa_names_a_missing_request(ns):
    ns.create(service("app", scaling={**HPA, "metric": "cpu", "target": 50}))
    until(lambda: "resources.requests.cpu" in
          condition(ns.get("hpa", "app-00001"), "ScalingActive").get("message", ""))


SCENARIOS = [
    concurrency_up_to_the_cap_and_back,
    requests_per_second,
    waiting_requests_each_get_a_pod,
    a_request_meets_the_last_pod_leaving,
    children_that_are_deleted_under_load_come_back,
    scale_down_spares_the_pod_with_a_long_request,
    initial_scale_never_exceeds_max_scale,
    min_scale_holds_only_while_reachable,
    editing_a_sleeping_revision_rescales_it,
    *(pytest.param(scenario, marks=pytest.mark.standalone("the test cluster has no metrics server"))
      for scenario in (hpa_follows_cpu, hpa_follows_memory, hpa_names_a_missing_request)),
]


@pytest.fixture(scope="module")
def runs(knap, request):
    """Starts the scenarios that were selected, each in a namespace of its own."""
    def run(scenario):
        ns = knap.namespace()
        try:
            scenario(ns)
        finally:
            knap.discard(ns)

    chosen = [item.callspec.params["scenario"] for item in request.session.items
              if item.module is request.module]
    with ThreadPoolExecutor(len(chosen) if knap.standalone else 3) as pool:
        yield {scenario: pool.submit(run, scenario) for scenario in chosen}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_autoscale(runs, scenario):
    runs[scenario].result()
