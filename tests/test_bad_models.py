"""Files and models that cannot be compiled get a message with the cause."""

import numpy as np
import onnx
import pytest
from cases import Cases, floats, ints
from harness import assert_close, clonx, make_model, port, run_model, save_model, save_tensor
from onnx import TensorProto, helper


def refusal(model, folder, *options):
    bundle = folder / "refused.clonx"
    result = clonx("compile", save_model(model, folder), "-o", bundle, *options, status=1)
    assert not bundle.exists()
    return result.stderr


def adder(shape=(3,)):
    """y = x + w"""
    node = helper.make_node("Add", ["x", "w"], ["y"])
    return make_model([node], [port("x", shape=shape)], [port("y")], {"w": floats(1, 2, 3)})


def length_prefixed(field, payload):
    size, prefix = len(payload), bytes([field << 3 | 2])
    while size >= 128:
        prefix += bytes([size & 127 | 128])
        size >>= 7
    return prefix + bytes([size]) + payload


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = length_prefixed(1, length_prefixed(5, length_prefixed(6, graph)))
    return length_prefixed(7, graph)


WRONG_FILES = {
    "empty": b"",
    "truncated": adder().SerializeToString()[:40],
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML": b"\n<!DOCTYPE html><html></html>",
    "PyTorch": b"PK\x03\x04" + bytes(40),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(40),
    ".ort": b"\x14\0\0\0ORTM" + bytes(40),
    "a bundle already": b"\x89CLONX\r\n" + bytes(40),
    "not an ONNX model": b"just some words\n",
    "nested too deeply": nested_graphs(3000),
    "too many parts": length_prefixed(7, b"\x2a\0" * 2_000_000),
    "NUL": adder().SerializeToString().replace(b"Add", b"A\0d"),
}


@pytest.mark.parametrize("cause", WRONG_FILES)
def test_a_wrong_kind_of_file_is_named(tmp_path_factory, cause):
    folder = tmp_path_factory.mktemp("file")
    path = folder / "model.onnx"
    path.write_bytes(WRONG_FILES[cause])
    assert cause in refusal(path, folder)


def test_a_missing_file_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.onnx", tmp_path)


def test_unsupported_operators_are_listed_together(tmp_path):
    c = Cases()
    x = c.step("Relu", c.input(2))
    c.add("Twiddle", c.step("Twiddle", c.step("Fiddle", x, domain="org.example")))
    message = refusal(c.model(), tmp_path)
    assert "org.example.Fiddle (1 node), Twiddle (2 nodes)" in message
    assert "Relu" not in message
    [result] = run_model(c.model(), {"x0": floats(-1, 2)}, compile_args=["--outputs", x])
    assert result.tolist() == [0, 2]


X = np.zeros((1, 2, 4, 4), np.float32)
BAD_NODES = [
    ("Relu", [X, X], {}, "at most 1"),
    ("Relu", [X], {"alpha": 1.0}, "attribute 'alpha' is not supported"),
    ("Relu", [X], {"outputs": 2}, "output 1"),
    ("Elu", [X], {"alpha": 1}, "must be a float"),
    ("Sqrt", [ints(4)], {}, "may not have type i64"),
    ("Add", [X, None], {}, "input 1 is missing"),
    ("Add", [X, "nowhere"], {}, "defines tensor 'nowhere'"),
    ("Add", [X, ints(1)], {}, "has type i64"),
    ("Add", [X, floats(1, 2, 3)], {}, "cannot broadcast"),
    ("Cast", [X], {"to": TensorProto.STRING}, "string"),
    ("Softmax", [X], {"axis": 4}, "axis 4 is out of range"),
    ("Transpose", [X], {"perm": [0, 1, 1, 2]}, "listed twice"),
    ("Reshape", [X, ints(5, -1)], {}, "must be equal"),
    ("Reshape", [X, ints(-1, -1)], {}, "negative"),
    ("Unsqueeze", [X, np.arange(9)], {}, "over the limit"),
    ("Expand", [floats(1), ints(2**40, 2**40)], {}, "too large"),
    ("Expand", [X, ints(3)], {}, "cannot broadcast"),
    ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step is 0"),
    ("Split", [X, ints(1, 1)], {"axis": 2, "outputs": 2}, "must be equal"),
    ("Pad", [X, ints(*[0] * 8)], {"mode": "mirror"}, "must be one of"),
    ("Gather", [X, ints(1)], {}, "out of range"),
    ("MatMul", [X, floats(1, 2)], {}, "inner dimensions"),
    ("Conv", [X, X], {"strides": [0, 1]}, "strides"),
    ("Conv", [X, X], {"group": 2}, "multiple of 2"),
    ("MaxPool", [X], {"kernel_shape": [9, 9]}, "smaller than the window"),
]


