"""Operators that read an image at coordinates from data, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases

SIZES = {"h": 7, "w": 9, "r": 12}, {"h": 1, "w": 20, "r": 1}


def boxes(c):
    """Some reach outside the image."""

    def make(r, **_):
        corners = c.random.uniform(-3, 9, (r, 2))
        return np.hstack([corners, corners + c.random.uniform(0, 14, (r, 2))])

    return c.made(np.float32, ("r", 4), make)


@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset):
    c = Cases(opset)
    operands = c.input(2, 3, "h", "w"), boxes(c), c.input("r", dtype=np.int64, low=0)
    grid = {"output_height": 2, "output_width": 3}
    c.add("RoiAlign", *operands, sampling_ratio=2, spatial_scale=0.5, **grid)
    c.add("RoiAlign", *operands, sampling_ratio=3, mode="max", **grid)
    c.add("RoiAlign", *operands, **grid)
    c.add("RoiAlign", *operands, mode="max", spatial_scale=1.5, **grid)
    c.check(*SIZES, {"h": 3, "w": 3, "r": 0})


@pytest.mark.parametrize("plan", ["cpu", "gpu"])
def test_channels_share_their_coordinates(plan):
    c = Cases(16)
    x = c.input(2, 16, "h", "w")
    # One box is far larger than the others, and two are empty.
    odd = np.array([[-40, -40, 90, 70], [3, 3, 3, 3], [5, 4, 2, 1]], np.float32)
    regions = c.step("Concat", boxes(c), odd, axis=0)
    images = c.made(np.int64, ("all",), lambda r, **_: np.arange(r + 3) % 2)
    c.add("RoiAlign", x, regions, images, output_height=2, output_width=3)
    c.add("RoiAlign", x, regions, images, sampling_ratio=2, mode="max", output_width=2)
    listed = c.step("Concat", c.step("Floor", c.input("r", 1, low=0)), boxes(c), axis=1)
    c.add("MaxRoiPool", x, listed, pooled_shape=[2, 3])
    c.add("GridSample", x, c.input(2, "r", 5, 2, low=-1.5, high=1.5))
    c.check(SIZES[0], {"h": 3, "w": 3, "r": 0}, plan=plan, atol=3e-5)


def test_max_roi_pool():
    c = Cases(16)
    images = c.step("Floor", c.input("r", 1, low=0))
    regions = c.step("Concat", images, boxes(c), axis=1)
    x = c.input(2, 3, "h", "w")
    c.add("MaxRoiPool", x, regions, pooled_shape=[2, 3])
    c.add("MaxRoiPool", x, regions, pooled_shape=[5, 1], spatial_scale=0.6)
    c.check(*SIZES)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(padding):
    c = Cases(20)
    x, grid = c.input(2, 3, "h", "w"), c.input(2, "r", 5, 2, low=-3, high=3)
    for mode, aligned in (("linear", 0), ("nearest", 1), ("cubic", 1), ("cubic", 0)):
        c.add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned)
    c.add("GridSample", c.input(1, 2, 3, "h", "w"), c.input(1, 2, 2, "r", 3), padding_mode=padding)
    c.check(SIZES[0], {"h": 2, "w": 20, "r": 1}, atol=3e-5)


def test_affine_grid_and_deformable_convolution():
    c = Cases(20)
    x = c.input(2, 4, "h", "w")
    c.add("AffineGrid", c.input(2, 2, 3), c.step("Shape", x))
    volume = c.step("Shape", c.input(1, 1, 3, "h", "w"))
    c.add("AffineGrid", c.input(1, 3, 4), volume, align_corners=1)
    field = c.input(2, 24, "h", "w"), c.weight(6), c.input(2, 12, "h", "w")
    geometry = {"pads": [1, 1, 1, 1], "dilations": [1, 2], "group": 2, "offset_group": 2}
    c.add("DeformConv", x, c.weight(6, 2, 3, 2), *field, **geometry)
    c.check(SIZES[0], {"h": 2, "w": 3})
