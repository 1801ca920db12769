"""Quantised operators against ONNX Runtime, and against numpy where it must be exact."""

import json

import ml_dtypes
import numpy as np
import pytest
from cases import Cases
from harness import PLANS, clonx, compile_model, relative_l2, run_model, run_onnxruntime
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

MICROSOFT = {"domain": "com.microsoft"}
u8, i8, f32 = np.uint8, np.int8, np.float32


class QuantisedCases(Cases):
    def __init__(self, opset=21):
        super().__init__(opset)

    def model(self):
        model = super().model()
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def integers(self, dtype, *shape):
        """Over the type's whole range."""
        info = ml_dtypes.iinfo(dtype)
        return np.asarray(self.random.integers(info.min, info.max + 1, shape)).astype(dtype)

    def stored(self, dtype, *shape):
        return self.input(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)

    def scales(self, *shape):
        return np.asarray(self.weight(*shape, low=0.01, high=0.03))

    def triple(self, dtype, *shape):
        """An input, its scale and its zero point."""
        return self.stored(dtype, *shape), self.scales(), self.integers(dtype)


def reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def test_quantise_and_dequantise_at_each_granularity():
    c = QuantisedCases()
    x = c.input("N", 10, 3, low=-6, high=6)
    for dtype in (u8, i8, np.uint16, np.int16, ml_dtypes.uint4, ml_dtypes.int4):
        for shape, attributes in (
            ((), {}),
            ((10,), {"axis": -2}),
            ((5, 3, 3), {"axis": 1, "block_size": 4}),
        ):
            parameters = c.scales(*shape) * f32(4), c.integers(dtype, *shape)
            stored = c.step("QuantizeLinear", x, *parameters, **attributes)
            c.add("DequantizeLinear", stored, *parameters, **attributes)
    ties = c.given(np.arange(-300, 301, dtype=f32) * f32(1.5))
    c.add("QuantizeLinear", ties, f32(3), u8(7))
    c.add("QuantizeLinear", ties, f32(3), output_dtype=TensorProto.INT8)
    c.add("QuantizeLinear", x, c.scales(3), c.integers(i8, 3), axis=2, **MICROSOFT)
    c.add("DequantizeLinear", *c.triple(np.uint16, 7), **MICROSOFT)
    c.add("DequantizeLinear", c.given(c.integers(np.int32, 9)), c.scales())
    c.add("DequantizeLinear", c.stored(i8, 9), np.float16(0.37), i8(-3))
    c.check({"N": 5}, rtol=0, atol=0)


def test_quantise_to_narrow_floats_and_two_bits():
    c = QuantisedCases(25)
    x = c.given(np.append(c.weight(200, low=-9, high=9) ** 5, f32([0, np.inf, -np.inf, np.nan])))
    for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"):
        zero = np.zeros((), getattr(ml_dtypes, f"float8_{name}"))
        for saturate in (0, 1):
            stored = c.step("QuantizeLinear", x, f32(0.3), zero, saturate=saturate)
            c.add("DequantizeLinear", stored, f32(0.3), zero)
    small = c.input(2, 16, low=-9, high=9)
    powers = f32([[0.5, 2], [1, 4]]).astype(ml_dtypes.float8_e8m0fnu)
    for dtype in (TensorProto.FLOAT4E2M1, TensorProto.INT2, TensorProto.UINT2):
        stored = c.step("QuantizeLinear", small, powers, block_size=8, output_dtype=dtype)
        c.add("DequantizeLinear", stored, powers.astype(f32), block_size=8)
    c.check(oracle=reference, rtol=0, atol=0)


def test_the_division_has_the_stated_precision():
    c = QuantisedCases(23)
    x, scale = c.weight(300, low=-99, high=99), f32(0.007)
    c.add("QuantizeLinear", c.given(x), scale, np.int16(0), precision=TensorProto.FLOAT16)
    expected = np.rint(x.astype(np.float16) / np.float16(scale)).astype(np.int16)
    c.check(oracle=lambda model, inputs: [expected])


def test_microscaling_weights():
    c = QuantisedCases(25)
    stored = c.weight(40, 64, low=-6, high=6).astype(ml_dtypes.float4_e2m1fn)
    powers = c.weight(40, 2, low=0.01, high=99).astype(ml_dtypes.float8_e8m0fnu)
    c.add("DequantizeLinear", stored, powers, block_size=32, output_dtype=TensorProto.FLOAT16)
    expected = stored.astype(f32) * powers.astype(f32).repeat(32, axis=1)
    c.check(oracle=lambda model, inputs: [expected.astype(np.float16)], rtol=0, atol=0)


