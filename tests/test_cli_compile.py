"""clonx compile and clonx inspect."""

import json
import os
import pty
import resource
import subprocess

import numpy as np
import pytest
from cli_models import WEIGHT, X, dense, difference, save, sum_over_given_axes, unsupported
from harness import (
    COMMAND,
    assert_close,
    clonx,
    compile_model,
    make_model,
    port,
    run_model,
    save_model,
)
from onnx.helper import make_node


def inspect(path):
    return json.loads(clonx("inspect", path, "--json").stdout)


def test_default_output_is_beside_the_model_and_repeatable(tmp_path):
    model = save_model(dense(), tmp_path)
    result = clonx("compile", model)
    assert str(tmp_path / "model.clonx") in result.stdout
    assert result.stderr == ""
    clonx("compile", model, "-o", tmp_path / "again", "--precision", "fp32")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model.clonx").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["again", "model.clonx", "model.onnx"]


@pytest.mark.parametrize("shape", ["5x4", "5X4", "5,4", "[5, 4]", "(5, 4,)", " 5 x 4 ", "5×4"])
def test_shape_spellings(tmp_path, shape):
    report = inspect(compile_model(dense(), tmp_path, "--shape", f"x={shape}"))
    assert report["inputs"][0]["dims"] == [5, 4]
    assert report["outputs"][0]["dims"] == [5, 3]


def test_dim(tmp_path):
    report = inspect(compile_model(dense(), tmp_path, "--dim=batch=2:8:32"))
    assert report["symbols"] == [{"name": "batch", "min": 2, "typical": 8, "max": 32}]
    assert report["outputs"] == [
        {"name": "y", "type": "float32", "dims": ["batch", 3], "typical_shape": [8, 3]}
    ]
    report = inspect(compile_model(dense(), tmp_path, "--dim", "batch=7"))
    assert report["inputs"][0]["dims"] == [7, 4]


@pytest.mark.parametrize(
    ("option", "hint"),
    [
        ("--shape=typo=1x4", "typo"),
        ("--dim=typo=1", "batch"),
        ("--outputs=typo", "typo"),
    ],
)
def test_unknown_names_are_refused(tmp_path, option, hint):
    message = clonx("compile", save_model(dense(), tmp_path), option, status=1).stderr
    assert "typo" in message
    assert hint in message
    assert os.listdir(tmp_path) == ["model.onnx"]


@pytest.mark.parametrize(
    ("option", "hint"),
    [("--target=typo", "portable"), ("--precision=typo", "fp32"), ("--state=typo*=x", "stars")],
)
def test_options_that_suit_no_model_are_wrong_usage(tmp_path, option, hint):
    message = clonx("compile", save_model(dense(), tmp_path), option, status=2).stderr
    assert "typo" in message
    assert hint in message


def test_outputs():
    outputs = run_model(dense(), {"x": X}, compile_args=["--outputs", "y, product"])
    assert_close(outputs, [np.maximum(X @ WEIGHT, 0), X @ WEIGHT])


def test_bind(tmp_path):
    model = save_model(sum_over_given_axes(), tmp_path)
    assert "--bind" in clonx("compile", model, status=1).stderr
    axes = save(tmp_path / "a=b.npy", np.array([1], np.int32))
    assert_close(run_model(model, {"x": X}, compile_args=["--bind", f"axes={axes}"]), [X.sum(1)])


@pytest.mark.parametrize(
    ("layers", "rows", "is_chained"), [(30, 32, True), (8, 32, False), (30, 1024, False)]
)
def test_fp32_gets_a_hopper_plan_only_for_many_short_launches(tmp_path, layers, rows, is_chained):
    nodes = [make_node("MatMul", [f"x{i}", "w"], [f"x{i + 1}"]) for i in range(layers)]
    x, w, y = (port(n, shape=[m, 256]) for n, m in [("x0", rows), ("w", 256), (f"x{layers}", rows)])
    plans = inspect(compile_model(make_model(nodes, [x, w], [y]), tmp_path))["plans"]
    launches = {plan["target"]: plan["launches"] for plan in plans}
    assert ("nvidia-sm90" in launches) == is_chained
    assert not is_chained or launches["nvidia-sm90"] < launches["gpu"] / 4


