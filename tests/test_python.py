"""The Python package against onnxruntime: the same calls must give the same answers and errors."""

import json
import os
import subprocess
import sys
import warnings

import clonx
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from cli_models import X, Y, dense, identity, sum_over_given_axes, unsupported
from harness import assert_close, save_model
from harness import clonx as command

onnxruntime.set_default_logger_severity(4)


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {text}')


def sessions(model):
    data = model.SerializeToString()
    return clonx.InferenceSession(data), onnxruntime.InferenceSession(data)


def ports(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(port.name, port.type, port.shape) for port in each] for each in lists]


def assert_same(ours, theirs, names, feed):
    actual, expected = ours.run(names, feed), theirs.run(names, feed)
    assert [type(value) for value in actual] == [type(value) for value in expected]
    for got, want in zip(actual, expected, strict=True):
        if want is not None:
            assert_close(*((got, want) if isinstance(want, list) else ([got], [want])))


@pytest.fixture(scope="module")
def pair():
    model = parse("""(float[n, ?, 2] x, int64 i) => (float[rows, ?, ?] y, int64 j, float[?] z)
        <int64[1] flat = {-1}, float[3] table = {5, 6, 7}> {
        picked = Gather(table, i)
        y = Add(x, picked)
        j = Identity(i)
        z = Reshape(y, flat)
    }""")
    model.doc_string, model.domain, model.model_version = "Adds.\n", "org.example", 7
    onnx.helper.set_model_props(model, {"names": "{0: 'café'}", "stride": "32"})
    return sessions(model)


BLOCK = np.arange(48, dtype=np.float32).reshape(4, 3, 4)
FEED = {"x": BLOCK[:, :, :2].copy(), "i": np.array(1)}


def test_ports_and_metadata(pair):
    assert ports(pair[0]) == ports(pair[1])
    ours, theirs = (session.get_modelmeta() for session in pair)
    for name in dir(theirs):
        assert name.startswith("_") or getattr(ours, name) == getattr(theirs, name)


def test_a_bundle_keeps_the_metadata(tmp_path):
    model = dense()
    model.producer_name, model.producer_version, model.domain = "maker", "2.1", "org.example"
    model.doc_string, model.graph.doc_string, model.model_version = "a\nb", "c", 2**62 + 1
    characters = "\n".join(map(chr, [*range(0x4E00, 0x6E00), 0x1F600, 0x2028, *b'"\\\t']))
    properties = {"character": characters, 'a "key"\n': "", "": "{"}
    onnx.helper.set_model_props(model, properties)
    theirs = onnxruntime.InferenceSession(model.SerializeToString()).get_modelmeta()
    bundle = clonx.compile(model.SerializeToString(), tmp_path / "m.clonx", target="cpu")
    for source in bundle, bundle.read_bytes():
        ours = clonx.InferenceSession(source).get_modelmeta()
        for name in dir(theirs):
            assert name.startswith("_") or getattr(ours, name) == getattr(theirs, name)
    shown = json.loads(command("inspect", bundle, "--json").stdout)["metadata"]
    assert (shown["properties"], shown["version"]) == (properties, 2**62 + 1)
    assert f"metadata  character: {chr(0x4E00)}\\x0a" in command("inspect", bundle).stdout


def test_an_output_that_is_listed_twice(tmp_path):
    model = parse("(float[2] x) => (float[2] a, float[2] a, float[2] b) {a = Neg(x) b = Abs(x)}")
    ours, theirs = sessions(model)
    feed = {"x": np.float32([1, -2])}
    bundled = clonx.InferenceSession(clonx.compile(save_model(model, tmp_path), target="cpu"))
    for session in ours, bundled:
        assert ports(session) == ports(theirs)
        assert_same(session, theirs, None, feed)
    chosen = clonx.InferenceSession(model.SerializeToString(), outputs=["b", "b", "a"])
    assert_close(chosen.run(None, feed), theirs.run(["b", "b", "a"], feed))


