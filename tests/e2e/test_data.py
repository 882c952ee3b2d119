"""Backups, restores, and the formats of what knap stores."""
import contextlib
import fcntl
import itertools
import json
import os
import shutil
import sqlite3
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import stored
from harness.flows import Subscribers, ready, send
from harness.host import until

FIXTURES = sorted(stored.FIXTURES.glob("*.tar.xz"), key=lambda path: path.name)


def unpack(fixture, folder):
    with tarfile.open(fixture) as archive:
        archive.extractall(folder)


def contents(folder):
    """SQLite's index of the write-ahead log is made anew by any reader."""
    return {path: path.read_bytes() for path in folder.rglob("*")
            if path.is_file() and not path.name.endswith("-shm") and path.stat().st_size}


def test_a_backup_under_load_restores_what_was_acknowledged(own_knap):
    knap, copy = own_knap("--workers", "1"), own_knap("--workers", "1", start=False)
    ns, backup = knap.namespace("default"), knap.folder / "backup"
    ns.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "files"},
               "spec": {"accessModes": ["ReadWriteOnce"],
                        "resources": {"requests": {"storage": "1Mi"}}}})
    ns.deploy("hello", volumes=[{"name": "files", "persistentVolumeClaim": {"claimName": "files"}}],
              container={"volumeMounts": [{"name": "files", "mountPath": "/files"}]})
    ns.sh("hello", "echo kept > /files/file")
    broker = ready(ns, "Broker", "default")
    ready(ns, "Trigger", "all", broker="default", subscriber=stored.NOWHERE,
          delivery={"retry": 1000, "backoffPolicy": "exponential", "backoffDelay": "PT60S"})
    acknowledged, enough = [], threading.Event()

    def write():
        for name in itertools.takewhile(lambda _: not enough.is_set(), map(str, range(900))):
            made = ns.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
            assert send(knap, broker, name).status == 202 and ns.request("hello").status == 200
            acknowledged.append(name)
        return int(made["metadata"]["resourceVersion"])

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            until(lambda: len(acknowledged) >= 10 or writer.done())
            before = set(acknowledged)
            result = knap.cli("backup", "--data-dir", knap.data_dir, backup)
        finally:
            enough.set()
    last_version = writer.result()
    assert "1 PersistentVolumeClaim" in result.stderr
    assert backup.stat().st_mode & 0o077 == 0
    token = knap.kubeconfig.read_text().partition("token:")[2].split()[0]
    assert "holds data" in knap.cli("restore", "--data-dir", knap.data_dir, backup,
                                    check=False).stderr
    knap.stop()

    copy.cli("restore", "--data-dir", copy.data_dir, backup)
    shutil.copytree(knap.data_dir / "keeper/claims", copy.data_dir / "keeper/claims")
    ns = copy.start().namespace("default")
    assert token in copy.kubeconfig.read_text()
    maps = copy.api.call("GET", ns.path("configmaps"))
    assert {obj["metadata"]["name"] for obj in maps["items"]} >= before
    assert int(maps["metadata"]["resourceVersion"]) > last_version + 2 ** 31
    with ns.watch("configmaps", resourceVersion=last_version) as events:
        assert next(events)["object"]["code"] == 410
    assert ns.sh("hello", "cat /files/file") == "kept\n"
    with Subscribers() as subscribers:
        ns.patch("triggers", "all", {"spec": {"subscriber": subscribers.at("all"),
                                              "delivery": {"backoffDelay": "PT0.1S"}}})
        until(lambda: set(subscribers.bodies("all")) >= before)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_every_earlier_format_opens(own_knap, fixture):
    knap, copy = (own_knap("--workers", "1", start=False) for _ in range(2))
    unpack(fixture, knap.folder)
    copy.cli("restore", "--data-dir", copy.data_dir, knap.folder / "backup")
    with Subscribers() as subscribers:
        for server in (knap, copy):
            stored.check(server.start(), subscribers)
            assert server.namespace("default").get("secrets", "secret")["metadata"]["labels"]
    pod = json.loads(min(knap.data_dir.glob("server/state/logs/[0-9]*")).open().readline())["pod"]
    assert "last-words" in knap.cli("logs", f"pod/{pod}").stdout

    knap.cli("backup", "--data-dir", knap.data_dir, knap.folder / "new")
    assert stored.fixture_path(knap.data_dir, knap.folder / "new") in FIXTURES, "run make.py"

    for log in knap.data_dir.glob("server/state/logs/[0-9]*"):
        set_json_version("format")(log)
    assert "newer knap" in knap.cli("logs", f"pod/{pod}", check=False).stderr


