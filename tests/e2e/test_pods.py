"""Pods: what they are given, how they fail, and how they come and go."""
import re

import pytest

from harness.host import until
from harness.namespace import condition, service
from harness.workloads import (TCP_READY, app, container_status, core, deployment, pod, ready_pods,
                               run, script, secret, variables, waiting)


def name_of(obj):
    return obj["metadata"]["name"]


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def test_a_revisions_pod_knows_itself_and_has_the_kubelets_status(ns):
    ns.create(secret("s", key="hidden"))
    ns.create(core("ConfigMap", "c", data={"A": "1"}))
    env = [from_field("UID", "metadata.uid"), from_field("IP", "status.podIP"),
           {"name": "S", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}},
           {"name": "BOTH", "value": "$(S)-$(C_A)"}]
    ns.deploy("web", container={"env": env, "workingDir": "/tmp",
                                "envFrom": [{"prefix": "C_", "configMapRef": {"name": "c"}}]})
    [found] = ns.pods("web")
    status = found["status"]

    assert re.fullmatch(r"web-00001-deployment-\w{10}-\w{5}", name_of(found))
    assert found["metadata"]["ownerReferences"][0]["name"] == "web-00001-deployment"
    assert (status["phase"], found["spec"]["nodeName"]) == ("Running", "knap")
    assert {c["status"] for c in status["conditions"]} == {"True"}
    [container] = status["containerStatuses"]
    assert (container["name"], container["restartCount"]) == ("user-container", 0)
    assert "@sha256:" in container["imageID"] and "startedAt" in container["state"]["running"]
    assert ns.sh("web", "echo $UID $IP $BOTH $(hostname) $(pwd)").split() == [
        found["metadata"]["uid"], status["podIP"], "hidden-1", name_of(found), "/tmp"]


def test_init_containers_run_in_order_and_containers_share_a_network(ns):
    mount = {"volumeMounts": [{"name": "work", "mountPath": "/work"}]}
    log = run(
        ns, "order", script("cat /work/log; wget -qO- 127.0.0.1:8080; echo $0", args=["$(X)"],
                            env=variables(X="expanded"), **mount),
        initContainers=[script("sleep 0.2; echo first >> /work/log", name="a", **mount),
                        app(name="sidecar", restartPolicy="Always",
                            env=variables(PORT=8080, TARGET="sidecar", START_DELAY_MS=100),
                            startupProbe={"tcpSocket": {"port": 8080}}),
                        script("echo second >> /work/log", name="b", **mount)],
        volumes=[{"name": "work", "emptyDir": {}}])
    assert log.split() == ["first", "second", "Hello", "sidecar!", "expanded"]


def test_a_failed_init_container_ends_a_pod_that_never_restarts(ns):
    log = run(ns, "stuck", app(), initContainers=[script("echo no; exit 3", name="setup")],
              phase="Failed")
    assert "waiting to start: PodInitializing" in log
    assert ns.logs("stuck", container="setup") == "no\n"


def test_security_context(ns):
    probe = "id -u; id -G; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; touch /x || echo sealed"
    context = {"runAsUser": 1234, "readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False,
               "capabilities": {"drop": ["ALL"]}}
    log = run(ns, "secure", script(f"({probe}) 2>/dev/null", securityContext=context),
              securityContext={"runAsUser": 1, "runAsGroup": 77, "supplementalGroups": [88]})
    assert log.split() == ["1234", "77", "88", "CapBnd:", "0000000000000000", "NoNewPrivs:", "1",
                           "sealed"]


def test_an_entrypoint_that_changes_its_user_can_open_its_output(ns):
    assert run(ns, "su", script("su app -c 'echo hi >/dev/stdout && : >/dev/stderr'")) == "hi\n"


@pytest.mark.parametrize("container, reason, words", [
    (app(securityContext={"runAsNonRoot": True}), "CreateContainerConfigError", "runAsNonRoot"),
    (app(image="knap.local/none:1", imagePullPolicy="Never"), "ErrImageNeverPull", "none"),
    (app(image="127.0.0.1:1/down:1"), "ImagePullBackOff", "127.0.0.1:1"),
    (app(command=["/absent"]), "CrashLoopBackOff", "/absent"),
])
def test_a_container_that_cannot_start_says_why(ns, container, reason, words):
    ns.create(pod("broken", container))
    assert words in str(container_status(ns, "broken", waiting(reason)))


def test_a_pod_waits_for_its_secret(ns):
    ns.create(pod("patient", app(envFrom=[{"secretRef": {"name": "late"}}])))
    status = container_status(ns, "patient", waiting("CreateContainerConfigError"))
    assert status["state"]["waiting"]["message"] == 'secret "late" not found'
    ns.create(secret("late", A="1"))
    ns.wait("pods", "patient")


