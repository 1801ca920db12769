"""The steps that random graphs are made of. Each takes a float tensor and returns more."""

import math

import numpy as np
from graph_maker.builder import ints
from graph_maker.graph import fixed, is_fixed, require
from onnx import TensorProto

UNARY = "Relu Relu Neg Abs Sigmoid Tanh Erf Sin Softplus HardSigmoid HardSwish Identity"


def is_filled(x, axes):
    """A mean or a maximum of nothing has no agreed value."""
    return all(min(x.dims[axis]) > 0 for axis in axes)


def unary(b, x):
    return b.node(b.choice(*UNARY.split()), x)


def guarded_unary(b, x):
    op = b.choice("Sqrt", "Log", "Exp", "Clip", "Pow")
    if op == "Clip":
        return b.node(op, x, b.choice(None, -0.5, 0.0), b.choice(None, 1.0))
    if op == "Pow":
        return b.node(op, x, b.choice(2.0, 3.0))
    return b.node(op, x if op == "Exp" else b.node("Add", b.node("Abs", x), 0.5))


def binary(b, x):
    operands = [x, b.operand(b.broadcast_dims(x.dims))]
    b.random.shuffle(operands)
    op = b.choice("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Div")
    if op == "Div":
        operands[1] = b.node("Add", b.node("Abs", operands[1]), 1.0)
    return b.node(op, *operands)


def rejoin(b, x):
    """Combines two values of the graph, as a residual connection does."""
    return b.node(b.choice("Add", "Sub", "Mul", "Max"), x, b.choice(*b.pool))


def select(b, x):
    left, right = (b.operand(b.broadcast_dims(x.dims)) for _ in range(2))
    require(left.exact and right.exact)
    condition = b.node(b.choice("Less", "GreaterOrEqual", "Equal"), left, right)
    if b.chance(0.3):
        return b.node("Mul", x, b.node("Cast", condition, to=TensorProto.FLOAT))
    return b.node("Where", condition, x, b.operand(b.broadcast_dims(x.dims)))


def through_integers(b, x):
    require(x.exact)
    whole = b.node("Cast", b.node("Mul", x, 4.0), to=b.choice(TensorProto.INT32, TensorProto.INT64))
    result = b.node(b.choice("Add", "Mul", "Div", "Mod"), whole, whole.dtype.type(b.choice(3, -2)))
    return b.node("Cast", result, to=TensorProto.FLOAT)


def transpose(b, x):
    require(x.rank > 1)
    return b.node("Transpose", x, perm=b.random.sample(range(x.rank), x.rank))


