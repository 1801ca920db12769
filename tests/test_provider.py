"""The execution provider, in the ONNX Runtime that is installed and again in the oldest one."""

import copy
import json
import os
import pty
import re
import select
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import clonx
import numpy as np
import onnx
import onnxruntime
import pytest
from drivers import VENDORS, preload
from harness import BUILD, ROOT, assert_close, run_onnxruntime, save_model
from harness_install import call
from harness_provider import (
    NAME,
    RELEASE,
    devices,
    open_session,
    own_lines,
    session_options,
    shares,
)
from onnx import numpy_helper
from onnxruntime import OrtValue

LIBRARY = BUILD / "libclonx-onnxruntime.so"
OLDEST = BUILD / "oldest-onnxruntime"
pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="built without the provider")

RANDOM = np.random.default_rng(0)
OPSETS = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>'
VENDOR_ID = 0x434C


def noise(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def parse(text, **weights):
    model = onnx.parser.parse_model(f"{OPSETS} main {text}")
    arrays = (numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    model.graph.initializer.extend(arrays)
    return model


# Most tests share these, so that the driver builds few kernels.
DENSE = parse("(float[N, 32] x) => (float[N, 32] y) { y = MatMul(x, w) }", w=noise(32, 32))
NEGATION = parse("(float[N] x) => (float[N] y) { y = Neg(x) }")


def check(model, *feeds, session=None):
    session = session or open_session(model)
    for feed in feeds:
        assert_close(session.run(None, feed), run_onnxruntime(model, feed))


def in_python(*arguments, env=None):
    paths = [*map(str, (ROOT / "python", ROOT / "tests")), os.environ.get("PYTHONPATH", "")]
    return call(sys.executable, *arguments, env={"PYTHONPATH": ":".join(paths), **(env or {})})


def test_it_exports_two_functions_and_needs_no_library_of_ours():
    listing = call("nm", "-D", "--defined-only", LIBRARY)
    assert set(listing.split()[2::3]) == {"CreateEpFactories", "ReleaseEpFactory"}
    assert not re.search(r"NEEDED.*(clonx|onnxruntime)", call("readelf", "-d", LIBRARY))


def test_each_device_is_listed_with_the_default_first():
    ours = sorted(clonx.devices(), key=lambda device: not device["default"])
    listed = [(d.ep_metadata["index"], d.ep_metadata["name"]) for d in devices()]
    assert listed == [(str(device["index"]), device["name"]) for device in ours]


def test_one_compilation_takes_the_whole_graph_at_every_size(capfd):
    check(DENSE, *({"x": noise(rows, 32)} for rows in (1, 5, 0, 1)))
    took, opened = own_lines(capfd.readouterr().err)
    assert took.startswith("took 1 of 1 nodes, in 1 piece") and opened.startswith("opened")


def test_strings_stay_with_onnxruntime_and_the_pieces_around_them_have_no_cycle(capfd):
    model = parse(
        """(float[N] x) => (float[N] y) {
            a = Neg(x)
            text = Cast<to=8>(a)
            codes = ai.onnx.ml.LabelEncoder<keys_strings=["-2"], values_floats=[7.0]>(text)
            y = Add(a, codes)
        }"""
    )
    check(model, {"x": np.float32([1, 2, 3])})
    log = capfd.readouterr().err
    assert shares(log) == [(2, 4, 2)]
    assert re.search(r"\[W:.*declined node .* \(Cast\): 'text' holds strings", log)


def test_a_node_that_the_compiler_refuses_is_declined_with_its_reason(capfd):
    model = parse(
        """(float[2, 3] x, int64[1] axes) => (float[?, ?] y) {
            a = Neg(x) b = ReduceSum(a, axes) y = Neg(b)
        }"""
    )
    check(model, *({"x": noise(2, 3), "axes": np.int64([axis])} for axis in (0, 1)))
    log = capfd.readouterr().err
    assert shares(log) == [(2, 3, 2)]
    assert re.search(r"declined node .* \(ReduceSum\): input 1 \('axes'\)", log)
    assert log.count("(ReduceSum): ") == 1


def test_only_tensors_leave_a_piece(capfd):
    model = parse(
        """(float[N] x) => (seq(float[N]) both, float[M] joined) {
            a = Neg(x)
            both = SequenceConstruct(a, x)
            inner = SequenceConstruct(x, a)
            joined = ConcatFromSequence<axis=0>(inner)
        }"""
    )
    x = noise(3)
    both, joined = open_session(model).run(None, {"x": x})
    assert_close([*both, joined], [-x, x, np.concatenate([x, -x])])
    assert shares(capfd.readouterr().err) == [(3, 4, 1)]


LOOP = parse(
    """(float[N] x, int64 count) => (float[N] y) {
        y = Loop(count, , x) <body = step(int64 i, bool go, float[N] sum) => (bool on, float[N] s) {
            on = Identity(go) more = Add(sum, x) s = Mul(more, half)
        }>
    }""",
    half=np.float32(0.5),
)


def test_a_loop_is_taken_whole_with_what_it_captures(capfd):
    check(LOOP, *({"x": noise(4), "count": np.array(count)} for count in (3, 0)))
    log = capfd.readouterr().err
    if RELEASE >= 27:
        assert shares(log) == [(1, 1, 1)]
    else:
        assert "its subgraph uses 'x' from outside" in log


@pytest.mark.skipif(RELEASE < 25, reason="it cannot fuse nodes in a subgraph")
def test_a_branch_with_strings_leaves_the_other_nodes_of_its_if_to_the_provider(capfd):
    model = parse(
        """(float[N] x, bool c) => (float[N] y) {
            y = If(c) <then_branch = t() => (float[N] a) { a = Neg(x) },
                else_branch = e() => (float[N] b) { text = Cast<to=8>(x) b = Cast<to=1>(text) }>
        }"""
    )
    check(model, *({"x": np.float32([1, 2]), "c": np.array(c)} for c in (True, False)))
    assert sorted(shares(capfd.readouterr().err)) == [(0, 1, 0), (0, 2, 0), (1, 1, 1)]


def test_an_input_of_unknown_rank_is_compiled_once_for_each_rank(capfd):
    model = parse("(float[] x) => (float[] y) { y = Neg(x) }")
    check(model, *({"x": noise(*shape)} for shape in [(3,), (2, 2), (5,), (1, 7)]))
    assert capfd.readouterr().err.count("compiling for inputs") == 2


@pytest.mark.parametrize("is_external", [False, True])
def test_a_piece_that_is_refused_only_in_a_run_is_computed_on_the_cpu(tmp_path, capfd, is_external):
    text = "(float[] x, int64[1] axes) => (float[] y) { a = MatMul(x, w) y = ReduceSum(a, axes) }"
    model, path = parse(text, w=noise(32, 32)), tmp_path / "model.onnx"
    onnx.save(copy.deepcopy(model), path, save_as_external_data=is_external)
    feeds = ({"x": noise(3, 32), "axes": np.int64([axis])} for axis in (0, 1))
    check(model, *feeds, session=open_session(path))
    assert len(re.findall("declined a piece.*axes", capfd.readouterr().err)) == 1


def test_an_initialiser_may_be_fed():
    model = parse("(float[N] x, float[3] b) => (float[N] y) { y = Add(x, b) }", b=noise(3))
    check(model, {"x": noise(3)}, {"x": noise(3), "b": noise(3)}, {"x": noise(3)})


def overflowing():
    """With large inputs its first product overflows a half, which a run has to cure."""
    up, down = (np.eye(16, dtype=np.float32) * scale for scale in (8, 1 / 8))
    table = noise(20000, 16)  # large enough to go to a temporary file
    text = """(float[6, 16] x, int64[1] i) => (float[6, 16] y, float[1, 16] row) {
        raised = MatMul(x, up) y = MatMul(raised, down) row = Gather(table, i)
    }"""
    return parse(text, up=up, down=down, table=table), table


@pytest.mark.parametrize("is_external", [False, True])
def test_a_run_that_needs_another_bundle_compiles_it(tmp_path, capfd, is_external):
    model, table = overflowing()
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=is_external)
    session = open_session(path, session_options(precision="fp16"))
    path.unlink()
    for value in 1, 2**14, 2**14:
        x = np.full((6, 16), value, np.float32)
        outputs = session.run(None, {"x": x, "i": np.int64([19999])})
        assert_close(outputs, [x, table[-1:]], atol=1e-3)
    assert capfd.readouterr().err.count("compiling again, with keep") == 1


@pytest.mark.parametrize("name", ["weights", "model.onnx"])
def test_weights_that_have_changed_are_not_mixed_in(tmp_path, name):
    path = tmp_path / "model.onnx"
    onnx.save(overflowing()[0], path, save_as_external_data=name == "weights", location=name)
    session = open_session(path, session_options(precision="fp16"))
    (tmp_path / name).write_bytes(b"cut short")
    with pytest.raises(Exception, match=f"{name} has changed since the session was made"):
        session.run(None, {"x": np.full((6, 16), 2**14, np.float32), "i": np.int64([0])})


def test_only_weights_that_the_models_file_lacks_are_copied(tmp_path):
    def copies():
        return len(re.findall(r"/clonx-\w+ \(deleted\)", Path("/proc/self/maps").read_text()))

    text = "(int64[1] i) => (float[1, 16] y) {{ t = {}(table) y = Gather(t, i) }}"
    sessions, before = [], copies()
    for operator, expected in ("Identity", 0), ("Neg", 1):  # ONNX Runtime folds both
        model = parse(text.format(operator), table=noise(20000, 16))
        sessions.append(open_session(save_model(model, tmp_path)))
        assert copies() - before == expected
        check(model, {"i": np.int64([19999])}, session=sessions[-1])


def test_bad_data_is_a_status_and_the_session_goes_on():
    model = parse("(float[N] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    session = open_session(model)
    with pytest.raises(Exception, match="INVALID_ARGUMENT.*Gather"):
        session.run(None, {"x": noise(3), "i": np.int64([3])})
    check(model, {"x": noise(3), "i": np.int64([2])}, session=session)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("device", "no such card", "no OpenCL device matches 'no such card'"),
        ("precision", "fp8", "`precision`"),
        ("tuning", "absent.json", "absent.json"),
    ],
)
def test_a_wrong_option_fails_the_session(option, value, message):
    with pytest.raises(Exception, match=message):
        open_session(NEGATION, session_options(**{option: value}))


