"""Placement, losses and counting over symbolic dimensions, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases, floats, ints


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
