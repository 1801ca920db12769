"""The compiler as a library in Python's process: its diagnostics, threads, signals and locale."""

import ctypes
import locale
import os
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import clonx
import large_graphs
import ml_dtypes
import numpy as np
import pytest
from cli_models import X, Y, dense, difference, identity, save, sum_over_given_axes, unsupported
from clonx import _native_compiler as native
from harness import BUILD, ROOT, assert_close, save_model, save_tensor
from harness import clonx as command
from harness_install import call
from test_python import parse
from test_python_process import PACKAGE

FLAG = re.compile(r"(?<![\w-])--[a-z]")
HALVES = parse("(float[4] x) => (float[4] y) <float h = {0.5}> { y = Mul(x, h) }")
A, B = np.float32([4, 8]), np.float32([1, -2])


@pytest.fixture
def compiled(tmp_path):
    """Returns the bytes of a model's bundle."""

    def compile(model, name="m.clonx", **options):
        options = {"target": "cpu"} | options
        return clonx.compile(model.SerializeToString(), tmp_path / name, **options).read_bytes()

    return compile


def test_the_structs_are_those_of_the_header():
    kinds = [
        kind
        for kind in vars(native).values()
        if ctypes.Structure in getattr(kind, "__bases__", ()) and hasattr(kind, "_fields_")
    ]
    source = "#include <clonx_compiler.h>\n#include <stddef.h>\n"
    for kind in kinds:
        struct = "clonx" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower()
        for name, _ in kind._fields_:
            offset = getattr(kind, name).offset
            source += f'_Static_assert(offsetof({struct}, {name}) == {offset}, "");\n'
    includes = [f"-I{ROOT}/{folder}/include" for folder in ("compiler", "runtime")]
    assert native.CompileOptions in kinds
    call("cc", *includes, "-fsyntax-only", "-xc", "-", input=source)


WATCHED = """
import os, sys, clonx

def refuse(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    assert not writes and not event.startswith(("subprocess", "tempfile", "os.fork", "os.posix"))

data = open(sys.argv[1], "rb").read()
sys.addaudithook(refuse)
clonx.compile(data, sys.argv[2], bind={"axes": [1]}, target="cpu")
assert "libOpenCL" not in open("/proc/self/maps").read()
print(clonx.InferenceSession(data, plan="cpu").run(None, {"x": [[1] * 4] * 2, "axes": [1]})[0])
"""


def test_it_starts_no_process_and_writes_no_other_file(tmp_path):
    path, bundle = save_model(sum_over_given_axes(), tmp_path), tmp_path / "m.clonx"
    assert call(sys.executable, "-B", "-c", WATCHED, path, bundle, env=PACKAGE) == "[4. 4.]\n"
    assert set(tmp_path.iterdir()) == {path, bundle}


@pytest.mark.parametrize(
    ("model", "options", "kind", "words"),
    [
        (dense(), {"precision": "fp8"}, clonx.InvalidArgument, "fp32, tf32 and fp16"),
        (dense(), {"dim": {"batch": (8, 1, 2)}}, clonx.InvalidArgument, "`dim`"),
        (dense(), {"dim": {"batch": (1, 2)}}, clonx.InvalidArgument, "`dim`"),
        (dense(), {"dim": {"batch": 2**64 + 1}}, clonx.InvalidArgument, "`dim`"),
        (dense(), {"dim": {"rows": 1}}, clonx.InvalidGraph, "`dim`"),
        (dense(), {"shape": {"x": (1, 2.5)}}, clonx.InvalidArgument, "`shape`"),
        (dense(), {"shape": (1, 4)}, TypeError, "`shape`"),
        (dense(), {"outputs": "y\0z"}, clonx.InvalidArgument, "`outputs`"),
        (dense(), {"bind": {"x": ["text"]}}, clonx.InvalidArgument, "`bind`"),
        (dense(), {"bind": {"x": "absent.npy"}}, clonx.NoSuchFile, "absent.npy"),
        (dense(), {"state": {"y*": "x"}}, clonx.InvalidArgument, "`state`"),
        (dense(), {"precision": "fp16", "keep_fp32": "no"}, clonx.InvalidGraph, "`keep_fp32`"),
        (dense(), {"device": 0}, clonx.InvalidArgument, "`tune`"),
        (dense(), {"tune": -1}, clonx.InvalidArgument, "`tune`"),
        (dense(), {"tune": 1, "device": "abacus"}, clonx.Fail, "abacus"),
        (unsupported(), {}, clonx.InvalidGraph, "`outputs`"),
        (unsupported(), {"tune": True}, clonx.InvalidGraph, "`outputs`"),
    ],
)
def test_errors_name_keywords(compiled, model, options, kind, words):
    with pytest.raises(kind, match=words) as failure:
        compiled(model, **options)
    assert not FLAG.search(str(failure.value))


