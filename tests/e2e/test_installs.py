"""Objects that install something on Kubernetes and nothing here, and knap's own pods."""
import json
import re

import pytest
import yaml

from harness.host import require, until
from harness.images import APP
from harness.namespace import condition
from harness.workloads import core, deployment, ready_pods

RELEASE = "gcr.io/knative-releases/knative.dev/{}@sha256:" + "0" * 64
BUILT_IN, EVENTING = "Knative Serving is built into knap", "Knative Eventing is built into knap"


def typed(api_version, kind, name, **fields):
    return {**core(kind, name, **fields), "apiVersion": api_version}


def placed(obj, namespace=None, **labels):
    obj["metadata"].update(labels=labels, **({"namespace": namespace} if namespace else {}))
    return obj


def definition(plural, group):
    return typed("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec={
        "group": group, "names": {"plural": plural, "kind": plural.title()[:-1]},
        "scope": "Namespaced", "versions": [{"name": "v1", "served": True, "storage": True}]})


def component(name, image, namespace, **labels):
    return placed(deployment(name, {"name": name, "image": image}), namespace, **labels)


def serving_release():
    ns = "knative-serving"
    objects = [
        core("Namespace", ns),
        definition("routes", "serving.knative.dev"),
        component("activator", RELEASE.format("serving/cmd/activator"), ns),
        placed(typed("autoscaling/v2", "HorizontalPodAutoscaler", "activator", spec={
            "minReplicas": 2, "maxReplicas": 20,
            "scaleTargetRef": {"kind": "Deployment", "name": "activator"}}), ns),
        placed(typed("policy/v1", "PodDisruptionBudget", "activator-pdb",
                     spec={"minAvailable": "80%"}), ns),
        typed("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validation",
              webhooks=[{"name": "all.example.com", "failurePolicy": "Fail", "clientConfig": {
                  "service": {"name": "webhook", "namespace": ns}}}]),
        *(placed(core("ConfigMap", f"config-{name}", data={"_example": "# nothing"}), ns)
          for name in ("domain", "network", "features", "logging")),
    ]
    for obj in objects:
        obj["metadata"]["labels"] = {"app.kubernetes.io/name": "knative-serving"}
    return objects


def kourier_release():
    ns, labels = "kourier-system", {"networking.knative.dev/ingress-provider": "kourier"}
    return [
        core("Namespace", ns),
        component("gateway", "docker.io/envoyproxy/envoy:v1.26-latest", ns, **labels),
        component("net-kourier", RELEASE.format("net-kourier/cmd/kourier"), "knative-serving"),
        placed(core("Service", "kourier", spec={
            "type": "LoadBalancer", "selector": {"app": "gateway"},
            "ports": [{"name": "http2", "port": 80, "targetPort": 8080}]}), ns),
    ]


def eventing_release():
    return [
        core("Namespace", "knative-eventing"),
        *(placed(definition(plural, "eventing.knative.dev"),
                 **{"app.kubernetes.io/name": "knative-eventing"})
          for plural in ("brokers", "eventpolicies")),
        definition("pingsources", "sources.knative.dev"),
        placed(core("Service", "broker-ingress", spec={
            "selector": {"role": "ingress"}, "ports": [{"port": 80, "targetPort": 8080}]}),
            "knative-eventing"),
        component("eventing", RELEASE.format("eventing/cmd/controller"), "knative-eventing"),
    ]


def apply(knap, objects, *flags):
    """Returns the warnings."""
    return knap.kubectl("apply", "-f", "-", *flags, input=yaml.dump_all(objects)).stderr