CHOOSES_DEVICES = """
import sys, clonx, pytest
OPENCL, CUDA = "OpenCLExecutionProvider", "CUDAExecutionProvider"
names = [device["name"] for device in clonx.devices()]
assert len(set(names)) == 2

def in_use(session):
    return names.index(session.get_provider_options()[OPENCL]["device"])

def opened(*args, **options):
    return clonx.InferenceSession(sys.argv[1], None, *args, **options)

best = in_use(opened())
for i in 0, 1:
    assert in_use(opened([(OPENCL, {"device_id": i})])) == i
    assert in_use(opened(["CPUExecutionProvider", OPENCL], [{}, {"device_id": str(i)}])) == i
    assert in_use(opened([(CUDA, {"device_id": i})])) == best ^ i
assert in_use(opened([(OPENCL, {"device_id": 1})], device=0)) == 0
session = opened(device=None)
session.set_providers([CUDA], [{"device_id": 1}])
assert in_use(session) == 1 - best
with pytest.raises(clonx.InvalidArgument, match="no device_id 2"):
    opened([(OPENCL, {"device_id": 2})])
with pytest.warns(UserWarning, match="no device_id 2"):
    assert in_use(opened([(CUDA, {"device_id": 2})])) == best
"""


def test_device_id(tmp_path):
    pocl = "/etc/OpenCL/vendors/pocl.icd"
    if not os.path.exists(pocl):
        pytest.skip("only PoCL can be made to show two devices")
    bundle = clonx.compile(save_model(identity((np.float32, [1])), tmp_path), target="portable")
    two_devices = {"OCL_ICD_VENDORS": pocl, "POCL_DEVICES": "basic pthread", "CLONX_DEVICE": ""}
    environment = os.environ | two_devices | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", CHOOSES_DEVICES, bundle], env=environment, check=True)


@pytest.mark.parametrize("names", [None, [], ["z"], ("z", "y"), ["j", "j"]])
def test_output_names(pair, names):
    assert_same(*pair, names, FEED)


@pytest.mark.parametrize(
    "x",
    [
        BLOCK[::-1, :, ::2],
        np.asfortranarray(FEED["x"]),
        np.broadcast_to(np.float32(3), (2, 5, 2)),
        np.frombuffer(b"?" + FEED["x"].tobytes(), np.float32, offset=1).reshape(4, 3, 2),
        np.zeros((0, 3, 2), np.float32),
        [[[1, 2.5]]],
        list(FEED["x"].astype(np.float64)),
    ],
)
def test_forms_of_input(pair, x):
    assert_same(*pair, None, {**FEED, "x": x})


def test_forms_that_onnxruntime_refuses_or_misreads(pair):
    expected = pair[1].run(None, FEED)
    for change in [{"i": 1}, {"i": np.int64(1)}, {"x": FEED["x"].astype(">f4")}]:
        assert_close(pair[0].run(None, FEED | change), expected)


def test_any_shape_for_a_scalar(tmp_path):
    model = parse("""(float[3] x, float s, float t) => (float[3] y) {
        scaled = Mul(x, s)
        y = Add(scaled, t)
    }""")
    ours, theirs = sessions(model)
    x, two = np.float32([1, 2, 3]), np.array(2, np.float32)
    for s, t in (two[None], two), (x, two), (x, x), (x[:, None], two[None, None]):
        assert_same(ours, theirs, None, {"x": x, "s": s, "t": t})
    bundled = clonx.InferenceSession(clonx.compile(save_model(model, tmp_path), target="cpu"))
    assert_close(bundled.run(None, {"x": x, "s": two[None, None], "t": two}), [x * 2 + 2])


def test_outputs_belong_to_the_caller(pair):
    [first] = pair[0].run(["y"], FEED)
    pair[0].run(["y"], FEED | {"i": 2})
    assert first.flags.writeable and np.array_equal(first, FEED["x"] + 6)


@pytest.mark.parametrize(
    ("names", "feed", "words"),
    [
        (None, {"x": FEED["x"]}, r"Required inputs \(\['i'\]\)"),
        (None, FEED | {"q": X}, "Invalid input name: q"),
        (["q"], FEED, "Invalid output name"),
        ("y", FEED, "list of names"),
        (None, FEED | {"x": FEED["x"].astype(np.float64)}, "'x'.*float32, not float64"),
        (None, FEED | {"x": X}, "'x'"),
        (None, FEED | {"x": BLOCK}, "'x'"),
        (None, FEED | {"x": [[1], [1, 2]]}, "'x'"),
        (None, FEED | {"x": "text"}, "'x'"),
        (None, FEED | {"i": np.array(3)}, "range"),
    ],
)
def test_wrong_feeds(pair, names, feed, words):
    with pytest.raises(Exception) as theirs:  # noqa: B017
        pair[1].run(names, feed)
    kind = getattr(clonx.capi.onnxruntime_pybind11_state, theirs.type.__name__, theirs.type)
    with pytest.raises(kind, match=words):
        pair[0].run(names, feed)
    assert_same(*pair, None, FEED)


