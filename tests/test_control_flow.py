"""If, Loop and Scan, sizes that depend on data, and a model's own functions."""

import numpy as np
import onnx
import pytest
from cases import INT64_MAX, INT64_MIN, Cases, floats, ints
from harness import clonx, run_model, save_model
from onnx import helper


def graph(text):
    return onnx.parser.parse_graph(text)


def branches(then, otherwise, kind="float[]"):
    """Each is the text of some nodes that compute `out`."""
    return {
        "then_branch": graph(f"then () => ({kind} out) {{ {then} }}"),
        "else_branch": graph(f"otherwise () => ({kind} out) {{ {otherwise} }}"),
    }


def changing(c, *arrays):
    """An input that is arrays[n] in the run whose sizes say n."""
    name = c.given(arrays[0])
    c.makers[name] = lambda sizes: arrays[sizes["run"]]
    return name


def runs(count, **sizes):
    return [{"run": n, **{dim: all[n] for dim, all in sizes.items()}} for n in range(count)]


def assert_refused(c, message, **sizes):
    with pytest.raises(AssertionError, match=message):
        run_model(c.model(), c.inputs(**sizes))


def is_longer(c, x, length):
    return c.step("Greater", c.step("Shape", x, end=1), ints(length))


def test_if():
    c = Cases()
    x = c.input("n", 2)
    computed = c.step("Exp", x)
    weight = c._name(c.weight(2))
    flag = changing(c, np.array(True), np.array(False), np.array(True))
    c.add("If", flag, **branches(f"out = Add({computed}, {weight})", f"out = Identity({x})"))
    sized = c.add("If", flag, **branches(f"out = Concat<axis=0>({x}, {x})", f"out = Neg({x})"))
    c.add("ReduceSum", sized, ints(0))
    # The row exists only when this branch runs.
    row = f"i = Constant<value_ints=[3]>() out = Gather({x}, i)"
    c.add("If", is_longer(c, x, 3), **branches(row, f"out = Abs({x})"))
    inner = f"""out = If({flag}) <then_branch = a () => (float[] t) {{ t = Sin({x}) }},
                                  else_branch = b () => (float[] t) {{ t = Cos({x}) }}>"""
    c.add("If", is_longer(c, x, 1), **branches(inner, f"out = Relu({x})"))
    c.check(*runs(3, n=[5, 2, 1]))


def test_a_constant_condition_leaves_the_other_branch_unread():
    c = Cases()
    x = c.input(3)
    c.add("If", is_longer(c, x, 1), **branches(f"out = Neg({x})", f"out = Unheard({x})"))
    c.check(oracle=lambda model, inputs: [-inputs[x]])


def test_branches_of_different_rank():
    c = Cases()
    x = c.input(2, "n")
    single = c.step("Equal", c.step("Shape", x, start=1), ints(1))
    squeeze = f"axes = Constant<value_ints=[1]>() out = Squeeze({x}, axes)"
    c.add("If", single, **branches(squeeze, f"out = Identity({x})"))
    c.check({"n": 3}, {"n": 1})


def test_a_branch_that_is_refused_becomes_a_requirement(tmp_path):
    def build(*sides):
        c = Cases()
        c.add("If", is_longer(c, c.input("n", 2), 3), **branches(*sides), name="choice")
        return c

    possible, impossible, unknown = "out = Neg(x0)", "out = Softmax<axis=2>(x0)", "out = Odd(x0)"
    c = build(possible, impossible)
    c.check({"n": 4}, oracle=lambda model, inputs: [-inputs["x0"]])
    assert_refused(c, "choice.*the other is refused.*axis 2", n=2)
    assert_refused(build(impossible, impossible), r"choice' \(If\): node .*axis 2", n=4)
    # Valid runs may need an unsupported operator, so it is told, or refused if typical ones do.
    assert "Odd" in clonx("compile", save_model(build(unknown, possible).model(), tmp_path)).stderr
    assert_refused(build(possible, unknown), "unsupported.*Odd", n=4)


def loop(c, trips, condition, initial, carried, results, nodes, outputs):
    body = graph(f"body (int64 i, bool go, {carried}) => (bool again, {results}) {{ {nodes} }}")
    return c.add("Loop", trips, condition, *initial, body=body, outputs=outputs)


