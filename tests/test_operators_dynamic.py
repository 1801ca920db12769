"""Operators over symbolic dimensions: each size gets ONNX Runtime's answer or a refusal."""

import numpy as np
import pytest
from cases import INT64_MAX, INT64_MIN, Cases, floats, ints
from harness import run_model
from onnx import TensorProto


def dim_of(c, x, axis):
    return c.step("Shape", x, start=axis, end=axis + 1)


def assert_run_refused(c, message, **sizes):
    with pytest.raises(AssertionError, match=message):
        run_model(c.model(), c.inputs(**sizes))


def test_unrelated_dimensions_broadcast_either_way():
    c = Cases()
    a, b = c.input("m", 2), c.input("n", 2)
    c.add("Add", a, b)
    c.add("Expand", a, c.step("Shape", b))
    c.add("MatMul", c.input("m", 2, 3), c.input("n", 3, 2))
    c.check({"m": 3, "n": 3}, {"m": 1, "n": 4}, {"m": 4, "n": 1}, {"m": 0, "n": 1})
    assert_run_refused(c, "Add.*must be equal, or one of them 1", m=2, n=3)


def test_a_symbol_broadcasts_against_a_constant():
    c = Cases()
    c.add("Mul", c.input("n"), c.weight(4))
    c.check({"n": 1}, {"n": 4})
    assert_run_refused(c, "Mul.*broadcast", n=3)


def test_the_mean_of_nothing_is_zero():
    c = Cases()
    c.add("ReduceMean", c.input("n", 3), ints(0))
    c.check({"n": 0}, {"n": 2})


def test_position_table_limits_the_length():
    c = Cases()
    x = c.input("n", 2)
    c.add("Add", x, c.step("Slice", c.weight(6, 2), ints(0), dim_of(c, x, 0)))
    c.check({"n": 1}, {"n": 6})
    assert_run_refused(c, "Add.*must be equal", n=7)


def test_a_single_row_broadcasts_over_its_tensor():
    c = Cases()
    x = c.input("n", 2)
    c.add("Sub", x, c.step("Slice", x, ints(-1), ints(INT64_MAX)))
    c.check({"n": 0}, {"n": 1}, {"n": 5})


def test_shape_arithmetic_feeds_reshapes_and_ranges():
    c = Cases()
    x = c.input("b", "n", 6)
    b, n = dim_of(c, x, 0), dim_of(c, x, 1)
    heads = c.add("Reshape", x, c.step("Concat", b, n, ints(-1, 2), axis=0))
    c.add("Reshape", c.step("Transpose", heads, perm=[0, 2, 1, 3]), ints(-1, 2))
    c.add("Reshape", x, c.step("Concat", n, ints(-1), b, axis=0))
    c.add("Reshape", x, c.step("ReduceProd", c.step("Shape", x)))
    length = c.step("Squeeze", n)
    c.add("Range", np.int64(1), length, np.int64(2))
    real = c.step("Cast", length, to=TensorProto.FLOAT)
    c.add("Add", c.step("Range", np.float32(0), real, np.float32(1)), c.input("n"))
    c.add("Range", np.float32(0), real, np.float32(0.75))
    c.add("Range", np.float32(0), c.step("Mod", real, np.float32(3), fmod=1), np.float32(1))
    c.add("Tile", c.input(2), n)
    c.add("Gather", x, np.int64(-1), axis=1)
    c.check({"b": 1, "n": 1}, {"b": 3, "n": 5})


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_range_counts_down_as_well_as_up(dtype):
    c = Cases()
    for bounds in [(5, 0, -1), (10, 5, -2), (10, 4, -3), (3, 3, -1), (0, 5, -1), (-4, 3, 2)]:
        operands = [np.array(bound, dtype) for bound in bounds]
        c.add("Range", *operands)
        c.add("Range", *operands[:2], c.given(operands[2]))
    length = c.step("CastLike", c.step("Size", c.input("n")), dtype(0))
    c.add("Range", length, dtype(0), dtype(-2))
    c.check({"n": 0}, {"n": 5})


def test_a_reshape_target_that_turns_out_zero_is_not_taken_literally():
    c = Cases()
    x = c.input(3, "m")
    c.add("Reshape", x, c.step("Concat", dim_of(c, c.input("n"), 0), ints(-1), axis=0))
    c.check({"m": 4, "n": 2}, {"m": 4, "n": 0})
    assert_run_refused(c, "Reshape.*must be equal", m=4, n=5)


def test_slices_and_joins():
    c = Cases()
    x = c.input("n", 2)
    for start, end, step in [(1, INT64_MAX, 1), (-3, -1, 1), (-1, INT64_MIN, -2), (2, 4, 1)]:
        c.add("Slice", x, ints(start), ints(end), ints(0), ints(step))
    joined = c.add("Concat", c.input("past", 2), x, axis=0)
    c.add("Slice", joined, c.step("Neg", dim_of(c, x, 0)), ints(INT64_MAX))
    c.add("Pad", x, ints(1, 0, 2, 0))
    c.check({"n": 0, "past": 2}, {"n": 1, "past": 0}, {"n": 6, "past": 3})


def test_windows_and_resizing():
    c = Cases(19)
    x = c.input(1, 2, "h", "w")
    small = c.add("Conv", x, c.weight(2, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    c.add("ConvTranspose", small, c.weight(2, 1, 2, 2), strides=[2, 2])
    c.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1)
    c.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    c.add("Add", x, c.step("Resize", small, None, None, c.step("Shape", x), mode="linear"))
    c.add("Resize", x, None, floats(1, 1, 2, 0.7))
    c.check({"h": 3, "w": 4}, {"h": 9, "w": 10})
    c.add("MaxPool", x, kernel_shape=[3, 3])
    assert_run_refused(c, "MaxPool.*smaller than the window", h=1, w=4)


def test_an_index_out_of_range_names_the_node():
    c = Cases()
    c.add("Gather", c.weight(4, 2), c.given(ints(0, -5)), name="embedding")
    assert_run_refused(c, "embedding.*out of range")


def test_a_size_from_data_may_be_one_and_broadcast():
    c = Cases()
    kept = c.step("Compress", c.input(4), c.given(np.array([False, True, True, False])))
    c.add("Add", c.step("Slice", kept, ints(1), ints(9)), c.input(3))
    c.check()


def test_a_computed_size_that_stretches():
    c = Cases()
    c.add("Mul", c.step("MaxPool", c.input(1, 1, "n"), kernel_shape=[2], strides=[2]), c.weight(6))
    c.check({"n": 12}, {"n": 2})


def test_sizes_from_floats_do_not_overstate_the_indices():
    """As a detector pads its picture: the sign of such sizes is unknown when compiling."""
    c = Cases()
    x = c.input(1, 3, "h", "w")
    sizes = c.step("Shape", x, start=2)
    blocks = c.step("Div", c.step("Cast", sizes, to=TensorProto.FLOAT), np.float32(32))
    padded = c.step("Mul", c.step("Ceil", blocks), np.float32(32))
    extra = c.step("Sub", c.step("Cast", padded, to=TensorProto.INT64), sizes)
    x = c.step("Pad", x, c.step("Concat", ints(0, 0, 0, 0, 0, 0), extra, axis=0))
    x = c.step("Conv", x, c.weight(16, 3, 3, 3), pads=[1] * 4, strides=[2, 2])
    x = c.step("Conv", x, c.weight(16, 1, 3, 3), pads=[1] * 4, group=16)
    c.add("GlobalAveragePool", x)
    c.check({"h": 33, "w": 20}, {"h": 1500, "w": 1100})
