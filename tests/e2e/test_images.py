"""Images from real registries and real archives, as running containers see them."""
import contextlib
import gzip
import io
import json
import os
import queue
import shutil
import socket
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest

from harness import images
from harness.host import until
from harness.images import app_layer, digest, tar
from harness.namespace import condition, service
from harness.registry import PASSWORD, REFRESH_TOKEN, USER, Registry
from harness.server import BINARY, Knap
from harness.workloads import app, deployment


@pytest.fixture(scope="module")
def registry():
    with Registry() as running:
        yield running


def push(registry, name, greeting, *more_layers, **how):
    """The test app, which then says "Hello GREETING!"."""
    return registry.push(name, [app_layer(), *more_layers], Entrypoint=["/app"],
                         Env=[f"TARGET={greeting}", "PATH=/bin"], **how)


def new_layer():
    """One that knap cannot have yet."""
    return tar({"noise": os.urandom(200_000)})


def greeting(ns, name, image, **fields):
    ns.deploy(name, container={"image": image}, **fields)
    return ns.request(name).text.split()[1].rstrip("!")


def await_message(ns, name, part, status=None):
    def check():
        ready = condition(ns.get("revisions", f"{name}-00001"))
        assert part in ready.get("message", "") and status in (None, ready["status"]), ready
        return ready["message"]
    return until(check, f"{name} to say {part!r}")


def start_pod(ns, name, image, policy):
    ns.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "containers": [{"name": "app", "image": image, "imagePullPolicy": policy}]}})


def await_state(ns, pod, state, part=""):
    def check():
        statuses = ns.get("pods", pod).get("status", {}).get("containerStatuses")
        assert statuses and state in statuses[0]["state"], statuses
        assert part in statuses[0]["state"][state].get("message", ""), statuses
        return statuses[0]
    return until(check, f"pod {pod} to be {state} {part}")


def listed(knap):
    items = json.loads(knap.cli("image", "list", "-o", "json").stdout)["items"]
    return {item["name"]: item for item in items}


def copies_of(knap, layer):
    return [path for depth in ("*", "*/*", "*/*/*")
            for path in knap.data_dir.glob(f"{depth}/*{digest(layer)[7:]}")]


def test_layers_as_a_container_sees_them(ns, registry):
    lower = tar({"data/gone": b"x", "data/kept": b"old", "hidden/old": b"x", "tree/a/b": b"x"})
    upper = tar({
        "data/.wh.gone": b"", ".wh.tree": b"", "hidden/.wh..wh..opq": b"", "hidden/new": b"x",
        "data/kept": (b"new", {"uid": 1000, "gid": 2000, "mode": 0o4750}),
        "data/twin": (b"", {"type": tarfile.LNKTYPE, "linkname": "data/kept"}),
        "data/grüß": b"x",
    })
    push(registry, "layers:1", "layers", (lower, "+gzip"), (upper, "+zstd"), WorkingDir="/data")
    assert greeting(ns, "app", f"{registry.host}/layers:1") == "layers"
    seen = ns.sh("app", "echo * /hidden/* /tre*; stat -c '%u:%g %a %h' kept; cat twin")
    assert seen == "grüß kept twin /hidden/new /tre*\n1000:2000 4750 2\nnew"


def test_a_revision_keeps_its_digest_while_the_tag_moves(ns, registry):
    image = f"{registry.host}/moving:latest"
    first = push(registry, "moving:latest", "one")
    assert greeting(ns, "app", image) == "one"
    status = ns.get("revisions", "app-00001")["status"]["containerStatuses"][0]
    assert status["imageDigest"] == f"{registry.host}/moving@{first['digest']}"

    push(registry, "moving:latest", "two")
    assert greeting(ns, "other", image) == "two"
    old = {pod["metadata"]["name"] for pod in ns.pods("app")}
    for name in old:
        ns.delete("pods", name)
    response = until(lambda: (r := ns.request("app")).headers["X-Pod"] not in old and r)
    assert "one" in response.text


def test_an_index_gives_this_machines_image(ns, registry):
    foreign = push(registry, "multi:a", "foreign", architecture="mips64le")
    index = registry.push_index("multi:both", [foreign, push(registry, "multi:b", "native")])
    registry.push_index("multi:none", [foreign])
    assert greeting(ns, "app", f"{registry.host}/multi:both") == "native"
    assert f"{registry.host}/multi@{index['digest']}" in listed(ns.knap)
    start_pod(ns, "none", f"{registry.host}/multi:none", "Always")
    await_state(ns, "none", "waiting", "built for linux/mips64le")


