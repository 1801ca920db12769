"""Steps whose ranks, sizes or range a compiler cannot know. Each takes a float tensor."""

import numpy as np
from graph_maker.builder import ints
from graph_maker.graph import RUNS, fixed, require
from graph_maker.steps import is_filled, unary
from onnx import TensorProto

HALF_BITS = 11


def settle(b, loose, x):
    """Uses a tensor whose rank differs between runs, and returns one whose rank does not."""
    b.graph.has_loose_ranks = True
    if b.chance(0.5):
        loose = unary(b, loose)
    if b.chance(0.5):
        b.results.append(loose)
    way = b.choice("flat", "sum", "add", "shape")
    if way == "flat":
        return b.node("Reshape", loose, ints([-1]))
    if way == "sum":
        return b.node("ReduceSum", loose, keepdims=0)
    if way == "add":
        return b.node("Add", x, loose)
    return b.node("Cast", b.node("Shape", loose), to=TensorProto.FLOAT)


def squeeze_all(b, x):
    require(x.rank > 0)
    return settle(b, b.node("Squeeze", x), x)


def squeeze_hits(b, x):
    """PyTorch's x[x.nonzero().squeeze()], which is a scalar if there is one hit."""
    axis = b.axis(x)
    scores = b.operand([x.dims[axis]])
    require(scores.exact and is_filled(x, range(x.rank)))
    hits = b.node("NonZero", b.node("Greater", scores, b.choice(0.0, 1.0)))
    return settle(b, b.node("Gather", x, b.node("Squeeze", hits), axis=axis), x)


def crop_by_data(b, x):
    """The crop meets a tensor of its own size, or of size 1, or stretches to one."""
    axis = b.axis(x)
    require(x.dims[axis] != fixed(0))
    first, length = b.integers(0, 2, [fixed(1)]), b.integers(0, 4, [fixed(1)])
    crop = b.node("Slice", x, first, b.node("Add", first, length), ints([axis]))
    dims = crop.dims
    dims[axis] = tuple(
        b.choice(1, 3) if size == 1 else b.choice(size, size, 1) for size in dims[axis]
    )
    return b.node(b.choice("Add", "Mul"), crop, b.operand(dims))


def reshape_by_sizes(b, x):
    """The target comes from another tensor's shape or from data, and 0 copies."""
    require(x.rank > 1)
    dims = [tuple(size * b.choice(0, 1, 1) for size in dim) for dim in x.dims]
    if b.chance(0.5):
        return b.node("Reshape", x, b.node("Shape", b.operand(dims)))
    targets = [ints([dim[run] for dim in dims]) for run in range(RUNS)]
    return b.node("Reshape", x, b.add_tensor(targets))


def concat_with_nothing(b, x):
    """In the runs where the other operand is empty, its other sizes do not fit."""
    axis = b.axis(x)
    require(x.rank > 1 and is_filled(x, range(x.rank)))
    is_empty = [b.chance(0.5) for _ in range(RUNS)]
    dims = [
        tuple(
            b.choice(0, 1, size) if empty else size
            for size, empty in zip(dim, is_empty, strict=True)
        )
        for dim in x.dims
    ]
    dims[axis] = tuple(0 if empty else b.between(1, 3) for empty in is_empty)
    parts = [x, b.input(dims)]
    b.random.shuffle(parts)
    return b.node("Concat", *parts, axis=axis)


def rejoin_sequence(b, x):
    """The number of parts follows the sizes, and the last may be smaller."""
    axis = b.axis(x)
    require(is_filled(x, range(x.rank)))
    with b.chain() as chain:
        parts = chain("SplitToSequence", x, np.int64(b.between(1, 4)), axis=axis)
        if b.chance(0.5):
            parts = chain("SequenceInsert", parts, unary(b, x), np.int64(b.choice(0, 1, -1)))
        if b.chance(0.3):
            parts = chain("SequenceErase", parts, np.int64(b.choice(0, -1)))
        if b.chance(0.3):
            chain("SequenceAt", parts, np.int64(b.choice(0, -1)))
        else:
            chain("ConcatFromSequence", parts, axis=axis)
    return chain.result


def fits_half_mantissa(array):
    return (np.frexp(array)[0] * 2**HALF_BITS % 1 == 0).all()


def large_halves(b, x):
    """Intermediates pass 65,504. None needs rounding, so any way to store them gives one result."""
    require(x.exact and x.rank > 0 and is_filled(x, range(x.rank)))
    axis = b.axis(x)
    squares = [np.square(run.astype(np.float64)) for run in x.runs]
    sums = b.chance(0.5)
    totals = [square.sum(axis) for square in squares] * sums
    require(all(map(fits_half_mantissa, squares + totals)))
    large = np.float16(b.choice(128, 256, 512))
    with b.chain() as chain:
        half = chain("Mul", chain("Cast", x, to=TensorProto.FLOAT16), large)
        square = chain("Mul", half, half) if b.chance(0.5) else chain("Pow", half, np.float16(2))
        if sums:
            square = chain("ReduceSum", square, ints([axis]), keepdims=b.choice(0, 1))
        chain("Cast", chain("Div", chain("Div", square, large), large), to=TensorProto.FLOAT)
    return chain.result


LOOSE_STEPS = {
    squeeze_all: 2,
    squeeze_hits: 1,
    crop_by_data: 3,
    reshape_by_sizes: 2,
    concat_with_nothing: 2,
    rejoin_sequence: 2,
    large_halves: 3,
}