def test_loop():
    c = Cases()
    x, y = c.input("n"), c.input("n")
    trips = changing(c, np.array(4), np.array(1))
    go_on = "again = Identity(go)"
    # Counted, with values that swap and a stack that reads the counter.
    nodes = f"{go_on} a2 = Identity(b) b2 = Add(a, b) f = Cast<to=1>(i) row = Mul(f, {x})"
    results = "float[] a2, float[] b2, float[] row"
    loop(c, trips, None, [x, y], "float[] a, float[] b", results, nodes, 3)
    # Until the data says stop.
    nodes = """one = Constant<value_float=1.0>() v2 = Add(v, one) row = Neg(v2)
               top = ReduceMax<keepdims=0>(v2) limit = Constant<value_float=5.0>()
               again = Less(top, limit)"""
    loop(c, None, np.array(True), [x], "float[] v", "float[] v2, float[] row", nodes, 2)
    # A value that grows from nothing, in a loop that may not start.
    start = changing(c, np.array(True), np.array(False))
    nodes = f"{go_on} v2 = Concat<axis=0>(v, {y})"
    loop(c, trips, start, [floats()], "float[] v", "float[] v2", nodes, 1)
    # The counter as an index that is checked only once it has been inlined.
    nodes = f"""{go_on} shape = Constant<value_ints=[1, 1]>() at = Reshape(i, shape)
                top = ReduceMax(v) v2 = ScatterND(v, at, top)"""
    loop(c, c.step("Size", x), None, [x], "float[] v", "float[] v2", nodes, 1)
    # An inner loop that runs as often as the outer one has.
    nodes = f"""{go_on} v2 = Loop(i, go, v) <body = inner (int64 j, bool g, float[] u)
                => (bool g2, float[] u2) {{ g2 = Identity(g) u2 = Add(u, {y}) }}>"""
    loop(c, trips, None, [x], "float[] v", "float[] v2", nodes, 1)
    c.check(*runs(2, n=[3, 5]))


def test_a_body_may_reuse_the_names_round_it():
    c = Cases()
    x = c.input(2)
    nodes = "again = Identity(go) twice = Add(Loop_0_0, Loop_0_0)"
    loop(c, np.array(3), None, [x], "float[] Loop_0_0", "float[] twice", nodes, 1)
    c.check(oracle=lambda model, inputs: [8 * inputs[x]])


def test_a_carried_value_that_keeps_changing_its_rank_needs_a_known_trip_count():
    nodes = "again = Identity(go) axes = Constant<value_ints=[0]>() v2 = Unsqueeze(v, axes)"
    c = Cases()
    x = c.input(2)
    loop(c, np.array(6), None, [x], "float[] v", "float[] v2", nodes, 1)
    c.check(oracle=lambda model, inputs: [inputs[x].reshape([1] * 6 + [2])])
    c = Cases()
    loop(c, c.given(np.array(6)), None, [c.input(2)], "float[] v", "float[] v2", nodes, 1)
    assert_refused(c, "Loop.*keeps changing a rank.*x0.*with --bind")


SUMS = """body (float[] sum, float[] a, float[] b) => (float[] next, float[] p, float[] q) {
    p = Mul(a, b) next = Add(sum, p) q = Neg(next) }"""


def test_scan():
    c = Cases()
    state = c.input(2, 3)
    common = {"body": graph(SUMS), "num_scan_inputs": 2, "outputs": 3}
    c.add("Scan", state, c.input("t", 2, 3), c.input("t", 3), **common)
    c.add(
        "Scan",
        state,
        c.input(2, "t", 3),
        c.input(2, 3, "t"),
        scan_input_axes=[1, -1],
        scan_input_directions=[1, 0],
        scan_output_axes=[-1, 1],
        scan_output_directions=[0, 1],
        **common,
    )
    c.check({"t": 4}, {"t": 1})


def test_scan_with_a_batch():
    c = Cases(8)
    operands = c.input(2, 3), c.input(2, 4, 3), c.input(2, 4, 3)
    common = {"body": graph(SUMS), "num_scan_inputs": 2, "outputs": 3}
    c.add("Scan", None, *operands, **common)
    c.add("Scan", c.given(ints(4, 2)), *operands, directions=[1, 0], **common)
    c.check()


