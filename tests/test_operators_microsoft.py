"""What ONNX Runtime's optimiser leaves in models, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases
from harness import assert_close, port, run_model, run_onnxruntime

MS = {"domain": "com.microsoft"}


def skip_outputs(c, *positions):
    """Omits some outputs of the last node."""
    for position in positions:
        c.outputs.remove(c.nodes[-1].output[position])
        c.nodes[-1].output[position] = ""


def test_activations_and_normalisations():
    c = Cases(11)
    x, skip = c.input("b", "n", 8), c.input("b", "n", 8)
    scale, shift, bias = c.weight(8), c.weight(8), c.weight(8)
    c.add_each("Gelu FastGelu QuickGelu", x, **MS)
    c.add_each("BiasGelu FastGelu", x, bias, **MS)
    c.add("QuickGelu", x, alpha=0.5, **MS)
    c.add_each("LayerNormalization SimplifiedLayerNormalization", x, scale, epsilon=0.1)
    c.add("SkipLayerNormalization", x, c.input(1, "n", 8), scale, **MS)
    c.add("SkipLayerNormalization", x, skip, scale, shift, bias, outputs=4, epsilon=0.1, **MS)
    skip_outputs(c, 1, 2)
    c.add("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=4, **MS)
    skip_outputs(c, 1, 2)
    c.check({"b": 2, "n": 3}, {"b": 1, "n": 7})


def test_statistics_of_simplified_normalisations():
    """Exporters name the skip form's statistics, which ONNX Runtime does not always compute."""
    c, plain = Cases(), Cases()
    x, skip, scale = c.input("n", 8), c.input("n", 8), c.weight(8)
    c.add("SkipSimplifiedLayerNormalization", x, skip, scale, outputs=4, epsilon=0.1, **MS)
    del c.outputs[1]
    c.add("SimplifiedLayerNormalization", x, scale, outputs=2)
    total = plain.step("Add", plain.input("n", 8), plain.input("n", 8))
    plain.add("SimplifiedLayerNormalization", total, scale, outputs=2, epsilon=0.1)
    plain.add("Identity", total)
    plain.add("SimplifiedLayerNormalization", x, scale, outputs=2)
    check_against(c, plain, n=3)


def check_against(c, plain, **sizes):
    """For what ONNX Runtime runs only on a GPU: `plain` says the same in other operators."""
    c.check(sizes, oracle=lambda _, inputs: run_onnxruntime(plain.model(), inputs))


def twin(c):
    """An empty model with the same inputs."""
    plain = Cases(c.opset)
    plain.ports = c.ports
    return plain


def test_a_domain_needs_no_import():
    c = Cases()
    c.add("Gelu", c.input(3), **MS)
    c.add("Binarizer", c.input(3), domain="ai.onnx.ml")
    model, inputs = c.model(), c.inputs()
    del model.opset_import[1:]
    assert_close(run_model(model, inputs), run_onnxruntime(model, inputs))


