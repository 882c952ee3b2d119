"""CPU per request of knap, nginx and HAProxy, each with one worker, in front of the same pod.

The proxies take turns on one core. The load and the pod share another.
"""
import contextlib
import os
import re
import socket
import subprocess
from pathlib import Path
from string import Template
from typing import Iterator

from harness.host import free_port, until
from rig import Result, deploy, own_processes, running_knap

ROUNDS = 7
SECONDS = 3
CONNECTIONS = 64
PEERS = {
    "nginx": ("nginx.conf", ["nginx", "-e", "stderr", "-c"]),
    "HAProxy": ("haproxy.cfg", ["haproxy", "-db", "-f"]),
}


def threads(pids: list[int]) -> list[Path]:
    return [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]


def pin(pids: list[int], core: int) -> None:
    for task in threads(pids):
        os.sched_setaffinity(int(task.name), {core})


def cpu_us(pids: list[int]) -> float:
    """User and system time together."""
    ticks = sum(int(field) for pid in pids for field in
                Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])
    return ticks * 1e6 / os.sysconf("SC_CLK_TCK")


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running_peer(name: str, folder: Path, pod: str) -> Iterator[tuple[int, int]]:
    file, command = PEERS[name]
    port = free_port()
    template = Template(Path(__file__).with_name(file).read_text())
    (folder / file).write_text(template.safe_substitute(PORT=port, POD=pod, FOLDER=folder))
    with subprocess.Popen([*command, str(folder / file)]) as process:
        try:
            until(lambda: listens(port), f"{name} to listen")
            yield process.pid, port
        finally:
            process.terminate()


def load(port: int, host: str, seconds: int, core: int) -> int:
    """The number of requests that were answered."""
    output = subprocess.check_output(
        ["taskset", "-c", str(core), "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s",
         "-H", f"Host: {host}", f"http://127.0.0.1:{port}/"], text=True)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return int(re.findall(r"(\d+) requests in", output)[0])


def pod_processes(knap_pids: list[int]) -> list[int]:
    children = [int(child) for task in threads(knap_pids)
                for child in (task / "children").read_text().split()]
    return [child for child in children if child not in knap_pids]


def measure(folder: Path) -> Result:
    proxy_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    with running_knap(folder, "--workers", "1") as ns, contextlib.ExitStack() as stack:
        deploy(ns, "hello", scaling={"min-scale": 1, "max-scale": 1})
        host, pod = ns.host("hello"), ns.pods("hello")[0]["status"]["podIP"] + ":8080"
        pin(pod_processes(own_processes(ns.knap.process.pid)), load_core)
        proxies = {"knap": (ns.knap.process.pid, ns.knap.port)}
        for name in PEERS:
            proxies[name] = stack.enter_context(running_peer(name, folder, pod))

        samples: dict[str, list[float]] = {name: [] for name in proxies}
        for pid, port in proxies.values():
            load(port, host, 1, load_core)
            pin(own_processes(pid), proxy_core)
        for _ in range(ROUNDS):
            for name, (pid, port) in proxies.items():
                pids = own_processes(pid)
                before = cpu_us(pids)
                requests = load(port, host, SECONDS, load_core)
                samples[name].append((cpu_us(pids) - before) / requests)
    return Result(f"CPU per request, {CONNECTIONS} connections", "µs", samples, 1.15)
