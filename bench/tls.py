"""TLS throughput of knap, nginx and HAProxy, set up as in warm.py.

All three speak TLS 1.3 with AES-128-GCM, X25519 and the same P-256 certificate. The load shares its
core with the pod and cannot keep a proxy busy, so throughput is requests per second of the proxy's
own CPU time.
"""
import functools
import re
import statistics
import subprocess
from pathlib import Path

from result import Result
from warm import CONNECTIONS, TARGET, Proxy, compare

CLOSE = "Connection: close"
HANDSHAKES_PER_SECOND = 800


def load(flags: list[str], proxy: Proxy, host: str, seconds: int, core: int) -> int:
    # A run with a duration does not end if h2load has to reconnect.
    length = f"-n{HANDSHAKES_PER_SECOND * seconds}" if CLOSE in flags else f"--duration={seconds}"
    output = subprocess.check_output(
        ["taskset", "-c", str(core), "h2load", *flags, length,
         "--tls13-ciphers=TLS_AES_128_GCM_SHA256", "--groups=X25519",
         f"--connect-to=127.0.0.1:{proxy.tls_port}", f"https://{host}/"], text=True,
        timeout=120)
    protocol = "http/1.1" if "--h1" in flags else "h2"
    for expected in ("TLSv1.3", f"Application protocol: {protocol}", " 0 failed, 0 errored",
                     " 0 3xx, 0 4xx, 0 5xx"):
        assert expected in output, output
    return int(re.findall(r"(\d+) succeeded", output)[0])


def measure(folder: Path, title: str, *flags: str) -> Result:
    samples = compare(folder, functools.partial(load, list(flags)), tls=True)
    rates = ", ".join(f"{name} {1e6 / statistics.median(values):,.0f}"
                      for name, values in samples.items())
    return Result(title, "µs", samples, TARGET, f"per second of one core: {rates}")


def http1(folder: Path) -> Result:
    return measure(folder, f"CPU per request over TLS, HTTP/1.1, {CONNECTIONS} connections",
                   "--h1", f"-c{CONNECTIONS}")


def http2(folder: Path) -> Result:
    return measure(folder, "CPU per request over TLS, HTTP/2, 8 connections of 8 streams",
                   "-c8", "-m8")


def handshakes(folder: Path) -> Result:
    return measure(folder, "CPU per full TLS handshake with one request",
                   "--h1", "-c16", "-H", CLOSE)
