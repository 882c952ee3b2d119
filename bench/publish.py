"""Writes the latest results of `make bench` into docs/performance.md: its table and its chart."""
import math
import re
import statistics
import sys
from html import escape
from pathlib import Path

from result import Result, kept, middle_half, number
from run import MEASURES

DOCS = Path(__file__).resolve().parents[1] / "docs"
KUBE_MEASURES = "kube-cold", "kube-takeover", "kube-memory"
CHART = "![Each measure against its target](performance.svg)"
HEADER = "| Measure | knap | Beside it | Ratio | Target |\n|---|---|---|---|---|\n"

# Each colour has a contrast of 3:1 or more on white and on near black.
INK, MET, MISSED = "#768390", "#2f81f7", "#e5534b"
WIDTH, LABELS, PLOT, ROW, TOP = 900, 470, 300, 20, 52
LONGEST = 1.5  # times the target


def spread(values: list[float]) -> str:
    return f" ({middle_half(values)})" if len(values) >= 3 else ""


def table_row(result: Result) -> str:
    def median(values: list[float]) -> str:
        return f"{number(statistics.median(values))} {result.unit}".strip()

    others = [f"{name} {median(values)}"
              for name, values in {**result.samples, **result.beside}.items() if name != "knap"]
    ours = result.samples["knap"]
    ratio = number(result.figure) + spread(result.ratios(result.best_peer)) if result.peers else ""
    cells = [result.title, median(ours) + spread(ours), ", ".join(others), ratio,
             result.bound + ("" if result.met else ", **missed**")]
    return "|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|\n"


def share_of_target(result: Result) -> float:
    """Up to 1 meets it, whichever way the target points."""
    if not result.at_least:
        return max(result.figure, 0) / result.target
    return result.target / result.figure if result.figure else math.inf


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(results: list[Result]) -> str:
    height, target_x = TOP + ROW * len(results) + 8, LABELS + PLOT / LONGEST
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"'
             f' font-family="system-ui, sans-serif" font-size="12" fill="{INK}">',
             "<title>Each measure of knap against its target</title>",
             text(LABELS, 16, "Cost as a share of what the target allows: shorter is better"),
             text(target_x, TOP - 10, "target", "middle")]
    for index, result in enumerate(results):
        y = TOP + ROW * index
        length = max(min(share_of_target(result), LONGEST) / LONGEST * PLOT, 1)
        figure = number(result.figure) + (" ×" if result.peers else f" {result.unit}")
        parts += [text(LABELS - 8, y + 11, result.title.replace("`", ""), "end"),
                  f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="{ROW - 6}" rx="2"'
                  f' fill="{MET if result.met else MISSED}"/>',
                  text(max(LABELS + length, target_x) + 6, y + 11, f"{figure} ({result.bound})")]
    parts.append(f'<path d="M{target_x:.0f} {TOP - 6}V{height - 8}" stroke="{INK}"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    latest, names = kept(), [*MEASURES, *KUBE_MEASURES]
    if absent := [name for name in names if name not in latest]:
        sys.exit(f"No results yet for {', '.join(absent)}: run `make bench`")
    results = [result for name in names for result in latest[name]]
    table = HEADER + "".join(map(table_row, results))
    page, tables = re.subn(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table,
                           (DOCS / "performance.md").read_text())
    if tables != 1:
        sys.exit(f"docs/performance.md must have one table that starts with:\n{HEADER}")
    if CHART not in page:
        page = page.replace(HEADER, f"{CHART}\n\n{HEADER}")
    (DOCS / "performance.md").write_text(page)
    (DOCS / "performance.svg").write_text(chart(results))
    print(table, end="")


if __name__ == "__main__":
    main()
