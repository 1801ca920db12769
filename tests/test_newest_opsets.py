"""What opsets 28 and 29 add, against their definitions written out in NumPy."""

import zlib
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from cases import Cases, floats, ints
from harness import clonx, run_model, save_model
from onnx import TensorProto


class Defined(Cases):
    """Each case comes with its expected outputs."""

    def __init__(self) -> None:
        super().__init__(29)
        self.expected: list[np.ndarray] = []

    def expect(self, results: Any, op: str, *operands: Any, **attributes: Any) -> None:
        results = results if isinstance(results, list) else [results]
        names = [None if x is None else self.given(x) for x in operands]
        self.add(op, *names, outputs=len(results), **attributes)
        self.expected += results


def elementwise_operators(c: Defined) -> None:
    a, b = c.weight(2, 5), c.weight(2, 5)
    small = floats(1e-8, -1e-8, -0.5, 3)
    c.expect(np.expm1(small), "Expm1", small)
    c.expect(np.log1p(small), "Log1p", small)
    c.expect(a / (1 + np.exp(-2 * a)) * b, "SwiGLU", a, b, alpha=2.0)
    inner = (2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)
    c.expect(0.5 * a * (1 + np.tanh(inner)) * b, "GeGLU", a, b, approximate="tanh")
    x, y = floats(5.5, -5.5, 5.5, -4, 1, -1), floats(2, 2, -2, 2, -np.inf, -np.inf)
    c.expect(np.mod(x, y), "Mod", x, y)
    x, y = np.array([[-7, 7, -128, -7, -7, 7, 65], [1, 1, 7, 8, -1, -1, 1]], np.int8)
    c.expect(np.array([-4, 3, -1, -1, -1, 0, 32], np.int8), "BitShift", x, y, direction="RIGHT")
    c.expect(np.array([-14, 14, 0, 0, 0, 0, -126], np.int8), "BitShift", x, y, direction="LEFT")


def products(c: Defined) -> None:
    a, b, bias = c.weight(2, 3, 4), c.weight(3, 5), c.weight(5)
    c.expect(2 * a.swapaxes(1, 2) @ b + bias, "Gemm", a, b, bias, transA=1, alpha=2.0)
    c.expect(bias @ b.T, "Gemm", bias, b, transA=1, transB=1)
    x, w, picks, bias = c.weight(3, 4), c.weight(5, 4, 6), ints(4, 0, 1, 1, 2, 3), c.weight(5, 6)
    picks = picks.reshape(3, 2)
    y = np.einsum("mk,mskn->msn", x, w[picks])
    c.expect(y + bias[picks], "GroupedMatMul", x, w, picks, bias)
    c.expect(y, "GroupedMatMul", x, w.swapaxes(1, 2), picks, transB=1)


def new_attributes(c: Defined) -> None:
    c.expect(np.hamming(7).astype(np.float32), "HammingWindow", np.array(7), periodic=0)
    x = c.weight(1, 2, 4, 6)
    cells = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 8, 2, 3)
    c.expect(cells, "SpaceToDepth", x, blocksize=2, mode="CRD")
    centred = x - x.mean(3, keepdims=True)
    normal = centred / (x.std(3, keepdims=True) + 0.5)
    c.expect(normal, "MeanVarianceNormalization", x, axes=[3], epsilon=0.5)
    mean = [floats(1, 2, 3, 4), ints(0, 1, 0, 1, 2, 1), floats(1, 2, 3, 4, 5, 6)]
    c.expect(floats(5 / 3, 3.5, 4, 4), "ScatterElements", *mean, reduction="mean")
    rows = np.array([[0], [0]], np.int32)
    c.expect(ints(-2, 9), "ScatterND", ints(1, 9), rows, ints(-2, -3), reduction="mean")
    x, w, past = c.weight(1, 2, 5), c.weight(2, 1, 3), c.weight(1, 2, 4)
    whole = np.concatenate([past, x], 2)
    y = sum(w[:, :, j] * whole[..., 2 * j : 2 * j + 5] for j in range(3))
    c.expect([y, whole[..., 5:]], "CausalConvWithState", x, w, None, past, dilation=2)


def linear_attention_with_more_value_heads_and_every_state(c: Defined) -> None:
    q, k, v = c.weight(1, 3, 2, 4), c.weight(1, 3, 2, 4), c.weight(1, 3, 4, 5)
    states = np.cumsum(k.repeat(2, 2)[..., None] * v[..., None, :], 1)
    y = np.einsum("bthk,bthkv->bthv", q.repeat(2, 2), states).reshape(1, 3, -1) / 2
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    packed = [x.reshape(1, 3, -1) for x in (q, k, v)]
    c.expect([y, states[:, -1], states], "LinearAttention", *packed, update_rule="linear", **heads)


