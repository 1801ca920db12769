"""A graph that ONNX Runtime evaluates node by node as it grows, at several sizes at once.

A dimension is a tuple with one size for each run. Where the sizes differ, it gets a name.
"""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

RUNS = 3
OPSET = 18
IR_VERSION = 9
REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)


class Unsuitable(Exception):
    """The step does not fit its operands; the generator tries another."""


def require(condition):
    if not condition:
        raise Unsuitable


def fixed(size):
    return (int(size),) * RUNS


def is_fixed(dim):
    return len(set(dim)) == 1


def names_read(node):
    """Its inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {port.name for port in body.input} | {name for n in body.node for name in n.output}
        names += [name for inner in body.node for name in names_read(inner) if name not in own]
    return names


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    runs: list
    is_weight: bool = False
    exact: bool = True  # no rounding has touched it, so comparisons come out alike everywhere
    labels: int = 0  # if any, its dimensions share this many names, whatever their sizes

    @property
    def is_loose(self):
        return len({array.ndim for array in self.runs}) > 1

    @property
    def dims(self):
        return list(zip(*(array.shape for array in self.runs), strict=True))

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def dtype(self):
        return self.runs[0].dtype

    def dim_name(self, dim):
        """Graphs that share a model share no name."""
        graph = self.name.split("_")[0]
        if self.labels and (not is_fixed(dim) or (dim[0] + len(self.name)) % 3 == 0):
            return f"{graph}_label{sum(dim) % self.labels}"
        return dim[0] if is_fixed(dim) else "_".join(map(str, (graph, *dim)))

    def port(self):
        dims = None if self.is_loose else list(map(self.dim_name, self.dims))
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, dims)


@dataclass
class Graph:
    name: str
    tensors: dict = field(default_factory=dict)
    nodes: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    has_loose_ranks: bool = False

    def sources(self):
        """The inputs and weights: whatever is used and computed by no node."""
        made = {name for node in self.nodes for name in node.output}
        used = [name for node in self.nodes for name in names_read(node)] + self.outputs
        return [self.tensors[name] for name in dict.fromkeys(used) if name not in made]

    def inputs(self):
        return [tensor for tensor in self.sources() if not tensor.is_weight]

    def pruned(self, outputs, without=None):
        """What these outputs need. The results of the node `without` become inputs."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if node is not without and needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(names_read(node))
        return Graph(self.name, self.tensors, nodes, list(outputs), self.has_loose_ranks)

    def model(self):
        weights = [
            numpy_helper.from_array(tensor.runs[0], tensor.name)
            for tensor in self.sources()
            if tensor.is_weight
        ]
        inputs = [tensor.port() for tensor in self.inputs()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, self.name, inputs, outputs, weights)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def feeds(self, run):
        return {tensor.name: tensor.runs[run] for tensor in self.inputs()}

    def save(self, folder):
        """In ONNX's test layout."""
        stored = {"input": self.inputs(), "output": [self.tensors[name] for name in self.outputs]}
        for run in range(RUNS):
            data_set = folder / f"test_data_set_{run}"
            data_set.mkdir(parents=True)
            for kind, tensors in stored.items():
                for i, tensor in enumerate(tensors):
                    np.save(data_set / f"{kind}_{i}.npy", tensor.runs[run].copy(order="C"))
        onnx.save(self.model(), folder / "model.onnx")


def merge(graphs):
    """One model for many graphs, since a driver spends time on each program."""
    whole = Graph(f"{graphs[0].name}_to_{graphs[-1].name}")
    for graph in graphs:
        whole.tensors |= graph.tensors
        whole.nodes += graph.nodes
        whole.outputs += graph.outputs
    return whole


def evaluate(nodes, tensors):
    """ONNX Runtime's results: for each output of the last node, its value in each run."""
    graph = Graph("step", tensors, nodes, list(nodes[-1].output))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(
            graph.model().SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        results = [session.run(None, graph.feeds(run)) for run in range(RUNS)]
    except REFUSALS as error:
        raise Unsuitable from error
    return [list(runs) for runs in zip(*results, strict=True)]
