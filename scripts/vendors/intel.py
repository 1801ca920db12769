"""Intel's GPUs, through ocloc. Debian 12's, in the package intel-opencl-icd, serves only tgllp.

The others need a later one, such as 26.27 from Debian's package intel-ocloc, first on the PATH.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

from vendors import BUILD_OPTION, Gpu, Usage, call, number

SMALLEST_SUBGROUP = {"tgllp": 8, "acm-g10": 8, "bmg": 16}


def read_instructions(folder: Path) -> dict[str, set[str]]:
    """A line of assembly may start with a predicate, as in `(W&f0.0) mov (8|M0)`."""
    instructions: dict[str, set[str]] = defaultdict(set)
    for path in folder.glob("*.asm"):
        text = path.read_text()
        for name in re.findall(r"//\.kernel (\w+)", text):
            instructions[name].update(re.findall(r"(?m)^(?:\(\S+\))? +([a-z]\w*)", text))
    return instructions


def compile_kernels(gpu: str, source: Path) -> dict[str, Usage]:
    out, dumps = source.parent / "out", source.parent / "dumps"
    options = f"{BUILD_OPTION} -DCLONX_DIVIDES_EXACTLY -DCLONX_SUBGROUP={SMALLEST_SUBGROUP[gpu]}"
    command: list[str | Path] = ["ocloc", "compile", "-device", gpu, "-file", source]
    command += ["-options", options, "--format", "zebin", "-output_no_suffix", "-out_dir", out]
    call(
        *command, env={**os.environ, "IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(dumps)}
    )
    instructions = read_instructions(dumps)
    binary = max(out.iterdir(), key=lambda path: path.suffix != ".spv")
    metadata = binary.read_bytes().decode("latin-1").partition("\nkernels:")[2]
    usages = {}
    for entry in re.split(r"\n\S", metadata)[0].split("\n  - name:")[1:]:
        name = entry.split()[0]
        # A register holds a word for each lane of the smallest subgroup.
        words = number(entry, "grf_count") * SMALLEST_SUBGROUP[gpu]
        usages[name] = Usage(
            "per_thread_memory_buffers" in entry,
            words // number(entry, "simd_size"),
            " ".join(sorted(instructions[name])),
        )
    return usages


def chip(*targets: str) -> Gpu:
    intended = {r"DPAS\d+_": "dpas", r"dot_[iu]8": "dp4a"}
    return Gpu((*targets, "gpu-intel"), "ocloc", compile_kernels, intended)


GPUS = {"tgllp": chip(), "acm-g10": chip("intel-dpas8"), "bmg": chip("intel-dpas16")}
