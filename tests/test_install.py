"""Each way of installing clonx, used from outside the checkout to compile a model and run it."""

import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_models import WEIGHT, dense
from harness import ROOT, clonx, make_model, port
from harness_install import call, install, needed
from onnx.helper import make_node

VERSION = call(ROOT / "scripts/version").strip()
SONAMES = {f"lib{name}.so.{VERSION.split('.')[0]}" for name in ("clonx", "clonx-compiler")}
RUN_BUNDLE = ROOT / "runtime/examples/run_bundle.c"
READ_DIGIT = ROOT / "compiler/examples/read_digit.c"
ON_ONES = np.maximum(WEIGHT.sum(0), 0).tolist()
PROVIDER = "libclonx-onnxruntime.so"
FIRST_PIXELS = [0, 0, 0, 1, 1, 0, 0, 0, 0, 0]  # of the example's picture

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.19)
project(app C)
{find}
"""
CMAKE_PROGRAM = """
add_executable({name} "{source}")
target_link_libraries({name} PRIVATE {libraries})
"""
SCRIPT = """
import clonx, importlib.metadata
assert clonx.__version__ == importlib.metadata.version("clonx")
for model in "model.onnx", "model.clonx":
    for i, y in enumerate(clonx.InferenceSession(model).run(None, {"x": [[1] * 4]})[0][0]):
        print(f"y[{i}] = {y}")
"""
APPLICATION = """
import onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
assert session.get_providers()[0] == "OpenCLExecutionProvider"
for i, y in enumerate(session.run(None, {"x": [[1] * 4]})[0][0]):
    print(f"y[{i}] = {y}")
"""


def first_pixels():
    """It has the ports of the demo's model, and only one kernel to build."""
    nodes = [make_node("Flatten", ["x"], ["row"]), make_node("Gather", ["row", "i"], ["y"], axis=1)]
    ports = [port("x", shape=[1, 1, 8, 8])], [port("y", shape=[1, 10])]
    return make_model(nodes, *ports, {"i": np.arange(10)})


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    onnx.save(dense(), "model.onnx")
    onnx.save(first_pixels(), "digits.onnx")


def results(*command, env=None):
    return [float(value) for value in re.findall(r"= (\S+)", call(*command, env=env))]


def compile_with(command, env=None):
    assert call(command, "--version", env=env) == f"clonx {VERSION}\n"
    call(command, "compile", "model.onnx", "--dim", "batch=1", env=env)


def check_tree(prefix):
    """`prefix` need not be where the files were meant to go."""
    [description] = prefix.rglob("clonx.pc")
    env = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    pkg_config = ["pkg-config", f"--define-variable=prefix={prefix}", "clonx-compiler", "clonx"]
    assert call(*pkg_config, "--modversion", env=env).split() == [VERSION] * 2
    flags = shlex.split(call(*pkg_config, "--cflags", "--libs", env=env))
    call("cc", READ_DIGIT, "-o", "app", *flags)
    assert needed("app") >= SONAMES
    assert results("./app", "digits.onnx", env=env) == FIRST_PIXELS
    compile_with(prefix / "bin/clonx")
    assert (description.parents[1] / PROVIDER).exists() == (ROOT / "build" / PROVIDER).exists()


def build_with_cmake(folder, find, source, programs, *options):
    """Builds the source as out/NAME for each of `programs`, which gives its libraries by name."""
    text = CMAKE_PROJECT.format(find=find)
    for name, libraries in programs.items():
        text += CMAKE_PROGRAM.format(name=name, source=source, libraries=libraries)
    (folder / "CMakeLists.txt").write_text(text)
    call("cmake", "-G", "Ninja", "-S", folder, "-B", "out", *options)
    call("cmake", "--build", "out")


def check_python(folder, *pip_arguments, env=None):
    site = folder / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "-t", site, *pip_arguments, env=env)
    env = {"PYTHONPATH": site}
    compile_with(site / "bin/clonx", env)
    assert results(sys.executable, "-c", SCRIPT, env=env) == ON_ONES * 2
    assert (site / "clonx/py.typed").exists()
    if (ROOT / "build" / PROVIDER).exists():
        Path("app.py").write_text(APPLICATION)
        assert results(sys.executable, "-m", "clonx.onnxruntime", "app.py", env=env) == ON_ONES
    # Whatever else they need must come from the wheel.
    native = site / "clonx/native"
    loaded = "".join(
        call("ldd", binary) for binary in (native / "clonx", *native.glob("libclonx*"))
    )
    licences = (native / "LICENSES").read_text()
    for binary in native / "clonx", *native.glob("*.so*"):
        for name in needed(binary):
            if not re.match(r"lib(c|m|dl|pthread|z)\.|ld-", name):
                assert set(re.findall(rf"{re.escape(name)} => (.*)/", loaded)) == {str(native)}
                assert f"==== {name.split('.so')[0]}." in licences


