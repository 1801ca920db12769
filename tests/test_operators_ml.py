"""ai.onnx.ml as skl2onnx, XGBoost and LightGBM write it, against ONNX Runtime."""

import clonx
import numpy as np
import pytest
from cases import Cases, floats, ints
from harness import assert_matches_onnxruntime, make_model, port, run_model, run_onnxruntime
from onnx import TensorProto, helper, numpy_helper

ML = {"domain": "ai.onnx.ml"}
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


class Models(Cases):
    """ai.onnx.ml at opset 4, the last that has the classifier and the regressor of trees."""

    def model(self):
        model = super().model()
        for entry in model.opset_import:
            if entry.domain == "ai.onnx.ml":
                entry.version = 4
        return model

    def numbers(self, *shape, low=-1, high=1):
        return self.weight(*shape, low=low, high=high).ravel().tolist()

    def whole_numbers(self, *shape, dtype=np.float32):
        """From 0 to 3, so that they meet splits and keys exactly; floats may be NaN."""
        choices = [0, 1, 2, 3, *([np.nan] if np.dtype(dtype).kind == "f" else [])]
        return self.made(
            dtype,
            shape,
            lambda **sizes: self.random.choice(choices, [sizes.get(d, d) for d in shape]),
        )

    def forest(self, prefix, trees, depth, weigh, modes=MODES):
        """Lopsided trees of 4 features. `weigh` gives a leaf's weights by target, from its tree."""
        nodes, weights = [], []

        def grow(tree, levels):
            own = len(nodes)
            nodes.append((tree, own, "LEAF", 0, 0))
            if levels == 0:
                weights.extend((tree, own, t, float(w)) for t, w in weigh(tree).items())
                return own
            children = grow(tree, levels - 1), grow(tree, min(levels - 1, self.random.integers(2)))
            nodes[own] = (tree, own, self.random.choice(modes), *self.random.permutation(children))
            return own

        for tree in range(trees):
            grow(tree, depth if tree != 1 else 0)
        names = [
            f"nodes_{n}" for n in ("treeids", "nodeids", "modes", "truenodeids", "falsenodeids")
        ]
        names += [f"{prefix}_{n}" for n in ("treeids", "nodeids", "ids", "weights")]
        columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
        return {
            **dict(zip(names, map(list, columns), strict=True)),
            "nodes_featureids": self.random.integers(4, size=len(nodes)),
            "nodes_values": self.random.integers(4, size=len(nodes)).astype(float).tolist(),
            "nodes_missing_value_tracks_true": self.random.integers(2, size=len(nodes)),
            **ML,
        }


def test_tree_regressors():
    c = Models()
    op, x = "TreeEnsembleRegressor", c.whole_numbers("n", 4)

    def some_targets(_):
        return {t: c.random.normal() for t in c.random.choice(4, c.random.integers(3), False)}

    sparse = {**c.forest("target", 3, 2, some_targets), "n_targets": 4}
    for aggregate in "AVERAGE", "MIN", "MAX":
        c.add(op, x, aggregate_function=aggregate, **sparse)
    deep = c.forest("target", 3, 23, lambda _: {0: c.random.uniform(0, 0.3)}, MODES[:1])
    c.add(op, x, n_targets=1, post_transform="PROBIT", **deep)
    small = c.forest("target", 3, 2, lambda _: {0: c.random.normal()}, MODES[1:2])
    c.add(op, x, n_targets=1, base_values=[2.0], post_transform="LOGISTIC", **small)
    small["nodes_values"] = np.add(small["nodes_values"], 1e-12)
    for name in "nodes_values", "target_weights":
        small[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(small.pop(name)))
    c.add(op, c.whole_numbers("n", 4, dtype=np.float64), n_targets=1, **small)
    c.check({"n": 299})


