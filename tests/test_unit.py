"""Runs each cmocka program in tests/unit, plain and under ASan and UBSan."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT, sanitizer_settings

PROGRAMS = sorted(path.stem for path in (ROOT / "tests" / "unit").rglob("*_test.c"))


def run_program(name, *arguments):
    environment = {
        **os.environ,
        "CMOCKA_MESSAGE_OUTPUT": "stdout",
        **(sanitizer_settings() if name.endswith("_san") else {}),
    }
    return subprocess.run(
        [BUILD / "tests" / name, *arguments],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=900,
    )


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, record_property):
    """One after the other, so that the sanitized twin finds its kernels in the driver's cache."""
    results = [run_program(name), run_program(name + "_san")]
    output = "".join(result.stdout for result in results)
    started = len(re.findall(r"^\[ RUN +\]", output, re.MULTILINE))
    passed = len(re.findall(r"^\[ +OK \]", output, re.MULTILINE))
    record_property("passed", passed)
    record_property("failed", max(started - passed, 1))
    assert [result.returncode for result in results] == [0, 0], output
    assert passed > 0, output


@pytest.mark.slow
def test_every_matrix_unit_takes_every_variation():
    result = run_program("matrix_instruction_test", "thorough")
    assert result.returncode == 0, result.stdout
