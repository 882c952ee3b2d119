"""Fixtures of the end-to-end tests. They need root. $KNAP names the binary under test:

    sudo KNAP=build/sanitize/knap /usr/bin/python3 -m pytest tests/e2e/test_api.py

With --kubernetes, those marked `both_modes` run against an install on the test cluster instead.
"""
import contextlib
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

from harness import cluster, host  # noqa: E402
from harness.installed import Installed  # noqa: E402
from harness.server import Knap  # noqa: E402

LOG_TAIL = 6000
# Those of a first standalone start's settings that the tests rely on.
AS_STANDALONE = {
    "config-network": {"autocreate-cluster-domain-claims": "true"},
    "config-features": {"multi-container-probing": "enabled",
                        "kubernetes.podspec-nodeselector": "enabled"},
}
running = []


def pytest_addoption(parser):
    parser.addoption("--kubernetes", action="store_true", help="test on the test cluster")


def pytest_configure(config):
    if config.option.kubernetes:
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        config.cluster = stack.enter_context(cluster.entered())
    else:
        host.isolate()


def pytest_collection_modifyitems(config, items):
    if config.option.kubernetes:
        items[:] = [item for item in items
                    if item.get_closest_marker("both_modes") and
                    not item.get_closest_marker("standalone") and
                    "own_knap" not in item.fixturenames]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for server in running:
            if isinstance(server, Installed) or server.log_path.exists():
                report.sections.append(("knap's log", server.log()[-LOG_TAIL:]))


@contextlib.contextmanager
def serving(*flags, start=True):
    with tempfile.TemporaryDirectory(prefix="knap-test-") as folder:
        server = Knap(folder, *flags)
        running.append(server)
        try:
            if start:
                server.start().import_image()
            yield server
        finally:
            running.remove(server)
            server.stop()


@pytest.fixture(scope="session")
def knap(pytestconfig):
    """A knap with the test app's image, shared by many tests: leave its settings alone."""
    if pytestconfig.option.kubernetes:
        installed = Installed(pytestconfig.cluster, AS_STANDALONE)
        running.append(installed)
        yield installed.install()
        installed.check_log()
    else:
        with serving("--workers", "2") as server:
            yield server


@pytest.fixture
def ns(knap):
    """A new namespace of the shared knap."""
    namespace = knap.namespace()
    yield namespace
    knap.discard(namespace)


@pytest.fixture
def own_knap():
    """own_knap(*flags, start=True) gives a knap that this test may configure, restart or kill."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(serving(*flags, **how))
