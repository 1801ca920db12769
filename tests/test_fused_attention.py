"""Attention, however it is spelled, is one launch whose memory is linear in the length."""

import json

import numpy as np
import pytest
from harness import (
    assert_close,
    clonx,
    compile_model,
    make_model,
    port,
    run_model,
    run_onnxruntime,
)
from small_networks import LOWEST, Builder

HEADS = 4
SHARED_HEADS = 2
SIZE = 16
LAYERS = 2


class Decoder(Builder):
    """Layers of nothing but causal attention with grouped heads, which share a padding mask."""

    def __init__(self):
        super().__init__("dynamo")
        self.keys = self.add("Concat", "past", "fresh", axis=2)
        total = self.add("Gather", self.add("Shape", self.keys), 2)
        past = self.add("Gather", self.add("Shape", "past"), 2)
        places = self.add("Unsqueeze", self.add("Range", past, total, 1), [1])
        causal = self.add("LessOrEqual", self.add("Range", 0, total, 1), places)
        self.visible = self.add("And", causal, self.add("Unsqueeze", "real", [1, 2]))

    def repeated(self):
        grouped = self.add("Unsqueeze", self.keys, [2])
        grouped = self.add("Expand", grouped, [1, 1, HEADS // SHARED_HEADS, 1, 1])
        shape = self.add("Shape", self.keys)
        shape = self.add("Where", [False, True, False, False], HEADS, shape)
        return self.add("Reshape", grouped, shape)

    def eager(self, x, mask):
        keys = self.repeated()
        scores = self.add("MatMul", x, self.add("Transpose", keys, perm=[0, 1, 3, 2]))
        capped = self.add("Mul", self.add("Tanh", self.add("Div", scores, 20.0)), 5.0)
        return self.add("MatMul", self.add("Softmax", self.add("Add", capped, mask)), keys)

    def sdpa(self, x, mask):
        keys = self.repeated()
        across = self.add("Mul", self.add("Transpose", keys, perm=[0, 1, 3, 2]), 0.5)
        scores = self.add("MatMul", self.add("Mul", x, 0.5), across)
        weights = self.add("Softmax", self.add("Add", scores, mask))
        return self.add("MatMul", self.add("Where", self.add("IsNaN", weights), 0.0, weights), keys)

    def operator(self, x, mask):
        return self.add("Attention", x, self.keys, self.keys, mask, softcap=5.0)


def decoder(form):
    builder = Decoder()
    hidden = {"eager": LOWEST, "sdpa": -np.inf, "operator": -1e4}[form]
    mask = builder.add("Where", builder.visible, 0.0, hidden)
    x = "x"
    for _ in range(LAYERS):
        x = getattr(builder, form)(x, mask)
    inputs = [
        port("x", shape=("batch", HEADS, "tokens", SIZE)),
        port("fresh", shape=("batch", SHARED_HEADS, "tokens", SIZE)),
        port("past", shape=("batch", SHARED_HEADS, "before", SIZE)),
        port("real", bool, ("batch", "total")),
    ]
    return make_model(builder.nodes, inputs, [port(x)], builder.weights, opset=23)


def decoder_inputs(tokens, before, padding):
    """With padding and no past, the first rows of the second text are wholly masked."""
    random = np.random.default_rng(0)
    sizes = {"x": (HEADS, tokens), "fresh": (SHARED_HEADS, tokens), "past": (SHARED_HEADS, before)}
    inputs = {n: random.standard_normal((2, *size, SIZE), np.float32) for n, size in sizes.items()}
    return inputs | {"real": np.arange(before + tokens) >= np.array([[0], [padding]])}


def bench(bundle, plan, tokens):
    sizes = {"batch": 1, "tokens": tokens, "before": 0, "total": tokens}
    dims = [f"--dim={name}={size}" for name, size in sizes.items()]
    result = clonx("bench", bundle, "--plan", plan, *dims, "--runs=1", "--warmup=0", "--json")
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("form", "plan"),
    [("sdpa", "gpu"), ("sdpa", "cpu"), ("eager", "portable"), ("operator", "cpu-wide")],
)
def test_a_layer_is_one_launch_and_memory_is_linear(form, plan, tmp_path):
    model = decoder(form)
    bundle = compile_model(model, tmp_path, "--target", plan)
    # Adding -1e4 to a whole row rounds its scores, and a last bit decides which way.
    for shape in [(37, 0, 0 if form == "operator" else 3), (1, 150, 3)]:
        inputs = decoder_inputs(*shape)
        assert_close(run_model(bundle, inputs, plan), run_onnxruntime(model, inputs))
    short, long = (bench(bundle, plan, tokens) for tokens in (128, 512))
    assert short["launches"] <= LAYERS + 1  # the past and the fresh keys are joined first
    assert long["launches"] <= short["launches"] + 2  # these find all the layers' visible keys
    assert long["device_bytes"] <= 4 * short["device_bytes"]
