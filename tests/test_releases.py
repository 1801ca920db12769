"""What each release wrote and offered still works. The files in releases/VERSION never change."""

import json
import struct

import clonx as package
import numpy as np
import pytest
from harness import ROOT, assert_close, clonx, save_model
from releases import interface
from releases.samples import parse

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "releases").glob("*/interface.txt"))
BUNDLES = [bundle for release in RELEASES for bundle in sorted(release.glob("*.clonx"))]
VERSION_OFFSET = 8
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def recorded_runs(path):
    runs = {}
    for key, array in np.load(path).items():
        run, side, name = key.split("/")
        runs.setdefault(run, {"input": {}, "output": {}})[side][name] = array
    return [(run["input"], run["output"]) for run in runs.values()]


def replay(bundle, record, plan):
    """The runs share a session, and so any state."""
    session = package.InferenceSession(bundle, plan=plan)
    tolerance = {"l2": 2e-3} if bundle.stem == "half" else {}
    for inputs, outputs in recorded_runs(record):
        assert_close(session.run(list(outputs), inputs), list(outputs.values()), **tolerance)
    return session


def test_the_first_release_is_on_record():
    first = {bundle.stem for bundle in BUNDLES if bundle.parent.name == "0.1.0"}
    assert first == {"static", "dynamic", "half", "control_flow", "state", "tuned"}


@pytest.mark.parametrize("plan", [None, "gpu", "portable"])
@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_bundle_gives_its_outputs(bundle, plan):
    replay(bundle, bundle.with_suffix(".npz"), plan)


@each_release
def test_a_tuning_file_is_used_whole(release, tmp_path):
    tuning = json.loads((release / "tuned.json").read_text())
    here = next(device["short_name"] for device in package.devices() if device["default"])
    for device in tuning["devices"]:
        device["name"] = here
    path, bundle = tmp_path / "tuned.json", tmp_path / "tuned.clonx"
    path.write_text(json.dumps(tuning))
    notices = clonx("compile", release / "tuned.onnx", "--tuning", path, "-o", bundle).stderr
    assert notices == ""
    for device in tuning["devices"]:
        session = replay(bundle, release / "tuned.npz", device["target"])
        has_gains = any(entry["schedule"] for entry in device["kernels"].values())
        assert session._program.model().report["tuned"] == has_gains


def test_a_tuning_key_outlives_exact_division(tmp_path):
    """Release 0.1.0, which divided as the device does, gave this kernel this key."""
    model = parse("""(float[256, 256] a, float[256, 256] b) => (float[256, 256] y)
        { q = Div(a, b) r = Sqrt(q) y = Floor(r) }""")
    kernels = {"751a2cc837d90218": {"schedule": "pointwise width=4 item_m=2"}}
    devices = [{"name": "a card", "target": "gpu", "kernels": kernels}]
    path = tmp_path / "tuned.json"
    path.write_text(json.dumps({"format": "clonx-tuning", "version": 1, "devices": devices}))
    assert clonx("compile", save_model(model, tmp_path), "--tuning", path).stderr == ""


@each_release
def test_nothing_has_left_the_interface(release, tmp_path):
    promised = set((release / "interface.txt").read_text().splitlines())
    assert sorted(promised - interface.describe(release, tmp_path)) == []


def test_a_newer_format_is_refused_by_name(tmp_path):
    contents = bytearray(BUNDLES[0].read_bytes())
    struct.pack_into("<I", contents, VERSION_OFFSET, 1000)
    (tmp_path / "new.clonx").write_bytes(contents)
    message = clonx("inspect", tmp_path / "new.clonx", status=1).stderr
    assert "format version 1000" in message
    assert "upgrade clonx" in message
