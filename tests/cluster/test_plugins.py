"""Other ingresses, cert-manager and OpenShift's router. None of them runs here: the tests play
their parts, by their documented contracts."""
import contextlib
import http.client
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import tls
from harness.host import until
from harness.namespace import condition, service

CLASS = "networking.knative.dev/ingress.class"
ISTIO = {CLASS: "istio.ingress.networking.knative.dev"}
PROBE = {"K-Network-Probe": "probe", "K-Network-Hash": "abc123"}


def create(ns, name, annotations, template=None, **fields):
    obj = service(name, **fields)
    obj["metadata"]["annotations"] = annotations
    obj["spec"]["template"]["metadata"]["annotations"].update(template or {})
    return ns.create(obj)


def addresses(ns, name):
    subsets = (ns.get("endpoints", name) or {}).get("subsets", [])
    return {(a["ip"], s["ports"][0]["port"]) for s in subsets for a in s.get("addresses", [])}


def set_status(ns, kind, name, **status):
    ns.patch(kind, f"{name}/status", {"status": status})


class Plugin:
    """Sends requests as the Ingress says: to its split's Service, with its headers."""

    def __init__(self, ns, name):
        self.ns, self.name = ns, name
        self.ingress = until(lambda: ns.get("kingress", name), "the Ingress")
        split = self.ingress["spec"]["rules"][-1]["http"]["paths"][0]["splits"][0]
        self.revision, self.headers = split["serviceName"], split["appendHeaders"]
        self.at = ns.get("services", self.revision)["spec"]["clusterIP"], split["servicePort"]
        until(self.probed, "an answer to the plugin's probe")

    def request(self, path="/", headers=None, **kwargs):
        return self.ns.knap.request(self.ns.host(self.name), path, at=self.at,
                                    headers={**self.headers, **(headers or {})}, **kwargs)

    def probed(self):
        with contextlib.suppress(OSError):
            return self.request("/healthz", PROBE, timeout=1).headers["K-Network-Hash"] == "abc123"

    def report(self, balancer):
        set_status(self.ns, "kingress", self.name,
                   observedGeneration=self.ingress["metadata"]["generation"],
                   conditions=[{"type": "Ready", "status": "True"}],
                   privateLoadBalancer={"ingress": [balancer]})


def test_the_gateway_stands_behind_another_plugin(knap, ns):
    create(ns, "app", ISTIO, scaling={"min-scale": 1, "target-burst-capacity": 0})
    plugin = Plugin(ns, "app")
    assert "status" not in ns.get("kingress", "app")
    assert ns.request("app").status == 404

    # Without a sidecar the gateway stays in the path, whatever the mode.
    until(lambda: ns.get("sks", plugin.revision)["spec"]["mode"] == "Serve", "Serve mode")
    assert addresses(ns, plugin.revision) == {(p["status"]["podIP"], 8081) for p in knap.replicas()}
    seen = plugin.request("/request", {"K-Original-Host": "shop.example",
                                       "X-Forwarded-Proto": "https"}).text.lower()
    assert "host: shop.example" in seen and "x-forwarded-proto: https" in seen
    assert "knative-serving-revision" not in seen
    host = f"{plugin.revision}.{ns.name}.svc.cluster.local"
    assert knap.request(host, internal=True).status == 200
    assert knap.request("x", headers=plugin.headers).status == 404

    plugin.report({"domainInternal": "local-gateway.istio-system.svc.cluster.local"})
    ns.wait("ksvc", "app")
    assert ns.get("services", "app")["spec"]["externalName"].startswith("local-gateway.")
    plugin.report({"domainInternal": None, "ip": "10.1.2.3"})
    until(lambda: addresses(ns, "app") == {("10.1.2.3", 80)}, "the balancer's address")
    plugin.report({"meshOnly": True})
    until(lambda: (ns.get("services", "app") or {}).get("spec", {})
          .get("clusterIP", "None") != "None",
          "an address for the mesh")

    # The plugin may still be on its former routes.
    ns.patch("ksvc", "app", {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
    until(lambda: "app-00001" not in str(ns.get("kingress", "app")["spec"]), "the new routes")
    assert plugin.request().status == 200

    ns.patch("ksvc", "app", {"metadata": {"annotations": {"knap.dev/api-key-secret": "keys"}}})
    ns.wait("ksvc", "app", "False", reason="NeedsGateway")
    assert not ns.get("kingress", "app")


def test_serve_mode_goes_to_sidecars_which_count_and_drain(knap, ns):
    create(ns, "app", ISTIO, {"knap.dev/sidecar": "true"}, containerConcurrency=1,
           env={"LISTEN_IP": "127.0.0.1"},
           container={"readinessProbe": {"httpGet": {"path": "/health?a=$$(POD_IP)"}}},
           scaling={"min-scale": 1, "max-scale": 2, "target-burst-capacity": 0, "window": "6s"})
    plugin = Plugin(ns, "app")
    [pod] = ns.pods("app")
    at = pod["status"]["podIP"], 8012
    until(lambda: addresses(ns, plugin.revision) == {at}, "the pod behind the public Service")
    until(lambda: plugin.request("/request").text.count(",") == 0, "a path with one proxy")
    assert plugin.probed()

    def load():
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda _: knap.request("x", "/?sleep=200", at=at), range(4)))
        assert [(a.status, a.headers["X-Open"]) for a in answers] == [(200, "1")] * 4
        return len(ns.pods("app")) == 2

    until(load, "a second pod for requests that no gateway has seen")

    with contextlib.closing(http.client.HTTPConnection(*at, timeout=60)) as connection:
        connection.request("POST", "/echo", None, {"Transfer-Encoding": "chunked"})
        connection.send(b"1\r\na\r\n")
        response = connection.getresponse()
        assert response.read(1) == b"a"
        ns.delete("pods", pod["metadata"]["name"])

        def refuses():
            try:
                knap.request("x", headers={"K-Network-Probe": "queue"}, at=at)
            except ConnectionError:
                return True

        until(refuses, "the end of the quiet period")
        connection.send(b"1\r\nb\r\n0\r\n\r\n")
        assert response.read() == b"b"
    until(lambda: not ns.get("pods", pod["metadata"]["name"]), "the pod to go")