def test_sizes_come_from_data():
    c = Cases()
    x = c.input(4, 6)
    n = changing(c, ints(3), ints(0))
    scalar = c.step("Squeeze", n)
    c.add("Reshape", x, changing(c, ints(2, -1, 3), ints(0, 3, -1)))
    c.add("Expand", c.input(3, 1), changing(c, ints(2, 1, 4), ints(1, 3, 1)))
    zeros = c.add("ConstantOfShape", c.step("Concat", ints(2), n, axis=0))
    c.add("Add", zeros, c.step("Cast", c.step("Range", np.int64(0), scalar, np.int64(1)), to=1))
    c.add("Tile", c.input(2), n)
    c.add("Pad", x, changing(c, ints(1, 0, 2, -1), ints(0, 2, 0, 3)), mode="reflect")
    c.add("Split", x, changing(c, ints(1, 3), ints(4, 0)), outputs=2)
    bounds = [(1, -1), (INT64_MAX, INT64_MIN), (2, -3)]
    starts, ends, steps = (changing(c, ints(a), ints(b)) for a, b in bounds)
    c.add("Slice", x, starts, ends, ints(1), steps)
    bounds = [(0, 1.5), (7, -2), (0.7, -0.25)]
    c.add("Range", *(changing(c, floats(a).reshape(()), floats(b).reshape(())) for a, b in bounds))
    image = c.input(1, 1, 10, 5)
    scales = changing(c, floats(1, 1, 0.6, 1.2), floats(1, 1, 2, 0.731))
    c.add("Resize", image, None, scales, mode="linear")
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    c.add("Resize", image, None, scales, **modes)
    c.add("Resize", image, None, None, changing(c, ints(1, 1, 3, 8), ints(1, 1, 12, 2)))
    c.check(*runs(2))


def test_a_bad_size_in_the_data_names_the_node():
    c = Cases()
    c.add("Reshape", c.input(6), changing(c, ints(4, 2), ints(-1, -1), ints(-2, -3)), name="view")
    for run in range(3):
        assert_refused(c, "node 'view'", run=run)


FUNCTIONS = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[2, 3, 4] x, float top) => (float[] a, float[] b, float[] c, float[] d, float[] e) {
    a = local.Leak(x)
    b = local.Twice<slope=0.5>(x)
    c = local.Old(x)
    d = local.Limit(x)
    e = local.Limit(x, top)
}
<domain: "local", opset_import: ["": 18]>
Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Twice <slope> (x) => (y) {
    t = local.Leak<alpha: float = @slope>(x)
    y = local.Leak<alpha: float = @slope>(t)
}
<domain: "local", opset_import: ["": 11]>
Old <axis> (x) => (y) { y = Softmax<axis: int = @axis>(x) }
<domain: "local", opset_import: ["": 18]>
Limit (x, high) => (y) { y = Clip(x, , high) }
"""


def test_functions():
    model = onnx.parser.parse_model(FUNCTIONS)
    negate = helper.make_node("Neg", ["x"], ["y"])
    model.functions.append(
        helper.make_function("local", "Leak", ["x"], ["y"], [negate], [], overload="other")
    )
    model.graph.node.append(
        helper.make_node("Leak", ["x"], ["f"], domain="local", overload="other")
    )
    model.graph.output.append(helper.make_empty_tensor_value_info("f"))
    x = np.random.default_rng(0).uniform(-2, 2, (2, 3, 4)).astype(np.float32)
    leaked = np.where(x < 0, x / 4, x)
    flat_softmax = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    expected = [leaked, leaked, flat_softmax, x, np.minimum(x, 1), -x]
    actual = run_model(model, {"x": x, "top": np.float32(1)})
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def calling(*bodies):
    """Function F0 is the model, and F1, F2... have the other bodies."""
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = "".join(f"{header} F{n} (x) => (y) {{ {body} }}" for n, body in enumerate(bodies))
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
        f"main (float[2] x) => (float[2] y) {{ y = local.F0(x) }} {functions}"
    )


@pytest.mark.parametrize(
    ("bodies", "message"),
    [
        (["y = local.F1(x)", "y = local.F0(x)"], "calls itself"),
        (["y = local.F1(x)", "y = Unheard(x)"], "unsupported operators.*Unheard"),
        (["y = Add(x, main_only)"], "defines tensor 'main_only'"),
        ([f"y = local.F{n + 1}(x)" for n in range(99)] + ["y = Neg(x)"], "nested more than"),
        (
            [f"t = local.F{n + 1}(x) y = local.F{n + 1}(t)" for n in range(40)]
            + ["y = Identity(x)"],
            "expand to more than",
        ),
    ],
)
def test_bad_functions(bodies, message):
    with pytest.raises(AssertionError, match=message):
        run_model(calling(*bodies), {"x": floats(1, 2)})
