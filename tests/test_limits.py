"""Large graphs cost in proportion to their size, and small files cannot ask for vast ones."""

import numpy as np
import pytest
from cases import floats, ints
from harness import (
    COMMAND,
    assert_close,
    assert_matches_onnxruntime,
    make_model,
    port,
    run_model,
    save_model,
)
from large_graphs import SHAPES, cost
from onnx import helper
from onnx.helper import make_node

pytestmark = pytest.mark.skipif(COMMAND.name.endswith("_san"), reason="ASan holds on to memory")


def compile_cost(model, folder, status=0):
    path = save_model(model, folder)
    return cost("compile", path, "-o", folder / "out.clonx", "--target", "portable", status=status)


@pytest.mark.parametrize("shape", ["open_inputs", "data_sizes"])
def test_memory_grows_linearly_with_the_symbols(tmp_path, shape):
    small, large = (compile_cost(SHAPES[shape](count), tmp_path) for count in (1000, 4000))
    assert large.megabytes < 4.4 * small.megabytes


def test_a_long_chain_of_maps_takes_little_memory(tmp_path):
    assert compile_cost(SHAPES["elementwise"](5000), tmp_path).megabytes < 100


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_memory_grows_linearly_to_50000_nodes(tmp_path, shape):
    """`python tests/large_graphs.py` gives the times."""
    small, large = (compile_cost(SHAPES[shape](count), tmp_path) for count in (5000, 50000))
    assert large.megabytes < 12 * small.megabytes


@pytest.mark.parametrize("shape", ["weights", "inputs"])
def test_a_long_chain_computes_the_right_values(shape):
    model = SHAPES[shape](200)
    random = np.random.default_rng(0)
    inputs = {each.name: random.random((4, 8), np.float32) for each in model.graph.input}
    assert_matches_onnxruntime(model, inputs, plan="portable")


def chain(op, count, first, operands=1):
    """Each node takes the result of the one before, as every operand. The last is `end`."""
    names = [first, *(f"t{i}" for i in range(count - 1)), "end"]
    return [make_node(op, [names[i]] * operands, [names[i + 1]]) for i in range(count)]


def model_of(nodes, weights=None, shape=(1,)):
    return make_model(nodes, [port("x", shape=shape)], [port("y")], weights)


def doubling_calls(levels, label=""):
    """Each function calls the next twice."""
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    bodies = [
        [make_node(f"f{i + 1}", [a], [b], label + b, domain="own") for a, b in ("xt", "ty")]
        for i in range(levels)
    ]
    model = model_of([make_node("f0", ["x"], ["y"], domain="own")])
    model.opset_import.append(imports[1])
    for i, body in enumerate([*bodies, [make_node("Neg", ["x"], ["y"])]]):
        model.functions.append(helper.make_function("own", f"f{i}", ["x"], ["y"], body, imports))
    return model


def nested_branches(depth):
    """Built in place, since protobuf refuses to copy a message that is nested too deeply."""
    model = model_of([], {"yes": True})
    graph, name = model.graph, "y"
    for level in range(depth):
        other = helper.make_graph([make_node("Abs", ["x"], ["e"])], "else", [], [port("e")])
        graph.node.append(make_node("If", ["yes"], [name], else_branch=other))
        attribute = graph.node[0].attribute.add(name="then_branch", type="GRAPH")
        graph, name = attribute.g, f"y{level}"
        graph.output.add(name=name)
    graph.node.append(make_node("Neg", ["x"], [name]))
    return model


def many_nodes():
    model = model_of([make_node("Neg", ["x"], ["y"])])
    model.graph.MergeFromString(b"\x0a\x00" * 200_000)
    return model


PAST_THE_LIMITS = {
    "has more than 200000 nodes": many_nodes,
    "expand to more than 200000 nodes": lambda: doubling_calls(40),
    "expand to more than 300 MB": lambda: doubling_calls(15, "long name" * 10_000),
    "nested too deeply": lambda: nested_branches(33),
    "rank 13 is over the limit of 12": lambda: model_of(chain("Neg", 1, "x"), shape=[1] * 13),
    "over 2^46 elements": lambda: model_of(chain("Neg", 1, "x"), shape=[2**32, 2**32]),
}


@pytest.mark.parametrize("cause", PAST_THE_LIMITS)
def test_a_model_past_a_limit_is_refused(tmp_path, cause):
    refusal = compile_cost(PAST_THE_LIMITS[cause](), tmp_path, status=1)
    assert cause in refusal.messages
    assert refusal.megabytes < 600


def test_models_within_the_limits_run():
    assert_close(run_model(nested_branches(31), {"x": floats(3)}), [floats(-3)])
    assert_close(run_model(doubling_calls(8), {"x": floats(3)}), [floats(3)])


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("ConstantOfShape", [ints(100_000, 100_000)]),
        ("Expand", [floats(1, 2), ints(2**30, 2**10, 2)]),
        ("Tile", [floats(1, 2), ints(2**32)]),
        ("Range", [np.float32(0), np.float32(2**30), np.float32(1)]),
    ],
)
def test_a_vast_constant_is_not_folded(tmp_path, op, operands):
    weights = {f"w{i}": operand for i, operand in enumerate(operands)}
    nodes = [make_node(op, list(weights), ["vast"]), make_node("Add", ["vast", "x"], ["y"])]
    assert compile_cost(model_of(nodes, weights), tmp_path).megabytes < 50


def test_the_device_computes_what_is_past_the_limit_on_folding(tmp_path):
    weight = np.arange(2**19, dtype=np.float32)
    nodes = [*chain("Add", 101, "w", operands=2), make_node("Mul", ["end", "x"], ["y"])]
    model = model_of(nodes, {"w": weight})
    assert compile_cost(model, tmp_path).megabytes < 120
    assert_close(run_model(model, {"x": floats(2.0**-101)}, "portable"), [weight], rtol=0, atol=0)


def test_a_size_that_is_squared_again_and_again():
    nodes = [make_node("Shape", ["x"], ["n"]), *chain("Mul", 60, "n", operands=2)]
    model = model_of([*nodes, make_node("Expand", ["x", "end"], ["y"])], shape=["length"])
    assert_close(run_model(model, {"x": floats(5)}, "portable"), [floats(5)])
