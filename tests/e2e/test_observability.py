"""Metrics, traces and logs, read by a real Prometheus and a real Jaeger."""
import json
import re
import secrets
import socket
import subprocess

import pytest

from conftest import serving
from harness import flows
from harness.api import ApiError
from harness.devices import GPU, knap_with_cards, model
from harness.host import free_port, until
from harness.telemetry import Jaeger, fetch, metric, prometheus

CALLER = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def server():
    with serving("--workers", "2", "--log-format", "json") as knap:
        knap.configure("autoscaler", {"allow-zero-initial-scale": "true"})
        knap.namespace("default").deploy("warm", scaling={"min-scale": 1})
        yield knap


@pytest.fixture
def ns(server):
    yield server.namespace("default")
    for name in "config-observability", "config-tracing":
        server.namespace("knative-serving").patch("configmaps", name, {"data": None})


@pytest.fixture(scope="module")
def jaeger():
    with Jaeger().running() as collector:
        yield collector


def seen_by_app(ns, name="warm", **headers):
    head = ns.request(name, "/request?secret=1", headers=headers).text
    return {key.lower(): value for key, value in re.findall(r"^([\w-]+): (.*)\r$", head, re.M)}


def trace_to_zipkin(ns, endpoint, rate):
    ns.knap.configure("tracing", {"backend": "zipkin", "zipkin-endpoint": endpoint,
                                  "sample-rate": rate})
    until(lambda: "traceparent" in seen_by_app(ns, b3="0"), "tracing to be on")


def json_lines(knap, key):
    return [json.loads(line) for line in knap.log().splitlines(keepends=True)
            if line.startswith(f'{{"{key}"') and line.endswith("\n")]


def test_prometheus_answers_the_queries_of_dashboards(ns):
    with prometheus(ns.knap) as query:
        ns.deploy("counted", scaling={"initial-scale": 0})
        assert "counted" not in fetch(ns.knap.metrics_port, "/metrics")
        for path in ["/"] * 5 + ["/?status=503"] * 2 + ["/?sleep=120"]:
            ns.request("counted", path)
        ns.knap.request("nobody.example")

        def expect(text, value):
            until(lambda: [got for _, got in query(text)] == [value], f"{text} to be {value}")

        mine = 'namespace_name="default",configuration_name="counted",revision_name="counted-00001"'
        expect(f'sum(revision_request_count{{{mine},response_code_class="2xx"}})', 6)
        expect(f'sum(activator_request_count{{{mine},response_code="503"}})', 2)
        expect(f'sum(revision_app_request_latencies_bucket{{{mine},le="+Inf"}})', 8)
        expect(f"histogram_quantile(1, sum by (le) (revision_request_latencies_bucket{{{mine}}}))"
               " > bool 120", 1)
        expect(f"autoscaler_actual_pods{{{mine}}}", 1)
        expect(f"autoscaler_not_ready_pods{{{mine}}}", 0)
        expect(f"autoscaler_target_concurrency_per_pod{{{mine}}}", 70)
        expect(f"knap_queue_seconds_count{{{mine}}}", 8)
        expect(f'knap_cold_start_seconds_count{{{mine},kind="start"}}', 1)
        expect(f'knap_cold_start_phase_seconds_sum{{{mine},phase="app"}} > bool 0', 1)
        expect('knap_refusals_total{reason="UnknownHost"}', 1)

        ns.knap.configure("observability", {"metrics-protocol": "prometheus"})
        expect('sum(http_server_request_duration_seconds_count{kn_service_name="counted"})', 8)
        expect('kn_revision_pods_count{kn_revision_name="counted-00001"}', 1)
        expect("absent(revision_request_count)", 1)


