"""Chains random steps into a graph, some of them inside an If or a Loop."""

from contextlib import contextmanager

import numpy as np
from graph_maker.builder import Builder, ints
from graph_maker.graph import RUNS, Graph, Unsuitable, require
from graph_maker.loose_steps import LOOSE_STEPS, settle
from graph_maker.steps import STEPS, unary
from onnx import TensorProto, helper

MAX_STEPS = 9


@contextmanager
def region(b):
    """Yields the list that collects the nodes made inside, which nothing outside may use."""
    outside = b.graph.nodes, b.pool, b.results
    b.graph.nodes, b.pool, b.results = [], list(b.pool), []
    try:
        yield b.graph.nodes
    finally:
        b.graph.nodes, b.pool, b.results = outside


@contextmanager
def steady_ranks(b):
    """Each form of a model has one rank for a tensor, in all iterations of a loop."""
    before, b.graph.has_loose_ranks = b.graph.has_loose_ranks, False
    try:
        yield
        require(not b.graph.has_loose_ranks)
    finally:
        b.graph.has_loose_ranks = before


def subgraph(b, nodes, inputs, outputs, has_ranks=True):
    """Its ports have no sizes."""

    def port(x):
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(x.name, kind, [None] * x.rank if has_ranks else None)

    needed = Graph("body", b.graph.tensors, nodes).pruned([x.name for x in outputs]).nodes
    return helper.make_graph(needed, "body", list(map(port, inputs)), list(map(port, outputs)))


def grow_from(b, x):
    b.pool.append(x)
    grow(b, b.between(1, 2))
    require(b.pool[-1].rank == x.rank)
    return b.pool[-1]


def branch(b, x):
    """The two results may differ in size."""
    branches = {}
    for name in ("then_branch", "else_branch"):
        with region(b) as nodes:
            branches[name] = subgraph(b, nodes, [], [b.node("Identity", grow_from(b, x))])
    return b.node("If", b.node("Cast", b.integers(0, 2), to=TensorProto.BOOL), **branches)


def branch_of_two_ranks(b, x):
    """PyTorch's squeeze of one dimension if it is 1, or the like on a condition from data."""
    axis = b.axis(x)
    size = b.node("Gather", b.node("Shape", x), ints([axis]))
    by_size = b.chance(0.7)
    chooser = size if by_size else b.integers(0, 2)
    branches = {}
    with region(b) as nodes:
        fewer = b.node("ReduceSum", x, ints([axis % x.rank]), keepdims=0)
        if by_size:
            nodes[-1].CopyFrom(helper.make_node("Squeeze", nodes[-1].input, nodes[-1].output))
        branches["then_branch"] = subgraph(b, nodes, [], [fewer], has_ranks=False)
    with region(b) as nodes:
        branches["else_branch"] = subgraph(b, nodes, [], [unary(b, x)], has_ranks=False)
    return settle(b, b.node("If", b.node("Equal", chooser, np.int64(1)), **branches), x)


def sum_from_scalar(b, x):
    """A loop's sum that starts as the number 0, and stays one if the loop never runs."""
    counter, goes_on = (b.add_tensor([np.array(value)] * RUNS) for value in (0, True))
    total = b.add_tensor(x.runs, exact=False)
    with region(b) as nodes:
        outputs = [b.node("Identity", goes_on), b.node("Add", total, unary(b, x))]
        body = subgraph(b, nodes, [counter, goes_on, total], outputs, has_ranks=False)
    return settle(b, b.node("Loop", b.integers(0, 4), np.array(True), 0.0, body=body), x)


def loop(b, x):
    """Carries x, and either stacks its values or appends each to a second carried value."""
    counter, goes_on = (b.add_tensor([np.array(value)] * RUNS) for value in (0, True))
    state, history = (b.add_tensor(x.runs, exact=False) for _ in range(2))
    appends = x.rank > 0 and b.chance(0.4)
    with region(b) as nodes, steady_ranks(b):
        result = grow_from(b, state)
        require(result.dims == x.dims)
        result = b.node(
            "Tanh", b.node("Sub", result, b.node("Cast", counter, to=TensorProto.FLOAT))
        )
        kept = (
            b.node("Concat", history, result, axis=b.axis(x)) if appends else b.node("Neg", state)
        )
        inputs = [counter, goes_on, state, history][: 3 + appends]
        body = subgraph(b, nodes, inputs, [b.node("Identity", goes_on), result, kept])
    # With no trip, the size of what is stacked is unknown.
    trips = b.integers(0 if appends else 1, 4)
    return b.node("Loop", trips, np.array(True), *[x] * (1 + appends), body=body, outputs=2)


FREQUENCIES = {
    **STEPS,
    **LOOSE_STEPS,
    branch: 3,
    branch_of_two_ranks: 2,
    sum_from_scalar: 1,
    loop: 4,
}


def grow(b, steps):
    while steps > 0:
        step = b.random.choices(list(FREQUENCIES), list(FREQUENCIES.values()))[0]
        try:
            if not b.pool:
                rank = b.choice(0, 1, 2, 2, 3, 3, 4, 4, 4)
                b.pool.append(b.input([b.dim() for _ in range(rank)]))
            results = step(b, b.pool[-1] if b.chance(0.75) else b.choice(*b.pool))
            results = results if isinstance(results, list) else [results]
            require(not any(result.is_loose for result in results))
        except Unsuitable:
            continue
        b.pool += results
        steps -= 1


def random_graph(seed):
    b = Builder(seed)
    grow(b, b.between(2, MAX_STEPS))
    outputs = [x.name for x in b.pool[:-1] if b.chance(0.15)] + [x.name for x in b.results]
    return b.graph.pruned([*outputs, b.pool[-1].name])
