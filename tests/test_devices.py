"""Small devices, GPU families, plans that fail, and `clonx devices`: on a device in disguise."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from cases import Cases, ints
from drivers import preload
from harness import (
    COMMAND,
    ROOT,
    assert_close,
    clonx,
    compile_model,
    make_model,
    port,
    run_model,
    run_onnxruntime,
    save_model,
)
from harness_install import call
from onnx.helper import make_node

RANDOM = np.random.default_rng(0)
SURE_ALLOCATION = 128 << 20
GPU = {"GPU_VENDOR": "Acme"}


def floats(*shape):
    return RANDOM.random(shape, np.float32) - np.float32(0.5)


@pytest.fixture(scope="module")
def disguise(tmp_path_factory):
    return preload("odd_device", tmp_path_factory.mktemp("device"))


class Subject:
    """A model with one input and one output, as a file and as a default bundle."""

    def __init__(self, folder, model, x):
        self.folder, self.expected = folder, run_onnxruntime(model, {"x": x})
        self.model = save_model(model, folder)
        self.bundle = compile_model(self.model, folder)
        self.input = folder / "x.npy"
        np.save(self.input, x)

    def run(self, env, path=None, *options):
        """Checks the output, and returns the notices."""
        out = self.folder / "out"
        shutil.rmtree(out, ignore_errors=True)
        result = clonx("run", path or self.bundle, self.input, "-o", out, *options, env=env)
        assert_close([np.load(out / "output_0.npy")], self.expected, l2=1e-5)
        return result.stderr

    def report(self, env):
        options = ["--runs", 1, "--warmup", 0, "--json"]
        return json.loads(clonx("bench", self.bundle, self.input, *options, env=env).stdout)


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), make_node("Softmax", ["h"], ["y"])]
    model = make_model(nodes, [port("x", shape=[400, 256])], [port("y")], {"w": floats(256, 770)})
    return Subject(tmp_path_factory.mktemp("layer"), model, floats(400, 256))


@pytest.mark.parametrize(
    ("vendor", "plan"),
    [
        ("Advanced Micro Devices, Inc.", "gpu-amd"),
        ("AMD", "gpu-amd"),
        ("Intel(R) Corporation", "gpu-intel"),
        ("Acme", "gpu"),
    ],
)
def test_a_gpu_takes_its_family_s_plan(layer, disguise, vendor, plan):
    env = {**disguise, "GPU_VENDOR": vendor}
    assert layer.report(env)["plan"] == plan
    assert layer.run(env) == ""


def test_a_family_gets_no_plan_that_repeats_the_generic_one(tmp_path):
    model = make_model([make_node("Relu", ["x"], ["y"])], [port("x", shape=[9])], [port("y")])
    plans = json.loads(clonx("inspect", compile_model(model, tmp_path), "--json").stdout)["plans"]
    assert [plan["target"] for plan in plans] == ["gpu", "cpu-wide", "cpu", "portable"]


@pytest.mark.parametrize(
    ("limit", "plan"),
    [
        ({"POCL_MAX_WORK_GROUP_SIZE": "64"}, "gpu-small"),
        ({"LOCAL_BYTES": "16384"}, "gpu-small"),
        ({"LOCAL_BYTES": "1024"}, "portable"),
    ],
)
def test_a_small_gpu_takes_a_plan_that_fits(layer, disguise, limit, plan):
    env = {**disguise, **GPU, **limit}
    if "POCL_MAX_WORK_GROUP_SIZE" in limit and "Portable" not in clonx("devices").stdout:
        pytest.skip("only PoCL has this setting")
    assert layer.report(env)["plan"] == plan
    layer.run(env)


def test_a_weight_may_exceed_the_largest_allocation(tmp_path, disguise):
    """A table that is both looked up and multiplied, as a language model's is."""
    rows = SURE_ALLOCATION // (64 * 4) + 1001
    nodes = [
        make_node("Gather", ["table", "x"], ["h"]),
        make_node("Gemm", ["h", "table"], ["y"], transB=1),
    ]
    model = make_model(nodes, [port("x", np.int64, [3])], [port("y")], {"table": floats(rows, 64)})
    subject = Subject(tmp_path, model, np.array([0, rows // 2, -1]))
    assert subject.bundle.stat().st_size < subject.model.stat().st_size + 200_000
    env = {**disguise, "MAX_ALLOCATION": str(SURE_ALLOCATION)}
    assert subject.run(env) == ""
    assert subject.run({**env, **GPU}) == ""
    clonx("inspect", subject.bundle, "--kernels", tmp_path)
    assert (tmp_path / "gpu.cl").read_text() != (tmp_path / "gpu-pieces.cl").read_text()
    subject.bundle.unlink()
    subject.model.unlink()


@pytest.mark.parametrize(
    ("fault", "kernel", "reason"),
    [
        ("build", "tiled", "cannot build"),
        ("launch", "tiled", "OpenCL error -5"),
        ("event", "tiled", "The driver said: the dispatch failed"),
    ],
)
def test_a_plan_that_fails_gives_way(layer, disguise, fault, kernel, reason):
    env = {**disguise, **GPU, "FAULT": fault, "FAULTY_KERNEL": kernel}
    for path in layer.bundle, layer.model:
        notices = layer.run(env, path)
        assert "using plan portable, as gpu failed" in notices
        assert reason in notices
    assert layer.report(env)["plan"] == "portable"
    forced = clonx("run", layer.bundle, layer.input, "--plan", "gpu", status=1, env=env)
    assert reason in forced.stderr


@pytest.mark.parametrize("fault", ["launch", "event"])
def test_a_plan_that_fails_to_pack_its_weights_gives_way(layer, disguise, fault):
    env = {**disguise, **GPU, "FAULT": fault, "FAULTY_KERNEL": "map"}
    failed = clonx("run", layer.bundle, layer.input, status=1, env=env).stderr
    assert "gpu: loading the weights" in failed
    assert "portable: loading the weights" in failed


STREAM = """
import sys, warnings, numpy as np, clonx
warnings.showwarning = lambda message, *rest: print(message)
options = {"state": {"new": "old"}} if sys.argv[1].endswith(".onnx") else {}
session = clonx.InferenceSession(sys.argv[1], **options)
x = np.load(sys.argv[2])
np.save(sys.argv[3], [session.run(None, {"x": x})[0] for _ in range(4)])
"""


@pytest.mark.parametrize(
    ("how", "good_launches", "suffix"),
    [("launch", 2, ".clonx"), ("event", 0, ".clonx"), ("launch", 2, ".onnx")],
)
def test_state_survives_a_change_of_plan(tmp_path, disguise, how, good_launches, suffix):
    nodes = [
        make_node("Add", ["x", "old"], ["new"]),
        make_node("MatMul", ["new", "w"], ["y"]),
    ]
    inputs = [port(name, shape=[40, 32]) for name in ("x", "old")]
    model = make_model(nodes, inputs, [port("y"), port("new")], {"w": (w := floats(32, 48))})
    bundle = compile_model(model, tmp_path, "--state", "new=old")
    np.save(tmp_path / "x.npy", x := floats(40, 32))
    fault = {"FAULT": how, "FAULTY_KERNEL": "tiled", "GOOD_LAUNCHES": good_launches}
    printed = call(
        sys.executable,
        "-c",
        STREAM,
        bundle.with_suffix(suffix),
        tmp_path / "x.npy",
        tmp_path / "y.npy",
        env={"PYTHONPATH": ROOT / "python", **disguise, **GPU, **fault},
    )
    assert "using plan portable, as gpu failed" in printed
    expected = np.array([(n * x) @ w for n in (1, 2, 3, 4)], np.float32)
    assert_close([np.load(tmp_path / "y.npy")], [expected])


SHAPES = """
import os, sys, numpy as np, clonx
session = clonx.InferenceSession(sys.argv[1])
os.dup2(1, 2)
for size in 5000, 5000, 9000, 9000, 7000, 7000:
    try:
        session.run(None, {"x": np.ones(size, np.float32)})
    except clonx.Error as error:
        os.write(1, str(error).encode())
    os.write(1, b"\\n")
"""


def run_shapes(folder, env, op):
    """The lines that each run prints."""
    model = make_model([make_node(op, ["x"], ["y"])], [port("x", shape=["n"])], [port("y")])
    bundle = compile_model(model, folder, "--target", "portable")
    env = {"PYTHONPATH": ROOT / "python", **env}
    return call(sys.executable, "-c", SHAPES, bundle, env=env).splitlines()


def test_only_the_first_run_of_a_shape_asks_for_events(tmp_path, disguise):
    assert run_shapes(tmp_path, {**disguise, "SHOW_EVENTS": 1}, "Neg") == list("e-e-e-")


def test_a_failed_event_fails_every_run_if_no_plan_is_left(tmp_path, disguise):
    lines = run_shapes(tmp_path, {**disguise, "FAULT": "event", "GOOD_LAUNCHES": 2}, "Neg")
    assert ["OpenCL error -59" in line for line in lines] == [False] * 2 + [True] * 4


def test_no_size_is_read_after_a_failed_event(tmp_path, disguise):
    env = {**disguise, "FAULT": "event", "SHOW_EVENTS": 1}
    assert all("OpenCL error -59" in line for line in run_shapes(tmp_path, env, "NonZero"))


def test_decisive_quotients_are_exact_where_division_is_rough(disguise, monkeypatch):
    for name, value in {**disguise, "DIVISION": "rough"}.items():
        monkeypatch.setenv(name, value)
    whole, divisors = np.float32(np.mgrid[-64:64, 1:65])
    c = Cases()
    a, b = c.given(whole * divisors), c.given(divisors)
    stored = c.step("Div", a, b)
    c.add_each("Floor Ceil", stored)
    c.add("Cast", c.step("Div", a, np.float32([41])), to=7)
    c.add("Round", c.step("Add", c.step("Div", b, c.step("Neg", b)), np.float32([2.5])))
    c.add("Equal", c.step("Transpose", c.step("Div", c.step("Abs", a), b)), c.given(abs(whole.T)))
    c.add("Mod", c.step("Div", c.step("Neg", a), b), np.float32([3]), fmod=1)
    c.add("Floor", c.step("ReduceMean", c.given(np.repeat(whole[:, :1], 41, 1)), ints(1)))
    c.add(
        "QuantizeLinear", c.given((whole + 0.5) * 7), np.array(7, np.float32), np.array(0, np.int8)
    )
    c.add("TopK", c.step("Div", c.given(whole * divisors), b), ints(3), outputs=2)
    product = c.step("MatMul", c.given(whole), np.diag(divisors[0]))
    c.add("Floor", c.step("Div", product, divisors[0]))
    picture = c.input(1, 1, 14, 6)
    c.add("Resize", picture, None, None, ints(1, 1, 42, 82), nearest_mode="floor",
          coordinate_transformation_mode="asymmetric")  # fmt: skip
    c.check(rtol=0, atol=0)


def test_exact_division_is_right_to_the_bit(disguise, monkeypatch):
    """The other quotient shows that the device is rough, and that only decisive ones are mended."""
    for name, value in {**disguise, "DIVISION": "rough"}.items():
        monkeypatch.setenv(name, value)
    bits = RANDOM.integers(0, 2**32, (2, 2**18), np.uint32)
    bits[:, ::3] |= np.uint32(0x7FFFF0)
    bits[:, ::5] &= np.uint32(0xFF80000F)
    a, b = bits.view(np.float32)
    a[:4], b[:4] = [0, np.inf, 1, 1], [1, 1, 0, np.inf]
    with np.errstate(all="ignore"):
        expected = a / b
    c = Cases()
    c.add("Equal", c.step("Div", c.given(a), c.given(b)), c.given(expected))
    c.add("Div", c.given(a), c.given(b))
    is_exact, rough = run_model(c.model(), c.inputs())
    sizes = abs(np.array([a, b, expected]))
    are_normal = ((sizes >= 2**-125) & (sizes < np.inf)).all(0)
    assert is_exact[:4].all()
    assert is_exact[are_normal].all()
    assert (rough != expected)[are_normal].mean() > 0.5


def test_exact_roots_are_right_to_the_bit(disguise, monkeypatch):
    for name, value in {**disguise, "DIVISION": "rough"}.items():
        monkeypatch.setenv(name, value)
    bits = RANDOM.integers(2**23, 255 * 2**23, 2**18, np.uint32)
    bits[::3] |= np.uint32(0x7FFFF0)
    bits[::5] &= np.uint32(0xFF80000F)
    x = bits.view(np.float32)
    x[:4096] = np.arange(4096) ** 2
    x[4096] = np.inf
    c = Cases()
    c.add("Equal", c.step("Sqrt", c.given(x)), c.given(np.sqrt(x)))
    c.add("Sqrt", c.given(x))
    is_exact, rough = run_model(c.model(), c.inputs())
    assert is_exact.all()
    assert (rough != np.sqrt(x)).mean() > 0.5


def plan_report(env, *options, status=0):
    """On the default device, of `portable` unless the options name another plan."""
    (default,) = (d for d in json.loads(clonx("devices", "--json").stdout) if d["default"])
    only = ["--device", default["index"], "--plan", "portable"]
    return clonx("devices", "--test", *only, *options, status=status, env=env).stdout


def test_the_test_passes_on_a_sound_device():
    (device,) = json.loads(plan_report({}, "--json"))
    (plan,) = device["plans"]
    assert (plan["plan"], plan["result"], plan["suits"]) == ("portable", "ok", True)
    assert [check["result"] for check in plan["checks"]] == ["ok"] * 12


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("build", ["cannot build"]),
        ("wrong", ["a wrong result in 'y'"]),
        ("crash", ["the driver crashed (Aborted)", "the driver's last words"]),
    ],
)
def test_the_test_names_a_fault_and_goes_on(disguise, fault, words):
    env = {**disguise, **GPU, "FAULT": fault, "FAULTY_KERNEL": "attention"}
    report = plan_report(env, status=1)
    for part in ["clonx 0.", "FAIL  portable: 10 of 12", "attention in fp16, failed", *words]:
        assert part in report


def test_the_test_finds_a_device_that_only_claims_to_divide_exactly(disguise):
    report = plan_report({**disguise, "DIVISION": "lying"}, status=1)
    assert "11 of 12" in report
    assert "quotients, failed: a wrong result in 'floor'" in report


def test_the_test_survives_a_hang(disguise):
    report = plan_report({**disguise, "FAULT": "hang"}, "--timeout", 5, status=1)
    assert "elementwise, failed: the driver did not answer within 5 s" in report
    assert "indices, skipped" in report


def test_the_test_skips_what_the_device_lacks(disguise):
    report = plan_report({**disguise, "LOCAL_BYTES": "1"}, "--plan", "gpu")
    assert "attention, skipped: it needs" in report


def test_the_test_survives_a_crash_in_listing(disguise):
    result = clonx("devices", "--test", status=1, env={**disguise, "FAULT": "list"})
    assert "cannot list the devices" in result.stderr


@pytest.mark.parametrize(
    "command", [["linked"], [sys.executable, "-m", "clonx"]], ids=["link", "python"]
)
def test_a_child_starts_however_the_command_did(tmp_path, command):
    """It is the child that finds no such device."""
    (tmp_path / "linked").symlink_to(COMMAND)
    env = {**os.environ, "PATH": str(tmp_path), "PYTHONPATH": str(ROOT / "python")}
    words = [*command, "devices", "--test", "--device", "no such thing"]
    result = subprocess.run(words, env=env, cwd="/", capture_output=True, text=True)
    assert "no OpenCL device matches 'no such thing'" in result.stderr


@pytest.mark.parametrize("command", ["internal-devices", "internal-tune"])
def test_a_child_s_command_is_not_for_users(command):
    assert command not in clonx("--help").stdout
    assert "clonx itself" in clonx(command, status=1, stdin=subprocess.DEVNULL).stderr


def test_an_empty_list_is_explained(tmp_path):
    env = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    assert f"{tmp_path} has no .icd file" in clonx("devices", status=1, env=env).stderr
    (tmp_path / "gone.icd").write_text("libgone.so.1\n")
    (tmp_path / "idle.icd").write_text("libm.so.6\n")
    message = clonx("devices", status=1, env=env).stderr
    assert "gone.icd: libgone.so.1 cannot be loaded" in message
    assert "idle.icd: libm.so.6 loads, but offers no device" in message
