"""Random operators. No other runtime draws our numbers, so the tests check their distributions."""

import math

import numpy as np
from cases import Cases, floats
from harness import PLANS, port, run_model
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
        c.model(), inputs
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
    long, short = run_model(c.model(), c.inputs())
    assert_distributed(long, lambda u: u)
    assert len(np.unique(long, axis=0)) == 40
    assert len(np.unique(short, axis=0)) == 2
