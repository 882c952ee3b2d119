"""An image that serves gRPC or WebSocket, which tests/e2e/app/streams.py describes, and clients.

    install(knap)
    ns.deploy("name", container=GRPC)
"""
import functools
import json
import subprocess
from pathlib import Path

import grpc
import websockets

from . import images
from .host import REPO

IMAGE = "knap.local/streams:latest"
GRPC = {"image": IMAGE, "args": ["grpc"], "ports": [{"name": "h2c", "containerPort": 8080}]}
WEBSOCKET = {"image": IMAGE, "args": ["websocket"]}

PYTHON = "/usr/bin/python3"
SCRIPT = REPO / "tests/e2e/app/streams.py"
LIST_MODULES = """
import encodings.idna, grpc._server, grpc._utilities, json, runpy, sys
runpy.run_path(sys.argv[1])
print(json.dumps([(m.__file__, getattr(m, "__cached__", None))
                  for m in list(sys.modules.values()) if getattr(m, "__file__", None)]))
"""


@functools.cache
def archive():
    """Holds this machine's Python, with only the files that the app loads."""
    modules = json.loads(subprocess.check_output([PYTHON, "-I", "-c", LIST_MODULES, SCRIPT]))
    files = {"/streams.py": SCRIPT}
    binaries = [PYTHON]
    for source, compiled in modules:
        if source.endswith(".so"):
            binaries.append(source)
        elif compiled and Path(compiled).exists():
            files[source + "c"] = compiled  # without its source, so that nothing is compiled anew
        else:
            files[source] = source
    needed = subprocess.check_output(["ldd", *binaries], text=True).split()
    files.update({path: path for path in binaries + needed if path[0] == "/" and path[-1] != ":"})
    layer = images.tar({name[1:]: Path(path).read_bytes() for name, path in files.items()})
    return images.oci_archive(IMAGE, [layer], Entrypoint=[PYTHON, "-I", "/streams.py"])


@functools.cache
def install(knap):
    knap.import_image(archive())


def grpc_channel(knap, authority, internal=False):
    return grpc.insecure_channel(
        "ipv4:%s:%d" % knap.gateway(internal),
        [("grpc.default_authority", authority), ("grpc.max_receive_message_length", -1)])


def websocket(knap, host, path="/"):
    return websockets.connect(f"ws://{host}{path}", host=knap.address, port=knap.port,
                              max_size=None, ping_interval=None, compression=None, open_timeout=60)
