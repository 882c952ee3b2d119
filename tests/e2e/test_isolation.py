"""What a container, and the server, can and cannot see and do."""
import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness import images
from harness.host import free_port, until

NAMESPACES = ["cgroup", "ipc", "mnt", "net", "pid", "uts"]
MIB = 1 << 20


@pytest.fixture(scope="module")
def home(knap):
    namespace = knap.namespace()
    limits = {"cpu": "200m", "memory": "48Mi"}
    namespace.deploy("plain", scaling={"min-scale": 1})
    namespace.deploy("limited", scaling={"min-scale": 1, "max-scale": 1},
                     container={"resources": {"limits": limits}})
    yield namespace
    namespace.delete("namespaces", namespace.name)


def fields(status):
    """Of /proc/PID/status."""
    return {name: value.strip() for name, _, value in
            (line.partition(":") for line in status.splitlines())}


def bridge_address(home):
    return home.sh("plain", "ip route").split()[2]


def test_namespaces_are_its_own(home):
    script = "; ".join(f"readlink /proc/1/ns/{kind}" for kind in NAMESPACES)
    plain, limited = (set(home.sh(name, script).split()) for name in ("plain", "limited"))
    host = {os.readlink(f"/proc/thread-self/ns/{kind}") for kind in NAMESPACES}
    assert len(plain | limited | host) == 3 * len(NAMESPACES)
    assert home.sh("plain", "cat /proc/1/comm; ls /sys/class/net").split() == ["app", "eth0", "lo"]
    assert home.sh("plain", "hostname").strip() == home.pods("plain")[0]["metadata"]["name"]


def test_root_is_its_own(home):
    home.sh("plain", "echo changed > /etc/group")
    assert "changed" not in home.sh("limited", "cat /etc/group")
    home.sh("plain", f"test ! -e {home.knap.data_dir}")


def test_root_of_more_layers_than_mount_options_could_name(ns):
    layers = [images.tar({f"layers/{n}": b"", "top": b"%d" % n}) for n in range(60)]
    ns.knap.import_image(images.app_archive("knap.local/deep:1", layers))
    ns.deploy("deep", container={"image": "knap.local/deep:1"})
    assert ns.sh("deep", "ls /layers | wc -l; cat /top").split() == ["60", "59"]


def test_capabilities_and_system_calls(home):
    status = fields(home.sh("plain", "cat /proc/1/status"))
    assert status["CapEff"] == status["CapBnd"] == "00000000a80425fb"
    assert status["CapInh"] == status["CapAmb"] == "0" * 16
    assert status["Seccomp"] == "2"
    assert "not permitted" in home.sh("plain", "unshare -U true", check=False)


def test_kernel_files_are_masked_or_read_only(home):
    assert home.sh("plain", "cat /proc/timer_list /proc/interrupts; ls /sys/firmware") == ""
    for script in ("echo x > /proc/sys/kernel/hostname", "echo 1400 > /sys/class/net/eth0/mtu",
                   "cd /sys/fs/cgroup; cd pids; echo max > pids.max"):
        assert "Read-only file system" in home.sh("plain", script, check=False), script


def test_only_standard_devices_open(home):
    home.sh("plain", "cd /dev; for name in zero random urandom; do head -c 1 $name > null; done; "
                     "test -c full -a -c tty -a -c ptmx -a ! -e console")
    # /dev/tty's neighbour in the list of rules, with a minor number that no driver has.
    refusal = home.sh("plain", "mknod /dev/other c 5 200 && cat /dev/other", check=False)
    assert "can't open '/dev/other': Operation not permitted" in refusal


def test_own_cgroup_shows_the_limits(home):
    v2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    files = ("memory.max cpu.max" if v2 else
             "memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us")
    shown = home.sh("limited", f"cd /sys/fs/cgroup; cat {files}").split()
    assert shown == [str(48 * MIB), "20000", "100000"]


def test_cpu_limit_throttles(home):
    def throttled():
        home.request("limited", "/spin?ms=300")
        stat = home.sh("limited", "cd /sys/fs/cgroup; cat cpu.stat 2>&- || cat cpu/cpu.stat")
        return int(dict(map(str.split, stat.splitlines()))["nr_throttled"])
    before = throttled()
    until(lambda: throttled() > before, "the kernel to throttle the container")


def test_memory_limit_kills(ns):
    ns.deploy("hungry", scaling={"min-scale": 1},
              container={"resources": {"limits": {"memory": "48Mi"}}})
    assert ns.request("hungry", "/allocate?mb=16").status == 200
    assert ns.request("hungry", "/allocate?mb=64", method="POST").status >= 500

    def ended():
        status = ns.pods("hungry")[0]["status"]["containerStatuses"][0]
        return status["state"].get("terminated") or status.get("lastState", {}).get("terminated")
    end = until(ended, "the container to end")
    assert (end["reason"], end["exitCode"]) == ("OOMKilled", 137)


