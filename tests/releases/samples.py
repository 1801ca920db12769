"""Small models that between them use every part of the bundle format, with inputs for each."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper


@dataclass
class Sample:
    model: onnx.ModelProto
    runs: list[dict[str, np.ndarray]]
    options: list[str] = field(default_factory=list)
    states: dict[str, np.ndarray] = field(default_factory=dict)  # how `past_NAME` starts


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def parse(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def convolutions():
    text = """(float[1, 3, 12, 12] image) => (float[1, 10] scores) {
        wide = Conv <pads = [1, 1, 1, 1]> (image, filters, bias)
        lit = Relu(wide)
        small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (lit)
        means = GlobalAveragePool(small)
        flat = Flatten(means)
        logits = MatMul(flat, head)
        scores = Softmax(logits)
    }"""
    return parse(text, filters=normal(16, 3, 3, 3), bias=normal(16), head=normal(16, 10))


def encoder():
    text = """(int64[batch, length] tokens) => (float[batch, length, 32] states) {
        words = Gather(table, tokens)
        queries = MatMul(words, projection)
        keys = Transpose <perm = [0, 2, 1]> (words)
        products = MatMul(queries, keys)
        shares = Softmax(products)
        mixed = MatMul(shares, words)
        again = MatMul(mixed, projection)
        sum = Add(again, words)
        states = LayerNormalization(sum, scale)
    }"""
    return parse(text, table=normal(20, 32), projection=normal(32, 32) / 4, scale=normal(32))


def halvings():
    """A loop whose length depends on data, then a branch and a size that do."""
    text = """(float[n] x) => (float[steps, n] trail, float[n] signed, int64[1, count] places) {
        yes = Constant <value = bool {1}> ()
        last, trail = Loop("", yes, x) <body = halve (int64 i, bool on, float[n] a) =>
                (bool more, float[n] b, float[n] row) {
            b = Mul(a, half)
            row = Identity(a)
            largest = ReduceMax <keepdims = 0> (b)
            more = Greater(largest, half)
        }>
        total = ReduceSum <keepdims = 0> (x)
        is_large = Greater(total, half)
        signed = If(is_large) <
            then_branch = keep () => (float[n] kept) { kept = Tanh(last) },
            else_branch = flip () => (float[n] flipped) { flipped = Neg(last) }>
        is_high = Greater(x, half)
        places = NonZero(is_high)
    }"""
    return parse(text, half=np.array(0.5, np.float32))


def decoder():
    """One state grows in place, and the other is written anew."""
    text = """(int64[length] tokens, float[past, 8] past_rows, float[8] past_sum) =>
            (float[length, 8] y, float[all, 8] present_rows, float[8] present_sum) {
        words = Gather(table, tokens)
        present_rows = Concat <axis = 0> (past_rows, words)
        keys = Transpose(present_rows)
        products = MatMul(words, keys)
        shares = Softmax(products)
        mixed = MatMul(shares, present_rows)
        y = Add(mixed, past_sum)
        present_sum = ReduceSum <keepdims = 0> (y, first)
    }"""
    return parse(text, table=normal(20, 8), first=np.array([0]))


def tokens(*shape):
    return {"tokens": np.random.default_rng(shape).integers(0, 20, shape)}


def list_samples():
    pictures = [{"image": normal(1, 3, 12, 12)}]
    texts = [tokens(2, 16), tokens(1, 1), tokens(3, 7)]
    ranges = ["--dim", "batch=1:2:4", "--dim", "length=1:16:32"]
    numbers = [{"x": np.array(x, np.float32)} for x in ([90, -2, 3], [-1, 0.25, -4, 0, -7])]
    start = {"rows": np.zeros((0, 8), np.float32), "sum": np.zeros(8, np.float32)}
    feedback = ["--state", "present_*=past_*", "--dim", "length=1:1:8", "--dim", "past=0:2:32"]
    return {
        "static": Sample(convolutions(), pictures),
        "dynamic": Sample(encoder(), texts, ranges),
        "half": Sample(encoder(), texts[:1], ["--shape", "tokens=2x16", "--precision", "fp16"]),
        "control_flow": Sample(halvings(), numbers),
        "state": Sample(decoder(), [tokens(3), tokens(1), tokens(2)], feedback, start),
        "tuned": Sample(convolutions(), pictures),
    }
