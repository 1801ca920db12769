"""Compares whole networks with ONNX Runtime under each plan, and prints a Markdown table."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from compare import (
    TOLERANCES,
    Array,
    Clonx,
    Inputs,
    StepError,
    add_common_options,
    open_reference,
    relative_error,
    require_agreement,
    save_inputs,
    usable_cores,
)
from export import PUBLISHED, Options, cached_export
from subjects import LARGEST_TEXT, Subject, list_subjects

PLANS = ["default", "portable", "gpu", "cpu"]


def top_five(logits: Array) -> list[int]:
    return [int(index) for index in np.argsort(-logits[0])[:5]]


def judge(outputs: list[Array], expected: list[Array], subject: Subject, limit: float) -> str:
    """Gives the error of the worst output."""
    error = max(relative_error(*pair) for pair in zip(outputs, expected, strict=True))
    require_agreement(error, limit)
    if limit not in TOLERANCES.values():
        return f"{error:.1e}, limit {limit:.1e}"
    if not subject.top_five:
        return f"{error:.1e}"
    ours, theirs = top_five(outputs[0]), top_five(expected[0])
    if ours != theirs:
        raise StepError(f"the top 5 is {ours}, not {theirs}")
    return f"{error:.1e}, top 5 {ours}"


def quantisation_error(
    subject: Subject, options: Options, work: Path, inputs: Inputs, quantised: Array
) -> float:
    """The limit where activations are quantised: there a rounding error can become a whole step."""
    original = cached_export(subject.name, work, replace(options, quantise=None))
    return relative_error(quantised, open_reference(original, usable_cores()).run(None, inputs)[0])


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def title(subject: Subject, exporter: str) -> str:
    source = "published" if subject.name in PUBLISHED else exporter
    return ", ".join(filter(None, [subject.name, source, subject.quantise]))


def check(
    subject: Subject, exporter: str, clonx: Clonx, folder: Path, args: argparse.Namespace
) -> bool:
    """Compiles one bundle, and prints a row for each of the subject's samples."""
    options = Options(subject.batch, exporter, quantise=subject.quantise)
    model = cached_export(subject.name, args.work, options)
    reference = open_reference(model, usable_cores())
    ranges = zip(reference.get_inputs()[0].shape, subject.ranges, strict=False)
    bundle = folder / "model.clonx"
    dims = [f"--dim={name}={sizes}" for name, sizes in ranges]
    clonx.compile(model, bundle, [*dims, "--precision", args.precision])

    passed = True
    name = title(subject, exporter)
    for label, inputs in subject.samples():
        expected = reference.run(None, inputs)
        limit = TOLERANCES[args.precision]
        if subject.quantise == "int8":
            limit = quantisation_error(subject, options, args.work, inputs, expected[0])
        arguments = save_inputs(inputs, folder)
        cells = []
        for plan in args.plans:
            try:
                placed = replace(clonx, plan=None if plan == "default" else plan)
                cells.append(judge(placed.run_all(bundle, arguments), expected, subject, limit))
            except StepError as error:
                print(f"{name}, {label}, {plan} plan: {error}", file=sys.stderr)
                cells.append("failed")
                passed = False
        print_row(name, label, *cells)
    return passed


def choose_subjects(args: argparse.Namespace) -> list[tuple[Subject, str]]:
    every = [
        (subject, exporter)
        for subject in list_subjects(args.offline, args.quick)
        for exporter in subject.exporters
        if args.exporter in (None, exporter)
    ]
    chosen = [pair for pair in every if any(t.lower() in title(*pair).lower() for t in args.only)]
    if not chosen:
        sys.exit(f"--only matches none of: {'; '.join(title(*pair) for pair in every)}")
    return chosen


def describe_device(clonx: Clonx) -> str:
    demo = Path(__file__).parent / "demo" / "digits.onnx"
    report = clonx.bench(demo, ["--runs", "1"])
    return f"{report['device']}, driver {report['driver']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--plans", nargs="+", default=PLANS, help=f"default: {' '.join(PLANS)}")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="the models with this in the name")
    add("--precision", choices=TOLERANCES, default="fp32", help="default: fp32")
    add("--offline", action="store_true", help="download nothing: random weights only")
    add("--quick", action="store_true", help="skip {} rows of {} tokens".format(*LARGEST_TEXT))
    add_common_options(parser, timeout=1800, exporter=None)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    subjects = choose_subjects(args)
    clonx = Clonx(args.clonx, args.timeout, args.device)
    try:
        print(f"Relative L2 error against ONNX Runtime, on {describe_device(clonx)}\n")
    except StepError as error:
        sys.exit(str(error))
    print_row("model", "input", *args.plans)
    print_row(*["---"] * (2 + len(args.plans)))
    passed = True
    args.work.mkdir(parents=True, exist_ok=True)
    for subject, exporter in subjects:
        try:
            with TemporaryDirectory(dir=args.work) as folder:
                passed &= check(subject, exporter, clonx, Path(folder), args)
        except (StepError, OSError, RuntimeError) as error:  # the last from an exporter
            print(f"{title(subject, exporter)}: {error}", file=sys.stderr)
            print_row(title(subject, exporter), "", *["failed"] * len(args.plans))
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
