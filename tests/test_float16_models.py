"""Models that are stored as float16, against ONNX Runtime, which computes them in float32."""

import json
import re

import numpy as np
import onnx
import pytest
import small_networks as networks
import test_state
from cases import Cases, ints
from harness import (
    assert_close,
    clonx,
    compile_model,
    relative_l2,
    run_model,
    run_onnxruntime,
    save_model,
    save_tensor,
)
from onnx import TensorProto, numpy_helper

HALF = np.float16
ROUNDING = {"rtol": 2**-9, "atol": 1e-3}


def as_halves(model):
    """With float16 wherever it has float32."""
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == TensorProto.FLOAT:
            array = numpy_helper.to_array(tensor).clip(-65504, 65504).astype(HALF)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    for port in [*graph.input, *graph.output]:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def widened(array):
    return array.astype(np.float32) if array.dtype == HALF else array


def in_float32(model, inputs):
    """ONNX Runtime has float16 kernels for a few operators, and overflows in those."""
    wide = onnx.ModelProto.FromString(model.SerializeToString())
    for port in wide.graph.input:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT16:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    for weight in wide.graph.initializer:
        weight.CopyFrom(
            numpy_helper.from_array(widened(numpy_helper.to_array(weight)), weight.name)
        )
    results = run_onnxruntime(wide, {name: widened(x) for name, x in inputs.items()})
    with np.errstate(over="ignore"):
        return [
            y.astype(x.dtype) for x, y in zip(run_onnxruntime(model, inputs), results, strict=True)
        ]


def large(c, *shape):
    """Its squares pass 65,504."""
    return c.input(*shape, dtype=HALF, low=300, high=900)


def square(c, x):
    return c.step("Mul", x, x)


def test_intermediates_may_pass_the_largest_half():
    c = Cases()
    x = large(c, "n", 16)
    mean = c.step("ReduceMean", c.step("Pow", x, HALF(2)), ints(-1))
    c.add("Div", x, c.step("Sqrt", c.step("Add", mean, HALF(1e-5))))
    rows = large(c, 400, 4)
    c.add("Div", c.step("ReduceSum", rows, ints(0)), HALF(400))
    c.add("Div", c.step("CumSum", rows, np.int64(0)), HALF(400))
    mask = c.given(HALF([[0, -65504], [-65504, -65504]]))
    c.add("Softmax", c.step("Add", c.step("Add", c.given(HALF([[32, 0], [0, 64]])), mask), mask))
    mixed = c.step("MatMul", square(c, x), c.weight(16, 16, low=0).astype(HALF))
    c.add("LayerNormalization", mixed, np.ones(16, HALF))
    c.add("ArgMax", square(c, x), axis=1)
    c.add("Sqrt", c.step("Cast", square(c, x), to=TensorProto.FLOAT))
    c.check({"n": 3}, oracle=in_float32, **ROUNDING)


def test_they_may_be_moved_and_be_constants():
    c = Cases()
    x = large(c, 3, 4)
    squares = c.add("Mul", x, x)  # as an output it is infinite, but not for its readers
    c.add("Sqrt", c.step("Transpose", squares))
    c.add("Sqrt", c.step("Concat", x, square(c, x), axis=0))
    c.add("Sqrt", c.step("Gather", square(c, x), c.given(ints(2, 0))))
    c.add("Sqrt", c.step("ScatterND", x, ints(1).reshape(1, 1), square(c, large(c, 1, 4))))
    c.add("Sqrt", c.step("TopK", square(c, x), ints(2), outputs=2)[0])
    for constant in (HALF(400), HALF([300, 400, 500, 600])):
        c.add("Div", square(c, x), c.step("Mul", constant, constant))
    c.check(oracle=in_float32, **ROUNDING)


def test_the_model_s_own_casts_round():
    c = Cases()
    x = c.given(np.float32([1 + 2**-12, 1e5, -1e5]))
    rounded = c.step("Cast", x, to=TensorProto.FLOAT16)
    c.add("Sub", c.step("Cast", rounded, to=TensorProto.FLOAT), x)
    c.add("Mul", rounded, c.step("CastLike", np.float32(1e5), rounded))
    expected = [np.float32([-(2**-12), np.inf, -np.inf]), HALF([np.inf, np.inf, -np.inf])]
    c.check(oracle=lambda model, inputs: expected, rtol=0, atol=0)


