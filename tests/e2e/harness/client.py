"""What a user has in either mode: the API, the command line, and the gateway."""
import contextlib
import http.client
import itertools
import os
import re
import subprocess
from pathlib import Path

from .api import read_response
from .host import REPO
from .namespace import Namespace

BINARY = os.path.abspath(os.environ.get("KNAP", REPO / "build/knap"))
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

_namespace_numbers = itertools.count(1)


class Client:
    """A subclass sets `api`, and `port` and `internal_port` if it has a gateway."""
    address = internal_address = "127.0.0.1"
    caller = "127.0.0.1"  # where the gateway sees requests come from
    standalone = True

    def __init__(self, folder, kubeconfig):
        self.folder, self.kubeconfig, self.api = Path(folder), kubeconfig, None
        self.env = {**os.environ, "KUBECONFIG": str(kubeconfig), "HOME": str(folder)}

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

    def new_namespace_name(self):
        return f"test-{next(_namespace_numbers)}"

    def namespace(self, name=None):
        """The namespace of that name, or else a new one."""
        if name:
            return Namespace(self, name)
        ns = Namespace(self, self.new_namespace_name())
        ns.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name}})
        return ns

    def discard(self, ns):
        ns.delete("namespaces", ns.name)

    def configure(self, name, data):
        """Merges `data` into the ConfigMap config-NAME."""
        self.namespace("knative-serving").patch("configmaps", f"config-{name}", {"data": data})

    def gateway(self, internal=False):
        if internal:
            return self.internal_address, self.internal_port
        return self.address, self.port

    def connect(self, internal=False, timeout=60, at=None):
        """An HTTP/1.1 connection to the gateway, or to the address and port `at`."""
        return http.client.HTTPConnection(*at or self.gateway(internal), timeout=timeout)

    def request(self, host, path="/", method="GET", body=None, headers=None, **where):
        with contextlib.closing(self.connect(**where)) as connection:
            connection.request(method, path, body, {"Host": host, **(headers or {})})
            return read_response(connection)