def test_dockers_own_formats(ns, registry):
    registry.push_index("oci:1", [push(registry, "oci:a", "docker")])
    skopeo("--all", "--format=v2s2", f"docker://{registry.host}/oci:1",
           f"docker://{registry.host}/docker:1")
    assert greeting(ns, "app", f"{registry.host}/docker:1") == "docker"


def test_a_missing_image_is_final(ns, registry):
    ns.create(service("app", container={"image": f"{registry.host}/absent:1"}))
    assert "knap image import" in await_message(ns, "app", "does not have it", "False")


def test_content_with_the_wrong_digest_is_refused(ns, registry):
    layer = new_layer()
    manifest = push(registry, "damaged:1", "damaged", layer)["digest"]
    registry.blob_file(digest(layer)).write_bytes(layer[:-1] + b"x")
    start_pod(ns, "layer", f"{registry.host}/damaged:1", "Always")
    await_state(ns, "layer", "waiting", f"{digest(layer)} is damaged")
    assert not copies_of(ns.knap, layer)

    registry.blob_file(manifest).write_bytes(registry.blob_file(manifest).read_bytes() + b" ")
    start_pod(ns, "manifest", f"{registry.host}/damaged@{manifest}", "IfNotPresent")
    await_state(ns, "manifest", "waiting", "manifest with the wrong digest")
    assert not any("damaged" in name for name in listed(ns.knap))


def test_pull_policy(ns, registry):
    image = f"{registry.host}/policy:1"
    first = push(registry, "policy:1", "one")["digest"]
    start_pod(ns, "never", image, "Never")
    await_state(ns, "never", "waiting", "Never")

    def digest_with(name, policy):
        start_pod(ns, name, image, policy)
        return await_state(ns, name, "running")["imageID"].split("@")[1]
    assert digest_with("absent", "IfNotPresent") == first
    second = push(registry, "policy:1", "two")["digest"]
    assert digest_with("present", "IfNotPresent") == first
    assert digest_with("always", "Always") == second
    assert digest_with("local", "Never") == second


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_pull_secrets(ns, auth):
    with Registry(auth) as private:
        image = f"{private.host}/team/app:1"
        push(private, "team/app:1", auth, new_layer())
        ns.create(private.secret("wrong", username=USER, password="guess"))
        ns.create(private.secret("right", username=USER, password=PASSWORD))
        ns.create(service("none", container={"image": image}))
        ns.create(service("bad", container={"image": image}, imagePullSecrets=[{"name": "wrong"}]))
        await_message(ns, "none", "imagePullSecrets", "False")
        assert "guess" not in await_message(ns, "bad", 'the Secret "wrong"', "False")
        secrets = [{"name": "wrong"}, {"name": "right"}]
        assert greeting(ns, "app", image, imagePullSecrets=secrets) == auth
        if auth == "token":
            push(private, "public/app:1", "anyone")
            assert greeting(ns, "public", f"{private.host}/public/app:1") == "anyone"
            ns.create(private.secret("oauth", identitytoken=REFRESH_TOKEN))
            assert greeting(ns, "oauth", image, imagePullSecrets=[{"name": "oauth"}]) == auth


def test_redirects_carry_no_credentials_and_cut_transfers_resume(ns):
    def cut(request, data):
        request.answer(200, data[:1000], {"Content-Length": len(data)})

    def challenge(request, data):
        realm = f"http://{request.headers['Host']}/token/{digest(data)[7:]}/data"
        request.answer(401, b"", {"WWW-Authenticate": f'Bearer realm="{realm}"'})

    with Registry("basic", redirect=True) as private:
        shared, guarded = new_layer(), new_layer()
        ns.create(private.secret("login"))
        private.storage_faults = {digest(shared): cut, digest(guarded): challenge}
        for name, layer in (("a", shared), ("b", shared), ("c", guarded)):
            push(private, f"{name}:1", name, layer)
        for name in "abc":
            ns.create(service(name, container={"image": f"{private.host}/{name}:1"},
                              imagePullSecrets=[{"name": "login"}]))
        for name in "ab":
            ns.wait("ksvc", name)
        until(lambda: "redirects to a server that answers 401" in json.dumps(ns.pods("c"))
              or condition(ns.get("ksvc", "c")).get("status") == "True")
        ranges = [headers["Range"] for blob, headers in private.storage_requests
                  if blob == digest(shared)]
        assert ranges == [None, "bytes=1000-"]
        assert not private.storage_faults
        assert not any(headers["Authorization"] for _, headers in private.storage_requests)


