"""A number that is too large for an internal half fails the run, and the remedy cures it."""

import re
import shlex

import clonx as package
import numpy as np
import pytest
from cases import Cases, ints
from drivers import preload, use_driver
from harness import assert_close, clonx, run_model, run_onnxruntime, save_model, save_tensor
from onnx import TensorProto
from test_float16_models import HALF, in_float32
from test_oclgrind import run_checked

FP16 = ["--precision", "fp16"]
NAMES = ["it's [1]*\\?", "it's 1?"]  # as a glob, the first would match the second
slow = pytest.mark.slow


def layers(dtype):
    """Each layer passes 65,504, and the result does not."""
    c = Cases()
    x = c.input(6, 16, dtype=dtype, low=1e4, high=3e4)
    for name in NAMES:
        x = c.step("MatMul", x, c.weight(16, 16, low=0).astype(dtype))
        c.nodes[-1].name = name
        x = c.step("Relu", x)
    c.add("LayerNormalization", x, np.ones(16, dtype))
    return c.model(), c.inputs()


def follow_remedies(model, inputs, options):
    """Returns the nodes that were named, and the outputs in the end."""
    named = []
    while len(named) < 9:
        try:
            return named, run_model(model, inputs, "gpu", options)
        except AssertionError as failure:
            found = re.search(
                r"node '(.*?)'[: ][ (].*too large for float16.*adding (.*)", str(failure)
            )
            assert found, failure
            named.append(found[1])
            options = [*options, *shlex.split(found[2])]
    raise AssertionError(named)


@pytest.mark.parametrize(
    ("dtype", "options"), [pytest.param(np.float32, FP16, marks=slow), (HALF, [])]
)
def test_the_remedies_lead_to_the_right_result(dtype, options):
    model, inputs = layers(dtype)
    named, outputs = follow_remedies(model, inputs, ["--target", "gpu", *options])
    assert named == NAMES
    assert_close(outputs, in_float32(model, inputs), l2=2e-3)


@pytest.mark.parametrize(
    ("dtype", "options"), [pytest.param(np.float32, {"precision": "fp16"}, marks=slow), (HALF, {})]
)
def test_python_follows_them_by_itself(dtype, options):
    model, inputs = layers(dtype)
    session = package.InferenceSession(model.SerializeToString(), plan="gpu", **options)
    assert_close(session.run(None, inputs), in_float32(model, inputs), l2=2e-3)


@slow
def test_a_piece_of_a_concat_and_a_copy_for_a_product_are_watched():
    c = Cases()
    x = c.input(6, 16, low=1e4, high=3e4)
    pieces = [c.step("MatMul", y, c.weight(16, 16, low=0)) for y in (x, c.input(6, 16))]
    c.add("MatMul", c.step("Concat", *pieces, axis=1), c.weight(32, 16))
    c.add("MatMul", c.add("MatMul", x, c.weight(16, 8, low=0)), c.weight(8, 16))
    model, inputs = c.model(), c.inputs()
    named, outputs = follow_remedies(model, inputs, ["--target", "gpu", *FP16])
    assert len(named) == 2
    assert_close(outputs, run_onnxruntime(model, inputs), l2=2e-3)


def test_what_the_model_itself_makes_infinite_is_no_fault():
    c = Cases()
    weights = c.weight(16, 16, low=0.1).astype(HALF)
    x = np.ones((6, 16), HALF)
    x[1, 0], x[2, 0], x[3, 0] = np.inf, -np.inf, np.nan
    c.add("MatMul", c.step("MatMul", c.given(x), weights), weights)
    large = c.input(6, 16, dtype=HALF, low=4e4, high=6e4)
    c.add("Concat", c.step("MatMul", large, weights), large, axis=0)
    cast = c.step("Cast", c.input(6, 16, low=1e5, high=2e5), to=TensorProto.FLOAT16)
    c.add("MatMul", cast, weights)
    model, inputs = c.model(), c.inputs()
    with np.errstate(over="ignore", invalid="ignore"):
        expected = [y.astype(HALF) for y in run_onnxruntime(model, inputs)]
    assert all(np.isinf(y).any() for y in expected)
    assert_close(run_model(model, inputs, "gpu"), expected, rtol=2**-8)


def test_an_overflow_is_named_before_the_bad_index_that_it_causes():
    c = Cases()
    x = c.input(6, 16, low=1e4, high=3e4)
    hidden = c.step("MatMul", x, c.weight(16, 16, low=0))
    is_nan = c.step("IsNaN", c.step("MatMul", hidden, c.weight(16, 16)))
    c.add("Gather", c.input(4), c.step("Where", is_nan, ints(9), ints(1)))
    model, inputs = c.model(), c.inputs()
    named, outputs = follow_remedies(model, inputs, ["--target", "gpu", *FP16])
    assert named == [f"MatMul:{hidden}"]
    assert_close(outputs, run_onnxruntime(model, inputs))


def run_arguments(plan, folder):
    model, inputs = layers(HALF)
    x = save_tensor(folder / "x.pb", *inputs.values())
    return "run", save_model(model, folder), x, "--target", plan, "--plan", plan


@pytest.mark.parametrize("driver", ["clover", "rusticl"])
def test_mesa_finds_the_first_overflow(driver, tmp_path, monkeypatch):
    use_driver(driver, monkeypatch)
    assert f"node '{NAMES[0]}'" in clonx(*run_arguments("portable", tmp_path), status=1).stderr


@pytest.mark.parametrize("plan", ["gpu", "cpu"])
def test_the_report_does_not_race(plan, tmp_path):
    result, _ = run_checked(tmp_path, *run_arguments(plan, tmp_path), status=1)
    assert f"node '{NAMES[0]}'" in result.stderr


def test_the_fault_is_found_in_the_host_s_memory_too(tmp_path):
    driver = preload("host_buffers", tmp_path)
    errors = clonx(*run_arguments("gpu", tmp_path), status=1, env=driver).stderr
    assert "mapped a buffer on the host" in errors and f"node '{NAMES[0]}'" in errors
