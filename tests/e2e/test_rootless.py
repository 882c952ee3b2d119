"""knap without root."""
import contextlib
import http.server
import os
import signal
import subprocess
import threading

import pytest

import test_main_job as main_job
from harness import images, rootless
from harness.flows import ready, send
from harness.host import free_port, until
from harness.registry import Handler, Registry
from harness.sources import Sink, broker_to
from harness.workloads import run, script

OUTSIDE = "192.0.2.1"
LIMITED = {"resources": {"limits": {"memory": "48Mi"}}}
ONE = {"min-scale": 1, "max-scale": 1}


@pytest.fixture
def outside_port():
    """A server on every address of the test's network, which has a default route meanwhile, as
    pasta demands. That route leads nowhere."""
    with contextlib.ExitStack() as stack:
        subprocess.run("ip link add wan type veth peer name wan-end".split(), check=True)
        stack.callback(subprocess.run, "ip link delete wan".split(), check=True)
        subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=(
            f"link set wan-end up\nlink set wan up\naddress add {OUTSIDE}/24 dev wan\n"
            "route add default via 192.0.2.254\n"))
        server = stack.enter_context(http.server.ThreadingHTTPServer(("", free_port()), Handler))
        server.handle = lambda request: request.answer(200, b"outside")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        stack.callback(server.shutdown)
        yield server.server_port


@pytest.fixture
def cgroup():
    """One that is delegated to the user, or None on a host with cgroup v1."""
    with contextlib.ExitStack() as stack:
        name = f"knap-test-{os.getpid()}"
        yield rootless.delegate_cgroup(stack, name) if rootless.has_cgroup_v2() else None


def start(own_knap, **how):
    knap = rootless.unprivileged(own_knap(start=False), **how).start()
    knap.import_image()
    return knap


def warnings(ns):
    return "\n".join(e["message"] for e in ns.list("events") if e["reason"] == "FieldIgnored")


def check_way_out(ns, name, port):
    assert ns.sh(name, f"wget -qO- http://{OUTSIDE}:{port}") == "outside"
    # The uplink's gateway would stand for the test's own 127.0.0.1, if knap let it.
    assert "outside" not in ns.sh(name, f"timeout 1 wget -qO- http://10.0.2.2:{port}", check=False)


def test_main_job(own_knap, tmp_path):
    knap = start(own_knap)
    main_job.test_apply_answer_sleep_wake_restart(lambda: knap, tmp_path)
    assert os.stat(f"/proc/{knap.keeper()}").st_uid == rootless.USER
    knap.stop()
    assert rootless.processes() == {}
    # Others may have the user's group, and the pods' logs are below this folder.
    assert (knap.data_dir / "keeper").stat().st_mode & 0o077 == 0


def test_backup_and_restore_find_the_users_data_folder(own_knap):
    knap = start(own_knap)
    (knap.folder / "share").mkdir()
    (knap.folder / "share/knap").symlink_to(knap.data_dir)
    as_user = ["env", f"XDG_DATA_HOME={knap.folder}/share", *knap.as_user]
    knap.namespace("default").deploy("app")
    knap.run(*as_user, "backup", knap.folder / "backup")
    knap.stop()
    (knap.data_dir / "server").rename(knap.folder / "server.old")
    knap.run(*as_user, "restore", knap.folder / "backup")
    assert knap.start().namespace("default").request("app").text == "Hello World!\n"


