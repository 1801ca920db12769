"""Sequences and optionals, inside a model and as its inputs and outputs."""

import numpy as np
import onnx
import pytest
from cases import Cases, floats, ints
from harness import assert_close, clonx, run_model, run_onnxruntime, save_model
from onnx import numpy_helper


def flattened(model, inputs):
    results = run_onnxruntime(model, inputs)
    lists = [result if isinstance(result, list) else [result] for result in results]
    return [tensor for tensors in lists for tensor in tensors if tensor is not None]


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {text}')


def test_sequence_operators():
    c = Cases()
    a, b, x = c.input(1, 2), c.input("n", 2), c.input(5, 2)
    both = c.step("SequenceConstruct", a, b)
    three = c.step("SequenceInsert", both, x, np.int64(-1))
    c.add("ConcatFromSequence", c.step("SequenceErase", three, np.int64(0)), axis=0)
    c.add("SequenceLength", three)
    for place in (c.given(np.array(1)), c.given(np.array(-1, np.int32))):
        c.add("SequenceAt", three, place)
        c.add("SequenceErase", three, place)
        c.add("SequenceInsert", both, x, place)
    rows = c.step("SplitToSequence", x, keepdims=0)
    c.add("ConcatFromSequence", rows, axis=-1, new_axis=1)
    c.add("SplitToSequence", x, np.int64(2))
    c.add("SplitToSequence", x, np.int64(1), keepdims=0)
    c.add("SplitToSequence", x, ints(1, 1), axis=1)
    body = onnx.parser.parse_graph("body (float[] p, float[] q) => (float[] r) { r = Mul(p, q) }")
    c.add("SequenceMap", both, a, body=body)
    body = onnx.parser.parse_graph(f"""
        body (int64 i, bool go, seq(float[]) s) => (bool again, seq(float[]) t, float[] row) {{
            again = Identity(go) row = SequenceAt({rows}, i) t = SequenceInsert(s, row) }}""")
    c.add("Loop", np.int64(2), None, c.step("SequenceEmpty"), body=body, outputs=2)
    model, inputs = c.model(), c.inputs(n=3)
    assert_close(run_model(model, inputs), flattened(model, inputs))


def appending_loop(c, trips, first, nodes, again="Identity(go)"):
    """`nodes` make the tensor `part`, and may use the counter `i`."""
    body = onnx.parser.parse_graph(f"""
        body (int64 i, bool go, seq(float[]) s, float total)
            => (bool again, seq(float[]) t, float more, float seen) {{
            {nodes}
            t = SequenceInsert(s, part)
            sum = ReduceL1<keepdims=0>(part) more = Add(total, sum) seen = Neg(total)
            again = {again} }}""")
    start = c.step("SequenceConstruct", *first) if first else c.step("SequenceEmpty")
    results = c.step("Loop", trips, np.array(True), start, np.float32(0), body=body, outputs=3)
    c.outputs += results[1:]
    return results[0]


def test_sequences_of_open_length():
    c = Cases()
    x = c.input(2, "n", 3)
    rows = c.step("SplitToSequence", x, axis=1, keepdims=0)
    length = c.add("SequenceLength", rows)
    c.add("SequenceAt", rows, np.int64(-1))
    c.add("SequenceAt", c.step("SplitToSequence", x, np.int64(1), axis=1, keepdims=0), np.int64(0))
    pairs = c.step("SplitToSequence", c.step("Concat", x, x, axis=1), np.int64(2), axis=1)
    c.add("ConcatFromSequence", pairs, axis=0)
    stack = appending_loop(c, length, [c.input(2, 3)], f"part = SequenceAt({rows}, i)")
    c.add("ConcatFromSequence", stack, axis=-1)
    c.add("ConcatFromSequence", stack, axis=1, new_axis=1)
    c.weights["limit"] = np.float32(20)
    early = appending_loop(c, np.int64(50), [], f"part = Abs({x})", "Less(more, limit)")
    c.add("SequenceAt", early, c.step("Sub", c.add("SequenceLength", early), np.int64(1)))
    c.check({"n": 1}, {"n": 5})


def test_a_loop_joins_tensors_that_differ_in_one_dimension():
    """PyTorch exports repeat_interleave like this."""
    c = Cases()
    x = c.input("b", "n", 3)
    repeats = c.made(np.int64, ["n"], lambda n, b: np.arange(2, n + 2) % 3)
    ones = c.step(
        "ConstantOfShape", c.step("Shape", repeats), value=numpy_helper.from_array(ints(1))
    )
    counts = c.step("SplitToSequence", repeats, ones)
    columns = c.step("SplitToSequence", x, ones, axis=1)
    c.weights["one"] = ints(1)
    nodes = f"""count = SequenceAt({counts}, i) column = SequenceAt({columns}, i)
        tiles = Concat<axis=0>(one, count, one) part = Tile(column, tiles)"""
    joined = appending_loop(c, c.step("Size", repeats), [x], nodes)
    c.add("ConcatFromSequence", joined, axis=-2)
    c.check({"b": 2, "n": 5}, {"b": 1, "n": 1})
    c.add("ConcatFromSequence", joined, axis=0)
    c.assert_refused("not joined must be equal", b=1, n=2)


def test_parts_of_different_sizes():
    c = Cases()
    x = c.input("n", 3)
    chunks = c.step("SplitToSequence", x, np.int64(4))
    c.add("SequenceAt", chunks, np.int64(-1))
    nodes = f"chunk = SequenceAt({chunks}, i) part = Softmax<axis=0>(chunk)"
    softened = appending_loop(c, c.add("SequenceLength", chunks), [], nodes)
    c.add("ConcatFromSequence", softened, axis=0)
    sizes = c.made(np.int64, ["bags"], lambda n, bags: [0] + [1] * (bags - 2) + [n + 2 - bags])
    bags = c.step("SequenceInsert", c.step("SplitToSequence", x, sizes), c.input(5, 3), np.int64(1))
    c.add("ConcatFromSequence", c.step("SequenceErase", bags, np.int64(-2)), axis=0)
    c.check({"n": 10, "bags": 4}, {"n": 4, "bags": 2})