def test_wrong_models(tmp_path):
    (tmp_path / "junk.onnx").write_text("junk")
    for source in [tmp_path / "absent.onnx", tmp_path / "junk.onnx", b"junk", tmp_path, dense()]:
        with pytest.raises(Exception) as theirs:  # noqa: B017
            onnxruntime.InferenceSession(source)
        with pytest.raises(getattr(clonx, theirs.type.__name__, theirs.type)):
            clonx.InferenceSession(source)
    with pytest.raises(clonx.InvalidGraph, match="Frobnicate"):
        clonx.InferenceSession(unsupported().SerializeToString())


@pytest.mark.parametrize("ort", [clonx, onnxruntime])
def test_a_script_with_settings(tmp_path, ort):
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("unused", 2)
    providers = [("CUDAExecutionProvider", {"device_id": 3}), "CPUExecutionProvider"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        session = ort.InferenceSession(save_model(dense(), tmp_path), options, providers=providers)
    assert session.get_inputs()[0].shape == [2, 4]
    assert set(session.get_providers()) <= set(ort.get_available_providers())
    assert "CPUExecutionProvider" in session.get_provider_options()
    assert ort.get_device() in ("CPU", "GPU")
    run_options = ort.RunOptions()
    assert_close(session.run(output_names=["y"], input_feed={"x": X}, run_options=run_options), [Y])
    run_options.terminate = True
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, {"x": X}, run_options)


def test_element_types():
    native = [bool, np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32, np.uint64]
    native += [np.float16, np.float64]
    ours, theirs = sessions(identity(*[(kind, ["n"]) for kind in native]))
    assert ports(ours) == ports(theirs)
    feed = {f"x{i}": np.array([0, 1, 100]).astype(kind) for i, kind in enumerate(native)}
    assert_same(ours, theirs, None, feed)


def test_types_that_numpy_lacks():
    kinds = [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.float4_e2m1fn]
    values = np.array([[-2, 1, 0], [-1, 3, 4], [6, -4, 2]], np.float32)
    for kind in kinds:
        model = identity((kind, [3, 3]), (np.float32, [3, 3]))
        del model.graph.node[:]
        model.opset_import[0].version = 23
        code = model.graph.input[0].type.tensor_type.elem_type
        model.graph.node.append(onnx.helper.make_node("Cast", ["x1"], ["y0"], to=code))
        model.graph.node.append(onnx.helper.make_node("Cast", ["x0"], ["y1"], to=1))
        session = clonx.InferenceSession(model.SerializeToString())
        assert (
            session.get_inputs()[0].type
            == f"tensor({onnx.TensorProto.DataType.Name(code)})".lower()
        )
        narrow, wide = session.run(None, {"x0": values.astype(kind).T, "x1": values})
        assert narrow.dtype == kind and np.array_equal(narrow.astype(np.float32), values)
        assert np.array_equal(wide, values.T)


def test_a_repeated_call_sees_each_change(pair):
    def repeat_feed():
        """Only quick runs count, which a busy machine may delay."""
        for _ in range(100):
            assert_same(ours, theirs, None, FEED)
            if ours._repeat:
                return
        pytest.fail("the call is not repeated")

    ours, theirs = pair
    repeat_feed()
    feeds = [{"x": FEED["x"] * scale, "i": np.array(scale % 3)} for scale in range(5)]
    results = [ours.run(None, feed) for feed in feeds]
    for result, feed in zip(results, feeds, strict=True):
        assert_close(result, theirs.run(None, feed))
    for names, change, failure in (
        (None, {"x": BLOCK[:, :, ::-2]}, None),
        (None, {"x": BLOCK[:1, :, :2]}, None),
        (["z", "j"], {}, None),
        (None, {"x": FEED["x"].astype(np.float64)}, "takes an array of float32"),
        (None, {"i": np.array(3)}, "out of range"),
        (None, {"other": X}, "Invalid input name"),
    ):
        repeat_feed()
        if failure:
            with pytest.raises(clonx.InvalidArgument, match=failure):
                ours.run(names, FEED | change)
        else:
            assert_same(ours, theirs, names, FEED | change)