@contextlib.contextmanager
def address_beyond_loopback():
    address = "192.0.2.10"
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    try:
        yield address
    finally:
        subprocess.run(["ip", "address", "del", f"{address}/32", "dev", "lo"], check=True)


def test_other_registries_need_tls_or_a_listing(own_knap):
    knap = own_knap()
    ns = knap.namespace("default")
    with address_beyond_loopback() as address, Registry(tls=True, address=address) as secure, \
            Registry(address=address) as plain:
        for name, each, advice in (("tls", secure, "registry-ca"),
                                   ("plain", plain, "insecure-registries")):
            push(each, "app:1", name)
            ns.create(service(name, container={"image": f"{each.host}/app:1"}))
            await_message(ns, name, advice, "Unknown")
        assert "knap/" not in plain.log()
        knap.configure("deployment", {"insecure-registries": plain.host,
                                      "registry-ca": secure.identity.certificate_file.read_text()})
        for name in ("tls", "plain"):
            ns.wait("ksvc", name)
            assert name in ns.request(name).text


def test_an_outage_passes_with_no_edit(ns):
    with Registry() as flaky:
        push(flaky, "app:1", "back")
        flaky.stop()
        ns.create(service("app", container={"image": f"{flaky.host}/app:1"}))
        await_message(ns, "app", f"cannot reach {flaky.host}", "Unknown")
        flaky.start()
        ns.wait("ksvc", "app")
    assert "back" in ns.request("app").text


def test_a_stuck_pull_holds_up_neither_other_images_nor_shutdown(own_knap):
    knap, arrived, release = own_knap(), queue.Queue(), threading.Event()

    def hold(request, data):
        request.answer(200, data[:1000], {"Content-Length": len(data)})
        arrived.put(True)
        release.wait(120)

    with Registry(redirect=True) as slow:
        slow.callback(release.set)
        layer, ns = new_layer(), knap.namespace("default")
        slow.storage_faults[digest(layer)] = hold
        push(slow, "big:1", "big", layer)
        push(slow, "small:1", "small")
        ns.create(service("big", container={"image": f"{slow.host}/big:1"}))
        arrived.get(timeout=60)
        assert greeting(ns, "small", f"{slow.host}/small:1") == "small"
        knap.stop()
        assert [blob for blob, _ in slow.storage_requests].count(digest(layer)) == 1
        knap.start()
        ns.wait("ksvc", "big")

    with socket.create_server(("127.0.0.1", 0)) as silent:
        knap.configure("deployment", {"digest-resolution-timeout": "200ms"})
        ns.create(service("silent", container={"image": "%s:%d/app:1" % silent.getsockname()}))
        await_message(ns, "silent", "timed out after 200ms", "Unknown")


def test_a_faulty_registry_is_named_and_leaves_nothing(ns):
    faults = {
        "cut": (lambda request, data: request.answer(200, data[:9], {"Content-Length": len(data)}),
                "lost the connection"),
        "short": (lambda request, data: request.answer(200, data[:-1]), "is damaged"),
        "long": (lambda request, data: request.answer(200, data + b"x"), "sent more than"),
    }
    layers, mended = {name: new_layer() for name in faults}, threading.Event()

    with Registry(redirect=True) as faulty:
        def keep_failing(name):
            def answer(request, data):
                if not mended.is_set():
                    keep_failing(name)
                faults[name][0](request, data)
            faulty.storage_faults[digest(layers[name])] = answer

        for name, layer in layers.items():
            keep_failing(name)
            push(faulty, f"{name}:1", name, layer)
            start_pod(ns, name, f"{faulty.host}/{name}:1", "IfNotPresent")
        for name, layer in layers.items():
            await_state(ns, name, "waiting", faults[name][1])
            assert not copies_of(ns.knap, layer)
        mended.set()
        faulty.storage_faults.clear()
        for name in layers:
            await_state(ns, name, "running")


