"""The cross-build for Windows, under wine, which passes OpenCL on to this machine's driver.

It needs ./configure --host=x86_64-w64-mingw32 --install-deps. The tests of the wheel also need
Windows' Python, in the folder that CLONX_WINDOWS_PYTHON names.
"""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from backend_cases import tolerance_options
from caches import CACHE
from checker import check_folders
from cli_models import X, Y, dense
from harness import BUILD, ROOT, assert_close, compile_model, save_model
from harness_install import call
from specimens import SPECIMENS, dim_options
from test_backend_cases import CASES, covering_sample

HOST = "x86_64-w64-mingw32"
CROSS_BUILD = BUILD / HOST
PYTHON = os.environ.get("CLONX_WINDOWS_PYTHON")
DEMO = ROOT / "models/demo"
# No code page has all of these, and the last takes two of UTF-16's units.
ODD_NAME = "é Ж 模型 🙂"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("wine"), reason="wine is not installed"),
    pytest.mark.skipif(not (CROSS_BUILD / "build.ninja").exists(), reason=f"needs --host={HOST}"),
]


def build(target):
    call("ninja", "-C", ROOT, "-f", f"build/{HOST}/build.ninja", target)


def unpack(pattern, folder):
    with zipfile.ZipFile(max(BUILD.glob(f"dist/{pattern}"), key=os.path.getmtime)) as archive:
        archive.extractall(folder)


def spelled(word):
    """Drive Z is the root."""
    return "Z:" + str(word).replace("/", "\\") if isinstance(word, Path) else str(word)


