"""A little of everything that knap stores, and the versions of its formats."""
import contextlib
import json
import sqlite3

from . import images
from .flows import ready, send
from .host import REPO, until

FIXTURES = REPO / "tests/e2e/fixtures"
IMAGE = "knap.local/fixture:1"
NOWHERE = {"uri": "http://127.0.0.1:1/"}


def fill(knap):
    """Leaves the test app's image out, which is large."""
    ns = knap.namespace("default")
    knap.import_image()
    pod = ns.request(ns.deploy("hello")["status"]["url"], "/log?text=last-words").headers["X-Pod"]
    until(lambda: "last-words" in ns.logs(pod))
    ns.delete("ksvc", "hello")
    until(lambda: not ns.pods("hello") and not ns.list("revisions"))
    until(lambda: knap.cli("image", "rm", images.APP, check=False).returncode == 0)

    knap.import_image(images.oci_archive(IMAGE, [images.tar({"file": b"text"})], Cmd=["/none"]))
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("asleep", scaling={"initial-scale": 0}, container={"image": IMAGE})
    ns.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "secret"},
               "stringData": {"key": "value"}})
    broker = ready(ns, "Broker", "default")
    ready(ns, "Trigger", "waiting", broker="default", subscriber=NOWHERE,
          delivery={"retry": 1000, "backoffPolicy": "exponential", "backoffDelay": "PT60S"})
    for body in ("one", "two"):
        assert send(knap, broker, body).status == 202


def check(knap, subscribers):
    """That a started knap has what fill() gave, but for the log."""
    ns = knap.namespace("default")
    assert ns.get("secrets", "secret")["data"] == {"key": "dmFsdWU="}
    assert ns.wait("ksvc", "asleep")["status"]["latestReadyRevisionName"] == "asleep-00001"
    assert IMAGE in knap.cli("image", "list").stdout
    name = knap.folder.name
    ns.wait("triggers", "waiting")
    ns.patch("triggers", "waiting", {"spec": {"subscriber": subscribers.at(name), "delivery": {
        "backoffDelay": "PT0.1S"}}})
    until(lambda: set(subscribers.bodies(name)) == {"one", "two"})


def versions(data_dir, backup):
    state = data_dir / "server/state"

    def of_database(name):
        with contextlib.closing(sqlite3.connect(backup / "server/state" / name)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    def of_json(path, key):
        return json.loads(path.read_bytes().partition(b"\n")[0])[key]

    return {
        "folder": int((data_dir / "keeper/format").read_text()),
        "objects": of_database("objects.db"),
        "events": of_database("events.db"),
        "credentials": of_json(state / "credentials.json", "version"),
        "images": of_json(data_dir / "server/images/catalog.json", "version"),
        "logs": of_json(min(state.glob("logs/[0-9]*")), "format"),
        "backup": of_json(backup / "backup.json", "format"),
    }


def fixture_path(data_dir, backup):
    found = versions(data_dir, backup)
    return FIXTURES / ("-".join(f"{part}{version}" for part, version in found.items()) + ".tar.xz")
