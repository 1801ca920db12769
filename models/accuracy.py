"""Compares whole networks with ONNX Runtime under each plan, and prints a Markdown table."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from compare import (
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
from export import TIMM_RESNET50, XENOVA_MINILM, Options, cached_export
from networks import IMAGE_SIZE, MAX_TOKENS, NETWORKS, TOKENS, make_inputs

PLANS = ["default", "portable", "gpu", "cpu"]
MAX_BATCH = 32
# Both ends of each range, and ragged sizes between.
TEXT_SHAPES = [(1, 1), (1, TOKENS), (3, 37), (MAX_BATCH, 5), (1, MAX_TOKENS)]
LARGEST_TEXT_SHAPE = (MAX_BATCH, MAX_TOKENS)

Samples = Iterator[tuple[str, Inputs]]


def random_inputs(name: str, batch: int, tokens: int = TOKENS) -> Inputs:
    tensors = make_inputs(NETWORKS[name], batch, tokens)
    return {key: value.numpy() for key, value in tensors.items()}


def image_samples() -> Samples:
    yield "random image", random_inputs("resnet50", 1)


def text_samples(shapes: list[tuple[int, int]]) -> Samples:
    for batch, tokens in shapes:
        inputs = random_inputs("minilm", batch, tokens)
        lengths = np.linspace(tokens, 1, batch).round()
        inputs["attention_mask"] = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
        inputs["input_ids"] *= inputs["attention_mask"]
        yield f"{batch}x{tokens}{', padded' if batch > 1 else ''}", inputs


def photograph_samples() -> Samples:
    """Chelsea the cat, by Stefan van der Walt (CC0), prepared as for ImageNet."""
    from PIL import Image, ImageOps
    from skimage import data

    photograph = Image.fromarray(data.chelsea())
    picture = ImageOps.fit(photograph, (IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    yield "photograph", {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


@dataclass(frozen=True)
class Subject:
    name: str
    samples: Callable[[], Samples]
    dynamic: bool = False
    top_five: bool = False


def choose_subjects(args: argparse.Namespace) -> list[Subject]:
    shapes = TEXT_SHAPES if args.quick else [*TEXT_SHAPES, LARGEST_TEXT_SHAPE]
    minilm = "minilm" if args.offline else XENOVA_MINILM
    subjects = [
        Subject("resnet50", image_samples),
        Subject("mobilenet_v2", image_samples),
        Subject(minilm, partial(text_samples, shapes), dynamic=True),
    ]
    if not args.offline:
        subjects.append(Subject(TIMM_RESNET50, photograph_samples, top_five=True))
    chosen = [subject for subject in subjects if args.only.lower() in subject.name.lower()]
    if not chosen:
        sys.exit(f"--only {args.only} matches none of {', '.join(s.name for s in subjects)}")
    return chosen


def top_five(logits: Array) -> list[int]:
    return [int(index) for index in np.argsort(-logits[0])[:5]]


def judge(output: Array, expected: Array, subject: Subject) -> str:
    error = relative_error(output, expected)
    require_agreement(error)
    if not subject.top_five:
        return f"{error:.1e}"
    if top_five(output) != top_five(expected):
        raise StepError(f"the top 5 is {top_five(output)}, not {top_five(expected)}")
    return f"{error:.1e}, top 5 {top_five(output)}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def check(subject: Subject, clonx: Clonx, args: argparse.Namespace) -> bool:
    """Compiles one bundle, and prints a row for each of the subject's samples."""
    options = Options(None if subject.dynamic else 1, args.exporter)
    model = cached_export(subject.name, args.work, options)
    reference = open_reference(model, usable_cores())
    ranges = []
    if subject.dynamic:
        batch, sequence = reference.get_inputs()[0].shape
        ranges = ["--dim", f"{batch}=1:1:{MAX_BATCH}"]
        ranges += ["--dim", f"{sequence}=1:{TOKENS}:{MAX_TOKENS}"]
    folder: Path = args.work / f"accuracy-{model.stem}"
    folder.mkdir(exist_ok=True)
    bundle = folder / "model.clonx"
    clonx.compile(model, bundle, ranges)

    passed = True
    for label, inputs in subject.samples():
        expected = reference.run(None, inputs)[0]
        arguments = save_inputs(inputs, folder)
        cells = []
        for plan in args.plans:
            try:
                placed = replace(clonx, plan=None if plan == "default" else plan)
                cells.append(judge(placed.run(bundle, arguments), expected, subject))
            except StepError as error:
                print(f"{subject.name}, {label}, {plan} plan: {error}", file=sys.stderr)
                cells.append("failed")
                passed = False
        print_row(subject.name, label, *cells)
    return passed


def describe_device(clonx: Clonx) -> str:
    demo = Path(__file__).parent / "demo" / "digits.onnx"
    report = clonx.bench(demo, ["--runs", "1"])
    return f"{report['device']}, driver {report['driver']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--plans", nargs="+", default=PLANS, help=f"default: {' '.join(PLANS)}")
    add("--only", default="", metavar="TEXT", help="the models whose names contain this")
    add("--offline", action="store_true", help="download nothing: random weights only")
    add("--quick", action="store_true", help=f"skip {MAX_BATCH} rows of {MAX_TOKENS} tokens")
    add_common_options(parser, timeout=1800)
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
    for subject in subjects:
        try:
            passed &= check(subject, clonx, args)
        except (StepError, OSError) as error:
            print(f"{subject.name}: {error}", file=sys.stderr)
            print_row(subject.name, "", *["failed"] * len(args.plans))
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
