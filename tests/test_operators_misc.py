"""Placement, losses and counting over symbolic dimensions, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases, floats, ints
from harness import run_onnxruntime
from onnx import numpy_helper


def test_placement():
    c = Cases()
    x = c.input("h", "w", 2)
    c.add("CenterCropPad", x, ints(4, 5), axes=[1, 0])
    lengths = c.made(np.int64, ["w"], lambda h, w, **_: np.arange(w) % (h + 1))
    c.add("ReverseSequence", x, lengths)
    indices = c.input("h", 3, dtype=np.int64, low=-9, high=9)
    c.add("OneHot", indices, c.step("Shape", x, start=1, end=2), floats(-1, 2), axis=1)
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    c.add("Col2Im", c.input(2, 12, "blocks"), c.step("Shape", x, end=2), ints(3, 2), **geometry)
    c.check({"h": 2, "w": 7, "blocks": 7}, {"h": 8, "w": 1, "blocks": 4})
    c.assert_refused("Col2Im.*columns", h=2, w=7, blocks=8)


def test_losses():
    c = Cases()
    x, targets = c.input("n", 4, 3), c.input("n", 3, dtype=np.int64, low=0, high=4)
    weights = c.weight(4, low=0)
    c.add("NegativeLogLikelihoodLoss", x, targets, weights, ignore_index=2)
    c.add("SoftmaxCrossEntropyLoss", x, targets, reduction="none", outputs=2)
    c.add("SoftmaxCrossEntropyLoss", x, targets, weights, reduction="sum")
    c.check({"n": 2}, {"n": 300})


def test_ngrams():
    c = Cases()
    x = c.input(2, "n", dtype=np.int32, low=0, high=3)
    pool = {
        "pool_int64s": [0, 2, 1, 1, 0, 2, 2, 1, 0],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 4, 1, 2],
        "weights": [0.5, 1.5, 2.5, 3.5, 4.5],
        "max_skip_count": 2,
    }
    c.add("TfIdfVectorizer", x, mode="TFIDF", min_gram_length=1, max_gram_length=3, **pool)
    c.add("TfIdfVectorizer", x, mode="IDF", min_gram_length=2, max_gram_length=2, **pool)
    c.check({"n": 1}, {"n": 40})


@pytest.mark.parametrize(
    ("op", "indices", "attributes", "message"),
    [
        ("ReverseSequence", ints(0, 1, 3), {}, "length is out of range"),
        ("NegativeLogLikelihoodLoss", ints(0, -1), {}, "target is no class"),
        ("ArrayFeatureExtractor", ints(3), {"domain": "ai.onnx.ml"}, "index is out of range"),
    ],
)
def test_an_index_out_of_range_fails_the_run(op, indices, attributes, message):
    c = Cases()
    c.add(op, c.input(2, 3), c.given(indices), **attributes)
    c.assert_refused(f"{op}.*{message}")


def test_determinants_of_any_size():
    c = Cases()
    c.add("Det", c.input("b", 2, "n", "n"))
    swap, singular = np.eye(3)[[1, 0, 2]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]]
    c.add("Det", c.given(np.array([swap, singular], np.float32)))
    c.check({"b": 2, "n": 1}, {"b": 3, "n": 2}, {"b": 1, "n": 11})


def random_forest(random, trees, depth, features, targets):
    """Its splits and inputs are small whole numbers, so that every mode meets a tie."""
    nodes, leaves = [], []

    def grow(levels):
        if levels == 0 or (levels < depth and random.random() < 0.3):
            leaves.append(random.integers(targets))
            return len(leaves) - 1, 1
        index = len(nodes)
        nodes.append(None)
        nodes[index] = (*grow(levels - 1), *grow(levels - 1))
        return index, 0

    roots = [grow(depth)[0] for _ in range(trees)]
    names = ["nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"]
    modes = random.integers(7, size=len(nodes), dtype=np.uint8)
    members = [x for _ in range(np.sum(modes == 6)) for x in (random.integers(1, 3), 3, np.nan)]
    return {
        **dict(zip(names, np.transpose(nodes), strict=True)),
        "tree_roots": roots,
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_featureids": random.integers(features, size=len(nodes)),
        "nodes_splits": numpy_helper.from_array(np.float32(random.integers(4, size=len(nodes)))),
        "nodes_missing_value_tracks_true": random.integers(2, size=len(nodes)),
        "membership_values": numpy_helper.from_array(np.float32(members)),
        "leaf_targetids": leaves,
        "leaf_weights": numpy_helper.from_array(np.float32(random.normal(size=len(leaves)))),
        "n_targets": targets,
        "domain": "ai.onnx.ml",
    }


def test_tree_ensembles():
    c = Cases()
    x = c.made(np.float32, ["n", 5], lambda n: c.random.choice([0, 1, 2, 3, np.nan], (n, 5)))
    forest = random_forest(c.random, trees=4, depth=6, features=5, targets=3)
    for aggregate in range(4):
        c.add("TreeEnsemble", x, aggregate_function=aggregate, **forest)
    for transform in (1, 2):
        c.add("TreeEnsemble", x, post_transform=transform, **forest)

    def oracle(model, inputs):
        """ONNX Runtime numbers the two transforms the other way round from the specification."""
        scores = run_onnxruntime(model, inputs)[:4]
        odds = np.exp(scores[1])
        return [*scores, odds / odds.sum(1, keepdims=True), odds / (1 + odds)]

    c.check({"n": 200}, oracle=oracle)


def test_a_tree_with_a_cycle_is_refused():
    c = Cases()
    forest = random_forest(c.random, trees=1, depth=3, features=2, targets=1)
    forest["nodes_truenodeids"][0] = forest["nodes_trueleafs"][0] = 0
    c.add("TreeEnsemble", c.input(1, 2), **forest)
    c.assert_refused("cycle")
