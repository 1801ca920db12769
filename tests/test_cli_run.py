"""clonx run: arrays and pictures in, files and scores out."""

import io
import struct

import numpy as np
import onnx
import pytest
from cli_models import X, Y, dense, difference, identity, save
from harness import assert_close, clonx, compile_model, run_model, save_model, save_tensor
from PIL import Image

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5
RGB = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return compile_model(dense(), tmp_path_factory.mktemp("dense"))


def copy_through(folder, ports, files):
    """What the model received, and the notices."""
    result = clonx("run", save_model(identity(*ports), folder), *files, "-o", folder / "out")
    return [np.load(folder / "out" / f"output_{i}.npy") for i in range(len(files))], result.stderr


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def test_formats(bundle, tmp_path):
    result = clonx("run", bundle, save_tensor(tmp_path / "x.PB", X), "-o", tmp_path / "a" / "b")
    assert_close([np.load(tmp_path / "a" / "b" / "output_0.npy")], [Y])
    assert result.stderr == ""
    clonx("run", bundle, save(tmp_path / "x.npy", X), "-o", tmp_path, "--format", "pb")
    tensor = onnx.load_tensor(tmp_path / "output_0.pb")
    assert tensor.name == "y"
    assert_close([onnx.numpy_helper.to_array(tensor)], [Y])


def test_an_input_that_has_a_default_may_be_given(tmp_path):
    text = "(float[] x, float[4] w = {1, 2, 3, 4}) => (float[] y) { y = Mul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {text}')
    x, w = save(tmp_path / "x.npy", X), save(tmp_path / "w.npy", X[1])
    path, shape = save_model(model, tmp_path), "--shape=x=-1x4"
    clonx("compile", path, shape, "--feed", "w", "--target", "cpu", "-o", tmp_path / "fed.clonx")
    for words in (path, shape, f"w={w}", x), (tmp_path / "fed.clonx", x, w):
        clonx("run", *words, "-o", tmp_path)
        assert_close([np.load(tmp_path / "output_0.npy")], [X * X[1]])
    assert "[x_dim0, 4]" in clonx("inspect", tmp_path / "fed.clonx").stdout
    refusal = clonx("compile", path, shape, "--feed", "w", "--bind", f"w={w}", status=1).stderr
    assert "drop one of the two" in refusal


def test_prints_values_or_top_scores(bundle, tmp_path):
    file = save(tmp_path / "x.npy", X)
    heading, values = clonx("run", bundle, file).stdout.splitlines()
    assert heading == "y: float32 [2, 3]"
    assert [float(word) for word in values.split()] == list(Y.flat)

    lines = clonx("run", bundle, file, "--top", 2).stdout.splitlines()
    for row, scores in enumerate(Y):
        label, *ranks = lines[1 + 3 * row : 4 + 3 * row]
        assert label.strip() == f"row [{row}]"
        expected = [[i, scores[i]] for i in np.argsort(-scores, kind="stable")[:2]]
        assert [[float(word) for word in line.split()] for line in ranks] == expected


def test_empty_batch(bundle):
    assert run_model(bundle, {"x": X[:0]})[0].shape == (0, 3)


