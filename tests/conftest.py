"""Keeps caches under build/, and ends a run with one count of the C and Python tests."""

import caches  # noqa: F401
import pytest

pytest.register_assert_rewrite("harness")


def count(reports, outcome):
    """A test that runs a C program records how many cases it held."""
    return sum(dict(getattr(report, "user_properties", ())).get(outcome, 1) for report in reports)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput") or not reporter.stats:
        return
    passed = count(reporter.stats.get("passed", []), "passed")
    failed = count(reporter.stats.get("failed", []) + reporter.stats.get("error", []), "failed")
    reporter.write_line(f"{passed} passed, {failed} failed")
