"""compile --tune and --tuning. preloads/faulty_driver.c makes up the times, so no test is timed."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from cli_models import WEIGHT, X, dense
from harness import (
    COMMAND,
    ROOT,
    assert_close,
    clonx,
    make_model,
    port,
    run_model,
    run_onnxruntime,
    save_model,
)
from onnx.helper import make_node

FASTEST = "row width=2 slices=1"
NEXT_FASTEST = "row width=1 slices=1"
NO_DEVICE = {"OCL_ICD_VENDORS": "/nonexistent"}
PORTABLE = ("--target", "portable")
RANGE = ("--dim", "batch=1:64:4096")
ROWS = np.arange(3 * 64, dtype=np.float32).reshape(3, 64) % 11 - 4


def row_sums(*names):
    """A ReduceSum of each input. On `portable` it has four schedules, so a search soon ends."""
    nodes = [make_node("ReduceSum", [n, "axes"], [f"{n}_sum"], name=f"sum_{n}") for n in names]
    inputs = [port(n, shape=[3, 64]) for n in names]
    outputs = [port(f"{n}_sum", shape=[3, 1]) for n in names]
    return make_model(nodes, inputs, outputs, {"axes": np.array([1])})


def three_reductions():
    model = row_sums("a", "b", "c")
    model.graph.node[1].op_type = "ReduceMax"
    model.graph.node[2].op_type = "ReduceMin"
    return model


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The environment that preloads the faulty driver."""
    library = tmp_path_factory.mktemp("driver") / "faulty.so"
    source = ROOT / "tests" / "preloads" / "faulty_driver.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{ROOT}", source, "-o", library, "-lOpenCL", "-ldl"],
        check=True,
    )
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture
def model(tmp_path):
    return save_model(row_sums("x"), tmp_path)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, driver):
    """A folder with model.onnx, model.clonx and model.tuning.json."""
    folder = tmp_path_factory.mktemp("tuned")
    tune(save_model(row_sums("x"), folder), driver)
    return folder


def tune(model, env, *args):
    return clonx("compile", model, "--tune=600", *PORTABLE, *args, env=env)


def wait_until(condition):
    end = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def has_processes(session):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = path.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                return True
    return False


def tune_one_trial(model, *args, env=None, ending=signal.SIGINT):
    """Signals the command, but not its workers, as soon as the file has a result."""
    command = [COMMAND, "compile", model, "--tune=600", *PORTABLE, *args]
    file = model.with_suffix(".tuning.json")
    with subprocess.Popen(command, env={**os.environ, **(env or {})}, start_new_session=True) as p:
        wait_until(lambda: p.poll() is not None or (file.exists() and "trials" in file.read_text()))
        p.send_signal(ending)
    return p


def read_tuning(folder):
    return json.loads((folder / "model.tuning.json").read_text())


def schedules(folder):
    (device,) = read_tuning(folder)["devices"]
    return [entry["schedule"] for entry in device["kernels"].values()]


def only_entry(tuning):
    (device,) = tuning["devices"]
    (entry,) = device["kernels"].values()
    return entry


def bench(bundle, *args, env=None):
    options = ("--json", "--runs", 1, "--warmup", 0)
    return json.loads(clonx("bench", bundle, *options, *args, env=env).stdout)


def plans(bundle):
    return json.loads(clonx("inspect", bundle, "--json").stdout)["plans"]


def compile_with(model, tuning, *args, status=0):
    """`tuning` is the file's contents."""
    path = model.parent / "given.json"
    path.write_bytes(tuning if isinstance(tuning, bytes) else json.dumps(tuning).encode())
    return clonx("compile", model, "--tuning", path, *args, env=NO_DEVICE, status=status)


def test_the_fastest_schedule_runs(tuned, tmp_path):
    entry = only_entry(read_tuning(tuned))
    assert (entry["node"], entry["schedule"]) == ("sum_x", FASTEST)
    assert (entry["default_us"], entry["tuned_us"]) == (4, 1)
    assert entry["trials"][NEXT_FASTEST][0] == 2
    bundle = tuned / "model.clonx"
    assert bench(bundle)["tuned"]
    assert_close(run_model(bundle, {"x": ROWS}), [ROWS.sum(1, keepdims=True)])
    clonx("inspect", bundle, "--kernels", tmp_path)
    (source,) = tmp_path.glob("portable-*.cl")
    assert "float2" in source.read_text()
    assert "float2" not in (tmp_path / "portable.cl").read_text()


def test_the_file_gives_the_same_bytes_with_no_device(tuned, model):
    result = compile_with(model, read_tuning(tuned), *PORTABLE)
    assert result.stderr == ""
    assert model.with_suffix(".clonx").read_bytes() == (tuned / "model.clonx").read_bytes()


def test_no_other_device_takes_the_plan(tuned, driver):
    other = {**driver, "DEVICE_NAME": "another"}
    report = bench(tuned / "model.clonx", env=other)
    assert not report["tuned"]
    assert "it is tuned for" in report["rejected_plans"][0]["reason"]
    assert not bench(tuned / "model.clonx", "--plan", "portable", env=other)["tuned"]