def factors(b, size):
    divisor = b.choice(*(d for d in range(1, size + 1) if size % d == 0))
    return [divisor, size // divisor]


def reshape(b, x):
    """Regroups the fixed sizes, and may move or merge the others."""
    dims = [[dim[0]] if is_fixed(dim) else axis for axis, dim in enumerate(x.dims)]
    first = b.axis(x) % x.rank
    group = dims[first : first + b.between(1, 3)]
    if all(isinstance(dim, list) and dim[0] > 0 for dim in group):
        total = math.prod(dim[0] for dim in group)
        regrouped = [[size] for size in b.choice([total], factors(b, total), factors(b, total))]
    else:
        regrouped = b.choice([[-1]], group[::-1])
    dims[first : first + len(group)] = regrouped
    if [-1] in dims:
        require(is_filled(x, range(x.rank)))
    elif is_filled(x, range(x.rank)) and b.chance(0.3):
        dims[b.random.randrange(len(dims))] = [-1]
    return b.node("Reshape", x, b.sizes(x, dims), allowzero=int([-1] not in dims))


def change_rank(b, x):
    ones = [axis for axis, dim in enumerate(x.dims) if dim == fixed(1)]
    if ones and b.chance(0.6):
        return b.node("Squeeze", x, ints([b.choice(*ones)]))
    if b.chance(0.5):
        return b.node("Flatten", x, axis=b.between(0, x.rank))
    return b.node("Unsqueeze", x, ints([b.between(-x.rank - 1, x.rank)]))


def slice_(b, x):
    axes = b.some_axes(x)[:2]
    steps = [b.choice(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [b.choice(0, 1, 2, -3) if step > 0 else b.choice(-1, -2, 4) for step in steps]
    ends = [b.choice(2**62, 2**62, -1, 5) if step > 0 else b.choice(-(2**62), 0) for step in steps]
    require(is_filled(x, [axis for axis, step in zip(axes, steps, strict=True) if step < 0]))
    result = b.node("Slice", x, *map(ints, (starts, ends, axes, steps)))
    require(b.allows_zero or result.runs[0].size > 0)
    return result


def concat(b, x):
    axis = b.axis(x)
    parts = [x]
    for _ in range(b.between(1, 3)):
        dims = x.dims
        dims[axis] = b.choice(dims[axis], b.dim())
        part = b.operand(dims)
        parts.append(unary(b, part) if b.chance(0.3) else part)
    b.random.shuffle(parts)
    return b.node("Concat", *parts, axis=axis)


def split(b, x):
    axis = b.axis(x)
    require(is_fixed(x.dims[axis]) and x.dims[axis][0] > 1)
    size = x.dims[axis][0]
    first = b.choice(size // 2, b.between(1, size - 1))
    return b.node("Split", x, ints([first, size - first]), axis=axis, outputs=2)


def pad(b, x):
    axes = b.some_axes(x)[:2]
    mode = b.choice("constant", "constant", "edge", "reflect")
    require(mode == "constant" or all(min(x.dims[axis]) > 2 for axis in axes))
    require(is_filled(x, range(x.rank)))
    pads = ints([b.between(0, 2) for _ in axes * 2])
    return b.node("Pad", x, pads, b.choice(None, 1.5), ints(axes), mode=mode)


def repeat(b, x):
    if b.chance(0.4):
        require(x.rank > 0)
        return b.node("Tile", x, ints([b.choice(1, 1, 2, 3) for _ in x.dims]))
    dims = [
        [b.between(1, 5)] if dim == fixed(1) else b.choice(axis, [1])
        for axis, dim in enumerate(x.dims)
    ]
    return b.node("Expand", x, b.sizes(x, [[b.between(1, 3)]] * b.choice(0, 1) + dims))


def gather(b, x):
    axis = b.axis(x)
    limit = min(x.dims[axis])
    require(limit > 0)
    dims = [b.dim() for _ in range(b.between(0, 2))]
    return b.node("Gather", x, b.integers(-limit, limit, dims), axis=axis)


def reduce(b, x):
    axes = b.some_axes(x)[: b.choice(1, 1, 2, 5)]
    kind = b.choice(
        "Sum", "Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"
    )
    require(kind == "Sum" or is_filled(x, axes))
    # On an empty tensor, ONNX Runtime ignores negative axes.
    axes = axes if is_filled(x, range(x.rank)) else [axis % x.rank for axis in axes]
    keeps = b.chance(0.6)
    result = b.node(f"Reduce{kind}", x, ints(axes), keepdims=int(keeps))
    return (
        [result, b.node(b.choice("Sub", "Mul"), x, result)] if keeps and b.chance(0.5) else result
    )


def position_of_extreme(b, x):
    axis = b.axis(x)
    require(x.exact and is_filled(x, range(x.rank)))
    options = {"keepdims": b.choice(0, 1), "select_last_index": b.choice(0, 1)}
    position = b.node(b.choice("ArgMax", "ArgMin"), x, axis=axis, **options)
    return b.node("Cast", position, to=TensorProto.FLOAT)


def softmax(b, x):
    return b.node(b.choice("Softmax", "Softmax", "LogSoftmax"), x, axis=b.choice(-1, b.axis(x)))


def normalise(b, x):
    """A large epsilon keeps a nearly constant row from magnifying its rounding errors."""
    op = b.choice("LayerNormalization", "BatchNormalization", "InstanceNormalization")
    if op == "LayerNormalization":
        axis = b.choice(-1, b.axis(x))
        require(is_filled(x, range(axis % x.rank, x.rank)))
        return b.node(op, x, *(b.operand(x.dims[axis:]) for _ in range(2)), axis=axis, epsilon=0.1)
    require(x.rank > 2 and is_filled(x, range(1, x.rank)))
    return channel_norm(b, x, op)


def channel_norm(b, x, op):
    operands = [b.operand(x.dims[1:2]) for _ in range(2)]
    if op == "BatchNormalization":
        operands += [b.operand(x.dims[1:2]), b.node("Abs", b.operand(x.dims[1:2]))]
    return b.node(op, x, *operands, epsilon=0.25)


def matmul(b, x):
    require(x.rank > 0)
    batch = b.choice([], b.broadcast_dims(x.dims[:-2]))
    if b.chance(0.25):
        depth = x.dims[-min(x.rank, 2)]
        dims = b.choice([depth], *[[*batch, b.dim(), depth]] * 5)
        return b.node("MatMul", b.operand(dims, max(depth)), x)
    depth = x.dims[-1]
    if x.rank > 1 and b.chance(0.2):
        keys = b.operand([*x.dims[:-2], b.choice(x.dims[-2], b.dim()), depth], max(depth))
        swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return b.node("MatMul", x, b.node("Transpose", keys, perm=swapped))
    dims = b.choice([depth], *[[*batch, depth, b.dim()]] * 7)
    return b.node("MatMul", x, b.operand(dims, max(depth)))


def siblings(b, x):
    """Products of x with several weights, as attention and gated layers have."""
    require(x.rank > 0 and is_fixed(x.dims[-1]) and x.dims[-1][0] > 0)
    depth, width = x.dims[-1][0], b.choice(2, 3, 8, 12, 16)
    results = []
    for _ in range(b.between(2, 3)):
        columns = width * b.choice(1, 1, 3)
        y = b.node("MatMul", x, b.values([depth, columns], depth))
        if b.chance(0.6):
            y = b.node("Add", y, b.values([columns], 1))
        if b.chance(0.4):
            y = b.node(b.choice("Mul", "Div", "Sub"), y, b.choice(0.5, -2.0))
        results.append(b.node(b.choice("Relu", "Sigmoid"), y) if b.chance(0.3) else y)
    if results[0].dims == results[1].dims and b.chance(0.5):
        columns = results[0].dims[-1][0]
        gated = b.node("Mul", *results[:2])
        results[:2] = [b.node("MatMul", gated, b.values([columns, width], columns))]
    return b.node("Concat", *results, axis=-1)


def gemm(b, x):
    require(x.rank == 2 and is_filled(x, [0, 1]))
    flip_a, flip_b = b.choice(0, 0, 1), b.choice(0, 1)
    rows, depth = x.dims[::-1] if flip_a else x.dims
    columns = b.dim()
    weight = b.operand([columns, depth] if flip_b else [depth, columns], max(depth))
    bias = b.operand(b.choice([columns], [rows, fixed(1)], [rows, columns], []))
    scales = {"alpha": b.choice(1.0, 0.5), "beta": b.choice(1.0, -2.0)}
    return b.node("Gemm", x, weight, b.choice(bias, None), transA=flip_a, transB=flip_b, **scales)


def window(b, x, dilates):
    """Attributes of a window that fits in every run."""
    require(x.rank > 2 and is_filled(x, range(1, x.rank)))
    sizes, dilations, before, after = [], [], [], []
    for dim in x.dims[2:]:
        sizes.append(b.choice(1, 2, 3, 3, 5) if x.rank < 5 else b.between(1, 2))
        dilations.append(b.choice(1, 1, 2) if dilates else 1)
        before.append(b.choice(0, sizes[-1] // 2))
        after.append(b.choice(before[-1], sizes[-1] // 2))
        require((sizes[-1] - 1) * dilations[-1] < min(dim) + before[-1] + after[-1])
    strides = [b.choice(1, 1, 2, 3) for _ in sizes]
    attributes = {"kernel_shape": sizes, "strides": strides, "pads": before + after}
    return attributes | ({"dilations": dilations} if dilates else {})


def convolve(b, x):
    attributes = window(b, x, dilates=True)
    require(is_fixed(x.dims[1]))
    channels = x.dims[1][0]
    groups = b.choice(1, 1, channels, factors(b, channels)[0])
    made = b.choice(1, 1, 2, 3) if groups > 2 else b.choice(1, 3, 4, 8, 16, 17, 32)
    op = b.choice("Conv", "Conv", "Conv", "ConvTranspose")
    sizes = [groups * made, channels // groups] if op == "Conv" else [channels, made]
    taps = attributes["kernel_shape"]
    weight = b.operand([fixed(n) for n in sizes + taps], channels // groups * math.prod(taps))
    bias = b.choice(None, b.operand([fixed(groups * made)]))
    result = b.node(op, x, weight, bias, group=groups, **attributes)
    return channel_norm(b, result, "BatchNormalization") if b.chance(0.25) else result


def pool(b, x):
    attributes = window(b, x, dilates=False)
    op = b.choice("MaxPool", "AveragePool", "GlobalAveragePool")
    if op == "AveragePool":
        attributes["count_include_pad"] = b.choice(0, 1)
    return b.node(op, x, **({} if op == "GlobalAveragePool" else attributes))


def upsample(b, x):
    require(x.rank == 4 and is_filled(x, range(4)))
    scales = np.array([1, 1, b.choice(1, 2), 2], np.float32)
    return b.node("Resize", x, None, scales, mode=b.choice("nearest", "linear"))


def running_sum(b, x):
    options = {"exclusive": b.choice(0, 1), "reverse": b.choice(0, 1)}
    axis = b.axis(x)
    require(x.exact or max(x.dims[axis]) < 100)
    return b.node("CumSum", x, np.int64(axis), **options)


def top_k(b, x):
    axis = b.axis(x)
    require(is_filled(x, range(x.rank)))
    k = b.integers(1, min(x.dims[axis]) + 1, [fixed(1)])
    values, places = b.node("TopK", x, k, axis=axis, largest=b.choice(0, 1), outputs=2)
    return [values, b.node("Cast", places, to=TensorProto.FLOAT)] if x.exact else values


def scatter(b, x):
    """Positions may repeat, so it combines."""
    axis = b.axis(x)
    require(is_filled(x, range(x.rank)))
    dims, limit = x.dims, min(x.dims[axis])
    dims[axis] = b.choice(dims[axis], b.dim())
    updates = b.operand(dims)
    places = b.integers(-limit, limit, dims)
    reduction = b.choice("add", "max", "min")
    return b.node("ScatterElements", x, places, updates, axis=axis, reduction=reduction)


def keep_some(b, x):
    """The result's size depends on the data."""
    axis = b.axis(x)
    scores = b.operand([x.dims[axis]])
    require(scores.exact and is_filled(x, range(x.rank)))
    kept = b.node("Greater", scores, 0.0)
    if b.chance(0.5):
        return b.node("Compress", x, kept, axis=axis)
    return b.node("Gather", x, b.node("Squeeze", b.node("NonZero", kept), ints([0])), axis=axis)


# How often each is tried. Those that fit few operands are tried more often.
STEPS = {
    unary: 6,
    guarded_unary: 2,
    binary: 8,
    rejoin: 6,
    select: 2,
    through_integers: 1,
    transpose: 5,
    reshape: 6,
    change_rank: 2,
    slice_: 4,
    concat: 3,
    split: 2,
    pad: 2,
    repeat: 2,
    gather: 2,
    reduce: 7,
    position_of_extreme: 1,
    softmax: 2,
    normalise: 3,
    matmul: 8,
    siblings: 4,
    gemm: 4,
    convolve: 14,
    pool: 5,
    upsample: 2,
    running_sum: 2,
    top_k: 2,
    scatter: 2,
    keep_some: 2,
}
