"""wrk and h2load, and the turns in which they load the proxies.

A shared machine changes its speed from second to second, so turns are short and many. The loads
keep their connections, and are stopped between their turns.
"""
import contextlib
import re
import signal
import subprocess
import time
from typing import Callable, Iterator

from proxies import Proxy

TURN_S = 0.1
# Of a load's time: its connections open in the first part, and it must outlast the last round.
WARM_UP_S, SPARE_S = 0.7, 0.8

Command = list[str]
Samples = dict[str, list[float]]


def on_load_cores(proxy: Proxy, *command: str) -> Command:
    return ["taskset", "-c", ",".join(map(str, proxy.load_cores)), *command]


def wrk(proxy: Proxy, seconds: int, *flags: str, path: str = "/") -> Command:
    return on_load_cores(proxy, "wrk", "-t1", f"-d{seconds}s", "--timeout", "5s", *flags,
                         "-H", f"Host: {proxy.host}", f"http://127.0.0.1:{proxy.port}{path}")


def h2load(proxy: Proxy, *flags: str, tls: bool) -> Command:
    scheme, port = ("https", proxy.tls_port) if tls else ("http", proxy.h2c_port)
    return on_load_cores(proxy, "h2load", *flags, "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
                         "--groups=X25519", f"--connect-to=127.0.0.1:{port}",
                         f"{scheme}://{proxy.host}/")


def check(command: Command, output: str) -> None:
    """That every answer was a success, in the protocol that was asked for."""
    if "wrk" in command:
        assert re.search(r"\b[1-9]\d* requests in", output), output
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        return
    expected = [f"Application protocol: {'http/1.1' if '--h1' in command else 'h2'}",
                " 0 failed, 0 errored", " 0 3xx, 0 4xx, 0 5xx"]
    if command[-1].startswith("https"):
        expected.append("TLSv1.3")
    assert all(text in output for text in expected), output


@contextlib.contextmanager
def started(command: Command) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def rounds(names: list[str], seconds: float) -> Iterator[str]:
    """The names in whole rounds. All wait equally long between their turns."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield from names


def cpu_per_request(proxy: Proxy, turn: Callable[[], None]) -> float:
    cpu_us, requests = proxy.cpu_us(), proxy.requests()
    turn()
    return (proxy.cpu_us() - cpu_us) / max(proxy.requests() - requests, 1)


def take_turns(proxies: dict[str, Proxy], command: Callable[[Proxy], Command],
               seconds: int) -> Samples:
    """Each proxy's CPU time per request in µs, round by round. A command lasts `seconds`."""
    def turn(load: "subprocess.Popen[str]") -> None:
        load.send_signal(signal.SIGCONT)
        time.sleep(TURN_S)
        load.send_signal(signal.SIGSTOP)
        time.sleep(TURN_S / 20)  # for the requests in flight

    samples: Samples = {name: [] for name in proxies}
    with contextlib.ExitStack() as stack:
        loads = {name: stack.enter_context(started(command(proxy)))
                 for name, proxy in proxies.items()}
        time.sleep(WARM_UP_S)
        for load in loads.values():
            turn(load)
        for name in rounds(list(proxies), seconds - WARM_UP_S - len(loads) * TURN_S - SPARE_S):
            samples[name].append(cpu_per_request(proxies[name], lambda: turn(loads[name])))
        for name, load in loads.items():
            load.send_signal(signal.SIGCONT)
        for name, load in loads.items():
            check(command(proxies[name]), load.communicate(timeout=30)[0])
    return samples
