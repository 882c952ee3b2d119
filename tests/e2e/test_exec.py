"""kubectl exec, the streams that knap refuses, and kubectl scale."""
import contextlib
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness.host import until
from harness.workloads import app, container_status, deployment, pod, ready_pods, script, variables


@pytest.fixture(scope="module")
def box(knap):
    """A namespace with the running pod `box`."""
    ns = knap.namespace()
    ns.create(pod("box", app(securityContext={"runAsUser": 1000}, env=variables(PORT=80, ME="app")),
                  script("exit 0", name="done"), restartPolicy="Never",
                  terminationGracePeriodSeconds=1))
    container_status(ns, "box", lambda status: "running" in status["state"])
    yield ns
    ns.delete("namespaces", ns.name)


def sh(box, text, *flags, **kwargs):
    return box.knap.kubectl("exec", "-n", box.name, "box", "-c", "app", *flags,
                            "--", "sh", "-c", text, **kwargs)


@contextlib.contextmanager
def session(ns, text, *flags, name="box", **streams):
    process = subprocess.Popen(
        ["kubectl", "exec", "-n", ns.name, name, "-c", "app", *flags, "--", "sh", "-c", text],
        env=ns.knap.env, **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **streams})
    with process:
        try:
            yield process
        finally:
            process.kill()


def test_streams_and_the_exit_code_are_the_commands(box):
    result = sh(box, "echo $ME $(id -u) $(cat); echo oops >&2; exit 7", "-i", input="fed",
                check=False)
    assert (result.stdout, result.returncode) == ("app 1000 fed\n", 7)
    assert result.stderr.startswith("oops\n")
    assert sh(box, "cat; sleep 1000 & echo ended").stdout == "ended\n"


def test_what_cannot_run_says_why(box):
    def failure(*args):
        result = box.knap.kubectl("-n", box.name, *args, check=False)
        assert result.returncode
        return result.stderr
    assert "/nowhere" in failure("exec", "box", "-c", "app", "--", "/nowhere")
    until(lambda: "done is not running" in failure("exec", "box", "-c", "done", "--", "ls"),
          "the refusal")
    assert "cannot create resource \"pods/exec\"" in box.knap.api.raw(
        "GET", box.path("pods", "box/exec"), None, {"Impersonate-User": "x"}).text.replace("\\", "")
    assert "needs a WebSocket" in box.knap.api.raw("POST", box.path("pods", "box/exec"),
                                                   command="ls").text
    assert "kubectl logs -f" in failure("attach", "box", "-c", "app")
    assert "kubectl get ksvc" in failure("port-forward", "box", ":80")


def test_large_streams_arrive_whole(box):
    data = os.urandom(8 << 20)
    with session(box, "cat", "-i") as process:
        assert process.communicate(data, timeout=60)[0] == data
    with session(box, "head -c 5; exit 3", "-i") as process:
        assert process.communicate(data, timeout=60)[0] == data[:5]
        assert process.returncode == 3


def test_a_side_that_does_not_read_holds_the_other_and_leaving_hangs_up(box):
    with session(box, "echo $$; exec cat /dev/zero") as process:
        pid = int(process.stdout.readline())
        written = f"grep wchar /proc/{pid}/io; grep State /proc/{pid}/status"

        def stalled():
            first, second = (sh(box, written).stdout for _ in range(2))
            assert first == second and "sleeping" in first
            return int(first.split()[1])
        assert until(stalled, "the command to stall") < 64 << 20
    with session(box, "echo $$; exec sleep 1000", "-i", bufsize=0) as process:
        sleeper = int(process.stdout.readline())
        os.set_blocking(process.stdin.fileno(), False)
        fed = 0
        while select.select([], [process.stdin], [], 0.3)[1]:
            fed += process.stdin.write(bytes(1 << 16)) or 0
            assert fed < 64 << 20
    until(lambda: not sh(box, f"ls -d /proc/{pid} /proc/{sleeper}", check=False).stdout,
          "the commands to end")


def test_a_terminal_follows_the_window(box):
    master, slave = pty.openpty()
    seen = bytearray()

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(text):
        os.write(master, b"\n")
        while select.select([master], [], [], 0.05)[0]:
            seen.extend(os.read(master, 4096))
        assert text in seen, seen
        return True
    resize(31, 97)
    with session(box, 'while read l; do echo "$TERM $(stty size)."; [ "$l" ] && exit $l; done',
                 "-it", stdin=slave, stdout=slave) as process:
        until(lambda: shows(b"xterm 31 97."), "the first size")
        resize(40, 120)
        process.send_signal(signal.SIGWINCH)
        until(lambda: shows(b"xterm 40 120."), "the second size")
        os.write(master, b"5\n")
        assert process.wait(60) == 5
    os.close(master)
    os.close(slave)


def test_a_command_ends_with_its_pod(ns):
    ns.create(pod("brief", app(), terminationGracePeriodSeconds=1))
    container_status(ns, "brief", lambda status: "running" in status["state"])
    with session(ns, "echo in; exec sleep 1000", name="brief") as process:
        assert process.stdout.readline() == b"in\n"
        ns.delete("pods", "brief")
        assert process.wait(60) == 137
    until(lambda: not ns.get("pods", "brief"), "the pod to go")


def test_scale_changes_only_the_replicas(ns):
    ns.create(deployment("web", replicas=0))
    ns.kubectl("scale", "deployment/web", "--replicas=1")
    ready_pods(ns, "web")
    assert ns.kubectl("scale", "deployment/web", "--current-replicas=2", "--replicas=3",
                      check=False).returncode
    path = ns.path("deployments", "web/scale")
    scale = until(lambda: (seen := ns.knap.api.call("GET", path))["status"]["replicas"] and seen,
                  "the status")
    assert (scale["spec"], scale["status"]["selector"]) == ({"replicas": 1}, "app=web")

    until(lambda: ns.kubectl("scale", "deployment/web", "--current-replicas=1", "--replicas=0"),
          "a GET and a PUT with no status written between them")
    for body, code in [(scale, 409), ({"spec": {"replicas": -1}}, 422),
                       (deployment("web", replicas=5), 400)]:
        assert ns.knap.api.raw("PUT", path, body).status == code, body
    ns.patch("deployments", "web/scale", {"spec": {"paused": True}})
    spec = ns.get("deployments", "web")["spec"]
    assert spec["replicas"] == 0 and "paused" not in spec
