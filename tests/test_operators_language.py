"""The operators of onnxruntime-genai's exports, against ONNX Runtime where its CPU has them."""

import clonx
import ml_dtypes
import numpy as np
import pytest
from cases import Cases
from harness import assert_close, run_model, run_onnxruntime
from test_operators_microsoft import MS, check_against, group_query_case, twin

GQA = "GroupQueryAttention"
WINDOW = {"local_window_size": 3, "sliding_window_cache": 1}


def assert_same_resident_rows(actual, expected, tokens, capacity):
    """ONNX Runtime leaves the other rows of a windowed cache unspecified."""
    for entry, count in enumerate(tokens):
        while count > capacity:
            count -= capacity - WINDOW["local_window_size"] + 1
        assert_close(*([x[entry, :, :count] for x in caches] for caches in (actual, expected)))


@pytest.mark.slow
def test_a_windowed_cache():
    c, separate, heads = group_query_case(lambda b, t, **_: [t - 1, t - 3][:b])
    extras = c.weight(16, 8), c.weight(16, 8), None, c.input("b", 1, "n", "t"), c.weight(4)
    c.add(GQA, *separate, *extras, do_rotary=1, **WINDOW, **heads)
    session = clonx.InferenceSession(c.model().SerializeToString())
    for b, n, p, t in (1, 2, 3, 2), (1, 7, 3, 7), (2, 1, 3, 9), (1, 4, 5, 11), (2, 1, 5, 6):
        inputs = c.inputs(b=b, n=n, p=p, t=t)
        actual, expected = session.run(None, inputs), run_onnxruntime(c.model(), inputs)
        assert [x.shape for x in actual] == [x.shape for x in expected]
        assert_close(actual[:1], expected[:1])
        assert_same_resident_rows(actual[1:], expected[1:], [t, t - 2][:b], p)
    with pytest.raises(clonx.InvalidArgument, match="lacks tokens"):
        session.run(None, c.inputs(b=1, n=1, p=1, t=5))


