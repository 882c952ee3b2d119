"""Volumes of every kind."""
import base64
import json

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from harness.host import until
from harness.namespace import condition
from harness.workloads import container_status, core, pod, run, script, secret, waiting


def mounts(*names, **more):
    return {"volumeMounts": [{"name": name, "mountPath": f"/{name}", **more} for name in names]}


def claim(name, **spec):
    return core("PersistentVolumeClaim", name, spec={
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec})


def unpadded(text):
    return base64.urlsafe_b64decode(text + "==")


def test_secrets_and_config_maps_are_read_only_files_that_follow_edits(ns):
    ns.create(secret("s", key="old", other="x"))
    ns.create(core("ConfigMap", "c", data={"a": "1"}, binaryData={"b": "AP8="}))
    items = [{"key": "key", "path": "in/here", "mode": 0o400}]
    ns.deploy("web", container=mounts("s", "c"), volumes=[
        {"name": "s", "secret": {"secretName": "s", "items": items}},
        {"name": "c", "configMap": {"name": "c"}}])
    assert ns.sh("web", "ls /s /s/in; cat /s/in/here; echo; stat -Lc %a /s/in/here /c/a;"
                        "xxd -p /c/b; touch /c/new 2>/dev/null || echo sealed").split() == [
        "/s:", "in", "/s/in:", "here", "old", "400", "644", "00ff", "sealed"]

    ns.replace(secret("s", key="new"))
    ns.replace(core("ConfigMap", "c", data={"z": "2"}))
    until(lambda: ns.sh("web", "cat /s/in/here; ls /c") == "newz\n", "the files to change")


def test_a_projected_volume_has_the_pods_facts_and_a_signed_token(ns):
    ns.create(core("ServiceAccount", "robot"))
    sources = [
        {"downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}},
        {"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 700}}]
    name, token = run(ns, "facts", script("cat /p/name; echo; cat /p/token", **mounts("p")),
                      serviceAccountName="robot",
                      volumes=[{"name": "p", "projected": {"sources": sources}}]).split()
    signed, signature = token.rsplit(".", 1)
    header, claims = (json.loads(unpadded(part)) for part in signed.split("."))
    assert (name, header["alg"], claims["aud"]) == ("facts", "ES256", ["vault"])
    assert claims["sub"] == f"system:serviceaccount:{ns.name}:robot"
    assert claims["exp"] - claims["iat"] == 700

    [key_file] = ns.knap.data_dir.glob("*/state/service-account.key")
    key = serialization.load_pem_private_key(key_file.read_bytes(), None).public_key()
    r, s = (int.from_bytes(unpadded(signature)[at:at + 32], "big") for at in (0, 32))
    key.verify(utils.encode_dss_signature(r, s), signed.encode(), ec.ECDSA(hashes.SHA256()))


def test_an_empty_dir_in_memory_keeps_to_its_size(ns):
    fill = "for d in disk ram; do head -c 2000000 /dev/zero > /$d/f 2>/dev/null; echo $?; done"
    log = run(ns, "fill", script(fill, **mounts("disk", "ram")), securityContext={"runAsUser": 9},
              volumes=[{"name": "disk", "emptyDir": {}},
                       {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}])
    assert log.split() == ["0", "1"]


def test_a_claim_outlasts_pods_and_is_kept_while_in_use(ns):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    ns.create(pod("writer", script("echo kept > /data/f; exec /app", **mounts("data", subPath="a"),
                                   readinessProbe={"tcpSocket": {"port": 8080}}), volumes=volumes))
    waits = ns.wait("pods", "writer", "False", "PodScheduled")
    assert '"data" not found' in condition(waits, "PodScheduled")["message"]
    ns.create(claim("data"))
    ns.wait("pods", "writer")
    assert ns.get("pvc", "data")["status"]["phase"] == "Bound"
    assert run(ns, "reader", script("cat /data/a/f", **mounts("data")), volumes=volumes) == "kept\n"

    ns.delete("pvc", "data")
    until(lambda: any(e["reason"] == "VolumeFailedDelete" for e in ns.list("events")))
    assert ns.get("pvc", "data")
    ns.delete("pods", "writer")
    ns.delete("pods", "reader")
    until(lambda: not ns.get("pvc", "data"), "the claim to go")
    ns.create(claim("data"))
    assert run(ns, "fresh", script("ls /data", **mounts("data")), volumes=volumes) == ""


def test_a_claim_that_cannot_be_a_folder_stays_pending(ns):
    ns.create(claim("raw", volumeMode="Block"))
    assert ns.wait("pvc", "raw", "False", "Bound")["status"]["phase"] == "Pending"


def test_a_host_path_is_shared_both_ways(own_knap, tmp_path):
    knap = own_knap()
    ns = knap.namespace()
    (tmp_path / "f").write_text("from the host\n")
    knap.configure("features", {"kubernetes.podspec-volumes-hostpath": "enabled"})
    volumes = [{"name": "h", "hostPath": {"path": str(tmp_path), "type": "Directory"}}]
    log = run(ns, "guest", script("cat /h/f; echo back > /h/g", **mounts("h")), volumes=volumes)
    assert (log, (tmp_path / "g").read_text()) == ("from the host\n", "back\n")

    volumes[0]["hostPath"]["path"] = str(tmp_path / "later")
    ns.create(pod("early", script("exec /app", **mounts("h")), volumes=volumes))
    assert "later" in str(container_status(ns, "early", waiting("CrashLoopBackOff")))
    (tmp_path / "later").mkdir()
    ns.wait("pods", "early")
