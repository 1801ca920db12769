"""Graphs of any number of nodes, in several shapes, and what they cost to compile.

    python tests/large_graphs.py [SHAPE...] [--nodes 5000 50000] [--run] [--target LIST]

prints the CPU seconds and peak memory at each size. Both should grow as the size does.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import COMMAND, make_model, port, save_model
from onnx import TensorProto, helper

WIDTH = 8
METER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
Cost = collections.namedtuple("Cost", "seconds megabytes messages")


class Graph:
    def __init__(self, shape=(4, WIDTH)):
        self.nodes, self.weights, self.shape = [], {}, shape
        self.inputs = [port("x", shape=shape)]
        self.random = np.random.default_rng(0)

    def add(self, op, *sources, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, sources, [name], f"/{op}_{name}", **attributes))
        return name

    def branch(self, *sides):
        """Each side is one node: an operator, its sources and its attributes."""
        bodies = {}
        for side, (op, sources, attributes) in zip(("then", "else"), sides, strict=True):
            name = f"{side}{len(self.nodes)}"
            node = helper.make_node(op, sources, [name], **attributes)
            bodies[f"{side}_branch"] = helper.make_graph([node], side, [], [port(name)])
        return self.add("If", "flag", **bodies)

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def weight(self, *shape):
        return self.constant(self.random.normal(0, 0.2, shape).astype(np.float32))

    def integers(self, *values):
        return self.constant(np.array(values, np.int64))

    def model(self, *outputs):
        return make_model(self.nodes, self.inputs, [port(name) for name in outputs], self.weights)


def elementwise(count):
    g, x = Graph(), "x"
    for i in range(count):
        x = g.add(("Tanh", "Neg", "Sigmoid", "Abs")[i % 4], x)
    return g.model(x)


def reversed_order(count):
    model = elementwise(count)
    model.graph.node.reverse()
    return model


def weights(count):
    g, x = Graph(), "x"
    for _ in range(count):
        x = g.add("Add", x, g.weight(WIDTH))
    return g.model(x)


def matmuls(count):
    g, x = Graph(), "x"
    for _ in range(count // 2):
        x = g.add("Tanh", g.add("MatMul", x, g.weight(WIDTH, WIDTH)))
    return g.model(x)


def residual(count):
    g, x = Graph((1, 4, 6, 6)), "x"
    for _ in range(count // 5):
        y = g.add("Relu", g.add("Conv", x, g.weight(4, 4, 3, 3), pads=[1] * 4))
        x = g.add("Tanh", g.add("Add", x, g.add("Conv", y, g.weight(4, 4, 1, 1))))
    return g.model(x)


def transformer(count):
    g, x = Graph(("rows", WIDTH)), "x"
    while len(g.nodes) < count:
        y = g.add("LayerNormalization", x, g.weight(WIDTH), g.weight(WIDTH))
        q, k, v = (g.add("MatMul", y, g.weight(WIDTH, WIDTH)) for _ in range(3))
        scores = g.add("Softmax", g.add("MatMul", q, g.add("Transpose", k)))
        x = g.add("Add", x, g.add("MatMul", scores, v))
    return g.model(x)


def fan_sum(count):
    g = Graph()
    return g.model(g.add("Sum", *(g.add("Mul", "x", g.weight(WIDTH)) for _ in range(count))))


def fan_concat(count):
    g = Graph()
    pieces = [g.add("Mul", "x", g.weight(WIDTH)) for _ in range(count)]
    return g.model(g.add("Concat", *pieces, axis=0))


def siblings(count):
    g, total = Graph(), "x"
    for _ in range(count // 2):
        total = g.add("Add", total, g.add("MatMul", "x", g.weight(WIDTH, WIDTH)))
    return g.model(total)


def inputs(count):
    g, total = Graph(), "x"
    for i in range(count):
        g.inputs.append(port(f"x{i}", shape=g.shape))
        total = g.add("Add", total, f"x{i}")
    return g.model(total)


def outputs(count):
    g = Graph()
    return g.model(*(g.add("Mul", "x", g.weight(WIDTH)) for _ in range(count)))


def views(count):
    g, x = Graph(), "x"
    for _ in range(count // 2):
        x = g.add("Transpose", g.add("Reshape", x, g.integers(WIDTH, 4)))
    return g.model(x)


def sizes(count):
    g, x = Graph(("rows", WIDTH)), "x"
    while len(g.nodes) < count:
        rows = g.add("Gather", g.add("Shape", x), g.integers(0))
        split = g.add("Reshape", x, g.add("Concat", rows, g.integers(2, -1), axis=0))
        x = g.add("Reshape", g.add("Softmax", split), g.add("Shape", x))
    return g.model(x)


def constants(count):
    g = Graph()
    w = g.weight(WIDTH)
    for i in range(count):
        w = g.add(("Tanh", "Neg")[i % 2], w)
    return g.model(g.add("Add", "x", w))


def unrolled(count):
    g = Graph((count // 4, WIDTH))
    w, state, states = g.weight(WIDTH, WIDTH), g.weight(1, WIDTH), []
    for i in range(count // 4):
        row = g.add("Slice", "x", g.integers(i), g.integers(i + 1))
        state = g.add("Tanh", g.add("Add", row, g.add("MatMul", state, w)))
        states.append(state)
    return g.model(g.add("Concat", *states, axis=0))


def branches(count):
    g, x = Graph(), "x"
    g.inputs.append(port("flag", bool, []))
    for _ in range(count // 3):
        x = g.branch(("Tanh", [x], {}), ("Neg", [x], {}))
    return g.model(x)


def open_inputs(count):
    g, total = Graph((None, WIDTH)), "x"
    for i in range(count // 2):
        g.inputs.append(port(f"x{i}", shape=g.shape))
        total = g.add("Add", total, g.add("ReduceSum", f"x{i}", g.integers(0)))
    return g.model(total)


def data_sizes(count):
    g, x = Graph((WIDTH,)), "x"
    for _ in range(count // 3):
        x = g.add("Tanh", g.add("Compress", x, g.add("Cast", x, to=TensorProto.BOOL)))
    return g.model(x)


def indexed(count):
    g, x = Graph(), "x"
    g.inputs.append(port("at", np.int64, g.shape))
    for _ in range(count // 2):
        x = g.add("ScatterElements", x, "at", g.add("GatherElements", x, "at"))
    return g.model(x)


def assignments(count):
    g, x = Graph(), "x"
    for i in range(count // 2):
        at = g.constant(np.array([[i % 4], [(i + 1) % 4]]))
        x = g.add("Tanh", g.add("ScatterND", x, at, g.weight(2, WIDTH)))
    return g.model(x)


def given_sizes(count):
    g, x = Graph(), "x"
    g.inputs.append(port("ends", np.int64, [count]))
    start = g.integers(0)
    for i in range(count // 4):
        rows = g.add("Slice", x, start, g.add("Gather", "ends", g.integers(i)))
        x = g.add("Add", "x", g.add("ReduceSum", rows, start))
    return g.model(x)


def optional_rows(count):
    g, x = Graph(("rows", WIDTH)), "x"
    g.inputs.append(port("flag", bool, []))
    for _ in range(count // 3):
        x = g.branch(("Concat", [x, g.weight(1, WIDTH)], {"axis": 0}), ("Neg", [x], {}))
    return g.model(x)


def growing(count):
    g, x = Graph(("rows", WIDTH)), "x"
    for _ in range(count):
        x = g.add("Concat", x, g.weight(1, WIDTH), axis=0)
    return g.model(x)


def split(count):
    g = Graph((count, WIDTH))
    rows = [f"row{i}" for i in range(count)]
    g.nodes.append(helper.make_node("Split", ["x"], rows, num_outputs=count))
    return g.model(g.add("Sum", *(g.add("Tanh", row) for row in rows)))


def calls(count):
    g, x, functions = Graph(), "x", []
    imports = [helper.make_opsetid("", 18)]
    for i in range(count // 2):
        body = [helper.make_node("Softmax", ["a"], ["b"])]
        functions.append(helper.make_function("own", f"f{i}", ["a"], ["b"], body, imports))
        x = g.add(f"f{i}", x, domain="own")
    model = g.model(x)
    model.functions.extend(functions)
    model.opset_import.add(domain="own", version=1)
    return model


SHAPES = {
    build.__name__: build
    for build in (
        *(elementwise, reversed_order, weights, matmuls, residual, transformer, fan_sum),
        *(fan_concat, siblings, inputs, outputs, views, sizes, constants, unrolled, branches),
        *(open_inputs, data_sizes, indexed, growing, split, calls),
        *(assignments, given_sizes, optional_rows),
    )
}


def cost(*args, status=0):
    """The command's CPU seconds and peak megabytes, and what it wrote to standard error."""
    # A child starts with its parent's peak, so a small process stands between.
    result = subprocess.run(
        [sys.executable, "-S", "-c", METER, COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
    )
    code, seconds, kilobytes = result.stdout.split()[-3:]
    assert int(code) == status, result.stderr
    return Cost(float(seconds), int(kilobytes) / 1024, result.stderr)


def measure(shape, count, runs, options):
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "model.clonx"
        costs = [cost("compile", save_model(SHAPES[shape](count), folder), "-o", bundle, *options)]
        if runs:
            bench = ["bench", bundle, "--runs", 1, "--warmup", 0]
            cost(*bench)  # fills the cache of kernels
            costs.append(cost(*bench))
    return "".join(f"{seconds:8.1f} s{megabytes:7.0f} MB" for seconds, megabytes, _ in costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    parser.add_argument("--nodes", nargs="+", type=int, default=[5000, 50000])
    parser.add_argument("--run", action="store_true", help="also open and run each bundle")
    parser.add_argument("--target")
    args = parser.parse_args()
    options = ["--target", args.target] if args.target else []
    for shape in args.shapes:
        for count in args.nodes:
            print(f"{shape:15}{count:7}{measure(shape, count, args.run, options)}", flush=True)


if __name__ == "__main__":
    main()
