"""Several services on one stand-in card. tests/unit/node/share_test.c has the policy's details."""
import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.devices import (GPU, cleared_namespace, deploy, event_reasons, knap_with_cards, model,
                             pod_of)
from harness.host import REPO, until
from harness.images import app_layer, digest, tar
from harness.namespace import condition
from harness.registry import Registry

TRACE = REPO / "tests/unit/node/share_trace.txt"


@pytest.fixture(scope="module")
def knap():
    with knap_with_cards(1) as server:
        yield server


@pytest.fixture
def ns(knap):
    knap.configure("autoscaler", {"least-stay": "10s", "longest-wait": "4m"})
    with cleared_namespace(knap) as namespace:
        yield namespace


@pytest.fixture
def pool():
    with ThreadPoolExecutor(500) as executor:
        yield executor


def live_pods(ns, name):
    return [pod["metadata"]["name"] for pod in ns.pods(name)
            if pod["status"].get("phase") != "Failed"]


def update(ns, name, **fields):
    ns.patch("ksvc", name, {"spec": model(name, **fields)["spec"]})


def await_giving_way(ns, pod):
    ns.wait("pods", pod, "False", reason="GivingWay")


def await_cause(ns, revision, cause):
    """The first report of a wait may come before its cause is known."""
    until(lambda: cause in condition(ns.wait("rev", revision, "Unknown",
                                             reason="Unschedulable"))["message"], cause)


def test_idle_pod_gives_way_and_its_revision_goes_to_sleep(ns):
    deploy(ns, "a")
    first = pod_of(ns, "a")
    deploy(ns, "b")
    ns.wait("rev", "a-00001", "False", "Active", "NoTraffic")
    until(lambda: not ns.pods("a"))
    assert ns.get("deployments", "a-00001-deployment")["spec"]["replicas"] == 0
    assert condition(ns.get("ksvc", "a"))["status"] == "True"
    assert pod_of(ns, "a") != first
    until(lambda: not ns.pods("b"))


def test_longest_idle_gives_up_its_memory(ns):
    total = int(ns.get("nodes", "knap")["status"]["allocatable"]["memory"].removesuffix("Ki"))
    share = {"cards": 0, "container": {"resources": {"requests": {"memory": f"{total * 0.4}Ki"}}}}
    deploy(ns, "old", **share)
    deploy(ns, "young", **share)
    kept = pod_of(ns, "old")
    deploy(ns, "third", **share)
    until(lambda: not ns.pods("young"))
    assert live_pods(ns, "old") == [kept]


def test_work_in_flight_ends_first_and_the_wait_is_explained(ns, pool):
    ns.knap.configure("autoscaler", {"least-stay": "0s"})
    deploy(ns, "waiter")
    deploy(ns, "holder")
    with ns.hold("holder") as pod:
        answer = pool.submit(pod_of, ns, "waiter")
        await_giving_way(ns, pod)
        named = f"Insufficient {GPU}. It is held by revision {ns.name}/holder-00001."
        await_cause(ns, "waiter-00001", named)
        assert named in ns.cli("why", "waiter", check=False).stdout
        assert not answer.done()
    assert answer.result().startswith("waiter")
    ns.wait("ksvc", "waiter")


def test_drain_is_taken_back_when_nobody_waits_any_more(ns):
    ns.knap.configure("autoscaler", {"least-stay": "0s"})
    deploy(ns, "holder")
    with ns.hold("holder") as pod:
        ns.create(model("fickle"))
        await_giving_way(ns, pod)
        ns.delete("ksvc", "fickle")
        assert pod_of(ns, "holder") == pod


def test_revision_leaves_the_line_when_its_caller_has_left(ns):
    ns.knap.configure("autoscaler", {"least-stay": "0s"})
    deploy(ns, "waiter")
    deploy(ns, "holder")
    with ns.hold("holder") as pod:
        with contextlib.closing(ns.knap.connect()) as caller:
            caller.request("GET", "/", headers={"Host": ns.host("waiter")})
            await_giving_way(ns, pod)
        assert pod_of(ns, "holder") == pod
        until(lambda: not ns.pods("waiter"))
    ns.wait("ksvc", "waiter")


