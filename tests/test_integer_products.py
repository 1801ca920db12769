"""Products of bytes at their extremes, and QDQ models, which must keep their integers."""

import json

import numpy as np
import pytest
from harness import (
    PLANS,
    assert_close,
    clonx,
    compile_model,
    run_model,
    run_onnxruntime,
    save_model,
)
from onnx.reference import ReferenceEvaluator
from test_quantised import QuantisedCases, f32, i8, u8


def extremes(c, dtype, *shape):
    """Mostly one end of the range, so that sums pass 2^24 and pairs of products pass 2^15."""
    info = np.iinfo(dtype)
    ends = [info.min, info.max] if dtype is i8 else [info.max, info.min]
    return c.random.choice(ends + [1], shape, p=[0.8, 0.15, 0.05]).astype(dtype)


@pytest.mark.parametrize("plan", PLANS)
def test_extreme_bytes_and_zero_points_are_exact(plan):
    c = QuantisedCases()

    def given(dtype, *shape):
        def make(**sizes):
            return extremes(c, dtype, *[sizes.get(dim, dim) for dim in shape])

        return c.made(dtype, shape, make)

    c.add("MatMulInteger", given(u8, 9, 1008), extremes(c, i8, 1008, 16))
    c.add("MatMulInteger", given(i8, 5, 1009), extremes(c, u8, 1009, 6), i8(127), c.integers(u8, 6))
    c.add("MatMulInteger", given(u8, 2, 5, "K"), given(u8, "K", 6), given(u8), u8(255))
    window = {"pads": [1, 2, 1, 0], "strides": [1, 2]}
    x, w = given(u8, 1, 67, 4, 5), extremes(c, u8, 3, 67, 3, 3)
    c.add("ConvInteger", x, w, given(u8), u8(128), **window)
    x, w = given(i8, 1, 8, 4, 5), extremes(c, i8, 8, 1, 3, 3)
    c.add("ConvInteger", x, w, i8(127), i8(127), group=8, **window)
    x, w = given(u8, 1, 4, 1, 1), extremes(c, i8, 4, 4, 1, 1)
    c.add("ConvInteger", x, w, given(u8), pads=[1, 0, 1, 0])
    for depth in (0, 777):
        inputs = c.inputs(K=depth)
        expected = ReferenceEvaluator(c.model()).run(None, inputs)
        assert_close(run_model(c.model(), inputs, plan), expected)


class Qdq(QuantisedCases):
    """Builds a model as a static quantiser writes it."""

    def __init__(self, dtype, is_symmetric):
        super().__init__()
        self.dtype, self.is_symmetric = dtype, is_symmetric
        self.scale_of = {}

    def rounded(self, x, low, high):
        info = np.iinfo(self.dtype)
        if self.is_symmetric:
            high = max(high, -low)
            low = -high * 128 / 127
        scale = f32((high - low) / 255)
        grid = scale, self.dtype(info.min - round(low / scale))
        y = self.step("DequantizeLinear", self.step("QuantizeLinear", x, *grid), *grid)
        self.scale_of[y] = scale
        return y

    def apply(self, op, *operands, span, **attributes):
        return self.rounded(self.step(op, *operands, **attributes), *span)

    def constant(self, *shape):
        return self.step("DequantizeLinear", self.integers(i8, *shape), f32(0.0061))

    def layer(self, op, x, *shape, span, **attributes):
        """With a scale for each output, and a bias in the product's scale unless it is a MatMul."""
        axis = int(op == "MatMul")
        depth = np.prod(shape) / shape[axis]
        scales = self.scales(shape[axis]) / f32(np.sqrt(depth))
        zeros = np.zeros(shape[axis], i8)
        operands = [
            self.step("DequantizeLinear", self.integers(i8, *shape), scales, zeros, axis=axis)
        ]
        if op != "MatMul":
            bias = self.random.integers(-999, 999, shape[0], np.int32)
            operands.append(self.step("DequantizeLinear", bias, scales * self.scale_of[x], axis=0))
        return self.apply(op, x, *operands, span=span, **attributes)


