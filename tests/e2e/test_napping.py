"""Frozen pods and sleep hooks. Another service's need for its cores or its card sends a pod to its
nap at once; only the first test waits for a scale to zero."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.api import ApiError
from harness.devices import (cleared_namespace, deploy, event_reasons, knap_with_cards, model,
                             pod_of)
from harness.host import until
from harness.namespace import QUICK

FREEZE = {"idle": "freeze"}
HOOKS = {"sleep-hook": "POST /log?text=asleep",
         "wake-hook": 'POST /log?text=weights\nPOST /log?text=cache {"tags": ["kv_cache"]}\n'}


@pytest.fixture(scope="module")
def knap():
    with knap_with_cards(1) as server:
        server.configure("autoscaler", {"least-stay": "0s"})
        yield server


@pytest.fixture
def ns(knap):
    with cleared_namespace(knap) as namespace:
        yield namespace


def cgroup_file(ns, pod, *names):
    """The first of these files that the pod's cgroups have."""
    uid = ns.get("pods", pod)["metadata"]["uid"]
    roots = (ns.knap.data_dir / "keeper/cgroups").read_text().split()
    paths = [Path(root, f"pod-{uid}", name) for name in names for root in roots]
    return next(path for path in paths if path.exists())


def await_frozen(ns, pod):
    ns.wait("pods", pod, "False", reason="Napping")
    state = cgroup_file(ns, pod, "freezer.state", "cgroup.events")
    until(lambda: "FROZEN" in state.read_text() or "frozen 1" in state.read_text(), "the freeze")


def first_process(ns, pod):
    folder = cgroup_file(ns, pod, "memory.stat").parent
    return min(int(pid) for file in folder.glob("*/cgroup.procs")
               for pid in file.read_text().split())


def deploy_frozen(ns, name, annotations=None, before=None, limits=None):
    """Returns the pod, which has given way to a Service that needs the same cores."""
    cores = int(ns.get("nodes", "knap")["status"]["allocatable"]["cpu"])
    resources = {"requests": {"cpu": f"{cores * 600}m"}}
    deploy(ns, name, cards=0, annotations={**FREEZE, **(annotations or {})},
           container={"resources": {**resources, "limits": limits or {}}})
    pod = pod_of(ns, name, before or "/")
    deploy(ns, "other", cards=0, container={"resources": resources})
    await_frozen(ns, pod)
    return pod


def test_last_pod_is_frozen_and_the_next_request_thaws_it(ns):
    deploy(ns, "slow", annotations=FREEZE, scaling=QUICK)
    assert ns.request("slow", "/count").text == "1\n"
    pod = pod_of(ns, "slow")
    await_frozen(ns, pod)
    until(lambda: ns.get("rev", "slow-00001")["status"]["actualReplicas"] == 0)
    until(lambda: "replicas" not in ns.get("deployments", "slow-00001-deployment")["status"])
    assert "Napping" in ns.kubectl("get", "pod", pod).stdout
    assert f"Pod {pod} naps, for at most 1h" in ns.cli("why", "slow").stdout
    assert "frozen" in ns.knap.kubectl("exec", "-n", ns.name, pod, "--", "true", check=False).stderr
    if len(Path("/proc/swaps").read_text().splitlines()) == 1:
        assert "NoSwap" in event_reasons(ns) and "no swap" in ns.knap.log()

    assert ns.request("slow", "/count").text == "2\n"
    ns.wait("pods", pod)
    ns.wait("rev", "slow-00001", type="Active")


