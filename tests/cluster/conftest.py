"""Fixtures of the tests that only Kubernetes mode has. They need root, and run one at a time on the
cluster of `tests/cluster/run up`, or on one of their own if none is up:

    sudo KNAP=build/knap /usr/bin/python3 -m pytest tests/cluster/test_remote.py
"""
import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness.cluster import entered  # noqa: E402
from harness.installed import Installed  # noqa: E402

LOG_TAIL = 8000


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    knap = item.funcargs.get("knap")
    if report.failed and knap:
        with contextlib.suppress(Exception):  # the test may have left the API server down
            report.sections.append(("knap's log", knap.log()[-LOG_TAIL:]))


@pytest.fixture(scope="session")
def cluster():
    with entered() as running:
        yield running


@pytest.fixture(scope="module")
def knap(cluster, request):
    """An install with the flags in the module's INSTALL, if it has any. A module may change it as
    it likes: see Installed.changed."""
    installed = Installed(cluster).install(*getattr(request.module, "INSTALL", ()))
    yield installed
    installed.check_log()


@pytest.fixture
def ns(knap):
    """A new namespace."""
    namespace = knap.namespace()
    yield namespace
    knap.discard(namespace)
