"""Kernels stay in bounds, do not race and read nothing uninitialised, whatever indices they get."""

import re

import numpy as np
import pytest
from cases import INT64_MAX, INT64_MIN, Cases, ints
from drivers import environment_for, save_case
from harness import clonx, save_model, save_tensor
from specimens import MICROSOFT, SPECIMENS, dim_options, winograd

CHECKS = ("DATA_RACES", "UNINITIALIZED", "CHECK_API", "INST_COUNTS")
COMMON = {"map", "maps", "transpose", "window", "row", "matvec", "attention", "scan"}
SORTING = {"sort", "sort_runs", "sort_merge", "sort_order", "scatter"}
SIDE_BY_SIDE = {"scan_totals", "scatter_destinations", "scatter_sorted"}
ON_CPU = COMMON | SORTING | {"blocked", "filter", "sort_select", "loop"}
ON_PORTABLE = COMMON | SORTING | SIDE_BY_SIDE | {"blocked", "filter"}
IN_GROUPS = {"filter_pairs", "filter_winners", "loop"}
ON_GPU = (
    COMMON | SORTING | SIDE_BY_SIDE | IN_GROUPS | {"tiled", "matvecs", "attention_of_few", "merge"}
)
slow = pytest.mark.slow


def run_checked(folder, *args, status=0):
    """Oclgrind reports only in its log. Returns the process, and the kinds of kernel that ran."""
    log = folder / "oclgrind.log"
    settings = {f"OCLGRIND_{check}": "1" for check in CHECKS} | {"OCLGRIND_LOG": str(log)}
    result = clonx(*args, status=status, env=environment_for("oclgrind") | settings)
    assert log.read_text()[:4000] == ""
    return result, set(re.findall(r"kernel '(\w+)_\d+'", result.stdout))


def run_specimen(specimen, plan, folder):
    c, sizes, typical = specimen()
    case = save_case(folder / specimen.__name__, c.model(), c.inputs(**sizes))
    options = ["--target", plan, "--plan", plan, *dim_options(typical)]
    return run_checked(case, "check", case, *options)[1]


@pytest.mark.parametrize(
    ("plan", "templates"),
    [
        ("gpu", ON_GPU),
        pytest.param("gpu-small", ON_GPU, marks=slow),
        pytest.param("gpu-amd", ON_GPU, marks=slow),
        pytest.param("gpu-intel", ON_GPU, marks=slow),
        ("cpu", ON_CPU),
        pytest.param("cpu-wide", ON_CPU, marks=slow),
        ("portable", ON_PORTABLE),
    ],
)
def test_every_template_is_clean(plan, templates, tmp_path):
    quick = [specimen for specimen in SPECIMENS if specimen is not winograd]
    assert set().union(*(run_specimen(s, plan, tmp_path) for s in quick)) == templates


@pytest.mark.parametrize(
    "plan",
    ["cpu-wide", *(pytest.param(p, marks=slow) for p in ["cpu", "gpu", "gpu-amd", "gpu-intel"])],
)
def test_winograd_is_clean(plan, tmp_path):
    assert "winograd" in run_specimen(winograd, plan, tmp_path)


def gather(c, bad):
    c.add("Gather", c.input(5, 8), c.given(ints(0, bad, 4)))


def gather_by_int32(c, bad):
    narrow = np.clip(ints(-5, bad), -(2**31), 2**31 - 1).astype(np.int32)
    c.add("Gather", c.weight(5, 3), c.given(narrow))


def gather_into_a_product(c, bad):
    rows = c.step("Gather", c.input(5, 8), c.given(ints(0, 1, 2, 3, 4, bad)))
    c.add("MatMul", rows, c.weight(8, 4))


def gather_into_a_norm(c, bad):
    c.add("LayerNormalization", c.step("Gather", c.weight(5, 32), c.given(ints(bad))), c.weight(32))


def gather_elements(c, bad):
    c.add("GatherElements", c.input(5, 2), c.given(ints(1, bad).reshape(1, 2)))


def gather_nd(c, bad):
    c.add("GatherND", c.input(9, 5), c.given(ints(1, 1, 0, bad).reshape(2, 2)))


def scatter_elements(c, bad):
    c.add("ScatterElements", c.input(5), c.given(ints(1, bad)), c.input(2))


def scatter_many(c, bad):
    places = c.given(ints(*[1, 2] * 129, bad))
    c.add("ScatterElements", c.input(5), places, c.input(259), reduction="add")


def scatter_nd(c, bad):
    c.add("ScatterND", c.input(5, 4), c.given(ints(bad, 1).reshape(2, 1)), c.input(2, 4))


def unpool(c, bad):
    places = c.given(ints(0, bad).reshape(1, 1, 2))
    c.add("MaxUnpool", c.input(1, 1, 2), places, kernel_shape=[2], strides=[2])


def loss(c, bad):
    c.add("NegativeLogLikelihoodLoss", c.input(2, 5), c.given(ints(0, bad)))


def align_regions(c, bad):
    c.add("RoiAlign", c.input(5, 1, 4, 4), c.input(1, 4), c.given(ints(bad)), sampling_ratio=1)


def run_arguments(c, plan, folder):
    files = [f"{n}={save_tensor(folder / f'{n}.pb', x)}" for n, x in c.inputs().items()]
    return "run", save_model(c.model(), folder), *files, "--target", plan, "--plan", plan


INDEXED = [gather, gather_by_int32, gather_into_a_product, gather_into_a_norm, gather_elements]
INDEXED += [gather_nd, scatter_elements, scatter_many, scatter_nd]
INDEXED += [unpool, loss, align_regions]


# Each tensor has five rows. The last value is a valid index in its low 32 bits.
@pytest.mark.parametrize(
    ("plan", "bad"),
    [
        ("gpu", 5),
        ("cpu", -6),
        pytest.param("cpu", INT64_MAX, marks=slow),
        pytest.param("gpu", INT64_MIN, marks=slow),
        ("portable", 2**32 + 1),
    ],
)
@pytest.mark.parametrize("form", INDEXED)
def test_a_bad_index_is_reported_and_not_followed(form, plan, bad, tmp_path):
    c = Cases()
    form(c, bad)
    result, _ = run_checked(tmp_path, *run_arguments(c, plan, tmp_path), status=1)
    assert re.search(r"node '.+' \(\w+\): .*(out of range|outside|no class)", result.stderr)


@pytest.mark.parametrize("plan", ["gpu", "cpu"])
def test_wild_coordinates_stay_in_bounds(plan, tmp_path):
    c = Cases(opset=20)
    wild = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**63), 0], np.float32)
    image = c.input(1, 1, 3, 3)
    grid = c.given(wild.reshape(1, 2, 2, 2))
    for mode, padding in [("nearest", "border"), ("linear", "zeros"), ("cubic", "reflection")]:
        c.add("GridSample", image, grid, mode=mode, padding_mode=padding)
    c.add("RoiAlign", image, c.given(wild.reshape(2, 4)), ints(0, 0), sampling_ratio=2)
    c.add("DeformConv", image, c.weight(1, 1, 2, 2), c.given(np.tile(wild, 4).reshape(1, 8, 2, 2)))
    # By its specification, this gives zeros for an index that is out of range.
    table = c.random.integers(0, 256, (5, 16), np.uint8)
    blocks = {"block_size": 32, "bits": 4, **MICROSOFT}
    c.add("GatherBlockQuantized", table, c.given(ints(5, INT64_MIN)), c.weight(5, 1), **blocks)
    assert run_checked(tmp_path, *run_arguments(c, plan, tmp_path))[1]
