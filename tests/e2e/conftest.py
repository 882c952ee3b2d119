"""Fixtures of the end-to-end tests. They need root. $KNAP names the binary under test:

    sudo KNAP=build/sanitize/knap /usr/bin/python3 -m pytest tests/e2e/test_api.py
"""
import contextlib
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

from harness import host  # noqa: E402
from harness.server import Knap  # noqa: E402

LOG_TAIL = 6000
running = []


def pytest_configure():
    host.isolate()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for server in running:
            if server.log_path.exists():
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
def knap():
    """A knap with the test app's image, shared by many tests: leave its settings alone."""
    with serving("--workers", "2") as server:
        yield server


@pytest.fixture
def ns(knap):
    """A new namespace of the shared knap."""
    namespace = knap.namespace()
    yield namespace
    namespace.delete("namespaces", namespace.name)


@pytest.fixture
def own_knap():
    """own_knap(*flags, start=True) gives a knap that this test may configure, restart or kill."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(serving(*flags, **how))
