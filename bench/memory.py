"""The memory of all knap processes together, idle, with one Service whose pod runs."""
import re
import time
from pathlib import Path

from result import Result
from rig import GREETING, deploy, own_processes, running_knap

SAMPLES = 3
IDLE_S = 3


def total_mb(pids: list[int], field: str) -> float:
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(rf"^{field}: +(\d+) kB", rollups, re.M))) * 1024 / 1e6


def sample(folder: Path) -> tuple[float, float]:
    folder.mkdir()
    with running_knap(folder) as ns:
        deploy(ns, "hello")
        assert ns.request("hello").body == GREETING
        time.sleep(IDLE_S)
        pids = own_processes(ns.knap.process.pid)
        return total_mb(pids, "Pss"), total_mb(pids, "Rss")


def measure(folder: Path) -> Result:
    pss, rss = zip(*(sample(folder / str(number)) for number in range(SAMPLES)))
    return Result("Idle memory (PSS), one Service", "MB", {"knap": list(pss)}, 20,
                  f"RSS, which counts shared pages in full in each process: {max(rss):.1f} MB")
