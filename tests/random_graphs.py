"""Compares seeded random graphs with ONNX Runtime, and shrinks each one that differs."""

import argparse
import itertools
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from checker import BUILD, COMMAND, check_folders
from graph_maker.generator import random_graph
from graph_maker.graph import merge

PLANS = ("portable", "gpu", "cpu", "cpu-wide")
INTERPRETER = "interpreter"
TOLERANCES = ("--rtol", "1e-4", "--atol", "1e-4")
GRAPHS_PER_MODEL = 10
GRAPHS_PER_TASK = 50


def judge(graphs, place):
    """A Verdict on each graph. `place` is a plan, or the interpreter after the passes."""
    on_host = place == INTERPRETER
    command = [BUILD / "tools/check_passes"] if on_host else [COMMAND, "check", "--plan", place]
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name) / str(i) for i in range(len(graphs))]
        for graph, folder in zip(graphs, folders, strict=True):
            graph.save(folder)
        return list(check_folders([*command, *TOLERANCES], folders).values())


def smaller_graphs(graph):
    """The most promising first: part of the graph, one output fewer, or a node made an input."""
    is_float = {name: tensor.dtype == np.float32 for name, tensor in graph.tensors.items()}
    nodes = [node for node in graph.nodes if is_float.get(node.output[0])]
    for node in nodes:
        if [node.output[0]] != graph.outputs:
            yield graph.pruned(node.output[:1])
    if len(graph.outputs) > 1:
        for outputs in itertools.combinations(graph.outputs, len(graph.outputs) - 1):
            yield graph.pruned(outputs)
    for node in reversed(nodes[:-1]):
        if not graph.tensors[node.output[0]].is_loose:
            yield graph.pruned(graph.outputs, without=node)


def shrink(graph, fails):
    while smaller := next(filter(fails, smaller_graphs(graph)), None):
        graph = smaller
    return graph


def explain(graph, place):
    """Keeps the smallest graph that still fails, in ONNX's test layout, and describes it."""
    graph = shrink(graph, lambda smaller: judge([smaller], place)[0].status != "ok")
    folder = BUILD / "random-graphs" / f"{graph.name}-{place}"
    shutil.rmtree(folder, ignore_errors=True)
    graph.save(folder)
    text = onnx.printer.to_text(graph.model().graph)
    return f"{folder}: {judge([graph], place)[0].message}\n{text[:3000]}"


def failing(graphs, place):
    """If graphs fail only in company, the whole model counts as one."""
    size = 1 if place == INTERPRETER else GRAPHS_PER_MODEL
    # The forms of several graphs with loose ranks would multiply.
    packs = [[graph] for graph in graphs if graph.has_loose_ranks]
    steady = [graph for graph in graphs if not graph.has_loose_ranks]
    packs += [steady[start : start + size] for start in range(0, len(steady), size)]
    models = [merge(pack) for pack in packs]
    for pack, model, verdict in zip(packs, models, judge(models, place), strict=True):
        if verdict.status != "ok":
            alone = zip(pack, judge(pack, place), strict=True)
            yield from [graph for graph, verdict in alone if verdict.status != "ok"] or [model]


def find_faults(seeds, places):
    """A description of each graph that differs, at the first place where it does."""
    graphs = [random_graph(seed) for seed in seeds]
    faults = {}
    for place in places:
        for graph in failing([graph for graph in graphs if graph.name not in faults], place):
            faults[graph.name] = explain(graph, place)
    return list(faults.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=5000, help="default: 5000")
    add("--first", type=int, default=0, metavar="SEED", help="default: 0")
    add("--jobs", type=int, default=1)
    places = [INTERPRETER, *PLANS]
    add("--on", nargs="+", default=places, metavar="PLAN", help=f"default: {' '.join(places)}")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.count)
    tasks = [seeds[i : i + GRAPHS_PER_TASK] for i in range(0, len(seeds), GRAPHS_PER_TASK)]
    count = 0
    with ProcessPoolExecutor(args.jobs) as processes:
        for faults in processes.map(partial(find_faults, places=args.on), tasks):
            count += len(faults)
            for fault in faults:
                print(fault, end="\n\n", flush=True)
    places = ", ".join(args.on)
    print(f"{count} of {len(seeds)} graphs differ from ONNX Runtime or are refused on: {places}")
    return 1 if count else 0


if __name__ == "__main__":
    sys.exit(main())
