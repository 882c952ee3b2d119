"""Measures knap beside its peers, in one run. Needs root and two cores; `make bench` runs it."""
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))

import cold  # noqa: E402
import concurrency  # noqa: E402
import events  # noqa: E402
import idle_connections  # noqa: E402
import instructions  # noqa: E402
import latency  # noqa: E402
import many  # noqa: E402
import memory  # noqa: E402
import nap  # noqa: E402
import overload  # noqa: E402
import pull  # noqa: E402
import recent  # noqa: E402
import tls  # noqa: E402
import warm  # noqa: E402
from harness import host  # noqa: E402
from result import KEPT, forget, report  # noqa: E402

# In the order of the table in docs/performance.md. Each gives a Result or a list of them.
MEASURES = {
    "cold": cold.one_request,
    "recent": recent.tiny,
    "recent-runtimes": recent.runtimes,
    "apply": cold.apply,
    "pull": pull.measure,
    "nap": nap.measure,
    "burst": cold.burst,

    "warm": warm.http1,
    "h2": warm.http2,
    "connect": warm.new_connections,
    "download": warm.download,
    "upload": warm.upload,
    "tls": tls.http1,
    "tls-h2": tls.http2,
    "tls-handshake": tls.handshakes,
    "concurrency": concurrency.measure,
    "latency-1": latency.alone,
    "latency-64": latency.crowded,
    "overload": overload.measure,
    "idle-connections": idle_connections.measure,
    "instructions": instructions.measure,

    "events": events.rate,
    "triggers": events.many_triggers,
    "backlog": events.backlog,

    "memory": memory.measure,
    "many": many.measure,
}


def run(name: str) -> bool:
    """A measure that breaks counts as missed, and does not cost the others their turn."""
    start = time.monotonic()
    forget(name)
    try:
        with tempfile.TemporaryDirectory(prefix="knap-bench-") as folder:
            return report(name, MEASURES[name](Path(folder)))
    except Exception:
        traceback.print_exc()
        return False
    finally:
        print(f"  ({name} took {time.monotonic() - start:.0f} s)", flush=True)


def main(names: list[str]) -> bool:
    if not set(names) <= set(MEASURES):
        sys.exit(f"Name measures to run only those: {', '.join(MEASURES)}")
    host.isolate()
    if not names:
        KEPT.unlink(missing_ok=True)
    missed = [name for name in names or MEASURES if not run(name)]
    print(f"\nMissed or broken: {', '.join(missed)}" if missed else "\nEvery target is met.")
    return not missed


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