@pytest.mark.parametrize(("op", "operands", "attributes", "cause"), BAD_NODES)
def test_a_bad_node_is_named(tmp_path, op, operands, attributes, cause):
    c = Cases()
    c.add(op, *operands, name="culprit", **attributes)
    message = refusal(c.model(), tmp_path)
    assert f"node 'culprit' ({op})" in message
    assert cause in message


def negations(*edges):
    nodes = [helper.make_node("Neg", [source], [target]) for source, target in edges]
    return make_model(nodes, [port("x", shape=[1])], [port("y")])


def test_nodes_may_come_in_any_order_but_not_in_a_cycle(tmp_path):
    assert run_model(negations("by", "xa", "ab"), {"x": floats(2)})[0].tolist() == [-2]
    assert "cycle" in refusal(negations("ay", "ya"), tmp_path)
    assert "defined twice" in refusal(negations("xy", "xy"), tmp_path)


def test_a_weight_must_fill_its_shape(tmp_path):
    model = adder()
    model.graph.initializer[0].dims[0] = 4
    assert "need 16 bytes, but it holds 12" in refusal(model, tmp_path)


def test_weights_in_typed_fields():
    arrays = [np.array([1, 0, 100], t) for t in (bool, np.int8, np.uint32, np.float16, np.int64)]
    c = Cases()
    for array in arrays:
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        c.add("Constant", value=helper.make_tensor("", code, [3], array))
    assert_close(run_model(c.model(), {}), arrays)


def test_an_input_that_decides_structure_must_be_bound(tmp_path):
    c = Cases()
    c.add("ReduceSum", c.input(2, 3), c.step("Neg", c.given(ints(1))))
    assert "--bind x1=" in refusal(c.model(), tmp_path)
    bind = ["--bind", f"x1={save_tensor(tmp_path / 'axes.pb', ints(1))}"]
    [sums] = run_model(c.model(), {"x0": np.ones((2, 3), np.float32)}, compile_args=bind)
    assert sums.tolist() == [[3], [3]]


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        (None, [], "--shape x="),
        (["n", 3], ["--shape", "z=1x3"], "no such input; it has 'x'"),
        (["n", 3], ["--shape", "x=1x4"], "fixes dimension 1 at 3"),
        (["n", 3], ["--dim", "m=2"], "they have 'n'"),
        (["n", 3], ["--shape", "x=1x3", "--dim", "n=2"], "--shape fixes it at 1"),
    ],
)
def test_size_options_must_fit_the_model(tmp_path, shape, options, cause):
    assert cause in refusal(adder(shape), tmp_path, *options)


def save_with_external_weight(path, **entries):
    model = adder()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_loads_through_a_cache_of_links(tmp_path):
    blob = save_with_external_weight(tmp_path / "blobs" / "a1", location="w.bin", offset="4")
    (tmp_path / "blobs" / "b2").write_bytes(floats(9, 4, 5, 6).tobytes())
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to("../blobs/b2")
    assert run_model(snapshot / "model.onnx", {"x": floats(1, 1, 1)})[0].tolist() == [5, 6, 7]


@pytest.mark.parametrize("offset", [0, 3, 5000])
def test_a_large_external_weight_is_read_from_any_offset(tmp_path, offset):
    w = np.arange(300_000, dtype=np.float32)
    model = make_model([helper.make_node("Identity", ["w"], ["y"])], [], [port("y")], {"w": w})
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, "w.bin", offset)
    weight.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "w.bin").write_bytes(bytes(offset) + w.tobytes())
    assert np.array_equal(run_model(tmp_path / "model.onnx", {})[0], w)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../model2/w.bin"}, "outside the model's folder"),
        ({"location": "{root}/model2/w.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "absent.bin"}, "No such file"),
        ({"location": "."}, "outside the model's folder"),
        ({"location": "w.bin", "offset": "4"}, "truncated"),
        ({"location": "w.bin", "offset": "-4"}, "not a number of bytes"),
        ({"location": "w.bin", "length": "8"}, "needs 12 bytes"),
        ({}, "no location"),
    ],
)
def test_external_data_stays_in_the_models_folder_and_file(tmp_path, entries, cause):
    for folder in ("model", "model2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "w.bin").write_bytes(bytes(12))
    (tmp_path / "model" / "link.bin").symlink_to("../model2/w.bin")
    entries = {key: value.format(root=tmp_path) for key, value in entries.items()}
    path = save_with_external_weight(tmp_path / "model" / "model.onnx", **entries)
    assert cause in refusal(path, tmp_path)