def test_a_sidecar_reaches_an_app_on_loopback(ns):
    create(ns, "app", {}, {"knap.dev/sidecar": "true"}, env={"LISTEN_IP": "127.0.0.1"},
           container={"readinessProbe": {"httpGet": {"path": "/health"}, "periodSeconds": 1,
                                         "failureThreshold": 1}}, scaling={"min-scale": 1})
    ns.wait("ksvc", "app")
    assert f"host: {ns.host('app')}" in ns.request("app", "/request").text.lower()
    assert not ns.get("endpoints", "app-00001")
    ns.request("app", "/health?set=500")
    until(lambda: condition(ns.pods("app")[0])["status"] == "False", "the pod to be unready")


def test_kouriers_class_is_served_once_the_operator_resource_enables_it(knap, ns):
    create(ns, "app", {CLASS: "kourier.ingress.networking.knative.dev"}, scaling={"min-scale": 1})
    Plugin(ns, "app")
    knap.changed()
    knap.system.create({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing",
                        "metadata": {"name": "kourier"},
                        "spec": {"ingress": {"kourier": {"enabled": True}}}})
    try:
        ns.wait("ksvc", "app")
        until(lambda: ns.request("app").status == 200, "the route")
    finally:
        knap.system.delete("knativeservings", "kourier")
    until(lambda: ns.request("app").status == 404, "the route to go")


class Kind:
    """Another project's kind, with a CRD that takes any fields."""

    def __init__(self, api, group, kind):
        self.api, self.group, self.kind, self.plural = api, group, kind, f"{kind.lower()}s"
        self.name = f"{self.plural}.{group}"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        api.call("POST", api.path("customresourcedefinitions"), {
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": self.name},
            "spec": {"group": group, "scope": "Namespaced",
                     "names": {"kind": kind, "plural": self.plural},
                     "versions": [{"name": "v1", "served": True, "storage": True,
                                   "subresources": {"status": {}},
                                   "schema": {"openAPIV3Schema": schema}}]}})
        until(lambda: api.raw("GET", self.path("default")).status == 200, self.name)

    def path(self, ns):
        return f"/apis/{self.group}/v1/namespaces/{ns}/{self.plural}"

    def list(self, ns):
        return self.api.call("GET", self.path(ns))["items"]

    def create(self, ns, metadata, spec):
        return self.api.call("POST", self.path(ns), {
            "apiVersion": f"{self.group}/v1", "kind": self.kind, "metadata": metadata,
            "spec": spec})

    def report(self, obj, *conditions):
        meta = obj["metadata"]
        self.api.call("PATCH", f"{self.path(meta['namespace'])}/{meta['name']}/status",
                      {"status": {"conditions": conditions}},
                      {"Content-Type": "application/merge-patch+json"})


@pytest.fixture
def define(knap):
    kinds = []
    yield lambda *names: kinds.append(Kind(knap.api, *names)) or kinds[-1]
    for kind in kinds:
        knap.api.call("DELETE", knap.api.path("customresourcedefinitions", kind.name))


