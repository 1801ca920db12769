"""A sample of ONNX's backend cases, and all the expected failures. backend_cases.py runs all."""

import onnx
import pytest
from backend_cases import (
    classify,
    installed_cases,
    list_cases,
    list_surprises,
    read_expected_failures,
    run_cases,
)
from checker import Verdict

CASES = list_cases(installed_cases())
EXPECTED = read_expected_failures()
SHARES = 4


def covering_sample():
    """Takes each case that brings a new operator or element type."""
    seen, sample = set(), []
    for name in sorted(CASES.keys() - EXPECTED.keys()):
        graph = onnx.load(CASES[name] / "model.onnx").graph
        features = {(node.domain, node.op_type) for node in graph.node}
        features |= {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
        if not features <= seen:
            seen |= features
            sample.append(name)
    return sample


def assert_no_surprises(names):
    surprises = list_surprises(run_cases({name: CASES[name] for name in names}), EXPECTED)
    assert not surprises, "\n".join(surprises)


@pytest.mark.parametrize("share", range(SHARES))
def test_every_operator_passes_a_case(share):
    assert_no_surprises(covering_sample()[share::SHARES])


def test_the_list_of_failures_is_up_to_date():
    assert len(CASES) == 1905
    assert EXPECTED.keys() <= CASES.keys()
    assert_no_surprises(EXPECTED)


def test_what_the_list_blames_on_rounding_is_that_close():
    names = [name for name, heading in EXPECTED.items() if heading.startswith("rounding:")]
    verdicts = run_cases({name: CASES[name] for name in names}, options=["--atol=1e-6"])
    assert [name for name in names if verdicts[name].passed] == names


@pytest.mark.parametrize(
    ("verdict", "heading"),
    [
        (Verdict("ok"), "refused: strings"),
        (Verdict("CRASH", "strings"), "refused: strings"),
        (Verdict("FAIL", "it has no weights"), "refused: strings"),
        (Verdict("FAIL", "output 'strings': 1 of 2 values differ"), "refused: strings"),
        (Verdict("FAIL", "output 'y': it is float32 [2], not float32 [3]"), "random: unseeded"),
        (Verdict("FAIL", "strings"), None),
    ],
)
def test_the_list_excuses_only_what_it_says(verdict, heading):
    assert classify(verdict, heading) is None