def test_event_from_producer_to_subscriber(ns, jaeger):
    trace_to_zipkin(ns, jaeger.endpoint, "0")
    ns.knap.configure("observability", {"metrics-names": "both"})
    broker = flows.ready(ns, "Broker", "b")
    flows.ready(ns, "Trigger", "works", broker="b",
                subscriber={**flows.to("Service", "warm"), "uri": "/bytes?n=0"},
                filter={"attributes": {"type": "good"}})
    flows.ready(ns, "Trigger", "stuck", broker="b",
                subscriber={"uri": f"http://127.0.0.1:{free_port()}"},
                delivery={"retry": 5, "backoffPolicy": "exponential", "backoffDelay": "PT1H"},
                filter={"attributes": {"type": "bad"}})
    trace = secrets.token_hex(16)
    url = broker["status"]["address"]["url"].split("/", 3)
    headers = {**flows.event_headers(type="good"), "traceparent": f"00-{trace}-{CALLER}-01"}
    assert ns.knap.request(url[2], "/" + url[3], "POST", "", headers, internal=True).status == 202
    for _ in range(3):
        assert flows.send(ns.knap, broker, type="bad").status == 202

    spans = jaeger.trace(trace, "receive", "deliver", "request", "proxy")
    chain = [spans[name] for name in ("receive", "deliver", "request", "proxy")]
    assert [span["parent"] for span in chain] == [CALLER] + [s["spanID"] for s in chain[:-1]]
    assert spans["deliver"]["tags"]["kn.trigger.name"] == "works"

    def expect(value, name, **labels):
        until(lambda: metric(ns.knap.metrics_port, name, **labels) == value,
              f"{name} to be {value}")
    expect(3, "mt_broker_ingress_event_count", broker_name="b", event_type="bad",
           response_code="202")
    expect(1, "mt_broker_filter_event_count", trigger_name="works", filter_type="good",
           response_code="200")
    expect(1, "kn_eventing_process_duration_seconds_count",
           messaging_destination_name="trigger:works.default")
    expect(3, "knap_trigger_backlog_events", trigger_name="stuck")
    expect(0, "knap_trigger_backlog_events", trigger_name="works")

    # promtool also lints, and Knative's names break its rules for suffixes. That is status 3.
    check = subprocess.run(["promtool", "check", "metrics"], capture_output=True, text=True,
                           input=fetch(ns.knap.metrics_port, "/metrics"))
    assert check.returncode in (0, 3) and not re.search(r"^knap_|error", check.stderr, re.M), check


def test_cold_start_in_jaeger(ns, jaeger):
    trace_to_zipkin(ns, jaeger.endpoint, "0")
    ns.deploy("traced", scaling={"initial-scale": 0}, env={"START_DELAY_MS": 100})
    trace = secrets.token_hex(16)
    seen = seen_by_app(ns, "traced", b3=f"{trace}-{CALLER}-1")

    spans = jaeger.trace(trace, "request", "queue_wait", "cold_start", "app", "proxy")
    assert seen["traceparent"] == f"00-{trace}-{spans['proxy']['spanID']}-01"
    assert (seen["x-b3-traceid"], seen["x-b3-sampled"]) == (trace, "1") and "b3" not in seen
    assert spans["request"]["parent"] == CALLER
    for child, parent in [("queue_wait", "request"), ("cold_start", "queue_wait"),
                          ("app", "cold_start"), ("proxy", "request")]:
        assert spans[child]["parent"] == spans[parent]["spanID"]
        assert spans[child]["duration"] <= spans[parent]["duration"]
    assert spans["cold_start"]["duration"] >= 100_000
    assert {"kn.revision.name": "traced-00001", "url.path": "/request", "span.kind": "server",
            "http.response.status_code": "200"}.items() <= spans["request"]["tags"].items()
    assert seen_by_app(ns)["traceparent"].endswith("-00")


def test_context_passes_unchanged_without_tracing(ns):
    parent = f"00-{secrets.token_hex(16)}-{CALLER}-01"
    until(lambda: seen_by_app(ns, traceparent=parent)["traceparent"] == parent, "tracing to be off")
    assert not {"traceparent", "x-b3-traceid"} & set(seen_by_app(ns))


def fields(message):
    """Of a protobuf message: number → list of values."""
    def varint():
        nonlocal at
        value = shift = 0
        while True:
            at, byte = at + 1, message[at]
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value
    at, found = 0, {}
    while at < len(message):
        number, kind = divmod(varint(), 8)
        size = {0: lambda: None, 1: lambda: 8, 2: varint}[kind]()
        found.setdefault(number, []).append(varint() if size is None else message[at:at + size])
        at += size or 0
    return found


def test_a_stop_sends_the_spans_that_wait(own_knap):
    ns = own_knap("--workers", "1").namespace("default")
    ns.deploy("warm")
    with flows.Subscribers() as collector:
        trace_to_zipkin(ns, collector.at("spans")["uri"], "0")
        trace = secrets.token_hex(16)
        seen_by_app(ns, b3=f"{trace}-{CALLER}-1")
        ns.knap.stop()
        until(lambda: any(trace.encode() in got.body for got in collector.received["spans"]))


