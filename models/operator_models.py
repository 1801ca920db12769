"""The operator benchmark's models: one node each, built at any size, with seeded inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from compare import Array, Inputs
from onnx import helper, numpy_helper

random = np.random.default_rng(0)
Sample = tuple[onnx.ModelProto, Inputs]


@dataclass(frozen=True)
class Fed:
    """An operand that each run supplies. All others are initialisers."""

    array: Array


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def normal(*shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def uniform(low: float, high: float, *shape: int) -> Array:
    return random.uniform(low, high, shape).astype(np.float32)


def whole(end: int, *shape: int) -> Array:
    return random.integers(0, end, shape)


def describe(name: str, array: Array) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def one_node(op: str, *operands: Any, results: int = 1, **attributes: Any) -> Sample:
    named = {f"x{i}": operand for i, operand in enumerate(operands) if operand is not None}
    feed = {name: x.array for name, x in named.items() if isinstance(x, Fed)}
    weights = [numpy_helper.from_array(np.array(named[n]), n) for n in named if n not in feed]
    sources = [f"x{i}" if f"x{i}" in named else "" for i in range(len(operands))]
    node = helper.make_node(op, sources, [f"y{i}" for i in range(results)], **attributes)
    inputs = [describe(name, array) for name, array in feed.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], op, inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def top_k(rows: int, length: int, k: int) -> Sample:
    return one_node("TopK", Fed(normal(rows, length)), [k], results=2)


def boxes(count: int, field: float, least: float, most: float) -> Array:
    corners = uniform(0, field, count, 2)
    return np.hstack([corners, corners + uniform(least, most, count, 2)])


def suppression(n: int, classes: int, limit: int, rarity: int | None) -> Sample:
    """Scores are distinct. As from a detector, few pass the threshold: about 1.4 in `rarity`."""
    ranks = random.permutation(classes * n).reshape(1, classes, n) + 1
    scores = ((ranks / ranks.size) ** (rarity or 1)).astype(np.float32)
    thresholds = floats(0.45), floats(0.25) if rarity else None
    candidates = Fed(boxes(n, 600, 10, 100)[None]), Fed(scores)
    return one_node("NonMaxSuppression", *candidates, [limit], *thresholds)


def running_sum(*shape: int) -> Sample:
    return one_node("CumSum", Fed(whole(2, *shape).astype(np.float32)), 0)


def scatter_rows(n: int, reduction: str) -> Sample:
    places = random.permutation(n) if reduction == "none" else whole(n // 5, n)
    operands = normal(n, 64), places[:, None], normal(n, 64)
    return one_node("ScatterND", *map(Fed, operands), reduction=reduction)


def scatter_elements(n: int, reduction: str) -> Sample:
    operands = normal(n // 5, 64), whole(n // 5, n, 1).repeat(64, 1), normal(n, 64)
    return one_node("ScatterElements", *map(Fed, operands), reduction=reduction)


def histogram(n: int) -> Sample:
    operands = np.zeros(256, np.float32), whole(256, n), np.ones(n, np.float32)
    return one_node("ScatterElements", *map(Fed, operands), reduction="add")


def grid_sample(n: int, mode: str) -> Sample:
    operands = normal(1, 32, n, n), uniform(-1, 1, 1, n, n, 2)
    return one_node("GridSample", *map(Fed, operands), mode=mode)


def roi_align(regions: Array, ratio: int) -> Sample:
    operands = normal(1, 256, 100, 100), regions, np.zeros(len(regions), np.int64)
    grid: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
    return one_node("RoiAlign", *map(Fed, operands), **grid)


def one_large_region(n: int) -> Sample:
    return roi_align(np.vstack([floats(0, 0, 99, 99), boxes(n - 1, 70, 6, 6)]), 0)


def enlarge(n: int, mode: str) -> Sample:
    return one_node("Resize", Fed(normal(1, 3, n, n)), None, floats(1, 1, 2, 2), mode=mode)


def shrink(n: int, mode: str) -> Sample:
    picture = Fed(normal(1, 3, n, n))
    return one_node("Resize", picture, None, None, [1, 3, 224, 224], mode=mode, antialias=1)


def convolve(x: list[int], w: list[int], op: str = "Conv", **attributes: Any) -> Sample:
    return one_node(op, Fed(normal(*x)), normal(*w), **attributes)


def einsum(equation: str, *shape: int) -> Sample:
    operands = [Fed(normal(*shape)) for _ in equation.split(",")]
    return one_node("Einsum", *operands, equation=equation)


def spectrogram(n: int, frame: int, hop: int) -> Sample:
    return one_node("STFT", Fed(normal(1, n, 1)), hop, np.hanning(frame).astype(np.float32), frame)


def recurrent(n: int, op: str, gates: int) -> Sample:
    weights = normal(2, 1, gates * 128, 128) * 0.05
    return one_node(op, Fed(normal(n, 1, 128)), *weights, hidden_size=128)


COUNTING = "again = Identity(go) next = Add(v, ones)"
UNTIL_LARGE = "top = ReduceMax<keepdims=0>(v) again = Less(top, end) next = Add(v, ones)"
FILLING = "again = Identity(go) at = Reshape(i, single) next = ScatterND(v, at, ones)"


def loop(n: int, steps: str, rows: int = 1) -> Sample:
    state = f"float[{rows}, 64]"
    ports = f"(int64 i, bool go, {state} v) => (bool again, {state} next)"
    body = onnx.parser.parse_graph(f"body {ports} {{ {steps} }}")
    constants: Inputs = {
        "ones": np.ones((1, 64), np.float32),
        "end": np.array(n, np.float32),
        "single": np.array([1, 1]),
    }
    body.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    return one_node("Loop", Fed(np.array(n)), True, Fed(np.zeros((rows, 64), "f")), body=body)


def instance_norm(n: int) -> Sample:
    return one_node("InstanceNormalization", Fed(normal(1, n, 512, 512)), normal(n), normal(n))


def pool(n: int, op: str, size: int) -> Sample:
    return one_node(op, Fed(normal(1, 256, n, n)), kernel_shape=[size] * 2, pads=[size // 2] * 4)


def activations(*shape: int) -> Fed:
    return Fed(whole(256, *shape).astype(np.uint8))


def small_weights(*shape: int) -> Array:
    """Of 7 bits, with which ONNX Runtime's sums cannot saturate on a CPU that lacks VNNI."""
    return (whole(128, *shape) - 64).astype(np.int8)