def test_releases_start_nothing_and_change_no_setting(own_knap):
    knap = own_knap()
    system = knap.namespace("knative-serving")
    settings = {m["metadata"]["name"]: m.get("data", {}) for m in system.list("configmaps")}

    assert BUILT_IN in apply(knap, serving_release())
    assert BUILT_IN in apply(knap, kourier_release())
    apply(knap, eventing_release(), "--server-side")
    warnings = apply(knap, eventing_release())
    assert EVENTING in warnings and BUILT_IN not in warnings
    assert BUILT_IN in apply(knap, serving_release(), "--server-side")

    for name, data in settings.items():
        assert data.items() <= system.get("configmaps", name).get("data", {}).items()
    system.kubectl("rollout", "status", "deployment/activator", "--timeout=60s")
    system.wait("deployments", "net-kourier", type="Available", reason="BuiltIn")
    system.wait("hpa", "activator", "False", "ScalingActive")
    system.wait("crd", "routes.serving.knative.dev", type="Established")
    system.wait("crd", "brokers.eventing.knative.dev", type="Established")
    system.wait("crd", "eventpolicies.eventing.knative.dev", "False", "Established")
    eventing, kourier = knap.namespace("knative-eventing"), knap.namespace("kourier-system")
    eventing.wait("deployments", "eventing", type="Available", reason="BuiltIn")
    assert eventing.get("services", "broker-ingress")["spec"]["type"] == "ExternalName"
    kourier.wait("deployments", "gateway", type="Available", reason="BuiltIn")

    def pods():
        return [row.split()[:4] for row in
                knap.kubectl("get", "pods", "-A", "--no-headers").stdout.splitlines()]
    own = [["knative-eventing", "knap", "1/1", "Running"]] + [
        ["knative-serving", f"knap-{part}", "1/1", "Running"]
        for part in ("activator", "autoscaler", "controller")]
    until(lambda: pods() == own, "only the pods of knap")
    knap.restart()
    until(lambda: pods() == own, "only the pods of knap")

    ns = knap.namespace("default")
    ns.deploy("hello")
    assert ns.request("hello").text.startswith("Hello ")
    address = kourier.get("services", "kourier")["status"]["loadBalancer"]["ingress"][0]["ip"]
    assert knap.run("curl", "-sS", "--noproxy", "*", "-H", "Host: " + ns.host("hello"),
                    f"http://{address}").stdout.startswith("Hello ")


def test_a_deployment_is_known_by_its_image_not_its_name(knap, ns):
    ours = placed(deployment("activator"), ns.name, **{"app.kubernetes.io/name": "knative-serving"})
    assert apply(knap, [ours]) == ""
    ready_pods(ns, "activator")


def test_subscription_reports_knap(knap, ns):
    def subscription(package):
        return placed(typed("operators.coreos.com/v1alpha1", "Subscription", package,
                            spec={"name": package, "channel": "stable"}), ns.name)
    olm = subscription("any")
    assert "no operator is installed" in apply(knap, [subscription("database")])
    assert BUILT_IN in apply(knap, [subscription("serverless-operator")])
    until(lambda: ns.get(olm, "serverless-operator").get("status"), "its status")
    version = knap.api.call("GET", "/version")["gitVersion"].partition("+knap.")[2]
    row, = ns.kubectl("get", "csv", "--no-headers").stdout.splitlines()
    assert row.split()[0] == f"knap.v{version}" and row.split()[-2:] == [version, "Succeeded"]
    assert not ns.get(olm, "database").get("status")
    ns.delete(olm, "serverless-operator")
    until(lambda: not ns.list("csv"), "the version to go with its Subscription")


@pytest.mark.parametrize("command", [
    f"job once --image {APP} -- sleep 1",
    f"cronjob daily --image {APP} --schedule @daily",
    "quota small --hard pods=2,cpu=500m --scopes BestEffort",
    "pdb most --selector app=a --min-available 80%",
    "ingress web --class c --default-backend b:80 --rule a.test/x*=s:http,tls=secret",
    "priorityclass high --value 7 --description first",
])
def test_stored_kinds_warn_and_keep_what_protobuf_sent(ns, command):
    def create(*flags):
        return ns.knap.kubectl("create", "-n", ns.name, command.split()[0], "-o", "json", *flags,
                               *command.split()[1:])

    def content(value):
        if isinstance(value, list):
            return list(map(content, value))
        if not isinstance(value, dict):
            return value
        return {k: content(v) for k, v in value.items() if v and k not in ("metadata", "status")}
    stored = create("--dry-run=server")
    assert "but does not act on it" in stored.stderr
    assert content(json.loads(stored.stdout)) == content(json.loads(
        create("--dry-run=client").stdout))


def test_ingress_means_the_kind_of_kubernetes(ns):
    ns.kubectl("create", "ingress", "web", "--rule", "a.test/=s:80")
    assert ns.kubectl("get", "ingress", "-o", "name").stdout == "ingress.networking.k8s.io/web\n"