@pytest.mark.long
def test_a_stalled_transfer_shows_and_is_resumed(ns):
    """The long run waits until knap gives the connection up. The short one closes it."""
    release = threading.Event()

    def stall(request, data):
        request.answer(200, data[:1000], {"Content-Length": len(data)})
        release.wait(300)

    with Registry(redirect=True) as slow:
        slow.callback(release.set)
        layer = new_layer()
        slow.storage_faults[digest(layer)] = stall
        push(slow, "app:1", "late", layer)
        start_pod(ns, "app", f"{slow.host}/app:1", "IfNotPresent")
        await_state(ns, "app", "waiting", "Pulling the image: 1 of 2 layers")
        if not os.environ.get("KNAP_LONG"):
            release.set()
        until(lambda: ns.get("pods", "app")["status"]["phase"] == "Running", timeout=120)
        assert [headers["Range"] for blob, headers in slow.storage_requests
                if blob == digest(layer)] == [None, "bytes=1000-"]


def test_a_layer_cannot_fill_the_disk(registry):
    push(registry, "bomb:1", "bomb", (tar({"zeros": bytes(80 << 20)}), "+zstd"))
    push(registry, "crumbs:1", "crumbs", (tar({f"{n}": b"x" for n in range(2000)}), "+zstd"))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", folder], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder])
        knap = Knap(folder).start()
        stack.callback(knap.stop)
        ns = knap.namespace("default")
        for name in ("bomb", "crumbs"):
            start_pod(ns, name, f"{registry.host}/{name}:1", "IfNotPresent")
            await_state(ns, name, "waiting", "more than the disk can spare")
            ns.delete("pods", name)
            until(lambda: not ns.list("pods") and not os.listdir(knap.data_dir / "keeper/trash"))
            ballast = max(shutil.disk_usage(folder).free - (6 << 20), 0)
            Path(folder, name).write_bytes(bytes(ballast))


def test_unused_images_that_were_pulled_are_collected(own_knap, registry):
    knap = own_knap()
    ns, layer = knap.namespace("default"), new_layer()
    for name in ("asleep", "stopped", "gone"):
        push(registry, f"{name}:1", name, *[layer] * (name == "gone"))
        start_pod(ns, name, f"{registry.host}/{name}:1", "IfNotPresent")
        await_state(ns, name, "running")
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("asleep", scaling={"initial-scale": 0},
              container={"image": f"{registry.host}/asleep:1"})
    ns.create(deployment("stopped", app(image=f"{registry.host}/stopped:1"), replicas=0))
    before = set(listed(knap))
    for name in ("asleep", "stopped", "gone"):
        ns.delete("pods", name)
    until(lambda: not ns.list("pods"))
    assert len(copies_of(knap, layer)) == 2

    knap.kubectl("annotate", "node", "knap", "knap.dev/unused-image-retention=400ms")
    until(lambda: not copies_of(knap, layer), "the blob and the unpacked layer to go")
    assert before - set(listed(knap)) == {f"{registry.host}/gone:1"}
    assert images.APP in before
    assert f"removed the image {registry.host}/gone:1" in knap.log()

    whole, damaged = new_layer(), new_layer()
    push(registry, "unfinished:1", "unfinished", whole, damaged)
    registry.blob_file(digest(damaged)).write_bytes(damaged[:-1] + b"x")
    start_pod(ns, "unfinished", f"{registry.host}/unfinished:1", "IfNotPresent")
    await_state(ns, "unfinished", "waiting", "is damaged")
    ns.delete("pods", "unfinished")
    until(lambda: not copies_of(knap, whole), "the finished blob to go")


def skopeo(*args):
    subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", "--src-tls-verify=false",
                    "--dest-tls-verify=false", *args], check=True)


def test_archives_that_skopeo_makes(ns, registry, tmp_path):
    push(registry, "saved:1", "saved", (new_layer(), "+gzip"))
    source = f"docker://{registry.host}/saved:1"
    skopeo(source, f"docker-archive:{tmp_path}/docker.tar:{ns.name}.example/docker:1")
    skopeo(source, f"oci-archive:{tmp_path}/oci.tar:latest")
    packed = tmp_path / "docker.tar.gz"
    packed.write_bytes(gzip.compress((tmp_path / "docker.tar").read_bytes(), 1))

    assert f"{ns.name}.example/docker:1 imported" in ns.cli("image", "import", packed).stdout
    assert "--name" in ns.cli("image", "import", tmp_path / "oci.tar", check=False).stderr
    ns.knap.run("sh", "-c", 'cat "$1" | "$0" image import - --name "$2"', BINARY,
                tmp_path / "oci.tar", f"{ns.name}.example/oci:1")
    for name in ("docker", "oci"):
        assert greeting(ns, name, f"{ns.name}.example/{name}:1") == "saved"


