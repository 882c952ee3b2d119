"""OCI images, built in memory."""
import functools
import hashlib
import io
import json
import platform
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .host import REPO

APP = "knap.local/app:latest"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MEDIA = "application/vnd.oci.image."


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def tar(entries):
    """Maps paths to bytes (a file), a str (a link to it), None (a folder), or a pair of one of
    those and a dict of TarInfo attributes."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for path, entry in entries.items():
            content, attributes = entry if isinstance(entry, tuple) else (entry, {})
            info = tarfile.TarInfo(path)
            info.mode = 0o755
            if content is None:
                info.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
            else:
                info.size = len(content)
            for name, value in attributes.items():
                setattr(info, name, value)
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return out.getvalue()


def oci_archive(name, layers, **config):
    """The bytes of an OCI archive. `layers` are plain tars; `config` is Entrypoint, User etc."""
    blobs = {}

    def add(data, media):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        blobs["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": MEDIA + media, "digest": digest(data), "size": len(data)}

    manifest = add({
        "schemaVersion": 2,
        "mediaType": MEDIA + "manifest.v1+json",
        "config": add({"architecture": ARCHITECTURE, "os": "linux", "config": config,
                       "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))}},
                      "config.v1+json"),
        "layers": [add(layer, "layer.v1.tar") for layer in layers],
    }, "manifest.v1+json")
    manifest["annotations"] = {"org.opencontainers.image.ref.name": name}
    return tar({"oci-layout": b'{"imageLayoutVersion":"1.0.0"}',
                "index.json": json.dumps({"schemaVersion": 2, "manifests": [manifest]}).encode(),
                **blobs})


@functools.cache
def app_layer():
    """/app, which tests/e2e/app/app.c describes, and BusyBox with all its commands in /bin."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-D_GNU_SOURCE", "-static", "-s", "-pthread", "-o", f"{folder}/app",
                        REPO / "tests/e2e/app/app.c"], check=True)
        app = Path(folder, "app").read_bytes()
    commands = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return tar({
        "app": app,
        "bin": None,
        **{f"bin/{command}": "busybox" for command in commands},
        "bin/busybox": Path("/bin/busybox").read_bytes(),
        "etc": None,
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:1000:2000::/home/app:/bin/sh\n",
        "etc/group": b"root:x:0:\napp:x:2000:\n",
        "tmp": (None, {"mode": 0o1777}),
    })


def app_archive(name=APP, more_layers=(), **config):
    return oci_archive(name, [app_layer(), *more_layers], **{"Entrypoint": ["/app"], **config})