def on_device(array):
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, "gpu", 0, VENDOR_ID)
    onnxruntime.copy_tensors([OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def on_host(value):
    host = OrtValue.ortvalue_from_numpy(np.empty(value.shape(), np.float32))
    onnxruntime.copy_tensors([value], [host])
    return host.numpy()


needs_copies = pytest.mark.skipif(RELEASE < 24, reason="its Python cannot copy to the device")


@needs_copies
def test_bound_tensors_stay_on_the_device_and_may_share_a_buffer():
    session, x = open_session(DENSE), noise(3, 32)
    first, second = on_device(x), on_device(noise(3, 32))
    for source, target in (first, second), (second, first), (first, first):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", source)
        binding.bind_ortvalue_output("y", target)
        session.run_with_iobinding(binding)
        [x] = run_onnxruntime(DENSE, {"x": x})
        assert_close([on_host(target)], [x], l2=1e-5)


@needs_copies
def test_a_tensor_may_start_inside_an_allocation_but_not_reach_past_it():
    session, x = open_session(NEGATION), noise(64)
    value, binding = on_device(x), session.io_binding()
    place = onnxruntime.OrtDevice.make("gpu", 0, VENDOR_ID)._get_c_device()
    binding._iobinding.bind_input("x", place, np.float32, [5], value.data_ptr() + 12)
    binding._iobinding.bind_output("y", place, np.float32, [5], value.data_ptr() + 40)
    session.run_with_iobinding(binding)
    x[10:15] = -x[3:8]
    assert_close([on_host(value)], [x])
    binding._iobinding.bind_input("x", place, np.float32, [1000], value.data_ptr())
    with pytest.raises(Exception, match="not in memory from this provider's allocator"):
        session.run_with_iobinding(binding)


@needs_copies
def test_a_size_that_depends_on_data_reaches_an_output_on_the_device():
    model = parse("(float[N] x, int64[1] n) => (float[M] y) { y = Tile(x, n) }")
    session, x = open_session(model), noise(3)
    for count in 2, 40:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_cpu_input("n", np.int64([count]))
        binding._iobinding.bind_output(
            "y", onnxruntime.OrtDevice.make("gpu", 0, VENDOR_ID)._get_c_device()
        )
        session.run_with_iobinding(binding)
        assert_close([on_host(binding.get_outputs()[0])], [np.tile(x, count)])


@pytest.mark.skipif(RELEASE < 27, reason="its Python cannot allocate by OrtMemoryInfo")
def test_pinned_memory_is_the_hosts_to_write():
    pinned = devices()[0].memory_info(onnxruntime.OrtDeviceMemoryType.HOST_ACCESSIBLE)
    x, y = (
        OrtValue.ortvalue_from_shape_and_type([5], np.float32, memory_info=pinned) for _ in "xy"
    )
    x.numpy()[:] = range(5)
    session = open_session(NEGATION)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert y.numpy().tolist() == [0, -1, -2, -3, -4]


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_context_model_holds_the_bundle(tmp_path, capfd, embeds):
    (old := tmp_path / "old").mkdir()
    config = {
        "ep.context_enable": 1,
        "ep.context_embed_mode": embeds,
        "ep.context_file_path": old / "saved.onnx",
    }
    open_session(DENSE, session_options(config))
    new = old.rename(tmp_path / "new")
    files = sorted(path.name for path in new.iterdir())
    assert files == ["saved.onnx", "saved_0.clonx"][: 2 - embeds]
    saved = onnx.load(new / "saved.onnx")
    assert [node.op_type for node in saved.graph.node] == ["EPContext"]
    assert not saved.graph.initializer
    check(DENSE, {"x": noise(2, 32)}, session=open_session(new / "saved.onnx"))

    [bundle] = (a for a in saved.graph.node[0].attribute if a.name == "ep_cache_context")
    bundle.s = bundle.s[:-9] if embeds else b"../new/saved_0.clonx"
    with pytest.raises(Exception, match="INVALID_GRAPH"):
        open_session(save_model(saved, new))


@pytest.mark.skipif(RELEASE < 25, reason="its Python takes no plug-in by name")
def test_the_provider_may_be_named(capfd):
    devices()
    onnxruntime.set_default_logger_severity(2)  # other tests silence it
    providers = [(NAME, {"colour": "red"})]
    session = onnxruntime.InferenceSession(NEGATION.SerializeToString(), providers=providers)
    check(NEGATION, {"x": noise(3)}, session=session)
    assert session.get_providers()[0] == NAME
    assert "the option 'colour' is ignored" in capfd.readouterr().err


def test_the_model_compiler_saves_a_context_model(tmp_path):
    compiler = onnxruntime.ModelCompiler(session_options(), NEGATION.SerializeToString())
    compiler.compile_to_file(str(tmp_path / "saved.onnx"))
    assert (tmp_path / "saved_0.clonx").exists()
    check(NEGATION, {"x": noise(3)}, session=open_session(tmp_path / "saved.onnx"))


def test_threads_run_one_session_at_once():
    session, feeds = open_session(DENSE), [{"x": noise(1 + i % 5, 32)} for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed)[0], feeds))
    weights = numpy_helper.to_array(DENSE.graph.initializer[0])
    assert_close(results, [feed["x"] @ weights for feed in feeds])


