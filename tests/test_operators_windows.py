"""Large pools, long filters and long rows, which are computed otherwise than small ones."""

import numpy as np
import pytest
from cases import Cases, ints
from harness import PLANS, run_model


@pytest.mark.parametrize("plan", PLANS)
def test_large_pools(plan):
    c = Cases(19)
    x = c.input(2, 16, "h", "w")
    padded = {"kernel_shape": [9, 11], "pads": [4, 5, 3, 2]}
    c.add("MaxPool", x, **padded)
    c.add("AveragePool", x, strides=[2, 1], ceil_mode=1, **padded)
    c.add("LpPool", c.input(1, 3, 12, 13), kernel_shape=[8, 8])
    c.add("MaxPool", c.input(1, 2, 20, 9, dtype=np.int8, low=-99, high=99), **padded)
    c.add("AveragePool", c.input(1, 8, 9, 8, 7), kernel_shape=[5] * 3, pads=[2] * 6)
    c.check({"h": 14, "w": 17}, {"h": 2, "w": 4}, plan=plan)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    c = Cases()
    image = np.zeros((1, 8, 20, 20), np.float32)
    image[0, 3, 2, 15] = np.nan
    c.add_each("MaxPool AveragePool", c.given(image), kernel_shape=[9, 9], pads=[4] * 4)
    image = image.copy()
    image[0, 3, :7, 11:] = np.nan
    np.testing.assert_array_equal(run_model(c.model(), c.inputs()), [image, image])


def test_long_filters():
    c = Cases()
    c.add("Conv", c.input(1, 1, "n"), c.weight(1, 1, 75), pads=[37, 20])
    c.add("Conv", c.input(2, 16, "n"), c.weight(16, 1, 31), group=16, pads=[15, 15])
    c.add("Conv", c.input(1, 3, 9, 14), c.weight(3, 1, 7, 7), group=3, pads=[3] * 4)
    c.check({"n": 200}, {"n": 18}, atol=1e-4)


def test_long_rows_with_extremes_anywhere():
    c = Cases()
    x = np.random.default_rng(0).normal(size=(70, 1100)).astype(np.float32)
    x[np.arange(70), 1099 - np.arange(70)] = 9
    c.add("Softmax", c.given(x))
    c.add("ReduceMax", c.given(x), ints(1))
    c.check()
