"""compile --binaries: what a bundle carries, and what a first start from it still builds."""

import json

import clonx as package
import numpy as np
import pytest
from drivers import VENDORS, preload
from harness import assert_close, clonx, run_onnxruntime, save_model
from releases.samples import parse

pytestmark = pytest.mark.skipif(not (VENDORS / "pocl.icd").exists(), reason="needs PoCL")

POCL = {"OCL_ICD_VENDORS": str(VENDORS / "pocl.icd"), "OCL_ICD_FILENAMES": "", "CLONX_DEVICE": ""}
NEGATION = "(float[3] x) => (float[3] y) { y = Neg(x) }"


def binaries_of(bundle):
    return json.loads(clonx("inspect", bundle, "--json").stdout)["binaries"]


def test_a_first_start_compiles_nothing_for_any_shape_or_form(tmp_path):
    def compilations(*words):
        """What PoCL says that it has made, given empty caches."""
        caches = tmp_path / f"caches-{len(list(tmp_path.iterdir()))}"
        env = {"POCL_CACHE_DIR": str(caches), "CLONX_CACHE_DIR": str(caches), "POCL_DEBUG": "all"}
        log = clonx(*words, env=POCL | env).stderr
        return [work for work in ("building from sources", "Built a specialized") if work in log]

    model = parse("(float[n, 2] x) => (float[] y) { s = Squeeze(x) y = Softmax(s) }")
    bundle, file = tmp_path / "model.clonx", tmp_path / "x.npy"
    assert len(compilations("compile", save_model(model, tmp_path), "--binaries")) == 2
    assert json.loads(clonx("inspect", bundle, "--json").stdout)["forms"] > 1
    for rows in 1, 7, 100_000:
        x = np.random.default_rng(rows).random((rows, 2), np.float32)
        np.save(file, x)
        assert compilations("run", bundle, file, "-o", tmp_path) == []
        assert_close([np.load(tmp_path / "output_0.npy")], run_onnxruntime(model, {"x": x}))


def test_each_device_takes_its_own_binaries_and_others_the_source(tmp_path):
    cards = [f"Portable Computing Language|CPU {name}|Maker||2|8|3000|1|none" for name in "AB"]
    env = POCL | preload("odd_machine", tmp_path)
    env |= {"MACHINE": "\n".join(cards), "POCL_DEVICES": "basic basic"}
    bundle = tmp_path / "model.clonx"

    def kernels_from_binaries(device):
        report = clonx("bench", bundle, "--runs=1", "--warmup=0", "--json", device, env=env).stdout
        return json.loads(report)["kernels_from_binaries"]

    a, b = "--device=CPU A", "--device=CPU B"
    clonx("compile", save_model(parse(NEGATION), tmp_path), "--binaries", a, env=env)
    assert [kernels_from_binaries(device) for device in (a, b)] == [1, 0]
    for device in b, a:
        clonx("compile", bundle, "--binaries", device, env=env)
    assert [kernels_from_binaries(device) for device in (a, b)] == [1, 1]
    listed = [(entry["device"], entry["programs"]) for entry in binaries_of(bundle)]
    assert listed == [("CPU B", 1), ("CPU A", 1)]
    assert "for CPU A with driver" in clonx("inspect", bundle).stdout


def test_from_python_and_what_is_refused(tmp_path):
    plain = package.compile(save_model(parse(NEGATION), tmp_path), target="portable")
    before = plain.read_bytes()
    bundle = package.compile(plain, tmp_path / "shipped.clonx", binaries=True)
    assert binaries_of(plain) == [] and binaries_of(bundle)[0]["plan"] == "portable"
    x = np.float32([1, 2, 3])
    assert_close(package.InferenceSession(bundle).run(None, {"x": x}), [-x])

    with pytest.raises(package.InvalidArgument, match="`precision` is for compiling"):
        package.compile(plain, binaries=True, precision="fp16")
    with pytest.raises(package.Fail, match="abacus"):
        package.compile(plain, binaries=True, device="abacus")
    assert plain.read_bytes() == before

    damaged = bytearray(bundle.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    with pytest.raises(package.InvalidProtobuf, match="checksum"):
        package.InferenceSession(bytes(damaged))
