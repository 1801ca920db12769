"""Which device is the default, and what happens if it does not work: on made-up machines."""

import json
import re
import sys

import pytest
from drivers import VENDORS, preload
from harness import BUILD, ROOT, clonx, compile_model, make_model, port, save_model
from harness_install import call
from onnx.helper import make_node

pytestmark = pytest.mark.skipif(not (VENDORS / "pocl.icd").exists(), reason="needs PoCL")

POCL = {"OCL_ICD_VENDORS": str(VENDORS / "pocl.icd"), "OCL_ICD_FILENAMES": "", "CLONX_DEVICE": ""}
# As tests/preloads/odd_machine.c reads them, but for the flaw.
CLOVER = "Clover|AMD Radeon RX 6600 XT (navi23, LLVM 15)|AMD||4|32|2900|0"
RUSTICL = "rusticl|AMD Radeon RX 6600 XT (radeonsi, navi23)|AMD||4|32|2600|0"
ROCM = "AMD APP|gfx1032|Advanced Micro Devices, Inc.|AMD Radeon RX 6600 XT|4|16|2600|0"
VEGA = "AMD APP|gfx906|Advanced Micro Devices, Inc.|Radeon Pro|4|40|1400|0"
ARC = "Intel(R) OpenCL Graphics|Intel(R) Arc(TM) A380|Intel(R) Corporation||4|128|2450|0"
IRIS = "Intel(R) OpenCL Graphics|Intel(R) Iris(R) Xe|Intel(R) Corporation||4|96|1300|1"
RTX = "NVIDIA CUDA|NVIDIA GeForce RTX 4080|NVIDIA Corporation||4|76|2505|0"
FPGA = "Intel(R) FPGA Emulation Platform|Intel(R) FPGA Emulation Device|Intel||8|64|4000|1"
CPU = "Portable Computing Language|Some CPU|GenuineIntel||2|8|3000|1"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    library = preload("odd_machine", tmp_path_factory.mktemp("machine"))

    def environment(*cards, first_flaw="none"):
        lines = [f"{card}|{'none' if i else first_flaw}" for i, card in enumerate(cards)]
        devices = " ".join(["basic"] * len(cards))
        return {**library, **POCL, "MACHINE": "\n".join(lines), "POCL_DEVICES": devices}

    return environment


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = make_model([make_node("Neg", ["x"], ["y"])], [port("x", shape=[3])], [port("y")])
    return save_model(graph, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def bundle(model):
    return compile_model(model, model.parent)


def default_of(env):
    (default,) = (d for d in json.loads(clonx("devices", "--json", env=env).stdout) if d["default"])
    return default


def bench(bundle, env, *options, status=0):
    return clonx("bench", bundle, "--runs=1", "--warmup=0", *options, env=env, status=status)


def run_python(path, env):
    script = """
import sys, warnings, numpy as np, clonx
warnings.showwarning = lambda message, *rest: print(message)
print(clonx.InferenceSession(sys.argv[1]).run(None, {"x": np.float32([1, 2, 3])})[0])
"""
    return call(sys.executable, "-c", script, path, env={"PYTHONPATH": ROOT / "python", **env})


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        (CLOVER, ROCM),
        (CLOVER, RUSTICL),
        (IRIS, CLOVER),
        (CPU, CLOVER),
        (ARC, RTX),
        (ARC, ROCM),
        (VEGA, ROCM),
        (FPGA, CPU),
    ],
    ids=lambda card: card.split("|")[1],
)
def test_the_better_device_is_the_default(machine, worse, better):
    assert default_of(machine(worse, better))["index"] == 1
    assert default_of(machine(better, worse))["index"] == 0


@pytest.mark.parametrize("card", [ROCM, ARC, CPU], ids=lambda card: card.split("|")[1])
def test_a_device_gets_the_plan_that_it_would_take_from_them_all(machine, model, card):
    """The compiler and the runtime each have their own test of which targets suit a device."""
    every = re.search(r"some of (.*)", clonx("compile", "--help").stdout)[1].replace(" ", "")
    own, chosen = (
        json.loads(bench(model, machine(card), "--json", *options).stdout)
        for options in ([], ["--target", every])
    )
    assert (own["plan"], own["rejected_plans"]) == (chosen["plan"], [])


def test_an_fpga_emulator_is_no_gpu(machine):
    assert default_of(machine(FPGA))["kind"] == "cpu"