def members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return {member.name: opened.extractfile(member).read() for member in opened}


def test_the_layout_of_current_docker(ns):
    """It has both tables of contents, a bare tag in OCI's annotation, and an index of which only
    this machine's part is in the archive."""
    files = members(images.app_archive(Env=["TARGET=current"]))
    native = json.loads(files["index.json"])["manifests"][0]
    native["platform"] = {"os": "linux", "architecture": images.ARCHITECTURE}
    absent = {**native, "digest": digest(b""), "platform": {"os": "unknown", "architecture": "x"}}
    index = json.dumps({"schemaVersion": 2, "manifests": [absent, native]}).encode()
    names = [f"{ns.name}.example/app:{tag}" for tag in ("1", "2")]
    entries = [{"mediaType": images.MEDIA + "index.v1+json", "digest": digest(index),
                "size": len(index), "annotations": {"io.containerd.image.name": name,
                                                    "org.opencontainers.image.ref.name": name[-1]}}
               for name in names]
    ns.knap.import_image(tar({**files, f"blobs/sha256/{digest(index)[7:]}": index,
                              "index.json": json.dumps({"manifests": entries}).encode(),
                              "manifest.json": b"[{}]"}))
    assert [listed(ns.knap)[name]["digest"] for name in names] == [digest(index)] * 2
    assert greeting(ns, "app", f"{ns.name}.example/app@{digest(index)}") == "current"


def test_bad_archives(ns, tmp_path):
    layer = new_layer()
    good = images.oci_archive(f"{ns.name}.example/bad:1", [layer])
    path = f"blobs/sha256/{digest(layer)[7:]}"
    for data, message in (
            (b"", "empty"),
            (b"not an archive" * 2_000_000, "not a tar archive"),
            (good[:100_000], "cut short"),
            (tar({"etc/passwd": b"root"}), "docker save"),
            (tar({**members(good), path: layer[:-1] + b"x"}), "is damaged"),
            (tar({**members(good), path: "/etc/passwd"}), "is missing")):
        (tmp_path / "bad.tar").write_bytes(data)
        result = ns.cli("image", "import", tmp_path / "bad.tar", check=False)
        assert result.returncode == 1 and message in result.stderr
    assert not any(ns.name + "." in name for name in listed(ns.knap))


def test_an_upload_that_is_abandoned_leaves_nothing(ns):
    archive = images.oci_archive(f"{ns.name}.example/left:1", [new_layer()])

    def drafts():
        return os.listdir(ns.knap.data_dir / "server/images/tmp")
    with ns.knap.api.send("POST", "/knap/v1/images", archive,
                          {"Content-Length": str(len(archive) + 1)}):
        until(drafts)
    until(lambda: not drafts())
    assert f"{ns.name}.example/left:1" not in listed(ns.knap)


def test_an_image_in_use_is_not_removed(ns):
    name, layer = f"{ns.name}.example/app:1", new_layer()
    ns.knap.import_image(images.app_archive(name, [layer]))
    row = next(line for line in ns.cli("image", "list").stdout.splitlines() if name in line)
    assert row.split()[1::3] == [listed(ns.knap)[name]["digest"][:19], "import"]
    ns.deploy("app", container={"image": name})
    assert f"Revision {ns.name}/app-00001" in ns.cli("image", "rm", name, check=False).stderr

    ns.delete("ksvc", "app")
    until(lambda: not ns.pods("app") and not ns.list("revisions"))
    assert len(copies_of(ns.knap, layer)) == 2
    assert f"{name} removed" in ns.cli("image", "rm", name).stdout
    until(lambda: not copies_of(ns.knap, layer), "the blob and the unpacked layer to go")
    assert "there is no image" in ns.cli("image", "rm", name, check=False).stderr
    ns.deploy("shares-a-layer")
