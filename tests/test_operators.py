"""Operators at fixed sizes, against ONNX Runtime, ONNX's reference and ONNX's backend cases."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import INT64_MAX, INT64_MIN, Cases, floats, ints
from harness import clonx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

SPECIAL = floats(np.nan, np.inf, -np.inf, 0, -0.5, 0.5, 1.5, 2.5, -100, 100)


def run_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def test_unary_functions():
    c = Cases(22)
    x = c.input(13, low=0.1, high=0.9)
    c.add_each("Acos Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sin Sinh Sqrt Tan", x)
    c.add("Acosh", c.input(13, low=1, high=9))
    special = c.given(SPECIAL)
    c.add_each("Abs Ceil Floor IsInf IsNaN Neg Relu Round Tanh", special)
    c.add("IsInf", special, detect_negative=0)
    c.add("Sign", c.given(floats(-3, 0, 0.1)))
    c.add("Clip", c.given(floats(np.nan, -1e30, np.inf)), None, np.float32(1))
    c.add("Clip", special, c.given(np.array(2, np.float32)), np.float32(1))
    c.add("Max", special, floats(0), floats(1))
    c.add("Min", floats(0), special)
    c.check()


def test_activations():
    c = Cases(22)
    x = c.given(floats(-100, -9, -1, -0.3, 0, 0.3, 1, 9, 100))
    c.add_each("Gelu HardSigmoid HardSwish Mish Selu Shrink Sigmoid Softplus Softsign", x)
    c.add_each("Celu Elu HardSigmoid LeakyRelu Selu ThresholdedRelu", x, alpha=0.7)
    c.add("Gelu", x, approximate="tanh")
    c.add("Shrink", x, bias=0.25, lambd=2.0)
    c.add("PRelu", c.input(2, 3, 4), c.weight(3, 1))
    c.check()


def test_integers_and_logic():
    c = Cases()
    a = c.given(ints(-7, 7, -7, 7, 2**40 + 1, 0))
    b = c.given(ints(2, -2, -2, 2, 3, 5))
    c.add_each("Add Sub Mul Div Mod BitwiseAnd BitwiseOr BitwiseXor Max Min", a, b)
    c.add_each("Equal Less LessOrEqual Greater GreaterOrEqual", a, ints(7))
    c.add("Mod", a, b, fmod=1)
    c.add("BitwiseNot", a)
    c.add("Pow", c.given(ints(3, -2, -1, 1, 0, 5)), c.given(ints(20, 5, 101, -4, 0, -1)))
    byte = c.given(np.array([1, 129, 255], np.uint8))
    for direction in ("LEFT", "RIGHT"):
        c.add("BitShift", byte, np.uint8(3), direction=direction)
    p, q = c.input(4, 1, dtype=bool), c.input(6, dtype=bool)
    c.add_each("And Or Xor", p, q)
    c.add("Where", c.step("Not", p), a, b)
    x = c.given(floats(-2.7, 0, 0.4, 100.6))
    for to in (TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16):
        c.add("Cast", x, to=to)
    c.add("CastLike", a, x)
    c.check()


def test_float_arithmetic_broadcasts():
    c = Cases()
    a, b = c.input(2, 1, 5, low=0.5), c.input(3, 1, low=0.5)
    c.add_each("Add Sub Mul Div Pow", a, b)
    c.add("Mod", c.input(7), b, fmod=1)
    c.add("Pow", c.input(7), ints(3))
    c.add("Mean", a, b, c.input())
    c.add("Sum", *[a, b] * 20)
    c.check()


def test_rearranging():
    c = Cases()
    x = c.input(2, 8, 4, 6)
    c.add("Reshape", c.step("Reshape", x, ints(0, -1, 3)), ints(4, 1, -1, 12))
    c.add("Flatten", x, axis=4)
    c.add("Squeeze", c.add("Unsqueeze", x, ints(-1, 1)))
    c.add("Transpose", x)
    c.add("Transpose", x, perm=[2, 0, 3, 1])
    c.add("DepthToSpace", x, blocksize=2)
    c.add("DepthToSpace", x, blocksize=2, mode="CRD")
    c.add("SpaceToDepth", x, blocksize=2)
    c.add("Expand", c.input(3, 1), ints(2, 1, 4))
    c.add("Tile", x, ints(1, 2, 1, 3))
    c.add("Dropout", x, outputs=2)
    c.add("Shape", x, start=-3, end=9)
    c.add("Size", x)
    c.add("EyeLike", c.input(3, 5), k=1)
    c.add("ConstantOfShape", ints(2, 3), value=numpy_helper.from_array(ints(7)))
    c.add("Constant", value_floats=[1.5, 2.5])
    c.add("Range", np.float32(1), np.float32(-1.1), np.float32(-0.3))
    c.add("Range", np.int64(2**40), np.int64(2**40 + 7), np.int64(3))
    c.check()


def test_cutting_joining_and_padding():
    c = Cases(19)
    x = c.input(5, 7)
    for start, end, step in [(-1, INT64_MIN, -1), (1, INT64_MAX, 2), (99, -6, -3), (4, 2, 1)]:
        c.add("Slice", x, ints(start), ints(end), ints(-1), ints(step))
    c.add("Concat", x, c.input(5, 0), c.input(5, 2), x, axis=-1)
    c.add("Split", x, axis=1, num_outputs=3, outputs=3)
    c.add("Split", x, ints(0, 4, 1), outputs=3)
    for mode in ("constant", "reflect", "edge", "wrap"):
        c.add("Pad", x, ints(2, 0, 1, 3), mode=mode)
    c.add("Pad", x, ints(-2, 3), c.input(), ints(1))
    c.add("Pad", x, ints(0, -2, 0, 3), mode="reflect")
    c.add("Trilu", x, c.given(np.array(-1)))
    c.add("Trilu", x, upper=0)
    c.check()


def test_gathering():
    c = Cases()
    x = c.input(2, 4, 3)
    c.add("Gather", x, c.given(np.array([[-4, 3], [-1, 0]], np.int32)), axis=1)
    c.add("Gather", x, np.int64(-1), axis=-1)
    c.add("GatherElements", x, c.input(1, 6, 2, dtype=np.int64, low=-4, high=4), axis=1)
    c.add("GatherND", x, c.given(np.array([[1, -1], [0, 2]])))
    c.add("GatherND", x, c.given(np.array([[[-2]], [[3]]])), batch_dims=1)
    c.check()


def test_matrix_products():
    c = Cases()
    vector = c.input(5)
    c.add("MatMul", c.input(2, 1, 3, 5), c.input(4, 5, 2))
    c.add("MatMul", vector, c.input(2, 5, 3))
    c.add("MatMul", c.input(2, 3, 5), vector)
    c.add("MatMul", vector, vector)
    c.add("MatMul", *[c.input(3, 3, dtype=np.int32, low=-99, high=99)] * 2)
    c.add("Gemm", c.input(5, 3), c.weight(4, 5), c.weight(3, 1), transA=1, transB=1, alpha=0.5)
    c.add("Gemm", c.input(3, 5), c.weight(5, 4), c.weight(4), beta=2.0)
    c.check()


def test_convolutions():
    c = Cases()
    x = c.input(2, 4, 7, 6)
    c.add("Conv", x, c.weight(6, 2, 3, 2), c.weight(6), group=2, pads=[1, 0, 2, 1], strides=[2, 1])
    c.add("Conv", x, c.weight(8, 1, 2, 2), group=4, dilations=[2, 3])
    c.add("Conv", x, c.input(3, 4, 2, 3), auto_pad="SAME_LOWER", strides=[1, 2])
    c.add("Conv", c.input(1, 2, 3, 4, 5), c.weight(2, 2, 2, 2, 2), auto_pad="SAME_UPPER")
    w = c.weight(4, 3, 3, 2)
    c.add("ConvTranspose", x, w, c.weight(6), group=2, strides=[2, 3], output_padding=[1, 2])
    c.add("ConvTranspose", x, w, pads=[1, 0, 0, 2], dilations=[2, 2])
    c.add("ConvTranspose", x, w, strides=[2, 2], auto_pad="SAME_UPPER")
    c.add("ConvTranspose", x, w, strides=[2, 2], output_shape=[14, 11])
    c.check()


def test_pools():
    c = Cases(19)
    x = c.input(2, 2, 7, 6, high=0)
    overhang = {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 0, 1], "ceil_mode": 1}
    c.add("MaxPool", x, outputs=2, **overhang)
    c.add("MaxPool", x, outputs=2, kernel_shape=[2, 2], dilations=[2, 1], storage_order=1)
    c.add("AveragePool", x, **overhang)
    c.add("AveragePool", x, count_include_pad=1, **overhang)
    c.add("AveragePool", x, kernel_shape=[3, 2], dilations=[2, 2], pads=[1, 1, 2, 1])
    c.add("LpPool", x, kernel_shape=[2, 2], p=3, auto_pad="SAME_LOWER")
    c.add_each("GlobalAveragePool GlobalLpPool GlobalMaxPool", x)
    c.check()


def test_reductions():
    c = Cases(20)
    x = c.input(3, 4, 5, low=0.1)
    c.add_each(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax", x, ints(-1, 0), keepdims=0
    )
    c.add_each("ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare", x, ints(1))
    c.add("ReduceSum", x)
    c.add("ReduceSum", x, noop_with_empty_axes=1)
    c.add("ReduceMax", c.input(2, 0), ints(1))
    c.add("ReduceMin", c.input(9, 2, dtype=bool), ints(1))
    c.add("ReduceLogSumExp", c.given(floats(1000, 999, -np.inf)))
    ties = c.input(4, 9, dtype=np.int32)
    c.add("ArgMax", ties, axis=1)
    c.add("ArgMin", ties, axis=1, select_last_index=1, keepdims=0)
    c.check()


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_axes_depend_on_the_opset(opset):
    c = Cases(opset)
    x = c.input(2, 3, 4, low=990, high=1000)
    c.add("Softmax", x)
    c.add("LogSoftmax", x, axis=1)
    c.add("Hardmax", x, axis=-2)
    c.check()


def test_normalisations():
    c = Cases(23)
    x = c.input(2, 6, 3, 4)
    scale, bias, mean, variance = (c.weight(6, low=0.1) for _ in range(4))
    c.add("BatchNormalization", x, scale, bias, mean, variance, epsilon=0.01)
    c.add("InstanceNormalization", x, scale, bias)
    c.add("GroupNormalization", x, scale, bias, num_groups=3)
    c.add("LayerNormalization", x, c.weight(3, 4), c.weight(3, 4), axis=2, outputs=3)
    c.add("RMSNormalization", x, c.weight(4))
    c.add("MeanVarianceNormalization", x)
    c.add("LpNormalization", x, axis=1, p=1)
    c.add("LRN", x, size=3, alpha=0.5)
    c.check()


def test_layer_normalisation_keeps_a_small_spread_round_a_large_mean():
    c = Cases()
    rows = np.stack([np.full(300, 10000.1), 10000.1 + np.arange(300) % 7 / 9]).astype(np.float32)
    c.add("LayerNormalization", c.given(rows), np.ones(300, np.float32))
    wide = rows.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    c.check(oracle=lambda model, inputs: [expected.astype(np.float32)])


def test_halves_accumulate_in_single_precision():
    c = Cases()
    ones = c.given(np.ones((1, 4096), np.float16))
    c.add("ReduceSum", ones)
    c.add("MatMul", ones, c.step("Transpose", ones))
    c.check(oracle=lambda model, inputs: [np.array([[4096]], np.float16)] * 2)


def test_resizing():
    c = Cases(19)
    x = c.input(1, 2, 5, 6)
    for grid in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"):
        scales = floats(1, 1, 0.6, 1.75)
        c.add("Resize", x, None, scales, mode="linear", coordinate_transformation_mode=grid)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        c.add("Resize", x, None, floats(2, 0.5), axes=[2, 3], nearest_mode=rounding)
    sizes = ints(1, 2, 3, 11)
    c.add("Resize", x, None, None, sizes, mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)
    c.add("Resize", x, None, None, sizes, mode="linear", antialias=1)
    c.add("Resize", x, None, None, sizes, coordinate_transformation_mode="align_corners")
    c.add("Resize", x, None, None, ints(9, 9), axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    c.add("Resize", x, floats(0, 0, 0.2, -0.3, 1, 1, 1.4, 0.8), None, sizes, mode="linear", **crop)
    c.check()


def test_what_only_the_reference_computes_as_defined():
    c = Cases(19)
    c.add("Shrink", c.given(np.arange(-5, 6, dtype=np.int32)), bias=2.5, lambd=1.5)
    c.add("Shrink", c.given(np.arange(4, dtype=np.uint8)), bias=-0.5, lambd=-0.5)
    c.check(oracle=lambda model, inputs: ReferenceEvaluator(model).run(None, inputs))


def test_cubic_blends_of_integers_are_rounded_once_and_saturate():
    """Doubling makes the weights short fractions, so that ties are exact."""
    c = Cases(19)
    for dtype, low, high in ((np.uint8, 0, 256), (np.int8, -128, 128), (np.int32, -1e9, 1e9)):
        x = c.input(1, 2, 4, 5, dtype=dtype, low=low, high=high)
        c.add("Resize", x, None, floats(1, 1, 2, 2), mode="cubic")
    c.check(oracle=run_reference)


def test_integer_shrink_keeps_every_bit():
    c = Cases()
    c.add("Shrink", c.given(ints(2**60 + 3, -(2**60) - 3, 1)), bias=2.0, lambd=1.0)
    c.check(oracle=lambda model, inputs: [ints(2**60 + 1, -(2**60) - 1, 0)])


def test_operands_that_were_once_attributes():
    c = Cases(9)
    x = c.input(2, 1, 4, 6)
    c.add("Clip", x, min=-0.5)
    c.add("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=3.0)
    c.add("Slice", x, starts=[1], ends=[INT64_MAX], axes=[3])
    c.add("Split", x, axis=3, split=[1, 5], outputs=2)
    c.add("Unsqueeze", c.step("Squeeze", x, axes=[1]), axes=[0])
    c.add("ReduceSum", x, axes=[2])
    c.add("Upsample", x, floats(1, 1, 2, 1.5))
    c.add("Upsample", x, floats(1, 1, 2, 2), mode="linear")
    c.check()


def test_withdrawn_experimental_operators():
    c = Cases(8)
    x = c.input(2, 3, "h", 7)
    c.add_each("Affine ParametricSoftplus ScaledTanh", x, alpha=0.7, beta=1.5)
    c.add("Scale", x, scale=3.0)
    c.add("ImageScaler", x, scale=0.5, bias=[1.0, -2.0, 3.0])
    c.add("Crop", x, border=[1, 2, 3, 0])
    c.add("Crop", x, border=[2, 1, 0, 0], scale=[3, 4])
    c.add("DynamicSlice", x, ints(1), ints(-1), ints(2))
    c.check({"h": 5})
    c.assert_refused("the crop must lie inside the image", h=3)


def test_what_onnxruntime_lacks_against_the_reference():
    c = Cases(24)
    x = c.input(2, 3)
    c.add("Swish", x, alpha=0.5)
    c.add("Pad", x, ints(0, 7, 0, 8), mode="reflect")
    c.check(oracle=run_reference)


def test_backend_cases_of_old_opsets_and_training_statistics():
    data = Path(onnx.__file__).parent / "backend" / "test" / "data"
    names = [
        "node/test_batchnorm_epsilon_training_mode",
        "node/test_not_3d",
        "pytorch-converted/test_BatchNorm2d_eval",
        "pytorch-converted/test_Linear",
        "pytorch-converted/test_PReLU_2d_multiparam",
        "pytorch-operator/test_operator_non_float_params",
    ]
    clonx("check", *(data / name for name in names))
