"""A running `knap serve`."""
import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from . import images
from .api import Api
from .client import BINARY, SANITIZER_REPORT, Client
from .host import free_port, until


class Knap(Client):
    """Keeps its folder and its ports from one start to the next."""

    def __init__(self, folder, *flags):
        self.data_dir, self.flags = Path(folder, "data"), flags
        super().__init__(folder, self.data_dir / "kubeconfig")
        self.log_path = self.folder / "knap.log"
        self.port, self.internal_port, self.api_port = free_port(), free_port(), free_port()
        self.tls_port, self.metrics_port = free_port(), free_port()
        self.binary, self.stdin = BINARY, subprocess.DEVNULL
        self.process, self.killed = None, False

    def command(self):
        return [self.binary, "serve", "--data-dir", self.data_dir,
                "--listen", f"127.0.0.1:{self.port}",
                "--listen-internal", f"127.0.0.1:{self.internal_port}",
                "--listen-tls", f"127.0.0.1:{self.tls_port}",
                "--metrics", f"127.0.0.1:{self.metrics_port}",
                "--api", f"127.0.0.1:{self.api_port}", *self.flags]

    def spawn(self):
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(self.command(), stdin=self.stdin, stdout=log,
                                            stderr=log, env=self.env, process_group=0)

    def start(self):
        self.kubeconfig.unlink(missing_ok=True)
        self.spawn()
        until(lambda: self.kubeconfig.exists() or self.process.poll() is not None, "knap to start")
        assert self.process.poll() is None, self.log()
        self.api = Api(self.kubeconfig)
        return self

    def stop(self, number=signal.SIGTERM):
        """Fails unless knap ends well, with nothing from the sanitizers."""
        process, self.process = self.process, None
        if not process:
            if self.killed:
                self.dismiss_keeper()
            return
        self.killed = number == signal.SIGKILL
        process.send_signal(number)
        try:
            status = process.wait(90)
        finally:
            process.kill()
        assert status == (-number if number == signal.SIGKILL else 0), self.log()
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def keeper(self):
        """The pid of the live keeper, or None. It is the process that works in its folder and is
        the first of its session."""
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if ((entry / "comm").read_text() == "knap-keeper\n" and
                        os.getsid(int(entry.name)) == int(entry.name) and
                        os.path.samefile(entry / "cwd", self.data_dir / "keeper")):
                    return int(entry.name)
        return None

    def dismiss_keeper(self):
        """Ends one that a killed server has left."""
        if pid := self.keeper():
            os.kill(pid, signal.SIGTERM)
            until(lambda: not self.keeper(), "the keeper to end")

    def upgrade(self):
        """Sends HUP, and waits for the next server."""
        before = self.log().count("ready: Services answer")
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.log().count("ready: Services answer") > before or
              self.process.poll() is not None, "the upgrade")
        assert self.process.poll() is None, self.log()

    def restart(self, number=signal.SIGTERM):
        self.stop(number)
        return self.start()

    def pid(self):
        return self.process.pid

    def log(self):
        return self.log_path.read_text(errors="replace")

    def import_image(self, archive=None):
        """Imports the bytes of an archive; by default the test app's."""
        with tempfile.NamedTemporaryFile(suffix=".tar") as file:
            file.write(archive or images.app_archive())
            file.flush()
            self.cli("image", "import", file.name)


class Replica(Knap):
    """`knap serve --kubernetes` outside a pod, for the cluster of a kubeconfig. It needs the CRDs,
    and no install's webhooks or replicas beside it."""

    def __init__(self, folder, kubeconfig, *flags):
        self.health_port, self.webhook_port, self.peers_port = free_port(), free_port(), free_port()
        super().__init__(folder, "--kubernetes", "--health", f"127.0.0.1:{self.health_port}",
                         "--webhook", f"127.0.0.1:{self.webhook_port}",
                         "--peers", f"127.0.0.1:{self.peers_port}", *flags)
        self.kubeconfig, self.env["KUBECONFIG"] = kubeconfig, str(kubeconfig)
        self.env["POD_NAME"] = f"knap-{self.port}"

    def is_ready(self):
        try:
            return self.request("knap", "/readyz", at=("127.0.0.1", self.health_port)).status == 200
        except OSError:
            return False

    def start(self):
        self.spawn()
        until(lambda: self.is_ready() or self.process.poll() is not None, "knap to be ready")
        assert self.process.poll() is None, self.log()
        self.api = Api(self.kubeconfig)
        return self