def convolutional_network(c):
    wide, positive, same = (-3.1, 4.3), (0, 3.7), {"pads": [1] * 4}
    x = c.rounded(c.input(2, 3, 16, 16), -2, 2.1)
    x = c.apply("Relu", c.layer("Conv", x, 16, 3, 3, 3, span=positive, **same), span=positive)
    x = c.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], span=positive, **same)
    y = c.layer("Conv", x, 16, 1, 3, 3, group=16, span=wide, **same)
    y = c.apply("Mul", y, c.apply("Sigmoid", y, span=(0, 1)), span=(-0.3, 4.2))
    y = c.apply("Add", x, c.layer("Conv", y, 16, 16, 3, 3, span=wide, **same), span=(-3, 6.9))
    z = c.apply("Clip", c.layer("Conv", y, 8, 16, 1, 1, span=wide), f32(0), f32(2), span=(0, 2))
    x = c.apply("Concat", c.layer("Conv", z, 8, 8, 1, 1, span=(-2, 2.3)), z, axis=1, span=wide)
    x = c.apply("GlobalAveragePool", x, span=(-1.3, 2))
    x = c.apply("Flatten", x, span=(-1.3, 2))
    c.add("Identity", c.layer("Gemm", x, 40, 16, transB=1, span=wide))


def encoder_layer(c):
    wide = -4.1, 4.7

    def dense(x, depth, width):
        y = c.layer("MatMul", x, depth, width, span=(-4.4, 4.3))
        return c.apply("Add", c.constant(width), y, span=wide)

    def heads(x, order):
        x = c.apply("Reshape", dense(x, 16, 16), np.int64([12, 2, 8]), span=wide)
        return c.apply("Transpose", x, perm=order, span=wide)

    x = c.rounded(c.input(12, 16), -2, 2.1)
    query, key, value = heads(x, [1, 0, 2]), heads(x, [1, 2, 0]), heads(x, [1, 0, 2])
    scores = c.apply("MatMul", query, key, span=(-19, 21))
    scores = c.apply("Div", scores, c.rounded(f32(2.83), 0, 2.83), span=(-7, 7.3))
    y = c.apply("MatMul", c.apply("Softmax", scores, span=(0, 1)), value, span=wide)
    y = c.apply("Transpose", y, perm=[1, 0, 2], span=wide)
    y = dense(c.apply("Reshape", y, np.int64([12, 16]), span=wide), 16, 32)
    gate = c.apply("Erf", c.apply("Div", y, f32(2**0.5), span=(-3, 3.4)), span=(-1, 1))
    y = c.apply("Mul", y, c.apply("Add", gate, f32(1), span=(0, 2)), span=(-0.4, 9))
    c.add("Identity", c.apply("Add", x, dense(y, 32, 16), span=(-6, 6.3)))


@pytest.mark.parametrize(
    ("build", "dtype", "is_symmetric", "plan", "launches"),
    [
        (convolutional_network, i8, False, "cpu", 9),
        (encoder_layer, u8, True, "gpu", 7),
    ],
)
def test_qdq_models_keep_their_bytes(build, dtype, is_symmetric, plan, launches, tmp_path):
    c = Qdq(dtype, is_symmetric)
    build(c)
    bundle = compile_model(c.model(), tmp_path, "--target", plan, "--dump-ir", tmp_path / "ir")
    inputs = c.inputs()
    # A number beside a tie may round either way, and later layers pass that step on.
    assert_close(run_model(bundle, inputs, plan), run_onnxruntime(c.model(), inputs), l2=0.005)

    report = json.loads(clonx("bench", bundle, "--json", "--runs", 1, "--plan", plan).stdout)
    assert report["launches"] == launches
    text = next((tmp_path / "ir").glob("*divide-exactly*")).read_text()
    stores = [line for line in text.splitlines() if " at [" in line]
    assert [line for line in stores if ": f32[" in line] == stores[-1:]
    assert all("i32(" in line for line in text.splitlines() if "= dot " in line)
    if build is convolutional_network:
        model = save_model(c.model(), tmp_path)
        clonx("check", model, "--plan", plan, "--target", plan, "--rtol", 0, "--atol", 0)


def test_layers_that_differ_in_scales_share_their_kernels(tmp_path):
    def count_kernels(layers):
        c = Qdq(u8, False)
        x = c.rounded(c.input(8, 32), -2, 2.1)
        for i in range(layers):
            y = c.layer("Gemm", x, 32, 32, transB=1, span=(-3 - i / 9, 4.3))
            x = c.apply("Add", x, y, span=(-5, 6 + i))
        c.add("Identity", x)
        bundle = compile_model(c.model(), tmp_path, "--target", "cpu")
        return json.loads(clonx("inspect", bundle, "--json").stdout)["plans"][0]["kernels"]

    assert count_kernels(7) == count_kernels(3)
