"""No command writes over a file that it reads, under any name."""

import os
from pathlib import Path

import clonx as package
import numpy as np
import onnx
import pytest
from cli_models import X, dense, identity, save
from harness import clonx
from onnx import numpy_helper


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Every file in it is as it was when the test ends."""
    monkeypatch.chdir(tmp_path)
    for name in "m", "pre":
        model = dense() if name == "m" else identity((np.float32, ["n", 4]))
        model.graph.initializer.append(numpy_helper.from_array(X, "unused"))
        stored = {"save_as_external_data": True, "size_threshold": 0}
        onnx.save(model, f"{name}.onnx", location=f"{name}.onnx_data", **stored)
    save("x.npy", X)
    Path("t.json").write_text("{}")
    clonx("compile", "m.onnx", "--target", "cpu")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    yield tmp_path
    assert {path: path.read_bytes() for path in before} == before


def assert_refused(victim, line):
    assert f"would overwrite {victim}" in clonx(*line.split(), status=2).stderr


def link(path, target):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).symlink_to(Path(target).absolute())


def test_compile(folder):
    link("soft", "m.onnx_data")
    os.link("m.onnx_data", "hard")
    for name in "m.onnx_data", f"../{folder.name}/m.onnx_data", "soft", "hard":
        assert_refused("external data of m.onnx", f"compile m.onnx -o {name}")
    assert_refused("external data of pre.onnx", "compile m.onnx --pre pre.onnx -o pre.onnx_data")
    assert_refused("the --pre model", "compile m.onnx --pre pre.onnx -o pre.onnx")
    assert_refused("a file of --bind", "compile m.onnx --bind x=x.npy -o ./x.npy")
    assert_refused("the tuning file", "compile m.onnx --tuning t.json -o ./t.json")
    assert_refused("external data", "compile m.onnx --tune --tuning m.onnx_data -o new.clonx")
    with pytest.raises(package.InvalidArgument, match="would overwrite external data"):
        package.compile("m.onnx", "m.onnx_data")
    clonx("compile", "m.onnx", "--target", "cpu")  # an old bundle is no input


def test_the_other_commands(folder):
    link("out/output_0.npy", "x.npy")
    assert_refused("an input", "run m.clonx x=x.npy -o out")
    assert_refused("an input", "bench m.clonx x=x.npy --trace x.npy")
    assert_refused("external data", "bench m.onnx --trace m.onnx_data")
    link("kernels/cpu.cl", "m.clonx")
    assert_refused("the model", "inspect m.clonx --kernels kernels")
    link("ir/00-frontend.ir", "x.npy")  # it is written before the input is read
    assert_refused("an input", "run m.onnx x.npy --dump-ir ir")


def test_a_refused_run_replaces_none_of_its_files(tmp_path):
    onnx.save(identity((np.float32, [2, 4]), (np.float32, [2, 4])), tmp_path / "m.onnx")
    kept, given = save(tmp_path / "output_0.npy", -X), save(tmp_path / "output_1.npy", X)
    clonx("run", tmp_path / "m.onnx", given, given, "-o", tmp_path, "--plan", "cpu", status=2)
    np.testing.assert_array_equal(np.load(kept), -X)
