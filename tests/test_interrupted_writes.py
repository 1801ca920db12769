"""A kill or a full disk leaves the old bundle and tuning file whole, and nothing beside them."""

import json
import os
import signal
import subprocess

import pytest
from cli_models import dense
from harness import ROOT, clonx, save_model

TUNE = ("--tune=1", "--target", "portable")


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """The environment that preloads the faulty disk."""
    library = tmp_path_factory.mktemp("disk") / "faulty.so"
    source = ROOT / "tests" / "preloads" / "faulty_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Beside it lie a bundle and a tuning file, both unlike what the tests would write."""
    path = save_model(dense(), tmp_path_factory.mktemp("old"))
    clonx("compile", path, *TUNE)
    tuning = path.with_suffix(".tuning.json")
    tuning.write_text(json.dumps(json.loads(tuning.read_text())))
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("options", [(), TUNE], ids=["compile", "tune"])
def test_a_full_disk(model, disk, options):
    old = contents(model.parent)
    assert "free some space" in clonx("compile", model, *options, env=disk, status=1).stderr
    assert contents(model.parent) == old


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
@pytest.mark.parametrize("options", [(), TUNE], ids=["compile", "tune"])
def test_a_kill(model, disk, options, ending):
    old = contents(model.parent)
    clonx("compile", model, *options, env={**disk, "SIGNAL": str(ending.value)}, status=-ending)
    new = contents(model.parent)
    assert {name: new[name] for name in old} == old
    if ending != signal.SIGKILL or has_nameless_files(model.parent):
        assert new == old
