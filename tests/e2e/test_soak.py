"""Under steady churn, knap holds on to nothing. With -s, a long run prints its samples."""
import os
import socket
import time
from pathlib import Path

import pytest

from harness.flows import Subscribers, manifest, send, to
from harness.host import until
from harness.namespace import service

LONG = bool(os.environ.get("KNAP_LONG"))
SECONDS = int(os.environ.get("KNAP_SOAK_SECONDS", 300))
SERVICES = 4
ROUNDS = 2
# For what is kept ready, or made on first use. It is less than the pods of a short run.
SLACK = 8
MEMORY_SLACK_KB = 2048
DISK_SLACK_KB = 8192


def churn(knap, subscribers):
    """The whole life of a namespace, whose name and contents no other has had."""
    ns = knap.namespace()
    names = [f"{ns.name}-{number}" for number in range(SERVICES)]
    with ns.watch("pods"):
        ns.create(manifest("Broker", "default"))
        ns.create(manifest("Trigger", "out", broker="default", subscriber=subscribers.at("out")))
        for name in names:
            ns.create(service(name, container={"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
                              volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}]))
            ns.create(manifest("Trigger", name, broker="default", subscriber=to("Service", name)))
        for name in names:
            ns.wait("ksvc", name)
            assert ns.request(name, "/log?text=line").status == 200
        ns.wait("triggers", "out")
        broker = ns.wait("brokers", "default")
        events = 100 if LONG else 5
        for _ in range(events):
            assert send(knap, broker, "x" * 1000).status == 202
            assert ns.request(names[0]).status == 200
        subscribers.wait("out", events).clear()
        ns.deploy(names[1], env={"TARGET": "next"})
        ns.request(names[2], "/exit?code=1")
    knap.discard(ns)
    until(lambda: ns.get("namespaces", ns.name) is None, "the namespace to go")


def count_below(folder):
    return sum(len(folders) + len(files) for _, folders, files in os.walk(folder))


def census(knap):
    """Counts that do not depend on timing, once the pods have gone."""
    keeper = knap.data_dir / "keeper"
    cgroups = (keeper / "cgroups").read_text().split()
    counts = {
        "cgroups": max(len(list(os.walk(root))) for root in cgroups),
        "links": len(socket.if_nameindex()),
        "files": count_below(knap.data_dir) - count_below(knap.data_dir / "server/state/logs"),
        "files in memory": count_below(f"/proc/{knap.keeper()}/cwd/run"),
    }
    for name, pid in (("server", knap.pid()), ("keeper", knap.keeper())):
        process = Path(f"/proc/{pid}")
        counts[f"{name} descriptors"] = len(os.listdir(process / "fd"))
        counts[f"{name} threads"] = len(os.listdir(process / "task"))
        counts[f"{name} mounts"] = len((process / "mountinfo").read_text().splitlines())
    return counts


def sizes_kb(knap):
    def anonymous(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])

    databases = knap.data_dir.glob("server/state/*.db*")
    return {"server": anonymous(knap.pid()), "keeper": anonymous(knap.keeper()),
            "databases": sum(path.stat().st_size for path in databases) // 1024}


def await_no_pods(knap):
    until(lambda: not any(knap.data_dir.glob("keeper/logs/*/*")), "the pods' files to go")


@pytest.mark.long
def test_nothing_grows(own_knap):
    knap = own_knap("--workers", "2")
    samples = []
    with Subscribers() as subscribers:
        churn(knap, subscribers)
        await_no_pods(knap)
        first, end = census(knap), time.monotonic() + SECONDS
        while len(samples) < ROUNDS or (LONG and time.monotonic() < end):
            churn(knap, subscribers)
            samples.append(sizes_kb(knap))
            print(len(samples), samples[-1])

        def settled():
            assert not {name: (first[name], count) for name, count in census(knap).items()
                        if count > first[name] + SLACK}
            return True
        await_no_pods(knap)
        until(settled, "the counts to come back")
        print(first, census(knap), sep="\n")

    # The first half fills what is bounded, such as the history of changes.
    if LONG:
        quarter = len(samples) // 4
        for name, slack in (("server", MEMORY_SLACK_KB), ("keeper", MEMORY_SLACK_KB),
                            ("databases", DISK_SLACK_KB)):
            third, last = ([sample[name] for sample in part]
                           for part in (samples[2 * quarter:3 * quarter], samples[3 * quarter:]))
            assert min(last) <= min(third) + slack, name
