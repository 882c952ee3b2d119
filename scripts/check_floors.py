"""Checks that the includes under a source folder only point down the floors."""
import re
import sys
from pathlib import Path
from typing import Iterator

FLOORS = {
    "base": 1,
    "api": 2, "cloudevent": 2, "http": 2,
    "eventlog": 3, "image": 3, "store": 3, "telemetry": 3,
    "cluster": 4,
    "apiserver": 5, "autoscale": 5, "console": 5, "eventing": 5, "gateway": 5, "node": 5,
    "kube": 5, "serving": 5,
    "cli": 6,
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')


def faults(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.[ch]")):
        folder = path.relative_to(root).parts[0]
        if folder not in FLOORS:
            yield f"{path}: {folder} has no floor"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if not match:
                continue
            parts = (match[1] or match[2]).split("/")
            if ".." in parts or (match[1] and parts[0] not in FLOORS):
                yield f"{path}:{number}: name the header from the top of {root}"
            elif parts[0] != folder and FLOORS.get(parts[0], 0) >= FLOORS[folder]:
                yield f"{path}:{number}: {folder} may not include {parts[0]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
