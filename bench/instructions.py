"""What metrics add to a warm request's user-space instructions, as callgrind counts them.

The gateway runs under callgrind as lone_gateway.c, with the route and the pod of a real knap. The
share is that of its calls into telemetry, with all that they call, against the rest of its thread.
"""
import contextlib
import json
import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from harness.host import REPO, free_port, until
from harness.namespace import Namespace
from harness.telemetry import fetch, metric
from result import Result
from rig import deploy, running_knap

ROUNDS = 5
REQUESTS = 4000
CONNECTIONS = 64
# The last gathers the outcome, and calls served_end.
ENTRIES = {"queue_meter", "served_begin", "served_send", "passage_record"}


def without_owner(obj: dict[str, Any]) -> dict[str, Any]:
    keys = "name", "namespace", "annotations"
    return {**obj, "metadata": {key: obj["metadata"][key] for key in keys}}


@contextlib.contextmanager
def counted_gateway(folder: Path, ns: Namespace) -> Iterator[tuple[int, int]]:
    """Yields its ports for requests and for metrics."""
    ports = free_port(), free_port()
    objects = folder / "objects.json"
    objects.write_text(json.dumps([without_owner(ns.get("revisions", "hello-00001")),
                                   without_owner(ns.get("kingress", "hello"))]))
    command = ["valgrind", "--tool=callgrind", "--quiet", "--separate-threads=yes",
               "--compress-strings=no", "--compress-pos=no",
               f"--callgrind-out-file={folder}/profile", f"{REPO}/build/lone_gateway",
               f"{folder}/lone.db", *(f"127.0.0.1:{port}" for port in ports),
               ns.pods("hello")[0]["status"]["podIP"] + ":8080"]
    with objects.open() as stdin, subprocess.Popen(command, stdin=stdin) as process:
        try:
            until(lambda: fetch(ports[1], "/metrics"), "the gateway to start")
            yield ports
        finally:
            process.terminate()


def read_profile(text: str) -> tuple[int, Counter[str], Counter[str]]:
    """All instructions; and for each entry its calls, and the instructions within them."""
    calls: Counter[str] = Counter()
    costs: Counter[str] = Counter()
    for name, count, cost in re.findall(r"^cfn=(\w+).*\ncalls=(\d+) .*\n\d+ (\d+)$", text, re.M):
        if name in ENTRIES:
            calls[name] += int(count)
            costs[name] += int(cost)
    return int(re.findall(r"^totals: (\d+)", text, re.M)[0]), calls, costs


def measure(folder: Path) -> Result:
    with running_knap(folder) as ns:
        deploy(ns, "hello", scaling={"min-scale": 1, "max-scale": 1})
        with counted_gateway(folder, ns) as (port, metrics_port):
            for done in range(1, ROUNDS + 1):
                subprocess.run(["h2load", "--h1", f"-n{REQUESTS}", f"-c{CONNECTIONS}", "-H",
                                f":authority: {ns.host('hello')}", f"http://127.0.0.1:{port}/"],
                               check=True, stdout=subprocess.DEVNULL)
                counted = metric(metrics_port, "revision_request_count", response_code="200")
                assert counted == done * REQUESTS, counted

    [(total, calls, costs)] = [profile for path in folder.glob("profile-*")
                               if (profile := read_profile(path.read_text()))[1]["served_begin"]]
    requests = ROUNDS * REQUESTS
    assert calls == dict.fromkeys(ENTRIES, requests), calls
    added = sum(costs.values())
    return Result("Instructions that metrics add to a request", "%",
                  {"knap": [100 * added / (total - added)]}, 10,
                  f"{added / requests:.0f} on top of {(total - added) / requests:.0f}")
