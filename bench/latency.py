"""Latency as wrk sees it, beside nginx and HAProxy as proxies.py sets them up."""
import re
import signal
import subprocess
import time
from pathlib import Path

from load import Samples, check, on_load_cores, rounds, started, wrk
from proxies import Proxy, running_proxies
from result import Result

SECONDS = 21
TURN_S = 0.25  # wrk goes on to the next tenth of a second
PERCENTILES = {"Median": 50, "p99": 99}
SCRIPT = """done = function(summary, latency)
  for _, rank in ipairs({%s}) do print("percentile", latency:percentile(rank)) end
end
""" % ", ".join(map(str, PERCENTILES.values()))


def fill_pool(proxy: Proxy, connections: int) -> None:
    """Else the proxies would begin a turn with unequal numbers of connections to the pod."""
    count = 8 * connections
    output = subprocess.check_output(
        on_load_cores(proxy, "h2load", "--h1", f"-n{count}", f"-c{connections}", "-H",
                      f":authority: {proxy.host}", f"http://127.0.0.1:{proxy.port}/"),
        text=True, timeout=30)
    assert f" {count} 2xx" in output, output


def percentiles_us(proxy: Proxy, connections: int, script: Path) -> list[int]:
    """A new wrk for each turn, since it would count the time for which it is stopped."""
    command = wrk(proxy, 10, f"-c{connections}", "-s", str(script))
    with started(command) as load:
        while len(list(Path(f"/proc/{load.pid}/task").iterdir())) < 2 and load.poll() is None:
            time.sleep(0.005)
        time.sleep(TURN_S)
        load.send_signal(signal.SIGINT)
        output = load.communicate(timeout=30)[0]
    check(command, output)
    return [int(value) for value in re.findall(r"^percentile\s+(\d+)", output, re.M)]


def compare(folder: Path, connections: int) -> list[Result]:
    script = folder / "percentiles.lua"
    script.write_text(SCRIPT)
    with running_proxies(folder) as proxies:
        rows: list[Samples] = [{name: [] for name in proxies} for _ in PERCENTILES]
        for name in rounds(list(proxies), SECONDS):
            fill_pool(proxies[name], connections)
            values = percentiles_us(proxies[name], connections, script)
            for samples, value in zip(rows, values, strict=True):
                samples[name].append(value)
    return [Result(f"{label} latency, {connections} connection{'s' if connections > 1 else ''}",
                   "µs", samples, 1, paired=True) for label, samples in zip(PERCENTILES, rows)]


def alone(folder: Path) -> list[Result]:
    return compare(folder, 1)


def crowded(folder: Path) -> list[Result]:
    return compare(folder, 64)
