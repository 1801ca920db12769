"""clonx check, against stored outputs and against the interpreter."""

import numpy as np
from cli_models import X, Y, dense, difference, identity, save, sum_over_given_axes, unsupported
from harness import clonx, compile_model, make_model, port, save_model, save_tensor
from onnx.helper import make_node


def make_case(folder, model, *data_sets):
    """A data set is a list of inputs and a list of outputs."""
    folder.mkdir()
    save_model(model, folder)
    for number, (inputs, outputs) in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in [("input", inputs), ("output", outputs)]:
            for i, array in enumerate(arrays):
                save_tensor(data / f"{kind}_{i}.pb", array)
    return folder


def test_many_folders_get_one_line_each(tmp_path):
    wrong = Y.copy()
    wrong[1, 2] = 7
    big = np.int64([2**60])
    special = np.float32([np.nan, np.inf, 1])
    copy = identity((np.float32, [3]))
    cases = {
        "right": (dense(), ([X], [Y]), ([X[:1]], [Y[:1]])),
        "wrong": (dense(), ([X], [Y]), ([X], [wrong])),
        "shape": (dense(), ([X], [Y.reshape(3, 2)])),
        "no_outputs": (dense(), ([X], [])),
        "no_data": (dense(),),
        "unsupported": (unsupported(), ([X], [Y])),
        "axes": (sum_over_given_axes(), *[([X, [a]], [X.sum(a)]) for a in (0, 1)]),
        "special": (copy, ([special], [special])),
        "nan": (copy, ([special], [np.float32([0, np.inf, 1])])),
        "integer": (identity((np.int64, [1])), ([big], [big + 1])),
    }
    for name, case in cases.items():
        make_case(tmp_path / name, *case)
    *lines, total = clonx("check", *cases, "absent", cwd=tmp_path, status=1).stdout.splitlines()
    expected = [
        ("ok    right", ""),
        ("FAIL  wrong: test_data_set_1: output 'y': 1 of 6", "at [1, 2] it is 0, not 7"),
        ("FAIL  shape", "float32 [2, 3], not float32 [3, 2]"),
        ("FAIL  no_outputs", "1 output, but 0"),
        ("FAIL  no_data", "no test_data_set_0"),
        ("FAIL  unsupported", "Quux"),
        ("bound axes", "axes"),
        ("ok    special", ""),
        ("FAIL  nan", "nan, not 0"),
        ("FAIL  integer", str(2**60 + 1)),
        ("FAIL  absent", "no such folder"),
    ]
    for line, (start, cause) in zip(lines, expected, strict=True):
        assert line.startswith(start)
        assert cause in line
    assert total == "2 passed, 1 passed with inputs bound, 8 failed"


def test_bundle_and_tolerances(tmp_path):
    bundle = compile_model(dense(), tmp_path)
    case = make_case(tmp_path / "case", unsupported(), ([X], [Y * np.float32(1.01)]))
    clonx("check", bundle, case, status=1)
    clonx("check", bundle, case, "--rtol", 0.02)
    clonx("check", bundle, case / "test_data_set_0", "--atol", 0.1)
    assert "give a folder" in clonx("check", bundle, status=2).stderr


def test_stored_names_outrank_order(tmp_path):
    case = make_case(tmp_path / "case", difference(), ([], [np.float32([4])]))
    save_tensor(case / "test_data_set_0" / "input_0.pb", np.float32([1]), "b")
    save_tensor(case / "test_data_set_0" / "input_1.pb", np.float32([5]), "a")
    assert clonx("check", case).stdout.startswith("ok")


def test_against_the_interpreter(tmp_path):
    model = save_model(dense(), tmp_path)
    assert "ok    y" in clonx("check", model).stdout
    assert "ok    y" in clonx("check", model, save(tmp_path / "x.npy", X)).stdout


def test_names_the_first_node_that_differs(tmp_path):
    """With no tolerance at all, the rounding of a long sum stands in for a fault."""
    operators = ["Neg", "Abs", "Neg", "ReduceSum", "Abs", "Neg"]
    nodes = [
        make_node(op, [f"v{i}", "axes"][: 1 + (op == "ReduceSum")], [f"v{i + 1}"], name=f"step{i}")
        for i, op in enumerate(operators)
    ]
    inputs, outputs = [port("v0", shape=[64, 1000])], [port("v6", shape=[64, 1])]
    model = save_model(make_model(nodes, inputs, outputs, {"axes": [1]}), tmp_path)
    result = clonx("check", model, "--rtol", 0, "--atol", 0, status=1)
    assert "FAIL  v6" in result.stdout
    assert "step3" in result.stderr
    assert "'v4'" in result.stderr


def test_a_small_probability_has_the_tolerance_of_its_logit(tmp_path):
    exact = np.float32([0.9, 0.099, 1e-3, 1e-5])
    bundle = compile_model(identity((np.float32, [4])), tmp_path, "--target", "cpu")
    cases = {
        "ok    rounded_tail": (exact, [1, 1, 1.003, 1.01]),
        "FAIL  wrong_tail": (exact, [1, 1, 1.02, 1]),
        "FAIL  lost_tail": (exact, [1, 1, 1, 0]),
        "FAIL  wrong_winner": (exact, [1.002, 1, 1, 1]),
        "FAIL  no_probabilities": (exact * np.float32([-1, 1, 1, 1]), [1, 1, 1.003, 1]),
    }
    names = [line.split()[1] for line in cases]
    for name, (expected, error) in zip(names, cases.values(), strict=True):
        make_case(tmp_path / name, dense(), ([expected * np.float32(error)], [expected]))
    lines = clonx("check", bundle, *names, cwd=tmp_path, status=1).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines[:-1]] == list(cases)
    clonx("check", bundle, tmp_path / "rounded_tail", "--rtol", 1e-3, status=1)
