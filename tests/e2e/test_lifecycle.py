"""What knap adds to the host, that it all goes again, and why knap refuses to start."""
import ctypes
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.footprint import ALWAYS, Footprint, children, output
from harness.host import CLONE_NEWNET, until
from harness.namespace import service


@pytest.fixture(autouse=True)
def own_network():
    """These tests change the host, and must not meet the knap that other tests share."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as shared:
        assert libc.unshare(CLONE_NEWNET) == 0
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield
        assert libc.setns(shared.fileno(), CLONE_NEWNET) == 0


def answers(knap):
    return until(lambda: knap.namespace("default").request("hello").status == 200, "an answer")


def test_ctrl_c_leaves_nothing(own_knap):
    knap = own_knap()
    footprint = Footprint(knap)
    # A service manager signals every process, and a terminal the foreground group.
    os.kill(footprint.keeper, signal.SIGTERM)
    answers(knap)
    os.killpg(knap.process.pid, signal.SIGINT)
    knap.process.wait(90)
    knap.stop()
    footprint.assert_gone()


def open_stream(knap, lines):
    connection = knap.connect()
    connection.request("GET", f"/drip?n={lines}&ms=100",
                       headers={"Host": "hello.default.localhost"})
    return connection.getresponse()


def test_a_closed_terminal_drains(own_knap):
    knap = own_knap(start=False)
    terminal, knap.stdin = os.openpty()
    knap.start().import_image()
    os.close(knap.stdin)
    footprint = Footprint(knap)
    with open_stream(knap, 10) as stream:
        os.close(terminal)
        os.killpg(knap.process.pid, signal.SIGHUP)
        until(lambda: "stopping" in knap.log(), "the drain")
        os.killpg(knap.process.pid, signal.SIGHUP)  # the shell sends one, and the kernel another
        assert stream.read().count(b"data:") == 10
    knap.stop()
    footprint.assert_gone()


def test_nohup_outlasts_the_terminal_and_a_second_ctrl_c_does_not_wait(own_knap):
    knap = own_knap(start=False)
    command = knap.command()
    knap.command = lambda: ["nohup", *command]
    knap.start().import_image()
    footprint = Footprint(knap)
    with open_stream(knap, 100000):
        knap.upgrade()
        os.killpg(knap.process.pid, signal.SIGINT)
        until(lambda: "stopping" in knap.log(), "the drain")
        os.killpg(knap.process.pid, signal.SIGINT)
        knap.process.wait(25)  # the drain would take 30 s
    knap.stop()
    footprint.assert_gone()


def test_ctrl_c_during_start_up_leaves_nothing(own_knap):
    knap = own_knap(start=False)
    with knap.log_path.open("w") as log:
        knap.process = subprocess.Popen(knap.command(), stderr=log, process_group=0)
    until(lambda: children(knap.process.pid), "the keeper")
    knap.stop(signal.SIGINT)
    assert output("ip", "link", "show", "type", "bridge") == output("nft", "list", "tables") == ""


def test_ctrl_c_ends_the_wait_for_an_earlier_keeper(own_knap):
    knap = own_knap(start=False).start()
    knap.stop()
    with open(knap.data_dir / "keeper/keeper.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with subprocess.Popen(knap.command(), stderr=subprocess.PIPE, text=True) as server:
            until(lambda: re.search(rf"FLOCK .* {server.pid} ", Path("/proc/locks").read_text()))
            server.send_signal(signal.SIGINT)
            assert "of an earlier run" in server.communicate(timeout=45)[1]  # it would wait 60 s


def test_a_killed_servers_keeper_is_joined_replaced_or_stopped(own_knap):
    knap = own_knap()
    first = Footprint(knap)
    knap.stop(signal.SIGKILL)
    for flag, typo in ("--listen", "127.0.0.1;80"), ("--pod-cidr", "10.99/28"), ("--cdi-dir", "/x"):
        knap.flags = (flag, typo)
        assert flag in refusal(knap)

    def seconds_left():
        return [int(number) for number in re.findall(r"pods run on for (\d+) s", knap.log())]
    until(lambda: len(seconds_left()) == 4, "the keeper to see each server go")
    assert seconds_left()[0] == 120 > seconds_left()[-1]  # failed starts do not renew the wait

    knap.flags = ()
    answers(knap.start())
    assert first.keeper == knap.keeper() and all(first.left().values())

    knap.flags = ("--pod-cidr", "10.99.0.0/28")
    knap.restart(signal.SIGKILL)
    assert "the pods of the last run are stopped, since it had other" in knap.log()
    answers(knap)
    assert not first.left()["processes"]

    second = Footprint(knap)
    knap.stop(signal.SIGKILL)
    until(lambda: f"stop them with `kill {second.keeper}`" in knap.log(), "the keeper's advice")
    os.kill(second.keeper, signal.SIGTERM)
    until(second.assert_gone, "the keeper to clean up")


def test_next_start_sweeps_after_a_killed_keeper(own_knap):
    knap = own_knap()
    footprint = Footprint(knap)
    os.kill(footprint.keeper, signal.SIGKILL)
    server, knap.process = knap.process, None
    assert server.wait(90) == 1
    assert "the keeper was killed by signal 9" in knap.log()
    assert footprint.left()["processes"], "the pod outlives its keeper"
    knap.start()
    assert not footprint.left()["processes"]
    answers(knap)
    knap.stop()
    footprint.assert_gone()


def test_two_instances_do_not_collide(own_knap):
    one, other = Footprint(own_knap()), Footprint(own_knap("--pod-cidr", "10.99.0.0/28"))
    assert other.bridge_address == "10.99.0.1"
    one.knap.stop()
    one.assert_gone()
    assert all(other.left().values())
    answers(other.knap)


def test_a_small_subnet_runs_out_and_is_reused(own_knap):
    ns = own_knap("--pod-cidr", "10.99.0.0/28").namespace("default")
    ns.deploy("many", scaling={"min-scale": 5})
    ns.create(service("late", scaling=ALWAYS))
    until(lambda: "give knap serve a larger --pod-cidr" in json.dumps(ns.pods("late")), "a reason")
    ns.delete("ksvc", "many")
    until(lambda: ns.request("late").status == 200, "an address to come free")


def test_ports_that_the_host_has_on_every_address(own_knap):
    knap = own_knap(start=False)
    with socket.create_server(("", 80)), socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("", 53))
        ns = knap.start().namespace("default")
        knap.import_image()
        ns.deploy("hello")
        assert "Hello" in ns.sh("hello", "wget -qO- http://hello.default.svc.cluster.local")


def test_kubeconfig_belongs_to_the_user_behind_sudo(own_knap):
    knap = own_knap(start=False)
    knap.env.update(SUDO_UID="1234", SUDO_GID="2345")
    stat = knap.start().kubeconfig.stat()
    assert (stat.st_uid, stat.st_gid, stat.st_mode & 0o777) == (1234, 2345, 0o600)


@pytest.mark.parametrize("program", ["iptables-nft", "iptables-legacy"])
def test_dropping_forward_policy_is_reported_with_its_fix(own_knap, program):
    subprocess.run([program, "-P", "FORWARD", "DROP"], check=True)
    knap = own_knap(start=False).start()
    fixes = until(lambda: knap.log().split("`")[1::2], "a warning")
    assert "chain FORWARD is DROP" in knap.log() and len(fixes) == 2
    for fix in fixes:
        subprocess.run([program, *fix.split()[1:]], check=True)
    knap.stop()
    knap.log_path.unlink()
    knap.start().stop()
    assert "FORWARD" not in knap.log()


def refusal(knap, *prefix):
    result = knap.run(*prefix, *knap.command(), check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_refusals_say_what_to_do(own_knap):
    knap = own_knap(start=False)
    assert "apt install crun" in refusal(knap, "env", "PATH=/nonexistent")
    assert "all of root's capabilities" in refusal(knap, "setpriv", "--bounding-set=-sys_admin")
    passwd = knap.folder / "passwd"
    passwd.write_text("knap:x:1000:1000::/home/knap:/bin/sh\n")
    assert "(ID 1000) is not a system account" in refusal(
        knap, "unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/passwd; exec "$@"', passwd)
    knap.flags = ("--pod-cidr", "10.0.0.1/8")
    assert "is not an IPv4 subnet" in refusal(knap)
    knap.flags = ("--pod-cidr", "127.1.0.0/16")
    assert "overlaps the route to 127.0.0.0/8 on lo: choose another" in refusal(knap)
    assert output("ip", "link", "show", "type", "bridge") == output("nft", "list", "tables") == ""

    first = own_knap(start=False).start()
    knap.flags, knap.data_dir = (), first.data_dir
    assert "in use by another knap: stop that one" in refusal(knap)
    assert first.kubeconfig.exists()
