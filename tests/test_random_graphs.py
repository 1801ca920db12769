"""Random graphs agree with ONNX Runtime. random_graphs.py runs more of them."""

from dataclasses import replace

import pytest
from graph_maker.generator import random_graph
from random_graphs import INTERPRETER, PLANS, failing, find_faults, shrink

GRAPHS_PER_PLAN = 30


def assert_no_faults(seeds, place):
    faults = find_faults(seeds, [place])
    assert not faults, "\n\n".join(faults)


def test_passes_keep_the_meaning():
    assert_no_faults(range(300), INTERPRETER)


@pytest.mark.parametrize("plan", PLANS)
def test_kernels_keep_the_meaning(plan):
    first = PLANS.index(plan) * GRAPHS_PER_PLAN
    assert_no_faults(range(first, first + GRAPHS_PER_PLAN), plan)


@pytest.mark.parametrize("place", [INTERPRETER, "portable"])
def test_a_wrong_number_in_the_last_run_is_traced_to_its_graph(place):
    graphs = [random_graph(seed) for seed in range(3)]
    output = graphs[1].tensors[graphs[1].outputs[-1]]
    assert output.runs[-1].size > 0
    wrong = replace(output, runs=[*output.runs[:-1], output.runs[-1] + 0.01])
    graphs[1].tensors[output.name] = wrong
    assert [graph.name for graph in failing(graphs, place)] == [graphs[1].name]


def test_shrinking_leaves_only_the_node_at_fault():
    def multiplies(graph):
        return any(node.op_type == "MatMul" for node in graph.nodes)

    large = [graph for graph in map(random_graph, range(40)) if len(graph.nodes) > 4]
    shrunk = [shrink(graph, multiplies) for graph in large if multiplies(graph)]
    assert {len(graph.nodes) for graph in shrunk} == {1}