def test_npy_as_other_writers_store_it(tmp_path):
    contents = [
        npy_bytes(CUBE, (2, 0)),
        npy_bytes(CUBE, (3, 0)),
        npy_bytes(np.asfortranarray(CUBE)),
        npy_bytes(CUBE.astype(">f4")),
        npy_bytes(np.asfortranarray(CUBE.astype(">f8"))),
        npy_bytes(CUBE.astype(np.int16)),
        npy_with_header(
            '{"shape":(2L,3L,4L),"fortran_order":False,"descr":"<f4"}\n', CUBE.tobytes()
        ),
    ]
    files = [tmp_path / f"{i}.NPY" for i in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    outputs, notices = copy_through(tmp_path, [(np.float32, CUBE.shape)] * len(files), files)
    assert_close(outputs, [CUBE] * len(files), rtol=0, atol=0)
    assert len(notices.splitlines()) == 2
    assert "converted from float64 to float32" in notices


def test_types_and_ranks_survive(tmp_path):
    arrays = [
        np.array(2.5, np.float32),
        np.array([True, False]),
        np.array([-(2**62) - 1, 3], np.int64),
        np.array([[0.5, -65504]], np.float16),
        np.array([255], np.uint8),
    ]
    files = [save(tmp_path / f"{i}.npy", array) for i, array in enumerate(arrays)]
    outputs, _ = copy_through(tmp_path, [(a.dtype, a.shape) for a in arrays], files)
    assert_close(outputs, arrays, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("stored", "port_type"),
    [([1.5], np.int64), ([2**31], np.int32), ([-1], np.uint8), ([1e300], np.float32), ([2], bool)],
)
def test_conversion_never_changes_a_value(tmp_path, stored, port_type):
    model = save_model(identity((port_type, [1])), tmp_path)
    message = clonx("run", model, save(tmp_path / "x.npy", stored), status=1).stderr
    assert "x.npy" in message
    assert "cannot hold the value" in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npy", b"", "is empty"),
        ("x.npy", npy_bytes(X)[:-1], "truncated"),
        ("x.npy", npy_bytes(X)[:40], "truncated"),
        ("x.npy", npy_bytes(X) * 2, "more than one array"),
        ("x.npy", npy_bytes(X.astype(complex)), "not plain numbers"),
        ("x.npy", npy_bytes(X.astype(object)), "not plain numbers"),
        ("x.npy", npy_bytes(X).replace(b"(2, 4)", b"(-2,4)"), "shape is damaged"),
        ("x.npy", b"1,2,3,4\n", "numpy.save"),
        ("x.npz", b"PK\3\4....", "archive"),
        ("x.csv", b"1,2,3,4\n", "convert it"),
        ("x.png", b"\x89PNG\r\n\x1a\n\0\0", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_file(bundle, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    message = clonx("run", bundle, tmp_path / name, status=1).stderr
    assert name in message
    assert cause in message


def test_inputs_by_name_and_by_order(tmp_path):
    model = compile_model(difference("in/put:0", "in/put:0=b"), tmp_path)
    a = save(tmp_path / "lr=0.1.npy", np.float32([5, 7]))
    b = save(tmp_path / "b.npy", np.float32([1, 2]))
    for files in [(a, b), (f"in/put:0=b={b}", f"in/put:0={a}"), (b, f"in/put:0={a}")]:
        assert clonx("run", model, *files).stdout.split()[-2:] == ["4", "5"]
    for files, cause in [
        ((a,), "in/put:0=b: float32 [n]"),
        ((a, b, b), "no input is left"),
        ((a, f"typo={b}"), "no input 'typo'; its inputs are 'in/put:0', 'in/put:0=b'"),
        ((f"in/put:0={a}", f"in/put:0={b}"), "twice"),
        ((a, b, "--dim", "n=2"), "is a bundle already"),
    ]:
        assert cause in clonx("run", model, *files, status=2).stderr


def save_picture(path, array, mode=None):
    picture = Image.fromarray(array)
    (picture.convert(mode) if mode else picture).save(path)
    return path


def test_pictures(tmp_path):
    grey = RGB[..., 0]
    deep = grey.astype(np.uint16) * 200 + 7
    rgba = np.dstack([RGB, grey])
    colour = save_picture(tmp_path / "colour.PNG", RGB)
    planes = RGB.transpose(2, 0, 1)[None]
    cases = [
        (["n", 3, "h", "w"], colour, planes / 255),
        ([1, 6, 7, 3], colour, RGB[None] / 255),
        ([3, 6, 7], save_picture(tmp_path / "a.bmp", RGB), planes[0] / 255),
        ([1, 3, 6, 7], save_picture(tmp_path / "rgba.png", rgba), planes / 255),
        ([1, 6, 7, 4], tmp_path / "rgba.png", rgba[None] / 255),
        ([1, 3, 6, 7], save_picture(tmp_path / "grey.png", grey), [[grey / 255] * 3]),
        ([1, 1, 6, 7], save_picture(tmp_path / "deep.png", deep), [[deep / 65535]]),
        (["n", 6, 7], colour, [RGB @ [0.299, 0.587, 0.114] / 255]),
    ]
    ports = [(np.float32, shape) for shape, _, _ in cases] + [(np.uint8, [1, 6, 7, 3])]
    outputs, notices = copy_through(tmp_path, ports, [file for _, file, _ in cases] + [colour])
    assert_close(outputs, [np.float32(want) for _, _, want in cases] + [RGB[None]], 0, 1e-6)
    assert notices == f"clonx: {tmp_path / 'rgba.png'}: its transparency is ignored\n"


def test_pictures_are_resized_as_pillow_does(tmp_path):
    grey = np.random.default_rng(1).integers(0, 256, (23, 40), np.uint8)
    file = save_picture(tmp_path / "grey.png", grey)
    sizes = [(6, 7), (50, 17)]
    outputs, notices = copy_through(tmp_path, [(np.float32, size) for size in sizes], [file] * 2)
    source = Image.fromarray(np.float32(grey / 255))
    assert_close(outputs, [np.array(source.resize(size[::-1], Image.BILINEAR)) for size in sizes])
    assert "resized from 40x23 to the model's 7x6" in notices


def test_png_output(tmp_path):
    model = save_model(identity((np.float32, [1, 3, 6, 7]), (np.uint8, [6, 7, 3])), tmp_path)
    file = save_picture(tmp_path / "in.png", RGB)
    clonx("run", model, file, file, "-o", tmp_path, "--format", "png")
    assert_close([np.array(Image.open(tmp_path / f"output_{i}.png")) for i in (0, 1)], [RGB] * 2)


def test_what_is_no_picture_is_refused(tmp_path):
    model = save_model(identity((np.float32, [5])), tmp_path)
    message = clonx("run", model, save_picture(tmp_path / "in.png", RGB), status=1).stderr
    assert "give a .npy file" in message
    file = save(tmp_path / "x.npy", np.zeros(5, np.float32))
    message = clonx("run", model, file, "-o", tmp_path / "out", "--format=png", status=1).stderr
    assert "use --format npy" in message
    assert not (tmp_path / "out").exists()
