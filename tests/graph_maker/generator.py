"""Chains random steps into a graph, some of them inside an If or a Loop."""

from contextlib import contextmanager

import numpy as np
from graph_maker.builder import Builder
from graph_maker.graph import RUNS, Graph, Unsuitable, require
from graph_maker.steps import STEPS
from onnx import TensorProto, helper

MAX_STEPS = 9


@contextmanager
def region(b):
    """Yields the list that collects the nodes made inside, which nothing outside may use."""
    outer_nodes, outer_pool = b.graph.nodes, b.pool
    b.graph.nodes, b.pool = [], list(outer_pool)
    try:
        yield b.graph.nodes
    finally:
        b.graph.nodes, b.pool = outer_nodes, outer_pool


def subgraph(b, nodes, inputs, outputs):
    """Its ports have ranks but no sizes."""

    def port(x):
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(x.name, kind, [None] * x.rank)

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


def loop(b, x):
    """Carries x, and either stacks its values or appends each to a second carried value."""
    counter, goes_on = (b.add_tensor([np.array(value)] * RUNS) for value in (0, True))
    state, history = (b.add_tensor(x.runs, exact=False) for _ in range(2))
    appends = x.rank > 0 and b.chance(0.4)
    with region(b) as nodes:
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


FREQUENCIES = {**STEPS, branch: 3, loop: 4}


def grow(b, steps):
    while steps > 0:
        step = b.random.choices(list(FREQUENCIES), list(FREQUENCIES.values()))[0]
        try:
            if not b.pool:
                rank = b.choice(0, 1, 2, 2, 3, 3, 4, 4, 4)
                b.pool.append(b.input([b.dim() for _ in range(rank)]))
            results = step(b, b.pool[-1] if b.chance(0.75) else b.choice(*b.pool))
        except Unsuitable:
            continue
        b.pool += results if isinstance(results, list) else [results]
        steps -= 1


def random_graph(seed):
    b = Builder(seed)
    grow(b, b.between(2, MAX_STEPS))
    outputs = [x.name for x in b.pool[:-1] if b.chance(0.15)]
    return b.graph.pruned([*outputs, b.pool[-1].name])
