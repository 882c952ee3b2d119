"""Starts with nothing prepared: one request and one apply beside a plain `crun run`, and a burst
beside one of its requests."""
import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from harness.host import REPO, free_port, until
from harness.namespace import Namespace, condition, service
from result import Result
from rig import GREETING, deploy, own_processes, running_knap

SAMPLES = 21
BURSTS = 5
BURST_REQUESTS = 50
SETTLE_S = 0.2
POLL_S = 0.0002
LOOPBACK = "127.0.0.1"
PEER_ADDRESS = "192.0.2.2"


def ask(port: int, host: str, path: str = "/", address: str = LOOPBACK) -> None:
    with socket.create_connection((address, port), timeout=60) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        answer = b""
        while not answer.endswith(GREETING):
            piece = connection.recv(4096)
            answer += piece
            assert piece and answer.startswith(b"HTTP/1.1 200"), answer


def answers(port: int, address: str = LOOPBACK) -> bool:
    try:
        ask(port, "hello", address=address)
        return True
    except ConnectionRefusedError:
        return False


def make_bundle(folder: Path, port: int) -> Path:
    """crun's default configuration, which has no seccomp profile, in the network that exists."""
    bundle = folder / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    subprocess.run(["cc", "-O2", "-static", "-s", "-pthread", "-o", bundle / "rootfs/hello",
                    REPO / "examples/hello/hello.c"], check=True)
    subprocess.run(["crun", "spec"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(terminal=False, args=["/hello"], env=[f"PORT={port}"])
    linux = config["linux"]
    linux["namespaces"] = [n for n in linux["namespaces"] if n["type"] != "network"]
    (bundle / "config.json").write_text(json.dumps(config))
    return bundle


def hide_hybrid_cgroups() -> None:
    """crun refuses a host that has both versions. The mounts here are this process's own."""
    if os.path.ismount("/sys/fs/cgroup/unified"):
        ctypes.CDLL(None).umount2(b"/sys/fs/cgroup/unified", 2)


def time_answer(process: subprocess.Popen, start: float, port: int,
                address: str = LOOPBACK) -> float:
    while not answers(port, address):
        assert process.poll() is None and time.perf_counter() < start + 10
        time.sleep(POLL_S)
    return (time.perf_counter() - start) * 1000


def time_crun(bundle: Path, port: int, address: str = LOOPBACK) -> float:
    assert not answers(port, address)
    crun = ["crun", "--root", str(bundle / "state")]
    name = f"knap-bench-{os.getpid()}"
    start = time.perf_counter()
    with subprocess.Popen([*crun, "run", name], cwd=bundle, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL) as process:
        try:
            return time_answer(process, start, port, address)
        finally:
            subprocess.run([*crun, "kill", name, "KILL"])


@contextlib.contextmanager
def spare_network() -> Iterator[str]:
    """The path of a network namespace that has PEER_ADDRESS, made ahead as knap's are."""
    script = (f"ip link add eth0 type veth peer name peer0 netns {os.getpid()} && "
              f"ip address add {PEER_ADDRESS}/30 dev eth0 && ip link set eth0 up && echo && cat")
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        subprocess.run("ip address add 192.0.2.1/30 dev peer0 && ip link set peer0 up",
                       shell=True, check=True)
        yield f"/proc/{holder.pid}/ns/net"


def copy_bundle(ns: Namespace, bundle: Path, network: str) -> None:
    """The configuration of the one container that runs, with what the keeper adds by itself."""
    keeper = Path(f"/proc/{own_processes(ns.knap.pid())[1]}/root")
    path, = (keeper / ns.knap.data_dir.relative_to("/")).glob("keeper/run/pods/*/*/config.json")
    config = json.loads(path.read_text())
    (bundle / "rootfs").mkdir(parents=True)
    for number, mount in enumerate(config["mounts"]):
        if mount["type"] == "bind":
            source, mount["source"] = keeper / mount["source"][1:], str(bundle / str(number))
            (shutil.copytree if source.is_dir() else shutil.copy)(source, mount["source"])
    config["root"]["path"] = "rootfs"
    config["linux"]["resources"] = {"pids": {"limit": 16384}}
    config["linux"]["namespaces"] += [{"type": "ipc"}, {"type": "uts"},
                                      {"type": "network", "path": network}]
    (bundle / "config.json").write_text(json.dumps(config))


def time_isolated_crun(bundle: Path, image: Path) -> float:
    libc, root = ctypes.CDLL(None), bytes(bundle / "rootfs")
    with tempfile.TemporaryDirectory(dir=bundle) as upper, \
            tempfile.TemporaryDirectory(dir=bundle) as work:
        options = f"volatile,lowerdir={image},upperdir={upper},workdir={work}".encode()
        start = time.perf_counter()
        assert libc.mount(b"overlay", root, b"overlay", 0, options) == 0
        try:
            return (time.perf_counter() - start) * 1000 + time_crun(bundle, 8080, PEER_ADDRESS)
        finally:
            libc.umount2(root, 2)


def deploy_asleep(ns: Namespace, name: str, concurrency: int = 0) -> None:
    """A revision that has never had a pod."""
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    deploy(ns, name, scaling={"initial-scale": 0}, containerConcurrency=concurrency)
    time.sleep(SETTLE_S)
    assert ns.list("pods") == []


def remove(ns: Namespace, name: str) -> None:
    ns.delete("ksvc", name)
    until(lambda: not ns.list("pods"))
    time.sleep(SETTLE_S)


def time_requests(ns: Namespace, name: str, count: int, path: str) -> float:
    with ThreadPoolExecutor(count) as pool:
        start = time.perf_counter()
        list(pool.map(ask, [ns.knap.port] * count, [ns.host(name)] * count, [path] * count))
        return (time.perf_counter() - start) * 1000


def one_request(folder: Path) -> Result:
    port = free_port()
    bundle = make_bundle(folder, port)
    samples: dict[str, list[float]] = {"knap": [], "crun run": []}
    isolated = []
    with running_knap(folder) as ns, spare_network() as network:
        hide_hybrid_cgroups()
        deploy(ns, "first")  # unpacks the image
        copy_bundle(ns, folder / "isolated", network)
        remove(ns, "first")
        for name in (f"cold-{number}" for number in range(SAMPLES)):
            samples["crun run"].append(time_crun(bundle, port))
            time.sleep(SETTLE_S / 2)
            isolated.append(time_isolated_crun(folder / "isolated", bundle / "rootfs"))
            deploy_asleep(ns, name)
            samples["knap"].append(time_requests(ns, name, 1, "/"))
            remove(ns, name)
    return Result("Cold start with nothing prepared", "ms", samples, 1,
                  beside={"isolated crun run": isolated})


def time_apply(ns: Namespace, name: str) -> float:
    wanted = service(name, container={"image": "knap.local/hello"})
    with ns.watch("ksvc", fieldSelector=f"metadata.name={name}") as events:
        start = time.perf_counter()
        ns.create(wanted)
        next(event for event in events if condition(event["object"]).get("status") == "True")
        elapsed = (time.perf_counter() - start) * 1000
    assert len(ns.pods(name)) == 1
    ask(ns.knap.port, ns.host(name))
    return elapsed


def apply(folder: Path) -> Result:
    port = free_port()
    bundle = make_bundle(folder, port)
    samples: dict[str, list[float]] = {"knap": [], "crun run": []}
    with running_knap(folder) as ns:
        hide_hybrid_cgroups()
        deploy(ns, "first")  # unpacks the image
        remove(ns, "first")
        for name in (f"new-{number}" for number in range(SAMPLES)):
            samples["crun run"].append(time_crun(bundle, port))
            time.sleep(SETTLE_S / 2)
            samples["knap"].append(time_apply(ns, name))
            remove(ns, name)
    return Result("Apply to Ready", "ms", samples, 3)


def burst(folder: Path) -> Result:
    samples: dict[str, list[float]] = {"knap": [], "one request": []}
    with running_knap(folder) as ns:
        for name in (f"burst-{number}" for number in range(BURSTS)):
            deploy_asleep(ns, name, concurrency=1)
            samples["knap"].append(time_requests(ns, name, BURST_REQUESTS, "/?sleep=1000"))
            samples["one request"].append(time_requests(ns, name, 1, "/?sleep=1000"))
            remove(ns, name)
    return Result(f"{BURST_REQUESTS} requests of 1 s from zero, containerConcurrency 1", "ms",
                  samples, 3)