def test_where_onnxruntime_contradicts_the_model():
    """It drops the base of a target that no leaf weighs, and calls these two classes 0 and 1."""
    c = Models()
    x = c.given(floats([0, 0, 0, 0]))
    leaf = c.forest("target", 1, 0, lambda _: {0: 0.5})
    c.add("TreeEnsembleRegressor", x, n_targets=2, base_values=[1.0, 2.0], **leaf)
    leaf = c.forest("class", 1, 0, lambda _: {0: -0.5, 1: 0.5})
    c.add("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[4, 7], **leaf)
    c.check(oracle=lambda *_: [floats([1.5, 2]), ints(7), floats([-0.5, 0.5])])


def test_tree_classifiers():
    c = Models()
    op, x = "TreeEnsembleClassifier", c.whole_numbers(299, 4)
    three = {"outputs": 2, "classlabels_int64s": [7, -1, 3]}
    boosted = c.forest("class", 7, 2, lambda tree: {tree % 3: c.random.normal()})
    c.add(op, x, post_transform="SOFTMAX", base_values=c.numbers(3), **boosted, **three)
    negative = c.forest("class", 2, 2, lambda _: {c.random.integers(3): -c.random.uniform()})
    c.add(
        op,
        c.whole_numbers(299, 4, dtype=np.int64),
        post_transform="SOFTMAX_ZERO",
        **negative,
        **three,
    )
    c.check()


def test_clamped_indices_fit_32_bits_at_any_batch_size():
    """A boosted classifier looks up which trees weigh each class."""
    c = Models()
    boosted = c.forest("class", 80, 1, lambda tree: {(tree + 1) % 4: c.random.normal()}, MODES[:1])
    x = c.whole_numbers("n", 4)
    c.add(
        "TreeEnsembleClassifier",
        x,
        outputs=2,
        classlabels_int64s=range(4),
        base_values=c.numbers(4),
        **boosted,
    )
    del c.outputs[0]
    assert_matches_onnxruntime(c.model(), c.inputs(n=5), plan="gpu")


def test_tied_votes_round_as_in_onnxruntime():
    """Ten twentieths add up to just over a half, and equal counts to equal totals."""
    c = Models()
    op, x = "TreeEnsembleClassifier", c.whole_numbers(299, 4)
    two = c.forest("class", 20, 2, lambda _: {0: c.random.integers(2) / 20})
    c.add(op, x, outputs=2, classlabels_int64s=[0, 1], **two)
    three = c.forest("class", 20, 2, lambda _: dict(enumerate(c.random.permutation([0, 0, 0.05]))))
    c.add(op, x, outputs=2, classlabels_int64s=[0, 1, 2], **three)
    c.check(rtol=0, atol=0)


def test_conventions_of_two_classes():
    c = Models()
    x, numbers = c.whole_numbers(49, 4), np.random.default_rng(0)
    for targets, low, bases, transform in [
        ([0], -1, [0.1], "LOGISTIC"),
        ([0], -1, None, "NONE"),
        ([0], 0, None, "LOGISTIC"),
        ([0], 0, [0.1, 0.2], "NONE"),
        ([1], -1, [0.1], "SOFTMAX"),
        ([0, 1], -1, [0.1], "LOGISTIC"),
        ([0, 1], -1, [0.1, 0.2], "NONE"),
    ]:
        # Trees of one form share their kernels.
        c.random = np.random.default_rng(1)
        forest = c.forest(
            "class",
            1,
            3,
            lambda _, t=targets, low=low: {n: numbers.uniform(low, 1) for n in t},
            MODES[:1],
        )
        two = {"classlabels_int64s": [0, 1], "base_values": bases, "post_transform": transform}
        c.add("TreeEnsembleClassifier", x, outputs=2, **forest, **two)
    c.check()


def test_linear_models():
    c = Models()
    x = c.input(20, 4)

    def weights(count):
        return {"coefficients": c.numbers(count, 4), "intercepts": c.numbers(count), **ML}

    op, two = "LinearClassifier", {"outputs": 2, "classlabels_ints": [2, 5]}
    c.add(op, x, outputs=2, classlabels_ints=[3, 1, 2], post_transform="SOFTMAX", **weights(3))
    c.add(op, x, post_transform="LOGISTIC", multi_class=1, **two, **weights(1))
    c.add(op, c.whole_numbers(4, dtype=np.int32), **two, **weights(1))
    c.add("LinearRegressor", x, targets=2, post_transform="LOGISTIC", **weights(2))
    c.add("LinearRegressor", x, coefficients=c.numbers(4), **ML)
    c.add("CDist", x, c.weight(3, 4), metric="euclidean", domain="com.microsoft")
    c.check()


def test_support_vector_machines():
    c = Models()
    x = c.input(40, 3)

    def machine(kernel, vectors, rows=1, sums=1):
        return {
            "kernel_type": kernel,
            "kernel_params": [0.4, 0.3, 3.0],
            "support_vectors": c.numbers(vectors, 3),
            "coefficients": c.numbers(rows, vectors),
            "rho": c.numbers(sums, low=-0.2, high=0.2),
            **ML,
        }

    four = {"outputs": 2, "classlabels_ints": [5, 6, 8, 9], "vectors_per_class": [2, 4, 1, 3]}
    platt = {"prob_a": c.numbers(6, low=-3, high=-1), "prob_b": c.numbers(6)}
    c.add("SVMClassifier", x, **machine("RBF", 10, 3, 6), **four, **platt)
    c.add("SVMClassifier", x, **machine("POLY", 10, 3, 6), **four)
    two = {"outputs": 2, "classlabels_ints": [5, 6], "vectors_per_class": [2, 3]}
    c.add("SVMClassifier", x, **machine("LINEAR", 5), **two)
    c.add("SVMRegressor", x, n_supports=5, **machine("SIGMOID", 5))
    plain = {"coefficients": c.numbers(3), "rho": [0.1], "kernel_params": [0.0] * 3, **ML}
    c.add("SVMRegressor", x, n_supports=0, one_class=1, **plain)
    c.check()


def test_preparing_features():
    c = Models()
    x, codes = c.whole_numbers(12, 3), c.whole_numbers(12, 3, dtype=np.int64)
    c.add("Scaler", x, offset=c.numbers(3), scale=c.numbers(3), **ML)
    c.add("Scaler", codes, offset=[1.0], scale=[0.5], **ML)
    for norm in "MAX", "L1", "L2":
        c.add("Normalizer", c.given(floats([0, 0], [-3, 2], [-1, -4])), norm=norm, **ML)
    c.add("Imputer", x, imputed_value_floats=c.numbers(3), replaced_value_float=np.nan, **ML)
    c.add("Imputer", codes, imputed_value_int64s=[9], replaced_value_int64=2, **ML)
    c.add("FeatureVectorizer", codes, codes, inputdimensions=[2, 4], **ML)
    c.add("OneHotEncoder", x, cats_int64s=[3, 0, 1], **ML)
    keys = {"keys_floats": [3.0, np.nan, 1.0, 7.0, 1.0, -2.0, 0.0], "values_int64s": range(7)}
    c.add("LabelEncoder", x, **keys, **ML)
    tensors = {"keys_tensor": ints(2**62, 2), "values_tensor": np.array([0.5, 1.5])}
    tensors["default_tensor"] = np.array([7.0])
    c.add(
        "LabelEncoder", codes, **{k: numpy_helper.from_array(t) for k, t in tensors.items()}, **ML
    )
    c.check()


def test_an_unknown_category_fails_the_run_if_the_model_says_so():
    c = Models()
    c.add("OneHotEncoder", c.given(ints(1, 2)), cats_int64s=[1, 3], zeros=0, **ML)
    c.assert_refused("none of the categories")


def texts(*items):
    return np.array(items, object)


def test_strings_and_maps_as_outputs():
    c = Models(19)
    x, names = c.input(6, 2), ["née", "b", '"c"']
    model = {"coefficients": c.numbers(3, 2), "intercepts": c.numbers(3), **ML}
    label, scores = c.add("LinearClassifier", x, outputs=2, classlabels_strings=names, **model)
    c.add("ZipMap", scores, classlabels_strings=names, **ML)
    c.add("ZipMap", scores, classlabels_int64s=[4, 2, 3], **ML)
    best = c.step("ArgMin", scores, axis=1)
    picked = c.step("ArrayFeatureExtractor", texts("x", "b", ""), best, **ML)
    picked = c.step("Cast", c.step("Reshape", picked, ints(-1)), to=TensorProto.STRING)
    c.add("Concat", picked, label, c.step("Constant", value_strings=["b", "new"]), axis=0)
    c.add("Where", c.step("Equal", label, texts("b")), picked, label)
    c.add("LabelEncoder", best, keys_int64s=[0, 1], values_strings=["y", "b"], **ML)
    c.add("LabelEncoder", label, keys_strings=["b", "other"], values_int64s=[5, 6], **ML)
    inputs = c.inputs()
    actual = clonx.InferenceSession(c.model().SerializeToString()).run(None, inputs)
    for got, want in zip(actual, run_onnxruntime(c.model(), inputs), strict=True):
        if isinstance(want, list):
            assert got == [pytest.approx(row, abs=1e-5) for row in want]
        else:
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert got.ravel().tolist() == pytest.approx(want.ravel().tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Add", [texts("a"), texts("b")], {}, "holds strings"),
        ("Gather", [ints(1, 2), texts("a")], {}, "input 1 .* holds strings"),
        ("Concat", [texts("a"), ints(0)], {"axis": 0}, "input 1 must hold this model's strings"),
        ("Cast", [texts("1")], {"to": TensorProto.INT64}, "cannot be read as numbers"),
        (
            "LabelEncoder",
            [texts("a")],
            {"keys_int64s": [0], "values_int64s": [1], **ML},
            "keys are",
        ),
        ("ZipMap", [floats([1, 2])], {"classlabels_int64s": [1], **ML}, "columns and keys"),
        ("LinearRegressor", [floats([1, 2])], {"coefficients": [1.0], **ML}, "features"),
    ],
)
def test_refusals(op, operands, attributes, message):
    c = Models()
    c.add(op, *operands, **attributes)
    c.assert_refused(message)


