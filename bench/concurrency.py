"""What `containerConcurrency` costs on two workers, which then share each pod's slots.

Three Services of one pod take turns in one knap. Nothing is pinned.
"""
from dataclasses import replace
from pathlib import Path

from load import take_turns, wrk
from proxies import LOAD_CORE, PROXY_CORE, knap_with_app, serve_app
from result import Result
from warm import CONNECTIONS

SECONDS = 20
LIMITS = {"none": 0, "roomy": 100, "tight": 10}


def measure(folder: Path) -> list[Result]:
    with knap_with_app(folder, workers=2) as ns:
        services = {name: replace(serve_app(ns, name, containerConcurrency=limit),
                                  load_cores=(PROXY_CORE, LOAD_CORE))
                    for name, limit in LIMITS.items()}
        samples = take_turns(services, lambda proxy: wrk(proxy, SECONDS, f"-c{CONNECTIONS}"),
                             SECONDS)
    return [Result(f"CPU per request: `containerConcurrency: {LIMITS[name]}`, {effect}", "µs",
                   {"knap": samples[name], "no limit": samples["none"]}, 1.15, paired=True)
            for name, effect in (("roomy", "no request waits"), ("tight", "most wait"))]
