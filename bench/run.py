"""Measures knap beside its peers, in one run. Needs root and two cores; `make bench` runs it."""
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))

import cold  # noqa: E402
import events  # noqa: E402
import instructions  # noqa: E402
import memory  # noqa: E402
import nap  # noqa: E402
import tls  # noqa: E402
import warm  # noqa: E402
from harness import host  # noqa: E402
from rig import Result  # noqa: E402

MEASURES = {
    "cold": cold.one_request, "warm": warm.measure, "burst": cold.burst, "memory": memory.measure,
    "nap": nap.measure, "instructions": instructions.measure,
    "tls": tls.http1, "tls-h2": tls.http2, "tls-handshake": tls.handshakes,
    "events": events.rate, "triggers": events.many_triggers, "backlog": events.backlog,
}


def report(result: Result) -> bool:
    """Prints the result, and returns whether it meets its target."""
    print(f"\n{result.title}")
    medians = {name: statistics.median(values) for name, values in result.samples.items()}
    for name, values in result.samples.items():
        print(f"  {name:<14}{medians[name]:9.1f} {result.unit:<3}"
              f" (from {min(values):.1f} to {max(values):.1f}, {len(values)} samples)")
    if result.note:
        print(f"  {result.note}")
    figure, unit = medians.pop("knap"), result.unit
    if medians:
        best = min(medians, key=medians.__getitem__)
        figure, unit = figure / medians[best], f"× {best}"
    met = figure <= result.target
    print(f"  => {figure:.2f} {unit}; target {result.target}: {'met' if met else 'MISSED'}",
          flush=True)
    return met


def main(names: list[str]) -> bool:
    if not set(names) <= set(MEASURES):
        sys.exit(f"Name measures to run only those: {', '.join(MEASURES)}")
    host.isolate()
    met = True
    for name in names or MEASURES:
        with tempfile.TemporaryDirectory(prefix="knap-bench-") as folder:
            met &= report(MEASURES[name](Path(folder)))
    return met


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
