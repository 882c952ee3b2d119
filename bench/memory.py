"""The memory of all knap processes together, idle, with one Service whose pod runs."""
import re
import time
from pathlib import Path

from rig import GREETING, Result, deploy, own_processes, running_knap

SAMPLES = 3
IDLE_S = 3


def pss_mb(pid: int) -> float:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+) kB", rollup, re.M)[0]) * 1024 / 1e6


def sample(folder: Path) -> float:
    folder.mkdir()
    with running_knap(folder) as ns:
        deploy(ns, "hello")
        assert ns.request("hello").body == GREETING
        time.sleep(IDLE_S)
        return sum(map(pss_mb, own_processes(ns.knap.process.pid)))


def measure(folder: Path) -> Result:
    samples = [sample(folder / str(number)) for number in range(SAMPLES)]
    return Result("Idle memory (PSS), one Service", "MB", {"knap": samples}, 20)
