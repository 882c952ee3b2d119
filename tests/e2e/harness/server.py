"""A running `knap serve`."""
import contextlib
import http.client
import itertools
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from . import images
from .api import Api, read_response
from .host import REPO, free_port, until
from .namespace import Namespace

BINARY = os.path.abspath(os.environ.get("KNAP", REPO / "build/knap"))
SANITIZED = os.path.exists(BINARY) and b"__asan_init" in Path(BINARY).read_bytes()
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

_namespace_numbers = itertools.count(1)


class Knap:
    """Keeps its folder and its ports from one start to the next."""

    def __init__(self, folder, *flags):
        self.folder, self.flags = Path(folder), flags
        self.data_dir = self.folder / "data"
        self.kubeconfig = self.data_dir / "kubeconfig"
        self.log_path = self.folder / "knap.log"
        self.port, self.internal_port, self.api_port = free_port(), free_port(), free_port()
        self.tls_port, self.metrics_port = free_port(), free_port()
        self.env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder)}
        self.process = self.api = None

    def command(self):
        return [BINARY, "serve", "--data-dir", self.data_dir,
                "--listen", f"127.0.0.1:{self.port}",
                "--listen-internal", f"127.0.0.1:{self.internal_port}",
                "--listen-tls", f"127.0.0.1:{self.tls_port}",
                "--metrics", f"127.0.0.1:{self.metrics_port}",
                "--api", f"127.0.0.1:{self.api_port}", *self.flags]

    def start(self):
        self.kubeconfig.unlink(missing_ok=True)
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(self.command(), stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, env=self.env, process_group=0)
        until(lambda: self.kubeconfig.exists() or self.process.poll() is not None, "knap to start")
        assert self.process.poll() is None, self.log()
        self.api = Api(self.kubeconfig)
        return self

    def stop(self, number=signal.SIGTERM):
        """Fails unless knap ends well, with nothing from the sanitizers."""
        process, self.process = self.process, None
        if not process:
            return
        process.send_signal(number)
        try:
            status = process.wait(90)
        finally:
            process.kill()
        assert status == (-number if number == signal.SIGKILL else 0), self.log()
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def restart(self, number=signal.SIGTERM):
        self.stop(number)
        return self.start()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def run(self, *args, input=None, check=True):
        result = subprocess.run(args, input=input, env=self.env, capture_output=True, text=True,
                                errors="replace", timeout=90)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert not check or result.returncode == 0, f"{args}: {result.stdout}{result.stderr}"
        return result

    def cli(self, *args, **kwargs):
        return self.run(BINARY, *args, **kwargs)

    def kubectl(self, *args, **kwargs):
        return self.run("kubectl", *args, **kwargs)

    def import_image(self, archive=None):
        """Imports the bytes of an archive; by default the test app's."""
        with tempfile.NamedTemporaryFile(suffix=".tar") as file:
            file.write(archive or images.app_archive())
            file.flush()
            self.cli("image", "import", file.name)

    def namespace(self, name=None):
        """The namespace of that name, or else a new one."""
        if name:
            return Namespace(self, name)
        ns = Namespace(self, f"test-{next(_namespace_numbers)}")
        ns.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name}})
        return ns

    def configure(self, name, data):
        """Merges `data` into the ConfigMap config-NAME."""
        self.namespace("knative-serving").patch("configmaps", f"config-{name}", {"data": data})

    def connect(self, internal=False, timeout=60):
        """An HTTP/1.1 connection to the gateway."""
        port = self.internal_port if internal else self.port
        return http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)

    def request(self, host, path="/", method="GET", body=None, headers=None, **where):
        with contextlib.closing(self.connect(**where)) as connection:
            connection.request(method, path, body, {"Host": host, **(headers or {})})
            return read_response(connection)