def test_a_radeon_is_found_by_its_board(machine):
    env = {**machine(RTX, ROCM), "CLONX_DEVICE": "radeon"}
    radeon = default_of(env)
    assert (radeon["name"], radeon["short_name"]) == ("AMD Radeon RX 6600 XT (gfx1032)", "gfx1032")
    assert default_of({**env, "CLONX_DEVICE": "gfx1032"}) == radeon


def test_a_radeon_takes_the_plan_that_was_tuned_under_its_short_name(machine):
    tuned = ROOT / "tests" / "releases" / "0.1.0" / "tuned.clonx"
    env = machine("Portable Computing Language|pthread-haswell-AMD EPYC|AMD|AMD Radeon|4|16|2600|0")
    report = json.loads(bench(tuned, env, "--json", "--plan=portable").stdout)
    assert report["device"].startswith("AMD Radeon")
    assert report["tuned"]


def test_a_default_that_builds_nothing_gives_way(machine, bundle):
    env = machine(CLOVER, CPU, first_flaw="builds")
    cause = "(navi23, LLVM 15), under Clover, builds no kernel"
    result = bench(bundle, env, "--json")
    assert json.loads(result.stdout)["device"] == "Some CPU"
    assert cause in result.stderr
    printed = run_python(bundle, env)
    assert cause in printed
    assert "[-1. -2. -3.]" in printed


@pytest.mark.parametrize("flaw", ["builds", "context"])
def test_the_list_marks_the_device_that_takes_over(machine, flaw):
    env = machine(CLOVER, CPU, first_flaw=flaw)
    assert default_of(env)["name"] == "Some CPU"
    assert default_of({**env, "CLONX_DEVICE": "0"})["index"] == 0


def test_a_chosen_device_never_gives_way(machine, bundle):
    env = machine(CLOVER, CPU, first_flaw="builds")
    for choice in "0", "radeon", "gpu":
        assert "no plan works on AMD" in bench(bundle, env, "--device", choice, status=1).stderr
    assert "no plan works on AMD" in bench(bundle, {**env, "CLONX_DEVICE": "0"}, status=1).stderr


def test_a_default_that_gives_no_context_gives_way(machine, bundle):
    result = bench(bundle, machine(RTX, CPU, first_flaw="context"))
    assert "Some CPU" in result.stdout
    assert "The driver said: the card is asleep" in result.stderr


def test_a_default_that_works_costs_no_further_build(machine, bundle, tmp_path):
    bench(bundle, {**machine(CPU, FPGA), "BUILD_LOG": str(tmp_path / "log")})
    assert (tmp_path / "log").read_text() == "Some CPU\n"


CONTEXT_FIRST = """
import ctypes, sys
api, device, name = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.create_string_buffer(99)
api.clonx_device_id.restype = ctypes.c_void_p
assert not api.clonx_device_open(None, ctypes.byref(device))
chosen = ctypes.c_void_p(api.clonx_device_id(device))
ctypes.CDLL(None).clGetDeviceInfo(chosen, 0x102B, ctypes.c_size_t(99), name, None)
print(name.value.decode())
"""


def test_an_application_gets_the_context_that_models_will_use(machine):
    env = machine(CLOVER, CPU, first_flaw="builds")
    assert call(sys.executable, "-c", CONTEXT_FIRST, BUILD / "libclonx.so", env=env) == "Some CPU\n"


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Not even root can make a folder inside a file."""
    for name in "POCL_CACHE_DIR", "XDG_CACHE_HOME", "CLONX_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").touch()
    return {**POCL, "HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}


def test_the_command_and_python_need_no_home(homeless, model, tmp_path):
    assert "launches" in bench(model, homeless).stdout
    assert "[-1. -2. -3.]" in run_python(model, homeless)
    (cache,) = tmp_path.glob("clonx-pocl-*")
    assert cache.stat().st_mode & 0o077 == 0


def test_an_unwritable_cache_is_named(homeless, tmp_path):
    clonx("devices", env=homeless)
    (cache,) = tmp_path.glob("clonx-pocl-*")
    cache.chmod(0o777)  # so others could put code there
    message = clonx("devices", env=homeless, status=1).stderr
    assert f"cannot write its cache in {tmp_path}/home/.cache/pocl/kcache" in message
    assert "set POCL_CACHE_DIR" in message
    assert "Install" not in message
