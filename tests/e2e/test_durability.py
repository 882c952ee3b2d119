"""What was acknowledged survives a restart and kill -9."""
import contextlib
import http.client
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.host import until
from harness.namespace import QUICK


def config_map(name, size=10, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata},
            "data": {"key": "x" * size}}


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


def assert_stored(ns, objects):
    stored = {obj["metadata"]["name"]: obj for obj in ns.list("configmaps")}
    for obj in objects:
        assert stored[obj["metadata"]["name"]]["metadata"] == obj["metadata"]


def test_kill_in_the_midst_of_writes(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    acknowledged, numbers = [], itertools.count()

    def write():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while not killed.is_set():
                acknowledged.append(ns.create(config_map(f"map-{next(numbers)}")))

    for goal in (20, 40):
        killed = threading.Event()
        with ThreadPoolExecutor(3) as pool, contextlib.ExitStack() as undo:
            undo.callback(killed.set)
            writers = [pool.submit(write) for _ in range(3)]
            until(lambda: len(acknowledged) >= goal)
            seen = version(knap.api.call("GET", ns.path("configmaps")))
            knap.restart(signal.SIGKILL)  # a new connection waits at the keeper meanwhile
        for writer in writers:
            writer.result()
        assert_stored(ns, acknowledged)
        assert version(ns.create(config_map(f"after-{goal}"))) > max(
            seen, *map(version, acknowledged))

    with ns.watch("configmaps", resourceVersion=seen) as events:
        assert next(events)["object"]["code"] == 410


def test_deletions_survive_a_kill_and_are_completed(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    doomed = knap.namespace()
    doomed.create(config_map("held", finalizers=["example.com/hold"]))
    doomed.delete("namespaces", doomed.name)
    owner = ns.create(config_map("owner"))
    ns.create(config_map("dependent", ownerReferences=[
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    ]))
    ns.delete("configmaps", "owner")
    knap.restart(signal.SIGKILL)

    assert ns.get("configmaps", "owner") is None
    until(lambda: ns.list("configmaps") == [])
    assert doomed.get("namespaces", doomed.name)["status"]["phase"] == "Terminating"
    doomed.patch("configmaps", "held", {"metadata": {"finalizers": None}})
    until(lambda: doomed.get("namespaces", doomed.name) is None)


def test_restart_wakes_no_sleeper_and_drops_no_one_awake(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    ns.deploy("asleep", scaling=QUICK)
    ns.deploy("awake", scaling={"window": "1h"})
    until(lambda: not ns.pods("asleep"))
    ns.create(config_map("sync"))
    asleep = ns.get("deployments", "asleep-00001-deployment")

    for number in (signal.SIGTERM, signal.SIGKILL):
        knap.restart(number)
        until(lambda: ns.pods("awake"))
        assert ns.request("awake").status == 200
        assert ns.pods("asleep") == []
        assert ns.get("deployments", "asleep-00001-deployment") == asleep
    assert ns.request("asleep").status == 200
