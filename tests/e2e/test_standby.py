"""Containers that are created ahead for revisions at zero."""
import os
import signal

from harness import devices, images, rootless, standby
from harness.host import until
from harness.namespace import QUICK, service
from harness.workloads import app, deployment, ready_pods, secret

BOUND = 8
MOVING = "dev.local/moving:1"
CONTAINER = {"image": MOVING, "envFrom": [{"secretRef": {"name": "word"}}],
             "volumeMounts": [{"name": "word", "mountPath": "/word", "subPath": "WORD"}]}


def standbys(knap):
    """Maps the name of a Service to its next pod's name and pid."""
    return {pod.split("-")[0]: (pod, pid) for pod, pid in standby.waiting(knap).items()}


def sandboxes(knap):
    return os.listdir(knap.data_dir / "keeper/scratch")


def test_standbys_are_used_fresh_and_bounded(own_knap, tmp_path):
    """One test, since each way to zero takes seconds."""
    devices.write_spec(tmp_path, 1)
    knap = own_knap("--cdi-dir", tmp_path)
    ns = knap.namespace("default")
    knap.import_image(images.app_archive(MOVING, Env=["TARGET=old"]))
    ns.create(secret("word", WORD="old"))
    names = [f"app{number}" for number in range(BOUND + 1)]
    for name in names:
        ns.create(service(name, scaling=QUICK, container=CONTAINER,
                          volumes=[{"name": "word", "secret": {"secretName": "word"}}]))
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    ns.create(service("token", scaling=QUICK, volumes=[token],
                      container={"volumeMounts": [{"name": "token", "mountPath": "/t"}]}))
    ns.create(devices.model("gpu", scaling=QUICK))
    for name in (*names, "token", "gpu"):
        ns.wait("ksvc", name)

    def settled():
        assert not ns.list("pods")
        found = standbys(knap)
        assert len(found) == len(sandboxes(knap)) == BOUND, found
        return found
    old = until(settled, "all to be at zero")
    assert set(old) < set(names)

    ns.replace(secret("word", WORD="new"))
    ready = until(lambda: not set((found := settled()).values()) & set(old.values()) and found)
    plain, killed, moved, deleted, *_ = ready
    pod, pid = ready[plain]
    assert ns.sh(plain, "echo $WORD $(cat /word) $HOSTNAME").split() == ["new", "new", pod]
    ns.patch("revisions", f"{plain}-00001",
             {"metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "1"}}})
    assert os.readlink(f"/proc/{pid}/exe") == "/app"
    assert "Seccomp:\t2" in ns.sh(plain, "cat /proc/1/status")
    ns.wait("pods", pod)
    ns.request(plain, "/log?text=heard")
    until(lambda: "heard" in ns.logs(pod))

    os.kill(ready[killed][1], signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{ready[killed][1]}"))
    assert "old" in ns.request(killed).text

    knap.import_image(images.app_archive(MOVING, Env=["TARGET=new"]))
    assert "new" in ns.request(moved).text
    until(lambda: not os.path.exists(f"/proc/{ready[moved][1]}"))

    ns.delete("ksvc", deleted)
    until(lambda: not os.path.exists(f"/proc/{ready[deleted][1]}"))

    assert standbys(knap)
    ns = knap.restart(signal.SIGKILL).namespace("default")
    until(lambda: ns.request(plain).headers["X-Pod"] == pod, "the pod to be adopted")
    assert os.readlink(f"/proc/{pid}/exe") == "/app"
    until(lambda: not set(standbys(knap).values()) & set(ready.values()), "the others to end")

    for name in set(names) - {deleted}:
        ns.delete("ksvc", name)
    until(lambda: not sandboxes(knap) and not standbys(knap), "all to be removed")


def test_standbys_work_without_root_and_leave_their_addresses_to_pods(own_knap):
    addresses = 5
    knap = rootless.unprivileged(own_knap("--pod-cidr", "10.99.0.0/28", start=False)).start()
    knap.import_image()
    ns = knap.namespace("default")
    for name in ("woken", "asleep"):
        ns.deploy(name, scaling=QUICK)
    until(lambda: len(standbys(knap)) == 2, "both to be at zero")
    pod, pid = standbys(knap)["woken"]
    assert ns.request("woken").headers["X-Pod"] == pod
    assert os.readlink(f"/proc/{pid}/exe") == "/app"

    ns.create(deployment("many", app(), replicas=addresses - 1))
    ready_pods(ns, "many", addresses - 1)
    assert not [event for event in ns.list("events") if "addresses" in event["message"]]
