"""`clonx devices --bench`, on a device in disguise. No test here looks at how fast it is."""

import getpass
import json
import socket

import pytest
from drivers import preload
from harness import clonx
from test_trials import Machine

PROBES = ["bandwidth", "launch", "fp32", "fp16", "int8"]


@pytest.fixture(scope="module")
def disguise(tmp_path_factory):
    """A GPU whose buffers are so small that every measurement stays at its first size."""
    looks = {"GPU_VENDOR": "Acme", "MAX_ALLOCATION": str(1 << 19)}
    return preload("odd_device", tmp_path_factory.mktemp("device")) | looks


def bench(env, *options, status=0):
    return clonx("devices", "--bench", *options, status=status, env=env).stdout


def measure(env, *options, status=0):
    (device,) = json.loads(bench(env, "--json", *options, status=status))
    return device, {(m["plan"], m["name"]): m for m in device["bench"]["measurements"]}


def test_the_costs_follow_from_the_rates(disguise):
    device, found = measure(disguise, "--plan", "portable")
    assert list(found) == [("portable", name) for name in PROBES] and device["bench"]["finished"]
    work = [8 * 256**2, 64, *[2 * 256**3] * 3]
    rates = [m["rate"] for m in found.values()]
    expected = [1000 * each / m["run_ms"] for each, m in zip(work, found.values(), strict=True)]
    assert rates == pytest.approx(expected, rel=2e-3)
    bandwidth, launches, fp32, _, int8 = rates
    hertz, units = device["bench"]["megahertz"] * 1e6, device["compute_units"]
    costs = {
        "compute_units.count": units,
        "gpu.flops_per_launch": fp32 / launches,
        "gpu.flops_per_byte": fp32 / bandwidth,
    }
    if hertz >= 1e8:
        costs["gpu.lanes"] = fp32 / 2 / units / hertz
        costs["gpu.dot_lanes"] = int8 / 8 / units / hertz
        costs["tiled_costs.launch_cycles"] = hertz / launches
    assert device["bench"]["costs"] == pytest.approx(costs, rel=1e-3)


def test_a_wrong_result_gets_no_rate(disguise):
    env = disguise | {"FAULT": "wrong"}
    device, found = measure(env, "--plan", "portable", status=1)
    assert [m["reason"].startswith("a wrong result") for m in found.values()] == [True] * 5
    assert not any("rate" in m for m in found.values())
    assert list(device["bench"]["costs"]) == ["compute_units.count"]


def test_it_survives_crashes_and_tells_nothing_private(disguise):
    env = disguise | {"FAULT": "crash", "RUSTICL_ENABLE": "a secret"}
    report = bench(env, "--plan", "portable", status=1)
    assert report.count("failed: the driver crashed (Aborted)") == len(PROBES)
    assert "a secret" not in report and "last words" not in report
    assert not {getpass.getuser(), socket.gethostname()} & set(report.split())


def test_a_reason_ends_before_a_path(disguise):
    env = disguise | {"FAULT": "event", "DRIVER_NOTE": "cannot write '/home/ann smith/cache'"}
    _, found = measure(env, "--plan", "portable", status=1)
    assert found["portable", "fp32"]["reason"].endswith("cannot write ...")


def test_a_hang_ends_it(disguise):
    device, found = measure(
        disguise | {"FAULT": "hang"}, "--plan", "portable", "--timeout", 5, status=1
    )
    (only,) = found.values()
    assert "did not answer within 5 s" in only["reason"] and not device["bench"]["finished"]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    return [preload(name, folder) for name in ("mock_driver", "idle_driver")]


@pytest.mark.parametrize(
    ("driver", "units", "plans"),
    [
        ("rocm-rdna3", ["amd-gfx11 fp16", "amd-gfx11 int8", "amd-dot fp16"], ["gpu-amd", "gpu"]),
        ("mali", [], ["gpu-small", "gpu"]),
    ],
)
def test_which_products_are_measured(libraries, tmp_path, driver, units, plans):
    """This driver runs no kernel, so each of them fails."""
    _, found = measure(Machine(tmp_path, libraries, driver, computes=False).env, status=1)
    plain = [f"{plan} {name}" for plan in (*plans, "portable") for name in PROBES[2:]]
    assert [f"{plan} {name}" for plan, name in found if name in PROBES[2:]] == units + plain


@pytest.mark.slow
def test_a_matrix_unit_in_software_is_checked_and_measured(libraries, tmp_path):
    env = Machine(tmp_path, libraries, "rocm-rdna3", computes=True).env
    report = clonx("devices", "--test", "--plan", "amd-gfx11", env=env).stdout
    assert "amd-gfx11: 12 of 12 checks pass" in report
    device, _ = measure(env, "--plan", "amd-gfx11")
    assert device["bench"]["costs"]["matrix_costs.subgroup_products"] > 0


def test_it_is_not_for_use_with_the_test():
    assert "give one of them" in clonx("devices", "--bench", "--test", status=2).stderr


@pytest.mark.slow
def test_a_gpu_gets_every_plan_that_suits_it_at_growing_sizes(disguise):
    _, found = measure(disguise | {"MAX_ALLOCATION": str(1 << 20)})
    expected = [("gpu", name) for name in PROBES] + [("portable", name) for name in PROBES[2:]]
    assert list(found) == expected
    assert found["gpu", "bandwidth"]["size"] == 512


@pytest.mark.slow
def test_the_text_has_every_measurement():
    report = bench({}, "--plan", "portable")
    for words in "GB/s", " us ", "GFLOP/s", "GOP/s", "gpu.flops_per_byte":
        assert words in report


def test_a_cpu_gets_no_costs_of_a_gpu():
    device, _ = measure({}, "--plan", "nvidia-sm80")
    assert device["kind"] != "cpu" or list(device["bench"]["costs"]) == ["core.count"]