def test_a_forked_child_gets_an_error_rather_than_a_hang():
    session = open_session(NEGATION)
    check(NEGATION, {"x": noise(2)}, session=session)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            session.run(None, {"x": noise(2)})
        except Exception as error:
            os._exit("after a fork" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


COUNTING = parse(
    """(float[N] x, int64 count) => (float[N] y) {
        y = Loop(count, , x) <body = step(int64 i, bool go, float[N] a) => (bool on, float[N] b) {
            on = Identity(go) b = Neg(a)
        }>
    }"""
)


@pytest.mark.skipif(RELEASE < 24, reason="it runs the loop itself")
def test_terminate_stops_only_its_own_run_in_the_middle_of_a_loop(capfd):
    model = COUNTING
    session, x = open_session(model), noise(4)
    assert "declined" not in capfd.readouterr().err
    check(model, {"x": x, "count": np.array(3)}, session=session)
    options = [onnxruntime.RunOptions() for _ in range(2)]
    has_started = threading.Barrier(3)

    def run_for_ever(own):
        has_started.wait()
        session.run(None, {"x": x, "count": np.array(2**40)}, own)

    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(run_for_ever, own) for own in options]
        has_started.wait()
        time.sleep(0.1)
        options[0].terminate = True
        first, goes_on = runs[0].exception(60), runs[1].running()
        options[1].terminate = True
    assert re.search("cancelled|terminate", str(first)) and goes_on and runs[1].exception()
    check(model, {"x": x, "count": np.array(2)}, session=session)


