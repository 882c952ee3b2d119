"""kill -9 of the server, whose pods the next one adopts, and of the keeper."""
import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from harness import standby
from harness.devices import deploy, knap_with_cards, pod_of
from harness.flows import Subscribers
from harness.footprint import (ALWAYS, Footprint, alive, children, identities, output,
                               processes_of)
from harness.host import until
from harness.load import Load
from harness.namespace import QUICK
from harness.workloads import (TCP_READY, app, container_status, core, deployment, pod,
                               ready_pods, script)
from harness.writers import KeptAlive, Writers

LONG = bool(os.environ.get("KNAP_LONG"))
ROUNDS = 200 if LONG else 3


def on_signal(text):
    return script(f"trap '{text}' USR1; echo began; sleep 1000 & wait; wait")


def test_pods_are_adopted_with_what_happened_meanwhile(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    ns.create(pod("talks", on_signal("echo unheard"), terminationGracePeriodSeconds=0))
    ns.create(pod("fails", on_signal("echo last words; exit 7"), restartPolicy="Never"))
    ns.create(pod("done", script("echo $RANDOM$RANDOM"), restartPolicy="Never"))
    ns.create(deployment("crashes"))
    ns.create(pod("deaf", script("trap 'echo term' TERM; echo began; while :; do sleep 1 & wait; "
                                 "done"), terminationGracePeriodSeconds=2))
    [crashes] = ready_pods(ns, "crashes")
    until(lambda: ns.get("pods", "done")["status"]["phase"] == "Succeeded")
    for name in "talks", "fails", "deaf":
        until(lambda: ns.wait("pods", name) and ns.logs(name))
    said = ns.logs("done")
    pids = {name: min(processes_of(knap, ns.get("pods", name)))
            for name in ("talks", "fails", "deaf", crashes["metadata"]["name"])}
    talks = ns.get("pods", "talks")
    ns.delete("pods", "deaf")
    knap.stop(signal.SIGKILL)

    os.kill(pids["talks"], signal.SIGUSR1)
    os.kill(pids["fails"], signal.SIGUSR1)
    os.kill(pids[crashes["metadata"]["name"]], signal.SIGKILL)
    until(lambda: not alive(pids["fails"]))
    knap.start()

    until(lambda: ns.logs("talks") == "began\nunheard\n")
    ended = container_status(ns, "fails", lambda status: "terminated" in status["state"])
    assert ended["state"]["terminated"]["exitCode"] == 7
    assert ns.logs("fails") == "began\nlast words\n"
    again = container_status(ns, crashes["metadata"]["name"],
                             lambda status: status["restartCount"] == 1 and status["ready"])
    assert again["lastState"]["terminated"]["exitCode"] == 137
    assert ready_pods(ns, "crashes")[0]["status"]["podIP"] == crashes["status"]["podIP"]
    until(lambda: ns.get("deployments", "crashes")["status"]["readyReplicas"] == 1)
    until(lambda: not ns.get("pods", "deaf") and not alive(pids["deaf"]))
    assert ns.logs("done") == said
    assert ns.get("pods", "talks")["status"] == talks["status"] and alive(pids["talks"])
    assert "inside" in ns.kubectl("exec", "talks", "--", "echo", "inside").stdout


def test_a_nap_and_a_device_are_adopted():
    naps = {"idle": "freeze", "sleep-hook": "POST /log?text=asleep",
            "wake-hook": "POST /log?text=awake"}
    with knap_with_cards(1) as knap:
        knap.configure("autoscaler", {"least-stay": "0s"})
        ns = knap.namespace("default")
        deploy(ns, "first", annotations=naps)
        first = pod_of(ns, "first", "/count")
        deploy(ns, "second", annotations=naps)
        second = pod_of(ns, "second")
        ns.wait("pods", first, "False", reason="Napping")
        ns.wait("pods", second)
        before = identities(ns)

        knap.restart(signal.SIGKILL)
        assert ns.request("first", "/count").text == "2\n"
        ns.wait("pods", second, "False", reason="Napping")
        assert [word for word in ns.logs(first).split() if word in ("asleep", "awake")] == [
            "asleep", "awake"]
        knap.upgrade()
        assert pod_of(ns, "second") == second
        ns.wait("pods", first, "False", reason="Napping")
        assert identities(ns) == before


@pytest.mark.long
@pytest.mark.skipif(not LONG, reason="waits for several scales to zero")
@pytest.mark.parametrize("hand_over", [lambda knap: knap.restart(signal.SIGKILL),
                                       lambda knap: knap.upgrade()], ids=["kill", "hup"])
def test_a_standby_is_adopted_only_once_it_is_a_pod(own_knap, hand_over):
    knap = own_knap()
    ns = knap.namespace("default")
    for name in "used", "unused":
        ns.deploy(name, scaling=QUICK)
    ready = until(lambda: len(found := standby.waiting(knap)) == 2 and found, "the standbys")
    name = ns.request("used").headers["X-Pod"]
    pid = ready.pop(name)
    ns.wait("pods", name)

    hand_over(knap)
    with ns.hold("used") as answering:
        assert answering == name and alive(pid)
        until(lambda: not alive(*ready.values()) and
              os.listdir(knap.data_dir / "keeper/scratch") ==
              [ns.get("pods", name)["metadata"]["uid"]], "the unused standby to go")
    assert ns.request("unused").status == 200
    until(lambda: len(standby.waiting(knap)) == 2, "new standbys")


def test_adoption_with_objects_that_are_behind(own_knap):
    """A backup lacks the later objects, and the wake-up that a crash too can lose."""
    knap = own_knap()
    ns, backup = knap.namespace("default"), knap.folder / "backup"
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("early", scaling={"initial-scale": 0, "window": "1h"})
    ns.create(core("ConfigMap", "syncs-all-before"))
    knap.cli("backup", "--data-dir", knap.data_dir, backup)
    ns.wait("pods", ns.request("early").headers["X-Pod"])
    early = identities(ns)
    ns.deploy("late", scaling=ALWAYS)
    ns.create(pod("bare", app()))
    ns.wait("pods", "bare")
    late = [identity[2] for name, identity in identities(ns).items() if name not in early]
    knap.stop(signal.SIGKILL)

    (knap.data_dir / "server").rename(knap.folder / "server.old")
    knap.cli("restore", "--data-dir", knap.data_dir, backup)
    knap.start()
    until(lambda: ns.get("deployments", "early-00001-deployment")["spec"]["replicas"] == 1)
    until(lambda: not any(map(alive, late)) and identities(ns) == early, "the late pods to go")
    assert ns.request("early").status == 200


@pytest.mark.long
@pytest.mark.skipif(not LONG, reason="the keeper waits 30 s")
def test_the_socket_of_a_service_that_is_gone_is_closed(own_knap):
    """The backup stands in for a crash between a deletion and the shutdown of the socket."""
    knap = own_knap()
    ns, backup, keeper = knap.namespace("default"), knap.folder / "backup", knap.keeper()

    def listeners():
        return {line.split()[3] for line in output("ss", "-Hltnp").splitlines()
                if f"pid={keeper}," in line}
    until(lambda: len(listeners()) == 9, "five listeners, two on the bridge and two cluster IPs")
    before = listeners()
    ns.create(core("ConfigMap", "syncs-all-before"))
    knap.cli("backup", "--data-dir", knap.data_dir, backup)
    ns.create(core("Service", "late", spec={"ports": [{"port": 80}]}))
    until(lambda: listeners() > before)
    knap.stop(signal.SIGKILL)

    (knap.data_dir / "server").rename(knap.folder / "server.old")
    knap.cli("restore", "--data-dir", knap.data_dir, backup)
    knap.start()
    until(lambda: listeners() == before, "the socket to be closed", timeout=120)


@pytest.mark.long
@pytest.mark.skipif(not LONG, reason="writes 17 MiB of objects")
def test_a_pod_too_large_to_adopt_runs_and_is_replaced(own_knap):
    knap = own_knap()
    ns, names = knap.namespace("default"), [f"big-{number}" for number in range(18)]
    for name in names:
        ns.create(core("ConfigMap", name, data={"used": "a", "unused": "a" * 1_000_000}))
    env = [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": name, "key": "used"}}}
           for name in names]
    ns.create(deployment("big", script("sleep 1000", env=env), terminationGracePeriodSeconds=0))
    ready_pods(ns, "big")
    [before] = identities(ns).values()
    knap.upgrade()
    until(lambda: not alive(before[2]) and ready_pods(ns, "big") and
          all(alive(identity[2]) for identity in identities(ns).values()), "another pod")


def holdings(knap, footprint):
    """What the keeper has besides its pods' own, and the UIDs of those that it has anything of."""
    keeper = knap.keeper()
    folders = [knap.data_dir / "keeper/logs", knap.data_dir / "keeper/scratch",
               Path(f"/proc/{keeper}/cwd/run/pods")]
    return {
        "uids": {path.name for folder in folders for path in folder.iterdir()} |
                {path.name.removeprefix("pod-") for root in footprint.cgroups
                 for path in Path(root).glob("pod-*")},
        "children": len(children(keeper)),
        "mounts": Path(f"/proc/{keeper}/mounts").read_text().count(str(knap.data_dir)),
        "trash": len(list((knap.data_dir / "keeper/trash").iterdir())),
        "descriptors": len(os.listdir(f"/proc/{keeper}/fd")),
        "links": sum(footprint.instance in link["ifname"]
                     for link in json.loads(output("ip", "-j", "link"))),
    }


@pytest.mark.long
def test_kills_at_random_moments(own_knap):
    seed = int(os.environ.get("KNAP_SEED", 1))
    dice = random.Random(seed)
    knap = own_knap("--workers", "2")
    footprint = Footprint(knap)
    ns, client = footprint.ns, KeptAlive(knap)
    ns.create(deployment("churn", app(**TCP_READY), replicas=0, terminationGracePeriodSeconds=1))
    steady = "serving.knative.dev/service=hello"

    def call():
        response = client.post(ns.host("hello"), "/echo", "text")
        assert response.text == "text"

    def scale(replicas):
        ns.patch("deployments", "churn", {"spec": {"replicas": replicas}})

    def settle():
        """Pods that were caught starting or stopping are gone without a trace."""
        def check():
            pods, held = ns.list("pods"), holdings(knap, footprint)
            assert held.pop("uids") == {p["metadata"]["uid"] for p in pods} and len(pods) == 1
            assert (held["children"], held["trash"]) == (1, 0)
            return held
        scale(0)
        return until(check, "the leftovers to go")

    with Subscribers() as subscribers:
        writers = Writers(ns, subscribers)
        at_first, keepers = settle(), 0
        for number in range(ROUNDS):
            of_keeper = dice.random() < 0.2 if LONG else number == 1
            before = until(lambda: ns.request("hello").status == 200 and identities(ns, steady))
            with Load(call, 2) as calls, Load(writers.write_object, 2) as writes, \
                    Load(writers.send_event, 2) as events:
                for load in calls, writes, events:
                    load.go_on(2)
                assert calls.failures + writes.failures + events.failures == []
                scale(number % 2 * 2 + dice.randrange(2))
                time.sleep(dice.random() ** 2 * 0.4)  # the random moment; most are early in a start
                if of_keeper:
                    os.kill(knap.keeper(), signal.SIGKILL)
                    server, knap.process = knap.process, None
                    assert server.wait(90) == 1
                else:
                    knap.stop(signal.SIGKILL)
                if dice.random() < 0.3:  # and again, while it starts
                    knap.spawn()
                    time.sleep(dice.random() * 0.1)
                    knap.stop(signal.SIGKILL)
                for load in calls, writes, events:
                    load.stop.set()
                knap.start()
            client.close()
            writers.producer.close()
            if of_keeper:
                keepers += 1
                assert not any(alive(identity[2]) for identity in before.values())
            else:
                assert identities(ns, steady) == before, f"round {number} of seed {seed}"
        writers.assert_nothing_lost()
        print(f"{ROUNDS} rounds of seed {seed}, {keepers} with the keeper: "
              f"{len(writers.objects)} objects and {len(writers.events)} events acknowledged")

    scale(2)
    ready_pods(ns, "churn", 2)
    at_last = settle()
    assert at_last["mounts"] == at_first["mounts"]
    until(lambda: all(count <= at_first[what] for what, count in settle().items()),
          f"no more than {at_first}; it was {at_last}")
    footprint.keeper = knap.keeper()
    footprint.pods = children(footprint.keeper)
    knap.stop()
    footprint.assert_gone()
