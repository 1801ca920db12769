"""Operators that scan, sort, scatter or keep elements, against ONNX Runtime or ONNX's reference."""

import numpy as np
import pytest
from cases import Cases, floats, ints
from harness import PLANS, assert_close, run_model, run_onnxruntime
from onnx.reference import ReferenceEvaluator


def run_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def assert_run_refused(c, message, **sizes):
    with pytest.raises(AssertionError, match=message):
        run_model(c.model(), c.inputs(**sizes))


def random_boxes(random, batch, count, field):
    corners = random.uniform(0, field, (batch, count, 2))
    sides = random.uniform(5, 30, (batch, count, 2))
    return np.concatenate([corners, corners + sides], axis=2).astype(np.float32)


def test_cumulative_sums():
    c = Cases()
    x = c.input("m", "n", 2)
    for axis, exclusive, reverse in [(0, 0, 0), (1, 1, 0), (-2, 0, 1), (-1, 1, 1)]:
        c.add("CumSum", x, np.int64(axis), exclusive=exclusive, reverse=reverse)
    c.add("CumSum", c.given(ints(2**40, -1, 2**50)), np.int32(0))
    c.add("CumSum", c.input(3, 1), np.int64(1), exclusive=1)
    c.check({"m": 3, "n": 70}, {"m": 1, "n": 1}, {"m": 2, "n": 0})


def test_cumulative_products():
    c = Cases(26)
    x = c.given(floats(2, -0.5, 3, 4, 0.25, -1).reshape(2, 3))
    c.add("CumProd", x, np.int64(1))
    c.add("CumProd", x, np.int64(0), exclusive=1, reverse=1)
    c.check(oracle=run_reference)


def test_top_k_takes_the_first_of_equals():
    c = Cases()
    x = c.input(2, "n", dtype=np.int64, low=-4, high=4)
    c.add("TopK", x, ints(3), outputs=2)
    c.add("TopK", x, ints(1), outputs=2, axis=0, largest=0)
    c.add("TopK", x, c.step("Shape", x, start=1), outputs=2, largest=0)
    c.add("TopK", c.given(floats(0, -np.inf, -0.0, np.inf, 0)), ints(5), outputs=2)
    c.add("TopK", c.input(3, 1), ints(0), outputs=2)
    c.check({"n": 3}, {"n": 100})
    assert_run_refused(c, "TopK.*k must be from 0", n=2)


def test_top_k_puts_nan_above_everything():
    c = Cases()
    x = c.given(floats(1, np.nan, np.inf, -2, np.nan))
    c.add("TopK", x, ints(3), outputs=2)
    c.add("TopK", x, ints(4), outputs=2, largest=0)
    expected = [
        floats(np.nan, np.nan, np.inf),
        ints(1, 4, 2),
        floats(-2, 1, np.inf, np.nan),
        ints(3, 0, 2, 1),
    ]
    c.check(oracle=lambda model, inputs: expected)


def test_top_k_with_k_from_data():
    c = Cases(10)
    c.add("TopK", c.input(2, 9), c.given(ints(4)), outputs=2)
    c.check()
    c = Cases(10)
    c.add("TopK", c.input(2, 9), c.given(ints(10)), outputs=2)
    assert_run_refused(c, "TopK.*k must be from 0")


def test_old_forms():
    c = Cases(9)
    x = c.input(3, 5)
    c.add("TopK", x, outputs=2, k=2, axis=0)
    c.add("Scatter", x, c.given(ints(4, 0, 1, 1).reshape(2, 2)), c.input(2, 2), axis=1)
    c.check()


