"""Builds one model out of many small cases, since each process and program is slow to start."""

import numpy as np
import pytest
from harness import assert_close, make_model, port, run_model, run_onnxruntime
from onnx import helper

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)
DOMAIN_VERSIONS = {"ai.onnx.ml": 5}


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


class Cases:
    """An operand is a tensor's name, an array (which becomes a weight) or None (omitted)."""

    def __init__(self, opset=18):
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.nodes = []
        self.ports = []
        self.makers = {}
        self.weights = {}
        self.outputs = []

    def _declare(self, dtype, shape, make):
        name = f"x{len(self.ports)}"
        self.ports.append(port(name, dtype, shape))
        self.makers[name] = make
        return name

    def input(self, *shape, dtype=np.float32, low=-2, high=2):
        """A random input. A dimension is a number or a name."""

        def make(sizes):
            values = self.random.uniform(low, high, [sizes.get(dim, dim) for dim in shape])
            return np.asarray(values > 0 if dtype is bool else values).astype(dtype)

        return self._declare(dtype, shape, make)

    def given(self, array):
        """An input with the given elements, which the compiler cannot fold."""
        return self._declare(array.dtype, array.shape, lambda sizes: array)

    def made(self, dtype, shape, make):
        """An input whose elements `make` derives from the sizes, which it takes as keywords."""
        return self._declare(dtype, shape, lambda sizes: np.asarray(make(**sizes), dtype))

    def weight(self, *shape, low=-1, high=1):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"w{len(self.weights)}"
        self.weights[name] = operand
        return name

    def step(self, op, *operands, outputs=1, **attributes):
        """Adds a node and returns its output, or a list of them."""
        names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(
            helper.make_node(op, list(map(self._name, operands)), names, **attributes)
        )
        return names[0] if outputs == 1 else names

    def add(self, op, *operands, **attributes):
        """Like step(), and the results are outputs of the model."""
        result = self.step(op, *operands, **attributes)
        self.outputs += self.nodes[-1].output
        return result

    def add_each(self, ops, *operands, **attributes):
        """`ops` holds several operators' names, separated by spaces."""
        for op in ops.split():
            self.add(op, *operands, **attributes)

    def model(self):
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        model = make_model(self.nodes, self.ports, outputs, self.weights, self.opset)
        for domain in sorted({node.domain for node in self.nodes} - {""}):
            model.opset_import.append(helper.make_opsetid(domain, DOMAIN_VERSIONS.get(domain, 1)))
        return model

    def inputs(self, **sizes):
        return {name: make(sizes) for name, make in self.makers.items()}

    def check(self, *runs, oracle=run_onnxruntime, plan=None, **tolerances):
        """Runs once for each dict of sizes and compares with the oracle."""
        model = self.model()
        for sizes in runs or [{}]:
            inputs = self.inputs(**sizes)
            results = zip(
                self.outputs, run_model(model, inputs, plan), oracle(model, inputs), strict=True
            )
            for name, actual, expected in results:
                try:
                    assert_close([actual], [np.asarray(expected)], **tolerances)
                except AssertionError as difference:
                    raise AssertionError(f"{name} at {sizes}: {difference}") from None

    def assert_refused(self, message, **sizes):
        """The compiler or the run fails with a message that matches the pattern."""
        with pytest.raises(AssertionError, match=message):
            run_model(self.model(), self.inputs(**sizes))
