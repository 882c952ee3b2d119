"""One Service's latency while another on the same loop is overloaded."""
import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from harness.host import until
from harness.namespace import Namespace
from harness.telemetry import metric
from latency import SCRIPT, percentiles_us
from load import Samples, on_load_cores, started, wrk
from proxies import (LOAD_CORE, PROXY_CORE, Proxy, knap_with_app, pin, pod_processes,
                     serve_app)
from result import Result
from rig import deploy, own_processes

ROUNDS = 9
QUEUE_DEPTH = 10_000
NEVER = "/?sleep=600000"


@contextlib.contextmanager
def full_queue(ns: Namespace, busy: Proxy) -> Iterator[None]:
    def gone() -> float:
        return metric(ns.knap.metrics_port, "revision_request_count", response_code="499") or 0

    def refused() -> float:
        return metric(ns.knap.metrics_port, "knap_refusals_total", reason="QueueFull") or 0

    gone_before, refused_before = gone(), refused()
    with started(on_load_cores(busy, "h2load", f"-n{QUEUE_DEPTH + 2}", "-c41", "-m250",
                               "-H", f":authority: {busy.host}",
                               f"http://127.0.0.1:{busy.port}{NEVER}")):
        until(lambda: refused() > refused_before, "the queue to fill")
        yield
    until(lambda: gone() > gone_before + QUEUE_DEPTH, "the queue to empty")


def measure(folder: Path) -> Result:
    script = folder / "percentiles.lua"
    script.write_text(SCRIPT)
    samples: Samples = {"knap": [], "alone": []}
    flooded = []
    with knap_with_app(folder, workers=1) as ns:
        calm = serve_app(ns, "calm")
        deploy(ns, "busy", containerConcurrency=1, scaling={"min-scale": 1, "max-scale": 1})
        busy = replace(calm, host=ns.host("busy"))
        pin(pod_processes(own_processes(calm.pid)), LOAD_CORE)
        pin(own_processes(calm.pid), PROXY_CORE)
        for _ in range(ROUNDS):
            samples["alone"].append(percentiles_us(calm, 1, script)[0])
            with full_queue(ns, busy):
                samples["knap"].append(percentiles_us(calm, 1, script)[0])
                with started(wrk(busy, 10, "-c64")):
                    flooded.append(float(percentiles_us(calm, 1, script)[0]))
    return Result("Median latency beside a Service whose queue is full", "µs", samples, 1.15,
                  paired=True, beside={"with a flood of refusals too": flooded})
