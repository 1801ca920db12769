"""Loops with small bodies, which run many iterations in one launch."""

import json

import numpy as np
import pytest
from cases import Cases, ints
from drivers import preload
from harness import clonx, run_model, save_model, save_tensor
from test_control_flow import changing, loop, runs
from test_weak_gpus import Subject

GO_ON = "again = Identity(go)"
AT = "shape = Constant<value_ints=[1, 1]>() at = Reshape(i, shape)"
on_both = pytest.mark.parametrize("plan", ["cpu", "gpu"])


def count_up(c, x, limit):
    nodes = f"""one = Constant<value_float=1.0>() v2 = Add(v, one)
                top = ReduceMax<keepdims=0>(v2) again = Less(top, {limit}) row = Neg(v2)"""
    loop(c, None, np.array(True), [x], "float[] v", "float[] v2, float[] row", nodes, 2)


def recur(c, trips, x):
    """v[i] = v[i - 1] / 2 + v[i]"""
    nodes = f"""{GO_ON} {AT} one = Constant<value_ints=[1]>() before = Sub(at, one)
                half = Constant<value_float=0.5>() last = GatherND(v, before) own = GatherND(v, at)
                part = Mul(last, half) row = Add(part, own) v2 = ScatterND(v, at, row)"""
    loop(c, trips, None, [x], "float[] v", "float[] v2", nodes, 1)


@on_both
def test_any_number_of_iterations(plan):
    """A launch does 1024."""
    c = Cases()
    counts = [2100, 1024, 1025, 0]
    trips = changing(c, *map(np.array, counts))
    x, y = c.input(70), c.input(70)
    nodes = f"{GO_ON} a2 = Neg(b) b2 = Identity(a) f = Cast<to=1>(i) row = Mul(f, a)"
    results = "float[70] a2, float[70] b2, float[70] row"
    loop(c, trips, None, [x, y], "float[] a, float[] b", results, nodes, 3)
    count_up(c, x, changing(c, *(np.array(n + 1.5, "f") for n in counts)))
    recur(c, trips, c.input(2100, 3))
    c.check(*runs(4), plan=plan)


@on_both
def test_the_host_takes_over_where_the_body_is_large(plan):
    c = Cases()
    count_up(c, c.input("n"), c.given(np.array(7, "f")))
    c.check({"n": 5}, {"n": 200_000}, plan=plan)


def test_a_condition_of_nan_ends_the_loop():
    c = Cases()
    count_up(c, c.input(3), c.given(np.array("nan", "f")))
    c.check()


def test_a_value_is_not_updated_in_place_while_it_is_needed():
    c = Cases()
    x, row = c.input(6, 3), c.input(1, 3)
    update = f"{GO_ON} {AT} v2 = ScatterND(v, at, {row})"
    nodes = f"{update} change = Sub(v2, v)"
    loop(c, np.array(6), None, [x], "float[] v", "float[] v2, float[] change", nodes, 2)
    nodes = f"{update} w2 = Neg(w)"
    loop(c, np.array(5), None, [x, x], "float[] v, float[] w", "float[] w2, float[] v2", nodes, 2)
    c.add("Neg", x)
    c.check()


@on_both
def test_a_bad_index_late_in_the_loop_fails_the_run(plan):
    c = Cases()
    recur(c, c.given(np.array(10**15)), c.input(1500, 3))
    with pytest.raises(AssertionError, match="(Gather|Scatter)ND.*out of range"):
        run_model(c.model(), c.inputs(), plan)


def test_thousands_of_iterations_take_few_launches(tmp_path):
    c = Cases()
    recur(c, np.array(3000), c.input(3000, 64))
    count_up(c, c.input(64), c.given(np.array(3000, "f")))
    files = [f"{k}={save_tensor(tmp_path / f'{k}.pb', v)}" for k, v in c.inputs().items()]
    options = "--runs", 1, "--warmup", 0, "--json"
    report = clonx("bench", save_model(c.model(), tmp_path), *files, *options).stdout
    assert json.loads(report)["launches"] < 15


@on_both
def test_recurrent_layers_in_whole_vectors(plan):
    c = Cases()
    x = c.input("t", 2, 3)
    lengths = c.made(np.int32, (2,), lambda t: ints(t, t // 2))
    for op, gates in ("LSTM", 4), ("GRU", 3):
        weights = c.weight(2, gates * 16, 3), c.weight(2, gates * 16, 16, low=-0.2, high=0.2)
        c.add(op, x, *weights, None, lengths, hidden_size=16, direction="bidirectional", outputs=2)
    c.check({"t": 1100}, {"t": 1}, plan=plan)


def test_a_weak_gpu_runs_the_loop_in_a_smaller_group(tmp_path):
    c = Cases()
    loop(
        c, np.array(20), None, [c.input(300)], "float[] v", "float[] v2", f"{GO_ON} v2 = Sin(v)", 1
    )
    subject = Subject(tmp_path, preload("weak_gpu", tmp_path), c, {})
    outcome = subject.run(DEVICE_NAME="Adreno", GROUP_LIMIT=64)
    assert "using plan" not in outcome.notices
    assert [launch.group for launch in outcome.launches if "loop" in launch.kernel] == [32]