@contextlib.contextmanager
def neighbour(subnet):
    """Another machine, at the end of a link of its own, whose port 80 tells callers their address.
    Yields the command prefix that runs a program there."""
    serve = ("import socket\n"
             "s = socket.create_server(('', 80))\n"
             "print(flush=True)\n"
             "while True:\n"
             "    c, (ip, _) = s.accept(); c.sendall(ip.encode()); c.close()\n")
    with subprocess.Popen(["unshare", "--net", "/usr/bin/python3", "-c", serve],
                          stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            there = ["nsenter", "--net", "--target", str(process.pid)]
            subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=(
                f"link add uplink type veth peer name eth0 netns {process.pid}\n"
                f"address add {subnet}.1/24 dev uplink\nlink set uplink up\n"))
            subprocess.run([*there, "ip", "-batch", "-"], check=True, text=True, input=(
                f"address add {subnet}.2/24 dev eth0\nlink set eth0 up\n"
                f"route add default via {subnet}.1\n"))
            yield there
        finally:
            subprocess.run(["ip", "link", "delete", "uplink"], check=False)
            process.kill()


def test_traffic_goes_out_and_does_not_come_in(home):
    pod = home.pods("plain")[0]["status"]["podIP"]
    with neighbour("198.51.100") as there, socket.create_server(("198.51.100.1", 0)) as open_port:
        assert home.sh("plain", "nc 198.51.100.2 80") == "198.51.100.1"
        targets = [open_port.getsockname(), (pod, 8080), (bridge_address(home), 80)]
        probe = ("import json, socket, sys\n"
                 "for patience, (ip, port) in zip((30, 0.3, 0.3), json.loads(sys.argv[1])):\n"
                 "    s = socket.socket(); s.settimeout(patience)\n"
                 "    print(s.connect_ex((ip, port)) == 0)\n")
        reached = subprocess.check_output(
            [*there, "/usr/bin/python3", "-c", probe, json.dumps(targets)], text=True)
        assert reached.split() == ["True", "False", "False"]


def test_pods_reach_only_knap_on_the_bridge(home):
    bridge = bridge_address(home)
    with socket.create_server(("", free_port())) as private:
        port = private.getsockname()[1]
        socket.create_connection((bridge, port)).close()
        assert "refused" in home.sh("plain", f"nc {bridge} {port}", check=False)
    assert "Hello" in home.sh("plain", f"wget -qO- http://limited.{home.name}.svc.cluster.local")


def test_knap_is_no_way_to_a_listener_on_the_hosts_loopback(home):
    """Neither by a route, nor by asking the gateway to pass a request on."""
    bridge = bridge_address(home)
    with socket.create_server(("127.0.0.1", free_port())) as private:
        target = "%s:%d" % private.getsockname()
        for place in "127.0.0.1", bridge:
            assert "refused" in home.sh("plain", f"nc {place} {private.getsockname()[1]}",
                                        check=False)
        for line in "GET /", f"GET http://{target}/", f"CONNECT {target}":
            request = rf"{line} HTTP/1.1\r\nHost: {target}\r\nConnection: close\r\n\r\n"
            talk = f"printf '{request}'; cat >&3"
            answer = home.sh("plain", f'nc {bridge} 80 -e sh -c "{talk}" 3>&1')
            assert re.match(r"HTTP/1.1 (4..|501) ", answer), answer
        private.setblocking(False)
        with pytest.raises(BlockingIOError):
            private.accept()


def test_knaps_files_are_out_of_reach(home):
    """Also through /proc, which has the roots and open files of every process that it sees."""
    names = " -o ".join(f"-name {name}" for name in ("kubeconfig", "objects.db", "keeper"))
    assert list(home.knap.data_dir.rglob("objects.db"))
    assert home.sh("plain", rf"find /proc/1/root/ /proc/1/cwd/ -name proc -prune -o -name sys "
                            rf"-prune -o \( {names} \) -print") == ""
    assert "knap" not in home.sh("plain", "cat /proc/[0-9]*/comm", check=False)
    held = home.sh("plain", "for fd in /proc/1/fd/*; do readlink $fd; done; true").split()
    assert held and all(re.match("/dev/null|pipe:|socket:", each) for each in held), held


def test_server_has_no_privileges(knap):
    for task in Path(f"/proc/{knap.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = fields((task / "status").read_text())
            assert "0" not in (status["Uid"] + " " + status["Gid"] + " " + status["Groups"]).split()
            assert {status[f"Cap{name}"] for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {
                "0" * 16}
            assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_server_can_write_only_its_own_folder(knap):
    mounts = map(str.split, Path(f"/proc/{knap.process.pid}/mountinfo").read_text().splitlines())
    writable = [mount[4] for mount in mounts if "rw" in mount[5].split(",")]
    assert writable == [str(knap.data_dir / "server")]
    assert knap.folder.stat().st_mode & 0o777 == 0o700, "the way there is closed to its user"
