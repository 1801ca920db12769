"""Where ONNX is silent or says otherwise, results are those of the exporters and ONNX Runtime."""

import itertools

import numpy as np
from cases import INT64_MAX, Cases, floats, ints
from harness import run_model
from onnx import TensorProto

GRIDS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def counting(c: Cases, *shape: int | str) -> str:
    def make(**sizes: int) -> np.ndarray:
        dims = [sizes[d] if isinstance(d, str) else d for d in shape]
        return np.arange(np.prod(dims)).reshape(dims)

    return str(c.made(np.float32, shape, make))


def test_nearest_elements_are_picked_in_floats() -> None:
    c = Cases(19)
    x = counting(c, "n")
    size = c.step("Shape", c.input("m"))
    for grid, rounding in itertools.product(GRIDS, ROUNDINGS):
        modes = {"coordinate_transformation_mode": grid, "nearest_mode": rounding}
        c.add("Resize", x, None, None, size, **modes)
    c.add("Resize", counting(c, 720), None, None, ints(224), nearest_mode="floor")
    c.add("Resize", x, None, floats(0.6), coordinate_transformation_mode="asymmetric")
    c.check(*({"n": n, "m": m} for n, m in ((720, 224), (14, 39), (7, 38), (46, 28))))


def test_scales_that_give_no_whole_size() -> None:
    """At 1.1 and a size of 5 nothing changes size, so nothing moves."""
    c = Cases(19)
    x = c.input(1, 2, "h", 5)
    for mode in ("nearest", "linear", "cubic"):
        corners = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        c.add("Resize", x, None, floats(1, 1, 0.5, 1.5), **corners)
        c.add("Resize", x, None, floats(1, 1, 1.1, 1.1), mode=mode)
    c.add("Resize", x, None, floats(1, 1, 0.5, 1.1), mode="linear", antialias=1)
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    c.add("Resize", x, floats(0, 0, 0.1, 0.2, 1, 1, 0.7, 0.9), floats(1, 1, 2, 1.5), **crop)
    c.check({"h": 5}, {"h": 13})


def test_interpolated_integers_are_truncated_but_even_areas_stay() -> None:
    """Doubling makes the weights short fractions, so that the sums are exact."""
    c = Cases(19)
    for dtype, low, high in ((np.uint8, 0, 256), (np.int8, -128, 128), (np.int32, -1e4, 1e4)):
        x = c.input(1, 2, 4, 5, dtype=dtype, low=low, high=high)
        c.add("Resize", x, None, floats(1, 1, 2, 2), mode="linear")
    c.check()
    c = Cases(19)
    levels = np.arange(256, dtype=np.uint8).reshape(1, 256, 1, 1)
    even = c.given(np.tile(levels, (1, 1, 3, 5)))
    c.add("Resize", even, None, None, ints(1, 256, 11, 13), mode="linear")
    assert (run_model(c.model(), c.inputs())[0] == levels).all()


def test_infinities_spread_through_interpolation_alike() -> None:
    c = Cases(20)
    picture = c.weight(25, 1, 5, 5)
    picture.reshape(25, 25)[np.diag_indices(25)] = np.inf
    x = c.given(picture)
    for grid in ("half_pixel", "align_corners", "asymmetric"):
        modes = {"mode": "linear", "coordinate_transformation_mode": grid}
        c.add("Resize", x, None, None, ints(25, 1, 9, 10), **modes)
    for padding in ("zeros", "border", "reflection"):
        c.add("GridSample", x, c.input(25, 3, 4, 2, low=-1.5, high=1.5), padding_mode=padding)
    boxes = c.given(np.tile(floats(-3, 0.5, 5.2, 4.5), (25, 1)))
    # For a sample outside the picture, ONNX Runtime multiplies the first pixel by 0.
    images = np.arange(25).clip(1)
    c.add("RoiAlign", x, boxes, images, output_height=3, output_width=4, sampling_ratio=2)
    c.check()


def test_a_pool_may_be_larger_than_its_input() -> None:
    for opset in (11, 19):
        c = Cases(opset)
        x = c.input(1, 2, "h", 2)
        window = {"kernel_shape": [4, 3], "strides": [2, 2]}
        c.add("MaxPool", x, outputs=2, **window)
        c.add("MaxPool", x, ceil_mode=1, **window)
        c.add_each("AveragePool LpPool", x, **window)
        c.add("AveragePool", x, count_include_pad=1, **window)
        c.check({"h": 1}, {"h": 3}, {"h": 7})


def a_backward_slice_may_end_at_the_largest_integer(c: Cases) -> None:
    x = c.input("n")
    for end in (ints(INT64_MAX), ints(2**31 - 1), c.given(ints(INT64_MAX)), ints(100)):
        c.add("Slice", x, ints(-1), end, ints(0), ints(-2))


def unpooled_indices_count_through_the_output_shape(c: Cases) -> None:
    places = c.given(ints(5, 7, 13, 15).reshape(1, 1, 2, 2))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    c.add("MaxUnpool", c.input(1, 1, 2, 2), places, ints(1, 1, 5, 5), **window)


def casts_to_narrow_or_unsigned_integers_keep_the_low_bits(c: Cases) -> None:
    x = c.given(floats(-1, -1.7, 0.9, 255.9, 256, 300, -200, 70000))
    for name in ("UINT8", "INT8", "UINT16", "INT16", "UINT32", "UINT64"):
        c.add("Cast", x, to=getattr(TensorProto, name))


def batch_normalisation_of_a_vector(c: Cases) -> None:
    c.add("BatchNormalization", c.input(6), c.weight(1), c.weight(1), c.weight(1), floats(2))


def untidy_attributes(c: Cases) -> None:
    x = c.input(2, 3, 4)
    c.add("ReduceSum", x, ints(2, 1, -1))
    c.add("MeanVarianceNormalization", x)
    c.add("LayerNormalization", x, c.weight(4), c.weight(4), epsion=0.5, stash_type=0)
    c.add("LayerNormalization", c.input(3, 4, dtype=np.float16), c.weight(4))


def test_small_differences() -> None:
    c = Cases(16)
    a_backward_slice_may_end_at_the_largest_integer(c)
    unpooled_indices_count_through_the_output_shape(c)
    casts_to_narrow_or_unsigned_integers_keep_the_low_bits(c)
    batch_normalisation_of_a_vector(c)
    untidy_attributes(c)
    c.check({"n": 5}, {"n": 0})


def test_concat_passes_over_an_operand_that_adds_nothing() -> None:
    c = Cases()
    x = c.input("n", 3, 4)
    c.add("Concat", c.weight(0), x, c.weight(1, 0, 5), x, axis=1)
    c.check({"n": 2}, oracle=lambda model, inputs: [np.concatenate([inputs[x]] * 2, 1)])
