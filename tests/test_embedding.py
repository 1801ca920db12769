"""libclonx as an application gets it: its size and needs, other platforms, threads and examples."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD,
    ROOT,
    clonx,
    compile_model,
    make_model,
    port,
    run_onnxruntime,
    sanitizer_settings,
)
from harness_install import call, install
from onnx.helper import make_node
from test_pre import camera

DIGITS = ROOT / "models" / "demo" / "digits.onnx"
SOURCES = sorted({*ROOT.glob("runtime/**/*.c")} - {*ROOT.glob("runtime/examples/**/*.c")})
SOURCES.append(BUILD / "gen" / "runtime" / "bundle.pb-c.c")
FLAGS = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-D_XOPEN_SOURCE=700"]
FLAGS += [f"-I{ROOT}", f"-I{BUILD / 'gen'}", f"-I{ROOT / 'runtime' / 'include'}"]


def test_the_library_is_small_and_needs_little(tmp_path):
    stripped = tmp_path / "libclonx.so"
    call("strip", "-o", stripped, BUILD / "libclonx.so")
    assert stripped.stat().st_size <= 220_000
    needed = set(re.findall(r"NEEDED.*\[lib(\w+)\.so", call("readelf", "-d", stripped)))
    # An older glibc keeps its threads and dlopen in libraries of their own.
    assert {"c"} <= needed <= {"c", "m", "pthread", "dl"}


@pytest.mark.parametrize(
    "compiler",
    ["aarch64-linux-gnu-gcc", pytest.param("x86_64-w64-mingw32-gcc", marks=pytest.mark.slow)],
)
def test_the_runtime_cross_compiles(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    for header in ["CL", "protobuf-c", "xxhash.h"]:
        (tmp_path / header).symlink_to(Path("/usr/include") / header)
    options = ["-DCLONX_BUILDING_DLL", "-isystem", tmp_path, "-r", "-nostdlib"]
    call(compiler, *FLAGS, *options, *SOURCES, "-o", tmp_path / "clonx.o")
    nm = compiler.replace("gcc", "nm")
    assert "clonx_run" in call(nm, "--defined-only", tmp_path / "clonx.o")
    assert not re.search(r"\b(clx|clonx)_", call(nm, "--undefined-only", tmp_path / "clonx.o"))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    weights = {"w": np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)}
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), make_node("Softmax", ["h"], ["y"])]
    model = make_model(nodes, [port("x", shape=["n", 8])], [port("y")], weights)
    return compile_model(model, tmp_path_factory.mktemp("dense"))


def test_threads_agree_and_memory_is_flat(dense):
    report = json.loads(call(BUILD / "tools" / "soak", dense, 1000, 20000, 10))
    assert report["mismatches"] == 0
    assert report["growth_over_runs"] < 20000 * 8


def test_threads_are_clean_under_thread_sanitizer(dense, tmp_path):
    program = tmp_path / "soak"
    sources = [*SOURCES, ROOT / "tests" / "tools" / "soak.c"]
    libraries = ["-lprotobuf-c", "-ldl", "-lm", "-pthread"]
    call("cc", *FLAGS, "-g", "-fsanitize=thread", *sources, "-o", program, *libraries)
    # The driver is not instrumented, so the sanitizer cannot see how it synchronises.
    options = "halt_on_error=1 ignore_noninstrumented_modules=1"
    settings = {**sanitizer_settings(), "TSAN_OPTIONS": options}
    assert json.loads(call(program, dense, 200, 10, 2, env=settings))["mismatches"] == 0


def test_classify(tmp_path):
    source = ROOT / "runtime" / "examples" / "classify.c"
    assert len(source.read_text().splitlines()) < 40
    bundle, picture = compile_model(DIGITS, tmp_path), DIGITS.with_name("sample.png")
    clonx("run", bundle, picture, "-o", tmp_path)
    scores = np.load(tmp_path / "output_0.npy")[0]
    found = re.fullmatch(
        r"class (\d), score (.*)\n", call(BUILD / "examples" / "classify", bundle, picture)
    )
    assert int(found[1]) == scores.argmax()
    assert float(found[2]) == pytest.approx(scores.max(), rel=1e-4)


def drawn_frame(time):
    y, x, channel = np.indices((48, 64, 3))
    is_lit = (abs(x - 8 * time) < 6) | (y == 5 * time)
    return np.where(is_lit, 255 - 40 * channel, 0).astype(np.uint8)[None]


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_frames(tmp_path):
    prefix, folder = install(tmp_path), tmp_path / "frames"
    source = ROOT / "runtime" / "examples" / "frames"
    call("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", folder)
    pre = camera(tmp_path)
    lines = call(folder / "frames", compile_model(DIGITS, tmp_path, "--pre", pre)).splitlines()
    assert len(lines) == 8
    for time, line in enumerate(lines):
        (image,) = run_onnxruntime(pre, {"frame": drawn_frame(time)})
        scores = run_onnxruntime(DIGITS, {"image": image})[0][0]
        best, score = line.split()
        assert (int(best), float(score)) == (scores.argmax(), pytest.approx(scores.max(), rel=1e-3))
