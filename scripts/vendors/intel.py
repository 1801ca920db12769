"""Intel's GPUs, through ocloc. On Debian that is in the package intel-opencl-icd."""

import re
from pathlib import Path

from vendors import BUILD_OPTION, Gpu, Usage, call, number


def compile_kernels(gpu: str, source: Path) -> dict[str, Usage]:
    output = ["--format", "zebin", "-output_no_suffix", "-out_dir", str(source.parent / "out")]
    call("ocloc", "compile", "-device", gpu, "-file", source, "-options", BUILD_OPTION, *output)
    binary = max((source.parent / "out").iterdir(), key=lambda path: path.suffix != ".spv")
    metadata = binary.read_bytes().decode("latin-1").partition("\nkernels:")[2]
    usages = {}
    for entry in re.split(r"\n\S", metadata)[0].split("\n  - name:")[1:]:
        registers = number(entry, "grf_count") * 8 // number(entry, "simd_size")
        usages[entry.split()[0]] = Usage("per_thread_memory_buffers" in entry, registers)
    return usages


GPUS = {"tgllp": Gpu(("gpu-intel",), "ocloc", compile_kernels)}
