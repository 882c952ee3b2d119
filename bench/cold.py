"""Cold starts: one request beside a plain `crun run`, and a burst beside one of its requests."""
import ctypes
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.host import REPO, free_port, until
from harness.namespace import Namespace
from result import Result
from rig import GREETING, deploy, running_knap

SAMPLES = 21
BURSTS = 5
BURST_REQUESTS = 50
SETTLE_S = 0.3
POLL_S = 0.0002


def ask(port: int, host: str, path: str = "/") -> None:
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        answer = b""
        while not answer.endswith(GREETING):
            piece = connection.recv(4096)
            answer += piece
            assert piece and answer.startswith(b"HTTP/1.1 200"), answer


def answers(port: int) -> bool:
    try:
        ask(port, "hello")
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


def time_crun(bundle: Path, port: int) -> float:
    assert not answers(port)
    crun = ["crun", "--root", str(bundle / "state")]
    name = f"knap-bench-{os.getpid()}"
    start = time.perf_counter()
    with subprocess.Popen([*crun, "run", name], cwd=bundle, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL) as process:
        try:
            while not answers(port):
                assert process.poll() is None and time.perf_counter() < start + 10
                time.sleep(POLL_S)
            return (time.perf_counter() - start) * 1000
        finally:
            subprocess.run([*crun, "kill", name, "KILL"])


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
    with running_knap(folder) as ns:
        hide_hybrid_cgroups()
        deploy(ns, "first")  # unpacks the image
        remove(ns, "first")
        for name in (f"cold-{number}" for number in range(SAMPLES)):
            samples["crun run"].append(time_crun(bundle, port))
            deploy_asleep(ns, name)
            samples["knap"].append(time_requests(ns, name, 1, "/"))
            remove(ns, name)
    return Result("Cold start, from the request to its answer", "ms", samples, 2)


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
