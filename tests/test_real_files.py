"""Files and names as people really have them give the results of clean ones, or are named."""

import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile

import clonx as package
import numpy as np
import onnx
import pytest
from cli_models import X, Y, dense, difference, identity, save
from harness import assert_close, clonx, compile_model, make_model, port, run_model, save_model
from onnx import helper
from PIL import Image, ImageOps

RGB = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)
A, B = np.float32([5, 7]), np.float32([1, 2])
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
PAGE = b"\xef\xbb\xbf\r\n<!doctype html><p>Sign in"


@pytest.fixture(scope="module")
def subtract(tmp_path_factory):
    return compile_model(difference(), tmp_path_factory.mktemp("subtract"))


def read_pictures(folder, files):
    """What a model that takes RGB bytes receives, and the notices."""
    model = save_model(
        identity(*[(np.uint8, ["h" + f.name, "w" + f.name, 3]) for f in files]), folder
    )
    notices = clonx("run", model, *files, "-o", folder, "--plan", "portable").stderr
    return [np.load(folder / f"output_{i}.npy") for i in range(len(files))], notices


def test_kinds_of_picture(tmp_path):
    ramp = np.add.outer(np.arange(16), np.arange(24))[..., None] * [2, 4, 6]
    smooth, noise = Image.fromarray(ramp.astype(np.uint8)), Image.fromarray(RGB)
    pictures = {
        "palette.png": (noise.quantize(200), {}),
        "four bits.png": (noise.quantize(16), {"bits": 4}),
        "keyed.png": (noise.quantize(16), {"transparency": 3}),
        "one bit.png": (noise.convert("1"), {}),
        "grey and alpha.png": (noise.convert("LA"), {}),
        "palette.GIF": (noise.quantize(16), {}),
        "png inside.jpg": (noise, {"format": "PNG"}),
        "progressive.JPEG": (smooth, {"progressive": True}),
        "grey.JPG": (smooth.convert("L"), {}),
        "cmyk.jpg": (smooth.convert("CMYK"), {}),
    }
    for name, (picture, options) in pictures.items():
        picture.save(tmp_path / name, **options)
    files = [tmp_path / name for name in pictures]
    for file, actual in zip(files, read_pictures(tmp_path, files)[0], strict=True):
        stored = Image.open(file)
        rounding = 3 if stored.format == "JPEG" else 0  # decoders differ in it
        expected = np.array(stored.convert("RGBA"), int)[..., :3]
        np.testing.assert_allclose(actual, expected, 0, rounding, err_msg=file.name)


@pytest.mark.parametrize(("extension", "byte_order"), [("jpg", ">"), ("jpg", "<"), ("png", ">")])
def test_photographs_are_turned_upright(tmp_path, extension, byte_order):
    files = [tmp_path / f"{code}.{extension}" for code in range(10)]
    for code, file in enumerate(files):
        exif = Image.Exif()
        exif.endian = byte_order
        exif.update({0x10F: "a camera", 0x112: code})
        Image.fromarray(RGB).save(file, exif=exif.tobytes(), subsampling=0)
    outputs, notices = read_pictures(tmp_path, files)
    for file, actual in zip(files, outputs, strict=True):
        expected = np.array(ImageOps.exif_transpose(Image.open(file)), int)
        np.testing.assert_allclose(actual, expected, 0, 3, err_msg=file.name)
    assert notices.count("turned upright") == 7


def run_subtract(bundle, *files):
    result = clonx("run", bundle, *files)
    assert result.stdout.split()[-2:] == ["4", "5"]
    return result.stderr


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz(subtract, tmp_path, savez):
    def archive(name, *unnamed, **named):
        with open(tmp_path / name, "wb") as file:
            savez(file, *unnamed, **named)
        return tmp_path / name

    both = archive("both.NPZ", b=B, a=A)
    assert run_subtract(subtract, both) == ""
    assert run_subtract(subtract, archive("ordered.npz", A, B)) == ""
    assert run_subtract(subtract, archive("one.npz", any=A), f"b={both}") == ""
    notices = run_subtract(subtract, archive("more.npz", a=A.astype(">f8"), b=B, label=B))
    assert "more.npz[label]: ignored" in notices
    assert "more.npz[a]: converted from float64" in notices
    assert "b: float32 [n]" in clonx("run", subtract, archive("a.npz", a=A), status=2).stderr
    ambiguous = f"a={tmp_path / 'ordered.npz'}"
    assert "holds 2 arrays" in clonx("run", subtract, ambiguous, status=1).stderr
    whole = both.read_bytes()
    last = whole.index(b"PK\1\2") - 2
    for content in (whole[:-30], whole[:last] + bytes([whole[last] ^ 1]) + whole[last + 1 :]):
        both.write_bytes(content)
        assert "truncated or damaged" in clonx("run", subtract, both, status=1).stderr


def zipped(method, comment=b"", stream=None):
    """A and B in an archive that NumPy did not write."""
    stream = stream or io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.comment = comment
        for name, array in ("b", B), ("a", A):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return stream.getvalue()