def test_diffusion_operators():
    c = Cases(21)
    x, skip, row = c.input("b", "h", 3, 8), c.input("b", "h", 3, 8), c.input("b", 8)
    tokens, first = c.input("b", "h", 8), c.input("b", 8, "h", 3)
    plain = twin(c)
    gain, shift, bias, filters = c.weight(8), c.weight(8), c.weight(8), c.weight(6, 3, 2, 4)

    def nchw(picture):
        return plain.step("Transpose", picture, perm=[0, 3, 1, 2])

    def norm(picture, **attributes):
        return plain.step("GroupNormalization", picture, gain, shift, num_groups=2, **attributes)

    def nhwc(picture):
        plain.add("Transpose", picture, perm=[0, 2, 3, 1])

    c.add("GroupNorm", x, gain, shift, groups=2, activation=1, epsilon=0.1, **MS)
    y = norm(nchw(x), epsilon=0.1)
    nhwc(plain.step("Mul", y, plain.step("Sigmoid", y)))
    c.add("GroupNorm", first, gain, shift, groups=2, activation=0, channels_last=0, **MS)
    plain.add("Identity", norm(first))
    for term, stretched in (skip, skip), (row, plain.step("Unsqueeze", row, np.array([1, 2]))):
        c.add("SkipGroupNorm", x, gain, shift, term, bias, groups=2, activation=0, outputs=2, **MS)
        total = plain.step("Sum", x, stretched, bias)
        nhwc(norm(nchw(total)))
        plain.add("Identity", total)

    window = {"group": 2, "pads": [1, 0, 1, 1], "strides": [1, 2]}
    standard = filters.transpose(0, 3, 1, 2)
    convolved = plain.step("Conv", nchw(x), standard, bias[:6], **window)
    c.add("NhwcConv", x, filters, bias[:6], **window, **MS)
    nhwc(convolved)
    c.add("NhwcFusedConv", x, standard, bias[:6], activation="Relu", **window, **MS)
    nhwc(plain.step("Relu", convolved))

    c.add("BiasAdd", tokens, bias, tokens, **MS)
    plain.add("Sum", tokens, bias, tokens)
    c.add("BiasSplitGelu", tokens, bias, **MS)
    halves = plain.step("Split", plain.step("Add", tokens, bias), outputs=2, axis=2, num_outputs=2)
    plain.add("Mul", halves[0], plain.step("Gelu", halves[1]))
    matrix = c.weight(8, 8)
    c.add("GemmFastGelu", tokens, matrix, bias, **MS)
    plain.add("FastGelu", plain.step("MatMul", tokens, matrix), bias, **MS)
    c.add("FusedMatMulActivation", tokens, matrix, transB=1, activation="Tanh", **MS)
    plain.add("Tanh", plain.step("MatMul", tokens, matrix.T))
    check_against(c, plain, b=2, h=5)


def test_embed_layer_normalization():
    c = Cases()
    ids, segments, mask, positions = (
        c.input("b", "n", dtype=np.int32, low=0, high=high) for high in (11, 2, 2, 6)
    )
    words, places, kinds = c.weight(11, 8), c.weight(6, 8), c.weight(2, 8)
    norm = c.weight(8), c.weight(8)
    op = "EmbedLayerNormalization"
    c.add(op, ids, segments, words, places, kinds, *norm, mask, outputs=3, **MS)
    c.add(op, ids, None, words, places, None, *norm, None, positions, outputs=2, **MS)
    c.check({"b": 2, "n": 6}, {"b": 3, "n": 1})
    c.assert_refused("more tokens than position embeddings", b=1, n=7)


def test_operators_that_onnx_adopted():
    c = Cases(12)
    x = c.input(1, 2, 4, 5)
    c.add("GridSample", x, c.input(1, 3, 2, 2), mode="bilinear", padding_mode="border", **MS)
    c.add("Trilu", x, np.int64(1), upper=0, **MS)
    c.add("GatherND", x, np.array([[0, 1], [0, 0]]), **MS)
    c.add("ExpandDims", x, np.int32(-2), **MS)
    c.add("UnfoldTensor", x, dim=2, size=3, **MS)
    c.add("UnfoldTensor", x, size=2, step=2, **MS)
    c.add("TransposeMatMul", x, x, transA=1, **MS)
    c.check()


def test_fused_products():
    c = Cases()
    a = c.input(2, 3, "m", 4)
    c.add("FusedMatMul", a, a, transB=1, alpha=0.5, **MS)
    c.add("FusedMatMul", a, c.input("m", 5), transA=1, **MS)
    moved = {"transBatchA": 1, "transBatchB": 1, "transB": 1}
    c.add("FusedMatMul", c.input("m", 2, 3, 4), c.input(5, 2, 3, 4), **moved, **MS)
    gemm = c.input("m", 4), c.weight(5, 4), c.weight(5)
    c.add("FusedGemm", *gemm, transB=1, alpha=2.0, activation="Tanh", **MS)
    slope = {"activation_alpha": 0.3, "activation_beta": 0.4}
    c.add("FusedGemm", *gemm, transB=1, activation="HardSigmoid", **slope, **MS)
    conv = a, c.weight(5, 3, 3, 3), c.weight(5)
    padded = {"pads": [1, 1, 1, 1], **MS}
    c.add("FusedConv", *conv, c.input(2, 5, "m", 4), activation="Relu", **padded)
    c.add("FusedConv", *conv, activation="Clip", activation_params=[-0.5, 1.0], **padded)
    c.add("FusedConv", *conv[:2], activation="LeakyRelu", activation_params=[0.2], **padded)
    c.check({"m": 3}, {"m": 1})


