"""The common failures each name their cause and a remedy."""

import re
import resource

import numpy as np
import pytest
from cli_models import X, dense, difference, save, unsupported
from harness import COMMAND, clonx, compile_model, save_model

MODEL = dense().SerializeToString()


def assert_fails(args, *patterns, **options):
    result = clonx(*args, status=1, **options)
    assert result.stdout == ""
    for pattern in patterns:
        assert re.search(pattern, result.stderr), result.stderr


@pytest.mark.parametrize("command", ["compile", "run", "bench", "check", "inspect"])
def test_missing_file(tmp_path, command):
    assert_fails([command, tmp_path / "absent.onnx"], "absent.onnx", "No such file", "check the")


@pytest.mark.parametrize("command", ["compile", "run", "inspect"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (MODEL[: len(MODEL) // 2], "truncated|cut short"),
        (b"<!DOCTYPE html>\n<p>Not found", "not an ONNX model"),
    ],
    ids=["empty", "truncated", "html"],
)
def test_bad_model(tmp_path, command, content, cause):
    (tmp_path / "bad.onnx").write_bytes(content)
    assert_fails([command, tmp_path / "bad.onnx"], "bad.onnx", cause, "again|export|download")


def test_folder_or_bundle_for_a_model(tmp_path):
    assert_fails(["compile", tmp_path], "Is a directory; name a file")
    assert_fails(["compile", compile_model(dense(), tmp_path)], "a bundle already; give the .onnx")


def test_unsupported_operators_come_all_at_once(tmp_path):
    assert_fails(["compile", save_model(unsupported(), tmp_path)], "Frobnicate", "Quux")


def test_output_folder_is_missing(tmp_path):
    args = ["compile", save_model(dense(), tmp_path), "-o", tmp_path / "absent" / "a.clonx"]
    assert_fails(args, "a.clonx: cannot write", "folder that exists")


def test_wrong_input_shape(tmp_path):
    bundle = compile_model(dense(), tmp_path, "--dim", "batch=1:1:4")
    file = tmp_path / "x.npy"
    takes = r"input 'x' takes \[batch, 4\]"
    assert_fails(["run", bundle, save(file, X.T)], r"x.npy: its shape is \[4, 2\]", takes, "give")
    assert_fails(["run", bundle, save(file, X[0])], takes, "add the missing dimension")
    assert_fails(["run", bundle, save(file, np.tile(X, (3, 1)))], "batch", "6", "--dim")


def test_inputs_disagree_on_a_size(tmp_path):
    files = [save(tmp_path / f"{n}.npy", np.zeros(n, np.float32)) for n in (17, 19)]
    assert_fails(["run", compile_model(difference(), tmp_path), *files], "'a'", "'b'", "17", "19")


def flip(content, position):
    changed = bytearray(content)
    changed[position] ^= 1
    return changed


@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_damaged_bundle(tmp_path, command):
    bundle = compile_model(dense(), tmp_path)
    whole = bundle.read_bytes()
    for content, cause in [
        (whole[:-1], "truncated"),
        (flip(whole, 300), "damaged"),
        (flip(whole, -20), "damaged"),
        (b"", "empty"),
        (b"some notes\n" * 20, "not a bundle"),
    ]:
        bundle.write_bytes(content)
        assert_fails([command, bundle], "model.clonx", cause, "clonx compile")


def test_no_device(tmp_path):
    (tmp_path / "vendors").mkdir()
    env = {"OCL_ICD_VENDORS": str(tmp_path / "vendors"), "OCL_ICD_FILENAMES": ""}
    clonx("compile", save_model(dense(), tmp_path), env=env)
    clonx("inspect", tmp_path / "model.clonx", env=env)
    for args in [["devices"], ["bench", tmp_path / "model.clonx"], ["check", tmp_path]]:
        assert_fails(args, "no OpenCL device", "pocl-opencl-icd", env=env)


def test_plan_is_not_in_the_bundle(tmp_path):
    bundle = compile_model(dense(), tmp_path, "--target", "portable")
    assert_fails(["bench", bundle, "--plan", "gpu"], "gpu", "portable")


@pytest.mark.skipif(COMMAND.name.endswith("_san"), reason="ASan needs terabytes of address space")
def test_out_of_memory(tmp_path):
    with open(tmp_path / "huge.npy", "wb") as file:
        file.truncate(2**30)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))

    args = ["compile", save_model(dense(), tmp_path), "--bind", f"x={tmp_path / 'huge.npy'}"]
    assert_fails(args, "out of memory", preexec_fn=limit_memory)
