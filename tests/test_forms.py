"""What the compiler supposes of sizes and ranks picks code, and refuses no run that is valid."""

import json
import re

import clonx as package
import numpy as np
import onnx
import pytest
from harness import assert_close, clonx, compile_model, run_model, run_onnxruntime
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def parse(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> main {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def noise(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def feed(model, arrays):
    return {port.name: np.asarray(x) for port, x in zip(model.graph.input, arrays, strict=True)}


def check(model, folder, *runs, options=()):
    """One session of one bundle takes every run in turn, and then the first again."""
    bundle = compile_model(model, folder, "--target", "cpu", *options)
    session = package.InferenceSession(bundle, plan="cpu")
    for arrays in [*runs, runs[0]]:
        inputs = feed(model, arrays)
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
    return bundle


def count_forms(bundle):
    return json.loads(clonx("inspect", bundle, "--json").stdout)["forms"]


def test_a_name_makes_no_sizes_equal(tmp_path):
    model = parse("(float[N, 3] a, float[N, 3] b) => (y) { y = Concat<axis=0>(a, b) }")
    bundle = check(model, tmp_path, [noise(2, 3), noise(5, 3)], options=["--dim", "N=1:2:5"])
    assert count_forms(bundle) == 1
    with pytest.raises(AssertionError, match="N from 1 to 5"):
        run_model(bundle, {"a": noise(2, 3), "b": noise(6, 3)}, plan="cpu")


def test_sizes_that_seem_equal_may_stretch(tmp_path):
    model = parse(
        """(float[N, T] a, float[N, T] b, float[M] c) => (y, z, last) {
            y = Mul(a, b)
            halved = Slice(c, zero, end, zero, two) z = Add(halved, w)
            row = Slice(a, back, end, zero) last = Sub(row, b)
        }""",
        **{"zero": ints(0), "two": ints(2), "end": ints(2**62), "back": ints(-1), "w": noise(4)},
    )
    bundle = check(
        model,
        tmp_path,
        [noise(2, 5), noise(2, 5), noise(8)],
        [noise(2, 5), noise(1, 5), noise(7)],
        [noise(3, 1), noise(3, 4), noise(8)],
        [noise(2, 5), noise(2, 5), noise(2)],
        [noise(0, 5), noise(1, 5), noise(8)],
    )
    with pytest.raises(AssertionError, match="dimensions N and b_dim0 must be equal"):
        run_model(bundle, feed(model, [noise(2, 5), noise(3, 5), noise(8)]), plan="cpu")


def test_an_empty_operand_and_a_size_of_zero(tmp_path):
    model = parse("""(float[P, Q] past, float[B, T] x, float[R, S] like) => (joined, shaped) {
        joined = Concat<axis=1>(past, x)
        sizes = Shape(like) shaped = Reshape(x, sizes)
    }""")
    check(
        model,
        tmp_path,
        [noise(2, 1), noise(2, 3), noise(3, 2)],
        [noise(0, 0), noise(2, 3), noise(0, 3)],
    )


def test_ranks_that_follow_sizes_or_data(tmp_path):
    model = parse(
        """(float[N, 1, 3] x) => (logits, hits) {
            logits = Squeeze(x)
            flat = Reshape(x, all) positive = Greater(flat, zero) places = NonZero(positive)
            picked = Squeeze(places) hits = Gather(flat, picked)
        }""",
        all=ints(-1),
        zero=np.float32(0),
    )
    one, two, none = (np.array([[row]], np.float32) for row in ([1, 0, 0], [1, 0, 2], [0, 0, 0]))
    bundle = check(model, tmp_path, [one], [two], [none], [one], [np.vstack([one, none])])
    described = json.loads(clonx("inspect", bundle, "--json").stdout)
    assert [port["dims"] for port in described["outputs"]] == [["N", 3], [None]]


def test_only_a_later_form_takes_a_shape_from_the_data(tmp_path):
    model = parse(
        """(float[N] x) => (y) {
            size = Size(x) is_short = Less(size, three)
            z = If(is_short) <
                then_branch = a () => (t) { t = Neg(x) },
                else_branch = b () => (e) { at = NonZero(x) e = Cast<to=1>(at) }>
            y = Reshape(z, flat)
        }""",
        **{"three": np.array(3), "flat": ints(-1)},
    )
    runs = [[noise(2)]] * 2 + [[noise(4)]] * 4 + [[np.float32([0, 1, 0, 1])]]
    assert count_forms(check(model, tmp_path, *runs)) == 2
    session = package.InferenceSession(model.SerializeToString(), plan="cpu")
    for inputs in (feed(model, arrays) for arrays in runs):
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))


SQUEEZE_IF_ONE = """
    shape{0} = Shape({1}) last{0} = Gather(shape{0}, back) is_one{0} = Equal(last{0}, one)
    {2} = If(is_one{0}) <
        then_branch = a () => (s{0}) {{ s{0} = Squeeze({1}, back) }},
        else_branch = b () => (t{0}) {{ t{0} = Identity({1}) }}>"""


def detector():
    """Only the squeezed side of each inner If suits the product after it, as in Silero VAD."""
    branches = [
        f"""{name} () => (out{name}) {{
            c{name} = Conv<strides=[{width}]>(frames, k{name})
            {SQUEEZE_IF_ONE.format(name, f"c{name}", f"f{name}")}
            out{name} = Gemm(f{name}, w, state) }}"""
        for name, width in (("wide", 8), ("narrow", 4))
    ]
    return parse(
        f"""(float[?, ?] x, float[?, 3] state, bool fast) => (y, float[?, ?] next) {{
            frames = Unsqueeze(x, one)
            next = If(fast) <then_branch = {branches[0]}, else_branch = {branches[1]}>
            y = Sigmoid(next)
        }}""",
        **{"back": ints(-1), "one": ints(1), "w": noise(2, 3)},
        **{"kwide": noise(2, 1, 8), "knarrow": noise(2, 1, 4)},
    )


def test_a_branch_that_no_valid_run_takes(tmp_path):
    model = detector()
    bundle = check(
        model, tmp_path, [noise(1, 8), noise(1, 3), True], [noise(2, 5), noise(2, 3), False]
    )
    with pytest.raises(AssertionError, match=r"or else .*Gemm.*rank must be 2"):
        run_model(bundle, feed(model, [noise(1, 16), noise(1, 3), True]), plan="cpu")


@pytest.mark.parametrize("batch", [1, 2])
def test_a_state_that_does_not_grow_takes_its_sizes_from_the_inputs(batch):
    model = detector()
    session = package.InferenceSession(
        model.SerializeToString(), state={"next": "state"}, target="cpu", plan="cpu"
    )
    state = np.zeros((batch, 3), np.float32)
    for _ in range(2):
        inputs = {"x": noise(batch, 8), "fast": np.array(True)}
        y, state = run_onnxruntime(model, {**inputs, "state": state})
        assert_close(session.run(None, inputs), [y])


def test_a_sum_that_starts_as_a_scalar(tmp_path):
    model = parse(
        """(float[T, 2] x) => (y, sums) {
            shape = Shape(x) n = Gather(shape, first)
            y = Loop(n, "", zero) <body = b (int64 i, bool go, a) => (again, more) {
                again = Identity(go) row = Gather(x, i) more = Add(a, row) }>
            last, sums = Loop(three, "", zero) <body = c (int64 j, bool on, p) => (still, q, r) {
                still = Identity(on) q = Add(p, x) r = Neg(q) }>
        }""",
        **{"first": np.int64(0), "three": np.int64(3), "zero": np.float32(0)},
    )
    check(model, tmp_path, [noise(4, 2)], [noise(1, 2)], [noise(0, 2)])


def test_a_list_of_unstated_length_and_a_vector_for_a_scalar(tmp_path):
    model = parse(
        "(float[N] x, int64[R] shape, float s) => (y) { m = Mul(x, s) y = Reshape(m, shape) }"
    )
    check(
        model,
        tmp_path,
        [noise(6), ints(2, 3), noise()],
        [noise(6), ints(-1), noise(6)],
        [noise(6), ints(1, 3, 2), noise()],
    )


def test_forms_share_their_weights(tmp_path):
    model = parse(
        "(float[N, 256] x) => (y) { h = MatMul(x, w) y = Squeeze(h) }", w=noise(256, 256) / 16
    )
    bundle = check(model, tmp_path, [noise(1, 256)], [noise(8, 256)])
    assert count_forms(bundle) == 2
    weights = 256 * 256 * 4
    assert json.loads(clonx("inspect", bundle, "--json").stdout)["weight_bytes"] == weights
    report = clonx("bench", bundle, "--plan", "cpu", "--runs", "1", "--json").stdout
    assert json.loads(report)["weight_bytes"] <= 2 * weights  # as it is stored, and packed


def test_a_missing_form_is_named_and_can_be_added(tmp_path):
    """Eight sizes that may each be 1 make 256 forms."""
    model = parse("(float[A, B, C, D, E, F, G, H] x) => (y) { y = Squeeze(x) }")
    inputs = {"x": noise(2, 1, 1, 1, 1, 1, 1, 2)}
    expected = run_onnxruntime(model, inputs)
    options = ["--target", "cpu"]
    for _ in range(8):
        try:
            actual = run_model(compile_model(model, tmp_path, *options), inputs, plan="cpu")
            break
        except AssertionError as failure:
            options += re.search(r"(--form)[ =]'?([\w+]+)", str(failure)).groups()
    assert "--form" in options
    assert_close(actual, expected)
    session = package.InferenceSession(model.SerializeToString(), target="cpu", plan="cpu")
    assert_close(session.run(None, inputs), expected)
    assert (
        "no such form" in clonx("compile", tmp_path / "model.onnx", "--form", "x", status=1).stderr
    )


def test_check_follows_the_form_that_the_run_takes(tmp_path):
    model = parse("(float[N, 3] x) => (y) { s = Squeeze(x) y = Softmax<axis=0>(s) }")
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", noise(4, 3))
    assert "ok    y" in clonx("check", tmp_path / "model.onnx", tmp_path / "x.npy").stdout
