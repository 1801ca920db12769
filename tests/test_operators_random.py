"""Random operators. No other runtime draws our numbers, so the tests check their distributions."""

import copy
import math
import pickle

import clonx
import numpy as np
import pytest
from cases import Cases, floats
from harness import PLANS, compile_model, port, run_model, save_model
from harness import clonx as command
from onnx import TensorProto, helper

COUNT = 40000


def assert_distributed(samples, cumulative):
    """The Kolmogorov-Smirnov test, at a significance of 0.001."""
    ordered = np.sort(samples.ravel())
    steps = (np.arange(ordered.size) + 0.5) / ordered.size
    assert np.abs(np.vectorize(cumulative)(ordered) - steps).max() < 1.95 / math.sqrt(ordered.size)


def assert_share(events, probability):
    """Within four standard deviations."""
    deviation = math.sqrt(probability * (1 - probability) / events.size)
    assert abs(events.mean() - probability) <= 4 * deviation


def test_distributions():
    c = Cases(22)
    x = c.input("n", low=1, high=2)
    c.add("RandomUniformLike", x, low=-1.0, high=3.0, seed=1.0)
    c.add("RandomNormal", shape=[200, 200], mean=2.0, scale=0.5)
    c.add("RandomNormalLike", x)
    c.add("RandomNormalLike", x)
    c.add("Bernoulli", c.given(np.tile(floats(0, 0.3, 1), (COUNT, 1))), dtype=TensorProto.BOOL)
    logits = np.append(np.log(floats(2, 5, 3)), np.float32(-np.inf))
    c.add("Multinomial", c.given(logits[None]), sample_size=COUNT)
    c.add("Dropout", x, c.given(np.float32(0.25)), c.given(np.True_), outputs=2)
    c.add("Dropout", x, np.float32(0.25), c.given(np.False_))
    inputs = c.inputs(n=COUNT)
    uniform, normal, first, second, coins, classes, dropped, kept, same = run_model(
        c.model(), inputs, compile_args=["--seed", 0]
    )

    assert_distributed(uniform, lambda u: (u + 1) / 4)
    assert_distributed(normal, lambda z: (1 + math.erf((z - 2) * math.sqrt(2))) / 2)
    for a, b in ((first, second), (first[1:], first[:-1])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / math.sqrt(COUNT)
    for column, probability in enumerate((0, 0.3, 1)):
        assert_share(coins[:, column], probability)
    for index, probability in enumerate((0.2, 0.5, 0.3, 0)):
        assert_share(classes == index, probability)
    assert_share(kept, 0.75)
    np.testing.assert_allclose(dropped, inputs[x] * kept / 0.75, rtol=1e-6)
    np.testing.assert_array_equal(same, inputs[x])


def test_every_plan_draws_the_published_threefry_numbers():
    c = Cases()
    c.add("RandomUniformLike", c.input("n"), seed=0.0)
    draws = [run_model(c.model(), c.inputs(n=37), plan)[0] for plan in PLANS]
    # Random123's known answer for a key and a counter of zero starts with 0x6b200159.
    assert draws[0][0] == 0x6B2001 / 2**24
    for other in draws[1:]:
        np.testing.assert_array_equal(other, draws[0])


def test_each_iteration_of_a_loop_draws_afresh():
    nodes = [
        helper.make_node("RandomUniform", [], ["noise"], shape=[50], seed=3.0),
        helper.make_node("Identity", ["go"], ["again"]),
    ]
    inputs = [port("i", np.int64, []), port("go", bool, [])]
    body = helper.make_graph(nodes, "body", inputs, [port("again", bool, []), port("noise")])
    c = Cases()
    c.add("Loop", c.given(np.int64(40)), np.True_, body=body)
    c.add("Loop", np.int64(2), np.True_, body=body)
    long, short = run_model(c.model(), c.inputs(), compile_args=["--seed", 0])
    assert_distributed(long, lambda u: u)
    assert len(np.unique(long, axis=0)) == 40
    assert len(np.unique(short, axis=0)) == 2


def draws_of_every_kind():
    """The last output has a seed of its own. No input varies, so all could be folded."""
    c = Cases(22)
    ones = np.ones(64, np.float32)
    c.add("RandomNormal", shape=[64])
    c.add("RandomNormal", shape=[64])
    c.add("RandomUniformLike", ones)
    c.add("Bernoulli", ones / 2)
    c.add("Multinomial", ones[None], sample_size=64)
    c.add("Dropout", ones, np.float32(0.5), np.True_)
    c.add("MatMul", c.weight(1, 8), c.step("RandomNormal", shape=[8, 64]))
    c.add("RandomUniform", shape=[64], seed=5.0)
    return c.model()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return compile_model(draws_of_every_kind(), tmp_path_factory.mktemp("draws"), "--target", "cpu")


def agreement(first, second):
    return [np.array_equal(a, b) for a, b in zip(first, second, strict=True)]


NONE, ONLY_THE_SEEDED_NODE, ALL = [False] * 8, [False] * 7 + [True], [True] * 8


def test_runs_and_sessions_draw_afresh_unless_seeded(bundle):
    def two_runs(**options):
        session = clonx.InferenceSession(bundle, **options)
        return session.run(None, {}), session.run(None, {})

    free, other, zero, again, one = (two_runs(seed=seed) for seed in (None, None, 0, 0, 1))
    assert not np.array_equal(free[0][0], free[0][1])
    assert agreement(*free) == agreement(*zero) == agreement(zero[1], one[0]) == NONE
    for run in 0, 1:
        assert agreement(free[run], other[run]) == ONLY_THE_SEEDED_NODE
        assert agreement(zero[run], one[run]) == ONLY_THE_SEEDED_NODE
        assert agreement(zero[run], again[run]) == ALL
    assert agreement(zero[0], run_model(bundle, {}, compile_args=["--seed", 0])) == ALL
    assert agreement(run_model(bundle, {}), run_model(bundle, {})) == ONLY_THE_SEEDED_NODE
    with pytest.raises(clonx.InvalidArgument, match="seed"):
        clonx.InferenceSession(bundle, seed=-1)


@pytest.mark.parametrize(("seed", "expected"), [(None, ONLY_THE_SEEDED_NODE), (3, ALL)])
def test_a_copy_goes_on_from_the_same_run(bundle, seed, expected):
    session = clonx.InferenceSession(bundle, seed=seed)
    session.run(None, {})
    twins = copy.copy(session), pickle.loads(pickle.dumps(session))
    second = session.run(None, {})
    for twin in twins:
        assert agreement(twin.run(None, {}), second) == expected


def test_the_interpreter_draws_what_the_device_does(tmp_path):
    model = save_model(draws_of_every_kind(), tmp_path)
    for seed in [], ["--seed", 2**64 - 1]:
        assert command("check", model, "--plan", "cpu", *seed).stdout.count("ok  ") == 8
