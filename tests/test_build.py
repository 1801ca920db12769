"""configure's messages, and what the libraries export."""

import re
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT
from harness_install import call, needed


def configure(folder, *args):
    shutil.copy(ROOT / "configure", folder)
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    return subprocess.run([folder / "configure", *args], capture_output=True, text=True)


def test_unknown_option(tmp_path):
    result = configure(tmp_path, "--fast")
    assert result.returncode == 2
    assert "unknown option '--fast'" in result.stderr


def test_everything_missing_is_named_with_its_package(tmp_path):
    result = configure(tmp_path, "CFLAGS=-nostdinc", "OBJCOPY=absent", "PYTHON=absent")
    assert result.returncode == 1
    for word in ["gcc", "binutils", "python3-venv", "--install-deps"]:
        assert word in result.stderr
    assert not (tmp_path / "build").exists()


@pytest.mark.parametrize(("suffix", "flag"), [(".so", "-D"), (".a", "-g")])
@pytest.mark.parametrize(
    ("library", "header"),
    [
        ("libclonx", "runtime/include/clonx.h"),
        ("libclonx-compiler", "compiler/include/clonx_compiler.h"),
    ],
)
def test_libraries_export_only_the_api(library, header, suffix, flag):
    listing = call("nm", flag, "--defined-only", BUILD / f"{library}{suffix}")
    names = {line.split()[2] for line in listing.splitlines() if len(line.split()) == 3}
    declared = re.findall(r"^CLONX_API [^(]*(clonx_\w+)\(", (ROOT / header).read_text(), re.M)
    assert names == set(declared)


def test_the_compiler_needs_neither_opencl_nor_libclonx():
    for name in needed(BUILD / "libclonx-compiler.so"):
        assert re.match(r"lib(c|m|pthread|cjson)\.|ld-", name)
    assert not re.search(r"U (cl[A-Z]|clonx_|clx_)", call("nm", BUILD / "libclonx-compiler.a"))
