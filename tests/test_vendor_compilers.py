"""AMD's and Intel's plans under those makers' compilers, which need no GPU."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from cases import Cases
from harness import ROOT, clonx, save_model

sys.path.append(str(ROOT / "scripts"))
from vendors import ToolError, amd

pytestmark = pytest.mark.slow

GENERATIONS = {
    "amd-gfx11": "gfx1100 gfx1103 gfx1151",
    "amd-gfx12": "gfx1200 gfx1201",
    "amd-cdna": "gfx908 gfx90a gfx942",
}
WITHOUT_MATRIX_UNITS = "gfx803 gfx900 gfx906 gfx90c gfx1010 gfx1012 gfx1032"
CHIPS = " ".join([*GENERATIONS.values(), WITHOUT_MATRIX_UNITS]).split()


def has_amds_compiler():
    try:
        amd.find_libraries("gfx1201")
    except ToolError:
        return False
    return amd.find_clang() >= "clang-19"


needs_amd = pytest.mark.skipif(not has_amds_compiler(), reason="needs clang-19, rocm-device-libs")
needs_intel = pytest.mark.skipif(not shutil.which("ocloc"), reason="needs intel-opencl-icd")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has products of halves and of bytes, a reduction, and guarded loads of halves."""
    c = Cases()
    x = c.step("Conv", c.input(1, 16, 9, 9), c.weight(32, 16, 3, 3))
    c.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    c.add("Softmax", c.input(4, 512))
    c.add("MatMulInteger", c.input(64, 64, dtype=np.uint8, low=0), np.ones((64, 64), np.int8))
    return save_model(c.model(), tmp_path_factory.mktemp("model"))


def write_plan(model, plan, folder):
    clonx("inspect", model, "--precision", "fp16", "--target", plan, "--kernels", folder)
    return folder / f"{plan}.cl"


def is_accepted(source, chip, *options):
    """A fatal error, which would end a driver's process, fails the test."""
    command = [amd.find_clang(), "-cl-std=CL1.2", "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}"]
    command += ["-nogpulib", "-O1", "-w", "-S", "-o", "-", *options, source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert not re.search("error in backend|LLVM ERROR|PLEASE submit", done.stderr), done.stderr
    return done.returncode == 0


@needs_amd
@pytest.mark.parametrize("plan", GENERATIONS)
def test_other_generations_refuse_a_unit_with_an_ordinary_error(plan, model, tmp_path):
    source = write_plan(model, plan, tmp_path)
    assert [chip for chip in CHIPS if is_accepted(source, chip)] == GENERATIONS[plan].split()


@needs_amd
@pytest.mark.parametrize("plan", ["amd-gfx11", "amd-gfx12"])
def test_waves_of_64_refuse_wmma_with_an_ordinary_error(plan, model, tmp_path):
    source, chip = write_plan(model, plan, tmp_path), GENERATIONS[plan].split()[0]
    assert not is_accepted(source, chip, "-mwavefrontsize64")
    # Later versions of clang lack that macro.
    assert not is_accepted(source, chip, "-mwavefrontsize64", "-U__AMDGCN_WAVEFRONT_SIZE")


@needs_amd
@pytest.mark.parametrize("plan", ["amd-dot", "gpu-amd"])
def test_every_chip_accepts_the_other_plans(plan, model, tmp_path):
    source = write_plan(model, plan, tmp_path)
    assert [chip for chip in CHIPS if not is_accepted(source, chip)] == []
    for chip in "gfx1032", "gfx1100", "gfx1201":
        assert is_accepted(source, chip, "-mwavefrontsize64")


def check_spills(model, *options):
    command = [sys.executable, ROOT / "scripts" / "check_spills.py", model, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@needs_amd
@pytest.mark.parametrize("gpu", ["gfx1032", "gfx1100", "gfx1201", "gfx942"])
def test_amds_code_has_the_instructions_for_halves_and_bytes(gpu, model):
    status, report = check_spills(model, "--precision", "fp16", "--gpu", gpu)
    assert status == 0, report
    assert report.count(" use v_") == 2


@needs_amd
def test_serial_loads_are_found_where_there_are_some(model):
    options = ["--precision", "fp16", "--gpu", "gfx1032", "--target", "gpu"]
    status, report = check_spills(model, *options)
    assert status == 1
    assert "loads one at a time" in report


@needs_intel
def test_the_demo_does_not_spill_on_iris_xe():
    status, report = check_spills(ROOT / "models/demo/digits.onnx", "--gpu", "tgllp")
    assert status == 0, report


@needs_intel
def test_spills_are_found_where_there_are_some(tmp_path):
    c = Cases(opset=23)
    c.add("Attention", *(c.input(32, 12, 128, 64) for _ in "qkv"))
    arguments = [save_model(c.model(), tmp_path), "--precision", "fp32", "--gpu", "tgllp"]
    assert check_spills(*arguments)[0] == 0
    assert "1 of 1 kernels spill" in check_spills(*arguments, "--target", "gpu")[1]
