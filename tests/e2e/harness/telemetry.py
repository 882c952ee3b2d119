"""A real Prometheus, a real Jaeger, and knap's metrics as they come."""
import contextlib
import json
import re
import subprocess
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from .host import free_port, require, until

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def fetch(port, path):
    """A server that does not answer well yet is a failed assertion, as `until` wants it."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.read().decode()
    except OSError as error:
        raise AssertionError(f"{path}: {error}") from error


def metric(port, name, /, **labels):
    """The sum of the samples that have these labels, or None if there is none."""
    samples = map(SAMPLE.fullmatch, fetch(port, "/metrics").splitlines())
    values = [float(s[3]) for s in samples
              if s and s[1] == name and labels.items() <= dict(LABEL.findall(s[2] or "")).items()]
    return sum(values) if values else None


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def prometheus(knap):
    """Yields a function from a query to its [(labels, value)]."""
    port = free_port()

    def query(text):
        answer = fetch(port, "/api/v1/query?" + urllib.parse.urlencode({"query": text}))
        return [(row["metric"], float(row["value"][1]))
                for row in json.loads(answer)["data"]["result"]]

    with tempfile.TemporaryDirectory(prefix="knap-test-") as folder:
        job = {"job_name": "knap", "scrape_interval": "500ms",
               "static_configs": [{"targets": [f"127.0.0.1:{knap.metrics_port}"]}]}
        Path(folder, "config").write_text(json.dumps({"scrape_configs": [job]}))
        with running("prometheus", f"--config.file={folder}/config",
                     f"--storage.tsdb.path={folder}/data",
                     f"--web.listen-address=127.0.0.1:{port}"):
            yield query


class Jaeger:
    """Takes Zipkin's spans at `endpoint`."""

    def __init__(self):
        self.port, self.zipkin_port = free_port(), free_port()
        self.endpoint = f"http://127.0.0.1:{self.zipkin_port}/api/v2/spans"

    @contextlib.contextmanager
    def running(self):
        require("jaeger")
        with running("jaeger", f"--collector.zipkin.host-port=127.0.0.1:{self.zipkin_port}",
                     f"--query.http-server.host-port=127.0.0.1:{self.port}"):
            until(lambda: fetch(self.port, "/api/services"), "Jaeger to start")
            yield self

    def trace(self, trace_id, *names):
        """The trace's spans by name, each with `parent` and its tags as a dict, once these are
        among them."""
        def check():
            spans = json.loads(fetch(self.port, f"/api/traces/{trace_id}"))["data"][0]["spans"]
            assert set(names) <= {span["operationName"] for span in spans}, spans
            return spans
        return {span["operationName"]: {
            **span, "parent": next((ref["spanID"] for ref in span["references"]), None),
            "tags": {tag["key"]: tag["value"] for tag in span["tags"]},
        } for span in until(check, f"the spans {names}")}
