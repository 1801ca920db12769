"""Draws operands and adds nodes, keeping every value small and well conditioned."""

import math
import random
from contextlib import contextmanager

import numpy as np
from graph_maker.graph import RUNS, Graph, Tensor, evaluate, fixed, is_fixed, require
from onnx import helper

MAX_ELEMENTS = 40_000
MAX_MAGNITUDE = 64
MAX_RANK = 5
# Sums of multiples of this, below MAX_MAGNITUDE, are exact in any order.
GRID = 2.0**-8
ROUNDING = {
    *("AveragePool", "BatchNormalization", "Div", "Erf", "Exp", "GlobalAveragePool"),
    *("HardSigmoid", "HardSwish", "InstanceNormalization", "LayerNormalization", "Log"),
    *(
        "If",
        "Loop",
        "LogSoftmax",
        "Pow",
        "ReduceL2",
        "ReduceLogSumExp",
        "ReduceMean",
        "Resize",
        "Sigmoid",
    ),
    *("Sin", "Softmax", "Softplus", "Sqrt", "Tanh"),
}
# Ones, primes, and both sides of the vector and tile widths.
SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 24, 32, 33)
LONG_SIZES = (63, 64, 65, 96, 128, 130, 257, 1025, 4099)


def ints(values):
    return np.array(values, np.int64)


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.graph = Graph(f"g{seed}")
        self.pool = []
        self.symbols = [self.new_symbol() for _ in range(self.choice(0, 0, 1, 2))]
        self.allows_zero = self.chance(0.15)
        self.labels = self.choice(0, 0, 0, 1, 2)
        self.results = []  # outputs that no step may use

    def choice(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def new_symbol(self):
        return (self.choice(*SIZES), self.choice(*SIZES, 70), self.choice(0, 1, 1, 2, 5))

    def dim(self):
        if self.symbols and self.chance(0.3):
            return self.choice(*self.symbols)
        if self.allows_zero and self.chance(0.15):
            return fixed(0)
        return fixed(self.choice(*(LONG_SIZES if self.chance(0.08) else SIZES)))

    def axis(self, x):
        """Counted from either end."""
        require(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    def some_axes(self, x):
        require(x.rank > 0)
        axes = self.random.sample(range(x.rank), self.between(1, x.rank))
        return [axis - self.choice(0, x.rank) for axis in axes]

    def add_tensor(self, runs, **properties):
        name = f"{self.graph.name}_{len(self.graph.tensors)}"
        tensor = Tensor(name, runs, labels=self.labels, **properties)
        self.graph.tensors[tensor.name] = tensor
        return tensor

    def integers(self, low, high, dims=()):
        """A new input, or a weight."""
        shapes = [[dim[run] for dim in dims] for run in range(RUNS)]
        require(all(math.prod(shape) <= MAX_ELEMENTS for shape in shapes))
        runs = [np.asarray(self.numbers.integers(low, high, shape)) for shape in shapes]
        is_weight = all(map(is_fixed, dims)) and self.chance(0.4)
        return self.constant(runs[0]) if is_weight else self.add_tensor(runs)

    def constant(self, value):
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return self.add_tensor([array] * RUNS, is_weight=True)

    def values(self, shape, terms):
        """Multiples of a power of two, such that a sum of `terms` products stays near 1."""
        require(math.prod(shape) <= MAX_ELEMENTS)
        step = 2.0 ** -(3 + terms.bit_length() // 2)
        return np.asarray(self.numbers.integers(-16, 17, shape) * step, np.float32)

    def input(self, dims, terms=1):
        shapes = [[dim[run] for dim in dims] for run in range(RUNS)]
        return self.add_tensor([self.values(shape, terms) for shape in shapes])

    def operand(self, dims, terms=1):
        """A value of the graph if one fits, a weight or a new input."""
        known = [tensor for tensor in self.pool if tensor.dims == list(dims)]
        if known and self.chance(0.7):
            return self.choice(*known)
        if all(map(is_fixed, dims)) and self.chance(0.65):
            return self.constant(self.values([dim[0] for dim in dims], terms))
        return self.input(dims, terms)

    def broadcast_dims(self, dims):
        """Dimensions that broadcast with these, some only in some of the runs."""

        def vary(dim):
            if dim == fixed(1):
                return self.dim() if self.chance(0.3) else dim
            if self.symbols and self.chance(0.05):
                return tuple(self.choice(1, size) for size in dim)
            return self.choice(dim, dim, fixed(1))

        if self.chance(0.4):
            return dims
        kept = [vary(dim) for dim in dims[self.between(0, len(dims)) * self.choice(0, 1) :]]
        return [self.dim(), *kept] if len(kept) == len(dims) and self.chance(0.1) else kept

    def sizes(self, x, dims):
        """A shape as exporters write it. An item of `dims` is [a number], or an axis of x."""
        if all(isinstance(dim, list) for dim in dims):
            return ints([dim[0] for dim in dims])
        shape = self.node("Shape", x)
        parts = [
            ints(dim) if isinstance(dim, list) else self.node("Gather", shape, ints([dim]))
            for dim in dims
        ]
        return self.node("Concat", *parts, axis=0)

    def node(self, op, *operands, outputs=1, **attributes):
        """An operand is a Tensor, None if omitted, or what becomes a weight."""
        tensors = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
        names = [f"{self.graph.name}_{len(self.graph.tensors) + i}" for i in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in tensors], names, **attributes)
        exact = op not in ROUNDING and all(x.exact for x in tensors if x)
        results = self.add_nodes([node], exact)
        return results[0] if outputs == 1 else results

    def add_nodes(self, nodes, exact):
        """Returns the results of the last, which are the next tensors by number."""
        results = []
        for runs in evaluate(nodes, self.graph.tensors):
            require(all(map(is_moderate, runs)))
            on_grid = all((array % GRID == 0).all() for array in runs)
            results.append(self.add_tensor(runs, exact=exact and on_grid))
        self.graph.nodes += nodes
        return results

    @contextmanager
    def chain(self):
        """Nodes that are evaluated together, since only the last gives an ordinary tensor."""
        chain = Chain(self)
        yield chain
        chain.nodes[-1].output[0] = f"{self.graph.name}_{len(self.graph.tensors)}"
        [chain.result] = self.add_nodes(chain.nodes, chain.exact)


class Chain:
    def __init__(self, builder):
        self.builder = builder
        self.prefix = f"{builder.graph.name}_{len(builder.graph.tensors)}"
        self.nodes = []
        self.exact = True
        self.result = None

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        tensor = operand if isinstance(operand, Tensor) else self.builder.constant(operand)
        self.exact &= tensor.exact
        return tensor.name

    def __call__(self, op, *operands, **attributes):
        name = f"{self.prefix}_link{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, map(self.name_of, operands), [name], **attributes))
        return name


def is_moderate(array):
    is_small = array.dtype.kind != "f" or (np.abs(array) <= MAX_MAGNITUDE).all()
    return array.size <= MAX_ELEMENTS and array.ndim <= MAX_RANK and is_small