@pytest.mark.parametrize("library", ["libclonx.so", "libclonx-compiler.so"])
def test_no_message_of_a_library_names_a_flag(library):
    texts = call("readelf", "--string-dump=.rodata", BUILD / library, errors="replace")
    flags = set(re.findall(r"^  (--[\w-]+)", command("compile", "--help").stdout, re.MULTILINE))
    assert "`shape`" in texts and "--shape" in flags
    assert not flags.union(["--plan"]).intersection(re.findall(r"--[\w-]+", texts))


def test_a_refusal_says_what_would_cure_it(compiled):
    summed = sum_over_given_axes()
    summed.graph.node[0].name = "--sum"
    joined = parse("(seq(float[2]) x) => (float[?] y) { y = ConcatFromSequence<axis = 0>(x) }")
    for model, expected in [
        (summed, ("bind", "axes", "--sum")),
        (joined, ("length", "x", "")),
        (parse("(float[] x) => (float[] y) { y = Neg(x) }"), ("shape", "x", "")),
    ]:
        with pytest.raises(clonx.InvalidGraph, match=expected[2] or expected[1]) as failure:
            compiled(model)
        assert (failure.value.option, failure.value.input_name, failure.value.node) == expected


def test_a_notice_is_one_warning_at_the_callers_line(compiled):
    model = sum_over_given_axes()
    model.opset_import[0].version = 99
    with pytest.warns(UserWarning, match="opset 99") as caught:
        compiled(model, bind={"axes": [1]})
        session = clonx.InferenceSession(model.SerializeToString(), plan="cpu")
        for axis in 0, 1:
            session.run(None, {"x": X, "axes": [axis]})
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.filterwarnings("ignore:.*converted from")
def test_forms_of_a_bound_value(tmp_path, compiled):
    np.savez(tmp_path / "b.npz", B)
    save_tensor(tmp_path / "b.pb", B)
    files = [save(tmp_path / "b.npy", B), tmp_path / "b.npz", str(tmp_path / "b.pb")]
    arrays = [[1, -2], B.astype(">f4"), np.repeat(B, 2)[::2], B.astype(ml_dtypes.int4)]
    expected = compiled(difference(), bind={"b": B})
    assert_close(clonx.InferenceSession(expected).run(None, {"a": A}), [A - B])
    for value in *files, *arrays:
        assert compiled(difference(), bind={"b": value}) == expected
    with pytest.raises(clonx.InvalidArgument, match="would overwrite"):
        compiled(difference(), "b.npy", bind={"b": files[0]})


def test_tuning_takes_the_same_options(tmp_path, compiled):
    model = identity((np.float32, ["n", 1]), (np.float32, [2]), (np.float32, None))
    options = {"bind": {"x1": B}, "dim": {"n": (1, 2, 4)}, "shape": {"x2": ()}, "target": None}
    options["outputs"] = ["y1", "y0"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tuned = compiled(model, tune=1, **options)
    assert not any(FLAG.search(str(warning.message)) for warning in caught)
    assert tuned == compiled(model, tuning=tmp_path / "m.tuning.json", **options)


def test_threads_compile_side_by_side(compiled):
    def with_batch(batch, name):
        return compiled(dense(), f"{name}.clonx", dim={"batch": batch})

    batches = [1, 2, 7, 64] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(with_batch, batches, range(8)))
    assert together == [with_batch(batch, "alone") for batch in batches]
    assert_close(clonx.InferenceSession(together[1]).run(None, {"x": X}), [Y])


INTERRUPTED = """
import os, signal, sys, threading, time, clonx

def interrupt():
    while not os.path.exists("ir"):
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    clonx.compile("model.onnx", dump_ir="ir")
except KeyboardInterrupt:
    while threading.active_count() > 1:
        time.sleep(0.01)
    print(*sorted(os.listdir()))
"""


def test_ctrl_c_ends_a_compilation(tmp_path):
    save_model(large_graphs.residual(2000), tmp_path)
    assert call(sys.executable, "-c", INTERRUPTED, cwd=tmp_path, env=PACKAGE) == "ir model.onnx\n"


def test_a_decimal_comma_changes_nothing(tmp_path, monkeypatch, compiled):
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    numbers = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    # It complains of the categories that are missing, and writes the locale all the same.
    subprocess.run(["localedef", "-c", tmp_path / "comma"], input=numbers.encode(), check=False)
    if not (tmp_path / "comma" / "LC_NUMERIC").exists():
        pytest.skip("localedef needs the package locales")
    expected = compiled(HALVES)
    monkeypatch.setenv("LOCPATH", os.fspath(tmp_path))
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
        assert compiled(HALVES) == expected and b"0.5f" in expected
        assert locale.str(0.5) == "0,5"
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")