def test_inputs_that_decide_structure():
    ours, theirs = sessions(sum_over_given_axes())
    assert ports(ours) == ports(theirs)
    for axis in 0, 1, 0:
        assert_same(ours, theirs, None, {"x": X, "axes": np.array([axis])})


def count_compilations(monkeypatch, folder):
    """Each one that succeeds leaves an entry in the cache."""
    monkeypatch.setenv("CLONX_CACHE_DIR", str(folder))
    return lambda: len(list(folder.glob("*.clonx-model")))


def test_a_new_shape_of_an_open_rank_or_a_new_value_of_an_initialiser_compiles_nothing(
    monkeypatch, tmp_path
):
    compilations = count_compilations(monkeypatch, tmp_path)
    ours, theirs = sessions(parse("(float[] x, float[1] w = {2}) => (float[] y) { y = Mul(x, w) }"))
    assert ports(ours) == ports(theirs)
    for feed, total in (
        ({"x": X}, 1),
        ({"x": X[:1, :3]}, 1),
        ({"x": X[0]}, 2),
        ({"x": X, "w": X[0, 2:3]}, 3),
        ({"x": X[:, :2], "w": X[1, :1]}, 3),
        ({"x": X[:0]}, 3),
    ):
        assert_same(ours, theirs, None, feed)
        assert compilations() == total


def test_sizes_and_initialisers_that_decide_structure_are_fixed():
    model = parse("""(float[] x, int64[1] axes = {0}) => (seq(float[]) rows) {
        sums = ReduceSum(x, axes)
        rows = SplitToSequence(sums)
    }""")
    ours, theirs = sessions(model)
    for feed in {"x": X, "axes": np.array([1])}, {"x": X[:1], "axes": np.array([1])}, {"x": X}:
        assert_same(ours, theirs, None, feed)


def test_sequences_and_optionals():
    model = parse("""(seq(float[?]) parts, optional(float[2]) extra)
        => (seq(float[?]) longer, bool given, float[?] whole) {
        whole = ConcatFromSequence<axis = 0>(parts)
        longer = SequenceInsert(parts, whole)
        given = OptionalHasElement(extra)
    }""")
    ours, theirs = sessions(model)
    assert ports(ours) == ports(theirs)
    assert_same(ours, theirs, None, {"parts": [X[0], X[1, :2]], "extra": X[0, :2]})
    assert_same(ours, theirs, None, {"parts": [X[0]]})
    assert_same(ours, theirs, ["given"], {"parts": [X[0]], "extra": None})
    fixed = clonx.InferenceSession(model.SerializeToString(), length={"parts": 1}, outputs="whole")
    assert_close(fixed.run(None, {"parts.0": X[0]}), [X[0]])


def test_bundles_from_a_path_or_bytes(tmp_path):
    bundle = clonx.compile(str(save_model(dense(), tmp_path)))
    assert bundle == tmp_path / "model.clonx"
    for source in bundle, str(bundle), bundle.read_bytes():
        session = clonx.InferenceSession(source)
        assert ports(session) == ports(onnxruntime.InferenceSession(tmp_path / "model.onnx"))
        assert_close(session.run(None, {"x": X}), [Y])
    with pytest.raises(clonx.InvalidProtobuf, match="truncated"):
        clonx.InferenceSession(bundle.read_bytes()[:-9])
    with pytest.raises(clonx.InvalidArgument, match="drop precision"):
        clonx.InferenceSession(bundle, precision="fp16")


def test_device_and_plan():
    data = dense().SerializeToString()
    device = next(device for device in clonx.devices() if device["default"])
    session = clonx.InferenceSession(data, device=device["index"], plan="portable")
    in_use = session.get_provider_options()["OpenCLExecutionProvider"]
    assert (in_use["device"], in_use["plan"]) == (device["name"], "portable")
    with pytest.raises(clonx.Fail, match="abacus"):
        clonx.InferenceSession(data, device="abacus")