def test_dynamic_quantisation():
    c = QuantisedCases()
    for x in (
        c.input("N", 40),
        c.input(9, low=1, high=3),
        c.input(9, low=-3, high=-1),
        c.given(np.zeros(4, f32)),
    ):
        c.add("DynamicQuantizeLinear", x, outputs=3)
    c.check({"N": 3}, {"N": 900}, rtol=0, atol=0)


def test_integer_products():
    c = QuantisedCases()
    a, b = c.triple(u8, 2, "M", 37), (c.integers(u8, 37, 10), c.scales(10), c.integers(u8, 10))
    y = f32(0.9), u8(121)
    c.add("MatMulInteger", a[0], b[0], a[2], b[2])
    c.add("MatMulInteger", c.stored(i8, 37), c.stored(i8, 3, 37, 4))
    c.add("MatMulInteger", a[0], c.stored(u8, 37), a[2])
    c.add("QLinearMatMul", *a, *b, *y)
    c.add("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], c.weight(10), **MICROSOFT)
    c.add("DynamicQuantizeMatMul", c.input("M", 37), *b, c.weight(10), **MICROSOFT)
    bias = c.integers(np.int16, 10).astype(np.int32)
    c.add("QGemm", *c.triple(u8, 37, 5), *b, bias, *y, transA=1, alpha=0.5, **MICROSOFT)
    c.add("QGemm", *c.triple(u8, 5, 37), b[0].T, *b[1:], bias, transB=1, **MICROSOFT)
    x, w = c.triple(u8, 2, 6, 7, "M"), (c.integers(u8, 10, 3, 3, 2), c.scales(10), u8(130))
    window = {"group": 2, "pads": [1, 1, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    c.add("ConvInteger", x[0], w[0], x[2], w[2], **window)
    c.add("QLinearConv", *x, *w, *y, bias, **window)
    depthwise = c.integers(i8, 4, 1, 3), c.scales(4), np.zeros(4, i8)
    c.add("QLinearConv", *c.triple(i8, 1, 4, 9), *depthwise, f32(0.1), i8(-5), group=4)
    c.check({"M": 1}, {"M": 9}, rtol=1e-6, atol=1e-6)


def test_a_zero_point_for_each_row():
    c = QuantisedCases()
    a, b, zero = c.integers(u8, 4, 4), c.integers(i8, 4, 4), c.integers(u8, 4)
    c.add("MatMulInteger", c.given(a), b, zero)
    expected = (a.astype(np.int32) - zero[:, None]) @ b
    c.check(oracle=lambda model, inputs: [expected])


def test_qlinear_operators():
    c = QuantisedCases()
    for dtype, zero in ((u8, u8(120)), (i8, i8(-7))):
        x, other, y = c.triple(dtype, 2, 6, 5, 7), c.triple(dtype, 5, 1), (f32(0.0437), zero)
        c.add_each("QLinearAdd QLinearMul", *x, *other, *y, **MICROSOFT)
        c.add("QLinearSigmoid", *x, f32(0.009), zero, **MICROSOFT)
        c.add("QLinearLeakyRelu", *x, *y, alpha=0.2, **MICROSOFT)
        c.add("QLinearConcat", *y, *x, *c.triple(dtype, 2, 1, 5, 7), axis=1, **MICROSOFT)
        c.add("QLinearWhere", c.input(7, dtype=bool), *x, *other, *y, **MICROSOFT)
        for last in (0, 1):
            window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
            c.add("QLinearAveragePool", *x, *y, channels_last=last, **window, **MICROSOFT)
            c.add("QLinearGlobalAveragePool", *x, *y, channels_last=last, **MICROSOFT)
        for opset in (11, 13):
            lowest = dtype(np.iinfo(dtype).min)
            c.add("QLinearSoftmax", *x, f32(1 / 256), lowest, axis=2, opset=opset, **MICROSOFT)
    model, inputs = c.model(), c.inputs()
    results = zip(c.outputs, run_model(model, inputs), run_onnxruntime(model, inputs), strict=True)
    # These are float operators, so a result beside a tie may round either way.
    for name, actual, expected in results:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        difference = np.abs(actual.astype(int) - expected)
        assert difference.max() <= 1 and difference.mean() < 0.01, name


def test_block_quantised_weights():
    c = QuantisedCases()
    a = c.input(2, "M", 40)
    for bits in (2, 4, 8):
        sizes = {"K": 40, "N": 7, "bits": bits, "block_size": 16, **MICROSOFT}
        weights = c.integers(u8, 7, 3, 2 * bits), c.scales(7, 3)
        c.add("MatMulNBits", a, *weights, **sizes)
        zeros = c.integers(u8, 7, -(-3 * bits // 8))
        c.add("MatMulNBits", a, *weights, zeros, None, c.weight(7), **sizes)
    sizes["bits"], weights = 4, (c.integers(u8, 7, 3, 8), c.scales(21))
    c.add("MatMulNBits", a, *weights, c.weight(21, low=0, high=15), **sizes)
    c.add("MatMulNBits", a, *weights, None, c.random.integers(0, 3, 40, np.int32), **sizes)

    ids, blocks = c.input("M", 2, dtype=np.int64, low=-30, high=30), {"block_size": 16, **MICROSOFT}
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        table = c.integers(dtype, 33, 41)
        zeros = c.integers(dtype, 33, 3)
        c.add("GatherBlockQuantized", table, ids, c.scales(33, 3), zeros, **blocks)
        axes = {"gather_axis": 1, "quantize_axis": 0}
        c.add("GatherBlockQuantized", table, ids, c.scales(3, 41), **axes, **blocks)
    for bits in (2, 4, 8):
        operands = c.integers(u8, 20, 6 * bits), ids, c.scales(20, 3)
        zeros = c.integers(u8, 20, -(-3 * bits // 8))
        c.add("GatherBlockQuantized", *operands, bits=bits, **blocks)
        c.add("GatherBlockQuantized", *operands, zeros, bits=bits, **blocks)
    c.check({"M": 1}, {"M": 11}, atol=1e-4)


def test_one_row_times_nibbles_is_as_accurate_as_floats(tmp_path):
    """A CPU splits the row into digits, except in the blocks where that would lose something."""
    c = QuantisedCases()
    a = c.input(1, 128)
    for columns, block, has_zeros in ((64, 32, False), (43, 64, True)):
        blocks = columns, 128 // block
        weights = c.integers(u8, *blocks, block // 2)
        zeros = c.integers(u8, columns, 1) if has_zeros else None
        weights[:2] = [[[0]], [[255]]]
        if has_zeros:
            zeros[:2] = [[255], [0]]
        # The first two channels are pruned.
        weights[:, 0, 0] = (zeros[:, 0] & 15) * 17 if has_zeros else 0x88
        sizes = {"K": 128, "N": columns, "block_size": block, **MICROSOFT}
        c.add("MatMulNBits", a, weights, c.scales(*blocks), zeros, **sizes)
    signed = c.integers(ml_dtypes.int4, 1024, 128)
    signed[:, :2] = 0
    weight = c.step("DequantizeLinear", signed, c.scales(1024, 4), block_size=32)
    c.add("Gemm", a, weight, transB=1)
    model = c.model()
    bundle = compile_model(model, tmp_path, "--target", "cpu")
    clonx("inspect", bundle, "--kernels", tmp_path / "kernels")
    assert (tmp_path / "kernels/cpu.cl").read_text().count("= split_block(") == 3

    usual = c.weight(1, 128)
    outliers, infinite = usual.copy(), usual.copy()
    outliers[0, :2] = 1e6
    infinite[0, 70] = np.inf
    # These have the largest digits of each sign.
    extremes = [np.full_like(usual, x) for x in (2**22 - 0.25, 0.25 - 2**22, 0x3F7F7F, 0x3F8080)]
    for row in (usual, usual * f32(1e-33), usual * f32(1e33), outliers, infinite, *extremes):
        results = run_model(bundle, {a: row}), run_onnxruntime(model, {a: row})
        for actual, expected in zip(*results, strict=True):
            finite = np.isfinite(expected)
            np.testing.assert_array_equal(actual[~finite], expected[~finite])
            assert relative_l2(actual[finite], expected[finite]) < 1e-6


def test_weights_in_the_formats_of_bitsandbytes():
    c = QuantisedCases()
    for kind, depth in ((0, 37), (1, 37), (1, 32)):
        weights = c.integers(u8, -(-7 * depth // 2)), c.weight(-(-7 * depth // 16))
        sizes = {"K": depth, "N": 7, "block_size": 16, "quant_type": kind}
        c.add("MatMulBnb4", c.input(2, "M", depth), *weights, **sizes, **MICROSOFT)
    c.check({"M": 5})


def test_dynamically_quantised_lstm():
    c = QuantisedCases()
    x = c.input("T", 2, 6)
    for direction, dtype, rows in (("bidirectional", i8, (20,)), ("forward", u8, ())):
        count = 2 if direction == "bidirectional" else 1
        # With all eight bits signed, ONNX Runtime's sums saturate on x86 CPUs that lack VNNI.
        divisor = 2 if dtype is i8 else 1
        weights = [c.integers(dtype, count, depth, 20) // divisor for depth in (6, 5)]
        zeros = np.full((count, *rows), 131 if dtype is u8 else 0, dtype)
        grids = [part for _ in weights for part in (c.scales(count, *rows) / 4, zeros)]
        others = c.weight(count, 40), None, c.input(count, 2, 5), c.input(count, 2, 5), None
        settings = {"hidden_size": 5, "direction": direction, "outputs": 3, **MICROSOFT}
        c.add("DynamicQuantizeLSTM", x, *weights, *others, *grids, **settings)
    c.check({"T": 4})


def test_a_quantised_transformer_layer():
    c = QuantisedCases()
    ids, segments, mask = (c.input(2, "N", dtype=np.int32, low=0, high=high) for high in (9, 2, 2))
    tables = [c.integers(u8, *shape) for shape in ((9, 8), (6, 8), (2, 8), (8,), (8,))]
    grids = [c.scales() for _ in tables] + [c.integers(u8) for _ in tables]
    c.add("QEmbedLayerNormalization", ids, segments, *tables, mask, *grids, outputs=2, **MICROSOFT)
    x, scale, zero = c.triple(u8, 2, "N", 8)
    operands = x, c.integers(u8, 8, 24), c.weight(24), scale
    heads = {"num_heads": 2, **MICROSOFT}
    c.add("QAttention", *operands, c.scales(24) / 9, mask, zero, c.integers(u8, 24), **heads)
    past = c.input(2, 2, 2, 3, 4)
    rest = f32(0.002), None, zero, u8(128), past
    c.add("QAttention", *operands, *rest, unidirectional=1, outputs=2, **heads)
    c.check({"N": 5}, atol=1e-4)


@pytest.mark.parametrize(
    ("operands", "attributes", "message"),
    [
        ((np.ones(4, f32),), {}, "scales or zero points given"),
        ((np.ones((2, 2), f32),), {"block_size": 2}, "scales or zero points given"),
        ((f32(1), i8(0)), {"output_dtype": TensorProto.UINT8}, "'output_dtype' cannot be u8"),
    ],
)
def test_wrong_parameters_are_refused(operands, attributes, message, tmp_path):
    c = QuantisedCases()
    c.add("QuantizeLinear", c.input(2, 6), *operands, **attributes)
    path = tmp_path / "model.onnx"
    path.write_bytes(c.model().SerializeToString())
    assert message in clonx("compile", path, status=1).stderr


@pytest.mark.parametrize("plan", PLANS)
def test_weights_stay_small(plan, tmp_path):
    c = QuantisedCases()
    size, layers = 256, 6
    x = c.input(8, size)
    blocks = size, size // 32
    for _ in range(layers):
        x = c.step("DynamicQuantizeMatMul", x, c.integers(i8, size, size), c.scales(), **MICROSOFT)
        sizes = {"K": size, "N": size, "block_size": 32, **MICROSOFT}
        x = c.step("MatMulNBits", x, c.integers(u8, *blocks, 16), c.scales(*blocks), **sizes)
        packed = c.integers(ml_dtypes.int4, size, size)
        weight = c.step("DequantizeLinear", packed, c.scales(*blocks), block_size=32)
        x = c.step("MatMul", c.step("MatMul", x, weight), c.step("Transpose", weight))
    c.add("Identity", x)
    stored = c.model().ByteSize()
    bundle = compile_model(c.model(), tmp_path, "--target", plan)
    assert bundle.stat().st_size < 1.25 * stored
    report = json.loads(clonx("bench", bundle, "--json", "--runs", 1, "--plan", plan).stdout)
    # One matrix at a time may be unpacked. One that is read in two orders may be kept in both.
    read_twice = layers * (size * size // 2 + 4 * size * size // 32)
    assert report["device_bytes"] < 1.1 * (stored + read_twice) + 4 * size * size
