"""The blur and embedding examples, run as their own instructions say."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, clonx
from harness_install import call
from PIL import Image

BLUR = ROOT / "runtime/examples/blur"
EMBED = ROOT / "python/examples"
JNA = Path("/usr/share/java/jna.jar")
LIBRARY = {"LD_LIBRARY_PATH": BUILD}
PACKAGE = {"PYTHONPATH": ROOT / "python"}

PICTURE = np.random.default_rng(1).integers(0, 256, (37, 53, 3), np.uint8)
SENTENCES = [f"The number {n} is {'rather ' * (n % 5)}{('even', 'odd')[n % 2]}." for n in range(40)]


@pytest.fixture
def blur(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call(sys.executable, BLUR / "make_model.py", "blur.onnx")
    clonx("compile", "blur.onnx")
    for name in "photo.png", "photo.ppm":
        Image.fromarray(PICTURE).save(name)


def assert_blurred(path):
    offsets = np.arange(-6, 7)
    weights = np.exp(-(offsets[:, None] ** 2 + offsets**2) / 8)
    padded = np.pad(PICTURE, [(6, 6), (6, 6), (0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape, (0, 1))
    exact = np.tensordot(windows, weights / weights.sum())
    np.testing.assert_allclose(np.asarray(Image.open(path)), exact, rtol=0, atol=0.501)


def test_blur_with_the_command(blur):
    clonx("run", "blur.clonx", "photo.png", "-o", "blurred", "--format", "png")
    assert_blurred("blurred/output_0.png")


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("javac") and JNA.exists()), reason="needs default-jdk and libjna-java"
)
def test_blur_from_java(blur):
    call("java", "-cp", JNA, BLUR / "Blur.java", "blur.clonx", "photo.png", "out.png", env=LIBRARY)
    assert_blurred("out.png")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("julia"), reason="needs julia")
def test_blur_from_julia(blur):
    call("julia", BLUR / "blur.jl", "blur.clonx", "photo.ppm", "out.ppm", env=LIBRARY)
    assert_blurred("out.ppm")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The sentences' file, and what the example gives with onnxruntime in place of clonx."""
    folder = tmp_path_factory.mktemp("embeddings")
    script = (EMBED / "embed_sentences.py").read_text()
    assert script.count("import clonx as ort") == 1
    (folder / "original.py").write_text(script.replace("import clonx", "import onnxruntime"))
    (folder / "sentences.txt").write_text("\n".join(SENTENCES))
    call(sys.executable, "original.py", "sentences.txt", "expected.npy", cwd=folder)
    return folder / "sentences.txt", np.load(folder / "expected.npy")


@pytest.mark.slow
def test_an_onnxruntime_script_with_only_its_import_changed(tmp_path, reference):
    sentences, expected = reference
    call(sys.executable, EMBED / "embed_sentences.py", sentences, tmp_path / "out.npy", env=PACKAGE)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-5)


@pytest.mark.slow
def test_ray_data(tmp_path, reference):
    import pyarrow.parquet

    sentences, expected = reference
    two_devices = PACKAGE | {"POCL_DEVICES": "pthread pthread"}
    call(sys.executable, EMBED / "embed_with_ray.py", sentences, tmp_path / "out", env=two_devices)
    rows = pyarrow.parquet.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(SENTENCES)
    for row in rows:
        np.testing.assert_allclose(
            row["embedding"], expected[SENTENCES.index(row["text"])], atol=1e-5
        )
