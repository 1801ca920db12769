"""--pre: a second model fused in front."""

import json

import numpy as np
import onnx
import pytest
from harness import (
    PLANS,
    ROOT,
    assert_close,
    clonx,
    compile_model,
    make_model,
    port,
    run_model,
    run_onnxruntime,
    save_model,
)
from onnx.helper import make_node

DIGITS = ROOT / "models" / "demo" / "digits.onnx"


def save_pre(folder, model):
    onnx.save(model, folder / "pre.onnx")
    return folder / "pre.onnx"


def camera(folder, side=8):
    """From uint8 colour frames of any size to the demo model's grey pictures."""
    nodes = [
        make_node("Cast", ["frame"], ["real"], to=onnx.TensorProto.FLOAT),
        make_node("MatMul", ["real", "greys"], ["grey"]),
        make_node("Transpose", ["grey"], ["planar"], perm=[0, 3, 1, 2]),
        make_node("Resize", ["planar", "", "", "size"], ["small"], mode="linear", axes=[2, 3]),
    ]
    weights = {"greys": np.full((3, 1), 1 / 765, np.float32), "size": np.array([side, side])}
    frame = port("frame", np.uint8, [1, "height", "width", 3])
    return save_pre(folder, make_model(nodes, [frame], [port("small")], weights))


@pytest.mark.parametrize("plan", PLANS)
def test_frames_go_straight_in(plan, tmp_path):
    frame = np.random.default_rng(0).integers(0, 256, (1, 21, 30, 3), np.uint8)
    pre = camera(tmp_path)
    expected = run_onnxruntime(DIGITS, {"image": run_onnxruntime(pre, {"frame": frame})[0]})
    assert_close(run_model(DIGITS, {"frame": frame}, plan, ["--pre", pre]), expected)


def difference():
    inputs = [port("a", shape=["n"]), port("b", shape=["n"])]
    return make_model([make_node("Sub", ["a", "b"], ["y"])], inputs, [port("y")])


def negation(source, result, dtype=np.float32, shape=("k",)):
    nodes = [make_node("Neg", [source], [result])]
    return make_model(nodes, [port(source, dtype, list(shape))], [port(result, dtype)], opset=13)


@pytest.mark.parametrize(("result", "other", "expected"), [("b", "a", 11), ("z", "b", -11)])
def test_outputs_feed_by_name_or_else_in_order(result, other, expected, tmp_path):
    pre = save_pre(tmp_path, negation("x", result))
    bundle = compile_model(difference(), tmp_path, "--pre", pre, "--dim", "k=1:2:3")
    report = json.loads(clonx("inspect", bundle, "--json").stdout)
    assert [(p["name"], p["dims"]) for p in report["inputs"]] == [("x", ["k"]), (other, ["k"])]
    assert {plan["launches"] for plan in report["plans"]} == {1}
    inputs = {"x": np.ones(3, np.float32), other: np.full(3, 10, np.float32)}
    assert run_model(bundle, inputs)[0].tolist() == [expected] * 3


@pytest.mark.parametrize(
    ("pre", "options", "message"),
    [
        (negation("x", "a", np.int32), [], "input 'a': it is f32 and --pre gives it i32"),
        (negation("x", "a", shape=(2, 2)), [], "it has rank 1 and --pre gives it [2, 2]"),
        (negation("b", "a"), [], "input 'b': --pre has an input of that name too"),
        (negation("x", "a"), ["--shape", "a=4"], "--pre computes that input"),
        (negation("x", "a"), ["--dim", "m=4"], "--dim m: the inputs have no such open dimension"),
        (negation("x", "a"), ["--shape", "x=4x4"], "pre.onnx: --shape x: the input has rank 1"),
    ],
)
def test_what_does_not_fit_is_refused(pre, options, message, tmp_path):
    model, pre = save_model(difference(), tmp_path), save_pre(tmp_path, pre)
    assert message in clonx("compile", model, "--pre", pre, *options, status=1).stderr


def test_a_wrong_size_or_a_missing_file_is_named(tmp_path):
    compile_digits = ["compile", DIGITS, "-o", tmp_path / "out.clonx", "--pre"]
    result = clonx(*compile_digits, camera(tmp_path, side=9), status=1)
    assert "its axis 2 has size 8 and --pre gives it [1, 1, 9, 9]" in result.stderr
    assert "absent.onnx" in clonx(*compile_digits, tmp_path / "absent.onnx", status=1).stderr
