"""Long loops are right on llvmpipe, which allows a work-item 65,535 iterations, or refused."""

import numpy as np
import pytest
from cases import Cases, floats, ints
from drivers import use_driver
from harness import assert_close, run_model, run_onnxruntime

LONG = 300_007


def reductions(c, n):
    x = c.input(2, n, low=0)
    c.add("ReduceSum", x, ints(1))
    c.add("ArgMax", x, axis=1)
    c.add("Softmax", x)


def total(c, n):
    c.add("ReduceSum", c.input(n, low=0))


def columns(c, n):
    c.add("ReduceMax", c.input(n, 3), ints(0))


def products(c, n):
    c.add("MatMul", c.input(5, n, low=0), c.input(n, 3, low=0))


def weights(c, n):
    c.add("MatMul", c.input(1 if n == LONG else "m", LONG, low=0), c.weight(LONG, 2, low=0))


def attention(c, n):
    scores = c.step("MatMul", c.input(9, 4), c.input(4, n))
    c.add("MatMul", c.step("Softmax", scores), c.input(n, 4, low=0))


def scans(c, n):
    c.add("CumSum", c.input(n, dtype=np.int32, low=-9, high=9), np.array(0))


def sorts(c, n):
    c.add("TopK", c.input(n), ints(3), outputs=2)


def scatters(c, n):
    places = c.input(n, dtype=np.int64, low=0, high=50)
    updates = c.input(n, dtype=np.int32, high=9)
    c.add("ScatterElements", c.input(50, dtype=np.int32), places, updates, reduction="add")


FORMS = [reductions, total, columns, products, weights, attention, scans, sorts, scatters]


def check(form, n, plan=None):
    c = Cases()
    form(c, n)
    model = c.model()
    for size in [LONG] if n == LONG else [LONG, 5]:
        inputs = c.inputs(n=size, m=2)
        expected = run_onnxruntime(model, inputs)
        assert_close(run_model(model, inputs, plan), expected, rtol=2e-4, atol=0)


@pytest.mark.parametrize("form", [reductions, products, attention])
def test_the_portable_plan_splits_by_the_size_of_the_run(form):
    check(form, "n", "portable")


def test_a_long_sum_is_right_on_llvmpipe(monkeypatch):
    use_driver("rusticl", monkeypatch)
    check(total, "n")


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["rusticl", "clover"])
@pytest.mark.parametrize("n", [LONG, "n"])
@pytest.mark.parametrize("form", FORMS)
def test_every_long_loop_is_right_on_llvmpipe(form, n, driver, monkeypatch):
    use_driver(driver, monkeypatch)
    check(form, n)


@pytest.mark.parametrize("driver", ["rusticl", "clover"])
def test_a_loop_that_was_cut_short_fails_the_run(driver, monkeypatch):
    use_driver(driver, monkeypatch)
    c = Cases()
    total(c, "n")
    with pytest.raises(AssertionError, match="ReduceSum.*65,535 loop iterations.*pocl-opencl-icd"):
        run_model(c.model(), c.inputs(n=LONG), "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["rusticl", "clover"])
def test_suppression_of_many_boxes_is_refused(driver, monkeypatch):
    use_driver(driver, monkeypatch)
    c = Cases()
    boxes, scores = c.input(1, 2000, 4, low=0, high=9), c.input(1, 1, 2000)
    c.add("NonMaxSuppression", boxes, scores, ints(2000), floats(0.9))
    c.assert_refused("NonMaxSuppression.*65,535 loop iterations")