def test_scatters_with_repeated_and_negative_indices():
    c = Cases()
    x = c.input(4, 5, 3)
    elements = c.input(3, "n", 3, dtype=np.int32, low=-5, high=5)
    tuples = c.input("n", 2, 2, dtype=np.int64, low=-4, high=4)
    for reduction in ("none", "add", "mul", "min", "max"):
        c.add("ScatterElements", x, elements, c.input(3, "n", 3), axis=1, reduction=reduction)
        c.add("ScatterND", x, tuples, c.input("n", 2, 3), reduction=reduction)
    c.add("ScatterND", x, c.given(ints(3, 4, 2)), c.input())
    c.add("ScatterND", c.input(4, dtype=bool), ints(1, 3).reshape(2, 1), c.input(2, dtype=bool))
    for places in (ints(3, 0, -2), ints(3, 0, -1)):
        c.add("ScatterND", x, places.reshape(3, 1), c.input(3, 5, 3), reduction="add")
    c.add("Neg", x)
    c.check({"n": 9}, {"n": 1}, {"n": 0})


def test_a_scatter_leaves_its_source_for_other_readers():
    c = Cases()
    x = c.step("Relu", c.input(6))
    first = c.add("ScatterElements", x, c.given(ints(1, 2)), c.input(2))
    c.add("ScatterElements", first, c.given(ints(5, 4, 3, 2, 1, 0)), first, reduction="add")
    c.add("Add", x, first)
    c.add("ScatterElements", c.weight(3), c.given(ints(1)), c.input(1), reduction="add")
    c.check()


@pytest.mark.parametrize("index", [4, -5, 2**32])
def test_a_scatter_out_of_range_names_the_node(index):
    c = Cases()
    c.add("ScatterND", c.input(4), c.given(ints(0, index).reshape(2, 1)), c.input(2), name="put")
    assert_run_refused(c, "put.*out of range")


def test_tensor_scatter():
    c = Cases(24)
    cache, update = c.input(2, 2, 6, 3), c.input(2, 2, "n", 3)
    c.add("TensorScatter", cache, update)
    c.add("TensorScatter", cache, update, c.given(ints(3, 0)))
    c.add("TensorScatter", cache, update, c.given(ints(5, 16)), mode="circular")
    c.check({"n": 3}, {"n": 0}, oracle=run_reference)
    assert_run_refused(c, "TensorScatter.*does not fit", n=4)


def test_max_unpool_inverts_a_pool():
    c = Cases()
    x = c.input("n", 2, 7, 5)
    window = {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 0, 1, 0]}
    pooled, places = c.step("MaxPool", x, outputs=2, **window)
    c.add("MaxUnpool", pooled, places, **window)
    c.add("MaxUnpool", pooled, places, c.step("Shape", x), **window)
    leaves_edges_out = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, places = c.step("MaxPool", x, outputs=2, **leaves_edges_out)
    c.add("MaxUnpool", pooled, places, c.step("Shape", x), **leaves_edges_out)
    c.check({"n": 2})


def test_non_zero_and_compress():
    c = Cases()
    x = c.input("m", 3, "n", dtype=np.int32)
    mask = c.input("n", dtype=bool)
    c.add("NonZero", x)
    c.add("NonZero", c.given(floats(0, np.nan, -0.0, 1e-30)))
    c.add("NonZero", c.given(np.zeros((2, 2), bool)))
    c.add("Compress", x, mask, axis=-1)
    c.add("Compress", x, mask)
    c.add("GatherND", x, c.step("Transpose", c.step("NonZero", x)))
    c.add("ReduceSum", c.step("Compress", c.input("n"), mask))
    c.check({"m": 2, "n": 40}, {"m": 1, "n": 1}, {"m": 2, "n": 0})


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    c = Cases()
    x = c.input(2, "n", 2, dtype=np.int64, low=0, high=3)
    c.add("Unique", x, outputs=4, sorted=is_sorted)
    c.add("Unique", x, outputs=4, sorted=is_sorted, axis=-2)
    c.check({"n": 150}, {"n": 1})


def test_unique_of_nan_and_of_nothing():
    c = Cases()
    c.add("Unique", c.given(floats(np.nan, 0, 2, np.nan, -0.0)), outputs=4)
    c.add("Unique", c.input("n"), outputs=4)

    def numpy_unique(model, inputs):
        return [part for x in inputs.values() for part in np.unique(x, True, True, True)]

    c.check({"n": 0}, oracle=numpy_unique)


