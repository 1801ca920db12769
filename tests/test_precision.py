"""--precision and --keep-fp32, against ONNX Runtime in fp32."""

import json

import numpy as np
import pytest
import small_networks as networks
from harness import (
    PLANS,
    assert_close,
    clonx,
    compile_model,
    port,
    relative_l2,
    run_model,
    run_onnxruntime,
    save_model,
    save_tensor,
)

FP16 = ("--precision", "fp16")
TOLERANCE = 4e-3
WIDTH = 64

each_plan = pytest.mark.parametrize("plan", PLANS)


def rows(deviation=1.0):
    return np.random.default_rng(1).normal(0, deviation, (12, WIDTH)).astype(np.float32)


def dense(b, x, gain=1.0):
    return b.add("MatMul", x, b.normal(gain / WIDTH**0.5, WIDTH, WIDTH))


def finish(b, *other_inputs):
    return b.finish([port("x", shape=rows().shape), *other_inputs], None)


def two_layers():
    b = networks.Builder("dynamo")
    dense(b, b.add("Relu", dense(b, "x")))
    return finish(b)


def assert_agrees(model, inputs, plan):
    actual = run_model(model, inputs, plan, FP16)
    assert_close(actual, run_onnxruntime(model, inputs), l2=TOLERANCE)


@each_plan
def test_convolutions(plan):
    assert_agrees(networks.resnet("dynamo"), networks.image_inputs(), plan)


@each_plan
def test_a_transformer_with_padding(plan):
    assert_agrees(networks.minilm("published"), networks.text_inputs(3, 17), plan)


def test_a_mask_that_is_an_input_may_hide_a_whole_row():
    b = networks.Builder("dynamo")
    dense(b, b.add("Softmax", b.add("Add", dense(b, "x"), "mask")))
    mask = np.where(rows() > 0, networks.LOWEST, 0).astype(np.float32)
    mask[3] = networks.LOWEST
    assert_agrees(finish(b, port("mask", shape=mask.shape)), {"x": rows(), "mask": mask}, "gpu")


def test_a_residual_stream_may_pass_the_largest_half():
    b = networks.Builder("dynamo")
    stream = b.add("Add", "x", dense(b, b.add("Tanh", "x")))
    for _ in range(3):
        normal = b.add("LayerNormalization", stream, b.scales(WIDTH))
        stream = b.add("Add", stream, dense(b, normal))
    dense(b, b.add("LayerNormalization", stream, b.scales(WIDTH)))
    x = rows()
    x[:, 5] = 3e5
    assert_agrees(finish(b), {"x": x}, "gpu")


@pytest.mark.parametrize("gain", [1e6, 1e-7])
def test_extreme_weights_and_what_they_make(gain):
    b = networks.Builder("dynamo")
    dense(b, b.add("Relu", dense(b, "x", gain)), 1 / gain)
    assert_agrees(finish(b), {"x": rows()}, "gpu")


def test_squares_of_large_activations():
    b = networks.Builder("dynamo")
    hidden = dense(b, "x")
    dense(b, b.add("Mul", hidden, hidden))
    assert_agrees(finish(b), {"x": rows(1000)}, "gpu")


@each_plan
def test_weights_take_half_the_room(plan, tmp_path):
    reports, sizes = {}, {}
    for precision in ("tf32", "fp16"):
        bundle = compile_model(two_layers(), tmp_path, "--precision", precision, "--target", plan)
        result = clonx("bench", bundle, "--plan", plan, "--runs", 1, "--json")
        reports[precision], sizes[precision] = json.loads(result.stdout), bundle.stat().st_size
        assert reports[precision]["precision"] == precision
        assert json.loads(clonx("inspect", bundle, "--json").stdout)["precision"] == precision
    assert sizes["fp16"] < sizes["tf32"]
    assert reports["fp16"]["weight_bytes"] < 0.6 * reports["tf32"]["weight_bytes"]
    assert plan == "cpu" or reports["fp16"]["launches"] == reports["tf32"]["launches"]


def test_keeping_nodes_in_fp32():
    model, inputs = two_layers(), {"x": rows()}
    expected = run_onnxruntime(model, inputs)[0]

    def error(*globs):
        options = [word for glob in globs for word in ("--keep-fp32", glob)]
        return relative_l2(run_model(model, inputs, "gpu", [*FP16, *options])[0], expected)

    assert error() > error("MatMul_2") > 1e-5 > error("MatMul_0", "*_2")


def test_check_allows_for_rounding(tmp_path):
    model = save_model(two_layers(), tmp_path)
    clonx("check", model, save_tensor(tmp_path / "x.pb", rows()), *FP16, "--plan", "gpu")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--precision", "bf16"], 2, "fp32, tf32 and fp16"),
        ([*FP16, "--keep-fp32", ""], 2, "a pattern"),
        ([*FP16, "--keep-fp32", "Relu*", "--keep-fp32", "MatMul"], 1, "'MatMul' matches no node"),
    ],
)
def test_bad_options(options, status, message, tmp_path):
    model = save_model(two_layers(), tmp_path)
    assert message in clonx("compile", model, *options, status=status).stderr
    assert not (tmp_path / "model.clonx").exists()
