"""configure's messages, and what the libraries export."""

import shutil
import subprocess

import pytest
from harness import BUILD, ROOT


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


@pytest.mark.parametrize(("library", "flag"), [("libclonx.so", "-D"), ("libclonx.a", "-g")])
def test_libraries_export_only_the_api(library, flag):
    listing = subprocess.check_output(["nm", flag, "--defined-only", BUILD / library], text=True)
    names = [line.split()[2] for line in listing.splitlines() if len(line.split()) == 3]
    assert "clonx_run" in names
    assert [name for name in names if not name.startswith("clonx_")] == []
