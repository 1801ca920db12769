"""Which plan each maker's driver gets, and the trials of matrix units, on mock drivers."""

import json
import subprocess
import sys

import numpy as np
import pytest
from drivers import preload
from harness import (
    BUILD,
    COMMAND,
    ROOT,
    assert_close,
    clonx,
    compile_model,
    make_model,
    port,
    run_onnxruntime,
    save_model,
)
from harness_install import call
from mock_drivers import DRIVERS, MEASURED_DRIVERS
from onnx.helper import make_node

RANDOM = np.random.default_rng(0)
MILLISECOND = 1_000_000
OPERATIONS = 2 * 1024 * 768 * 768
# What only the kernels of each unit hold.
WORDS = {
    "amd-gfx11": "amdgcn_wmma",
    "amd-gfx12": "amdgcn_wmma",
    "amd-cdna": "amdgcn_mfma",
    "amd-dot": "amdgcn_fdot2",
    "intel-dpas8": "matrix_mad",
    "intel-dpas16": "matrix_mad",
    "nvidia-sm75": "mma.sync",
    "nvidia-sm80": "mma.sync",
    "nvidia-sm90": "mma.sync",
}


class Subject:
    """A product, as a file and as a default bundle."""

    def __init__(self, folder, op, x, w, result_type):
        ports = [port("x", x.dtype, x.shape)], [port("y", result_type)]
        model = make_model([make_node(op, ["x", "w"], ["y"])], *ports, {"w": w})
        self.expected = run_onnxruntime(model, {"x": x})
        self.model = save_model(model, folder)
        self.bundle = compile_model(self.model, folder)
        self.input = folder / "x.npy"
        np.save(self.input, x)


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    x, w = (RANDOM.integers(-4, 5, shape).astype(np.float16) for shape in [(400, 72), (72, 770)])
    return Subject(tmp_path_factory.mktemp("halves"), "MatMul", x, w, np.float16)


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    x, w = (
        RANDOM.integers(0, 256, (400, 80), np.uint8),
        RANDOM.integers(-64, 64, (80, 770), np.int8),
    )
    return Subject(tmp_path_factory.mktemp("bytes"), "MatMulInteger", x, w, np.int32)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mocks")
    return [preload(name, folder) for name in ("mock_driver", "idle_driver")]


class Machine:
    """A mock driver with an empty cache. Its unit is four times as fast as the plain plan."""

    def __init__(self, folder, libraries, name, computes):
        self.driver, self.cache = (DRIVERS | MEASURED_DRIVERS)[name], folder / "cache"
        chosen = libraries[:1] if computes else libraries
        self.env = {
            **libraries[0],
            **self.driver.environment(),
            "LD_PRELOAD": " ".join(library["LD_PRELOAD"] for library in chosen),
            "OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd",
            "OCL_ICD_FILENAMES": "",
            "CLONX_DEVICE": "",
            "CLONX_CACHE_DIR": str(self.cache),
            "UNIT_WORD": WORDS[self.driver.units[0]] if self.driver.units else "",
            "SOFTWARE": str(BUILD / "tools" / "software_unit") if computes else "",
            "UNIT_TIMES": str(5 * MILLISECOND),
            "PLAIN_TIMES": str(20 * MILLISECOND),
        }

    def settings(self, **more):
        return {**self.env, **{name.upper(): str(value) for name, value in more.items()}}

    def words(self, path, *options):
        return ["bench", path, "--runs", "1", "--warmup", "0", "--json", *options]

    def load(self, path, *options, **settings):
        """The report of `bench`, with the notices and the number of timed launches."""
        result = clonx(*self.words(path, *options), env=self.settings(**settings))
        report = json.loads(result.stdout)
        report["verdict"] = report["trials"][0]["verdict"] if report["trials"] else None
        report["timed"] = result.stderr.count("timed\n")
        return {**report, "notices": result.stderr.replace("timed\n", "")}

    def start(self, path, **settings):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = self.settings(**settings)
        return subprocess.Popen([COMMAND, *self.words(path)], env=env, text=True, **pipes)

    def describe(self):
        (device,) = json.loads(clonx("devices", "--json", env=self.env).stdout)
        return device

    def check(self, subject, path, **settings):
        """Compares the result with ONNX Runtime's, and returns the notices."""
        out = self.cache.parent / "out"
        result = clonx("run", path, subject.input, "-o", out, env=self.settings(**settings))
        assert_close([np.load(out / "output_0.npy")], subject.expected, rtol=0, atol=0)
        return result.stderr.replace("timed\n", "")


