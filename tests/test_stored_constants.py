"""Sparse constants, and constants that a file defines twice."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import floats, ints
from harness import assert_matches_onnxruntime, clonx, make_model, port, run_model, save_model
from onnx import helper, numpy_helper


def sparse(name: str, indices: np.ndarray, dims: list[int]) -> onnx.SparseTensorProto:
    values = numpy_helper.from_array(floats(2, -3, 5), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dims)


def summing(names: str, *nodes: onnx.NodeProto) -> onnx.ModelProto:
    total = helper.make_node("Sum", ["x", *names], ["y"])
    model: onnx.ModelProto = make_model([*nodes, total], [port("x", shape=[2, 3])], [port("y")])
    return model


def constant(name: str, value: float) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(floats(value)))


def test_sparse_initialisers_and_constants_with_both_kinds_of_index() -> None:
    offsets, coordinates = ints(0, 2, 4), ints(0, 1, 1, 0, 1, 2).reshape(3, 2)
    model = summing(
        "abcd",
        helper.make_node("Constant", [], ["c"], sparse_value=sparse("c", offsets + 1, [2, 3])),
        helper.make_node("Constant", [], ["d"], sparse_value=sparse("d", coordinates, [2, 3])),
    )
    model.graph.sparse_initializer.append(sparse("a", offsets, [2, 3]))
    model.graph.sparse_initializer.append(sparse("b", coordinates, [2, 3]))
    assert_matches_onnxruntime(model, {"x": np.ones((2, 3), np.float32)})


@pytest.mark.parametrize(
    ("indices", "dims", "message"),
    [
        (ints(0, 2, 6), [2, 3], "'a': an index is out of range"),
        (ints(0, 1, 0, 3, 1, 2).reshape(3, 2), [2, 3], "'a': an index is out of range"),
        (ints(0, 2), [2, 3], "for each value"),
        (ints(0, 2, 4), [2**20, 2**20], "over 2 GiB"),
    ],
)
def test_a_faulty_sparse_tensor_is_refused(
    tmp_path: Path, indices: np.ndarray, dims: list[int], message: str
) -> None:
    model = summing("a")
    model.graph.sparse_initializer.append(sparse("a", indices, dims))
    assert message in clonx("compile", save_model(model, tmp_path), status=1).stderr


def test_a_constant_may_be_repeated_but_not_changed(tmp_path: Path) -> None:
    number = helper.make_node("Constant", [], ["c"], value_float=4.0)
    model = summing("abc", constant("a", 1), number, constant("a", 1), constant("b", 2), number)
    model.graph.initializer.extend([helper.make_tensor("b", onnx.TensorProto.FLOAT, [1], [2])] * 2)
    assert (run_model(model, {"x": np.zeros((2, 3), np.float32)})[0] == 7).all()
    changed = save_model(summing("a", constant("a", 1), constant("a", 2)), tmp_path)
    assert "'a' is defined twice" in clonx("compile", changed, status=1).stderr
