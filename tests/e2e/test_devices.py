"""Devices from CDI specs, and claims on folders of the host."""
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.devices import (CONTROL_MINOR, GPU, MAJOR, cleared_namespace, deploy, knap_with_cards,
                             model, pod_of)
from harness.host import until
from harness.images import APP
from harness.namespace import condition
from harness.workloads import core, run, script

CARDS = 6
BROKEN = "cdiVersion: 0.5.0\nkind: b.io/fpga\ndevices: [{name: a, containerEdit: {}}]\n"
# Makes a node for each card, and prints the minor numbers of those that the cgroup lets it open.
PROBE = f"""for minor in $(seq 0 {CARDS - 1}) {CONTROL_MINOR}; do
    mknod /dev/probe$minor c {MAJOR} $minor
    cat /dev/probe$minor 2>&1 | grep -q "not permitted" || echo $minor
    rm /dev/probe$minor
done"""


@pytest.fixture(scope="module")
def knap():
    with knap_with_cards(CARDS, {"broken.yaml": BROKEN}) as server:
        server.configure("features", {"kubernetes.podspec-volumes-hostpath": "enabled",
                                      "kubernetes.containerspec-addcapabilities": "enabled"})
        yield server


@pytest.fixture
def ns(knap):
    with cleared_namespace(knap) as namespace:
        yield namespace


def usable(ns, name):
    return set(map(int, ns.sh(name, PROBE).split()))


def storage(kind, name, **spec):
    size = {"storage": spec.pop("size", "1Gi")}
    amount = {"capacity": size} if kind == "PersistentVolume" else {"resources": {"requests": size}}
    return core(kind, name, spec={"accessModes": ["ReadOnlyMany"], **amount, **spec})


def phase(ns, kind, name, wanted):
    def check():
        obj = ns.get(kind, name)
        assert obj.get("status", {}).get("phase") == wanted, obj
        return obj
    return until(check, f"{name} to be {wanted}")


def test_node_counts_each_card_once(ns):
    node = ns.get("nodes", "knap")
    assert node["status"]["capacity"][GPU] == node["status"]["allocatable"][GPU] == str(CARDS)
    assert {f"{GPU}.product": "Stand-in-80GB", f"{GPU}.count": str(CARDS),
            f"{GPU}.present": "true"}.items() <= node["metadata"]["labels"].items()
    assert "b.io/fpga" not in node["status"]["capacity"]
    assert re.search(r"broken.yaml is ignored: devices\[0\].containerEdit is not", ns.knap.log())


def test_pods_get_their_own_cards_and_no_others(ns):
    for name, cards in ("four", 4), ("one", 1), ("none", 0):
        deploy(ns, name, cards=cards, env={"NVIDIA_VISIBLE_DEVICES": "all"})
    four, one = usable(ns, "four"), usable(ns, "one")
    assert (len(four), len(one), four & one) == (5, 2, {CONTROL_MINOR})
    assert usable(ns, "none") == set()
    assert set(ns.sh("four", "cd /dev; ls nvidia*").split()) == {
        "nvidiactl", *(f"nvidia{card}" for card in four - {CONTROL_MINOR})}
    assert ns.sh("none", "ls /dev/nvidia* /usr/lib/* 2>&-", check=False) == ""

    assert ns.sh("one", "cat /usr/lib/libcuda.so; echo $NVIDIA_VISIBLE_DEVICES; id -G") == \
        "the driver\nvoid\n0 44\n"
    assert "Read-only" in ns.sh("one", "echo > /usr/lib/libcuda.so", check=False)
    entered = ns.knap.kubectl("exec", "-n", ns.name, pod_of(ns, "one"), "--", "sh", "-c", PROBE)
    assert set(map(int, entered.stdout.split())) == one


def test_hooks_run_around_a_container(ns):
    hooks = ns.knap.cdi_dir / "hooks"
    hooks.write_text("")
    as_user = {"resources": {"limits": {GPU: 1}}, "securityContext": {"runAsUser": 1000}}
    assert "No such device" in run(ns, "job", script("cat /dev/nvidia[0-9] || true", **as_user))
    until(lambda: hooks.read_text().split() == ["createContainer", "poststop"], "both hooks")


def test_more_than_the_machine_has_fails_at_once(ns):
    ns.create(model("greedy", cards=CARDS + 1))
    message = condition(ns.wait("ksvc", "greedy", "False"))["message"]
    assert f"Insufficient {GPU}. The whole machine has only {CARDS}." in message