@pytest.mark.slow
@pytest.mark.skipif(RELEASE < 24, reason="it runs the loop itself")
def test_a_long_first_run_shows_on_a_terminal_and_is_erased(capfd, monkeypatch):
    session, options = open_session(COUNTING), onnxruntime.RunOptions()
    reader, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    os.dup2(terminal, 2)  # capfd puts it back
    with ThreadPoolExecutor(1) as pool:
        pool.submit(session.run, None, {"x": noise(4), "count": np.array(2**40)}, options)
        shown = os.read(reader, 100) if select.select([reader], [], [], 60)[0] else b""
        options.terminate = True
    assert shown == b"\x1b[Kclonx: the first run (2 s)\r"
    assert re.search(rb"(^|\r)\x1b\[K(?!clonx)", os.read(reader, 1 << 16))


APPLICATION = """
import os, sys, warnings
assert "numpy" not in sys.modules  # so that it still reads what the application sets
import numpy, onnxruntime
def report(options):
    session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
    session.set_providers(["CPUExecutionProvider"])
    [y] = session.run(None, {"x": numpy.ones((1, 32), "f")})
    print(__name__, session.get_providers()[0], round(float(y[0, 0])))

options = onnxruntime.SessionOptions()
options.optimized_model_filepath = saved = sys.argv[1] + ".optimised"
report(None)
report(options)
os.remove(saved)
warnings.filterwarnings("ignore", "Specified 'providers'|this session stays on the CPU")
report(options)
assert os.path.exists(saved) and options.optimized_model_filepath == saved
options = onnxruntime.SessionOptions()
w = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.eye(32, dtype="f"))
options.add_initializer("w", w)
report(options)
"""


