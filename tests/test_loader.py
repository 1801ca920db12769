"""Finding OpenCL at run time: where there is none, under phones' names, and behind a tool."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, clonx
from harness_install import call, needed

DIGITS = ROOT / "models" / "demo" / "digits.onnx"
DEMO = "run", DIGITS, DIGITS.with_name("sample.png"), "--top", 1
PROVIDER = BUILD / "libclonx-onnxruntime.so"
ABSENT = "OpenCL is not installed"


@pytest.fixture
def hidden(tmp_path):
    """An environment in which empty files hide the system's loader."""
    for name in "libOpenCL.so.1", "libOpenCL.so":
        (tmp_path / name).touch()
    real = Path(call("cc", "-print-file-name=libOpenCL.so").strip()).resolve()
    paths = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": ROOT / "python", "REAL_OPENCL": real}
    return {name: str(path) for name, path in paths.items()}


def make_library(path, source):
    call("cc", "-shared", "-fPIC", "-xc", "-", "-o", path, input=source)


def python(env, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_nothing_links_opencl():
    for binary in BUILD / "clonx", *BUILD.glob("libclonx*.so"):
        assert not any("OpenCL" in name for name in needed(binary))


def test_without_it_the_command_compiles_and_names_the_remedy(hidden, tmp_path):
    bundle = tmp_path / "digits.clonx"
    clonx("compile", DIGITS, "--target", "portable", "-o", bundle, env=hidden)
    assert "portable" in clonx("inspect", bundle, env=hidden).stdout
    for arguments in ["devices"], ["devices", "--test"], DEMO, ["bench", bundle]:
        message = " ".join(clonx(*arguments, status=1, env=hidden).stderr.split())
        assert ABSENT in message and "install ocl-icd-libopencl1" in message


@pytest.mark.parametrize(
    "arguments", [["-m", "clonx", "devices"], ["-c", "import clonx; clonx.devices()"]]
)
def test_without_it_python_names_the_remedy(hidden, arguments):
    result = python(hidden, *arguments)
    assert result.returncode == 1 and "ocl-icd-libopencl1" in result.stderr


@pytest.mark.skipif(not PROVIDER.exists(), reason="built without the provider")
def test_without_it_the_provider_lists_no_device(hidden):
    script = f"""import onnxruntime as ort
ort.register_execution_provider_library("clonx", "{PROVIDER}")
print(*{{device.ep_name for device in ort.get_ep_devices()}})"""
    result = python(hidden, "-c", script)
    assert result.stdout == "CPUExecutionProvider\n" and ABSENT in result.stderr


@pytest.mark.parametrize("name", ["libOpenCL.so", "libGLES_mali.so", "libPVROCL.so"])
def test_a_makers_library_is_found(hidden, tmp_path, name):
    (tmp_path / name).unlink(missing_ok=True)
    (tmp_path / name).symlink_to(hidden["REAL_OPENCL"])
    assert clonx("devices", env=hidden).stdout == clonx("devices").stdout


def test_a_pixels_library_is_enabled_and_asked(hidden, tmp_path):
    source = (ROOT / "tests" / "preloads" / "pixel_driver.c").read_text()
    make_library(tmp_path / "libOpenCL-pixel.so", source)
    assert clonx(*DEMO, env=hidden).stdout == clonx(*DEMO).stdout


def test_a_library_that_lacks_a_function_is_named_and_passed_over(hidden, tmp_path):
    make_library(tmp_path / "libOpenCL.so", "int clBuildProgram(void) { return -1; }")
    message = " ".join(clonx("devices", status=1, env=hidden).stderr.split())
    assert "libOpenCL.so lacks clCreateBuffer" in message
    (tmp_path / "libGLES_mali.so").symlink_to(hidden["REAL_OPENCL"])
    assert clonx(*DEMO, env=hidden).stdout == clonx(*DEMO).stdout


TRACER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count) {
    fputs("traced\\n", stderr);
    return ((__typeof__(clGetPlatformIDs) *)dlsym(RTLD_NEXT, __func__))(room, platforms, count);
}"""


def test_a_preloaded_tool_that_links_no_opencl_passes_calls_on(tmp_path):
    make_library(tmp_path / "tracer.so", TRACER)
    env = {"LD_PRELOAD": str(tmp_path / "tracer.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    result = clonx(*DEMO, env=env)
    assert "traced" in result.stderr and result.stdout == clonx(*DEMO).stdout


ASKER = """import ctypes, sys
ask = ctypes.CDLL(sys.argv[1]).clonx_opencl_function
ask.restype = ctypes.c_void_p
print(*(bool(ask(name)) for name in (b"clCreateImage2D", b"clNoSuchThing", None)))
print(hasattr(ctypes.CDLL(None), "clFinish"))"""


def test_an_application_can_ask_for_a_function_and_sees_no_new_names(hidden):
    for env, answers in ({}, "True False False"), (hidden, "False False False"):
        assert python(env, "-c", ASKER, BUILD / "libclonx.so").stdout == f"{answers}\nFalse\n"
