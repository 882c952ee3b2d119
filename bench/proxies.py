"""knap, nginx and HAProxy, each with one worker, in front of the same pod, which runs app.c.

The proxies take turns on one core. The load and the pod share another.
"""
import contextlib
import os
import subprocess
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Any, Iterator

from harness.host import REPO, free_port, until
from harness.namespace import Namespace
from harness.tls import Pair, listens, tls_secret
from rig import own_processes, running_knap

PEERS = {
    "nginx": ("nginx.conf", ["nginx", "-e", "stderr", "-c"]),
    "HAProxy": ("haproxy.cfg", ["haproxy", "-db", "-f"]),
}
PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]


@dataclass
class Proxy:
    pid: int
    port: int
    h2c_port: int
    tls_port: int
    host: str
    pod: str  # its address
    load_cores: tuple[int, ...] = (LOAD_CORE,)

    def cpu_us(self) -> float:
        """User and system time of all threads. Unlike stat, schedstat is not in ticks."""
        return sum(int((task / "schedstat").read_text().split()[0])
                   for task in threads(own_processes(self.pid))) / 1000

    def requests(self) -> int:
        """That the pod has had, from any proxy."""
        with urllib.request.urlopen(f"http://{self.pod}/count") as response:
            return int(response.read())


def threads(pids: list[int]) -> list[Path]:
    return [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]


def pin(pids: list[int], core: int) -> None:
    for task in threads(pids):
        os.sched_setaffinity(int(task.name), {core})


def pod_processes(knap_pids: list[int]) -> list[int]:
    children = [int(child) for task in threads(knap_pids)
                for child in (task / "children").read_text().split()]
    return [child for child in children if child not in knap_pids]


@contextlib.contextmanager
def knap_with_app(folder: Path, workers: int) -> Iterator[Namespace]:
    root, archive = folder / "app", folder / "app.tar"
    root.mkdir()
    subprocess.run(["cc", "-O2", "-static", "-o", root / "app", REPO / "bench/app.c"], check=True)
    subprocess.run([REPO / "scripts/pack-image", root, "/app", "knap.local/app:latest", archive],
                   check=True)
    with running_knap(folder, "--workers", str(workers)) as ns:
        ns.knap.cli("image", "import", archive)
        yield ns


def serve_app(ns: Namespace, name: str, **fields: Any) -> Proxy:
    ns.deploy(name, container={"image": "knap.local/app"},
              scaling={"min-scale": 1, "max-scale": 1}, **fields)
    knap = ns.knap
    return Proxy(knap.process.pid, knap.port, knap.port, knap.tls_port, ns.host(name),
                 ns.pods(name)[0]["status"]["podIP"] + ":8080")


def serve_tls(ns: Namespace, name: str, pair: Pair) -> None:
    """Gives the Service's own host the certificate, through its namespace's wildcard."""
    ns.create(tls_secret(ns.host(name).partition(".")[2], pair.cert, pair.key))
    ns.knap.configure("network", {"external-domain-tls": "enabled",
                                  "namespace-wildcard-cert-selector": "{}"})
    until(lambda: ns.wait("ksvc", name)["status"]["url"].startswith("https"), "an https URL")


@contextlib.contextmanager
def running_peer(name: str, folder: Path, knap: Proxy) -> Iterator[Proxy]:
    file, command = PEERS[name]
    port, h2c_port, tls_port = free_port(), free_port(), free_port()
    template = Template(Path(__file__).with_name(file).read_text())
    (folder / file).write_text(template.safe_substitute(
        PORT=port, H2C_PORT=h2c_port, TLS_PORT=tls_port, POD=knap.pod, FOLDER=folder))
    with subprocess.Popen(["taskset", "-c", str(PROXY_CORE), *command, folder / file]) as process:
        try:
            until(lambda: listens(port), f"{name} to listen")
            yield replace(knap, pid=process.pid, port=port, h2c_port=h2c_port, tls_port=tls_port)
        finally:
            process.terminate()


@contextlib.contextmanager
def running_proxies(folder: Path, tls: bool = False) -> Iterator[dict[str, Proxy]]:
    pair = Pair("*.default.localhost")
    (folder / "server.pem").write_text(pair.cert + pair.key)
    with knap_with_app(folder, workers=1) as ns, contextlib.ExitStack() as stack:
        knap = serve_app(ns, "hello")
        if tls:
            serve_tls(ns, "hello", pair)
        pin(pod_processes(own_processes(knap.pid)), LOAD_CORE)
        pin(own_processes(knap.pid), PROXY_CORE)
        yield {"knap": knap,
               **{name: stack.enter_context(running_peer(name, folder, knap)) for name in PEERS}}