def test_equal_kernels_share_an_entry_in_any_model(tuned, tmp_path):
    model = save_model(row_sums("a", "b"), tmp_path)
    assert compile_with(model, read_tuning(tuned), *PORTABLE).stderr == ""
    clonx("inspect", model.with_suffix(".clonx"), "--kernels", tmp_path)
    (source,) = tmp_path.glob("portable-*.cl")
    assert "float4" not in source.read_text()


def test_a_later_run_resumes_and_keeps_the_rest(tuned, model, driver):
    tuning = read_tuning(tuned)
    del only_entry(tuning)["trials"][NEXT_FASTEST]
    only_entry(tuning)["tuned_us"] = 3.9
    tuning["remark"] = "from a later release"
    (model.parent / "model.tuning.json").write_text(json.dumps(tuning))
    assert "tried 1 schedule " in tune(model, driver).stdout
    assert read_tuning(model.parent) == {**read_tuning(tuned), "remark": "from a later release"}
    tune(model, {**driver, "DEVICE_NAME": "another"})
    first, second = read_tuning(model.parent)["devices"]
    names = [plan.get("tuned_for") for plan in plans(model.with_suffix(".clonx"))]
    assert names == [first["name"], "another", None]
    assert first["kernels"] == second["kernels"]


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [("wrong", "wrong"), ("build", "failed"), ("crash", "crashed"), ("hang", "timed out")],
)
def test_a_bad_candidate_is_rejected(model, driver, fault, verdict):
    assert "rejected 1 " in tune(model, {**driver, "FAULT": fault}).stdout
    entry = only_entry(read_tuning(model.parent))
    assert (entry["trials"][FASTEST], entry["schedule"]) == (verdict, NEXT_FASTEST)
    assert len(entry["trials"]) == 4


def test_a_gpu_is_checked_in_turn(model, driver):
    tune(model, {**driver, "AS_GPU": "1", "FAULT": "wrong"})
    assert only_entry(read_tuning(model.parent))["schedule"] == NEXT_FASTEST


def test_a_device_that_admits_one_process(tmp_path, driver):
    model = save_model(three_reductions(), tmp_path)
    tune(model, {**driver, "ONE_CONTEXT": str(tmp_path / "context")})
    assert schedules(tmp_path) == [FASTEST] * 3


