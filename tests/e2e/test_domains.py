"""The hosts under which a Service answers."""
import pytest

from harness.host import until

pytestmark = pytest.mark.both_modes

VISIBILITY = "networking.knative.dev/visibility"


def mapping(host):
    return {"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
            "metadata": {"name": host},
            "spec": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service",
                             "name": "app"}}}


def test_the_public_listener_never_serves_a_cluster_local_service(knap, ns):
    ns.deploy("app")
    ns.patch("ksvc", "app", {"metadata": {"labels": {VISIBILITY: "cluster-local"}}})
    until(lambda: ns.request("app").status == 404, "the public host to go")
    local = f"app.{ns.name}.svc.cluster.local"
    until(lambda: ns.wait("ksvc", "app")["status"]["url"] == f"http://{local}", "the local URL")

    ns.deploy("caller")
    for host in local, f"app.{ns.name}.svc", f"app.{ns.name}":
        assert knap.request(host).status == 404
        assert knap.request(host, internal=True).status == 200
        assert "Hello" in ns.sh("caller", f"wget -qO- http://{host}")


def test_a_mapped_host_passes_from_one_namespace_to_the_next(knap, ns):
    host, other = f"{ns.name}.example.org", knap.namespace()
    ns.deploy("app", env={"TARGET": "first"})
    other.deploy("app", env={"TARGET": "second"})
    ns.create(mapping(host))
    url = ns.wait("dm", host)["status"]["url"]
    assert f"host: {host}" in ns.request(url, "/request").text.lower()

    other.create(mapping(host))
    other.wait("dm", host, "False", reason="DomainAlreadyClaimed")
    assert "first" in ns.request(url).text

    ns.delete("dm", host)
    other.wait("dm", host)
    assert "second" in ns.request(url).text
    knap.discard(other)


def test_the_operator_resource_moves_running_services(own_knap):
    knap = own_knap()
    ns, system = knap.namespace(), knap.namespace("knative-serving")
    ns.deploy("app")
    system.create({
        "apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing",
        "metadata": {"name": "knative-serving"},
        "spec": {"config": {
            "domain": {"my.example": "", "prod.example": "selector: {stage: prod}"},
            "network": {"domainTemplate": "{{.Name}}-{{.Namespace}}.{{.Domain}}"}}}})
    version = system.wait("knativeservings", "knative-serving")["status"]["version"]
    assert version in knap.cli("version").stdout

    def assert_moves_to(domain):
        url = f"http://app-{ns.name}.{domain}:{knap.port}"
        until(lambda: ns.wait("ksvc", "app")["status"]["url"] == url, url)
        until(lambda: ns.request(url).status == 200, "an answer")

    assert_moves_to("my.example")
    assert ns.request("app").status == 404
    ns.patch("ksvc", "app", {"metadata": {"labels": {"stage": "prod"}}})
    assert_moves_to("prod.example")
