"""Cold starts of revisions that have run before, whose containers knap has created ahead."""
import functools
import io
import re
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Callable

from cold import SETTLE_S, answers, ask, hide_hybrid_cgroups, make_bundle, time_answer, time_crun
from harness import images, standby
from harness.host import free_port, until
from harness.namespace import QUICK, Namespace, service
from result import Result
from rig import running_knap

REVISIONS = 8  # as many as knap keeps a standby for
TINY_ROUNDS = 2
RUNTIME_ROUNDS = 4

PYTHON = """
import http.server, os, signal, socketserver

class Hello(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 13\\r\\n\\r\\nHello World!\\n")

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("", int(os.environ["PORT"])), Hello).serve_forever()
"""
NODE = """
process.on("SIGTERM", () => process.exit())
require("http").createServer((_, answer) => answer.end("Hello World!\\n")).listen(process.env.PORT)
"""
NODE_BUILTINS = ["acorn*", "cjs-module-lexer", "minimatch", "undici"]  # files in Debian's build
# Each has its command, and the files that it reads besides its libraries. -S keeps the packages of
# this machine from slowing the bare Python.
RUNTIMES = {
    "Python": (["/usr/bin/python3", "-S", "-c", PYTHON], ["usr/lib/python3.*"]),
    "Node.js": (["/usr/bin/node", "-e", NODE],
                ["usr/share/nodejs/" + name for name in NODE_BUILTINS]),
}


def runtime_layer(program: str, patterns: list[str]) -> bytes:
    """This machine's program. Files keep their times, or Python would compile its modules anew."""
    folders = [folder for pattern in patterns for folder in Path("/").glob(pattern)]
    modules = [path for folder in folders for path in folder.glob("lib-dynload/*.so")]
    libraries = re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", program, *modules],
                                                                   text=True))
    files = {program, "/etc/ld.so.cache", *libraries,
             *(str(path) for folder in folders for path in folder.rglob("*") if path.is_file())}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", dereference=True) as archive:
        for path in sorted(files):
            archive.add(path)
    return out.getvalue()


def time_bare(command: list[str], port: int) -> float:
    assert not answers(port)
    start = time.perf_counter()
    with subprocess.Popen(command, env={"PORT": str(port)}, stdin=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            return time_answer(process, start, port)
        finally:
            process.kill()


def await_standbys(ns: Namespace) -> list[int]:
    def check() -> list[int]:
        waiting = list(standby.waiting(ns.knap).values())
        assert len(waiting) == REVISIONS and not ns.list("pods"), waiting
        return waiting
    return until(check, "every revision to be at zero")


def pss_kb(pid: int) -> int:
    return int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1])


def take_turns(ns: Namespace, peers: dict[str, Callable[[], float]],
               rounds: int) -> tuple[dict[str, tuple[list[float], list[float]]], str]:
    """Gives knap's times and the peer's for each image that `peers` names, and a note."""
    names = {f"recent-{number}": list(peers)[number % len(peers)] for number in range(REVISIONS)}
    times: dict[str, tuple[list[float], list[float]]] = {image: ([], []) for image in peers}
    for name, image in names.items():
        ns.create(service(name, scaling=QUICK, container={"image": image}))
    for name in names:
        ns.wait("ksvc", name)
    for _ in range(rounds):
        memory_mb = sum(map(pss_kb, await_standbys(ns))) / 1000
        for name, image in names.items():
            time.sleep(SETTLE_S / 2)
            times[image][1].append(peers[image]())
            time.sleep(SETTLE_S / 2)
            start = time.perf_counter()
            ask(ns.knap.port, ns.host(name))
            times[image][0].append((time.perf_counter() - start) * 1000)
    return times, f"the {REVISIONS} waiting containers have {memory_mb:.1f} MB of PSS together"


def tiny(folder: Path) -> Result:
    port = free_port()
    peer = functools.partial(time_crun, make_bundle(folder, port), port)
    with running_knap(folder) as ns:
        hide_hybrid_cgroups()
        times, note = take_turns(ns, {"knap.local/hello": peer}, TINY_ROUNDS)
    (ours, theirs), = times.values()
    return Result("Cold start of a recently used revision", "ms",
                  {"knap": ours, "crun run": theirs}, 0.3, note)


def runtimes(folder: Path) -> list[Result]:
    peers = {}
    with running_knap(folder) as ns:
        for name, (command, files) in RUNTIMES.items():
            image = f"knap.local/{name.lower()}:1"
            ns.knap.import_image(images.oci_archive(image, [runtime_layer(command[0], files)],
                                                    Entrypoint=command))
            peers[image] = functools.partial(time_bare, command, free_port())
        times, _ = take_turns(ns, peers, RUNTIME_ROUNDS)
    return [Result(f"Cold start of a recently used {name} server", "ms",
                   {"knap": ours, "bare": theirs}, 1.15, paired=True)
            for name, (ours, theirs) in zip(RUNTIMES, times.values())]
