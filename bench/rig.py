"""What the measures share: a knap that has the example's image, and its processes."""
import contextlib
import os
from pathlib import Path
from typing import Any, Iterator

from harness.host import REPO
from harness.namespace import Namespace
from harness.server import Knap

ARCHIVE = REPO / "build/hello.tar"
GREETING = b"Hello World!\n"


@contextlib.contextmanager
def running_knap(folder: Path, *flags: str) -> Iterator[Namespace]:
    knap = Knap(folder, *flags).start()
    try:
        knap.cli("image", "import", ARCHIVE)
        yield knap.namespace("default")
    finally:
        knap.stop()


def deploy(ns: Namespace, name: str, **fields: Any) -> None:
    ns.deploy(name, container={"image": "knap.local/hello"}, **fields)


def own_processes(pid: int) -> list[int]:
    """The process and those below it that run the same program, which leaves out pods."""
    def program(process: int) -> str:
        try:
            return os.readlink(f"/proc/{process}/exe")
        except FileNotFoundError:
            return ""

    found = [pid]
    for parent in found:
        for task in Path(f"/proc/{parent}/task").iterdir():
            children = map(int, (task / "children").read_text().split())
            found += [child for child in children if program(child) == program(pid)]
    return found