def test_other_types_and_fixed_empty_shapes():
    c = Cases()
    half = c.given(np.array([3, 0, -1.5, 3, 0.25], np.float16))
    c.add("TopK", half, ints(4), outputs=2)
    c.add("CumSum", half, np.int64(0))
    c.add("ScatterElements", half, c.given(ints(1, 1)), np.ones(2, np.float16), reduction="add")
    c.add("Unique", c.given(np.array([2**63 + 1, 7, 2**63 + 1], np.uint64)))
    c.add("Unique", c.given(np.array([True, False, True])))
    c.add("NonZero", c.input(2, 0))
    c.add("NonZero", ints(0, 5, 0, 1))
    c.add("Compress", c.input(0, 2), c.input(0, dtype=bool), axis=0)
    c.add("TopK", c.input(0, 3), ints(2), outputs=2)
    c.check(oracle=run_reference)


def test_non_max_suppression():
    c = Cases()
    boxes = c.input(2, "n", 4, dtype=np.int32, low=0, high=9)
    boxes = c.step("Cast", boxes, to=1)
    scores = c.step("Round", c.input(2, 3, "n"))
    limit, overlap = c.given(ints(7)), c.given(floats(0.25))
    c.add("NonMaxSuppression", boxes, scores, limit, overlap, c.given(floats(0)))
    c.add("NonMaxSuppression", boxes, scores, ints(2**63 - 1), overlap, center_point_box=1)
    c.add("NonMaxSuppression", boxes, scores, limit)
    c.add("NonMaxSuppression", boxes, scores)
    c.check({"n": 60}, {"n": 1}, {"n": 0})


@pytest.mark.parametrize("plan", ["gpu", "cpu"])
def test_suppression_where_classes_have_few_candidates_or_none(plan):
    c = Cases()
    boxes = c.given(random_boxes(c.random, 1, 400, 100))
    scores = c.random.uniform(0, 1, (1, 3, 400)).astype(np.float32) ** floats(1, 30, 1)[:, None]
    scores[0, 1, ::7], scores[0, 2] = np.nan, 0
    threshold = c.made(np.float32, [1], lambda least: [least])
    c.add("NonMaxSuppression", boxes, c.given(scores), ints(50), floats(0.3), threshold)
    model = c.model()
    for least in (0.9, 2):
        inputs = c.inputs(least=least)
        assert_close(run_model(model, inputs, plan), run_onnxruntime(model, inputs))


def test_an_overlap_threshold_out_of_range_is_refused():
    c = Cases()
    c.add("NonMaxSuppression", c.input(1, 3, 4), c.input(1, 1, 3), ints(1), c.given(floats(1.5)))
    assert_run_refused(c, "NonMaxSuppression.*iou_threshold must be from 0 to 1")


@pytest.mark.parametrize("plan", PLANS)
def test_long_rows(plan):
    c = Cases()
    scores = c.input("n")
    c.add("TopK", scores, ints(1000), outputs=2)
    c.add("NonZero", c.step("Relu", scores))
    buckets = c.input("n", dtype=np.int64, low=0, high=5000)
    c.add("ScatterElements", c.input(5000), buckets, scores, reduction="add")
    boxes = c.given(random_boxes(c.random, 1, 3000, 300))
    c.add("NonMaxSuppression", boxes, c.input(1, 2, 3000), ints(3000), floats(0.3), floats(-1))
    model, inputs = c.model(), c.inputs(n=200_003)
    assert_close(run_model(model, inputs, plan), run_onnxruntime(model, inputs))


def test_a_scatter_takes_the_maximum_at_the_opset_where_pytorch_does():
    c = Cases(16)
    c.add("ScatterElements", c.input(3), c.given(ints(2, 0, 2)), c.input(3), reduction="max")
    c.check()
