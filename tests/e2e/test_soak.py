"""Under steady churn, knap holds on to nothing. With -s, a long run prints its samples."""
import os
import socket
import time
from pathlib import Path

import pytest

from harness.flows import Subscribers, manifest, ready, send, to
from harness.host import until
from harness.namespace import service

LONG = bool(os.environ.get("KNAP_LONG"))
SECONDS = int(os.environ.get("KNAP_SOAK_SECONDS", 600))
SERVICES = 3
ROUNDS = 40 if LONG else 2
EVENTS = 100 if LONG else 5
OLD_REVISIONS = 1
BACKLOG = 5
# For what is kept ready, or made on first use. It is less than the pods of a short run.
SLACK = 8
MEMORY_SLACK_KB = 2048
DISK_SLACK_KB = 2048
LOG_FILE_KB = 10240
OLD_LOGS = 1000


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
        for _ in range(EVENTS):
            assert send(knap, broker, "x" * 1000).status == 202
            assert ns.request(names[0]).status == 200
        subscribers.wait("out", EVENTS).clear()
        ns.deploy(names[1], env={"TARGET": "next"})
        ns.request(names[2], "/exit?code=1")
    knap.discard(ns)
    until(lambda: ns.get("namespaces", ns.name) is None, "the namespace to go")


class Resident:
    """What stays through the whole run, and so must shed its own past: Revisions, delivered events,
    the events of a subscriber that is gone, and a pod's log."""

    def __init__(self, knap, subscribers):
        self.knap, self.ns, self.rounds = knap, knap.namespace("default"), 0
        knap.configure("gc", {"min-non-active-revisions": "0",
                              "max-non-active-revisions": str(OLD_REVISIONS)})
        self.ns.deploy("chatty", scaling={"min-scale": 1})
        self.broker = ready(self.ns, "Broker", "default", {"knap.dev/retention": "5s"})
        for name, sink, notes in (
                ("chatty", {**to("Service", "chatty"), "uri": "/bytes?n=0"}, {}),
                ("gone", subscribers.at("gone", lambda got: (410, {}, b"")),
                 {"knap.dev/max-backlog": str(BACKLOG), "knap.dev/overflow": "drop-oldest"})):
            ready(self.ns, "Trigger", name, notes, broker="default", subscriber=sink)

    def age(self):
        self.rounds += 1
        self.ns.deploy("changing", env={"TARGET": self.rounds}, scaling={"window": "6s"})
        for _ in range(10):
            assert send(self.knap, self.broker, "x" * 50_000).status == 202
        self.ns.sh("chatty", "printf '%01000d\\n' $(seq 1000) > /proc/1/fd/1")

    def retire(self):
        """Checks what was shed, and leaves only the pod with the log."""
        label = "serving.knative.dev/service=changing"
        until(lambda: len(self.ns.list("revisions", label)) <= 1 + OLD_REVISIONS, "old Revisions")
        self.ns.delete("ksvc", "changing")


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

    def files(pattern):
        return sum(path.stat().st_size for path in knap.data_dir.glob(pattern)) // 1024

    return {"server": anonymous(knap.pid()), "keeper": anonymous(knap.keeper()),
            "objects": files("server/state/objects.db"), "events": files("server/state/events.db"),
            "write-ahead": files("server/state/*.db-wal")}


def await_one_pod(knap):
    until(lambda: len({path.parent for path in knap.data_dir.glob("keeper/logs/*/*")}) == 1,
          "the other pods' files to go")


@pytest.mark.long
def test_nothing_grows(own_knap):
    knap = own_knap("--workers", "2")
    samples = []
    with Subscribers() as subscribers:
        resident = Resident(knap, subscribers)
        churn(knap, subscribers)
        await_one_pod(knap)
        first, end = census(knap), time.monotonic() + SECONDS
        while len(samples) < ROUNDS or (LONG and time.monotonic() < end):
            resident.age()
            churn(knap, subscribers)
            subscribers.received.clear()
            samples.append(sizes_kb(knap))
            print(len(samples), samples[-1])

        def settled():
            assert not {name: (first[name], count) for name, count in census(knap).items()
                        if count > first[name] + SLACK}
            return True
        resident.retire()
        await_one_pod(knap)
        until(settled, "the counts to come back")
        print(first, census(knap), sep="\n")

    old_logs = count_below(knap.data_dir / "server/state/logs")
    log_kb = sum(path.stat().st_size for path in knap.data_dir.glob("keeper/logs/*/*/*")) // 1024
    print(old_logs, "logs of pods that have gone, and", log_kb, "KiB of the resident's")
    assert 0 < old_logs <= OLD_LOGS and 1000 < log_kb <= 2 * LOG_FILE_KB

    # The first half fills what is bounded, such as the history of changes and the metrics of
    # objects that have just gone.
    if LONG:
        quarter = len(samples) // 4
        for name, slack in (("server", MEMORY_SLACK_KB), ("keeper", MEMORY_SLACK_KB),
                            ("objects", DISK_SLACK_KB), ("events", DISK_SLACK_KB),
                            ("write-ahead", DISK_SLACK_KB)):
            third, last = ([sample[name] for sample in part]
                           for part in (samples[2 * quarter:3 * quarter], samples[3 * quarter:]))
            assert min(last) <= min(third) + slack, name
