"""Usage: tests/run.py OPTIMISED SANITIZED. Runs the tests of `make test` on these build folders."""
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent
UNIT_TIMEOUT_S = 120
# The tests mostly wait, for windows and timeouts, so there are more workers than cores.
WORKERS = min(2 * len(os.sched_getaffinity(0)) + 1, 12)
# The sanitized build runs every end-to-end test but these, which are slow and walk paths that other
# tests walk too.
SLOW = ["test_clients.py", "test_guides.py", "test_install.py", "test_parity.py"]
# The optimised build runs those, and these again, since speed and the allocator bear on them.
TWICE = ["test_adoption.py", "test_event_crash.py", "test_gateway.py", "test_http.py",
         "test_isolation.py", "test_limits.py", "test_main_job.py", "test_soak.py",
         "test_streaming.py", "test_upgrade.py"]


def run_unit_program(program):
    isolated = ["unshare", "--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$0"']
    result = subprocess.run(["timeout", "-s", "KILL", str(UNIT_TIMEOUT_S), *isolated, program],
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    passed = len(re.findall(r"^\[ +OK \]", result.stdout, re.M))
    if result.returncode == 0 and passed:
        return passed, 0
    print(f"{program} failed with status {result.returncode}:\n{result.stdout}", flush=True)
    started = len(re.findall(r"^\[ RUN +\]", result.stdout, re.M))
    return passed, max(started - passed, 1)


def run_unit(builds):
    sources = sorted((TESTS / "unit").rglob("*_test.c"))
    names = ["_".join(source.relative_to(TESTS / "unit").with_suffix("").parts)
             for source in sources]
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(run_unit_program,
                             [build / "tests/unit" / name for name in names for build in builds]))


def run_e2e(build, arguments):
    with tempfile.NamedTemporaryFile() as report:
        status = subprocess.call(
            [sys.executable, "-B", "-m", "pytest", f"--junitxml={report.name}", *arguments],
            env={**os.environ, "KNAP": str(build / "knap"), "PYTHONDONTWRITEBYTECODE": "1"})
        cases = list(ElementTree.parse(report.name).iter("testcase"))
    outcomes = [{child.tag for child in case} for case in cases]
    failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    return [(passed, failed or int(status != 0))]


def summarise(counts):
    passed, failed = map(sum, zip(*counts))
    print(f"{passed} passed, {failed} failed")
    return failed != 0


def main():
    optimised, sanitized = (Path(build).resolve() for build in sys.argv[1:])
    print("-- unit tests of both builds", flush=True)
    counts = run_unit([optimised, sanitized])
    others = sorted({path.name for path in (TESTS / "e2e").glob("test_*.py")} - set(SLOW))
    for build, files in (optimised, SLOW + TWICE), (sanitized, others):
        print(f"-- end-to-end tests of {build}", flush=True)
        # A file stays with one worker, or each worker would run its module's fixtures again.
        counts += run_e2e(build, ["-q", f"-n{WORKERS}", "--dist=loadfile",
                                  *(TESTS / "e2e" / name for name in files)])
    return summarise(counts)


if __name__ == "__main__":
    sys.exit(main())
