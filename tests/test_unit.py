"""Runs each cmocka program in tests/unit, plain and under ASan and UBSan."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT, sanitizer_settings

PROGRAMS = sorted(path.stem for path in (ROOT / "tests" / "unit").rglob("*_test.c"))


@pytest.mark.parametrize("name", [name + twin for name in PROGRAMS for twin in ("", "_san")])
def test_program(name, record_property):
    environment = {
        **os.environ,
        "CMOCKA_MESSAGE_OUTPUT": "stdout",
        **(sanitizer_settings() if name.endswith("_san") else {}),
    }
    result = subprocess.run(
        [BUILD / "tests" / name],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=900,
    )
    started = len(re.findall(r"^\[ RUN +\]", result.stdout, re.MULTILINE))
    passed = len(re.findall(r"^\[ +OK \]", result.stdout, re.MULTILINE))
    record_property("passed", passed)
    record_property("failed", max(started - passed, 1))
    assert result.returncode == 0, result.stdout
    assert passed > 0, result.stdout