def wine(*words, status=0, env=None, **options):
    done = subprocess.run(
        ["wine", *map(spelled, words)],
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=900,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The unpacked zip, with wine ready to run it."""
    build("zip")
    folder = tmp_path_factory.mktemp("windows") / ODD_NAME
    unpack("clonx-*-windows-x86_64.zip", folder)
    CACHE.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(CACHE / "wine"))
        patch.setenv("WINEDEBUG", "-all")
        # No downloads, menus or debugger. NumPy and ONNX Runtime need the libraries beside Python.
        patch.setenv(
            "WINEDLLOVERRIDES",
            "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase,msvcp140=n,b",
        )
        patch.setenv("LC_ALL", "C.UTF-8")
        patch.delenv("CLONX_CACHE_DIR")
        (CACHE / "wine").mkdir(exist_ok=True)
        # Wine's services stay, or else each run would start them and wait for their end.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(["wineserver", "--persistent"], **quiet)
        subprocess.run(["wine", "winecfg", "-v", "win10"], check=True, **quiet)
        yield next(folder.iterdir())
        subprocess.run(["wineserver", "--kill"])


@pytest.fixture
def clonx(package):
    return lambda *words, **options: wine(package / "bin/clonx.exe", *words, **options)


@pytest.fixture
def folder(tmp_path):
    """Its path is longer than the 260 characters that Windows' plain calls take."""
    path = tmp_path.joinpath(*[ODD_NAME * 10] * 3)
    path.mkdir(parents=True)
    return path


def test_the_demo(clonx, folder):
    model, picture = (
        shutil.copy(DEMO / name, folder / name) for name in ("digits.onnx", "sample.png")
    )
    bundle = folder / "digits.clonx"
    assert f"wrote {spelled(bundle)}" in clonx("compile", model).stdout
    clonx("run", bundle, picture, "-o", folder / "made/here")
    call(BUILD / "clonx", "run", bundle, picture, "-o", folder / "linux")
    [ours], [linux] = (folder / "made/here").iterdir(), (folder / "linux").iterdir()
    np.testing.assert_array_equal(np.load(ours), np.load(linux))
    assert json.loads(clonx("bench", bundle, "--runs=2", "--json").stdout)["median_ms"] > 0
    clonx("check", model, picture)


def test_a_sample_of_the_backend_cases(package):
    cases = [CASES[name] for name in covering_sample()[::6]]
    assert len(cases) > 25
    command = [
        "wine",
        package / "bin/clonx.exe",
        "check",
        *tolerance_options(CASES["node/test_abs"]),
    ]
    verdicts = check_folders(command, cases)
    assert {case.name: verdict for case, verdict in verdicts.items() if not verdict.passed} == {}


@pytest.mark.parametrize("specimen", SPECIMENS, ids=lambda specimen: specimen.__name__)
def test_a_bundle_is_the_same_as_on_linux(specimen, clonx, tmp_path):
    cases, _, typical = specimen()
    options = [*dim_options(typical), "--precision=fp16"]
    linux = compile_model(cases.model(), tmp_path, *options)
    clonx("compile", tmp_path / "model.onnx", "-o", tmp_path / "windows.clonx", *options)
    assert (tmp_path / "windows.clonx").read_bytes() == linux.read_bytes()


def test_the_cache_is_in_the_local_application_data(clonx, tmp_path):
    def cache(*options):
        return json.loads(clonx("cache", "--json", *options).stdout)

    home = wine("cmd", "/c", "echo %LOCALAPPDATA%").stdout.strip()
    assert cache("--clear")["folder"] == home + "\\clonx"
    model = save_model(dense(), tmp_path)
    for _ in range(2):
        clonx("bench", model, "--runs=1")
        assert cache()["models"]["count"] == 1
    assert cache("--clear")["models"]["count"] == 0
    clonx("bench", model, "--runs=1", env={"CLONX_CACHE_DIR": spelled(tmp_path / ODD_NAME)})
    assert {path.suffix for path in (tmp_path / ODD_NAME).iterdir()} >= {".clonx-model"}


def test_external_data_must_lie_beside_the_model(clonx, folder):
    path = folder / "inner/model.onnx"
    path.parent.mkdir()
    onnx.save(dense(), path, save_as_external_data=True, location=ODD_NAME, size_threshold=0)
    np.save(folder / "x.npy", X)
    clonx("run", path, folder / "x.npy", "-o", folder / "out")
    assert_close([np.load(next((folder / "out").iterdir()))], [Y])
    outside = (path.parent / ODD_NAME).rename(folder / "data")
    model = onnx.load(path, load_external_data=False)
    for location in "..\\data", spelled(outside), "Z:data":
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "outside the model's folder" in clonx("compile", path, status=1).stderr


def test_a_file_is_replaced_but_never_one_that_is_read(clonx, tmp_path):
    save_model(dense(), tmp_path)
    (tmp_path / "model.clonx").write_text("old")
    clonx("compile", "model.onnx", cwd=tmp_path)
    clonx("compile", "model.onnx", "-o", "NUL", cwd=tmp_path)
    assert (tmp_path / "model.clonx").read_bytes().startswith(b"\x89CLONX\r\n")
    refusal = clonx("bench", "model.clonx", "--trace", ".\\MODEL.CLONX", cwd=tmp_path, status=2)
    assert "overwrite" in refusal.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.clonx", "model.onnx"]


def test_tuning_starts_its_child_processes(clonx, tmp_path):
    clonx("compile", save_model(dense(), tmp_path), "--tune=2")
    [tuned] = json.loads((tmp_path / "model.tuning.json").read_text())["devices"]
    assert tuned["name"] in clonx("devices").stdout


def test_a_program_links_with_both_libraries(package):
    program, source = package / "bin/read_digit.exe", ROOT / "compiler/examples/read_digit.c"
    call(f"{HOST}-gcc", source, "-I", package / "include", *package.glob("lib/*"), "-o", program)
    lines = wine(program, DEMO / "digits.onnx").stdout.splitlines()
    assert np.argmax([float(line.split()[-1]) for line in lines]) == 1


@pytest.fixture(scope="module")
def python(package, tmp_path_factory):
    if not PYTHON:
        pytest.skip("CLONX_WINDOWS_PYTHON is not set")
    build("wheel")
    # ONNX Runtime takes a plug-in only from a path that the system's code page can spell.
    site = tmp_path_factory.mktemp("wheel") / "é"
    unpack("clonx-*-py3-none-win_amd64.whl", site)
    settings = {"PYTHONPATH": spelled(site), "PYTHONUTF8": "1"}
    program = Path(PYTHON).resolve() / "python.exe"
    return lambda *words, **options: wine(program, *words, env=settings, **options)


OWN_SESSIONS = """
import os, pickle, sys, clonx, numpy as np
model, x = sys.argv[1], np.load("x.npy")
bundle = clonx.compile(model, binaries=True)
sessions = [clonx.InferenceSession(path) for path in (model, bundle)]
os.remove(model)
os.remove(bundle)
sessions.append(pickle.loads(pickle.dumps(sessions[0])))
np.save("y.npy", [session.run(None, {"x": x})[0] for session in sessions])
"""

ONNXRUNTIME_SESSIONS = """
import sys, numpy as np, onnxruntime as ort
model, x = sys.argv[1], np.load("x.npy")
def run(path, **config):
    options = ort.SessionOptions()
    for key, value in {"session.disable_cpu_ep_fallback": "1", **config}.items():
        options.add_session_config_entry(key, value)
    session = ort.InferenceSession(path, options, enable_fallback=0)
    assert session.get_providers()[0] == "OpenCLExecutionProvider"
    return session.run(None, {"x": x})[0]
results = [run(model), run(model, **{"ep.context_enable": "1"})]
np.save("y.npy", [*results, run(model.replace(".onnx", "_ctx.onnx"))])
"""


@pytest.mark.parametrize(
    ("launcher", "script"),
    [([], OWN_SESSIONS), (["-m", "clonx.onnxruntime"], ONNXRUNTIME_SESSIONS)],
    ids=["package", "provider"],
)
def test_the_wheel_runs_a_model(launcher, script, python, tmp_path):
    model = tmp_path / f"{ODD_NAME}.onnx"
    onnx.save(dense(), model, save_as_external_data=True, location=ODD_NAME, size_threshold=0)
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "app.py").write_text(script)
    python(*launcher, "app.py", model, cwd=tmp_path)
    assert_close(list(np.load(tmp_path / "y.npy")), [Y] * 3)


def test_the_wheel_has_the_command(python):
    assert python("-m", "clonx", "--version").stdout.startswith("clonx ")
    assert ODD_NAME in python("-m", "clonx", ODD_NAME, status=2).stderr
