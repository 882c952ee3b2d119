"""CPU per request of knap, nginx and HAProxy, each with one worker, in front of the same pod.

The proxies take turns on one core. The load and the pod share another.
"""
import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Callable, Iterator

from harness.host import free_port, until
from harness.namespace import Namespace
from harness.tls import Pair, listens, tls_secret
from result import Result
from rig import deploy, own_processes, running_knap

ROUNDS = 7
SECONDS = 3
CONNECTIONS = 64
TARGET = 1.15
PEERS = {
    "nginx": ("nginx.conf", ["nginx", "-e", "stderr", "-c"]),
    "HAProxy": ("haproxy.cfg", ["haproxy", "-db", "-f"]),
}


@dataclass
class Proxy:
    pid: int
    port: int
    tls_port: int


# Loads a proxy for some seconds from a core, and returns how many requests were answered.
Load = Callable[[Proxy, str, int, int], int]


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


@contextlib.contextmanager
def running_peer(name: str, folder: Path, pod: str) -> Iterator[Proxy]:
    file, command = PEERS[name]
    port, tls_port = free_port(), free_port()
    template = Template(Path(__file__).with_name(file).read_text())
    (folder / file).write_text(
        template.safe_substitute(PORT=port, TLS_PORT=tls_port, POD=pod, FOLDER=folder))
    with subprocess.Popen([*command, str(folder / file)]) as process:
        try:
            until(lambda: listens(port), f"{name} to listen")
            yield Proxy(process.pid, port, tls_port)
        finally:
            process.terminate()


def plain_load(proxy: Proxy, host: str, seconds: int, core: int) -> int:
    output = subprocess.check_output(
        ["taskset", "-c", str(core), "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s",
         "-H", f"Host: {host}", f"http://127.0.0.1:{proxy.port}/"], text=True)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return int(re.findall(r"(\d+) requests in", output)[0])


def pod_processes(knap_pids: list[int]) -> list[int]:
    children = [int(child) for task in threads(knap_pids)
                for child in (task / "children").read_text().split()]
    return [child for child in children if child not in knap_pids]


def serve_tls(ns: Namespace, host: str, pair: Pair) -> None:
    """Gives the Service's own host the certificate, through its namespace's wildcard."""
    ns.create(tls_secret(host.partition(".")[2], pair.cert, pair.key))
    ns.knap.configure("network", {"external-domain-tls": "enabled",
                                  "namespace-wildcard-cert-selector": "{}"})
    until(lambda: ns.wait("ksvc", "hello")["status"]["url"].startswith("https"), "an https URL")


def compare(folder: Path, load: Load, tls: bool = False) -> dict[str, list[float]]:
    """Samples of each proxy's CPU time per request, in µs."""
    proxy_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    pair = Pair("*.default.localhost")
    (folder / "server.pem").write_text(pair.cert + pair.key)
    with running_knap(folder, "--workers", "1") as ns, contextlib.ExitStack() as stack:
        deploy(ns, "hello", scaling={"min-scale": 1, "max-scale": 1})
        host, pod = ns.host("hello"), ns.pods("hello")[0]["status"]["podIP"] + ":8080"
        if tls:
            serve_tls(ns, host, pair)
        pin(pod_processes(own_processes(ns.knap.process.pid)), load_core)
        proxies = {"knap": Proxy(ns.knap.process.pid, ns.knap.port, ns.knap.tls_port)}
        for name in PEERS:
            proxies[name] = stack.enter_context(running_peer(name, folder, pod))

        samples: dict[str, list[float]] = {name: [] for name in proxies}
        for proxy in proxies.values():
            load(proxy, host, 1, load_core)
            pin(own_processes(proxy.pid), proxy_core)
        for _ in range(ROUNDS):
            for name, proxy in proxies.items():
                pids = own_processes(proxy.pid)
                before = cpu_us(pids)
                requests = load(proxy, host, SECONDS, load_core)
                samples[name].append((cpu_us(pids) - before) / requests)
    return samples


def measure(folder: Path) -> Result:
    return Result(f"CPU per request, {CONNECTIONS} connections", "µs", compare(folder, plain_load),
                  TARGET)