def test_compile_gives_the_bytes_of_the_command(tmp_path):
    np.save(tmp_path / "axes.npy", [1])
    cases = [
        (dense(), {"dim": {"batch": (1, 8, 32)}}, ["--dim=batch=1:8:32"]),
        (
            dense(),
            {"shape": {"x": (2, 4)}, "outputs": ["product", "y"]},
            ["--shape=x=2x4", "--outputs=product,y"],
        ),
        (
            dense(),
            {"precision": "fp16", "keep_fp32": "activ*"},
            ["--precision=fp16", "--keep-fp32=activ*"],
        ),
        (dense(), {"target": ["gpu", "portable"]}, ["--target=gpu,portable"]),
        (sum_over_given_axes(), {"bind": {"axes": [1]}}, [f"--bind=axes={tmp_path}/axes.npy"]),
    ]
    for model, options, flags in cases:
        command("compile", save_model(model, tmp_path), *flags)
        bundle = clonx.compile(model.SerializeToString(), tmp_path / "ours.clonx", **options)
        assert bundle.read_bytes() == (tmp_path / "model.clonx").read_bytes()


def test_wrong_options(tmp_path):
    path = save_model(dense(), tmp_path)
    with pytest.raises(TypeError, match="unknown option 'fast'"):
        clonx.compile(path, fast=True)
    with pytest.raises(clonx.InvalidArgument, match="fp32, tf32 and fp16$"):
        clonx.compile(path, precision="fp8")
    with pytest.raises(clonx.InvalidArgument, match="`output`"):
        clonx.compile(path.read_bytes())
    assert list(tmp_path.iterdir()) == [path]


def test_large_results_that_are_kept_stay_their_own_also_around_a_failed_run():
    ours, theirs = sessions(
        parse("(float[3, 40000] x, int64[n] i) => (float[n, 40000] y) { y = Gather(x, i) }")
    )
    x = np.random.default_rng(0).random((3, 40000), np.float32)
    feeds = [{"x": x, "i": np.array(rows)} for rows in ([0], [1], [2], [0], [1, 2], [2, 0], [1])]
    kept = [ours.run(None, feed)[0] for feed in feeds[:4]]
    with pytest.raises(clonx.InvalidArgument, match="index"):
        ours.run(None, {"x": x, "i": np.array([3])})
    kept += [ours.run(None, feed)[0] for feed in feeds[4:]]
    for result, feed in zip(kept, feeds, strict=True):
        np.testing.assert_array_equal(result, theirs.run(None, feed)[0])


def test_a_large_result_keeps_its_memory_while_any_view_of_it_lives():
    session, _ = sessions(parse("(float[n] x) => (float[n] y) { y = Neg(x) }"))

    def run(value, size=100_000):
        return session.run(None, {"x": np.full(size, -value, np.float32)})[0]

    views = [run(n)[5:].reshape(-1, 5).T for n in range(4)]
    address = run(9).ctypes.data
    assert address in [run(9).ctypes.data for _ in range(2)]
    np.testing.assert_array_equal(run(8, 60_000), np.full(60_000, 8))
    for n, view in enumerate(views):
        assert (view == n).all()
        assert view.flags.writeable


def test_results_that_are_computed_in_place_stay_as_they_were():
    model = parse("""(float[n] x, int64[1] i) => (float[n] y, float[1] z, float[n] w) {
                         y = Neg(x) z = Gather(x, i) w = Abs(x) }""")
    session, peer = sessions(model)
    runs = [(None, 300_000), (None, 300_000), (["y", "y"], 400_000), (["z"], 300_000), (None, 9)]
    feeds = [
        {"x": np.arange(n, dtype="f") - k, "i": np.array([k])} for k, (_, n) in enumerate(runs)
    ]
    results = [session.run(names, feed) for (names, _), feed in zip(runs, feeds, strict=True)]
    session.run(None, feeds[0])
    with pytest.raises(clonx.InvalidArgument, match="out of range"):
        session.run(None, feeds[1] | {"i": np.array([10**6])})
    results.append(session.run(None, feeds[0]))
    for result, (names, _), feed in zip(results, [*runs, runs[0]], [*feeds, feeds[0]], strict=True):
        assert_close(result, peer.run(names, feed))
