"""CPU per request over TLS 1.3, with AES-128-GCM, X25519 and the same P-256 certificate."""
import subprocess
from pathlib import Path

from load import Samples, check, cpu_per_request, h2load, rounds
from proxies import Proxy, running_proxies
from result import Result
from warm import CONNECTIONS, MULTIPLEXED, SECONDS, compare

HANDSHAKES_PER_TURN = 160


def http1(folder: Path) -> Result:
    flags = f"-D{SECONDS}", "--h1", f"-c{CONNECTIONS}"
    return compare(folder, "CPU per request: HTTP/1.1 over TLS",
                   lambda proxy: h2load(proxy, *flags, tls=True), tls=True)


def http2(folder: Path) -> Result:
    return compare(folder, "CPU per request: HTTP/2 over TLS",
                   lambda proxy: h2load(proxy, f"-D{SECONDS}", *MULTIPLEXED, tls=True), tls=True)


def shake_hands(proxy: Proxy) -> None:
    """By count, since h2load does not end after a duration if it has to reconnect."""
    command = h2load(proxy, f"-n{HANDSHAKES_PER_TURN}", "--h1", "-c16", "-H", "Connection: close",
                     tls=True)
    check(command, subprocess.check_output(command, text=True, timeout=60))


def handshakes(folder: Path) -> Result:
    with running_proxies(folder, tls=True) as proxies:
        samples: Samples = {name: [] for name in proxies}
        for name in rounds(list(proxies), SECONDS):
            samples[name].append(cpu_per_request(proxies[name], lambda: shake_hands(proxies[name])))
    return Result("CPU per request: a full TLS handshake for each", "µs", samples, 1, paired=True)
