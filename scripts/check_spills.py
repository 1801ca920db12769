"""Compiles models' kernels for AMD and Intel GPUs, with no such GPU. It fails if a kernel spills,
waits for its loads one at a time, or lacks the matrix or dot instruction that its source calls for.

The files of scripts/vendors say which compilers it needs.
"""

import argparse
import hashlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

from vendors import ToolError, Usage, amd, call, intel, nvidia

BUILD = Path(__file__).resolve().parent.parent / "build"
GPUS = amd.GPUS | intel.GPUS | nvidia.GPUS
KERNELS_AT_ONCE = 8
MOST_SERIAL_LOADS = 2
USES_UNIT = re.compile("void matrix|dot_f16")
KERNEL_START = re.compile(r"kernel void (\w+)\(")


def split_program(program: str) -> dict[str, str]:
    """Each kernel's source, with the functions that it calls, and its name."""
    return {
        KERNEL_START.sub("kernel void NAME(", found[0].lstrip()): found[1]
        for found in re.finditer(r"(?s).*?kernel void (\w+)\(.*?\n}\n", program)
    }


def find_programs(args: argparse.Namespace, model: Path, precision: str) -> dict[str, str]:
    """The source of the plan that each GPU would take."""
    wanted = {gpu: (args.target,) if args.target else GPUS[gpu].targets for gpu in args.gpu}
    targets = ",".join(sorted({target for choices in wanted.values() for target in choices}))
    with tempfile.TemporaryDirectory() as folder:
        options = ["--precision", precision, "--target", targets, "--kernels", folder]
        call(args.clonx, "inspect", model, *options)
        programs = {path.stem: path.read_text() for path in Path(folder).glob("*.cl")}
    # A default bundle has a plan for a unit only if some kernel uses that.
    return {
        gpu: next(programs[t] for t in choices if t == choices[-1] or USES_UNIT.search(programs[t]))
        for gpu, choices in wanted.items()
    }


def collect_kernels(args: argparse.Namespace) -> dict[str, dict[str, str]]:
    """For each GPU, the source of each distinct kernel, and where it first appears."""
    kernels: dict[str, dict[str, str]] = {gpu: {} for gpu in args.gpu}
    for model in args.models:
        for precision in args.precision.split(","):
            for gpu, program in find_programs(args, model, precision).items():
                for source, name in split_program(program).items():
                    kernels[gpu].setdefault(source, f"{model} {precision} {name}")
    return kernels


def measure(gpu: str, sources: list[str]) -> list[Usage]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.cl"
        named = [KERNEL_START.sub(f"kernel void k{i}(", text) for i, text in enumerate(sources)]
        path.write_text("".join(named))
        usages = GPUS[gpu].compile(gpu, path)
    try:
        return [usages[f"k{i}"] for i in range(len(sources))]
    except KeyError:
        raise ToolError(f"the compiler for {gpu} left a kernel out of its report") from None


def measure_all(gpu: str, sources: list[str], args: argparse.Namespace) -> list[Usage]:
    """Results are kept for as long as the source, the compiler and its module stay the same."""
    compiler = shutil.which(GPUS[gpu].compiler)
    if not compiler:
        raise ToolError(f"{gpu} needs {GPUS[gpu].compiler}, which is not installed")
    module = Path(inspect.getfile(GPUS[gpu].compile)).read_text()
    tools = f"{gpu} {compiler} {Path(compiler).stat().st_mtime} {module}"
    files = {s: args.cache / hashlib.sha256((tools + s).encode()).hexdigest() for s in sources}
    missing = [source for source in sources if not files[source].exists()]

    def measure_batch(first: int) -> None:
        batch = missing[first : first + KERNELS_AT_ONCE]
        for source, usage in zip(batch, measure(gpu, batch), strict=True):
            files[source].write_text(json.dumps(astuple(usage)))

    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(measure_batch, range(0, len(missing), KERNELS_AT_ONCE)))
    return [Usage(*json.loads(files[source].read_text())) for source in sources]


def intended_instructions(gpu: str, source: str) -> list[str]:
    body = source.partition("kernel void NAME(")[2]
    return [name for mark, name in GPUS[gpu].intended.items() if re.search(mark, body)]


def check(gpu: str, kernels: dict[str, str], args: argparse.Namespace) -> bool:
    usages = measure_all(gpu, list(kernels), args)
    found: Counter[str] = Counter()
    passed = True
    for (source, place), usage in zip(kernels.items(), usages, strict=True):
        faults = ["spills"] if usage.spills else []
        if usage.serial_loads > MOST_SERIAL_LOADS:
            faults.append(f"waits for {usage.serial_loads} loads one at a time")
        for name in intended_instructions(gpu, source):
            if re.search(name, usage.instructions):
                found[name] += 1
            else:
                faults.append(f"lacks {name}")
        if faults or args.verbose:
            print(f"{gpu}: {place}: {', '.join([*faults, f'{usage.registers} registers'])}")
        passed &= not faults
    counts = Counter(max(32, 1 << (usage.registers - 1).bit_length()) for usage in usages)
    spread = ", ".join(f"{counts[most]} within {most}" for most in sorted(counts))
    spilling = sum(usage.spills for usage in usages)
    uses = "".join(f"; {count} use {name}" for name, count in sorted(found.items()))
    print(f"{gpu}: {spilling} of {len(usages)} kernels spill; registers: {spread}{uses}")
    return passed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL.onnx")
    add("--gpu", action="append", choices=GPUS, help="repeatable; default: all")
    add("--precision", default="fp32,fp16", help="default: fp32,fp16")
    add("--target", help="default: the one that each GPU would take")
    add("--clonx", type=Path, default=BUILD / "clonx", help="default: build/clonx")
    add("--cache", type=Path, default=BUILD / "cache/spills", help="default: build/cache/spills")
    add("--jobs", type=int, default=os.cpu_count(), help="default: one for each core")
    add("--verbose", action="store_true", help="list every kernel")
    args = parser.parse_args()
    args.gpu = args.gpu or list(GPUS)
    return args


def main() -> None:
    args = parse_arguments()
    try:
        passed = [check(gpu, kernels, args) for gpu, kernels in collect_kernels(args).items()]
    except ToolError as error:
        sys.exit(f"check_spills.py: {error}")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
