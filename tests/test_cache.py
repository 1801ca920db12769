"""A model is compiled for the one device, once, and the cache never gives another model's result.

The models here differ in their weights alone wherever they can, so the driver builds few kernels.
"""

import ctypes
import json
import os
import pickle
import pty
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import clonx
import numpy as np
import onnx
import pytest
from clonx import _native_compiler as native
from clonx._runtime import Model
from clonx._source import Source
from clonx._supplier import Supplier
from harness import COMMAND, ROOT, assert_close, make_model, port, save_model
from harness import clonx as command
from onnx.helper import make_node

SIZE = 50_000
X = np.linspace(0, 1, SIZE, dtype=np.float32)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "new" / "cache"
    monkeypatch.setenv("CLONX_CACHE_DIR", str(folder))
    return folder


def weight(seed):
    return np.random.default_rng(seed).random(SIZE, np.float32)


def adder(seed, source="x", result="y"):
    nodes = [make_node("Add", [source, "w"], [result])]
    ports = ([port(name, shape=[SIZE])] for name in (source, result))
    return make_model(nodes, *ports, {"w": weight(seed)})


def is_hit(model, expected, **options):
    session = clonx.InferenceSession(model, **options)
    assert_close(session.run(None, {session.get_inputs()[0].name: X}), [expected])
    return session._program.model().report["bundle_from_cache"]


def entries(cache):
    return sorted(cache.glob("*.clonx-model"))


def save_stored(model, folder, storage):
    (tensor,) = model.graph.initializer
    if storage == "floats":
        tensor.float_data.extend(onnx.numpy_helper.to_array(tensor))
        tensor.ClearField("raw_data")
    elif storage != "raw":
        offset = int(storage == "unaligned")
        (folder / "w.bin").write_bytes(bytes(offset) + tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, "w.bin", offset)
        tensor.ClearField("raw_data")
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("storage", ["raw", "floats", "external", "unaligned"])
def test_an_entry_refers_to_the_models_weights_and_follows_their_contents(tmp_path, cache, storage):
    path = save_stored(adder(1), tmp_path, storage)
    assert [is_hit(path, X + weight(1)) for _ in range(2)] == [False, True]
    (entry,) = entries(cache)
    assert entry.stat().st_size < weight(1).nbytes / 10

    times = {file: file.stat() for file in tmp_path.iterdir()}
    save_stored(adder(2), tmp_path, storage)
    for file, status in times.items():
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not is_hit(path, X + weight(2))

    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert is_hit(save_stored(adder(1), elsewhere, storage), X + weight(1))


def test_weights_that_are_put_end_to_end_are_not_copied(cache):
    x, *matrices = np.random.default_rng(0).random((4, 128, 128), np.float32)
    weights = dict(zip("abc", matrices, strict=True))
    nodes = [make_node("Gemm", ["x", name], [f"{name}x"], transB=1) for name in weights]
    nodes.append(make_node("Sum", ["ax", "bx", "cx"], ["y"]))
    model = make_model(nodes, [port("x", shape=[1, 128])], [port("y")], weights)
    session = clonx.InferenceSession(model.SerializeToString())
    assert_close(session.run(None, {"x": x[:1]}), [x[:1] @ sum(matrices).T])
    assert entries(cache)[0].stat().st_size < x.nbytes / 2


def test_missing_data_is_an_error_despite_an_entry(tmp_path):
    path = save_stored(adder(1), tmp_path, "external")
    session = clonx.InferenceSession(path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(clonx.Fail, match="put the file beside the model"):
        clonx.InferenceSession(path)
    assert_close(pickle.loads(pickle.dumps(session)).run(None, {"x": X}), [X + weight(1)])


@pytest.mark.parametrize("name", ["w.bin", "renamed.bin"])
@pytest.mark.parametrize("size", [0, SIZE * 4 - 1, SIZE * 4])
def test_a_file_that_is_written_to_while_it_is_held_is_refused(tmp_path, cache, size, name):
    supplier = Supplier(Source(save_stored(adder(1), tmp_path, "external")), {}, set())
    Model(supplier, None, None)
    (tmp_path / "w.bin").rename(tmp_path / name).write_bytes(bytes(size))
    with pytest.raises(clonx.Fail, match=r"w\.bin: the file has been written to"):
        Model(supplier, None, None)
    assert len(entries(cache)) == 1


def test_each_option_is_part_of_the_key(tmp_path, cache):
    """No kernel is built: each supplier is only asked for a bundle."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (float[n] x, float[n] a, seq(float[2]) s, optional(float[2]) o)
        => (float[n] y, float[n] z)
        { y = Add(x, a)  z = Neg(x) }""")
    model.graph.node[0].name = "add"
    source = Source(data=model.SerializeToString())
    base = {"length": {"s": 1}, "dim": {"n": (1, 2, 9)}}
    tuning = {"format": "clonx-tuning", "version": 1, "devices": []}

    def hits(**options):
        supplier = Supplier(source, clonx._options.checked(base | options), set())
        return [ask(supplier, cache, kind=b"other")[0] for _ in range(2)]

    for options in [
        {},
        {"length": {"s": 2}},
        {"dim": {"n": (1, 3, 9)}},
        {"shape": {"x": [2]}},
        {"bind": {"a": [1, 2]}},
        {"bind": {"a": [1, 3]}},
        {"absent": "o"},
        {"outputs": "y"},
        {"state": {"y": "a"}},
        {"precision": "fp16"},
        {"precision": "fp16", "keep_fp32": "add"},
        {"form": "general"},
        {"target": "cpu"},
    ]:
        assert hits(**options) == [False, True], options
    for note in "one", "two":
        (path := tmp_path / "tuning.json").write_text(json.dumps(tuning | {"note": note}))
        assert hits(tuning=path) == [False, True]
    for seed in 1, 2:
        pre = adder(seed, "raw", "x")
        path = save_stored(pre, tmp_path, "external")
        assert hits(pre=path, dim={}) == [False, True]


