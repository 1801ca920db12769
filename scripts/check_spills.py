"""Compiles models' kernels for AMD and Intel GPUs, with no such GPU, and fails if any spills.

On Debian it needs the packages clang-16 (or later), rocm-device-libs and intel-opencl-icd.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLONX = Path(__file__).resolve().parent.parent / "build" / "clonx"
LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode", "/opt/rocm/amdgcn/bitcode")
BUILD_OPTION = "-cl-fp32-correctly-rounded-divide-sqrt"  # as the runtime builds
KERNELS_AT_ONCE = 8
KERNEL_START = re.compile(r"kernel void (\w+)\(")


class ToolError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    spills: bool  # or keeps an array in scratch memory, which is as slow
    registers: int  # of a work-item; on Intel, what the SIMD width leaves it


def call(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise ToolError(f"{command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise ToolError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def number(text: str, key: str) -> int:
    found = re.search(rf"{re.escape(key)}:\s+(\d+)", text)
    if not found:
        raise ToolError(f"the compiler did not report {key}")
    return int(found[1])


def find_clang() -> str:
    for version in range(30, 15, -1):
        if shutil.which(f"clang-{version}"):
            return f"clang-{version}"
    return "clang"


def amd_libraries(gpu: str) -> list[Path]:
    """Libraries older than the GPU lend the version of the last one that they know."""
    folder = next((Path(name) for name in LIBRARY_FOLDERS if Path(name).is_dir()), None)
    if not folder:
        raise ToolError("AMD's device libraries are missing; install rocm-device-libs")
    wanted = int(gpu.removeprefix("gfx"))
    known = [path.stem.removeprefix("oclc_isa_version_") for path in folder.glob("oclc_isa_*")]
    version = max(int(name) for name in known if name.isdigit() and int(name) <= wanted)
    settings = [
        "abi_version_400",
        "correctly_rounded_sqrt_on",
        "daz_opt_off",
        "finite_only_off",
        "unsafe_math_off",
        f"wavefrontsize64_{'on' if wanted < 1000 else 'off'}",
        f"isa_version_{version}",
    ]
    names = ["opencl", "ocml", "ockl", *(f"oclc_{setting}" for setting in settings)]
    return [folder / f"{name}.bc" for name in names]


def compile_for_amd(gpu: str, source: Path) -> dict[str, Usage]:
    command: list[str | Path] = [find_clang(), "-cl-std=CL1.2", "-target", "amdgcn-amd-amdhsa"]
    command += [f"-mcpu={gpu}", "-mcode-object-version=4", "-nogpulib", "-O3", BUILD_OPTION, "-w"]
    for library in amd_libraries(gpu):
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    metadata = call(*command, "-S", "-o", "-", source).partition("amdhsa.kernels:")[2]
    usages = {}
    for entry in metadata.split("\n  - .")[1:]:
        name = re.findall(r"\.symbol:\s+(\w+)\.kd", entry)[0]
        keys = (".vgpr_spill_count", ".sgpr_spill_count", ".private_segment_fixed_size")
        usages[name] = Usage(any(number(entry, key) for key in keys), number(entry, ".vgpr_count"))
    return usages


def compile_for_intel(gpu: str, source: Path) -> dict[str, Usage]:
    output = ["--format", "zebin", "-output_no_suffix", "-out_dir", str(source.parent / "out")]
    call("ocloc", "compile", "-device", gpu, "-file", source, "-options", BUILD_OPTION, *output)
    binary = max((source.parent / "out").iterdir(), key=lambda path: path.suffix != ".spv")
    metadata = binary.read_bytes().decode("latin-1").partition("\nkernels:")[2]
    usages = {}
    for entry in re.split(r"\n\S", metadata)[0].split("\n  - name:")[1:]:
        registers = number(entry, "grf_count") * 8 // number(entry, "simd_size")
        usages[entry.split()[0]] = Usage("per_thread_memory_buffers" in entry, registers)
    return usages


@dataclass(frozen=True)
class Gpu:
    target: str
    compile: Callable[[str, Path], dict[str, Usage]]


GPUS = {
    "gfx902": Gpu("gpu-amd", compile_for_amd),
    "gfx1032": Gpu("gpu-amd", compile_for_amd),
    "gfx1100": Gpu("gpu-amd", compile_for_amd),
    "tgllp": Gpu("gpu-intel", compile_for_intel),
}


def collect_kernels(args: argparse.Namespace, targets: set[str]) -> dict[str, dict[str, str]]:
    """For each target, the source of each distinct kernel, and where it first appears."""
    kernels: dict[str, dict[str, str]] = {target: {} for target in targets}
    for model in args.models:
        for precision in args.precision.split(","):
            with tempfile.TemporaryDirectory() as folder:
                options = ["--precision", precision, "--target", ",".join(sorted(targets))]
                call(args.clonx, "inspect", model, *options, "--kernels", folder)
                for target in targets:
                    program = (Path(folder) / f"{target}.cl").read_text()
                    for found in re.finditer(r"(?s).*?kernel void (\w+)\(.*?\n}\n", program):
                        source = KERNEL_START.sub("kernel void NAME(", found[0].lstrip())
                        kernels[target].setdefault(source, f"{model} {precision} {found[1]}")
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


def check(gpu: str, target: str, kernels: dict[str, str], args: argparse.Namespace) -> bool:
    sources = list(kernels)
    batches = [sources[i : i + KERNELS_AT_ONCE] for i in range(0, len(sources), KERNELS_AT_ONCE)]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(lambda batch: measure(gpu, batch), batches)
        usages = [usage for batch in results for usage in batch]
    for place, usage in zip(kernels.values(), usages, strict=True):
        if usage.spills or args.verbose:
            verdict = "spills" if usage.spills else f"{usage.registers} registers"
            print(f"{gpu}: {place}: {verdict}")
    counts = Counter(max(32, 1 << (usage.registers - 1).bit_length()) for usage in usages)
    spread = ", ".join(f"{counts[most]} within {most}" for most in sorted(counts))
    spilling = sum(usage.spills for usage in usages)
    print(f"{gpu}, {target}: {spilling} of {len(usages)} kernels spill; registers: {spread}")
    return spilling == 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL.onnx")
    add("--gpu", action="append", choices=GPUS, help="repeatable; default: all")
    add("--precision", default="fp32,fp16", help="default: fp32,fp16")
    add("--target", help="default: the one that each GPU would take")
    add("--clonx", type=Path, default=CLONX, help="default: build/clonx")
    add("--jobs", type=int, default=os.cpu_count(), help="default: one for each core")
    add("--verbose", action="store_true", help="list every kernel")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    targets = {gpu: args.target or GPUS[gpu].target for gpu in args.gpu or GPUS}
    try:
        kernels = collect_kernels(args, set(targets.values()))
        passed = [check(gpu, target, kernels[target], args) for gpu, target in targets.items()]
    except ToolError as error:
        sys.exit(f"check_spills.py: {error}")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
