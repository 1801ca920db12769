"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases
from harness import PLANS, assert_close, assert_matches_onnxruntime, run_model, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH = 3
HIDDEN = 5


def layer(c, op, x, lengths=None, batch=None, peepholes=False, bias=True, **attributes):
    """With `batch`, it has initial states."""
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op] * HIDDEN
    operands = [c.weight(count, rows, WIDTH), c.weight(count, rows, HIDDEN)]
    operands += [c.weight(count, 2 * rows) if bias else None, lengths]
    shape = (batch, count, HIDDEN) if attributes.get("layout") else (count, batch, HIDDEN)
    states = 2 if op == "LSTM" else 1
    operands += [c.input(*shape) if batch else None for _ in range(states)]
    operands += [c.weight(count, 3 * HIDDEN)] if peepholes else []
    c.add(op, x, *operands, hidden_size=HIDDEN, outputs=1 + states, **attributes)


@pytest.mark.parametrize("plan", PLANS)
def test_each_sequence_is_reversed_from_its_own_end(plan):
    c = Cases()
    lengths = c.given(np.array([4, 1, 0, 3], np.int32))
    layer(c, "LSTM", c.input(4, 4, WIDTH), lengths, 4, direction="bidirectional", peepholes=True)
    assert_matches_onnxruntime(c.model(), c.inputs(), plan)


def test_directions_and_activations():
    c = Cases()
    x = c.input("t", "b", WIDTH)
    layer(c, "RNN", x, bias=False, direction="reverse")
    layer(c, "GRU", x, batch="b", clip=0.8)
    layer(c, "GRU", x, batch="b", direction="bidirectional", linear_before_reset=1)
    layer(
        c,
        "LSTM",
        x,
        batch="b",
        direction="bidirectional",
        clip=0.7,
        input_forget=1,
        activations=["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"],
        activation_alpha=[0.3, 0.1, 0.9, 0.5],
        activation_beta=[0.4, 1.2, 0.1],
    )
    c.check({"t": 4, "b": 2}, {"t": 1, "b": 1})


def test_a_large_batch_shares_the_weights():
    c = Cases()
    x = c.input(3, 6, WIDTH)
    lengths = c.given(np.array([3, 1, 2, 3, 2, 1], np.int32))
    layer(c, "LSTM", x, batch=6)
    layer(c, "GRU", x, lengths, 6, direction="reverse")
    c.check()


def test_batch_first():
    def build(layout):
        c = Cases()
        x = c.input(2, 4, WIDTH)
        layer(c, "LSTM", x, batch=4 - 2 * layout, direction="bidirectional", layout=layout)
        return c

    first, usual = build(1), build(0)
    inputs = first.inputs()
    model = usual.model()
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    y, *states = run_onnxruntime(model, {name: x.swapaxes(0, 1) for name, x in inputs.items()})
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_close(run_model(first.model(), inputs), expected)


def test_a_length_beyond_the_input_names_the_node():
    c = Cases()
    layer(c, "RNN", c.input(2, 1, WIDTH), c.given(np.array([3], np.int32)), name="cell")
    with pytest.raises(AssertionError, match="cell.*length is out of range"):
        run_model(c.model(), c.inputs())
