"""Outputs that stand for strings and maps, in Python and in the command."""

import json
import pickle

import clonx
import numpy as np
import onnx
import onnxruntime
import pytest
from harness import assert_close, compile_model, save_model, save_tensor
from harness import clonx as command
from onnx import numpy_helper

NAMES = ["cat", "狗", 'a "bird"']
NUMBERS = [7, -1, 2**62 + 1]
X = np.float32([[0, 3], [3, 0], [-3, -3]])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]>
    main (float[n, 2] x) => (string[n] label, seq(map(string, float)) named,
                             seq(map(int64, float)) numbered) {
        label, p = ai.onnx.ml.LinearClassifier<coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0],
            intercepts = [0.0, 0.0, 0.0], post_transform = "SOFTMAX">(x)
        named = ai.onnx.ml.ZipMap(p)
        numbered = ai.onnx.ml.ZipMap(p)
    }""")
    for node, labels in zip(model.graph.node, (NAMES, NAMES, NUMBERS), strict=True):
        name = "classlabels_strings" if labels is NAMES else "classlabels_int64s"
        node.attribute.append(onnx.helper.make_attribute(name, labels))
    return save_model(model, tmp_path_factory.mktemp("labels"))


@pytest.fixture(scope="module")
def bundle(model):
    return compile_model(model, model.parent, "--target", "cpu")


def table(maps):
    """With its columns in the model's order."""
    keys = NAMES if NAMES[0] in maps[0] else NUMBERS
    return np.float32([[row[key] for key in keys] for row in maps])


def test_python_returns_what_onnxruntime_does(model, bundle):
    theirs = onnxruntime.InferenceSession(model)
    compiled = clonx.InferenceSession(model, plan="cpu")
    for ours in compiled, clonx.InferenceSession(bundle), pickle.loads(pickle.dumps(compiled)):
        for got, want in zip(ours.get_outputs(), theirs.get_outputs(), strict=True):
            assert (got.name, got.type, got.shape) == (want.name, want.type, want.shape)
        (label, *maps), (expected, *expected_maps) = (s.run(None, {"x": X}) for s in (ours, theirs))
        assert (label.dtype, label.tolist()) == (expected.dtype, expected.tolist())
        for got, want in zip(maps, expected_maps, strict=True):
            assert [list(row) for row in got] == [list(row) for row in want]
            assert {type(value) for value in got[0].values()} == {float}
            assert_close([table(got)], [table(want)])
        label, named, _ = ours.run(None, {"x": X[:0]})
        assert (label.shape, named) == ((0,), [])


def test_inspect_and_run(bundle, tmp_path):
    label, named, numbered = json.loads(command("inspect", bundle, "--json").stdout)["outputs"]
    assert (label["strings"], named["keys"], numbered["keys"]) == (NAMES, NAMES, NUMBERS)
    assert f"3 keys: 7, -1, {2**62 + 1}" in command("inspect", bundle).stdout
    x = save_tensor(tmp_path / "x.pb", X)
    assert 'label: string [3]\n  "狗" "cat" ' in command("run", bundle, x).stdout
    command("run", bundle, x, "-o", tmp_path, "--format", "pb")
    written = numpy_helper.to_array(onnx.load_tensor(tmp_path / "output_0.pb"))
    assert written.tolist() == [NAMES[1], NAMES[0], NAMES[2]]
    assert "positions" in command("run", bundle, x, "-o", tmp_path).stderr
    assert np.load(tmp_path / "output_0.npy").tolist() == [1, 0, 2]


def test_check(model):
    label, *maps = onnxruntime.InferenceSession(model).run(None, {"x": X})
    data = model.parent / "test_data_set_0"
    data.mkdir()
    save_tensor(data / "input_0.pb", X)
    for i, array in enumerate([label, *map(table, maps)]):
        save_tensor(data / f"output_{i}.pb", array)
    command("check", model.parent, "--plan", "cpu")
    command("check", model, "--plan", "cpu")
    save_tensor(data / "output_0.pb", label[[0, 0, 2]])
    failure = command("check", model.parent, "--plan", "cpu", status=1).stdout
    assert 'at [1] it is "cat", not "狗"' in failure
