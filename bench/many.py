"""Many services: making them, what they cost asleep, what they add to the cost of one, and a start
with all of them."""
import contextlib
import ctypes
import http.client
import json
import random
import re
import statistics
import subprocess
import time
from pathlib import Path

from cold import ask, hide_hybrid_cgroups, make_bundle, time_crun
from harness.api import read_response
from harness.host import free_port, until
from harness.namespace import Namespace, condition, service
from memory import total_mb
from result import Result
from rig import own_processes, running_knap

FEW, BATCH, MANY = 10, 1_000, 10_000
CREATE_ROUNDS = 3
CRUN_RUNS = 30
WARM_ROUNDS = 5
STARTS = 3
IDLE_S = 10
QUIET_S = 2.5  # knap gives memory back within 2 s of its last work
SETTLE_S = 0.1
POLL_S = 0.0005


class Session:
    """One connection to the API, so that no TLS handshake is timed."""

    def __init__(self, ns: Namespace):
        api = ns.knap.api
        self.path = ns.path("ksvc")
        self.headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
        self.connection = http.client.HTTPSConnection(api.address, context=api.tls, timeout=60)
        self.connection.connect()

    def close(self) -> None:
        self.connection.close()

    def call(self, method: str, path: str, body: str | None = None) -> dict:
        self.connection.request(method, self.path + path, body, self.headers)
        response = read_response(self.connection)
        assert response.status < 300, response.text
        return json.loads(response.body)

    def await_ready(self, name: str) -> None:
        deadline = time.monotonic() + 120
        while condition(self.call("GET", f"/{name}")).get("status") != "True":
            assert time.monotonic() < deadline, f"{name} is not ready"
            time.sleep(POLL_S)


def name_of(number: int) -> str:
    return f"service-{number}"


def manifest(name: str) -> str:
    return json.dumps(service(name, container={"image": "knap.local/hello"},
                              scaling={"initial-scale": 0}))


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def create(ns: Namespace, numbers: range) -> float:
    """Milliseconds from the start of one `knap apply` until each Service has been seen Ready."""
    ns.knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    manifests = "\n".join(manifest(name_of(number)) for number in numbers)
    start = time.perf_counter()
    ns.cli("apply", "-f", "-", input=manifests)
    with contextlib.closing(Session(ns)) as session:
        for number in numbers:
            session.await_ready(name_of(number))
    return ms_since(start)


def cpu_s(ns: Namespace) -> float:
    """Of the server and the keeper, with the threads that have ended."""
    total, clock = 0.0, ctypes.c_int()
    for pid in ns.knap.pid(), ns.knap.keeper():
        assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
        total += time.clock_gettime(clock.value)
    return total


def await_quiet(ns: Namespace) -> None:
    def is_quiet() -> bool:
        before = cpu_s(ns)
        time.sleep(QUIET_S)
        return cpu_s(ns) - before < 0.01 * QUIET_S
    until(is_quiet, "knap to come to rest", 300)


def resting_mb(ns: Namespace) -> float:
    await_quiet(ns)
    return total_mb(own_processes(ns.knap.pid()), "Pss")


def idle_percent(ns: Namespace) -> float:
    before = cpu_s(ns)
    time.sleep(IDLE_S)
    return (cpu_s(ns) - before) / IDLE_S * 100


def time_apply(ns: Namespace) -> float:
    with contextlib.closing(Session(ns)) as session:
        start = time.perf_counter()
        session.call("POST", "", manifest("extra"))
        session.await_ready("extra")
        elapsed = ms_since(start)
        session.call("DELETE", "/extra")
    time.sleep(SETTLE_S)
    return elapsed


def time_cold_start(ns: Namespace, name: str) -> float:
    start = time.perf_counter()
    ask(ns.knap.port, ns.host(name))
    elapsed = ms_since(start)
    time.sleep(SETTLE_S)
    return elapsed


def warm_cpu_us(ns: Namespace, name: str) -> float:
    before = cpu_s(ns)
    output = subprocess.check_output(["wrk", "-t1", "-c64", "-d1s", "-H", f"Host: {ns.host(name)}",
                                      f"http://127.0.0.1:{ns.knap.port}/"], text=True)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return (cpu_s(ns) - before) * 1e6 / int(re.findall(r"(\d+) requests in", output)[0])


