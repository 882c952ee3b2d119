"""A pull from a registry on this machine, beside `skopeo copy` and `umoci unpack`."""
import io
import itertools
import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Iterator

from harness.host import until
from harness.images import app_layer
from harness.namespace import Namespace
from harness.registry import Registry
from result import Result
from rig import running_knap

ROUNDS = 2  # removing the files takes longer than either side
LAYERS_MB = [75, 150, 250, 25]
LARGEST_FILE_MB = 20
SOURCES = ["/usr/include", "/usr/bin", "/usr/lib", "/usr/share"]


def machine_files() -> Iterator[str]:
    for source in SOURCES:
        for folder, folders, names in os.walk(source):
            folders.sort()
            yield from (f"{folder}/{name}" for name in sorted(names))


def layer_of(files: Iterator[str], size_mb: int) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for path in itertools.takewhile(lambda _: out.tell() < size_mb * 1e6, files):
            if os.lstat(path).st_size < LARGEST_FILE_MB * 1e6:
                archive.add(path)
    assert out.tell() >= size_mb * 1e6, "this machine has too few files"
    return out.getvalue()


def time_knap(ns: Namespace, image: str) -> float:
    """Until a container of the image runs, with all of it synced."""
    with ns.watch("pods") as events:
        start = time.perf_counter()
        ns.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "large"},
                   "spec": {"containers": [{"name": "app", "image": image}]}})
        next(e for e in events if e["object"].get("status", {}).get("phase") == "Running")
        elapsed = time.perf_counter() - start
    ns.delete("pods", "large")
    until(lambda: not ns.list("pods"))
    ns.cli("image", "rm", image)
    keeper = ns.knap.data_dir / "keeper"
    until(lambda: not os.listdir(keeper / "layers") and not os.listdir(keeper / "trash"))
    return elapsed


def time_peers(folder: Path, image: str) -> float:
    folder.mkdir()
    start = time.perf_counter()
    subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", "--src-tls-verify=false",
                    f"docker://{image}", "oci:image:1"], cwd=folder, check=True)
    subprocess.run(["umoci", "unpack", "--image", "image:1", "bundle"], cwd=folder, check=True)
    elapsed = time.perf_counter() - start
    shutil.rmtree(folder)
    return elapsed


def measure(folder: Path) -> Result:
    samples: dict[str, list[float]] = {"knap": [], "skopeo and umoci": []}
    with Registry() as registry, running_knap(folder) as ns:
        files, image = machine_files(), f"{registry.host}/large:1"
        registry.push("large:1", [*((layer_of(files, size), "+gzip") for size in LAYERS_MB),
                                  app_layer()], Entrypoint=["/app"])
        for _ in range(ROUNDS):
            os.sync()
            samples["knap"].append(time_knap(ns, image))
            os.sync()
            samples["skopeo and umoci"].append(time_peers(folder / "peers", image))
    return Result(f"Pull and unpack of a {sum(LAYERS_MB)} MB image", "s", samples, 1)