def test_min_scale_holds(ns):
    deploy(ns, "pinned", scaling={"min-scale": 1})
    ns.knap.configure("autoscaler", {"least-stay": "0s", "longest-wait": "1s"})
    pod = pod_of(ns, "pinned")
    ns.create(model("second"))
    await_cause(ns, "second-00001", "pinned-00001 (min-scale)")
    assert pod_of(ns, "pinned") == pod and "GivingWay" not in event_reasons(ns)
    ns.patch("rev", "pinned-00001",
             {"metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "0"}}})
    ns.wait("ksvc", "second")


def test_service_that_is_never_idle_does_not_starve_another(ns, pool):
    ns.knap.configure("autoscaler", {"least-stay": "1h", "longest-wait": "1s"})
    deploy(ns, "rare")
    deploy(ns, "busy")
    done = threading.Event()

    def hammer():
        while not done.is_set():
            pod_of(ns, "busy", "/?sleep=50")
    clients = [pool.submit(hammer) for _ in range(4)]
    try:
        pod_of(ns, "busy")
        assert pod_of(ns, "rare").startswith("rare")
    finally:
        done.set()
    for client in clients:
        client.result()


@pytest.mark.parametrize("least", [0, 1])
def test_update_needs_no_spare_card(ns, pool, least):
    scaling = {"min-scale": least}
    deploy(ns, "llm", scaling=scaling, env={"TARGET": "old"})
    with ns.hold("llm") as pod:
        update(ns, "llm", scaling=scaling, env={"TARGET": "new"})
        await_giving_way(ns, pod)
        held = [pool.submit(ns.request, "llm") for _ in range(3)]
    assert [answer.result().text for answer in held] == ["Hello new!\n"] * 3
    assert ns.wait("ksvc", "llm")["status"]["latestReadyRevisionName"] == "llm-00002"

    with ns.hold("llm") as pod:
        update(ns, "llm", scaling=scaling, env={"EXIT_CODE": 3})
        await_giving_way(ns, pod)
        held = [pool.submit(ns.request, "llm") for _ in range(3)]
    assert [answer.result().text for answer in held] == ["Hello new!\n"] * 3
    ns.wait("rev", "llm-00003", "False", reason="ExitCode3")
    assert pod_of(ns, "llm").startswith("llm-00002")


def test_update_that_hangs_ends_before_held_requests_time_out(ns, pool):
    deploy(ns, "llm", env={"TARGET": "old"}, timeoutSeconds=10)
    with ns.hold("llm") as pod:
        update(ns, "llm", env={"START_DELAY_MS": 600000})
        await_giving_way(ns, pod)
        held = pool.submit(ns.request, "llm")
    assert held.result().text == "Hello old!\n"
    assert "it was not ready after" in condition(ns.wait("rev", "llm-00002", "False"))["message"]
    assert pod_of(ns, "llm").startswith("llm-00001")


def test_update_takes_the_card_only_once_it_has_its_image(ns):
    deploy(ns, "llm")
    pod = pod_of(ns, "llm")
    with Registry() as registry:
        extra = tar({"weights": b"new"})
        registry.push("llm:2", [app_layer(), extra], Entrypoint=["/app"])
        blob = registry.blob_file(digest(extra))
        blob.unlink()
        update(ns, "llm", container={"image": f"{registry.host}/llm:2"})
        until(lambda: "once it has its image:" in
              condition(ns.get("rev", "llm-00002")).get("message", ""), "the pull to fail")
        assert pod_of(ns, "llm") == pod and "GivingWay" not in event_reasons(ns)


def test_newer_revision_replaces_one_that_hangs(ns):
    ns.create(model("llm", env={"START_DELAY_MS": 600000}))
    until(lambda: any(pod["status"].get("phase") == "Running" for pod in ns.pods("llm")))
    update(ns, "llm")
    ns.wait("ksvc", "llm")
    assert condition(ns.get("rev", "llm-00001"))["status"] != "True"


def test_ten_services_on_one_card(ns, pool):
    """Each pod's first process notes its start and its end in a file."""
    longest_wait_s = 15
    trace = [tuple(map(int, line.split())) for line in TRACE.read_text().splitlines()
             if not line.startswith("#")]
    ns.knap.configure("autoscaler", {"least-stay": "200ms", "longest-wait": f"{longest_wait_s}s"})
    journal = ns.knap.cdi_dir / "common/journal"
    noting = ("echo in $HOSTNAME >> /common/journal; /app & "
              "trap 'kill $!; wait; echo out $HOSTNAME >> /common/journal; exit' TERM; wait")
    for number in range(10):
        ns.create(model(f"m{number}", env={"START_DELAY_MS": 30},
                        container={"command": ["sh", "-c", noting]}))
    for number in range(10):
        ns.wait("ksvc", f"m{number}")
    starts_before = journal.read_text().split().count("in")

    def call(number, duration_ms):
        sent = time.monotonic()
        pod_of(ns, f"m{number}", f"/?sleep={duration_ms}")
        return time.monotonic() - sent - duration_ms / 1000
    start, answers = time.monotonic(), []
    for at_ms, number, duration_ms in trace:
        time.sleep(max(start + at_ms / 1000 - time.monotonic(), 0))
        answers.append(pool.submit(call, number, duration_ms))
    longest = max(answer.result() for answer in answers)

    notes = [line.split() for line in journal.read_text().splitlines()]
    pods = [pod for _, pod in notes[::2]]
    assert notes == [[what, pod] for pod in pods for what in ("in", "out")][:len(notes)]
    swaps = len(pods) - starts_before
    first_come = len(list(itertools.groupby(number for _, number, _ in trace)))
    print(f"{swaps} swaps, {first_come} in first-come order; the longest wait was {longest:.1f} s")
    assert longest <= longest_wait_s
    assert swaps <= first_come / 4