def test_a_crash_is_restarted_and_both_logs_can_be_read(ns):
    mount = {"volumeMounts": [{"name": "work", "mountPath": "/work"}]}
    once = "[ -e /work/ran ] && echo again && exec /app; touch /work/ran; echo a; echo b; exit 7"
    ns.create(pod("flaky", script(once, terminationMessagePolicy="FallbackToLogsOnError", **mount,
                                  **TCP_READY), volumes=[{"name": "work", "emptyDir": {}}]))
    status = container_status(ns, "flaky", lambda s: s["ready"])
    ended = status["lastState"]["terminated"]
    assert (status["restartCount"], ended["exitCode"], ended["message"]) == (1, 7, "a\nb\n")
    assert ns.logs("flaky", previous="true", tailLines=1) == "b\n"
    assert ns.logs("flaky").startswith("again\n")


def test_a_followed_log_ends_with_its_container(ns):
    ns.create(pod("talk", script("trap 'echo bye; exit' TERM; echo hi; sleep 600 & wait")))
    ns.wait("pods", "talk")
    with ns.knap.api.send("GET", ns.path("pods", "talk/log"), follow="true") as connection:
        response = connection.getresponse()
        assert response.readline() == b"hi\n"
        ns.delete("pods", "talk")
        assert response.read() == b"bye\n"
    until(lambda: not ns.get("pods", "talk"), "the Pod to go")