MIDDLE = np.uint8(128)


def integer_product(rows: int, columns: int) -> Sample:
    return one_node("MatMulInteger", activations(rows, 768), small_weights(768, columns), MIDDLE)


def integer_convolution(n: int) -> Sample:
    operands = activations(1, 64, n, n), activations(64, 64, 3, 3).array, MIDDLE, MIDDLE
    return one_node("ConvInteger", *operands, pads=[1] * 4)


def quantised_convolution(n: int, group: int) -> Sample:
    x = activations(1, 64, n, n), np.float32(1 / 32), MIDDLE
    w = small_weights(64, 64 // group, 3, 3), np.float32(1 / 32), np.int8(0)
    return one_node("QLinearConv", *x, *w, np.float32(2), MIDDLE, pads=[1] * 4, group=group)


def forest(rows: int, trees: int) -> Sample:
    """Complete trees of depth 8, each numbered as a heap is: 255 branches, then 256 leaves."""
    branches, leaves = 255 * trees, 256 * trees
    tree, branch = np.divmod(np.arange(branches), 255)
    tables: dict[str, Any] = {
        "tree_roots": list(range(0, branches, 255)),
        "nodes_featureids": whole(30, branches).tolist(),
        "nodes_splits": numpy_helper.from_array(normal(branches)),
        "nodes_modes": numpy_helper.from_array(np.zeros(branches, np.uint8)),
        "leaf_targetids": [0] * leaves,
        "leaf_weights": numpy_helper.from_array(normal(leaves)),
    }
    for side, child in {"true": 2 * branch + 1, "false": 2 * branch + 2}.items():
        is_leaf = child >= 255
        numbers = np.where(is_leaf, 256 * tree + child - 255, 255 * tree + child)
        tables[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist()
        tables[f"nodes_{side}nodeids"] = numbers.tolist()
    features = Fed(normal(rows, 30))
    return one_node("TreeEnsemble", features, domain="ai.onnx.ml", n_targets=1, **tables)


transposed = partial(convolve, op="ConvTranspose")

# Each has a usual size, one that takes about ten times the work, and its model at any size.
OPERATORS: dict[str, tuple[int, int, Callable[[int], Sample]]] = {
    "topk_1": (10**5, 10**6, lambda n: top_k(1, n, 1)),
    "topk_100": (10**5, 10**6, lambda n: top_k(1, n, 100)),
    "topk_1000": (10**5, 10**6, lambda n: top_k(1, n, 1000)),
    "topk_rows": (64, 640, lambda n: top_k(n, 1000, 5)),
    "nms_1_class": (8400, 84_000, lambda n: suppression(n, 1, 300, 140)),
    "nms_80_classes": (2500, 25_000, lambda n: suppression(n, 80, 100, 1400)),
    "nms_keep_all": (2500, 25_000, lambda n: suppression(n, 1, 2**62, None)),
    "cumsum": (10**6, 10**7, running_sum),
    "cumsum_columns": (1000, 10**4, lambda n: running_sum(n, 1000)),
    "unique": (10**5, 10**6, lambda n: one_node("Unique", Fed(whole(1000, n)), results=4)),
    "unique_rows": (
        10**4,
        10**5,
        lambda n: one_node("Unique", Fed(whole(20, n, 3)), results=4, axis=0),
    ),
    "nonzero": (1000, 10**4, lambda n: one_node("NonZero", Fed(normal(n, 1000) > 1.3))),
    "compress": (
        10**5,
        10**6,
        lambda n: one_node("Compress", Fed(normal(n, 4)), Fed(normal(n) > 1.3), axis=0),
    ),
    "scatter_nd": (10**4, 10**5, lambda n: scatter_rows(n, "none")),
    "scatter_nd_add": (10**4, 10**5, lambda n: scatter_rows(n, "add")),
    "scatter_elements_add": (10**4, 10**5, lambda n: scatter_elements(n, "add")),
    "scatter_elements_max": (10**4, 10**5, lambda n: scatter_elements(n, "max")),
    "histogram": (10**5, 10**6, histogram),
    "grid_sample": (128, 405, lambda n: grid_sample(n, "linear")),
    "grid_sample_cubic": (64, 202, lambda n: grid_sample(n, "cubic")),
    "roi_align": (100, 1000, lambda n: roi_align(boxes(n, 70, 2, 30), 2)),
    "roi_align_adaptive": (100, 1000, lambda n: roi_align(boxes(n, 70, 2, 30), 0)),
    "roi_align_one_large": (10, 100, one_large_region),
    "resize_nearest": (256, 810, lambda n: enlarge(n, "nearest")),
    "resize_linear": (256, 810, lambda n: enlarge(n, "linear")),
    "resize_cubic": (256, 810, lambda n: enlarge(n, "cubic")),
    "resize_linear_antialias": (720, 2277, lambda n: shrink(n, "linear")),
    "resize_cubic_antialias": (720, 2277, lambda n: shrink(n, "cubic")),
    "conv_transpose_1d": (
        200,
        2000,
        lambda n: transposed([1, 256, n], [256, 128, 16], strides=[8], pads=[4, 4]),
    ),
    "conv_transpose_istft": (
        100,
        1000,
        lambda n: transposed([1, 1026, n], [1026, 1, 1024], strides=[256]),
    ),
    "conv_transpose_2d": (
        32,
        101,
        lambda n: transposed([1, 128, n, n], [128, 64, 4, 4], strides=[2, 2], pads=[1] * 4),
    ),
    "conv_3d": (8, 80, lambda n: convolve([1, 32, n, 32, 32], [32, 32, 3, 3, 3], pads=[1] * 6)),
    "conv_1d_depthwise": (
        1000,
        10**4,
        lambda n: convolve([1, 256, n], [256, 1, 31], group=256, pads=[15, 15]),
    ),
    "conv_1d_filter": (
        16_000,
        160_000,
        lambda n: convolve([1, 1, n], [1, 1, 255], pads=[127, 127]),
    ),
    "einsum_attention": (128, 405, lambda n: einsum("bqhd,bkhd->bhqk", 1, n, 12, 64)),
    "einsum_three": (128, 276, lambda n: einsum("ij,jk,kl->il", n, n)),
    "stft_400": (48_000, 480_000, lambda n: spectrogram(n, 400, 160)),
    "stft_2048": (44_100, 441_000, lambda n: spectrogram(n, 2048, 512)),
    "dft": (4096, 32_768, lambda n: one_node("DFT", Fed(normal(1, n, 2)))),
    "dft_rows": (100, 1000, lambda n: one_node("DFT", Fed(normal(n, 512, 1)), onesided=1)),
    "lstm": (1000, 10**4, lambda n: recurrent(n, "LSTM", 4)),
    "gru": (1000, 10**4, lambda n: recurrent(n, "GRU", 3)),
    "loop": (1000, 10**4, lambda n: loop(n, COUNTING)),
    "loop_while": (1000, 10**4, lambda n: loop(n, UNTIL_LARGE)),
    "loop_scatter": (1000, 10**4, lambda n: loop(n, FILLING, rows=n)),
    "argmax": (150_000, 1_500_000, lambda n: one_node("ArgMax", Fed(normal(1, n)), axis=1)),
    "argmax_channels": (256, 810, lambda n: one_node("ArgMax", Fed(normal(1, 21, n, n)), axis=1)),
    "softmax": (150_000, 1_500_000, lambda n: one_node("Softmax", Fed(normal(1, n)))),
    "instance_norm": (3, 32, instance_norm),
    "max_pool_13": (20, 63, lambda n: pool(n, "MaxPool", 13)),
    "average_pool_31": (20, 63, lambda n: pool(n, "AveragePool", 31)),
    "matmul_integer": (128, 1280, lambda n: integer_product(n, 3072)),
    "matmul_integer_row": (3072, 30_720, lambda n: integer_product(1, n)),
    "conv_integer": (56, 177, integer_convolution),
    "qlinear_conv": (56, 177, lambda n: quantised_convolution(n, 1)),
    "qlinear_conv_depthwise": (56, 177, lambda n: quantised_convolution(n, 64)),
    "tree_ensemble_rows": (1000, 10**4, lambda n: forest(n, 100)),
    "tree_ensemble_trees": (100, 1000, lambda n: forest(100, n)),
}