def beside_few(many: Namespace, folder: Path) -> list[Result]:
    def result(what: str, unit: str, rounds: list[tuple[float, float]]) -> Result:
        ours, theirs = map(list, zip(*rounds))
        return Result(f"{what} with {MANY:,} services", unit,
                      {"knap": ours, f"{FEW} services": theirs}, 1.5, paired=True)

    folder.mkdir()
    with running_knap(folder) as few:
        create(few, range(FEW))
        applies = [(time_apply(many), time_apply(few)) for _ in range(21)]
        for ns in many, few:  # unpacks the image
            time_cold_start(ns, name_of(0))
        colds = [(time_cold_start(many, name_of(number * MANY // FEW)),
                  time_cold_start(few, name_of(number))) for number in range(1, FEW)]
        warms = [(warm_cpu_us(many, name_of(0)), warm_cpu_us(few, name_of(0)))
                 for _ in range(WARM_ROUNDS)]
    return [result("Apply to Ready", "ms", applies), result("Cold start", "ms", colds),
            result("CPU per request", "µs", warms)]


def time_start(ns: Namespace, name: str) -> tuple[float, float]:
    """Milliseconds from the start of a stopped knap to that Service's first answer, and to the
    API's, which is asked after it."""
    knap = ns.knap
    start = time.perf_counter()
    knap.spawn()
    while True:
        try:
            ask(knap.port, ns.host(name))
            break
        except ConnectionRefusedError:
            assert knap.process.poll() is None, knap.log()
            time.sleep(POLL_S)
    answered = ms_since(start)
    assert ns.get("ksvc", name)
    return answered, ms_since(start)


def measure(folder: Path) -> list[Result]:
    port = free_port()
    bundle = make_bundle(folder, port)

    def crun_ms() -> float:
        hide_hybrid_cgroups()
        return statistics.mean(time_crun(bundle, port) for _ in range(CRUN_RUNS))

    creation: dict[str, list[float]] = {"knap": [], f"{BATCH:,} crun runs": []}
    empty_mb, batch_mb = [], []
    with contextlib.ExitStack() as stack:
        for round_folder in (folder / str(number) for number in range(CREATE_ROUNDS)):
            stack.close()
            round_folder.mkdir()
            ns = stack.enter_context(running_knap(round_folder))
            creation[f"{BATCH:,} crun runs"].append(crun_ms() * BATCH / 1000)
            empty_mb.append(resting_mb(ns))
            creation["knap"].append(create(ns, range(BATCH)) / 1000)
            batch_mb.append(resting_mb(ns))

        for first in range(BATCH, MANY, BATCH):
            create(ns, range(first, first + BATCH))
        many_mb = resting_mb(ns)
        idle = idle_percent(ns)
        comparisons = beside_few(ns, folder / "few")

        cruns, starts = [], []
        for number in MANY - 1, *random.sample(range(MANY), STARTS - 1):
            ns.knap.stop()
            cruns.append(crun_ms())
            starts.append(time_start(ns, name_of(number)))
        restarted_mb = resting_mb(ns)

    answers, apis = map(list, zip(*starts))
    return [
        Result("Memory (PSS), empty", "MB", {"knap": empty_mb}, 15),
        Result(f"Memory (PSS) with {BATCH:,} sleeping services", "MB", {"knap": batch_mb}, 35),
        Result(f"Memory (PSS) with {MANY:,} sleeping services", "MB", {"knap": [many_mb]}, 120,
               beside={"after a restart": [restarted_mb]}),
        Result(f"Idle CPU with {MANY:,} sleeping services", "%", {"knap": [idle]}, 0.2),
        *comparisons,
        Result(f"Creating {BATCH:,} services until all are Ready", "s", creation, 0.5, paired=True),
        Result(f"Start with {MANY:,} services, to the first answer", "ms",
               {"knap": answers, "crun run": cruns}, 100, paired=True, beside={"the API's": apis}),
    ]