@pytest.fixture
def machine(tmp_path, libraries):
    return lambda name, computes=False: Machine(tmp_path, libraries, name, computes)


@pytest.mark.parametrize("name", DRIVERS)
def test_a_driver_reports_only_the_units_that_are_safe(machine, name):
    assert machine(name).describe()["matrix_units"].split() == DRIVERS[name].units


QUICK = [
    "rocm-cdna",
    "adrenalin-apu",
    "rusticl-rdna3",
    "neo-meteor-lake",
    "neo-battlemage",
    "mali",
    "adreno",
]


def slow_unless(names, quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", slow_unless(DRIVERS, QUICK))
def test_a_driver_takes_the_right_plan(machine, halves, name):
    m = machine(name)
    for path in halves.bundle, halves.model:
        report = m.load(path)
        assert (report["plan"], report["notices"]) == ([*m.driver.units, m.driver.plain][0], "")
        assert report["verdict"] == ("faster" if m.driver.units else None)


FAULTS = {
    "build": ({"unit_fault": "build"}, "failed", "the driver cannot build it"),
    "launch": ({"unit_fault": "launch"}, "failed", "OpenCL error -5"),
    "check": ({"unit_fault": "check"}, "failed", "its self-check gave a wrong result"),
    "wrong": ({"unit_fault": "wrong"}, "wrong", "its product differs"),
    "slow": ({"unit_times": 40 * MILLISECOND}, "slower", "it ran at 30 billion"),
}
WITH_UNITS = [
    "neo-arc",
    "rocm-cdna",
    "rocm-rdna4",
    "adrenalin-apu",
    "neo-battlemage",
    "nvidia-turing",
]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", slow_unless(WITH_UNITS, WITH_UNITS[:1]))
@pytest.mark.parametrize("kind", ["bundle", "model"])
def test_a_bad_unit_gives_way(machine, quantised, kind, name, fault):
    m, (settings, verdict, reason) = machine(name), FAULTS[fault]
    first = m.load(getattr(quantised, kind), **settings)
    assert (first["plan"], first["verdict"]) == (m.driver.plain, verdict)
    (rejection,) = (p for p in first["rejected_plans"] if p["plan"] == m.driver.units[0])
    assert reason in rejection["reason"]
    assert rejection["failed"] == (reason in first["notices"]) == (fault != "slow")
    again = m.load(getattr(quantised, kind))
    assert (again["plan"], again["trials"], again["timed"]) == (first["plan"], first["trials"], 0)


def test_the_next_unit_gets_its_own_trial(machine, halves):
    report = machine("adrenalin-apu").load(halves.model, unit_fault="build")
    verdicts = [(trial["plan"], trial["verdict"]) for trial in report["trials"]]
    assert verdicts == [("amd-gfx11", "failed"), ("amd-dot", "faster")]
    assert report["plan"] == "amd-dot"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["build", "launch", "wrong", "slow"])
def test_a_bad_dot_product_gives_way(machine, halves, fault):
    settings, verdict, _ = FAULTS[fault]
    report = machine("rocm-rdna2").load(halves.model, **settings)
    assert (report["plan"], report["verdict"]) == ("gpu-amd", verdict)


def test_a_verdict_serves_every_model_until_the_driver_changes(machine, halves, tmp_path):
    m = machine("neo-arc")
    first = m.load(halves.bundle)
    assert first["timed"] > 0
    square = np.ones((300, 300), np.float16)
    other = m.load(Subject(tmp_path, "MatMul", square, square, np.float16).model)
    assert (other["trials"], other["timed"]) == (first["trials"], 0)
    m.env |= m.driver.but(driver="26.01").environment()
    assert m.describe()["trials"] == []
    assert m.load(halves.bundle)["timed"] > 0


