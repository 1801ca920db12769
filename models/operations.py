"""The benchmark's rows of a single operation, each as an ONNX graph and as a PyTorch module."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from report import ROW_LENGTH
from torch import Tensor, nn


@dataclass(frozen=True)
class Operation:
    """`compute` takes the inputs, a scale and a bias. The nodes read a, b, scale and bias."""

    compute: Callable[..., Tensor]
    nodes: list[onnx.NodeProto]
    inputs: str = "a"


OPERATIONS = {
    "matmul": Operation(lambda a, b, *_: a @ b, [make_node("MatMul", ["a", "b"], ["y"])], "ab"),
    "layer_norm": Operation(
        lambda a, scale, bias: nn.functional.layer_norm(a, (ROW_LENGTH,), scale, bias),
        [make_node("LayerNormalization", ["a", "scale", "bias"], ["y"])],
    ),
    "softmax": Operation(lambda a, *_: a.softmax(-1), [make_node("Softmax", ["a"], ["y"])]),
    "transpose": Operation(
        lambda a, *_: a.t().contiguous(), [make_node("Transpose", ["a"], ["y"])]
    ),
    "elementwise": Operation(
        lambda a, scale, bias: (a * scale + bias).sigmoid() * a,
        [
            make_node("Mul", ["a", "scale"], ["scaled"]),
            make_node("Add", ["scaled", "bias"], ["shifted"]),
            make_node("Sigmoid", ["shifted"], ["gate"]),
            make_node("Mul", ["gate", "a"], ["y"]),
        ],
    ),
}


def exact_halves(*shape: int, seed: int) -> Tensor:
    """Floats that halves hold exactly, so that one reference serves every precision."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).half().float()


class SingleOperation(nn.Module):
    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.operation = OPERATIONS[name]
        self.shape = (size, size if name == "matmul" else ROW_LENGTH)
        self.scale = nn.Parameter(exact_halves(ROW_LENGTH, seed=1))
        self.bias = nn.Parameter(exact_halves(ROW_LENGTH, seed=2))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.operation.compute(*inputs, self.scale, self.bias)

    def make_inputs(self) -> dict[str, Tensor]:
        return {name: exact_halves(*self.shape, seed=ord(name)) for name in self.operation.inputs}

    def write(self, path: Path, dtype: Any) -> None:
        nodes = self.operation.nodes
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        describe = onnx.helper.make_tensor_value_info
        weights = [
            onnx.numpy_helper.from_array(weight.detach().numpy().astype(dtype), name)
            for name, weight in self.named_parameters()
            if any(name in node.input for node in nodes)
        ]
        inputs = [describe(name, kind, self.shape) for name in self.operation.inputs]
        outputs = [describe("y", kind, [None, None])]
        graph = onnx.helper.make_graph(nodes, "operation", inputs, outputs, weights)
        opsets = [onnx.helper.make_opsetid("", 17)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
