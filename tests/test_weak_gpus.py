"""Kernels that are too large for a GPU, and launches that are too long for its watchdog."""

import json
import sys
from typing import NamedTuple

import numpy as np
import pytest
from cases import Cases
from drivers import preload, save_case
from harness import ROOT, assert_close, clonx, compile_model, run_onnxruntime, save_model
from harness_install import call
from specimens import MICROSOFT, SPECIMENS, dim_options
from test_control_flow import loop

slow = pytest.mark.slow


class Launch(NamedTuple):
    kernel: str
    first: int
    items: int
    group: int


class Outcome(NamedTuple):
    output: np.ndarray
    notices: str
    built: dict  # for each kernel, whether it asks for the grid's offset
    batches: list  # of launches, with a flush between

    @property
    def launches(self):
        return [launch for batch in self.batches for launch in batch]


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    return preload("weak_gpu", tmp_path_factory.mktemp("weak"))


class Subject:
    def __init__(self, folder, weak, c, sizes, *options):
        self.folder, self.weak = folder, weak
        self.model = save_model(c.model(), folder)
        self.bundle = compile_model(self.model, folder, *options)
        inputs = c.inputs(**sizes)
        self.expected = run_onnxruntime(c.model(), inputs)
        self.input = folder / "x.npy"
        np.save(self.input, *inputs.values())

    def run(self, path=None, *options, **settings):
        """Checks the output."""
        log, out = self.folder / "log", self.folder / "out"
        log.write_text("")
        env = {**self.weak, "LOG": str(log), **{k: str(v) for k, v in settings.items()}}
        result = clonx("run", path or self.bundle, self.input, "-o", out, *options, env=env)
        output = np.load(out / "output_0.npy")
        assert_close([output], self.expected, l2=1e-5)
        built, batches = {}, [[]]
        for word, *rest in map(str.split, log.read_text().splitlines()):
            if word == "build":
                built[rest[0]] = rest[1] == "1"
            elif word == "launch":
                batches[-1].append(Launch(rest[0], *map(int, rest[1:])))
            else:
                batches.append([])
        return Outcome(output, result.stderr, built, batches)

    def report(self, *options, **settings):
        options = ["--runs", 1, "--warmup", 0, "--json", *options]
        env = self.weak | {k: str(v) for k, v in settings.items()}
        return json.loads(clonx("bench", self.bundle, self.input, *options, env=env).stdout)


@pytest.fixture(scope="module")
def layer(tmp_path_factory, weak):
    """Its weights are packed at load."""
    c = Cases()
    c.add("Softmax", c.step("MatMul", c.input(600, 256), c.weight(256, 1030, high=0.2, low=-0.2)))
    return Subject(tmp_path_factory.mktemp("layer"), weak, c, {})


def kernels_of(outcome, kind):
    return {launch.kernel for launch in outcome.launches if launch.kernel.startswith(kind)}