def test_targets_and_kernels(tmp_path):
    every = {plan["target"] for plan in inspect(compile_model(dense(), tmp_path))["plans"]}
    assert every >= {"portable", "gpu", "cpu"}
    bundle = compile_model(dense(), tmp_path, "--target", "portable,gpu")
    plans = inspect(bundle)["plans"]
    assert {plan["target"]: plan["launches"] for plan in plans} == {"portable": 1, "gpu": 1}

    clonx("inspect", bundle, "--kernels", tmp_path / "a")
    clonx("inspect", tmp_path / "model.onnx", "--kernels", tmp_path / "b", "--target=portable,gpu")
    assert sorted(os.listdir(tmp_path / "a")) == ["gpu.cl", "portable.cl"]
    assert "kernel " in (tmp_path / "a" / "gpu.cl").read_text()
    assert (tmp_path / "a" / "gpu.cl").read_text() == (tmp_path / "b" / "gpu.cl").read_text()


def test_dump_ir(tmp_path):
    compile_model(dense(), tmp_path, "--dump-ir", tmp_path / "new" / "ir")
    stages = sorted((tmp_path / "new" / "ir").glob("*.ir"))
    assert stages[0].name == "00-frontend.ir"
    assert stages[0].read_text() != stages[-1].read_text()
    lowered = sorted((tmp_path / "new" / "ir" / "cpu").iterdir())
    assert lowered[-1].name.endswith("-tie-weights.ir")


def test_plans_are_the_same_side_by_side_as_in_turn(tmp_path):
    in_turn = compile_model(dense(), tmp_path, "--dump-ir", tmp_path / "ir").read_bytes()
    assert compile_model(dense(), tmp_path).read_bytes() == in_turn


def test_output_through_a_link_keeps_link_and_mode(tmp_path):
    real = tmp_path / "real.clonx"
    real.write_text("old")
    real.chmod(0o640)
    (tmp_path / "model.clonx").symlink_to(real)
    assert compile_model(dense(), tmp_path).is_symlink()
    assert inspect(real)["kind"] == "bundle"
    assert real.stat().st_mode & 0o777 == 0o640


def test_model_is_never_overwritten(tmp_path):
    model = save_model(dense(), tmp_path)
    assert "overwrite" in clonx("compile", model, "-o", model, status=2).stderr
    assert model.read_bytes() == dense().SerializeToString()


def test_failed_compile_leaves_the_old_bundle(tmp_path):
    bundle = compile_model(difference(), tmp_path)
    old = bundle.read_bytes()
    clonx("compile", save_model(unsupported(), tmp_path), status=1)
    clonx("compile", save_model(dense(), tmp_path), "--target", "typo", status=2)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = clonx("compile", tmp_path / "model.onnx", status=1, preexec_fn=fill_disk).stderr
    assert f"{bundle}: cannot write it" in message
    assert "free some space" in message
    assert bundle.read_bytes() == old
    assert sorted(os.listdir(tmp_path)) == ["model.clonx", "model.onnx"]


def test_progress_shows_on_a_terminal(tmp_path):
    reader, terminal = pty.openpty()
    command = [COMMAND, "compile", save_model(dense(), tmp_path)]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    os.close(terminal)
    shown = os.read(reader, 4096)
    os.close(reader)
    assert shown.startswith(b"\r\x1b[Kreading")


def test_inspect_text(tmp_path):
    text = clonx("inspect", compile_model(dense(), tmp_path, "--dim", "batch=1:8:32")).stdout
    for line in ["x: float32 [batch, 4]", "batch: 1 to 32, typically 8", "plan      portable"]:
        assert line in text


def test_inspect_a_model_that_cannot_be_compiled(tmp_path):
    model = save_model(unsupported(), tmp_path)
    report = inspect(model)
    assert (report["kind"], report["opset"]) == ("onnx", 18)
    assert report["inputs"] == [{"name": "x", "type": "float32", "dims": [2]}]
    assert {entry["name"]: entry["supported"] for entry in report["operators"]} == {
        "Relu": True,
        "com.example.Frobnicate": False,
        "com.example.Quux": False,
    }
    assert "Quux x1 (not supported)" in clonx("inspect", model).stdout


def test_names_cannot_steer_the_terminal(tmp_path):
    name = "é\x1b[2J\n\u009b\u202e"
    path = tmp_path / "model.onnx"
    path.write_bytes(difference(name, "BAD").SerializeToString().replace(b"BAD", b"B\xffD"))
    text = clonx("inspect", path).stdout
    assert r"é\x1b[2J\x0a\u009b\u202e" in text
    assert r"B\xffD" in text
    text = clonx("inspect", path, "--json").stdout
    assert text.replace("é", "").isascii()
    assert [port["name"] for port in json.loads(text)["inputs"]] == [name, "B\ufffdD"]