STEPS = {"b": 2, "n": 3, "p": 0, "t": 3}, {"b": 1, "n": 1, "p": 4, "t": 5}
STEPS += ({"b": 3, "n": 2, "p": 3, "t": 5},)


def key_mask(c, *shape):
    """The first key always counts: ONNX Runtime's sums round a wholly masked row arbitrarily."""

    def make(**sizes):
        mask = c.random.integers(0, 2, [sizes[dim] for dim in shape])
        mask[..., 0] = 1
        return mask

    return c.made(np.int32, shape, make)


def test_attention():
    c = Cases()
    x = c.input("b", "n", 6)
    packed = x, c.weight(6, 24), c.weight(24)
    heads = {"num_heads": 2, **MS}
    c.add("Attention", *packed, c.made(np.int32, ["b"], lambda b, **_: [1, 2, 1][:b]), **heads)
    bounds = c.made(np.int32, ["2b"], lambda b, n, **_: [n] * b + [n // 2] * b)
    c.add("Attention", *packed, bounds, scale=0.2, **heads)
    c.add("Attention", *packed, key_mask(c, "b", "n", "n"), mask_filter_value=-2.0, **heads)
    uneven = x, c.weight(6, 22), c.weight(22), None, None, c.input(1, 2, "n", "n")
    c.add("Attention", *uneven, qkv_hidden_sizes=[8, 8, 6], **heads)
    past = c.input(2, "b", 2, "p", 4)
    c.add("Attention", *packed, key_mask(c, "b", "t"), past, outputs=2, unidirectional=1, **heads)
    c.check(*STEPS)


def test_multi_head_attention():
    c = Cases()
    op, heads = "MultiHeadAttention", {"num_heads": 2, **MS}
    q, k, v, bias = c.input("b", "n", 8), c.input("b", "n", 8), c.input("b", "n", 8), c.weight(24)
    past = c.input("b", 2, "p", 4), c.input("b", 2, "p", 4)
    c.add(op, q, k, v, bias, None, None, *past, outputs=3, unidirectional=1, **heads)
    masks = key_mask(c, "b", "t"), c.input("b", 1, "n", "t")
    c.add(op, q, k, v, None, *masks, *past, outputs=3, scale=0.3, **heads)
    c.add(op, q, c.input("b", "t", 8), c.input("b", "t", 6), c.weight(22), *masks, **heads)
    c.add(op, c.input("b", 1, 8), k, v, unidirectional=1, **heads)
    c.add(op, q, c.input("b", 2, "t", 4), c.input("b", 2, "t", 4), bias, **heads)
    c.check(*STEPS)


def test_packed_and_one_matrix_forms():
    c = Cases()
    q, kv, qkv = c.input("b", "n", 8), c.input("b", 5, 2, 2, 4), c.input("b", "n", 2, 3, 4)
    step, x, past = c.input("b", 1, 24), c.input("b", 1, 6), c.input(2, "b", 2, 6, 4)
    length = c.given(np.array([3], np.int32))
    plain, heads, bias, matrix = twin(c), {"num_heads": 2, **MS}, c.weight(24), c.weight(6, 24)

    def parts(packed, count):
        slices = (plain.step("Gather", packed, np.int64(i), axis=3) for i in range(count))
        return [plain.step("Reshape", part, np.array([0, 0, 8])) for part in slices]

    c.add("MultiHeadAttention", q, kv, **heads)
    plain.add("MultiHeadAttention", q, *parts(kv, 2), **heads)
    c.add("MultiHeadAttention", qkv, None, None, bias, **heads)
    plain.add("MultiHeadAttention", *parts(qkv, 3), bias, **heads)

    op, shared = "DecoderMaskedMultiHeadAttention", {"past_present_share_buffer": 1, **heads}

    def halves(cases):
        return [cases.step("Gather", past, np.int64(i)) for i in range(2)]

    def decode(packed):
        three = plain.step("Split", packed, outputs=3, axis=2, num_outputs=3)
        rest = None, None, *halves(plain), length, None, None, bias
        return plain.step(op, *three, *rest, outputs=3, **shared)

    c.add(op, step, *[None] * 4, *halves(c), length, None, None, bias, outputs=3, **shared)
    plain.outputs += decode(step)
    y, *present = decode(plain.step("MatMul", x, matrix))
    present = [plain.step("Unsqueeze", half, np.array([0])) for half in present]
    for name in "DecoderMaskedSelfAttention", "Attention":
        c.add(name, x, matrix, bias, None, past, None, length, outputs=2, **shared)
        plain.add("Identity", y)
        plain.add("Concat", *present, axis=0)
    check_against(c, plain, b=2, n=3)


def run_with_float_outputs(model, inputs):
    """ONNX Runtime does not infer the type of the scores."""
    for output in model.graph.output:
        output.CopyFrom(port(output.name))
    return run_onnxruntime(model, inputs)


def test_decoding_in_a_shared_buffer():
    """Whisper's decoder: two entries of `w` beams, with `p` tokens in a buffer of 6."""
    c = Cases()
    op, heads = "DecoderMaskedMultiHeadAttention", {"num_heads": 2, **MS}
    shared = {"past_present_share_buffer": 1, **heads}
    q, k, v, bias = c.input("b", 1, 8), c.input("b", 1, 8), c.input("b", 1, 8), c.weight(24)
    length = c.made(np.int32, [1], lambda p, **_: [p])
    past = c.input("b", 2, 6, 4), c.input("b", 2, 6, 4), length
    width = c.made(np.int32, [1], lambda w, **_: [w])
    origins = c.made(np.int32, [2, "w", 6], lambda w, **_: c.random.integers(0, w, (2, w, 6)))
    masks = key_mask(c, "b", "t"), c.input("b", 2, 1, "t")
    c.add(op, q, k, v, None, None, *past, None, None, bias, outputs=3, **shared)
    c.add(op, q, k, v, *masks, *past, width, origins, outputs=4, output_qk=1, scale=0.3, **shared)
    c.add("MultiHeadAttention", q, k, v, bias, None, None, *past, origins, outputs=4, **heads)
    heard = c.input("b", 2, "t", 4), c.input("b", 2, "t", 4)
    c.add(op, q, *heard, masks[0], *[None] * 6, bias, outputs=4, output_qk=1, **heads)
    skip_outputs(c, 1, 2)
    c.add("MultiHeadAttention", q, *heard, None, *masks, outputs=4, **heads)
    skip_outputs(c, 1, 2)
    steps = {"b": 6, "w": 3, "p": 3, "t": 4}, {"b": 2, "w": 1, "p": 5, "t": 6}
    c.check(*steps, oracle=run_with_float_outputs)
    c.assert_refused("leaves no room", b=2, w=1, p=6, t=7)


def group_query_case(lengths):
    """The total length is a mask's width, as in published models."""
    c = Cases()
    total = c.step("Gather", c.step("Shape", c.input("b", "t")), np.int64(1))
    sizes = c.made(np.int32, ["b"], lengths), c.step("Cast", total, to=6)
    cache = c.input("b", 2, "p", 16), c.input("b", 2, "p", 16), *sizes
    separate = c.input("b", "n", 64), c.input("b", "n", 32), c.input("b", "n", 32), *cache
    return c, separate, {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **MS}


def test_group_query_attention():
    c, separate, heads = group_query_case(lambda b, t, **_: [t - 1] * b)
    op, tables = "GroupQueryAttention", (c.weight(9, 8), c.weight(9, 8))
    c.add(op, *separate, scale=0.1, softcap=2.0, local_window_size=2, smooth_softmax=1, **heads)
    c.add(op, c.input("b", "n", 128), None, None, *separate[3:], *tables, do_rotary=1, **heads)
    positions = c.made(np.int64, ["b", "n"], lambda b, n, **_: [np.arange(5, 5 + n)] * b)
    extras = positions, c.input("b", 1, "n", "t"), c.weight(4)
    c.add(op, *separate, *tables, *extras, do_rotary=1, rotary_interleaved=1, **heads)
    c.check(*STEPS[:2], {"b": 1, "n": 2, "p": 3, "t": 5})


def test_group_query_attention_with_padding_and_spare_room():
    c, separate, heads = group_query_case(lambda t, **_: [t - 1, t - 3])
    c.add("GroupQueryAttention", *separate, c.weight(9, 8), c.weight(9, 8), do_rotary=1, **heads)
    c.check(
        {"b": 2, "n": 4, "p": 0, "t": 4},
        {"b": 2, "n": 1, "p": 4, "t": 5},
        {"b": 2, "n": 1, "p": 8, "t": 5},
    )
    c.assert_refused("total length must cover", b=2, n=1, p=2, t=5)
    c.assert_refused("seqlens_k does not fit", b=2, n=1, p=1, t=2)


def test_group_query_attention_with_positions_bias_and_scores():
    c, separate, heads = group_query_case(lambda b, t, **_: [t - 1] * b)
    op, tables = "GroupQueryAttention", (c.weight(9, 8), c.weight(9, 8))
    extras = c.input("b", "n", dtype=np.int64, low=0, high=5), c.input(1, 4, "n", "t")
    c.add(op, *separate, *tables, *extras, do_rotary=1, **{**heads, "outputs": 4, "qk_output": 1})
    c.add(op, *separate, **{**heads, "outputs": 4, "qk_output": 2, "causal": 0})
    c.check({"b": 2, "n": 4, "p": 8, "t": 4}, {"b": 2, "n": 1, "p": 8, "t": 5})


def test_group_query_attention_without_new_keys():
    """Layers that share another layer's cache."""
    c, (q, _, _, *cache), heads = group_query_case(lambda b, t, **_: [t - 1, t - 2][:b])
    tables = c.weight(9, 8), c.weight(9, 8)
    for count in 0, "k":
        fresh = c.input("b", count, 32), c.input("b", count, 32)
        c.add("GroupQueryAttention", q, *fresh, *cache, *tables, do_rotary=1, **heads)
    c.check(
        {"b": 1, "n": 4, "k": 0, "p": 4, "t": 4},
        {"b": 1, "n": 2, "k": 0, "p": 5, "t": 5},
        {"b": 2, "n": 1, "k": 1, "p": 8, "t": 5},
    )


def test_rotary_embedding():
    c = Cases()
    positions = c.input("b", "n", dtype=np.int64, low=0, high=9)
    x, tables = c.input("b", "n", 16), (c.weight(9, 2), c.weight(9, 2))
    c.add("RotaryEmbedding", x, positions, *tables, **MS)
    c.add("RotaryEmbedding", c.input("b", 3, "n", 4), positions, *tables, interleaved=1, **MS)
    offset = c.given(np.array([2]))
    c.add("RotaryEmbedding", x, offset, *tables, num_heads=2, rotary_embedding_dim=4, **MS)
    c.check(*STEPS[:2])


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Attention", [(1, 2, 4), (4, 12)], {"num_heads": 2, "do_rotary": 1}, "do_rotary"),
        ("Attention", [(1, 2, 4), (4, 13)], {"num_heads": 2}, "packed width"),
        ("Attention", [(1, 2, 4), (4, 12), (1, 1, 1, 12)], {"num_heads": 2}, "rank must be 1"),
        ("MultiHeadAttention", [(1, 2, 2, 2, 4)], {"num_heads": 2}, "dimension 3 of input 0"),
        ("FusedGemm", [(2, 2), (2, 2)], {"activation": "ScaledTanh"}, "must be one of"),
        ("FusedGemm", [(2, 2), (2, 2)], {"activation": "Relu", "activation_alpha": 1.0}, "alpha"),
        ("FusedMatMul", [(2, 3), (2, 3)], {}, "FusedMatMul.*inner dimensions"),
    ],
)
def test_refusals(op, shapes, attributes, message):
    c = Cases()
    c.add(op, *(c.input(*shape) for shape in shapes), **attributes, **MS)
    c.assert_refused(message)