def pack_and_unpack(c: Defined) -> None:
    for radix, size, word in ((8, 1, np.uint8), (3, 5, np.uint32), (200, 7, np.uint8)):
        codes = c.random.integers(0, radix, 23).astype(np.uint8)
        width, bits = (radix**size - 1).bit_length(), np.iinfo(word).bits
        stream = sum(int(x) * radix ** (i % size) << i // size * width for i, x in enumerate(codes))
        count = -(-len(codes) // size * width // bits)
        words = np.array([stream >> i * bits & (1 << bits) - 1 for i in range(count)], word)
        spelling = {"bits": 3} if size == 1 else {"radix": radix, "group_size": size}
        stored = TensorProto.UINT8 if bits == 8 else TensorProto.UINT32
        c.expect(words, "Pack", codes, output_type=stored, **spelling)
        c.expect(codes[:, None], "Unpack", words[:, None], np.array(23), axis=0, **spelling)


def test_definitions() -> None:
    c = Defined()
    elementwise_operators(c)
    products(c)
    new_attributes(c)
    linear_attention_with_more_value_heads_and_every_state(c)
    pack_and_unpack(c)
    c.check(oracle=lambda model, inputs: c.expected)


def test_log_cum_sum_exp_is_stable() -> None:
    c = Cases(29)
    row = floats(-np.inf, -np.inf, -900, -901, 3, 2, 900, 899, np.inf, np.inf, 1, np.nan, 0)
    x = c.made(np.float32, ["n"], lambda n: row[:n])
    c.add("LogCumSumExp", x)
    with np.errstate(invalid="ignore"):
        sums = np.logaddexp.accumulate(row)
    c.add("LogCumSumExp", c.given(row[None]), axis=-1)
    sizes = [{"n": 13}, {"n": 1}, {"n": 0}]
    c.check(*sizes, oracle=lambda model, inputs: [sums[: inputs[x].size], sums[None]])


# The elements and bytes of a block, and the CRC-32 of what onnx 1.24's reference makes of two.
GGUF = {
    "q4_0": (32, 18, 0x24151067),
    "q4_1": (32, 20, 0xB2E8757D),
    "q5_0": (32, 22, 0xD096E816),
    "q5_1": (32, 24, 0x31FCFF70),
    "q8_0": (32, 34, 0x61C897DF),
    "q8_1": (32, 36, 0x7DB41A29),
    "q2_k": (256, 84, 0xD9DB0B6A),
    "q3_k": (256, 110, 0x1B8CD754),
    "q4_k": (256, 144, 0xC9B464A6),
    "q5_k": (256, 176, 0xE5D33062),
    "q6_k": (256, 210, 0xA54B4DCE),
    "q8_k": (256, 292, 0xBFF667F4),
    "iq4_nl": (32, 18, 0xB8B983F6),
    "iq4_xs": (256, 136, 0xE8689DCA),
    "tq1_0": (256, 54, 0x0805090E),
    "tq2_0": (256, 66, 0xDFCBEC6F),
    "mxfp4": (32, 17, 0x015312E7),
    "nvfp4": (64, 36, 0xBC1A62FC),
    "q1_0": (128, 18, 0xE5EE7883),
    "q2_0": (64, 18, 0x5B5E26A6),
}


def test_gguf_blocks() -> None:
    c = Cases(29)
    for name, (elements, size, _) in GGUF.items():
        n = np.arange(2 * size)
        blocks = c.given(((37 * n**2 + 101 * n) % 251).astype(np.uint8))
        c.add("DequantizePacked", blocks, format=f"gguf:{name}", shape=[2, elements])
    results = zip(GGUF, run_model(c.model(), c.inputs()), strict=True)
    # Adding 0 makes every zero positive.
    sums = {name: zlib.crc32((y + np.float32(0)).tobytes()) for name, y in results}
    assert sums == {name: crc for name, (_, _, crc) in GGUF.items()}


@pytest.mark.parametrize(
    ("code", "dtype"), [(27, ml_dtypes.float6_e2m3fn), (28, ml_dtypes.float6_e3m2fn)]
)
def test_six_bit_floats(tmp_path: Path, code: int, dtype: Any) -> None:
    """As an input, a packed weight, a listed weight and an output. The size leaves bits over."""
    patterns = (np.arange(1031) * 7 % 64).astype(np.uint8)
    numbers = patterns.view(dtype).astype(np.float32)
    stream = sum(int(x) << 6 * i for i, x in enumerate(patterns)).to_bytes(774, "little")
    packed = TensorProto(name="packed", data_type=code, dims=[1031], raw_data=stream)
    c = Cases(28)
    x = c.input(1031)
    for source in (x, "packed", "listed"):
        c.add("Cast", source, to=TensorProto.FLOAT)
    c.add("Cast", c.step("Mul", c.outputs[0], floats(1.01)), to=code)
    model = c.model()
    model.graph.input[0].type.tensor_type.elem_type = code
    listed = TensorProto(name="listed", data_type=code, dims=[1031], int32_data=patterns.tolist())
    model.graph.initializer.extend([packed, listed])
    onnx.save_tensor(packed, tmp_path / "x.pb")
    files = [save_model(model, tmp_path), f"{x}={tmp_path / 'x.pb'}"]
    clonx("run", *files, "-o", tmp_path, "--format", "pb")
    results = [onnx.load_tensor(tmp_path / f"output_{i}.pb").raw_data for i in range(4)]
    assert results == [numbers.tobytes()] * 3 + [stream]


def test_a_newer_opset_runs_with_a_notice(tmp_path: Path) -> None:
    c = Cases(99)
    x = c.input(3)
    c.add("Neg", x)
    c.check(oracle=lambda model, inputs: [-inputs[x]])
    assert "opset 99" in clonx("compile", save_model(c.model(), tmp_path)).stderr
    c.add("Neg", x, novelty=1)
    c.assert_refused("attribute 'novelty' is not supported")