def test_attention_is_one_kernel(tmp_path):
    nodes = [
        make_node("MatMul", ["q", "k"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("MatMul", ["weights", "v"], ["y"], name="mix"),
    ]
    rng = np.random.default_rng(0)
    inputs = {name: rng.standard_normal((8, 8), np.float32) for name in "qkv"}
    model = make_model(nodes, [port(n, shape=[8, 8]) for n in "qkv"], [port("y", shape=[8, 8])])
    path = save_model(model, tmp_path)
    tune_one_trial(path)
    tuning = read_tuning(tmp_path)
    trials = only_entry(tuning)["trials"]
    assert all(s.startswith("attention ") and isinstance(t, list) for s, t in trials.items())
    only_entry(tuning)["schedule"] = list(trials)[-1]
    assert compile_with(path, tuning, *PORTABLE).stderr == ""
    assert_close(run_model(path.with_suffix(".clonx"), inputs), run_onnxruntime(model, inputs))


def test_a_kept_schedule_that_now_fails_is_dropped(tuned, model, driver):
    tuning = read_tuning(tuned)
    only_entry(tuning).update(trials={}, tuned_us=3.9)
    (model.parent / "model.tuning.json").write_text(json.dumps(tuning))
    tune(model, {**driver, "FAULT": "build"})
    assert only_entry(read_tuning(model.parent))["schedule"] == NEXT_FASTEST


def test_dummy_event_times_give_way_to_the_clock(model, driver):
    tune(model, {**driver, "FAULT": "events"})
    # The faulty driver sleeps that long in each launch.
    assert only_entry(read_tuning(model.parent))["default_us"] >= 2000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_keeps_progress_and_leaves_no_worker(tmp_path, driver, ending):
    model = save_model(three_reductions(), tmp_path)
    stalling = {**driver, "STALL_AFTER": tmp_path / "model.tuning.json"}
    process = tune_one_trial(model, env=stalling, ending=ending)
    assert process.returncode == -ending
    wait_until(lambda: not has_processes(process.pid))
    assert not model.with_suffix(".clonx").exists()
    kept = schedules(tmp_path)
    assert kept in ([FASTEST], [FASTEST] * 2)
    assert f"tried {4 * (3 - len(kept))} schedules" in tune(model, driver).stdout
    assert schedules(tmp_path) == [FASTEST] * 3


def test_the_time_is_kept_though_no_trial_finishes(tuned, model, driver):
    """Given 10 s, the launch that stalls would count as hung, and end the search by itself."""
    stalling = {**driver, "STALL_AFTER": str(tuned / "model.tuning.json")}
    notices = clonx("compile", model, "--tune=1", *PORTABLE, env=stalling).stderr
    assert "no trial finished in time" in notices
    assert "did not answer" not in notices
    assert schedules(model.parent) == []
    assert len(plans(model.with_suffix(".clonx"))) == 1


def test_other_sizes_keep_their_variants(tmp_path):
    model = save_model(dense(), tmp_path)
    options = (*RANGE, "--target", "gpu")
    tune_one_trial(model, *RANGE)
    tuning = read_tuning(tmp_path)
    tuning["devices"][0]["target"] = "gpu"
    only_entry(tuning)["schedule"] = (
        "tiled width=4 item_m=4 item_n=4 tile_m=32 tile_n=32 tile_k=16 slices=1"
    )
    assert compile_with(model, tuning, *options).stderr == ""
    bundle = model.with_suffix(".clonx")
    tuned_plan, usual_plan = plans(bundle)
    assert tuned_plan["kernels"] == usual_plan["kernels"] + 1
    kernels = set()
    for batch in (2, 64):
        report = bench(bundle, "--plan", "gpu", "--dim", f"batch={batch}", "--profile")
        assert (report["tuned"], report["launches"]) == (True, 1)
        kernels.add(report["profile"][0]["kernel"])
        x = np.resize(X, (batch, 4))
        assert_close(run_model(bundle, {"x": x}, "gpu"), [np.maximum(x @ WEIGHT, 0)])
    assert len(kernels) == 2


@pytest.mark.parametrize(
    "schedule",
    [
        "row width=3 slices=1",
        "row width=2 slices=64",
        "row width=0",
        "row width=-2 slices=1",
        "row width=99999999999 slices=1",
        "row width=2 slices=1 novelty=1",
        "blocked width=4 item_m=1 item_n=4",
        "novelty",
        "",
        7,
    ],
)
def test_a_schedule_that_does_not_fit_is_ignored(tuned, model, schedule):
    tuning = read_tuning(tuned)
    only_entry(tuning)["schedule"] = schedule
    assert "does not fit" in compile_with(model, tuning, *PORTABLE).stderr
    assert len(plans(model.with_suffix(".clonx"))) == 1


def test_entries_for_other_kernels_and_targets_are_ignored(tuned, tmp_path):
    model = save_model(dense(), tmp_path)
    tuning = read_tuning(tuned)
    assert "ignoring 1 of the 1 entries" in compile_with(model, tuning).stderr
    assert "no target 'portable'" in compile_with(model, tuning, "--target", "cpu").stderr


def test_a_file_from_windows_and_fields_in_any_order(tuned, model):
    tuning = read_tuning(tuned)
    only_entry(tuning)["schedule"] = " row  slices=1 width=2"
    text = json.dumps(tuning, indent=2).replace("\n", "\r\n")
    assert compile_with(model, text.encode("utf-8-sig"), *PORTABLE).stderr == ""
    assert model.with_suffix(".clonx").read_bytes() == (tuned / "model.clonx").read_bytes()


HEAD = {"format": "clonx-tuning", "version": 1}
DEVICE = {"name": "d", "target": "gpu", "kernels": {}}


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"\x08\x07 a model", "not a tuning file"),
        ({"name": "a package"}, "not a tuning file"),
        (b"[" * 100000, "not a tuning file"),
        (b'{"format": "clonx-tuning",\n"version": 1,\n"dev', "line 3; mend it"),
        (json.dumps(HEAD).encode("utf-16"), "save it as UTF-8"),
        ({**HEAD, "version": 2}, "version 2, and this clonx reads up to version 1; upgrade"),
        ({**HEAD, "version": "1"}, "damaged"),
        ({**HEAD, "devices": {}}, "damaged"),
        ({**HEAD, "devices": [{**DEVICE, "name": ""}]}, "damaged"),
        ({**HEAD, "devices": [DEVICE, DEVICE]}, "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_left_alone(model, contents, words):
    assert words in compile_with(model, contents, status=1).stderr
    before = (model.parent / "given.json").read_bytes()
    assert words in compile_with(model, contents, "--tune", status=1).stderr
    assert (model.parent / "given.json").read_bytes() == before
    assert not model.with_suffix(".clonx").exists()


def test_bad_flags(model, tuned):
    def refusal(*args, status=2):
        return clonx("compile", model, *args, status=status, env=NO_DEVICE).stderr

    assert "1 or more" in refusal("--tune=0")
    assert "whole number" in refusal("--tune=1m")
    assert "--tune=30" in refusal("--tune", "30")
    assert "add --tune" in refusal("--device", "0")
    assert "overwrite the tuning file" in refusal("--tune", "--tuning", "t", "-o", "t")
    assert "check the path" in refusal("--tuning", model.parent / "missing", status=1)
    assert "tuning needs a device" in refusal("--tune", status=1)
    assert "choose from" in refusal("--tune", "--target", "typo", status=2)
    assert [path.name for path in model.parent.iterdir()] == ["model.onnx"]
    result = clonx("bench", tuned / "model.clonx", "--tuning", "t", status=2)
    assert "a bundle already" in result.stderr
