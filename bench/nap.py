"""A thaw: one request to a frozen slow starter, beside a bare exec of a tiny static server."""
import os
import signal
import time
from pathlib import Path

from cold import SAMPLES, SETTLE_S, answers, ask, make_bundle
from harness.devices import model
from harness.host import free_port, until
from harness.namespace import QUICK, Namespace
from result import Result
from rig import running_knap

START_MS = 5000


def time_exec(program: Path, port: int) -> float:
    """Polls with no pause, so that none counts against the peer."""
    assert not answers(port)
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    pid = os.posix_spawn(program, [program], {"PORT": str(port)}, file_actions=quiet)
    try:
        while not answers(port):
            assert time.perf_counter() < start + 10
        return (time.perf_counter() - start) * 1000
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def time_thaw(ns: Namespace, name: str) -> float:
    host = ns.host(name)
    start = time.perf_counter()
    ask(ns.knap.port, host)
    return (time.perf_counter() - start) * 1000


def napping_pods(ns: Namespace) -> set[str]:
    return {pod["metadata"]["name"] for pod in ns.list("pods")
            if pod["status"].get("reason") == "Napping"}


def measure(folder: Path) -> Result:
    port = free_port()
    program = make_bundle(folder, port) / "rootfs/hello"
    names = [f"slow-{number}" for number in range(SAMPLES)]
    samples: dict[str, list[float]] = {"knap": [], "bare exec": []}
    with running_knap(folder) as ns:
        ns.knap.import_image()
        for name in names:
            ns.create(model(name, cards=0, scaling=QUICK, env={"START_DELAY_MS": START_MS},
                            annotations={"idle": "freeze", "reclaim-after": "1h"}))
        until(lambda: len(napping_pods(ns)) == SAMPLES, "every pod to be frozen")
        frozen = napping_pods(ns)
        for name in names:
            time.sleep(SETTLE_S)
            samples["bare exec"].append(time_exec(program, port))
            time.sleep(SETTLE_S)
            samples["knap"].append(time_thaw(ns, name))
        assert {pod["metadata"]["name"] for pod in ns.list("pods")} == frozen
    return Result(f"A frozen server that took {START_MS // 1000} s to start, from the request to "
                  "its answer", "ms", samples, 2)