@pytest.fixture(scope="module")
def limit(layer):
    """It allows the product's kernel half the work-items that it needs."""
    [group] = {launch.group for launch in layer.run().launches if "tiled" in launch.kernel}
    return {"LIMITED_KERNEL": "tiled", "GROUP_LIMIT": group // 2}


@pytest.mark.parametrize("told_by", ["query", "local", "launch", "event"])
def test_only_the_kernel_that_is_too_large_is_replaced(layer, limit, told_by):
    usual, limited = layer.run(), layer.run(**limit, TOLD_BY=told_by)
    [large], [small] = kernels_of(usual, "tiled"), kernels_of(limited, "tiled")
    assert usual.notices == ""
    assert set(usual.built) == kernels_of(usual, "")
    assert set(limited.built) == {*usual.built, small}
    assert kernels_of(limited, "") == kernels_of(usual, "") - {large} | {small}
    assert f"using a smaller form of 1 of the kernels: kernel {large}" in limited.notices
    assert len(limited.notices.splitlines()) == 1


def test_the_report_names_the_replaced_kernels(layer, limit):
    report = layer.report(**limit)
    [replaced] = report["replaced_kernels"]
    assert report["plan"] == "gpu"
    assert replaced["kernel"].startswith("tiled")
    assert replaced["reason"].endswith(f"and the device allows {limit['GROUP_LIMIT']}")


def test_an_onnx_file_keeps_its_plan_too(layer, limit):
    notices = layer.run(layer.model, **limit).notices
    assert "using a smaller form of 1 of the kernels: kernel tiled" in notices
    assert "using plan" not in notices


TWO_RUNS = """
import sys, warnings, numpy as np, clonx
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    session = clonx.InferenceSession(sys.argv[1])
    for _ in range(2):
        session.run(None, {session.get_inputs()[0].name: np.load(sys.argv[2])})
print(*(warning.message for warning in caught), sep="\\n")
"""


def test_python_warns_once(layer, limit):
    env = {"PYTHONPATH": ROOT / "python", **layer.weak, **limit, "TOLD_BY": "launch"}
    [line] = call(sys.executable, "-c", TWO_RUNS, layer.bundle, layer.input, env=env).splitlines()
    assert line.startswith("using a smaller form of 1 of the kernels: kernel tiled")


def test_a_kernel_that_takes_any_group_size_gets_smaller_groups_at_load(layer):
    outcome = layer.run(LIMITED_KERNEL="map", GROUP_LIMIT=64, TOLD_BY="launch")
    assert {launch.group for launch in outcome.launches if "map" in launch.kernel} == {32}
    assert "using a smaller form of 1 of the kernels: kernel map" in outcome.notices


@slow
def test_the_plan_gives_way_if_the_substitute_is_too_large_too(layer):
    assert "using plan portable" in layer.run(LIMITED_KERNEL="tiled", GROUP_LIMIT=16).notices


@slow
def test_kernels_past_the_device_s_own_limit_are_not_built(layer):
    if "Portable" not in clonx("devices").stdout:
        pytest.skip("only PoCL has this setting")
    outcome = layer.run(None, "--plan", "gpu", POCL_MAX_WORK_GROUP_SIZE=64)
    assert set(outcome.built) == kernels_of(outcome, "")
    assert kernels_of(outcome, "tiled")


def decoder_layer():
    """A normalisation and the two products that read it, which one row makes a single launch."""
    c = Cases()
    x = c.step("LayerNormalization", c.input("m", 512), c.weight(512), c.weight(512))

    def project():
        packed = c.random.integers(0, 256, (40, 16, 16), np.uint8)
        scales = c.weight(40 * 16, low=0, high=0.1)
        sizes = {"K": 512, "N": 40, "bits": 4, "block_size": 32}
        return c.step("MatMulNBits", x, packed, scales, **sizes, **MICROSOFT)

    c.add("Mul", c.step("Tanh", project()), project())
    return c, {"m": 1}, {"m": 1}


def test_a_joined_launch_is_replaced_by_its_parts(tmp_path, weak):
    c, sizes, _ = decoder_layer()
    subject = Subject(tmp_path, weak, c, sizes, "--dim=m=1", "--target=gpu")
    assert len(subject.run().launches) == 1
    kinds = [launch.kernel.split("_")[0] for launch in subject.run(GROUP_LIMIT=64).launches]
    assert kinds == ["row", "matvec", "matvec"]


@slow
@pytest.mark.parametrize("plan", ["gpu", "gpu-amd", "gpu-intel", "gpu-small"])
@pytest.mark.parametrize("specimen", [*SPECIMENS, decoder_layer])
def test_every_template_has_substitutes(tmp_path, weak, specimen, plan):
    c, sizes, typical = specimen()
    case = save_case(tmp_path / "case", c.model(), c.inputs(**sizes))
    options = ["--target", plan, "--plan", plan, *dim_options(typical)]
    clonx("check", case, *options, env={**weak, "GROUP_LIMIT": "64"})


def test_a_loop_keeps_the_plan_of_a_small_gpu(tmp_path, weak):
    c = Cases()
    nodes = "again = Identity(go) v2 = Softmax(v)"
    loop(c, np.array(20), None, [c.input(1, 2048)], "float[] v", "float[] v2", nodes, 1)
    outcome = Subject(tmp_path, weak, c, {}).run(DEVICE_NAME="Adreno", GROUP_LIMIT=64)
    assert "using plan" not in outcome.notices
    assert {launch.group for launch in outcome.launches if "row" in launch.kernel} == {64}


def join_pieces(launches):
    """Each piece must start where the one before has ended."""
    whole = []
    for launch in launches:
        assert launch.items % launch.group == 0
        if launch.first > 0:
            last = whole.pop()
            assert launch._replace(first=0, items=launch.first) == last
            launch = last._replace(items=last.items + launch.items)
        whole.append(launch)
    return whole


@pytest.mark.parametrize("plan", ["gpu", pytest.param("portable", marks=slow)])
def test_long_launches_are_cut_and_flushed(layer, plan):
    whole = layer.run(None, "--plan", plan, DEVICE_NAME="gfx942")
    cut = layer.run(None, "--plan", plan, DEVICE_NAME="Adreno")
    assert cut.output.tobytes() == whole.output.tobytes()
    assert join_pieces(cut.launches) == whole.launches
    # The product has 316 million flops, and a submission to this GPU holds 64 million.
    product = kernels_of(cut, "tiled") | kernels_of(cut, "blocked")
    counts = [sum(launch.kernel in product for launch in batch) for batch in cut.batches]
    assert max(counts) == 1
    assert sum(counts) >= 5


def test_a_fast_gpu_s_launches_are_neither_cut_nor_flushed(layer):
    assert layer.run(MEGAHERTZ=100_000).batches == layer.run(DEVICE_NAME="gfx942").batches


def test_a_clock_of_one_megahertz_is_not_believed(layer):
    assert layer.run(MEGAHERTZ=1).batches == layer.run(MEGAHERTZ=500).batches


@pytest.mark.parametrize(
    ("device", "has_watchdog"),
    [
        ({"NV_TIMEOUT": 1}, True),
        ({"NV_TIMEOUT": 0}, False),
        ({"DEVICE_NAME": "gfx90c"}, True),
        ({"DEVICE_NAME": "gfx90a:sramecc+:xnack-"}, False),
        ({"DEVICE_NAME": "Intel(R) Data Center GPU Max 1100"}, False),
    ],
)
def test_a_gpu_without_a_watchdog_runs_the_bundle_as_it_is(layer, device, has_watchdog):
    outcome = layer.run(**device)
    assert any(launch.first for launch in outcome.launches) == has_watchdog
    assert any(outcome.built.values()) == has_watchdog
    assert (len(outcome.batches) > 1) == has_watchdog


def test_a_profile_counts_the_work_of_a_cut_launch_once(layer):
    def flops(**settings):
        return sorted(row["flops"] for row in layer.report("--profile", **settings)["profile"])

    assert flops() == flops(DEVICE_NAME="gfx942")