@pytest.mark.filterwarnings("error")
def test_a_windowed_cache_as_state_grows_to_its_window():
    c, separate, heads = group_query_case(lambda t, **_: [t - 1])
    _, *present = c.add(GQA, *separate, **WINDOW, **heads)
    past = separate[3:5]
    state = dict(zip(present, past, strict=True))
    session = clonx.InferenceSession(c.model().SerializeToString(), state=state)
    cache = c.inputs(b=1, n=1, p=3, t=1)
    cache = {name: cache[name] for name in past}
    for n, t in (2, 2), (1, 3), (1, 4), (5, 9), (1, 10):
        inputs = c.inputs(b=1, n=n, p=3, t=t) | cache
        expected, *updated = run_onnxruntime(c.model(), inputs)
        cache = dict(zip(past, updated, strict=True))
        fed = {name: x for name, x in inputs.items() if name not in past}
        assert_close(session.run(None, fed), [expected])
        assert_close([session.get_state()[past[0]]], [updated[0][:, :, :t]])


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "bits"), [(np.int8, 8), (np.uint8, 4)])
def test_a_quantised_cache(dtype, bits):
    c, (q, k, v, _, _, *sizes), heads = group_query_case(lambda b, t, **_: [t - 1] * b)
    past = (c.input("b", 2, "p", 2 * bits, dtype=dtype, low=0, high=127) for _ in range(2))
    scales = (c.weight(1, 2, 1, 16, low=2, high=5) / 2**bits for _ in range(2))
    kinds = {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL"}
    c.add(
        GQA, q, k, v, *past, *sizes, *[None] * 5, *scales, kv_cache_bit_width=bits, **kinds, **heads
    )
    c.check({"b": 2, "n": 3, "p": 0, "t": 3}, {"b": 1, "n": 1, "p": 4, "t": 5})


@pytest.mark.slow
def test_a_cache_of_narrow_floats():
    """It holds these values exactly, so a plain cache gives the same."""
    c, (q, _, _, _, _, *sizes), heads = group_query_case(lambda t, **_: [t - 1])
    fp8, plain = ml_dtypes.float8_e4m3fn, twin(c)
    fresh, past = (c.weight(*shape).astype(fp8) for shape in [(1, 2, 32), (1, 2, 3, 16)])
    real = fresh.astype(np.float32) * 4, past.astype(np.float32) * 4
    plain.nodes, plain.weights = list(c.nodes), dict(c.weights)
    scales = [np.float32([4])] * 2
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    c.add(GQA, q, real[0], real[0], past, past, *sizes, *[None] * 5, *scales, **kinds, **heads)
    plain.add(GQA, q, real[0], real[0], real[1], real[1], *sizes, **heads)
    del c.outputs[1:], plain.outputs[1:]
    check_against(c, plain, b=1, n=2, p=3, t=5)


def test_normalised_heads():
    c, (q, k, *rest), heads = group_query_case(lambda b, t, **_: [t - 1] * b)
    gains, tables = (c.weight(16), c.weight(16)), (c.weight(9, 8), c.weight(9, 8))
    plain = twin(c)
    plain.nodes = list(c.nodes)

    def norm(x, gain, epsilon):
        split = plain.step("Reshape", x, np.array([0, 0, -1, 16]))
        y = plain.step("SimplifiedLayerNormalization", split, gain, epsilon=epsilon)
        return plain.step("Reshape", y, np.array([0, 0, -1]))

    plain.weights = dict(c.weights)
    epsilons = {"qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.5}
    c.add(GQA, q, k, *rest, *tables, *[None] * 5, *gains, do_rotary=1, **epsilons, **heads)
    normalised = norm(q, gains[0], 0.1), norm(k, gains[1], 0.5)
    plain.add(GQA, *normalised, *rest, *tables, do_rotary=1, **heads)
    check_against(c, plain, b=1, n=2, p=3, t=5)


@pytest.mark.slow
def test_padded_chunks_of_queries():
    c, separate, heads = group_query_case(lambda **_: [5, 2, 3])
    counts = c.given(np.array([3, 1, 0], np.int32))
    positions = c.input("b", "n", dtype=np.int64, low=0, high=9)
    for window, given in ({}, None), (WINDOW, positions):
        extras = c.weight(16, 8), c.weight(16, 8), given, *[None] * 6, counts
        c.add(GQA, *separate, *extras, do_rotary=1, **window, **heads)
    inputs = c.inputs(b=3, n=3, p=8, t=8)
    actual, expected = run_model(c.model(), inputs), run_onnxruntime(c.model(), inputs)
    for first in 0, 3:
        assert_close(*([y[first][0], y[first][1, :1]] for y in (actual, expected)))
        caches = slice(first + 1, first + 3)
        assert_same_resident_rows(actual[caches], expected[caches], [6, 3, 4], 8)


def test_causal_convolutions():
    c, op = Cases(), "CausalConvWithState"
    x, weights, bias = c.input("b", 6, "n"), c.weight(6, 1, 3), c.weight(6)
    c.add(op, x, weights, None, c.input("b", 6, 2), outputs=2, state_window=0, **MS)
    last = c.input("b", "n", 2, 3), weights, bias, c.input("b", 4, 2, 3)
    c.add(op, *last, outputs=2, channels_last=1, dilation=2, activation="silu", **MS)
    c.check({"b": 2, "n": 5}, {"b": 1, "n": 1})


@pytest.mark.slow
def test_a_window_of_a_convolutions_states():
    c, op = Cases(), "CausalConvWithState"
    x, past, weights = c.input(2, 6, 2), c.input(3, 2, 6, 2), c.weight(6, 1, 3)
    c.add(op, x, weights, None, past, outputs=2, state_window=3, **MS)
    inputs = c.inputs()
    history = np.concatenate([inputs[past][-1], inputs[x]], axis=2)
    y = sum(history[..., tap : tap + 2] * weights[:, :, tap] for tap in range(3))
    states = np.stack([0 * inputs[x], history[..., 1:3], history[..., 2:]])
    assert_close(run_model(c.model(), inputs), [y, states])


EXPERTS, HIDDEN, INNER = 4, 64, 128
GPT_OSS = {
    "k": 2,
    "normalize_routing_weights": 1,
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.0,
    **MS,
}


def tokens(c, dtype=np.float32):
    """The last expert is never chosen, and the first nearly always."""

    def scores(n):
        return c.random.normal([2, 0, 0, -9], 1, (n, EXPERTS))

    return c.input("n", HIDDEN, dtype=dtype), c.made(dtype, ["n", EXPERTS], scores)


def matrices(c, columns, depth):
    return c.weight(EXPERTS, columns, depth) / np.float32(depth**0.5)


def quantised(c, columns, depth, bits=4, block=32):
    """Bytes, scales and a bias."""
    codes = c.random.integers(0, 256, (EXPERTS, columns, depth * bits // 8), np.uint8)
    scales = c.weight(EXPERTS, columns, *[depth // block] if block else []) / 2 ** (bits + 2)
    return codes, scales, c.weight(EXPERTS, columns)


@pytest.mark.parametrize(
    "plan", ["cpu", *(pytest.param(plan, marks=pytest.mark.slow) for plan in ("gpu", "portable"))]
)
def test_a_mixture_at_any_number_of_tokens(plan):
    c = Cases()
    c.add(
        "QMoE",
        *tokens(c),
        *quantised(c, 2 * INNER, HIDDEN),
        *quantised(c, HIDDEN, INNER),
        block_size=32,
        **GPT_OSS,
    )
    c.weights[c.nodes[-1].input[3]][-1] = np.nan  # an expert that is not chosen must not count
    session = clonx.InferenceSession(c.model().SerializeToString(), plan=plan)
    for n in 1, 4, 5, 47, 200:
        inputs = c.inputs(n=n)
        assert_close(session.run(None, inputs), run_onnxruntime(c.model(), inputs))
    assert session.run(None, c.inputs(n=0))[0].shape == (0, HIDDEN)


def test_mixtures_attributes():
    c = Cases()
    x, scores = (c.given(array) for array in (c.weight(3, HIDDEN), 3 * c.weight(3, EXPERTS)))
    plain = matrices(c, INNER, HIDDEN), c.weight(EXPERTS, INNER), matrices(c, HIDDEN, INNER)
    for activation in "relu", "gelu", "silu":
        c.add("MoE", x, scores, *plain, k=2, activation_type=activation, **MS)
    c.add("MoE", x, scores, matrices(c, 2 * INNER, HIDDEN), None, plain[2], **GPT_OSS)
    layers = *quantised(c, 2 * INNER, HIDDEN, 8, 0), *quantised(c, HIDDEN, INNER, 8, 0)
    c.add("QMoE", x, scores, *layers, expert_weight_bits=8, **GPT_OSS)
    layers = *quantised(c, 2 * INNER, HIDDEN), *quantised(c, HIDDEN, INNER), None, None, None
    zeros = (
        c.random.integers(0, 256, (EXPERTS, *shape), np.uint8) for shape in [(256, 1), (64, 2)]
    )
    c.add("QMoE", x, scores, *layers, *zeros, block_size=32, **GPT_OSS)
    for normalises in 0, 1:
        attributes = GPT_OSS | {"normalize_routing_weights": normalises, "block_size": 32}
        c.add("QMoE", x, scores, *layers, *[None] * 3, c.weight(3, EXPERTS, low=0), **attributes)
    c.add("QMoE", x, c.given(np.zeros((3, EXPERTS), np.float32)), *layers, **attributes)
    c.check()


def mix(x, shares, expert):
    """`shares` is [token, expert]."""
    return sum(shares[:, e, None] * expert(e, x) for e in range(EXPERTS))


def softmax(scores, competes):
    weights = np.exp(scores) * competes
    return weights / weights.sum(axis=1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.slow
def test_mixtures_that_only_cuda_has():
    """The expected values follow the definitions of Mixtral, Phi-3.5-MoE and Qwen2-MoE."""
    c = Cases()
    x, scores = c.weight(3, HIDDEN), c.weight(3, EXPERTS, low=1, high=1.06)
    given = c.given(x), c.given(scores)
    gate, up, down = (matrices(c, *shape) for shape in [(INNER, HIDDEN)] * 2 + [(HIDDEN, INNER)])
    ranks = np.argsort(np.argsort(-scores))

    def gated(e, x):
        return (silu(x @ gate[e].T) * (x @ up[e].T)) @ down[e].T

    def sparse(rank):
        own = scores[ranks == rank][:, None]
        return softmax(scores, (ranks >= rank) & (own - scores <= 0.02 * own)) * (ranks == rank)

    three = {"k": 2, "activation_type": "silu", **MS}
    c.add("MoE", *given, gate, None, down, None, up, normalize_routing_weights=1, **three)
    c.add("MoE", *given, gate, None, down, None, up, use_sparse_mixer=1, **three)
    halves = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 2, **MS}
    c.add("MoE", *given, np.concatenate([gate, up], axis=1), None, down, **halves)
    shares = softmax(scores, ranks < 2), sparse(0) + sparse(1), softmax(scores, 1) * (ranks < 2)
    c.check(oracle=lambda *_: [mix(x, s, gated).astype(np.float32) for s in shares])


def prepack(codes, bits, mixed):
    """The steps of CUTLASS's preprocessing, for codes that are [column, k]."""
    columns, depth = codes.shape
    pairs = 16 // bits
    by_lane = codes.reshape(-1, pairs, 4, 2).transpose(0, 2, 1, 3)
    by_tile = by_lane.reshape(columns // mixed, mixed, depth // 64, 64).transpose(0, 2, 1, 3)
    return pack(by_tile.reshape(-1, pairs, 2).transpose(0, 2, 1), bits)


def pack(codes, bits):
    return (codes.reshape(-1, 8 // bits) << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8)


def test_weights_prepacked_for_cuda():
    c = Cases()
    x = c.input(1, INNER)
    plain = twin(c)
    for bits, layout, mixed in (4, 1, 4), (8, 1, 2), (4, 2, 1):
        codes, scales = c.random.integers(0, 2**bits, (8, INNER)), c.weight(8, 2) / 2**bits
        attributes = {"K": INNER, "N": 8, "bits": bits, "block_size": 64, **MS}
        stored = prepack(codes, bits, mixed).reshape(8, 2, -1)
        c.add("MatMulNBits", x, stored, scales, weight_prepacked=layout, **attributes)
        plain.add("MatMulNBits", x, pack(codes, bits).reshape(8, 2, -1), scales, **attributes)
    check_against(c, plain)


@pytest.mark.slow
def test_experts_of_narrow_floats():
    c = Cases(24)
    x, scores = c.weight(1, HIDDEN), np.eye(1, EXPERTS, 2, np.float32)
    given, whole = (c.given(x), c.given(scores)), c.weight(EXPERTS)
    rest = None, *[None] * 7, whole, whole
    fp4, fp8, e8m0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
    w = (4 * c.weight(EXPERTS, HIDDEN, HIDDEN)).astype(fp4)
    codes, w = w.view(np.uint8), w.astype(np.float32)
    by_column = (codes[:, 0::2] | codes[:, 1::2] << 4).transpose(0, 2, 1).copy()
    by_k = (codes[..., 0::2] | codes[..., 1::2] << 4).reshape(by_column.shape)
    expected = []
    for stored, scales, attributes in (
        (by_column, c.weight(EXPERTS, HIDDEN, 2, low=0.1).astype(e8m0), {"quant_type": "fp4"}),
        (
            by_k,
            c.weight(EXPERTS, HIDDEN, 4).astype(fp8),
            {"quant_type": "nvfp4", "weights_prepacked": 1},
        ),
        (w.astype(fp8), c.weight(EXPERTS, 2, 2), {"quant_type": "fp8", "block_size": 32}),
    ):
        c.add(
            "QMoE",
            *given,
            stored,
            scales,
            None,
            stored,
            scales,
            *rest,
            k=1,
            normalize_routing_weights=1,
            **attributes,
            **MS,
        )
        block = np.ones([HIDDEN // size for size in scales.shape[1:]], np.float32)
        matrix = w[2] * np.kron(scales[2].astype(np.float32), block)
        matrix *= whole[2] if stored.dtype == np.uint8 else 1
        expected.append(np.maximum(x @ matrix.T, 0) @ matrix.T)
    c.check(oracle=lambda *_: expected, l2=1e-5)
