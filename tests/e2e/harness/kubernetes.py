"""A real kube-apiserver with its etcd, to compare knap with. It runs no controllers."""
import base64
import contextlib
import secrets
import subprocess
import tempfile
from pathlib import Path

import yaml

from .api import Api
from .host import free_port, require, until


@contextlib.contextmanager
def running(log, *command):
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def make_certificate(folder, names="IP:127.0.0.1"):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=kube-apiserver",
                    "-addext", f"subjectAltName={names}", "-keyout", folder / "key",
                    "-out", folder / "certificate"], check=True, capture_output=True)
    return base64.b64encode((folder / "certificate").read_bytes()).decode()


def is_ready(api):
    try:
        return api.raw("GET", "/readyz").status == 200
    except OSError:
        return False


@contextlib.contextmanager
def kube_apiserver():
    """Yields its Api."""
    require("etcd", "kube-apiserver")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="knap-kube-")))
        log = stack.enter_context((folder / "log").open("w"))
        port, token = free_port(), secrets.token_hex()
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        (folder / "kubeconfig").write_text(yaml.safe_dump({
            "clusters": [{"cluster": {"server": f"https://127.0.0.1:{port}",
                                      "certificate-authority-data": make_certificate(folder)}}],
            "users": [{"user": {"token": token}}]}))
        etcd = stack.enter_context(running(
            log, "etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync",
            f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}"))
        server = stack.enter_context(running(
            log, "kube-apiserver", f"--etcd-servers={clients}", f"--secure-port={port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={folder}/certificate", f"--tls-private-key-file={folder}/key",
            f"--token-auth-file={folder}/tokens", "--service-account-issuer=test",
            f"--service-account-key-file={folder}/certificate",
            f"--service-account-signing-key-file={folder}/key",
            "--enable-priority-and-fairness=false"))
        api = Api(folder / "kubeconfig")

        def ended():
            return etcd.poll() is not None or server.poll() is not None

        until(lambda: ended() or is_ready(api), "kube-apiserver to start", timeout=180)
        assert not ended(), (folder / "log").read_text()[-4000:]
        yield api
