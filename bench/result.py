"""What a measure gives, how it is judged, and where the latest results are kept."""
import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

KEPT = Path(__file__).resolve().parents[1] / "build/bench.json"


@dataclass
class Result:
    """One row of docs/performance.md, which `title` labels there and in the chart.

    `samples` has "knap" and its peers, and less is better. The target bounds the ratio to the best
    peer or, without peers, knap's own median.
    """
    title: str
    unit: str
    samples: dict[str, list[float]]
    target: float
    note: str = ""
    # The samples with one index were taken in one round. The ratio is then the median of the
    # rounds' ratios, which a machine that changes its speed moves less than a ratio of medians.
    paired: bool = False
    # More is better, and the target is a lower bound.
    at_least: bool = False
    # Samples that are shown, but not compared with.
    beside: dict[str, list[float]] = field(default_factory=dict)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.samples if name != "knap"]

    def ratios(self, peer: str) -> list[float]:
        ours, theirs = self.samples["knap"], self.samples[peer]
        if self.paired:
            return [one / other for one, other in zip(ours, theirs, strict=True)]
        return [statistics.median(ours) / statistics.median(theirs)]

    @property
    def best_peer(self) -> str:
        hardest = min if self.at_least else max
        return hardest(self.peers, key=lambda peer: statistics.median(self.ratios(peer)))

    @property
    def figure(self) -> float:
        """What the target bounds."""
        return statistics.median(self.ratios(self.best_peer) if self.peers
                                 else self.samples["knap"])

    @property
    def met(self) -> bool:
        return self.figure >= self.target if self.at_least else self.figure <= self.target

    @property
    def bound(self) -> str:
        return f"{'≥' if self.at_least else '≤'} {self.target:g}" + (
            "" if self.peers else f" {self.unit}")


def number(value: float) -> str:
    """Three digits, or all that stand before the point."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def middle_half(values: list[float]) -> str:
    low, _, high = statistics.quantiles(values, method="inclusive")
    return f"{number(low)}–{number(high)}"


def show(result: Result) -> None:
    print(f"\n{result.title}")
    for name, values in {**result.samples, **result.beside}.items():
        print(f"  {name:<20}{number(statistics.median(values)):>9} {result.unit:<3}"
              f" (from {number(min(values))} to {number(max(values))}, {len(values)} samples)")
    if result.note:
        print(f"  {result.note}")
    unit = f"× {result.best_peer}" if result.peers else result.unit
    if result.paired:
        unit += f" (half of the rounds: {middle_half(result.ratios(result.best_peer))})"
    print(f"  => {result.figure:.2f} {unit}; target {result.bound}:"
          f" {'met' if result.met else 'MISSED'}", flush=True)


def kept() -> dict[str, list[Result]]:
    """The latest results of each measure that has run."""
    measures = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    return {name: [Result(**row) for row in rows] for name, rows in measures.items()}


def keep(measures: dict[str, list[Result]]) -> None:
    KEPT.write_text(json.dumps(measures, default=dataclasses.asdict))


def forget(measure: str) -> None:
    keep({name: rows for name, rows in kept().items() if name != measure})


def report(measure: str, results: Result | list[Result]) -> bool:
    """Prints and keeps the results, and returns whether all meet their targets."""
    rows = results if isinstance(results, list) else [results]
    for row in rows:
        show(row)
    keep({**kept(), measure: rows})
    return all(row.met for row in rows)