def test_labels_go_no_further_than_they_are_understood():
    c = Models()
    c.add("Neg", c.step("ZipMap", c.input(1, 1), classlabels_int64s=[1], **ML))
    c.assert_refused("can only be outputs")

    c = Models()
    word = helper.make_node("Constant", [], ["word"], value_string="a")
    branch = helper.make_graph([word], "branch", [], [helper.make_empty_tensor_value_info("word")])
    c.add("If", c.given(np.array(True)), then_branch=branch, else_branch=branch)
    c.assert_refused("nested graph holds strings")

    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    with pytest.raises(AssertionError, match="encode the strings as integers first"):
        run_model(make_model(nodes, [port("x", object, [1])], [port("y", object, [1])]), {})


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 99, "tree 0 has no node 99"),
        ("nodes_nodeids", 1, "node 1 twice"),
        ("nodes_featureids", 4, "more features"),
        ("nodes_featureids", -1, "out of range"),
        ("nodes_modes", "BRANCH", "invalid entry"),
        ("target_ids", 1, "out of range"),
    ],
)
def test_malformed_trees(name, entry, message):
    c = Models()
    forest = c.forest("target", 1, 2, lambda _: {0: 1})
    forest[name][0] = entry
    c.add("TreeEnsembleRegressor", c.input(1, 4), n_targets=1, **forest)
    c.assert_refused(message)