def set_database_version(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1000")


def set_json_version(key):
    def change(path):
        head, end, rest = path.read_bytes().partition(b"\n")
        path.write_bytes(json.dumps({**json.loads(head), key: 1000}).encode() + end + rest)
    return change


def garble(path):
    path.with_name(path.name + "-wal").unlink(missing_ok=True)
    path.write_bytes(b"?" * 100 + path.read_bytes()[100:])


@pytest.mark.parametrize("name, change, advice", [
    ("keeper/format", lambda path: path.write_text("1000\n"), "newer knap"),
    ("server/state/objects.db", set_database_version, "newer knap"),
    ("server/state/events.db", set_database_version, "newer knap"),
    ("server/state/credentials.json", set_json_version("version"), "newer knap"),
    ("server/images/catalog.json", set_json_version("version"), "newer knap"),
    ("server/state/objects.db", garble, "damaged"),
    ("server/state/objects.db", lambda path: path.write_bytes(b""), "damaged"),
])
def test_an_unusable_folder_is_refused_and_kept(own_knap, name, change, advice):
    knap = own_knap(start=False)
    unpack(FIXTURES[-1], knap.folder)
    change(knap.data_dir / name)
    before = contents(knap.data_dir / "server")
    backup = [knap.command()[0], "backup", "--data-dir", knap.data_dir, knap.folder / "new"]
    for command in (knap.command(), backup):
        result = knap.run(*command, check=False)
        assert result.returncode == 1 and advice in result.stderr
    assert contents(knap.data_dir / "server") == before
    assert not (knap.folder / "new").exists()


def test_a_damaged_event_log_is_reported_and_serving_goes_on(own_knap):
    knap = own_knap("--workers", "1", start=False)
    unpack(FIXTURES[-1], knap.folder)
    events = knap.data_dir / "server/state/events.db"
    garble(events)
    before = events.read_bytes()
    ns = knap.start().namespace("default")
    until(lambda: "events.db is damaged" in json.dumps(ns.get("brokers", "default")["status"]))
    ns.wait("ksvc", "asleep")
    knap.stop()
    assert events.read_bytes() == before


def test_pulled_images_are_copied_only_if_asked_for(own_knap):
    knap = own_knap(start=False)
    unpack(FIXTURES[-1], knap.folder)
    catalog = knap.data_dir / "server/images/catalog.json"
    catalog.write_text(catalog.read_text().replace('"import"', '"pull"'))
    for name, flags in (("some", []), ("all", ["--all-images"])):
        knap.cli("backup", "--data-dir", knap.data_dir, knap.folder / name, *flags)
        images = knap.folder / name / "server/images"
        assert any(images.glob("blobs/*")) == bool(flags)
        assert (stored.IMAGE in (images / "catalog.json").read_text()) == bool(flags)


def list_a_file_outside(path):
    manifest = json.loads(path.read_text())
    manifest["files"]["server/../../outside"] = manifest["files"]["server/state/objects.db"]
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("name, change, advice", [
    ("backup.json", set_json_version("format"), "newer knap"),
    ("backup.json", lambda path: path.unlink(), "unfinished"),
    ("backup.json", list_a_file_outside, "damaged"),
    ("server/state/events.db", garble, "fails its checksum"),
    ("server/state/credentials.json", lambda path: path.unlink(), "credentials.json"),
])
def test_an_unusable_backup_restores_nothing(own_knap, name, change, advice):
    knap = own_knap(start=False)
    unpack(FIXTURES[-1], knap.folder)
    change(knap.folder / "backup" / name)
    result = knap.cli("restore", "--data-dir", knap.folder / "new", knap.folder / "backup",
                      check=False)
    assert result.returncode != 0 and advice in result.stderr
    assert not list(knap.folder.glob("new/*"))


def test_only_another_restore_holds_up_a_restore(own_knap):
    knap = own_knap(start=False)
    unpack(FIXTURES[-1], knap.folder)
    new = knap.folder / "new"
    new.mkdir()
    command = "restore", "--data-dir", new, knap.folder / "backup"
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(new, os.O_RDONLY))
        fcntl.flock(folder, fcntl.LOCK_EX)  # as any user can
        with open(new / "restoring.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert "another knap restore" in knap.cli(*command, check=False).stderr
        knap.cli(*command)
    assert not (new / "restoring.lock").exists()


def test_a_backup_follows_no_link_out_of_the_folder(own_knap):
    knap = own_knap(start=False)
    unpack(FIXTURES[-1], knap.folder)
    key = knap.data_dir / "server/state/service-account.key"
    key.rename(knap.folder / "elsewhere")
    key.symlink_to(knap.folder / "elsewhere")
    result = knap.cli("backup", "--data-dir", knap.data_dir, knap.folder / "new", check=False)
    assert result.returncode == 1 and "service-account.key" in result.stderr