def test_verdicts_are_shown_and_cleared(machine, halves):
    m = machine("neo-arc")
    (trial,) = m.load(halves.bundle)["trials"]
    assert (trial["plan"], trial["against"], trial["operands"]) == (
        "intel-dpas8",
        "gpu-intel",
        "fp16",
    )
    rates = [OPERATIONS // (time * MILLISECOND) for time in (5, 20)]
    assert [trial["gigaops"], trial["plain_gigaops"]] == rates
    assert m.describe()["trials"] == [trial]
    line = "dpas8 in fp16: faster; it ran at 241 billion operations a second, and gpu-intel at 60"
    assert line in clonx("devices", env=m.env).stdout
    assert line in clonx("bench", halves.bundle, "--runs", 1, "--warmup", 0, env=m.env).stdout
    assert json.loads(clonx("cache", "--json", env=m.env).stdout)["verdicts"]["count"] == 1
    clonx("cache", "--clear", env=m.env)
    assert list(m.cache.iterdir()) == []


def test_python_falls_back_and_tells_why(machine, halves):
    script = """
import sys, warnings, clonx
warnings.showwarning = lambda message, *rest: print(message)
print(clonx.InferenceSession(sys.argv[1]).get_provider_options())
"""
    env = machine("neo-arc").settings(unit_fault="wrong", pythonpath=ROOT / "python")
    printed = call(sys.executable, "-c", script, halves.model, env=env)
    assert "using plan gpu-intel, as intel-dpas8 failed: its trial in fp16" in printed
    assert "intel-dpas8 in fp16: wrong; its product differs" in printed


@pytest.mark.parametrize(
    ("unit", "plain", "verdict"),
    [
        ([90, 5, 90], [20], "faster"),  # another program takes the device
        ([90, 90, 90, 90, 5], [20], "faster"),  # and for the whole of the first race
        ([40, 20, 10, 5], [60, 30, 15, 8], "faster"),  # the clock rises
        ([60, 30, 15, 8], [70, 20, 10, 5], "slower"),
    ],
)
def test_noise_does_not_decide(machine, halves, unit, plain, verdict):
    unit, plain = (" ".join(str(t * MILLISECOND) for t in times) for times in (unit, plain))
    report = machine("neo-arc").load(halves.bundle, unit_times=unit, plain_times=plain)
    assert report["verdict"] == verdict


def test_a_slow_unit_gets_further_chances_ever_more_rarely(machine, halves):
    m, slow = machine("neo-arc"), FAULTS["slow"][0]
    for minute, is_timed in (0, True), (9, False), (11, True), (90, False):
        report = m.load(halves.bundle, mock_seconds=60 * minute, **slow)
        assert (report["verdict"], report["timed"] > 0) == ("slower", is_timed)
    assert m.load(halves.bundle, mock_seconds=60 * 92)["plan"] == "intel-dpas8"


def test_a_win_over_a_disturbed_plan_is_tried_again(machine, halves):
    m = machine("neo-arc")
    disturbed = " ".join(str(t * MILLISECOND) for t in (90, 50, 70, 60, 80))
    slow = FAULTS["slow"][0]
    assert m.load(halves.bundle, plain_times=disturbed, **slow)["verdict"] == "faster"
    assert m.load(halves.bundle, mock_seconds=60 * 9, **slow)["timed"] == 0
    assert m.load(halves.bundle, mock_seconds=60 * 11, **slow)["verdict"] == "slower"
    assert m.load(halves.bundle, mock_seconds=60 * 99)["verdict"] == "faster"
    assert m.load(halves.bundle, mock_seconds=10**9)["timed"] == 0


@pytest.mark.parametrize("name", MEASURED_DRIVERS)
def test_measured_units_hold_no_trial(machine, halves, name):
    m = machine(name)
    report = m.load(halves.model)
    assert m.describe()["matrix_units"].split() == m.driver.units
    assert report["plan"] == m.driver.units[0]
    assert (report["trials"], report["timed"]) == ([], 0)
    assert list(m.cache.glob("*.clonx-verdict")) == []


def test_without_a_cache_a_device_holds_its_trial_once(machine, halves, tmp_path):
    script = """
import sys, clonx
for _ in range(2):
    print(clonx.InferenceSession(sys.argv[1]).get_provider_options(), file=sys.stderr)
"""
    (tmp_path / "file").touch()
    env = machine("neo-arc").settings(
        clonx_cache_dir=tmp_path / "file" / "cache", pythonpath=ROOT / "python"
    )
    command = [sys.executable, "-c", script, halves.bundle]
    lines = subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, check=True).stderr
    *timed, first, second = lines.splitlines()
    assert set(timed) == {"timed"}
    assert "in fp16: faster" in first
    assert first == second


