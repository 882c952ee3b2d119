"""CPU per request without TLS, beside nginx and HAProxy as proxies.py sets them up."""
from pathlib import Path
from typing import Callable

from load import Command, h2load, take_turns, wrk
from proxies import Proxy, running_proxies
from result import Result

SECONDS = 12
CONNECTIONS = 64
MULTIPLEXED = "-c8", "-m8"
LARGE_CONNECTIONS = 16


def compare(folder: Path, title: str, command: Callable[[Proxy], Command], target: float = 1,
            tls: bool = False) -> Result:
    with running_proxies(folder, tls) as proxies:
        return Result(title, "µs", take_turns(proxies, command, SECONDS), target, paired=True)


def http1(folder: Path) -> Result:
    return compare(folder, f"CPU per request: HTTP/1.1, {CONNECTIONS} connections",
                   lambda proxy: wrk(proxy, SECONDS, f"-c{CONNECTIONS}"), 0.95)


def http2(folder: Path) -> Result:
    return compare(folder, "CPU per request: HTTP/2",
                   lambda proxy: h2load(proxy, f"-D{SECONDS}", *MULTIPLEXED, tls=False))


def new_connections(folder: Path) -> Result:
    return compare(folder, "CPU per request: a new connection for each",
                   lambda proxy: wrk(proxy, SECONDS, f"-c{CONNECTIONS}", "-H", "Connection: close"))


def download(folder: Path) -> Result:
    return compare(folder, "CPU per request: an answer of 1 MiB",
                   lambda proxy: wrk(proxy, SECONDS, f"-c{LARGE_CONNECTIONS}", path="/large"))


def upload(folder: Path) -> Result:
    script = folder / "upload.lua"
    script.write_text("wrk.method = 'POST'\nwrk.body = string.rep('x', 1048576)\n")
    return compare(folder, "CPU per request: a body of 1 MiB",
                   lambda proxy: wrk(proxy, SECONDS, f"-c{LARGE_CONNECTIONS}", "-s", str(script)))