def test_stored_workloads_merge_by_key_and_start_nothing(knap, ns):
    pair = deployment("pair", {"name": "a", "image": APP}, {"name": "b", "image": APP})
    assert "starts no pod" in apply(knap, [placed({**pair, "kind": "StatefulSet"}, ns.name)])
    ns.kubectl("set", "image", "statefulset/pair", "b=other")
    pod = ns.get("sts", "pair")["spec"]["template"]["spec"]
    assert [c["image"] for c in pod["containers"]] == [APP, "other"]
    assert not ns.list("pods")


def test_activator_and_autoscaler_logs(own_knap):
    knap = own_knap()
    system, ns = knap.namespace("knative-serving"), knap.namespace("default")
    knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
    ns.deploy("cold", scaling={"initial-scale": 0})
    knap.request("early.test")

    with knap.api.send("GET", system.path("pods", "knap-activator/log"), follow="true",
                       tailLines=0) as stream:
        lines = stream.getresponse()
        assert ns.request("cold").status == 200
        seen = lines.readline() + lines.readline()
        assert b"default/cold-00001: cold start" in seen and b"requests waiting: 1" in seen
    until(lambda: "default/cold-00001: scaled from 0 to 1 pods"
          in system.kubectl("logs", "-l", "app=autoscaler").stdout, "the decision")
    log = system.kubectl("logs", "-l", "app=activator", "-c", "activator").stdout
    assert '404 UnknownHost: No route serves the host "early.test"' in log and "scaled" not in log
    assert system.cli("logs", "-l", "app=activator").stdout.endswith(log.splitlines(True)[-1])
    assert "early.test" not in knap.log()
    assert "ready: Services answer on" in system.logs("knap-controller")

    assert system.logs("knap-activator", tailLines=1) == log.splitlines(True)[-1]
    assert system.logs("knap-activator", limitBytes=9, follow="true") == log[:9]
    assert system.logs("knap-activator", sinceTime="2999-01-01T00:00:00Z") == ""
    assert re.match(r"\S+\.\d{9}Z \S+ info", system.logs("knap-activator", timestamps="true"))
    assert "choose one of: [activator]" in system.logs("knap-activator", container="other")

    uid = system.get("pods", "knap-activator")["metadata"]["uid"]
    system.delete("pods", "knap-activator")
    until(lambda: condition(system.get("pods", "knap-activator")).get("status") == "True")
    assert system.get("pods", "knap-activator")["metadata"]["uid"] != uid


def test_event_columns(ns):
    ns.create(core("Event", "e", reason="Why", type="Normal", message="m",
                   involvedObject={"kind": "Pod", "name": "p", "namespace": ns.name}))
    head, row = ns.kubectl("get", "events").stdout.splitlines()
    assert head.split() == "LAST SEEN TYPE REASON OBJECT MESSAGE".split()
    assert row.split() == "<unknown> Normal Why pod/p m".split()
    head = ns.kubectl("get", "events", "-o", "wide").stdout.splitlines()[0]
    assert head.split()[5:] == "SUBOBJECT SOURCE MESSAGE FIRST SEEN COUNT NAME".split()


def test_explain(knap):
    assert "scales with its requests" in knap.kubectl("explain", "ksvc").stdout
    text = knap.kubectl("explain", "ksvc.spec.template.spec.containers.readinessProbe").stdout
    assert "only while this passes" in text and "<no description>" not in text


def test_helm_3_waits_for_a_chart_of_ordinary_kinds(knap, ns, tmp_path):
    require("helm3")
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    for version in ("1", "2"):
        web = deployment("web")
        web["spec"]["template"]["metadata"]["annotations"] = {"version": version}
        (tmp_path / "templates/all.yaml").write_text(yaml.dump_all([
            web, typed("networking.k8s.io/v1", "NetworkPolicy", "web", spec={"podSelector": {}})]))
        done = knap.run("helm3", "upgrade", "--install", "web", tmp_path, "-n", ns.name, "--wait",
                        "--timeout=60s")
        assert version == "2" or "blocks no traffic" in done.stderr
        record, = ns.list("replicasets")
        assert record["spec"]["template"]["metadata"]["annotations"] == {"version": version}
