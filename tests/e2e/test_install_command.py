"""What `knap install` prints and writes. tests/cluster/test_install.py runs it."""
import json

import pytest
import yaml

from harness.client import Client
from harness.host import require

IMAGE = "example.com/knap:1"


@pytest.fixture
def client(tmp_path):
    (tmp_path / "kubeconfig").touch()
    return Client(tmp_path, tmp_path / "kubeconfig")


def printed(client, *flags):
    return json.loads(client.cli("install", "--image", IMAGE, "-o", "json", *flags).stdout)["items"]


def test_halves_share_no_kind(client):
    def kinds(*flags):
        return {obj["metadata"]["name"] for obj in printed(client, *flags)
                if obj["kind"] == "CustomResourceDefinition"}

    serving, eventing = kinds("--serving-only"), kinds("--eventing-only")
    assert "services.serving.knative.dev" in serving and "brokers.eventing.knative.dev" in eventing
    assert not serving & eventing and serving | eventing == kinds()


def test_without_a_cluster_it_warns_of_ephemeral_logs(client):
    assert "emptyDir" in client.cli("install", "--image", IMAGE).stderr
    assert not client.cli("install", "--image", IMAGE, "--storage=ephemeral").stderr


@pytest.mark.parametrize("flags, cause", [
    (["--image="], "image"), (["--image=A B"], "--image"), (["--domain=a_b"], "--domain"),
    (["--serving-only", "--eventing-only"], "both halves"), (["--replicas=0"], "--replicas"),
    (["--volume-size=big"], "--volume-size"),
    (["--storage=ephemeral", "--storage-class=a"], "claims"),
])
def test_bad_flags(client, flags, cause):
    result = client.cli("install", "--image", IMAGE, *flags, check=False)
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


def test_the_chart_renders_the_same_objects(client, tmp_path):
    require("helm3")
    client.cli("install", "--image=other", "--helm", tmp_path / "chart")
    for values, flags in [
        ("storage.claims=false", ["--storage=ephemeral"]),
        ("domain=a.io,replicas=3,serviceType=NodePort,"
         "storage.class=x,storage.size=1Gi,openshift=true",
         ["--domain=a.io", "--replicas=3", "--service-type=NodePort", "--storage-class=x",
          "--volume-size=1Gi", "--openshift"]),
    ]:
        text = client.run("helm3", "template", tmp_path / "chart", "--kube-version=1.30.0",
                          "--set", f"image={IMAGE},{values}").stdout
        rendered = list(yaml.load_all(text, yaml.CSafeLoader))
        for obj in rendered:
            if obj["kind"] in ("Namespace", "CustomResourceDefinition"):
                assert obj["metadata"].pop("annotations") == {"helm.sh/resource-policy": "keep"}
        wanted = printed(client, *flags)
        assert len(rendered) == len(wanted) and not [o for o in wanted if o not in rendered]