def test_pkg_config_under_destdir(tmp_path):
    env = {"DESTDIR": tmp_path / "stage"}
    call("scripts/install", "/opt/my tools", "lib64", cwd=ROOT, env=env, umask=0o077)
    prefix = tmp_path / "stage/opt/my tools"
    assert all(path.stat().st_mode & stat.S_IROTH for path in prefix.rglob("*"))
    env = {"PKG_CONFIG_PATH": prefix / "lib64/pkgconfig"}
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "clonx", env=env))
    assert flags == ["-I/opt/my tools/include", "-L/opt/my tools/lib64", "-lclonx"]
    check_tree(prefix.rename(tmp_path / "moved"))


def test_cmake_package(tmp_path):
    find = f"""
        find_package(clonx 999 QUIET)
        if(clonx_FOUND)
          message(FATAL_ERROR "a version that is too new was found")
        endif()
        find_package(clonx {VERSION} EXACT REQUIRED)
        find_package(clonx 0.1...<999 REQUIRED)
        find_package(clonx REQUIRED)"""
    programs = {
        "shared": "clonx::compiler clonx::clonx",
        "static": "clonx::compiler_static clonx::static",
    }
    prefix = install(tmp_path)
    build_with_cmake(tmp_path, find, READ_DIGIT, programs, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert needed("out/shared") >= SONAMES and not needed("out/static") & SONAMES
    for name in programs:
        assert results(f"out/{name}", "digits.onnx") == FIRST_PIXELS


def test_manual_page_has_every_option(tmp_path):
    page = (install(tmp_path) / "share/man/man1/clonx.1").read_text().replace("\\-", "-")
    for name in "compile", "run", "bench", "check", "inspect", "devices":
        section = page.split(f".SS {name}\n")[1].split("\n.S")[0]
        for option in re.findall(r"^  (-[\w-]+)", clonx(name, "--help").stdout, re.MULTILINE):
            assert f".TP\n\\fB{option}\\fR" in section


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_deb(tmp_path):
    call("scripts/make-deb", tmp_path, cwd=ROOT, env={"DPKG_DEB_COMPRESSOR_LEVEL": 0})
    [package] = tmp_path.glob(f"clonx_{VERSION}_*.deb")
    assert "libopencl" in call("dpkg-deb", "--field", package, "Recommends")
    call("dpkg-deb", "--extract", package, "root")
    check_tree(tmp_path / "root/usr")


def test_runtime_as_source(tmp_path):
    call("scripts/copy-runtime-source", tmp_path / "clonx-runtime", "cc", cwd=ROOT)
    flags = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    find = "add_subdirectory(clonx-runtime)"
    build_with_cmake(tmp_path, find, RUN_BUNDLE, {"app": "clonx::clonx"}, flags)
    clonx("compile", "model.onnx", "--dim", "batch=1")
    assert results("out/app", "model.clonx") == ON_ONES


def test_wheel(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    call(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, ROOT)
    [wheel] = tmp_path.glob(f"clonx-{VERSION}-py3-none-*linux*.whl")
    check_python(tmp_path, "--no-index", wheel)


@pytest.mark.slow
def test_ninja_install(tmp_path):
    call("ninja", "-C", ROOT, "install", env={"DESTDIR": tmp_path / "stage"})
    [command] = tmp_path.glob("stage/**/bin/clonx")
    check_tree(command.parents[1])


@pytest.mark.slow
def test_pip_install_from_git(tmp_path):
    """This builds the last commit from nothing, so it leaves out optimisation."""
    check_python(tmp_path, f"git+{ROOT.as_uri()}", env={"CFLAGS": "-O0 -g0"})


@pytest.mark.slow
def test_pip_names_a_missing_build_dependency(tmp_path):
    with pytest.raises(AssertionError, match="apt-get install binutils"):
        check_python(tmp_path, f"git+{ROOT.as_uri()}", env={"OBJCOPY": "absent"})
