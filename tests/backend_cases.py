"""Runs ONNX's backend test cases through `clonx check`, and compares with the expected failures."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from checker import COMMAND, check_folders

GROUPS = ("node", "simple", "pytorch-converted", "pytorch-operator")
EXPECTED_FAILURES = Path(__file__).with_name("backend_failures.txt")
CASES_PER_REPORT = 240
SUITE_TOLERANCES = {"rtol": 1e-3, "atol": 1e-7}
DIFFERENCES = {
    "random": "drew other random numbers",
    "rounding": "missed by the stored rounding",
    "exporters": "followed the exporters",
}


def installed_cases():
    import onnx

    return Path(onnx.__file__).parent / "backend" / "test" / "data"


def list_cases(root):
    """Folders by name, such as node/test_abs."""
    models = [model for group in GROUPS for model in sorted((root / group).glob("*/model.onnx"))]
    return {model.parent.relative_to(root).as_posix(): model.parent for model in models}


def read_expected_failures():
    """The heading that each listed case stands under."""
    expected, heading = {}, None
    for line in EXPECTED_FAILURES.read_text().splitlines():
        if line.startswith(" "):
            expected[line.strip()] = heading
        elif line and not line.startswith("#"):
            heading = line
    return expected


def tolerance_options(folder):
    own = folder / "data.json"
    given = json.loads(own.read_text()) if own.exists() else {}
    return tuple(f"--{key}={given.get(key, usual)}" for key, usual in SUITE_TOLERANCES.items())


def run_cases(cases, jobs=1, options=()):
    """A Verdict by name."""
    alike = {}
    for folder in cases.values():
        alike.setdefault(tolerance_options(folder), []).append(folder)
    verdicts = {}
    for tolerances, folders in alike.items():
        verdicts |= check_folders([COMMAND, "check", *tolerances, *options], folders, jobs)
    return {name: verdicts[folder] for name, folder in cases.items()}


def classify(verdict, heading):
    """What became of a case; None if that is not what the list of failures says."""
    if verdict.status == "FAIL" and "it needs the extension cl_khr_fp64" in verdict.message:
        return "refused because the device lacks float64"
    if heading is None:
        return {"ok": "passed", "bound": "passed with inputs bound"}.get(verdict.status)
    kind, reason = heading.split(": ", 1)
    is_wrong = "values differ" in verdict.message
    if verdict.status != "FAIL":
        return None
    if is_wrong:
        return DIFFERENCES.get(kind)
    return "refused" if kind == "refused" and reason in verdict.message else None


def list_surprises(verdicts, expected):
    return [
        f"{name}: {verdict.status} {verdict.message} (expected: {expected.get(name, 'a pass')})"
        for name, verdict in verdicts.items()
        if classify(verdict, expected.get(name)) is None
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="holds node/ and the rest; default: that of onnx")
    add("--jobs", type=int, default=1, help="processes at a time")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="the cases with this in the name")
    add("--plan")
    add("--device")
    args = parser.parse_args()
    root = args.folder or installed_cases()
    cases = {n: f for n, f in list_cases(root).items() if any(text in n for text in args.only)}
    if not cases:
        sys.exit(f"{root} holds no such cases; onnx 1.22.0 has them in backend/test/data")
    placement = {"--plan": args.plan, "--device": args.device}
    options = [f"{flag}={value}" for flag, value in placement.items() if value]
    expected = read_expected_failures()
    counts = Counter()
    for start in range(0, len(cases), CASES_PER_REPORT):
        some = dict(list(cases.items())[start : start + CASES_PER_REPORT])
        verdicts = run_cases(some, args.jobs, options)
        counts.update(classify(v, expected.get(n)) or "unexpected" for n, v in verdicts.items())
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        progress = f"{counts.total()} of {len(cases)} cases: {summary}"
        print(*list_surprises(verdicts, expected), progress, sep="\n", flush=True)
    return 1 if counts["unexpected"] else 0


if __name__ == "__main__":
    sys.exit(main())
