"""Valid models of kinds that compilers often get wrong, under every plan."""

import numpy as np
import onnx
import pytest
from cases import Cases, floats, ints
from harness import PLANS, assert_close, make_model, port, run_model, run_onnxruntime
from onnx import TensorProto, helper


def batch_norm(c, x, channels):
    return c.step("BatchNormalization", x, *(c.weight(channels, low=0.5) for _ in range(4)))


def convolutions_share_weights_but_not_what_follows(c):
    weight, bias = (c.step("Identity", c.weight(*shape)) for shape in [(4, 3, 3, 3), (4,)])
    x = c.input(1, 3, 5, 5)
    for _ in range(2):
        c.add("Relu", batch_norm(c, c.step("Conv", x, weight, bias), 4))
    c.add("Conv", x, weight, bias, pads=[1, 1, 1, 1])


def values_inside_a_fusable_chain_are_outputs(c):
    normalised = batch_norm(c, c.add("Conv", c.input(1, 2, 4, 5), c.weight(3, 2, 2, 2)), 3)
    c.outputs.append(normalised)
    c.add("Mul", normalised, c.add("Sigmoid", normalised))


def extreme_scales_after_a_product_make_no_nan(c):
    x = c.input(5, 8)
    c.add("Div", c.step("MatMul", x, c.weight(8, 4)), floats(0, 1, 2, 0))
    c.add("Mul", c.step("MatMul", x, c.weight(8, 4)), floats(np.inf, 1, 2, 0))
    tiny = c.input(5, 8, low=1e-10, high=2e-10)
    c.add("Mul", c.step("MatMul", tiny, c.weight(8, 4, low=1e9, high=2e9)), floats(1e30, 1, 2, 0))


def empty_operands_of_resize_are_absent(c):
    x = c.input(1, 1, 3, 4)
    c.add("Resize", x, floats(), floats(), ints(1, 1, 5, 3), mode="linear")
    c.add("Resize", x, floats(), floats(1, 1, 2, 1.5))


def zeros_from_pad_take_part_in_a_maximum(c):
    negative = c.input(1, 2, 4, 4, high=-1)
    c.add("MaxPool", c.step("Pad", negative, ints(0, 0, 1, 1, 0, 0, 1, 1)), kernel_shape=[3, 3])
    c.add("MaxPool", negative, kernel_shape=[3, 3], pads=[1, 1, 1, 1])


def scores_masked_with_minus_infinity_have_no_weight(c):
    hidden_from_the_start = np.arange(70) < np.array([[0], [1], [69]])
    mask = c.given(np.where(hidden_from_the_start, -np.inf, 0).astype(np.float32))
    scores = c.step("Add", c.step("MatMul", c.input(3, 4), c.input(4, 70)), mask)
    c.add("MatMul", c.step("Softmax", scores), c.input(70, 5))


def integers_keep_all_64_bits(c):
    large = c.given(ints(2**53 + 1, -(2**62) - 1, 2**32))
    c.add("Add", large, ints(2**60 + 1))
    c.add("Equal", large, ints(2**53, -(2**62) - 1, 0))
    c.add("Gather", ints(2**61 + 1, 2**31, -(2**33)), c.given(ints(2, 0)))


def outputs_are_inputs_weights_and_copies(c):
    x = c.input(2, 3)
    c.weights["weight"] = c.weight(2)
    c.outputs += [x, "weight"]
    c.add_each("Identity Identity Neg Neg", x)
    c.add("Identity", c.outputs[-1])


def empty_tensors_flow_through(c):
    empty = c.add("Relu", c.input(2, 0))
    c.add("Concat", empty, c.input(2, 3), empty, axis=1)
    c.add("Concat", empty, empty, axis=0)


def only_the_last_window_of_a_row_meets_the_padding(c):
    window = {"dilations": [1, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
    c.add("Conv", c.input(2, 1, 5, 24), c.weight(4, 1, 3, 2), **window)


PITFALLS = [
    convolutions_share_weights_but_not_what_follows,
    values_inside_a_fusable_chain_are_outputs,
    extreme_scales_after_a_product_make_no_nan,
    empty_operands_of_resize_are_absent,
    zeros_from_pad_take_part_in_a_maximum,
    scores_masked_with_minus_infinity_have_no_weight,
    integers_keep_all_64_bits,
    outputs_are_inputs_weights_and_copies,
    empty_tensors_flow_through,
    only_the_last_window_of_a_row_meets_the_padding,
]


@pytest.mark.parametrize("plan", PLANS)
def test_pitfalls(plan):
    c = Cases()
    for add in PITFALLS:
        add(c)
    model, inputs = c.model(), c.inputs()
    assert_close(run_model(model, inputs, plan), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("plan", PLANS)
def test_nan_survives_a_fused_chain_of_bounds(plan):
    c = Cases()
    values = np.where(np.arange(37) % 5 == 0, np.nan, np.arange(37) - 9).astype(np.float32)
    x = c.step("Clip", c.step("Relu", c.given(values)), np.float32(1), np.float32(6))
    c.add("IsNaN", c.step("Min", floats(5), c.step("Max", x, floats(2))))
    assert_close(run_model(c.model(), c.inputs(), plan), [np.isnan(values)])


def test_names_are_opaque():
    names = ["a/b", "a.b", "a_b", "A_b", "float", "0", "*/ \\", 'x"=%s\n', "größe", "__kernel"]
    nodes = [
        helper.make_node("Add", [source, names[0]], [name], name=name)
        for source, name in zip(names, names[1:], strict=False)
    ]
    outputs = [port(name) for name in names[1:]]
    model = make_model(nodes, [port(names[0], shape=["*/ n"])], outputs)
    x = floats(1, -2)
    assert_close(run_model(model, {names[0]: x}), [x * n for n in range(2, len(names) + 1)])


def test_a_weight_that_is_listed_as_an_input_and_fills_its_own_file(tmp_path):
    inputs = [port("w", shape=[2]), port("x", shape=[2])]
    add = helper.make_node("Add", ["x", "w"], ["y"])
    model = make_model([add], inputs, [port("y")], {"w": floats(3, 4)})
    weight = model.graph.initializer[0]
    (tmp_path / "w.bin").write_bytes(weight.raw_data)
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    onnx.save(model, tmp_path / "model.onnx")
    assert_close(run_model(tmp_path / "model.onnx", {"x": floats(1, 2)}), [floats(4, 6)])