def test_cert_manager_issues_and_its_challenges_are_routed(knap, ns, define):
    knap.configure("certmanager", {"issuerRef": "kind: ClusterIssuer\nname: letsencrypt"})
    knap.configure("network", {"external-domain-tls": "Enabled"})
    ns.deploy("app", scaling={"min-scale": 1}, env={"TARGET": "solver"})
    host = ns.host("app")
    name = until(lambda: ns.list("kcert"), "a Certificate")[0]["metadata"]["name"]
    ns.wait("kcert", name, "False", reason="CertManagerMissing")

    certificates = define("cert-manager.io", "Certificate")
    challenges = define("acme.cert-manager.io", "Challenge")
    [theirs] = until(lambda: certificates.list(ns.name), "cert-manager's Certificate")
    assert theirs["spec"]["dnsNames"] == [host] and theirs["spec"]["commonName"] == host
    assert theirs["spec"]["issuerRef"] == {"kind": "ClusterIssuer", "name": "letsencrypt"}
    issuing = {"type": "Issuing", "status": "True"}
    certificates.report(theirs, {"type": "Ready", "status": "False", "reason": "DoesNotExist"},
                        issuing)
    ns.wait("kcert", name, "Unknown", reason="DoesNotExist")

    def solve(token):
        """The app stands in for the solver's pod. Only the challenge's path skips its queue."""
        challenge = challenges.create(ns.name, {"name": token}, {"dnsName": host, "token": token})
        ns.create({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": token,
                         "labels": {"acme.cert-manager.io/http-domain":
                                    str(zlib.adler32(host.encode()))},
                         "ownerReferences": [{"apiVersion": challenge["apiVersion"],
                                              "kind": "Challenge", "name": token,
                                              "controller": True,
                                              "uid": challenge["metadata"]["uid"]}]},
            "spec": {"selector": {"serving.knative.dev/service": "app"},
                     "ports": [{"name": "http", "port": 8089, "targetPort": 8080}]}})
        path = f"/.well-known/acme-challenge/{token}"

        def routed():
            first = ns.get("kingress", "app")["spec"]["rules"][-1]["http"]["paths"][0]
            return first.get("path") == path and first["splits"][0]["serviceName"] == token

        until(routed, "the challenge's path")
        until(lambda: "solver" in ns.request("app", path).text, "the solver's answer")
        ns.delete("services", token)
        until(lambda: not routed(), "the path to go")

    solve("first")
    ca = tls.Pair("ca", ca=True)
    pair = tls.Pair(host, ca)
    ready = {"type": "Ready", "status": "True"}
    certificates.report(theirs, ready)
    ns.create(tls.tls_secret(theirs["spec"]["secretName"], pair.cert, pair.key))
    until(lambda: ns.wait("ksvc", "app")["status"]["url"] == f"https://{host}", "the https URL")
    until(lambda: tls.get(knap, host, ca.cert).status == 200, "an answer over TLS")

    # A renewal's challenge passes the redirect.
    ns.patch("ksvc", "app", {"metadata": {"annotations": {
        "networking.knative.dev/http-protocol": "redirected"}}})
    until(lambda: ns.request("app").status == 301, "the redirect")
    certificates.report(theirs, ready, issuing)
    solve("second")
    assert condition(ns.get("kcert", name), "Renewing")["status"] == "True"

    knap.configure("network", {"namespace-wildcard-cert-selector":
                               f"matchLabels: {{kubernetes.io/metadata.name: {ns.name}}}"})
    until(lambda: [f"*.{ns.name}.localhost"] in
          [c["spec"]["dnsNames"] for c in certificates.list(ns.name)], "the wildcard")
    knap.configure("network", {"external-domain-tls": None,
                               "namespace-wildcard-cert-selector": None})


def test_external_hosts_get_openshift_routes(knap, ns, define):
    routes = define("route.openshift.io", "Route")
    routes.create(knap.system.name, {"name": "left", "labels": {"knap.dev/ingress-namespace": "x"},
                                     "annotations": {"knap.dev/ingress": "x/gone"}},
                  {"host": "gone.example"})
    ns.deploy("app", traffic=[{"latestRevision": True, "percent": 100, "tag": "next"}])
    for pod in knap.replicas():  # a new leader looks for the kind at once
        knap.system.delete("pods", pod["metadata"]["name"])
    knap.wait_ready()

    def specs():
        return {r["spec"]["host"]: r["spec"] for r in routes.list(knap.system.name)
                if r["metadata"]["labels"]["knap.dev/ingress-namespace"] in (ns.name, "x")}

    until(lambda: set(specs()) == {ns.host("app"), ns.host("next-app")}, "a Route for each host")
    spec = specs()[ns.host("app")]
    assert spec["to"]["name"] == "knap-gateway" and spec["port"] == {"targetPort": "http"}
    assert spec["tls"] == {"termination": "edge", "insecureEdgeTerminationPolicy": "Allow"}

    ns.patch("ksvc", "app", {"metadata": {"annotations": {
        "networking.knative.dev/http-protocol": "redirected"}}})
    until(lambda: specs()[ns.host("app")]["tls"]["insecureEdgeTerminationPolicy"] == "Redirect",
          "the redirect")
    ns.patch("ksvc", "app", {"spec": {"traffic": None}})
    until(lambda: set(specs()) == {ns.host("app")}, "the tag's Route to go")
    ns.delete("ksvc", "app")
    until(lambda: not specs(), "the last Route to go")
