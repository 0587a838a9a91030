import os
import re
import signal
from pathlib import Path

import pytest

from tests.frontends.onnx.fixtures import light_networks, minilm  # noqa: F401


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and our children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("MEMPLAN_CORPUS")
    if not folder:
        pytest.skip("MEMPLAN_CORPUS is not set")
    return Path(folder)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_wrongly_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_wrongly_skipped((yield))


def _fail_if_wrongly_skipped(report):
    """Where `MEMPLAN_ALLOWED_SKIPS` is set, as in CI, a skip's reason must match that pattern."""
    allowed = os.environ.get("MEMPLAN_ALLOWED_SKIPS")
    if allowed and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if not re.search(allowed, reason):
            report.outcome, report.longrepr = "failed", f"This test must run here. {reason}"
    return report
