"""The costs that docs/scale.md starts from: two replicas on the test cluster.

    sudo /usr/bin/python3 bench/replicas.py [SERVICES]
"""
import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Iterator

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/e2e"))

from harness.cluster import entered  # noqa: E402
from harness.host import until  # noqa: E402
from harness.installed import Installed  # noqa: E402
from harness.namespace import Namespace, condition, service  # noqa: E402

ACTIVE = 10
WRITE = re.compile(r'^apiserver_request_duration_seconds_(sum|count)\{(?![^}]*"(?:leases|pods)")'
                   r'[^}]*verb="(?:POST|PUT|PATCH|DELETE)"[^}]*\} (\S+)', re.MULTILINE)


def cpu_ms(pid: int) -> float:
    return sum(int(task.read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def private_kb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


class Bench:
    def __init__(self, knap: Installed) -> None:
        self.knap = knap
        self.find_replicas()

    def find_replicas(self) -> None:
        self.pods = self.knap.leader_first()
        self.pids = [self.knap.cluster.pid_of(pod) for pod in self.pods]

    def read(self) -> list[float]:
        rows = WRITE.findall(self.knap.api.raw("GET", "/metrics").text)
        return [*map(cpu_ms, self.pids), *map(private_kb, self.pids),
                *(sum(float(value) for kind, value in rows if kind == wanted)
                  for wanted in ("count", "sum")), time.monotonic()]

    @contextlib.contextmanager
    def measure(self, what: str, count: float) -> Iterator[None]:
        """Writes are everyone's, but for those of Leases and Pods."""
        before = self.read()
        yield
        leader, follower, leader_kb, follower_kb, writes, write_s, wall_s = (
            (now - then) / count for now, then in zip(self.read(), before))
        print(f"{what}: CPU {leader:.3f} ms at the leader and {follower:.3f} ms at the follower; "
              f"memory {leader_kb:+.1f} and {follower_kb:+.1f} kB; {writes:.1f} writes of "
              f"{1000 * write_s / max(writes, 1e-9):.1f} ms; {1000 * wall_s:.2f} ms of wall time",
              flush=True)

    def rest(self, what: str) -> None:
        with self.measure(what, 5):
            time.sleep(5)

    def at(self, which: int) -> tuple[str, int]:
        return self.pods[which]["status"]["podIP"], 8080

    def requests(self, ns: Namespace, name: str, which: int) -> None:
        count = 4000
        with self.measure(f"a request for {name} at the {('leader', 'follower')[which]}", count):
            report = subprocess.run(
                ["h2load", "--h1", "-c16", f"-n{count}", "-H", f":authority: {ns.host(name)}",
                 "http://%s:%d/" % self.at(which)], capture_output=True, text=True).stdout
        assert f"{count} 2xx" in report, report

    def restart_follower(self, count: int) -> None:
        old = self.pods[1]["metadata"]
        self.knap.system.delete("pods", old["name"])
        until(lambda: old["uid"] not in [pod["metadata"]["uid"] for pod in self.knap.replicas()])
        self.knap.wait_ready()
        self.find_replicas()
        time.sleep(1)
        print(f"a replica's start with {count} Services: CPU {cpu_ms(self.pids[1]):.0f} ms, "
              f"memory {private_kb(self.pids[1]):.0f} kB", flush=True)


def all_ready(ns: Namespace, count: int) -> bool:
    time.sleep(1)
    services: list[dict[str, Any]] = ns.list("ksvc")
    return sum(condition(each).get("status") == "True" for each in services) == count


def main(count: int) -> None:
    with entered() as cluster:
        knap = Installed(cluster, {"config-autoscaler": {"allow-zero-initial-scale": "true"}})
        bench = Bench(knap.install("--replicas", "2"))
        bench.restart_follower(0)
        ns = knap.namespace()
        ns.deploy("plain", scaling={"min-scale": 1, "max-scale": 1})
        ns.deploy("limited", scaling={"min-scale": 1, "max-scale": 1}, containerConcurrency=100)
        bench.rest("a second at rest")
        for name, which in ("plain", 1), ("limited", 0), ("limited", 1):
            bench.requests(ns, name, which)

        with bench.measure("a new Service", count):
            for i in range(count):
                ns.create(service(f"s{i}", scaling={"initial-scale": 0}))
            until(lambda: all_ready(ns, count + 2), "the Services", 1800)
        bench.rest(f"a second with {count} Services asleep")
        with bench.measure("a cold start", ACTIVE):
            for i in range(ACTIVE):
                assert ns.request(f"s{i}", at=bench.at(1)).status == 200
        with contextlib.ExitStack() as held:
            for i in range(ACTIVE):
                connection = held.enter_context(contextlib.closing(knap.connect(at=bench.at(1))))
                connection.request("GET", "/?sleep=20000", headers={"Host": ns.host(f"s{i}")})
            time.sleep(3)
            bench.rest(f"a second with {ACTIVE} revisions busy at the follower")
        bench.restart_follower(count)
        ns.delete("namespaces", ns.name)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