def test_inference_manifest_on_a_labelled_and_tainted_node(ns, tmp_path):
    (tmp_path / "weights").write_text("42\n")
    ns.kubectl("label", "node", "knap", f"{GPU}.product=NVIDIA-H100-SXM", "--overwrite")
    ns.kubectl("taint", "node", "knap", f"{GPU}=present:NoSchedule")
    try:
        ns.create(storage("PersistentVolume", "weights", hostPath={"path": str(tmp_path)}))
        ns.create(storage("PersistentVolumeClaim", "weights", volumeName="weights"))
        phase(ns, "pvc", "weights", "Bound")
        mounts = [{"name": "weights", "mountPath": "/models"},
                  {"name": "shm", "mountPath": "/dev/shm"}]
        deploy(ns, "llm", cards=4, nodeSelector={f"{GPU}.product": "NVIDIA-H100-SXM"},
               tolerations=[{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}],
               container={"volumeMounts": mounts,
                          "securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}},
               initContainers=[{"image": APP, "volumeMounts": mounts, "command": [
                   "sh", "-c", "cp /models/weights /dev/shm && ! ls /dev/nvidia*"]}],
               volumes=[{"name": "weights", "persistentVolumeClaim": {"claimName": "weights"}},
                        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}}])
        weights, size, capabilities = ns.sh(
            "llm", "cat /dev/shm/weights; df -k /dev/shm | awk 'END {print $2}';"
            "awk '/CapEff/ {print $2}' /proc/1/status").split()
        assert (weights, int(size), int(capabilities, 16) >> 14 & 1) == ("42", 16 << 20, 1)
        assert len(usable(ns, "llm")) == 5
    finally:
        ns.kubectl("taint", "node", "knap", f"{GPU}-")
        ns.kubectl("label", "node", "knap", f"{GPU}.product-")
    until(lambda: ns.get("nodes", "knap")["metadata"]["labels"].get(f"{GPU}.product") ==
          "Stand-in-80GB", "the detected label to return")


def test_claims_bind_to_volumes_and_leave_their_files(ns, tmp_path):
    (tmp_path / "kept").touch()
    ns.create(storage("PersistentVolumeClaim", "early", volumeName="large"))
    assert "does not exist" in condition(phase(ns, "pvc", "early", "Pending"), "Bound")["message"]
    for name, size in ("large", "9Gi"), ("larger", "10Gi"), ("medium", "5Gi"), ("small", "1Gi"):
        ns.create(storage("PersistentVolume", name, size=size, storageClassName="manual",
                          local={"path": str(tmp_path)}, persistentVolumeReclaimPolicy="Delete"))
    assert phase(ns, "pvc", "early", "Bound")["status"]["capacity"] == {"storage": "9Gi"}

    ns.create(storage("PersistentVolumeClaim", "by-class", size="2Gi", storageClassName="manual"))
    ns.create(storage("PersistentVolumeClaim", "plain"))
    assert phase(ns, "pvc", "by-class", "Bound")["spec"]["volumeName"] == "medium"
    assert "volumeName" not in phase(ns, "pvc", "plain", "Bound")["spec"]
    for name, fields, cause in (("taken", {"volumeName": "large"}, f"claim {ns.name}/early"),
                                ("big", {"volumeName": "small", "size": "2Gi"}, "only 1Gi"),
                                ("picky", {"selector": {"matchLabels": {"a": "b"}}}, "No free")):
        ns.create(storage("PersistentVolumeClaim", name, **fields))
        assert cause in condition(ns.wait("pvc", name, "False", "Bound"), "Bound")["message"]

    ns.delete("pvc", "by-class")
    phase(ns, "pv", "medium", "Released")
    assert (tmp_path / "kept").exists()


def test_sleepers_and_a_new_pod_that_get_room_at_once_share_no_card(ns):
    """Two sleepers each want their own three cards back, and the pod before them takes any."""
    hooks = {"sleep-hook": "POST /log?text=asleep", "wake-hook": "POST /log?text=awake"}
    ns.knap.configure("autoscaler", {"least-stay": "0s"})
    deploy(ns, "cold", cards=1)
    deploy(ns, "whole", cards=CARDS)
    for name in ("left", "right"):
        deploy(ns, name, cards=CARDS // 2, annotations=hooks)
    with ThreadPoolExecutor() as pool:
        with ns.hold("whole"):
            cards = []
            for name in ("cold", "left", "right"):
                cards.append(pool.submit(usable, ns, name))
                ns.wait("rev", f"{name}-00001", "Unknown", reason="Unschedulable")
        cold, left, _ = (answer.result() for answer in cards)
    assert cold & left == {CONTROL_MINOR}
