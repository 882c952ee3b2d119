"""Measures Kubernetes mode on the test cluster, with two replicas. `make bench` runs it."""
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))

from cold import deploy_asleep, remove  # noqa: E402
from harness.cluster import entered  # noqa: E402
from harness.host import until  # noqa: E402
from harness.installed import Installed  # noqa: E402
from harness.namespace import Namespace  # noqa: E402
from harness.workloads import deployment  # noqa: E402
from memory import IDLE_S, total_mb  # noqa: E402
from result import Result, report  # noqa: E402
from rig import ARCHIVE, GREETING, deploy  # noqa: E402

SAMPLES = 15
KILLS = 3
PLAIN = {"name": "app", "image": "knap.local/hello", "imagePullPolicy": "IfNotPresent"}


def lose_step() -> None:
    """The kubelet looks at its containers once a second. No sample may be in step with that."""
    time.sleep(0.5 + random.random())


def time_deployment(ns: Namespace, name: str) -> float:
    ns.create(deployment(name, PLAIN, replicas=0))
    lose_step()
    with ns.watch("pods") as events:
        start = time.perf_counter()
        ns.patch("deployments", name, {"spec": {"replicas": 1}})
        next(event for event in events if event["object"]["status"].get("podIP"))
        took = time.perf_counter() - start
    ns.delete("deployments", name)
    until(lambda: not ns.list("pods"))
    return took * 1000


def time_request(ns: Namespace, name: str) -> float:
    deploy_asleep(ns, name)
    lose_step()
    start = time.perf_counter()
    assert ns.request(name).body == GREETING
    took = time.perf_counter() - start
    remove(ns, name)
    return took * 1000


def memory(knap: Installed, ns: Namespace) -> Result:
    deploy(ns, "hello")  # also pulls the image
    assert ns.request("hello").body == GREETING
    time.sleep(IDLE_S)
    pids = [knap.cluster.pid_of(pod) for pod in knap.replicas()]
    pss, rss = ([total_mb([pid], field) for pid in pids] for field in ("Pss", "Rss"))
    remove(ns, "hello")
    return Result("Kubernetes: idle RSS of the larger replica, one Service", "MB",
                  {"knap": [max(rss)]}, 25,
                  f"The other: {min(rss):.1f} MB. PSS, on one node: {max(pss):.1f} MB at most")


def cold_start(ns: Namespace) -> Result:
    samples: dict[str, list[float]] = {"knap": [], "Deployment": []}
    for number in range(SAMPLES):
        samples["Deployment"].append(time_deployment(ns, f"plain-{number}"))
        samples["knap"].append(time_request(ns, f"cold-{number}"))
    return Result("Kubernetes: cold start, request to answer", "ms", samples, 1.15)


def time_takeover(knap: Installed, ns: Namespace, name: str) -> float:
    deploy_asleep(ns, name)
    leader, follower = knap.leader_first()
    lose_step()
    with ns.watch("pods") as events, knap.killed(leader), ThreadPoolExecutor() as pool:
        start = time.perf_counter()
        answer = pool.submit(ns.request, name, at=(follower["status"]["podIP"], 8080))
        next(events)
        took = time.perf_counter() - start
        assert answer.result().body == GREETING
    knap.wait_ready()
    remove(ns, name)
    return took


def takeover(knap: Installed, ns: Namespace) -> Result:
    times = [time_takeover(knap, ns, f"orphan-{number}") for number in range(KILLS)]
    return Result("Kubernetes: from killing the leader to the next new pod, at worst", "s",
                  {"knap": [max(times)]}, 15, f"At best: {min(times):.1f} s")


def main() -> bool:
    with entered() as cluster:
        cluster.import_image(ARCHIVE.read_bytes())
        knap = Installed(cluster).install("--replicas", "2")
        ns = knap.namespace()
        return all([report("kube-memory", memory(knap, ns)), report("kube-cold", cold_start(ns)),
                    report("kube-takeover", takeover(knap, ns))])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
