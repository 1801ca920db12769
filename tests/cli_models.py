"""Small models that the command's tests share, so that the driver builds few kernels."""

import numpy as np
from harness import make_model, port
from onnx.helper import make_node

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) / 4 - 1
X = np.array([[1, -2, 3, 0.5], [4, 0, -1, -2]], np.float32)
Y = np.maximum(X @ WEIGHT, 0)


def dense():
    """y = relu(x @ WEIGHT), for x of [batch, 4]."""
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"], name="project"),
        make_node("Relu", ["product"], ["y"], name="activate"),
    ]
    return make_model(
        nodes, [port("x", shape=["batch", 4])], [port("y", shape=["batch", 3])], {"w": WEIGHT}
    )


def identity(*ports):
    """Copies each input, given as (dtype, shape), to an output."""
    nodes = [make_node("Identity", [f"x{i}"], [f"y{i}"]) for i in range(len(ports))]
    inputs = [port(f"x{i}", *spec) for i, spec in enumerate(ports)]
    return make_model(nodes, inputs, [port(f"y{i}", *spec) for i, spec in enumerate(ports)])


def difference(a="a", b="b", result="c"):
    """result = a - b, for two vectors of length n."""
    inputs = [port(a, shape=["n"]), port(b, shape=["n"])]
    return make_model([make_node("Sub", [a, b], [result])], inputs, [port(result, shape=["n"])])


def sum_over_given_axes():
    node = make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    inputs = [port("x", shape=[2, 4]), port("axes", np.int64, [1])]
    return make_model([node], inputs, [port("y", shape=["left"])])


def unsupported():
    nodes = [
        make_node("Frobnicate", ["x"], ["a"], domain="com.example"),
        make_node("Relu", ["a"], ["b"]),
        make_node("Quux", ["b"], ["y"], domain="com.example"),
    ]
    model = make_model(nodes, [port("x", shape=[2])], [port("y", shape=[2])])
    model.opset_import.add(domain="com.example", version=1)
    return model


def save(path, array):
    np.save(path, array)
    return path
