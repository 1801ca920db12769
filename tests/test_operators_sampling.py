"""Operators that read an image at coordinates from data, against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases

SIZES = {"h": 7, "w": 9, "r": 12}, {"h": 1, "w": 20, "r": 1}


def boxes(c, low=-3):
    """Some reach outside the image."""

    def make(r, **_):
        corners = c.random.uniform(low, 9, (r, 2))
        return np.hstack([corners, corners + c.random.uniform(0, 14, (r, 2))])

    return c.made(np.float32, ("r", 4), make)


@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset):
    c = Cases(opset)
    operands = c.input(2, 3, "h", "w"), boxes(c), c.input("r", dtype=np.int64, low=0)
    grid = {"output_height": 2, "output_width": 3}
    c.add("RoiAlign", *operands, sampling_ratio=2, spatial_scale=0.5, **grid)
    c.add("RoiAlign", *operands, sampling_ratio=3, mode="max", **grid)
    c.check(*SIZES, {"h": 3, "w": 3, "r": 0})