def test_an_unedited_application_prefers_the_provider(tmp_path):
    (script := tmp_path / "app.py").write_text(APPLICATION)
    ones = np.ones((32, 32), np.float32)
    model = parse("(float[N, 32] x) => (float[N, 32] y) { y = MatMul(x, w) }", w=ones)
    command = "-W", "error", "-m", "clonx.onnxruntime", script, save_model(model, tmp_path)
    assert in_python(*command) == f"__main__ {NAME} 32\n" * 3 + "__main__ CPUExecutionProvider 1\n"


def test_install_reads_the_environment(tmp_path):
    script = f"""
import onnxruntime, os, clonx.onnxruntime
clonx.onnxruntime.install()
for name in "CLONX_DEVICE", "CLONX_PRECISION":
    os.environ[name] = "wrong"
    try:
        onnxruntime.InferenceSession("{save_model(NEGATION, tmp_path)}", enable_fallback=0)
    except Exception as error:
        print(error)
    del os.environ[name]
"""
    errors = in_python("-c", script, env={"CLONX_DEVICE": ""})
    assert "`precision` wrong" in errors and "'wrong' (from CLONX_DEVICE)" in errors


TWO_DEVICES = """
from test_provider import *
assert [d.ep_metadata["name"] for d in devices()] == ["Card", "Some CPU"]
x = noise(3)
value = on_device(x)
for device in "Some CPU", "Card":
    session = open_session(NEGATION, session_options(device=device))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_close([on_host(value)], [x := -x])
"""