def ask(supplier, cache, all_plans=0, **device):
    """Asks as libclonx would. Returns whether it was a hit, and the bundle."""
    traits = {"family": b"", "matrix_units": b"", "vector_width": 8} | device
    request = native.Request(ctypes.sizeof(native.Request), b"a device", **traits)
    request.all_plans, request.cache_dir, request.cache_limit = all_plans, bytes(cache), 10**9
    pointer = supplier.handle[0].supply(supplier.handle, request)
    supply = pointer[0]
    assert not supply.code, supply.message
    pieces = supply.pieces[: supply.piece_count]
    result = bool(supply.from_cache), b"".join(ctypes.string_at(p.data, p.bytes) for p in pieces)
    supply.release(pointer)
    return result


@pytest.mark.parametrize(
    ("device", "plans"),
    [
        ({"kind": b"cpu"}, ["cpu", "portable"]),
        ({"kind": b"cpu", "vector_width": 16}, ["cpu-wide", "cpu", "portable"]),
        ({"kind": b"gpu", "family": b"amd"}, ["gpu-amd", "gpu", "portable"]),
        (
            {"kind": b"gpu", "matrix_units": b"nvidia-sm80"},
            ["nvidia-sm80", "gpu", "portable"],
        ),
        ({"kind": b"other"}, ["portable"]),
    ],
)
def test_a_device_gets_its_best_plan_and_then_those_that_suit_it(tmp_path, cache, device, plans):
    nodes, weights = [make_node("MatMul", ["x", "w"], ["y"])], {"w": np.eye(64, dtype="f")}
    model = make_model(nodes, [port("x", shape=[64, 64])], [port("y")], weights)
    supplier = Supplier(Source(data=model.SerializeToString()), {"precision": "fp16"}, set())
    for all_plans, expected in enumerate([plans[:1], plans]):
        (bundle := tmp_path / "m.clonx").write_bytes(ask(supplier, cache, all_plans, **device)[1])
        report = json.loads(command("inspect", bundle, "--json").stdout)
        assert [plan["target"] for plan in report["plans"]] == expected


def test_an_early_answer_serves_the_same_request_once(cache):
    """Had the second been answered anew, it would have been a hit."""
    supplier = Supplier(Source(data=adder(1).SerializeToString()), {}, set())
    early, again, later = (ask(supplier, cache, kind=b"cpu", is_early=i == 0) for i in range(3))
    assert (early[0], again, later) == (False, early, (True, early[1]))
    ask(supplier, cache, kind=b"cpu", is_early=1)
    assert ask(supplier, cache, kind=b"other")[1] != early[1]
    ask(supplier, cache, kind=b"cpu", is_early=1)  # for the supplier to free


def test_later_forms_are_compiled_when_a_run_needs_them(cache):
    ports = [port(name, shape=["n"]) for name in "xyz"]
    model = make_model([make_node("Sub", ["x", "y"], ["z"])], ports[:2], ports[2:])
    session = clonx.InferenceSession(model.SerializeToString())
    for size, compilations in (4, 1), (1, 2), (4, 2):
        x, y = X[-4:], X[1 : 1 + size]
        assert_close(session.run(None, {"x": x, "y": y})[0], x - y)
        assert len(list(cache.glob("*.clonx-model"))) == compilations
    with pytest.raises(clonx.InvalidArgument, match="must be equal|broadcast"):
        session.run(None, {"x": X[:4], "y": X[:3]})
    assert len(list(cache.glob("*.clonx-model"))) == 2