class Pipe(io.BytesIO):
    """A writer that cannot seek puts each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def test_npz_from_other_writers(subtract, tmp_path, monkeypatch):
    path = tmp_path / "x.npz"
    archives = [zipped(zipfile.ZIP_DEFLATED, b"a comment", Pipe())]
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)  # as if sizes and offsets were over 2 GB
    archives += [zipped(zipfile.ZIP_STORED), zipped(zipfile.ZIP_DEFLATED)]
    assert b"PK\6\6" in archives[-1]
    for archive in archives:
        path.write_bytes(archive)
        assert run_subtract(subtract, path) == ""
    path.write_bytes(zipped(zipfile.ZIP_LZMA))
    assert "another method" in clonx("run", subtract, path, status=1).stderr


def test_files_in_the_wrong_order_are_noticed(subtract, tmp_path):
    a, b = save(tmp_path / "a.npy", A), save(tmp_path / "b.npy", B)
    assert run_subtract(subtract, a, b) == ""
    assert f"write b={b}" in clonx("run", subtract, b, a).stderr
    assert clonx("run", subtract, f"a={b}", f"b={a}").stderr == ""
    assert "check the order" in clonx("run", a, subtract, status=1).stderr
    assert "give one model first" in clonx("run", subtract, subtract, status=1).stderr


def test_integers_of_another_width(tmp_path):
    ids = np.array([[101, -(2**31)], [7, 2**31 - 1]], np.int64)
    model = save_model(identity((np.int64, [2, 2]), (np.int32, [2, 2])), tmp_path)
    files = save(tmp_path / "narrow.npy", ids.astype(">i4")), save(tmp_path / "wide.npy", ids)
    assert clonx("run", model, *files, "-o", tmp_path).stderr.count("converted from") == 2
    outputs = [np.load(tmp_path / f"output_{i}.npy") for i in (0, 1)]
    assert_close(outputs, [ids, ids.astype(np.int32)])


def packed(kind):
    stream = io.BytesIO()
    if kind == "tar":
        with tarfile.open(fileobj=stream, mode="w") as archive:
            archive.addfile(tarfile.TarInfo("model.onnx"))
    elif kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps({}))
    else:
        Image.fromarray(RGB).save(stream, kind)
    return stream.getvalue()


NOT_MODELS = {
    "model.onnx": (PAGE, "HTML"),
    "model.clonx": (LFS_POINTER, "Git LFS"),
    "missing.onnx": (b"Entry not found", "server's error message"),
    "model.pt": (packed("zip"), "PyTorch"),
    "model.PTH": (pickle.dumps({}, 2), "PyTorch"),
    "model.pkl": (pickle.dumps({}, 5), "pickle"),
    "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TFLite"),
    "model.ort": (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
    "saved_model.pb": (b"\x08\x01\x12\x04\x0a\x02\x22\x00", "TensorFlow SavedModel"),
    "model.onnx.gz": (gzip.compress(dense().SerializeToString()), "gzip"),
    "model.tar": (packed("tar"), "tar archive"),
    "cat.jpg": (packed("JPEG"), "a picture; give the model first"),
}


@pytest.mark.parametrize("name", NOT_MODELS)
def test_what_is_no_model_is_named(tmp_path, name):
    content, kind = NOT_MODELS[name]
    (tmp_path / name).write_bytes(content)
    for command in ("compile", "run", "bench", "check", "inspect"):
        assert kind in clonx(command, tmp_path / name, status=1).stderr
    with pytest.raises(package.InvalidProtobuf, match=kind):
        package.InferenceSession(tmp_path / name)


NOT_TENSORS = {
    "x.npy": (LFS_POINTER, "Git LFS"),
    "x.npz": (LFS_POINTER, "Git LFS"),
    "x.pb": (LFS_POINTER, "Git LFS"),
    "cat.jpg": (PAGE, "HTML"),
    "x.pt": (packed("zip"), "PyTorch"),
    "x.pkl": (pickle.dumps(A), "pickle"),
    "model.onnx": (dense().SerializeToString(), "it is a model"),
    "cat.tiff": (packed("TIFF"), "PNG, JPEG"),
}


@pytest.mark.parametrize("name", NOT_TENSORS)
def test_what_is_no_tensor_is_named(subtract, tmp_path, name):
    content, kind = NOT_TENSORS[name]
    (tmp_path / name).write_bytes(content)
    assert kind in clonx("run", subtract, tmp_path / name, status=1).stderr


def test_paths_with_spaces_and_any_letters(tmp_path):
    folder = tmp_path / os.fsdecode("Мои модели 模型 (1) 100%s ".encode() + b"\xe9")
    folder.mkdir()
    (folder / "Größe 2.ONNX").write_bytes(dense().SerializeToString())
    clonx("compile", folder / "Größe 2.ONNX")
    bundle = (folder / "Größe 2.clonx").rename(folder / "Größe 2.CLONX")
    clonx("run", bundle, f"x={save(folder / 'x = 1.npy', X)}", "-o", folder / "résultats 1")
    assert_close([np.load(folder / "résultats 1" / "output_0.npy")], [Y])
    for path in (bundle, folder / "Größe 2.ONNX"):
        assert_close(package.InferenceSession(path).run(None, {"x": X}), [Y])


def test_weights_in_a_hugging_face_cache(tmp_path):
    model = dense()
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "0a1b" / "onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(model, snapshot / "model.onnx", **options)
    for number, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(blobs / str(number))
        file.symlink_to(f"../../../blobs/{number}")
    assert_close(run_model(snapshot / "model.onnx", {"x": X}), [Y])
    assert_close(package.InferenceSession(snapshot / "model.onnx").run(None, {"x": X}), [Y])
    (blobs / "1").write_bytes(LFS_POINTER)
    assert "Git LFS" in clonx("compile", snapshot / "model.onnx", status=1).stderr


def test_options_take_names_with_colons_and_slashes(tmp_path):
    model = difference("serving/in:0", "/in:1", "/out/Sub:0")
    options = ["--shape", "serving/in:0=[2]", "--bind", f"/in:1={save(tmp_path / 'b.npy', B)}"]
    options += ["--outputs", "/out/Sub:0"]
    assert_close(run_model(model, {"serving/in:0": A}, compile_args=options), [A - B])


@pytest.mark.parametrize("unknown", [-1, None, "", "?", "None", "-1"])
def test_dimensions_without_names_are_independent(unknown):
    inputs = [port("a", shape=[unknown, unknown]), port("b", shape=[unknown, 3])]
    node = helper.make_node("Concat", ["a", "b"], ["y"], axis=0)
    model = make_model([node], inputs, [port("y", shape=[unknown, unknown])])
    feed = {"a": Y, "b": Y[:1]}
    assert_close(run_model(model, feed), [np.concatenate([Y, Y[:1]])])
    session = package.InferenceSession(model.SerializeToString())
    assert_close(session.run(None, feed), [np.concatenate([Y, Y[:1]])])


def test_stale_shapes_are_ignored(tmp_path):
    """As when someone has made the batch dynamic by editing the input alone."""
    model = dense()
    model.graph.value_info.extend(
        [port("product", np.float16, [1, 9, 9]), port("gone", shape=[1]), port("x", shape=[1, 4])]
    )
    model.graph.output[0].CopyFrom(port("y", shape=[1, 3]))
    assert_close(run_model(model, {"x": X}), [Y])
    assert_close(package.InferenceSession(model.SerializeToString()).run(None, {"x": X}), [Y])


TEXTS = ['*/ "}] \\', "../../up", "%s%n${HOME}", "a\nb\r\x1b]0;title\x07", "\u202e\u009b", "#error"]


def test_a_models_text_stays_text(tmp_path):
    name = "MARK" + " ".join(TEXTS)
    node = helper.make_node("Gather", [name, name + "i"], [name + "y"], name=name)
    inputs = [port(name, shape=[name]), port(name + "i", np.int64, [1])]
    model = make_model([node], inputs, [port(name + "y")])
    model.producer_name = model.doc_string = model.graph.name = name
    path = save_model(model, tmp_path)
    files = save(tmp_path / "x.npy", A), save(tmp_path / "i.npy", [1])
    out = tmp_path / "out"
    bundle = compile_model(path, tmp_path, "--dump-ir", out / "ir")
    results = [
        clonx("run", bundle, *files, "-o", out),
        clonx("run", bundle, files[0], save(tmp_path / "far.npy", [9]), status=1),
        clonx("run", bundle, status=2),
        clonx("bench", bundle, *files, "--runs", 1, "--profile", "--trace", out / "trace.json"),
        clonx("check", path, *files),
        clonx("inspect", path),
        clonx("inspect", bundle, "--kernels", out / "kernels"),
        clonx("compile", path, "--dim", "absent=1", status=1),
    ]
    for result in results:
        text = result.stdout + result.stderr
        assert text.replace("\n", "").isprintable()
        assert "\nb" not in text.replace("\nbundle", "")
    assert np.load(out / "output_0.npy") == [7]
    assert not any("MARK" in file.name for file in tmp_path.rglob("*"))
    assert not any("MARK" in file.read_text() for file in (out / "kernels").iterdir())
    for file in (out / "ir").rglob("*.ir"):
        assert min(file.read_bytes().replace(b"\n", b"")) >= ord(" ")
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["nodes"] for event in events if event["ph"] == "X"] == [name]
    report = json.loads(clonx("bench", bundle, *files, "--runs", 1, "--profile", "--json").stdout)
    assert report["profile"][0]["nodes"] == [name]
    for source in (path, bundle):
        assert json.loads(clonx("inspect", source, "--json").stdout)["inputs"][0]["dims"] == [name]


def test_a_trace_is_utf8_whatever_the_names_are(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(dense().SerializeToString().replace(b"project", b"pr\xf6ject"))
    clonx("bench", path, "--runs", 1, "--trace", tmp_path / "trace.json")
    assert "pr\ufffdject" in str(json.loads((tmp_path / "trace.json").read_text()))
