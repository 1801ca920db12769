"""One bundle is right on each driver that Debian packages."""

import json

import numpy as np
import pytest
import small_networks as networks
from cases import Cases, floats, ints
from drivers import SETTINGS, environment_for, save_case, use_driver
from harness import assert_close, clonx, compile_model, run_model, run_onnxruntime
from specimens import SPECIMENS, dim_options

each_driver = pytest.mark.parametrize("driver", SETTINGS)
each_of_mesa = pytest.mark.parametrize("driver", ["clover", "rusticl"])


def traps():
    """What some driver is known to get wrong, beside a convolution."""
    c = Cases()
    c.add("Conv", c.input(1, 3, 5, 5), c.weight(4, 3, 3, 3))
    scores = c.step("MatMul", c.input(4, 4), c.input(4, 3))
    c.add("MatMul", c.step("Softmax", scores), c.input(3, 4))
    c.add("Cast", c.step("Neg", c.input(8, dtype=np.float16)), to=1)
    narrow = c.given(np.arange(-5, 5, dtype=np.int32))
    c.add("Gather", c.input(5), narrow)
    wide = c.step("Cast", narrow, to=7)
    c.add_each("Less GreaterOrEqual Min Max Mod", wide, ints(3))
    multiples = c.given(np.arange(-32, 32, dtype=np.float32) * 41)
    c.add("Floor", c.step("Div", multiples, floats(41)))
    c.add("IsNaN", c.given(floats(np.nan, 1, np.inf)))
    return c


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    c = traps()
    model, inputs = c.model(), c.inputs()
    bundle = compile_model(model, tmp_path_factory.mktemp("sample"))
    return bundle, inputs, run_onnxruntime(model, inputs)


@each_driver
def test_one_bundle_is_right(driver, sample, monkeypatch):
    use_driver(driver, monkeypatch)
    bundle, inputs, expected = sample
    assert_close(run_model(bundle, inputs), expected)


@each_of_mesa
def test_a_profile_has_real_times(driver, tmp_path):
    c = Cases()
    c.add("Neg", c.input(10**6))
    bundle = compile_model(c.model(), tmp_path)
    trace = tmp_path / "trace.json"
    clonx("bench", bundle, "--runs=1", "--warmup=0", "--trace", trace, env=environment_for(driver))
    events = json.loads(trace.read_text())["traceEvents"]
    # In microseconds. No CPU moves 8 MB in ten.
    assert min(event["dur"] for event in events if event["ph"] == "X") > 10


def test_a_device_without_doubles_says_so(monkeypatch):
    use_driver("rusticl", monkeypatch)
    monkeypatch.delenv("RUSTICL_FEATURES", raising=False)
    c = Cases()
    c.add("Sqrt", c.input(3, dtype=np.float64))
    c.assert_refused("from float64 to float32")


def test_sizes_from_floats_need_no_doubles(monkeypatch):
    use_driver("rusticl", monkeypatch)
    c = Cases()
    c.add("Resize", c.input(1, 1, 2, 3), None, c.given(floats(1, 1, 2, 1.5)))
    c.add("Range", *(c.given(np.array(x, np.float32)) for x in (0.5, 4, 0.75)))
    c.check()


@pytest.mark.slow
@each_driver
def test_small_networks_are_right(driver, monkeypatch):
    use_driver(driver, monkeypatch)
    for model, inputs in [
        (networks.mobilenet("dynamo"), networks.image_inputs()),
        (networks.minilm("dynamo"), networks.text_inputs(3, 17)),
    ]:
        assert_close(run_model(model, inputs), run_onnxruntime(model, inputs), l2=1e-4)


@pytest.mark.slow
@each_of_mesa
@pytest.mark.parametrize("specimen", SPECIMENS)
def test_every_template_is_right(specimen, driver, tmp_path):
    c, sizes, typical = specimen()
    case = save_case(tmp_path, c.model(), c.inputs(**sizes))
    clonx("check", case, *dim_options(typical), env=environment_for(driver))
