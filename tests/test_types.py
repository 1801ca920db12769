"""The narrow element types at the model's edges and through Cast, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from cases import Cases
from harness import clonx, run_model, save_model, save_tensor
from onnx import TensorProto, helper

f32 = np.float32
FLOAT8S = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
SUB_BYTE = [
    ml_dtypes.float4_e2m1fn,
    ml_dtypes.int4,
    ml_dtypes.uint4,
    ml_dtypes.int2,
    ml_dtypes.uint2,
]
E8M0 = ml_dtypes.float8_e8m0fnu


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_patterns(dtype):
    info = ml_dtypes.iinfo if "int" in np.dtype(dtype).name else ml_dtypes.finfo
    bits = info(dtype).bits
    return np.arange(2**bits).astype(np.uint16 if bits > 8 else np.uint8).view(dtype)


def around_ties(dtype):
    """Each number of the type, each midpoint, the floats beside both, and what is out of range."""
    numbers = np.unique(all_patterns(dtype).astype(f32))
    numbers = numbers[np.isfinite(numbers)]
    numbers = np.append(numbers, 2 * numbers[-1] - numbers[-2])
    marks = np.concatenate([numbers, (numbers[1:] + numbers[:-1]) / 2, f32([1e30, np.inf])])
    near = np.concatenate([marks, np.nextafter(marks, f32(0)), np.nextafter(marks, f32(np.inf))])
    return np.concatenate([near, -near, f32([np.nan])])


class Expectations(Cases):
    def __init__(self, opset=26):
        super().__init__(opset)
        self.expected = []

    def expect(self, expected, op, *operands, **attributes):
        self.add(op, *operands, **attributes)
        self.expected.append(expected)

    def verify(self, **sizes):
        """Results must be the same but for the bits of a NaN."""
        results = run_model(self.model(), self.inputs(**sizes))
        for name, actual, expected in zip(self.outputs, results, self.expected, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("folded", [False, True])
def test_casts_of_every_pattern_and_tie(folded):
    c = Expectations()
    source = (lambda array: array) if folded else c.given
    for dtype in [*FLOAT8S, E8M0, *SUB_BYTE]:
        patterns = all_patterns(dtype)
        c.expect(patterns.astype(f32), "Cast", source(patterns), to=TensorProto.FLOAT)
    for dtype in [*FLOAT8S, ml_dtypes.float4_e2m1fn]:
        x, largest = around_ties(dtype), float(ml_dtypes.finfo(dtype).max)
        operand = source(x)
        c.expect(x.astype(dtype), "Cast", operand, to=code(dtype), saturate=0)
        c.expect(x.clip(-largest, largest).astype(dtype), "CastLike", operand, np.zeros(1, dtype))
    c.verify()


def test_a_double_is_rounded_once():
    c = Expectations()
    x = c.given(np.array([1 + 2**-11 + 2**-40, 1 + 2**-4 + 2**-40]))
    c.expect(np.float16([1 + 2**-10, 1.0625]), "Cast", x, to=TensorProto.FLOAT16)
    c.expect(f32([1, 1.125]).astype(FLOAT8S[0]), "Cast", x, to=TensorProto.FLOAT8E4M3FN)
    c.verify()


def test_infinity_saturates_to_nan_in_unsigned_zero_types_before_opset_24():
    c = Expectations(23)
    x = c.given(f32([np.inf, -np.inf, -1e9]))
    c.expect(f32([np.nan, np.nan, -240]).astype(FLOAT8S[1]), "Cast", x, to=code(FLOAT8S[1]))
    c.expect(f32([448, -448, -448]).astype(FLOAT8S[0]), "Cast", x, to=code(FLOAT8S[0]))
    c.verify()


def test_rounding_to_powers_of_two():
    c = Expectations()
    least = 2.0**-127
    x = c.given(f32([4, 4.1, 6, least, least * 1.25, 0, 1.75 * 2.0**127, np.inf, np.nan]))
    for mode, saturate, codes in (
        ("up", 1, [129, 130, 130, 0, 1, 0, 254, 254, 255]),
        ("down", 1, [129, 129, 129, 0, 0, 0, 254, 254, 255]),
        ("nearest", 0, [129, 129, 130, 0, 0, 255, 255, 255, 255]),
    ):
        expected = np.uint8(codes).view(E8M0)
        c.expect(expected, "Cast", x, to=code(E8M0), round_mode=mode, saturate=saturate)
    c.verify()


def test_bit_casts_keep_every_bit():
    c = Expectations()
    for dtype in [np.float16, ml_dtypes.bfloat16, *FLOAT8S, E8M0, ml_dtypes.float4_e2m1fn]:
        patterns = all_patterns(dtype)
        whole = ml_dtypes.uint4 if patterns.size == 16 else f"u{patterns.itemsize}"
        reversed_ = c.step("Gather", c.given(patterns), np.arange(patterns.size)[::-1])
        c.expect(patterns[::-1].view(whole), "BitCast", reversed_, to=code(whole))
    c.verify()


def test_packed_tensors_of_odd_and_open_sizes():
    c = Expectations()
    for dtype in SUB_BYTE:
        x = np.resize(all_patterns(dtype)[1:], (3, 5))
        c.ports.append(helper.make_tensor_value_info(f"x{len(c.ports)}", code(dtype), ["N", 5]))
        c.makers[c.ports[-1].name] = lambda sizes, x=x: x
        c.expect(x.T, "Transpose", c.ports[-1].name)
        weight = np.resize(x, (41, 27))
        c.expect(weight[[40, 3, 0]], "Gather", weight, c.given(np.int64([40, 3, 0])))
    c.verify()


def test_the_command_reads_prints_and_checks_packed_tensors(tmp_path):
    c = Cases(21)
    c.add("Transpose", c.given(np.zeros((1, 3), ml_dtypes.int4)))
    model = save_model(c.model(), tmp_path)
    typed = helper.make_tensor("x", TensorProto.INT4, [1, 3], [-8, 7, -1])
    onnx.save_tensor(typed, tmp_path / "typed.pb")
    assert "int4 [3, 1]\n  -8 7 -1" in clonx("run", model, tmp_path / "typed.pb").stdout
    clonx("check", model, tmp_path / "typed.pb")

    np.save(tmp_path / "wide.npy", np.int64([[-8, 7, -1]]))
    assert "written as int8" in clonx("run", model, tmp_path / "wide.npy", "-o", tmp_path).stderr
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), [[-8], [7], [-1]])
    too_large = save_tensor(tmp_path / "large.pb", np.int64([[0, 8, 0]]))
    assert "int4 cannot hold the value 8" in clonx("run", model, too_large, status=1).stderr
