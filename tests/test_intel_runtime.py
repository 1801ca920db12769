"""Intel's plans on its CPU runtime, which has real subgroups, with DPAS in software.

That software follows Khronos's text, so it checks the descriptions in codegen/units/intel.c and the
macros that call the instruction. The unit tests' emulation follows from those descriptions.
"""

import os
import re
import subprocess

import numpy as np
import pytest
from cases import Cases
from drivers import intel_runtime, save_case
from harness import BUILD, clonx

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("smallest", "picked"), [(4, 4), (8, 8), (8, 32), (16, 16), (32, 64)])
def test_subgroup_reductions_are_right_for_any_size(smallest, picked, tmp_path):
    env = intel_runtime(tmp_path, SMALLEST_SUBGROUP=smallest, PICKED_SUBGROUP=picked)
    subprocess.run([BUILD / "tests/shuffles_test"], env=os.environ | env, check=True, timeout=900)


def test_those_reductions_do_use_the_subgroups(tmp_path):
    env = intel_runtime(tmp_path, SMALLEST_SUBGROUP=16, PICKED_SUBGROUP=8)
    done = subprocess.run([BUILD / "tests/shuffles_test"], env=os.environ | env, timeout=900)
    assert done.returncode > 0


def exact(c, *shape):
    """Halves hold these, so that only the order of the sums differs from ONNX Runtime's."""
    return (c.random.integers(-16, 17, shape) / 16).astype(np.float32)


def products():
    c = Cases()
    x = c.given(exact(c, 150, 200))
    c.add("Gemm", x, exact(c, 200, 136), c.weight(136))
    c.add("MatMul", c.given(exact(c, 2, 37, 75)), c.given(exact(c, 2, 75, 41)))
    c.add("Gemm", c.given(exact(c, 520, 24)), c.given(exact(c, 520, 40)), transA=1)
    return c, "matrix"


def convolutions():
    c = Cases()
    c.add("Conv", c.given(exact(c, 2, 3, 13, 11)), exact(c, 22, 3, 3, 3), pads=[1, 1, 0, 1])
    x = c.step("Transpose", c.given(exact(c, 1, 9, 7, 48)), perm=[0, 3, 1, 2])
    c.add("Conv", x, exact(c, 72, 24, 3, 3), pads=[1] * 4, strides=[2, 1], group=2)
    return c, "matrix"


def attention():
    c = Cases()
    for queries, keys, size in (37, 75, 40), (130, 201, 64):
        q = c.step("Mul", c.given(exact(c, 3, queries, size)), np.float32(0.5))
        k = c.step("Transpose", c.given(exact(c, 3, keys, size)), perm=[0, 2, 1])
        scores = c.step("Add", c.step("MatMul", q, k), c.given(exact(c, queries, keys)))
        c.add("MatMul", c.step("Softmax", scores), c.given(exact(c, 3, keys, size)))
    return c, "matrix_attention"


def integer_products():
    c = Cases()

    def any_bytes(dtype, *shape):
        return c.random.integers(0, 256, shape, np.uint8).view(dtype)

    for a, b in (np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8):
        x, weights = c.given(any_bytes(a, 45, 336)), any_bytes(b, 336, 72)
        # With mixed signs and all eight bits, ONNX Runtime's sums saturate on CPUs that lack VNNI.
        c.add("MatMulInteger", x, weights if a is b else weights >> 1)
    x = c.given(any_bytes(np.uint8, 2, 16, 9, 7))
    c.add("ConvInteger", x, any_bytes(np.uint8, 23, 16, 3, 3), np.uint8(7), pads=[1] * 4)
    return c, "matrix"


def check(specimen, lanes, folder, dpas="right", status=0):
    env = intel_runtime(folder, SMALLEST_SUBGROUP=lanes, HAS_DPAS=dpas)
    c, kind = specimen()
    case = save_case(folder / "case", c.model(), c.inputs())
    bundle = folder / "model.clonx"
    plan = f"intel-dpas{lanes}"
    clonx("compile", case / "model.onnx", "--precision", "fp16", "-o", bundle)
    clonx("inspect", bundle, "--kernels", folder)
    kernels = re.findall(rf"kernel void {kind}_\d+", (folder / f"{plan}.cl").read_text())
    assert len(kernels) >= len(c.outputs)
    # Only attention rounds anything: its weights.
    tolerances = ["--rtol", 1e-6, "--atol", 5e-4 if specimen is attention else 1e-5]
    return clonx("check", bundle, case, "--plan", plan, *tolerances, env=env, status=status), env


@pytest.mark.parametrize("lanes", [8, 16])
@pytest.mark.parametrize("specimen", [products, convolutions, attention, integer_products])
def test_dpas_kernels_pass_their_trial_and_are_right(specimen, lanes, tmp_path):
    _, env = check(specimen, lanes, tmp_path)
    assert "its product is right" in clonx("devices", "--json", env=env).stdout


def test_a_wrong_instruction_is_noticed(tmp_path):
    result, _ = check(products, 16, tmp_path, dpas="wrong", status=1)
    assert re.search("self-check|differs from the plain", result.stdout + result.stderr)
