"""The containers that a knap has created ahead."""
import contextlib
from pathlib import Path


def waiting(knap):
    """Maps the hostname of each to the pid of its first process, which is still crun."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            if b"create" in words and bytes(knap.data_dir) + b"/" in words[1] and \
                    (process / "wchan").read_text().startswith(("do_select", "poll_schedule")):
                found[(process / "root/etc/hostname").read_text().strip()] = int(process.name)
    return found
