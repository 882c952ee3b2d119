"""This process's own network, its ports, and waiting for conditions."""
import ctypes
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[3]
CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000

# Where knap, in either mode, reaches the servers of this process.
address = "127.0.0.1"

_ports = itertools.count(20000)


def isolate():
    """Moves this thread, and all that it starts, to a network with only loopback and to private
    mounts."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace; run as root")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    prepare_environment()


def join(pid, own_address):
    """As isolate(), but to the network of that process, where others may have joined too."""
    global address, _ports
    libc = ctypes.CDLL(None, use_errno=True)
    with open(f"/proc/{pid}/ns/net") as network:
        if libc.setns(network.fileno(), CLONE_NEWNET) != 0 or libc.unshare(CLONE_NEWNS) != 0:
            raise OSError(ctypes.get_errno(), "cannot join a network namespace; run as root")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    address, _ports = own_address, itertools.count(20000 + 500 * worker)
    prepare_environment()


def prepare_environment():
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["PATH"] = f"{REPO}/build/tools/bin:{os.environ['PATH']}:/usr/sbin:/sbin"


def require(*programs):
    """For programs that Debian lacks. Without one a test fails in CI, and is skipped elsewhere."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"missing {', '.join(missing)}: install micromamba, then run `scripts/install tools`")


def free_port():
    """Nothing else lives in this network, and the kernel's own choices lie higher."""
    return next(_ports)


def until(check, what="the condition", timeout=60):
    """Returns the first true result of `check`. A failed assertion in it, or an item, file or
    process that is absent, means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            result = last = check()
        except (AssertionError, LookupError, FileNotFoundError, ProcessLookupError) as error:
            result, last = None, error
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}; last saw: {last}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