def test_a_loop_reads_its_sequence_and_appends_on_a_condition():
    c = Cases()
    x = c.input("n", "m")
    c.weights |= {"zero": np.float32(0), "last": np.int64(-1)}
    body = onnx.parser.parse_graph(f"""
        body (int64 i, bool go, seq(float[]) kept, seq(float[]) sums)
            => (bool again, seq(float[]) more, seq(float[]) longer) {{
            again = Identity(go) row = Gather({x}, i)
            total = ReduceSum<keepdims=0>(row) is_kept = Greater(total, zero)
            more = If(is_kept) <
                then_branch = a () => (seq(float[]) s) {{ s = SequenceInsert(kept, row) }},
                else_branch = b () => (seq(float[]) t) {{ t = Identity(kept) }}>
            before = SequenceAt(sums, last) sum = Add(before, row)
            longer = SequenceInsert(sums, sum) }}""")
    first = c.step("Gather", x, np.int64(0))
    trips = c.step("Gather", c.step("Shape", x), np.int64(0))
    start = [c.step("SequenceEmpty"), c.step("SequenceConstruct", first)]
    kept, sums = c.step("Loop", trips, None, *start, body=body, outputs=2)
    c.add("ConcatFromSequence", c.step("SequenceInsert", kept, first), axis=0, new_axis=1)
    c.add("ConcatFromSequence", sums, axis=0)
    c.check({"n": 6, "m": 3}, {"n": 1, "m": 2})


PORTS = """(seq(float[N]) parts, optional(float[1]) extra) => (seq(float[]) all, float[] joined) {
    given = OptionalHasElement(extra)
    all = If(given) <
        then_branch = a () => (seq(float[]) s) {
            e = OptionalGetElement(extra)
            s = SequenceInsert(parts, e)
        },
        else_branch = b () => (seq(float[]) s) { s = Identity(parts) }>
    joined = ConcatFromSequence<axis=0>(all)
}"""
PARTS = [floats(1, 2), floats(3, 4, 5)]


def test_sequences_and_optionals_become_ports(tmp_path):
    model = parse(PORTS)
    inputs = {"parts.0": PARTS[0], "parts.1": PARTS[1]}
    length = ["--length", "parts=2"]
    actual = run_model(model, {**inputs, "extra": floats(6)}, compile_args=length)
    assert_close(actual, flattened(model, {"parts": PARTS, "extra": floats(6)}))
    actual = run_model(model, inputs, compile_args=[*length, "--absent", "extra"])
    assert_close(actual, flattened(model, {"parts": PARTS}))
    path = save_model(model, tmp_path)
    assert "--length parts=N" in clonx("compile", path, status=1).stderr
    assert "no optional" in clonx("compile", path, *length, "--absent", "parts", status=1).stderr
    assert "no sequence" in clonx("compile", path, *length, "--length", "extra=1", status=1).stderr


def test_check_reads_stored_sequences_and_optionals(tmp_path):
    save_model(parse(PORTS), tmp_path)
    folder = tmp_path / "test_data_set_0"
    folder.mkdir()

    def store(name, message):
        (folder / f"{name}.pb").write_bytes(message.SerializeToString())

    store("input_0", numpy_helper.from_list(PARTS))
    store("input_1", numpy_helper.from_optional(None))
    store("output_0", numpy_helper.from_list(PARTS))
    store("output_1", numpy_helper.from_array(np.concatenate(PARTS)))
    assert "passed with parts, extra bound" in clonx("check", tmp_path).stdout
    store("output_0", numpy_helper.from_list([*PARTS, floats(6)]))
    assert "4 are stored" in clonx("check", tmp_path, status=1).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[N] x) => (seq(float) y) { y = SplitToSequence(x) }", "length of a sequence"),
        (
            """(int64 n, float[2] x) => (seq(float) y) { none = SequenceEmpty()
            y = Loop(n, "", none) <body = b (int64 i, bool go, seq(float[]) s)
                => (bool again, seq(float[]) t) { again = Identity(go) t = SequenceInsert(s, x) }>
            }""",
            "--bind n=FILE",
        ),
        (
            """(int64 n, float first, float[2] x) => (seq(float) y) { one = SequenceConstruct(first)
            y = Loop(n, "", one) <body = b (int64 i, bool go, seq(float[]) s)
                => (bool again, seq(float[]) t) {
                    again = Identity(go) same = Identity(s) t = SequenceInsert(same, x) }>
            }""",
            "--bind n=FILE",
        ),
        ("(float[2] x) => (float y) { s = SequenceConstruct(x) y = Neg(s) }", "is a sequence"),
        ("(float[2] x) => (int64 y) { y = SequenceLength(x) }", "must be a sequence"),
        ("(float[2] x) => (float y) { s = SequenceEmpty() y = SequenceErase(s) }", "out of range"),
        ("(map(int64, float) x) => (float y) { y = Identity(x) }", "maps are not supported"),
        ("(string[2] x) => (string[2] y) { y = StringConcat(x, x) }", "on strings"),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "string"),
        ("(uint8[9] x) => (uint8[] y) { y = ImageDecoder(x) }", "decoded pixels"),
    ],
)
def test_refusals(tmp_path, text, message):
    assert message in clonx("compile", save_model(parse(text), tmp_path), status=1).stderr