def test_subordinate_ids_pasta_and_limits(cgroup, outside_port, own_knap):
    knap = start(own_knap, subordinate_ids=True, hidden=["slirp4netns"], cgroup=cgroup)
    ns = knap.namespace()
    layers = [images.app_layer(),
              images.tar({"a/gone": b"", "b/gone": b"", "own": (b"", {"uid": 1000}),
                          "far": (b"", {"uid": 70000, "mode": 0o4755})}),
              images.tar({"a/.wh.gone": b"", "b/.wh..wh..opq": b""})]
    with Registry() as registry:
        registry.push("app:1", layers, Entrypoint=["/app"], User="app")
        ns.deploy("app", scaling=ONE, container={"image": f"{registry.host}/app:1", **LIMITED})
    assert ns.sh("app", "id -u; find /a /b; stat -c %u:%a /own /far").split() == [
        "1000", "/a", "/b", "1000:755", "0:755"]
    assert os.stat(f"/proc/{rootless.processes()['app']}").st_uid == (
        rootless.FIRST_SUBORDINATE + 999)
    check_way_out(ns, "app", outside_port)

    assert "not enforced: the list of allowed devices" in knap.log()
    if cgroup:
        assert ns.sh("app", "cat /sys/fs/cgroup/memory.max") == f"{48 << 20}\n"
        assert "memory limits" not in knap.log() and not warnings(ns)
    else:
        assert "memory limits" in knap.log()
        assert "resources.limits.memory has no effect" in warnings(ns)

    ns.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "far"}, "spec": {
        "containers": [script("true")], "securityContext": {"runAsUser": 70000}}})
    until(lambda: "IDs end at 65536" in str(ns.get("pods", "far")), "the refusal")

    pod = rootless.processes()["app"]
    knap.restart(signal.SIGKILL)
    with ns.hold("app"):
        knap.upgrade()
    assert ns.request("app").text == "Hello World!\n" and rootless.processes()["app"] == pod


def test_one_id_slirp4netns_and_events(outside_port, own_knap):
    knap = start(own_knap, hidden=["pasta"])
    ns = knap.namespace()
    assert "every container runs as ID 0" in knap.log()
    log = run(ns, "user", script("id -u; grep CapEff /proc/self/status"),
              securityContext={"runAsUser": 1000, "fsGroup": 2000})
    assert log.split() == ["0", "CapEff:", "0" * 16]
    assert "runAsUser has no effect" in warnings(ns)

    ns.deploy("app", scaling=ONE, container={"readinessProbe": {"exec": {"command": ["true"]}}})
    check_way_out(ns, "app", outside_port)
    assert ns.sh("app", f"wget -qO- http://app.{ns.name}.svc.cluster.local") == "Hello World!\n"
    os.kill(rootless.processes()["slirp4netns"], signal.SIGKILL)
    until(lambda: "pods can reach the outside now" in knap.log(), "a new uplink")
    assert ns.sh("app", f"wget -qO- http://{OUTSIDE}:{outside_port}") == "outside"

    # A sink on the host, and one whose name only the pods' DNS knows.
    with Sink() as sink:
        broker_to(ns, sink)
        ns.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "plain"}, "spec": {
            "selector": {"serving.knative.dev/service": "app"}, "ports": [{"port": 8080}]}})
        until(lambda: ns.get("endpoints", "plain")["subsets"], "its endpoints")
        ready(ns, "Trigger", "plain", broker="default",
              subscriber={"uri": f"http://plain.{ns.name}.svc.cluster.local:8080/sh"})
        broker = ns.get("brokers", "default")
        assert send(knap, broker, "touch /tmp/delivered").status == 202
        sink.accepted(1)
        until(lambda: ns.sh("app", "ls /tmp/delivered"), "the delivery to the pod")

    # No cgroup would lead the next start to these pods.
    os.kill(knap.keeper(), signal.SIGKILL)
    assert knap.process.wait(60) == 1
    knap.process = None
    until(lambda: not rootless.processes(), "the pods to go with their keeper")


def test_refusal_where_user_namespaces_are_forbidden(own_knap):
    knap = own_knap(start=False)
    # The limit is that of a new user namespace, and not the machine's.
    result = knap.run("unshare", "--map-user=1", "--map-group=1", "--keep-caps", "sh", "-c",
                      'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh",
                      *knap.command(), check=False)
    assert result.returncode == 1 and "with sudo" in result.stderr, result.stderr
