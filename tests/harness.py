"""Runs the clonx command on models, and compares the results with ONNX Runtime's.

A model is an onnx.ModelProto or a path. Inputs are a dict of arrays by name. Outputs are a list of
arrays in the graph's order.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import caches  # noqa: F401
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from resident import Resident

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
COMMAND = Path(os.environ.get("CLONX_COMMAND", BUILD / "clonx"))
PLANS = ("portable", "gpu", "cpu")
RESIDENT = Resident(BUILD / "tools" / "resident")
SECONDS_PER_COMMAND = 1800


def sanitizer_settings():
    """Only PoCL is loaded, if it is there: Mesa leaks past any suppression, and Intel's aborts."""
    pocl = Path("/etc/OpenCL/vendors/pocl.icd")
    is_free = not {"OCL_ICD_VENDORS", "CLONX_DEVICE"} & os.environ.keys()
    return {
        "LSAN_OPTIONS": f"suppressions='{ROOT / 'tests' / 'leaks.supp'}':print_suppressions=0",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        **({"OCL_ICD_VENDORS": str(pocl)} if is_free and pocl.exists() else {}),
    }


def run_in_new_process(words, env, options):
    settings = sanitizer_settings() if COMMAND.name.endswith("_san") else {}
    return subprocess.run(
        words,
        env={**os.environ, **settings, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=SECONDS_PER_COMMAND,
        **options,
    )


def clonx(*args, status=0, env=None, **options):
    """Runs the command, checks its exit status and returns the CompletedProcess.

    Commands that build kernels share a process, unless they have an `env`, even {}, or options.
    """
    words = [COMMAND, *map(str, args)]
    is_plain = env is None and not options and "CLONX_COMMAND" not in os.environ
    if is_plain and words[1:2] in (["run"], ["check"], ["bench"]) and RESIDENT.can_run(words):
        result = RESIDENT.run(words, SECONDS_PER_COMMAND)
    else:
        result = run_in_new_process(words, env, options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def port(name, dtype=np.float32, shape=None):
    """An input or output. A dimension is a number or a name."""
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs, weights=None, opset=18):
    """`inputs` and `outputs` are lists of port(); `weights` is a dict of arrays."""
    initializers = [numpy_helper.from_array(np.asarray(w), n) for n, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    imports = [helper.make_opsetid("", opset)]
    # onnx's table of versions lags behind its newest opset.
    known = ("ai.onnx", opset) in helper.OP_SET_ID_VERSION_MAP
    version = helper.find_min_ir_version_for(imports) if known else onnx.IR_VERSION
    return helper.make_model(graph, opset_imports=imports, ir_version=version)


def save_model(model, folder):
    if not isinstance(model, onnx.ModelProto):
        return Path(model)
    path = Path(folder) / "model.onnx"
    onnx.save(model, path)
    return path


def save_tensor(path, array, name=None):
    onnx.save_tensor(numpy_helper.from_array(np.asarray(array), name), path)
    return path


def compile_model(model, folder, *compile_args):
    """Returns the path of the bundle, in `folder`."""
    bundle = Path(folder) / "model.clonx"
    clonx("compile", save_model(model, folder), "-o", bundle, *compile_args)
    return bundle


def run_model(model, inputs, plan=None, compile_args=()):
    """`model` may also be a bundle's path."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [
            f"{input_name}={save_tensor(folder / f'input_{i}.pb', array)}"
            for i, (input_name, array) in enumerate(inputs.items())
        ]
        options = [*compile_args, *(["--plan", plan] if plan else [])]
        out = folder / "out"
        clonx("run", save_model(model, folder), *files, "-o", out, "--format", "pb", *options)
        paths = [out / f"output_{i}.pb" for i in range(len(list(out.iterdir())))]
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


def relative_l2(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-300)


def assert_close(actual, expected, rtol=1e-4, atol=1e-5, l2=None):
    """Compares lists of outputs. Types, shapes and integers must be equal.

    Floats are compared one by one, or as a whole if `l2` bounds the relative L2 error.
    """
    assert len(actual) == len(expected)
    for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
        label = f"output {i}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), label
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, err_msg=label)
        elif l2 is not None:
            assert relative_l2(got, want) <= l2, label
        else:
            np.testing.assert_allclose(
                got.astype(np.float64), want.astype(np.float64), rtol, atol, err_msg=label
            )


def assert_matches_onnxruntime(model, inputs, plan=None, compile_args=(), **tolerances):
    """`tolerances` are assert_close()'s."""
    actual = run_model(model, inputs, plan, compile_args)
    assert_close(actual, run_onnxruntime(model, inputs), **tolerances)