def test_otlp_wins_over_zipkin_and_is_retried(ns, jaeger):
    trace_to_zipkin(ns, jaeger.endpoint, "0")
    with flows.Subscribers() as collector:
        statuses = iter([503])
        collector.at("v1/traces", lambda got: (next(statuses, 200), {}, b""))
        ns.knap.configure("observability", {
            "tracing-protocol": "http/protobuf", "tracing-sampling-rate": "1",
            "tracing-endpoint": f"http://127.0.0.1:{collector.server_port}"})
        until(lambda: seen_by_app(ns)["traceparent"].endswith("-01"), "today's keys to apply")
        refused, taken = collector.wait("v1/traces", 2)[:2]

    assert refused.body == taken.body and taken.headers["Content-Type"] == "application/x-protobuf"
    resource_spans = fields(fields(taken.body)[1][0])
    assert b"service.name" in resource_spans[1][0]
    proxy = fields(fields(resource_spans[2][0])[2][0])
    assert (proxy[5], proxy[6], len(proxy[1][0]), len(proxy[4][0])) == ([b"proxy"], [3], 16, 8)
    attributes = {pair[1][0]: fields(pair[2][0]) for pair in map(fields, proxy[9])}
    assert attributes[b"http.response.status_code"] == {3: [200]}
    assert attributes[b"kn.service.name"] == {1: [b"warm"]}


def test_requests_do_not_wait_for_a_collector_that_hangs(ns):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        trace_to_zipkin(ns, f"http://127.0.0.1:{silent.getsockname()[1]}/api/v2/spans", "1")
        before = metric(ns.knap.metrics_port, "knap_spans_dropped_total")

        def overflows():
            assert all(ns.request("warm", "/" + "x" * 1000).status == 200 for _ in range(200))
            return metric(ns.knap.metrics_port, "knap_spans_dropped_total") > before + 100
        until(overflows, "the queue of spans to overflow")


def test_request_log_and_its_replay(ns):
    with pytest.raises(ApiError, match="there is no field .Nope"):
        ns.knap.configure("observability", {"logging.enable-request-log": "true",
                                            "logging.request-log-template": "{{.Response.Nope}}"})
    ns.knap.configure("observability", {"logging.enable-request-log": "true"})
    ns.deploy("logged", scaling={"initial-scale": 0}, env={"START_DELAY_MS": 100})
    trace, agent = secrets.token_hex(16), "it's \"me\" \\ <b>"
    ns.request("logged", headers={"User-Agent": "kube-probe/1.30"})
    ns.request("logged", "/bytes?n=70000", method="POST", body="abc",
               headers={"User-Agent": agent, "traceparent": f"00-{trace}-{CALLER}-00"})

    [line] = until(lambda: json_lines(ns.knap, "httpRequest"), "the request's line")
    assert (line["traceId"], line["revision"]) == (trace, "logged-00001")
    assert {"requestMethod": "POST", "requestUrl": "/bytes?n=70000", "requestSize": "3",
            "status": 200, "responseSize": "70000", "userAgent": agent, "protocol": "HTTP/1.1",
            "serverIp": until(lambda: ns.pods("logged")[0]["status"].get("podIP")),
            }.items() <= line["httpRequest"].items()

    replay = json.loads(ns.knap.cli("simulate", ns.knap.log_path, "-o", "json").stdout)
    assert replay["coldStartSeconds"] == float(line["waited"][:-1]) >= 0.1
    assert replay["requests"] == replay["results"][0]["coldStarts"] == 1

    ns.knap.configure("observability", {
        "logging.enable-probe-request-log": "true",
        "logging.request-log-template": "own: {{.Request.UserAgent}} {{.Response.Code}}\n"})
    until(lambda: ns.request("logged", headers={"User-Agent": "kube-probe/1.30"})
          and "\nown: kube-probe/1.30 200\n" in ns.knap.log(), "the probe's line")


def test_own_log_is_json(ns):
    ns.knap.configure("observability", {"tracing-protocol": "grpc"})
    [line] = until(lambda: [line for line in json_lines(ns.knap, "severity")
                            if "grpc" in line["message"]], "the warning")
    assert (line["severity"], line["logger"]) == ("WARNING", "telemetry")


def test_devices():
    with knap_with_cards(2) as knap:
        own = knap.namespace("default")
        own.create(model("a"))
        until(lambda: metric(knap.metrics_port, "knap_device_holder", revision_name="a-00001",
                             state="serving") == 1, "the holder")
        assert metric(knap.metrics_port, "knap_device_in_use", resource=GPU) == 1
        assert metric(knap.metrics_port, "knap_device_waiting_pods") == 0