def test_a_pod_that_ignores_sigterm_is_killed_after_its_hook_and_grace(ns):
    hook = {"preStop": {"httpGet": {"port": 8080, "path": "/log?text=leaving"}},
            "postStart": {"exec": {"command": ["sh", "-c", "echo arrived > /proc/1/fd/1"]}}}
    ns.create(pod("deaf", app(env=variables(PORT=8080, IGNORE_TERM=1), lifecycle=hook, **TCP_READY),
                  terminationGracePeriodSeconds=1))
    ns.wait("pods", "deaf")
    until(lambda: "arrived" in ns.logs("deaf"), "the first hook to run")
    with ns.watch("pods") as events:
        ns.delete("pods", "deaf")
        until(lambda: "leaving" in ns.logs("deaf"), "the hook to run")
        last = next(e["object"] for e in events if e["type"] == "DELETED")
    assert last["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 137


def test_running_out_of_memory_is_named(ns):
    ns.deploy("hungry", container={"resources": {"limits": {"memory": "32Mi"}}})
    [found] = ns.pods("hungry")
    assert ns.request("hungry", "/allocate?mb=64").status == 502
    status = container_status(ns, name_of(found), lambda s: s["restartCount"] == 1)
    assert status["lastState"]["terminated"]["reason"] == "OOMKilled"
    assert ns.request("hungry").status == 200


def test_a_caller_gets_an_error_when_the_pod_crashes_at_start(ns):
    ns.create(secret("mood", EXIT_MESSAGE="last words"))
    ns.deploy("moody", container={"envFrom": [{"secretRef": {"name": "mood"}}]})
    ns.replace(secret("mood", EXIT_CODE="5", EXIT_MESSAGE="last words"))
    ns.delete("pods", name_of(ns.pods("moody")[0]))

    until(lambda: ns.request("moody").status != 200, "the old pod to go")
    response = ns.request("moody")
    assert (response.status, response.headers["Knap-Reason"]) == (503, "ExitCode5")
    assert "last words" not in response.text


def test_a_crash_outlasts_scale_to_zero(ns):
    ns.create(deployment("plain", script("echo why; exit 4")))
    crashed = name_of(until(lambda: ns.list("pods", "app=plain"))[0])
    container_status(ns, crashed, waiting("CrashLoopBackOff"))
    ns.patch("deployments", "plain", {"spec": {"replicas": 0}})
    until(lambda: ns.get("pods", crashed)["status"]["phase"] == "Failed", "the pod to stop")
    assert container_status(ns, crashed, bool)["state"]["terminated"]["exitCode"] == 4
    assert ns.logs(crashed) == "why\n"
    until(lambda: "replicas" not in ns.get("deployments", "plain")["status"], "zero replicas")

    ns.patch("deployments", "plain", {"spec": deployment("plain")["spec"]})
    assert name_of(ready_pods(ns, "plain")[0]) != crashed


def test_a_deployment_replaces_scales_and_rolls(ns):
    ns.create(deployment("db", replicas=2))
    first, second = map(name_of, ready_pods(ns, "db", 2))
    ns.delete("pods", first)
    names = set(map(name_of, ready_pods(ns, "db", 2)))
    assert first not in names and second in names

    ns.wait("deployments", "db", type="Available")
    until(lambda: ns.get("deployments", "db")["status"].get("availableReplicas") == 2)
    with ns.watch("deployments") as events:
        ns.patch("deployments", "db", {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})
        for event in events:
            obj = event["object"]
            assert obj["status"]["availableReplicas"] >= 2
            if obj["status"]["observedGeneration"] == 2 and obj["status"]["replicas"] == 2 and \
                    obj["status"].get("updatedReplicas") == 2:
                break
    assert not names & set(map(name_of, ready_pods(ns, "db", 2)))

    with ns.watch("pods") as events:
        doomed = left = {name_of(next(events)["object"]) for _ in range(2)}
        ns.delete("deployments", "db")
        while left:
            event = next(events)
            assert name_of(event["object"]) in doomed
            if event["type"] == "DELETED":
                left = left - {name_of(event["object"])}


def test_a_pod_that_is_stopped_as_it_starts_still_hears_sigterm(ns):
    with ns.watch("pods") as events:
        ns.create(pod("brief", script("sleep 0.1; trap 'exit 9' TERM; sleep 600 & wait")))
        next(e for e in events if e["object"].get("status", {}).get("podIP"))
        ns.delete("pods", "brief")
        last = next(e["object"] for e in events if e["type"] == "DELETED")
    assert last["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 9


def test_fifty_pods_start_at_once(ns):
    ns.create(deployment("crowd", replicas=50))
    until(lambda: ns.get("deployments", "crowd").get("status", {}).get("readyReplicas") == 50)
    assert len({p["status"]["podIP"] for p in ns.list("pods")}) == 50


def test_what_cannot_be_honoured_is_said(ns):
    ns.create(deployment("tty", app(tty=True)))
    ns.create(deployment("who", serviceAccountName="later", priorityClassName="high"))
    refused = ns.wait("deployments", "tty", type="ReplicaFailure", reason="UnsupportedField")
    assert "spec.containers[0].tty" in condition(refused, "ReplicaFailure")["message"]
    ns.wait("deployments", "who", type="ReplicaFailure", reason="FailedCreate")
    assert not ns.list("pods")

    ns.create(core("ServiceAccount", "later"))
    ready_pods(ns, "who")
    assert not condition(ns.wait("deployments", "who", type="Available"), "ReplicaFailure")
    [warning] = [e for e in ns.list("events") if e["reason"] == "FieldIgnored"]
    assert "spec.priorityClassName has no effect" in warning["message"]


def test_pods_are_judged_against_the_node(ns):
    ns.create(pod("picky", app(), nodeSelector={ns.name: "yes"}))
    ns.create(pod("huge", app(resources={"requests": {"memory": "1Pi"}})))
    for name, words in ("picky", f"lacks the label {ns.name}=yes"), ("huge", "Insufficient memory"):
        found = ns.wait("pods", name, "False", "PodScheduled", "Unschedulable")
        assert words in condition(found, "PodScheduled")["message"]
    ns.patch("nodes", "knap", {"metadata": {"labels": {ns.name: "yes"}}})
    ns.wait("pods", "picky")


def test_a_shortage_passes_and_a_restart_leaves_no_stale_pod(own_knap):
    knap = own_knap()
    ns = knap.namespace()
    cores = ns.get("nodes", "knap")["status"]["allocatable"]["cpu"]
    greedy = {"resources": {"requests": {"cpu": cores}}}
    ns.create(pod("hog", app(**greedy)))
    ns.wait("pods", "hog")
    ns.create(service("next", container=greedy))
    until(lambda: "Insufficient cpu" in condition(ns.get("rev", "next-00001")).get("message", ""))
    assert condition(ns.get("rev", "next-00001"))["status"] == "Unknown"
    ns.delete("pods", "hog")
    ns.wait("ksvc", "next")

    ns.create(deployment("db"))
    ns.create(deployment("asleep", replicas=0))
    ns.create(pod("bare", script("echo $RANDOM$RANDOM; exec /app")))
    [before] = ready_pods(ns, "db")
    said = until(lambda: ns.wait("pods", "bare") and ns.logs("bare"))
    knap.restart()
    assert name_of(ready_pods(ns, "db")[0]) != name_of(before)
    until(lambda: re.match(r"\d+\n", ns.logs("bare")) and ns.logs("bare") != said)
    assert not ns.list("pods", "app=asleep")