def test_a_state_outlasts_the_arrival_of_later_forms():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (float[n] x, float[n] y, float[1] old) => (float[n] z, float[1] new) {
            gap = Sub(x, y) z = Add(gap, old) new = ReduceSum(z)
        }""")
    session = clonx.InferenceSession(model.SerializeToString(), state={"new": "old"})
    x, total = np.float32([3, 5]), 0
    for y in np.float32([1, 2]), np.float32([1]), np.float32([0, 4]):
        z = x - y + total
        assert_close(session.run(None, {"x": x, "y": y})[0], z)
        total = z.sum()


def test_a_hit_gives_the_notices_under_the_models_present_name(tmp_path):
    model = adder(1)
    model.graph.input.append(port("unused", shape=[1]))
    first = save_model(model, tmp_path)
    for path in first, shutil.copy(first, tmp_path / "copy.onnx"):
        with pytest.warns(UserWarning, match=f"^{path}: .*int64") as told:
            assert is_hit(path, X + weight(1), bind={"unused": [1]}) == (path != first)
        assert len(told) == 1


def test_a_spoilt_cache_costs_only_time(cache, monkeypatch):
    model, expected = adder(1).SerializeToString(), X + weight(1)
    is_hit(adder(2).SerializeToString(), X + weight(2))
    (other,) = entries(cache)
    is_hit(model, expected)
    (entry,) = set(entries(cache)) - {other}
    whole = entry.read_bytes()
    for damaged in b"", whole[:20], whole[:-1], whole[:-1] + b"\xff", other.read_bytes():
        entry.write_bytes(damaged)
        assert [is_hit(model, expected) for _ in range(2)] == [False, True]
    entry.chmod(0o666)  # anybody could have written it
    assert [is_hit(model, expected) for _ in range(2)] == [False, True]
    for make_obstacle in os.mkfifo, os.mkdir:
        entry.unlink()
        make_obstacle(entry)
        assert not is_hit(model, expected)
    monkeypatch.setenv("CLONX_CACHE_DIR", str(other / "under a file"))
    assert [is_hit(model, expected) for _ in range(2)] == [False, False]


def test_entries_are_private_and_a_limit_of_zero_makes_none(cache, monkeypatch):
    monkeypatch.setenv("CLONX_CACHE_MB", "0")
    is_hit(adder(1).SerializeToString(), X + weight(1))
    assert not cache.parent.exists()
    monkeypatch.delenv("CLONX_CACHE_MB")
    is_hit(adder(1).SerializeToString(), X + weight(1))
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache.parent, cache, *entries(cache))]
    assert modes == [0o700, 0o700, 0o600]


def test_the_least_recently_used_go_and_nothing_else_does(cache, monkeypatch):
    def use(seed):
        """A bound input is not in the model, so each entry holds its 200 kB."""
        model = adder(0)
        model.graph.input.append(port("w", shape=[SIZE]))
        model.graph.ClearField("initializer")
        return is_hit(model.SerializeToString(), X + weight(seed), bind={"w": weight(seed)})

    cache.mkdir(parents=True)
    key = "0" * 32
    unfinished, program = cache / f"{key}.clonx-model.part-a1b2c3", cache / f"{key}.clonx-program"
    names = f"{key}.bin", f"{key}.clonx-model.bak", "mine.clonx-model", "notes"
    foreign = [cache / name for name in names]
    for path in unfinished, program, *foreign:
        path.write_bytes(bytes(100_000))
        os.utime(path, (1, 1))
    (link := cache / f"{'1' * 32}.clonx-model").symlink_to(foreign[-1])
    monkeypatch.setenv("CLONX_CACHE_MB", "1")

    assert [use(seed) for seed in (1, 2, 3, 4, 1, 5)] == [False] * 4 + [True, False]
    assert not unfinished.exists() and not program.exists()
    assert [use(seed) for seed in (1, 3, 4, 5, 2)] == [True] * 4 + [False]

    report = json.loads(command("cache", "--json").stdout)
    assert (report["folder"], report["limit_bytes"]) == (str(cache), 10**6)
    assert report["models"]["count"] == 4 and 800_000 < report["models"]["bytes"] <= 10**6
    assert "models    0, 0 bytes" in command("cache", "--clear").stdout
    assert set(cache.iterdir()) == {link, *foreign}


def test_processes_share_it_while_another_clears_it(tmp_path, cache):
    path = save_model(adder(1), tmp_path)
    np.save(tmp_path / "x.npy", X)
    is_hit(path, X + weight(1))

    def work(turn):
        if turn % 2 == 0:
            command("cache", "--clear")
        command("run", path, tmp_path / "x.npy", "-o", tmp_path / str(turn))
        return np.load(tmp_path / str(turn) / "output_0.npy")

    with ThreadPoolExecutor(3) as threads:
        assert_close(list(threads.map(work, range(3))), [X + weight(1)] * 3)


def shown_on_a_terminal(*arguments, **environment):
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", **environment}
    subprocess.run(arguments, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = os.read(reader, 1 << 16)
    os.close(reader)
    return shown


IMPATIENT = """
import sys, clonx._progress
clonx._progress._QUIET_SECONDS, clonx._progress._TICK_SECONDS = 0, 0.01
clonx.InferenceSession(sys.argv[1])
"""


def test_a_start_shows_its_progress_and_then_erases_it(tmp_path):
    path, package = save_model(adder(1), tmp_path), str(ROOT / "python")
    for shown in (
        shown_on_a_terminal(sys.executable, "-c", IMPATIENT, path, PYTHONPATH=package),
        shown_on_a_terminal(COMMAND, "bench", path, "--runs=1", "--warmup=0"),
    ):
        assert b"building the kernels" in shown
        assert shown.endswith(b"\r\x1b[K")
