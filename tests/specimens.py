"""Small models that between them reach every template, on sizes that no tile or vector divides.

Each returns its Cases, the sizes to run, and the typical sizes to compile for. Large typical sizes
bring out the schedules of large models at little cost.
"""

import numpy as np
import onnx
from cases import Cases, floats, ints

MICROSOFT = {"domain": "com.microsoft"}


def maps():
    c = Cases()
    x = c.input("n", 12)
    c.add("Tanh", c.step("Add", x, c.weight(12)))
    c.add("Pad", c.input("n", 3), ints(1, 2, 0, 1))
    c.add("Neg", c.input("n", 8, dtype=np.float16))
    return c, {"n": 7}, {"n": 7}


def transposes():
    c = Cases()
    c.add("Transpose", c.input("n", "m"))
    c.add("Transpose", c.input(96, 96))
    c.add("Transpose", c.input("n", 72, dtype=np.float16))
    return c, {"n": 37, "m": 19}, {"n": 300, "m": 300}


def windows():
    c = Cases()
    x = c.step("Conv", c.input("n", 3, 7, 8), c.weight(16, 3, 3, 3), pads=[1, 1, 0, 1])
    x = c.step("Conv", x, c.weight(16, 1, 3, 3), pads=[1, 1, 1, 1], group=16)
    c.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    return c, {"n": 1}, {"n": 4096}


def rows():
    c = Cases()
    x = c.input(3, "n")
    c.add("Softmax", x)
    c.add("ArgMax", x, axis=1)
    c.add("LayerNormalization", c.input(5, 100), c.weight(100), c.weight(100))
    c.add("ReduceSum", c.input("n", 8), ints(0))
    return c, {"n": 131}, {"n": 1000}


def long_rows():
    c = Cases()
    c.add("ReduceMean", c.input("n"))
    return c, {"n": 4101}, {"n": 10**6}


def products():
    c = Cases()
    c.add("Gemm", c.input("m", 22), c.weight(20, 22), c.weight(20), transB=1)
    c.add("MatMul", c.input(2, "m", "k"), c.input(2, "k", 9))
    return c, {"m": 11, "k": 13}, {"m": 11, "k": 13}


def quantised(c, x):
    packed = c.random.integers(0, 256, (19, 3, 8), np.uint8)
    scales = c.weight(19 * 3, low=0, high=0.1)
    c.add("MatMulNBits", x, packed, scales, K=48, N=19, bits=4, block_size=16, **MICROSOFT)


def quantised_products():
    c = Cases()
    quantised(c, c.input("m", 48))
    return c, {"m": 9}, {"m": 64}


def few_rows():
    c = Cases()
    x = c.input(1, 48)
    hidden = c.step("Relu", c.step("Gemm", x, c.weight(10, 48), transB=1))
    c.add("Gemm", hidden, c.weight(48, 10), transB=1)
    c.add("MatMul", c.input(2, 37), c.weight(37, 45))
    quantised(c, x)
    return c, {}, {}


def winograd():
    c = Cases()
    x = c.step("Conv", c.input("n", 2, "h", "w"), c.weight(64, 2, 1, 1))
    c.add("Conv", x, c.weight(64, 64, 3, 3, low=-0.1, high=0.1), pads=[1, 1, 1, 1])
    return c, {"n": 1, "h": 3, "w": 2}, {"n": 16, "h": 56, "w": 56}


def attention(queries=19, keys=37, size=12):
    c = Cases()
    scores = c.step("MatMul", c.input(1, "m", size), c.input(1, size, "n"))
    weights = c.step("Softmax", c.step("Add", scores, c.input("n")))
    c.add("MatMul", weights, c.input(1, "n", size))
    return c, {"m": queries, "n": keys}, {"m": 128, "n": 128}


def attention_in_parts():
    return attention(queries=1, keys=331, size=128)


def scans():
    c = Cases()
    c.add("CumSum", c.input(2, "n", dtype=np.int32, low=-9, high=9), np.array(1))
    c.add("CumSum", c.input(3, "n"), np.array(0))
    return c, {"n": 201}, {"n": 201}


def sorts():
    c = Cases()
    c.add("TopK", c.input(1, "n"), ints(70), outputs=2)
    c.add("TopK", c.input(2, "n"), ints(5), outputs=2)
    c.add("TopK", c.input(2, 13), ints(3), outputs=2)
    return c, {"n": 131}, {"n": 131}


def scatters():
    c = Cases()
    places = c.input("n", dtype=np.int32, low=-9, high=9)
    c.add("ScatterElements", c.input(9), places, c.input("n"), reduction="add")
    c.add("ScatterND", c.input(5, 7), c.given(ints(4, 0).reshape(2, 1)), c.input(2, 7))
    return c, {"n": 261}, {"n": 261}


def filters():
    c = Cases()
    boxes, scores = c.input(1, 53, 4, low=0, high=9), c.input(1, 2, 53)
    c.add("NonMaxSuppression", boxes, scores, ints(9), c.given(floats(0.3)), floats(-1))
    return c, {}, {}


def loops():
    """A body that reads a condition, fills a tensor in place and stacks, and a counted one."""
    c = Cases()
    body = onnx.parser.parse_graph(
        """body (int64 i, bool go, float[] v, float[] w) => (bool again, float[] v2, float[] filled,
                                                             float[] top) {
            one = Constant<value_float=1.0>() limit = Constant<value_float=6.0>()
            shape = Constant<value_ints=[1, 1]>() at = Reshape(i, shape)
            v2 = Add(v, one) top = ReduceMax(v2) filled = ScatterND(w, at, top)
            again = Less(top, limit) }"""
    )
    c.add("Loop", None, np.array(True), c.input("n"), c.input(9), body=body, outputs=3)
    c.add("GRU", c.input(3, 1, 5), c.weight(1, 48, 5), c.weight(1, 48, 16), hidden_size=16)
    return c, {"n": 70}, {"n": 70}


def samples():
    c = Cases()
    x = c.input(1, 8, "n", 11)
    boxes = c.given(floats(0, 0, 10, 8, -4, 2, 1, 3, 5, 5, 5, 5).reshape(3, 4))
    c.add("RoiAlign", x, boxes, c.given(ints(0, 0, 0)), output_height=2, output_width=3)
    c.add("MaxPool", x, kernel_shape=[9, 9], pads=[4] * 4)
    return c, {"n": 9}, {"n": 9}


SPECIMENS = [
    maps,
    transposes,
    windows,
    rows,
    long_rows,
    products,
    quantised_products,
    few_rows,
    winograd,
    attention,
    attention_in_parts,
    scans,
    sorts,
    scatters,
    filters,
    loops,
    samples,
]


def dim_options(typical):
    return [f"--dim={name}=1:{size}:{4 * size + 1000}" for name, size in typical.items()]