def test_frozen_pod_is_stopped_when_its_memory_is_needed(ns):
    total = int(ns.get("nodes", "knap")["status"]["allocatable"]["memory"].removesuffix("Ki"))
    most = {"memory": f"{total * 2 // 3}Ki"}
    pod = deploy_frozen(ns, "slow", limits=most)
    with ns.watch("pods", fieldSelector=f"metadata.name={pod}") as events:
        deploy(ns, "large", cards=0, container={"resources": {"limits": most}})
        last = next(event for event in events if event["type"] == "DELETED")["object"]
    assert last["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 0


def test_nap_ends_at_its_limit(ns):
    deploy(ns, "brief", annotations={**HOOKS, **FREEZE, "nap-limit": "1s"})
    pod = pod_of(ns, "brief")
    with ns.watch("pods", fieldSelector=f"metadata.name={pod}") as events:
        deploy(ns, "other")
        reasons = []
        for event in events:
            reasons.append(event["object"]["status"].get("reason"))
            if event["type"] == "DELETED":
                break
    assert "Napping" in reasons


def test_pod_that_was_killed_while_frozen_is_replaced(ns):
    pod = deploy_frozen(ns, "slow")
    os.kill(first_process(ns, pod), signal.SIGKILL)
    response = ns.request("slow", "/echo", method="POST", body="once")
    assert (response.text, response.headers["X-Pod"] == pod) == ("once", False)


@pytest.mark.parametrize("more", [{}, FREEZE], ids=["running", "frozen"])
def test_sleep_hooks_pass_a_card_between_live_servers(ns, more):
    pods = {}
    for name in "ab":
        deploy(ns, name, annotations={**HOOKS, **more})
        pods[name] = pod_of(ns, name)
    for name in "abab":
        assert pod_of(ns, name) == pods[name]
    ns.wait("pods", pods["a"], "False", reason="Napping")
    assert ns.logs(pods["a"]).splitlines()[1:] == ["asleep", "weights", "cache"] * 2 + ["asleep"]

    def times(name, word):
        lines = ns.knap.api.raw("GET", ns.path("pods", f"{pods[name]}/log"), timestamps="true").text
        return [line.split()[0] for line in lines.splitlines() if line.endswith(word)]
    assert all(asleep < awake for asleep, awake in zip(times("b", "asleep"), times("a", "weights")))


@pytest.mark.parametrize("hooks, reason", [
    ({"sleep-hook": "POST /?status=500"}, "SleepHookFailed"),
    ({"wake-hook": "POST /?status=302"}, "WakeHookFailed"),
    ({"wake-hook": "POST /?sleep=60000", "hook-timeout": "1s"}, "WakeHookFailed"),
    ({"wake-hook": "POST /exit"}, None),
])
def test_failed_hook_falls_back_to_a_cold_start(ns, hooks, reason):
    deploy(ns, "a", annotations={**HOOKS, **hooks})
    pod = pod_of(ns, "a")
    deploy(ns, "b")
    assert pod_of(ns, "a") != pod
    until(lambda: not reason or reason in event_reasons(ns), reason)


def test_bad_annotations_are_refused(ns):
    with pytest.raises(ApiError, match="knap.dev/wake-hook.*is required with knap.dev/sleep-hook"):
        ns.create(model("a", annotations={"sleep-hook": "POST /sleep"}))


def test_next_start_sweeps_a_frozen_pod_after_a_killed_keeper(own_knap):
    knap = own_knap()
    ns = knap.namespace()
    process = first_process(ns, deploy_frozen(ns, "slow"))
    server = knap.process.pid
    os.kill(int(Path(f"/proc/{server}/task/{server}/children").read_text()), signal.SIGKILL)
    knap.process.wait(60)
    knap.start()
    status = Path(f"/proc/{process}/status")
    until(lambda: not status.exists() or "zombie" in status.read_text(), "the process to end")


@pytest.mark.skipif(not os.environ.get("KNAP_TEST_SWAP"),
                    reason="turns swap on for the whole machine, so only `make test-vm` runs it")
def test_frozen_memory_goes_to_swap(ns):
    subprocess.run("$(cat /proc/sys/kernel/modprobe) zram && echo 256M > /sys/block/zram0/disksize"
                   " && busybox mkswap /dev/zram0 && busybox swapon /dev/zram0",
                   shell=True, check=True)
    pod = deploy_frozen(ns, "slow", {"reclaim-after": "0s"}, before="/allocate?mb=64",
                        limits={"memory": "128Mi"})
    until(lambda: "PagedOut" in event_reasons(ns), "the pod to be paged out")
    assert int(cgroup_file(ns, pod, "memory.swap.current").read_text()) > 60 << 20
    assert int(cgroup_file(ns, pod, "memory.current").read_text()) < 16 << 20
    assert pod_of(ns, "slow") == pod
    assert ns.sh("slow", "cat /sys/fs/cgroup/memory.swap.max") == "0\n"