@pytest.mark.slow
@needs_copies
@pytest.mark.skipif(not (VENDORS / "pocl.icd").exists(), reason="needs PoCL")
def test_a_tensor_of_one_device_serves_a_session_on_another(tmp_path):
    machine = {
        "MACHINE": "PoCL|Some CPU|Intel||2|8|3000|1|none\nOther|Card|Other||4|40|1400|0|none",
        "POCL_DEVICES": "basic basic",
        "OCL_ICD_VENDORS": VENDORS / "pocl.icd",
        "OCL_ICD_FILENAMES": "",
        "CLONX_DEVICE": "",
    }
    in_python("-c", TWO_DEVICES, env=machine | preload("odd_machine", tmp_path))


def log_of(script, env):
    """Of the provider, in a process of its own."""
    start = "import os; os.dup2(1, 2)\nfrom test_provider import *\n"
    return own_lines(in_python("-c", start + script, env=env))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["build", "launch"])
def test_the_next_target_is_compiled_only_once_the_first_has_failed(tmp_path, fault):
    env = {"GPU_VENDOR": "Other", "FAULT": fault, "FAULTY_KERNEL": "tiled"}
    script = """
model = parse("(float[64, 64] a, float[64, 64] b) => (float[64, 64] y) { y = MatMul(a, b) }")
check(model, {"a": noise(64, 64), "b": noise(64, 64)})
"""
    lines = log_of(script, env | preload("odd_device", tmp_path))
    assert re.search("using plan portable, as gpu failed|best plan failed in a run", "".join(lines))


def test_a_tuning_file_applies(tmp_path, capfd):
    """The key is the one that test_releases.py has for this kernel."""
    model = parse("""(float[256, 256] a, float[256, 256] b) => (float[256, 256] y)
        { q = Div(a, b) r = Sqrt(q) y = Floor(r) }""")
    [device] = (device for device in clonx.devices() if device["default"])
    kernels = {"751a2cc837d90218": {"schedule": "pointwise width=4 item_m=2"}}
    targets = "nvidia-sm90", "nvidia-sm80", "gpu-amd", "gpu-intel", "gpu", "cpu-wide", "cpu"
    entries = [{"name": device["short_name"], "target": t, "kernels": kernels} for t in targets]
    path = tmp_path / "tuning.json"
    path.write_text(json.dumps({"format": "clonx-tuning", "version": 1, "devices": entries}))
    open_session(model, session_options(tuning=str(path)))
    assert own_lines(capfd.readouterr().err)[-1].endswith(", tuned")


def test_the_example_in_c(tmp_path):
    config = (BUILD / "config.ninja").read_text()
    headers = re.search(r"onnxruntime_cflags = -isystem '(.*)'", config)[1]
    [library] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    (tmp_path / "libonnxruntime_providers_shared.so").symlink_to(
        library.with_name("libonnxruntime_providers_shared.so")
    )
    program, source = tmp_path / "app", ROOT / "provider/examples/first_result.c"
    call("cc", source, "-o", program, "-isystem", ROOT / headers, library)
    env = {"LD_LIBRARY_PATH": tmp_path}
    output = call(program, LIBRARY, save_model(DENSE, tmp_path), env=env)
    printed = np.float32([re.findall(r"= (\S+)", output)])
    assert_close([printed], run_onnxruntime(DENSE, {"x": np.ones((1, 32), np.float32)}))


@pytest.mark.slow
def test_weights_are_held_once(tmp_path):
    weight_bytes = 256 << 20
    text = "(int64[1] i) => (float[1, 1024] y) { y = Gather(table, i) }"
    path = save_model(parse(text, table=noise(weight_bytes // 4096, 1024)), tmp_path)
    script = f"""
from test_provider import *
def resident():
    return int(re.search(r"VmRSS:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
def start():
    session = open_session("{path}")
    session.run(None, {{"i": np.int64([1])}})
    return session
start()  # the driver's own compiler stays in memory
before = resident()
session = start()
print(resident() - before)
"""
    assert int(in_python("-c", script)) < 1.2 * weight_bytes


@pytest.mark.skipif(
    not (OLDEST / "onnxruntime").exists() or RELEASE == 23, reason="needs another ONNX Runtime"
)
def test_all_of_this_in_the_oldest_onnxruntime():
    env = {"PYTHONPATH": OLDEST}
    version = "import onnxruntime; print(onnxruntime.__version__)"
    assert call(sys.executable, "-c", version, env=env).startswith("1.23.")
    call(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", __file__, env=env, cwd=ROOT)