def test_branches_and_loops_hand_over_large_values():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (float16[2] x, bool flag, int64 n) => (float16[2] a, float16[2] b, float16[?, 2] c,
                                                 float16[2] d) {
            chosen, d = If(flag) <
                then_branch = t () => (float16[2] p, float16[2] q) { p = Mul(x, x) q = Neg(x) },
                else_branch = e () => (float16[2] p, float16[2] q) { p = Identity(x) q = Abs(x) }>
            a = Sqrt(chosen)
            last, all = Loop(n, , x) <body = l (int64 i, bool go, float16[2] total) =>
                                               (bool on, float16[2] next, float16[2] each) {
                on = Identity(go)
                step = Mul(x, x)
                next = Add(total, step)
                each = Identity(next)
            }>
            b = Sqrt(last)
            c = Sqrt(all)
        }""")
    x = np.float32([300, 700])
    totals = x + np.arange(1, 4)[:, None] * x * x
    actual = run_model(model, {"x": HALF(x), "flag": np.array(True), "n": np.array(3)})
    assert_close(actual, list(map(HALF, [x, totals[-1] ** 0.5, totals**0.5, -x])), **ROUNDING)


def test_the_float32_part_of_a_model_keeps_its_digits():
    c = Cases()
    x = c.input(8, 64)
    for dtype in (np.float32, HALF):
        y = c.step("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        y = c.step("Relu", c.step("MatMul", y, c.weight(64, 64).astype(dtype)))
        c.add("MatMul", y, c.weight(64, 64).astype(dtype))
    model, inputs = c.model(), c.inputs()
    whole, halves = map(relative_l2, run_model(model, inputs), run_onnxruntime(model, inputs))
    assert whole < 1e-6 and halves < 2e-3


def final_graph(model, folder, *options):
    folder.mkdir()
    compile_model(model, folder, "--target", "gpu", "--dump-ir", folder / "ir", *options)
    return max((folder / "ir").glob("*.ir")).read_text()


@pytest.mark.parametrize("network", [networks.resnet, networks.minilm])
def test_it_is_treated_as_fp16_treats_a_float32_model(network, tmp_path):
    ours = final_graph(as_halves(network("dynamo")), tmp_path / "16")
    theirs = final_graph(network("dynamo"), tmp_path / "32", "--precision", "fp16")
    for word in (" fp16 ", " tf32 ", "{\n"):
        assert ours.count(word) == theirs.count(word)
    # The output is the one more.
    assert ours.count("] = f16(") == theirs.count("] = f16(") + 1 > 5


@pytest.mark.slow
def test_keep_fp32_needs_no_precision_and_check_allows_for_rounding(tmp_path):
    c = Cases()
    x = c.input(8, 64, dtype=HALF)
    hidden = c.step("Relu", c.step("MatMul", x, c.weight(64, 64).astype(HALF)))
    c.add("MatMul", hidden, c.weight(64, 64).astype(HALF))
    model, inputs = c.model(), c.inputs()
    expected = run_onnxruntime(model, inputs)[0]
    rounded = relative_l2(run_model(model, inputs)[0], expected)
    kept = relative_l2(run_model(model, inputs, compile_args=["--keep-fp32", "Relu*"])[0], expected)
    assert kept < rounded / 4
    clonx("check", save_model(model, tmp_path), save_tensor(tmp_path / "x.pb", inputs[x]))


def test_the_interpreter_is_as_wide_as_the_device(tmp_path):
    c = Cases()
    x = large(c, 4)
    c.add("Sqrt", square(c, x))
    clonx("check", save_model(c.model(), tmp_path), save_tensor(tmp_path / "x.pb", c.inputs()[x]))


@pytest.mark.parametrize(
    "attention", [test_state.spelled_out, test_state.operator, test_state.grouped_query]
)
def test_a_cache_of_halves_is_appended_to_and_read_as_it_is(attention, tmp_path):
    model = as_halves(test_state.decoder(attention))
    text = final_graph(model, tmp_path / "kept", *test_state.RULE)
    report = json.loads(clonx("inspect", tmp_path / "kept" / "model.clonx", "--json").stdout)
    assert [state["append_axis"] for state in report["states"]] == [2, 2]
    for graph in (text, final_graph(model, tmp_path / "copied")):
        assert set(re.findall(r": (\w+)\[[^]]*past[^]]*, 16\]", graph)) == {"f16"}
        assert '"MatMul:q" "MatMul:k" "MatMul:v"' in graph
