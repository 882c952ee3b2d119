"""knap simulate, which needs no server."""
import json

import pytest

from harness.namespace import service
from harness.server import Knap

# Thirteen requests of a second, five minutes apart.
TIMES = [1_900_000_000 + 300 * i for i in range(13)]
PAIRS = "".join(f"{time} 1\n" for time in TIMES)


@pytest.fixture
def simulate(tmp_path):
    def run(log, *args, **how):
        return Knap(tmp_path).cli("simulate", "-", *args, input=log, **how)
    return run


def record(time, name, waited):
    return json.dumps({"httpRequest": {"latency": f"{waited + 1}s"}, "time": str(time),
                       "waited": f"{waited}s", "namespace": "default", "service": name,
                       "revision": f"{name}-00001"}) + "\n"


def cold_starts(result):
    return [row["coldStarts"] for row in json.loads(result.stdout)["results"]]


def test_compares_idle_times_by_default(simulate):
    lines = simulate(PAIRS, "--cold-start", "10s").stdout.splitlines()
    assert lines[0] == "13 requests in 1h0m1s. A pod starts in 10s."
    assert lines[3].split()[:7] == ["unchanged", "13", "13", "10s", "10s", "10s", "0"]
    assert lines[5].split() == ["scale-to-zero-pod-retention-period=5m", "1", "1", "769ms", "10s",
                                "10s", "0", "1", "1.00"]


def test_sets_combine_over_the_files_settings(simulate, tmp_path):
    manifest = tmp_path / "service.json"
    manifest.write_text(json.dumps(service("a", scaling={"window": "10m", "min-scale": 0})))
    result = simulate(PAIRS, "--cold-start=10s", "-f", manifest, "-ojson",
                      "--set", "stable-window=1m,6m", "--set", "minScale=0,1")
    assert cold_starts(result) == [1, 13, 0, 1, 0]
    result = simulate(PAIRS, "--cold-start=10s", "-ojson", "--set", "enable-scale-to-zero=false")
    assert cold_starts(result) == [13, 0]


def test_picks_a_service_and_learns_its_cold_start(simulate):
    log = "knap is ready\n" + "".join(record(time, "a", 40) + record(time + 2, "a", 38) +
                                      record(time, "b", 0) for time in reversed(TIMES))
    result = simulate(log, "--service", "a", "-ojson")
    report = json.loads(result.stdout)
    assert (report["requests"], report["coldStartSeconds"]) == (26, 40)
    assert report["results"][0]["meanWaitSeconds"] == 39
    assert "left out: 1, starting with line 1" in result.stderr


@pytest.mark.parametrize("log", [
    "\ufeff2030-03-17T17:46:40Z,1.5\r\n2030-03-17T19:46:40+01:00,1\r\n",
    'time;seconds\n\n"1900000000";"1.5"\n 1900003600 ; 1s',
    "2030-03-17 17:46:40Z\t1500ms\n2030-03-17 18:46:40Z\t1\n",
])
def test_reads_pairs_as_people_write_them(simulate, log):
    report = json.loads(simulate(log, "--cold-start=1s", "-ojson").stdout)
    assert (report["requests"], report["spanSeconds"]) == (2, 3601)


@pytest.mark.parametrize("log, args, message", [
    ("", [], "has no requests"),
    ("1900000000 1,5\n", [], "has no requests"),
    ("1900000000000 1\n", [], "has no requests"),
    (PAIRS, [], "--cold-start 45s"),
    ("0 1\n" + PAIRS, [], "over 400 days"),
    (record(1, "a", 1) + record(1, "b", 1), [], "2 services (default/a, default/b)"),
    (record(1, "a", 1), ["--service", "b"], "none of its 1 requests"),
    (PAIRS, ["--set", "windw=1m"], 'did you mean "window"'),
    (PAIRS, ["--set", "window=1s"], "window=1s: autoscaling.knative.dev/window"),
    (PAIRS, ["--set", "class=hpa.autoscaling.knative.dev"], "scales by requests"),
], ids=lambda value: value if isinstance(value, str) and "\n" not in value else "")
def test_says_what_is_wrong(simulate, log, args, message):
    result = simulate(log, *args, check=False)
    assert result.returncode and message in result.stderr and not result.stdout