def test_a_forced_plan_is_checked_but_not_timed(machine, halves):
    m, forced = machine("neo-arc"), ["--plan", "intel-dpas8"]
    report = m.load(halves.model, *forced)
    assert (report["plan"], report["verdict"], report["timed"]) == ("intel-dpas8", "right", 0)
    assert m.load(halves.bundle, **FAULTS["slow"][0])["verdict"] == "slower"
    assert m.load(halves.bundle, *forced)["plan"] == "intel-dpas8"
    clonx("cache", "--clear", env=m.env)
    refused = clonx(*m.words(halves.bundle, *forced), status=1, env=m.settings(unit_fault="wrong"))
    assert "its product differs" in refused.stderr
    assert m.load(halves.bundle, mock_seconds=10**9)["verdict"] == "wrong"


def test_a_crash_in_the_driver_happens_once(machine, halves):
    m = machine("neo-arc")
    clonx(*m.words(halves.bundle), status=-6, env=m.settings(unit_fault="crash"))
    report = m.load(halves.model, unit_fault="crash", mock_seconds=10**9)
    assert (report["plan"], report["verdict"]) == ("gpu-intel", "unfinished")
    assert "force the plan once" in report["notices"]
    m.load(halves.bundle, "--plan", "intel-dpas8")
    assert m.load(halves.bundle)["plan"] == "intel-dpas8"


@pytest.mark.parametrize(("is_killed", "verdict"), [(False, "faster"), (True, "unfinished")])
def test_a_process_waits_for_another_s_trial(machine, halves, is_killed, verdict):
    m = machine("neo-arc")
    with m.start(halves.bundle, unit_fault="waits") as first:
        assert first.stderr.readline() == "building\n"
        with m.start(halves.bundle) as second:
            assert second.stderr.readline() == "locked out\n"
            if is_killed:
                first.kill()
            first.communicate()
            report, notices = second.communicate()
    assert json.loads(report)["trials"][0]["verdict"] == verdict
    assert "timed" not in notices


def test_the_trial_is_held_again_without_a_sound_verdict(machine, halves):
    m = machine("neo-arc")
    assert m.load(halves.model, clonx_cache_mb=0, unit_fault="wrong")["plan"] == "gpu-intel"
    assert not m.cache.exists()
    m.load(halves.bundle, unit_fault="wrong")
    (entry,) = m.cache.glob("*.clonx-verdict")
    entry.write_bytes(entry.read_bytes().replace(b"differs", b"matches"))
    assert m.load(halves.bundle)["verdict"] == "faster"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WITH_UNITS, "rocm-rdna2", "rusticl-rdna3", "mali", "adreno"])
def test_results_are_right(machine, halves, quantised, name):
    m = machine(name, computes=True)
    assert m.check(halves, halves.bundle) == m.check(quantised, quantised.model) == ""
    assert {trial["verdict"] for trial in m.describe()["trials"]} <= {"faster"}
    assert bool(m.describe()["trials"]) == bool(m.driver.units)


@pytest.mark.parametrize("fault", slow_unless(FAULTS, ["build"]))
def test_results_are_right_after_a_fallback(machine, halves, fault):
    m, (settings, verdict, _) = machine("neo-arc", computes=True), FAULTS[fault]
    m.check(halves, halves.model, **settings)
    assert [trial["verdict"] for trial in m.describe()["trials"]] == [verdict]
