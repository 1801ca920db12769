"""AMD's GPUs, through clang. On Debian it needs the packages clang-19 and rocm-device-libs.

The libraries of a ROCm installation are preferred; ROCM_PATH says where that is.
"""

import os
import re
import shutil
from pathlib import Path

from vendors import BUILD_OPTION, Gpu, ToolError, Usage, call, number

ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
LIBRARY_FOLDERS = (ROCM / "amdgcn/bitcode", Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"))


def find_clang() -> str:
    for version in range(30, 15, -1):
        if shutil.which(f"clang-{version}"):
            return f"clang-{version}"
    return "clang"


def find_libraries(gpu: str) -> list[Path]:
    """Libraries older than the GPU lend the version of the last one that they know."""
    folder = next((path for path in LIBRARY_FOLDERS if path.is_dir()), None)
    if not folder:
        raise ToolError("AMD's device libraries are missing; install rocm-device-libs")
    wanted = int(gpu.removeprefix("gfx"), 16)
    known = [path.stem.removeprefix("oclc_isa_version_") for path in folder.glob("oclc_isa_*")]
    versions = [int(name, 16) for name in known if "generic" not in name]
    settings = [
        "abi_version_500",
        "correctly_rounded_sqrt_on",
        "daz_opt_off",
        "finite_only_off",
        "unsafe_math_off",
        f"wavefrontsize64_{'on' if wanted < 0x1000 else 'off'}",
        f"isa_version_{max(version for version in versions if version <= wanted):x}",
    ]
    names = ["opencl", "ocml", "ockl", *(f"oclc_{setting}" for setting in settings)]
    return [folder / f"{name}.bc" for name in names]


def clang_command(gpu: str) -> list[str | Path]:
    command: list[str | Path] = [find_clang(), "-cl-std=CL1.2", "-target", "amdgcn-amd-amdhsa"]
    command += [f"-mcpu={gpu}", "-mcode-object-version=5", "-nogpulib", "-O3", BUILD_OPTION, "-w"]
    for library in find_libraries(gpu):
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    # AMD's driver defines the first, and clonx's runtime the second.
    return [*command, "-D__OPENCL_VERSION__=200", "-DCLONX_DIVIDES_EXACTLY"]


def count_serial_loads(body: str) -> int:
    branches = re.findall(r"(?s)s_cbranch_execz((?:(?!s_cbranch|\n\.LBB).)*)", body)
    waits = re.compile(r"(?s)global_load.*(vmcnt\(0\)|s_wait_loadcnt 0x0)")
    return sum(
        branch.count("global_load") == 1 and "_store" not in branch and bool(waits.search(branch))
        for branch in branches
    )


def compile_kernels(gpu: str, source: Path) -> dict[str, Usage]:
    code, _, metadata = call(*clang_command(gpu), "-S", "-o", "-", source).partition(
        "amdhsa.kernels:"
    )
    usages = {}
    for entry in metadata.split("\n  - .")[1:]:
        name = re.findall(r"\.symbol:\s+(\w+)\.kd", entry)[0]
        body = code.partition(f"\n{name}:")[2].partition(".Lfunc_end")[0]
        instructions = " ".join(sorted(set(re.findall(r"\n\t(v_\w+)", body))))
        keys = (".vgpr_spill_count", ".sgpr_spill_count", ".private_segment_fixed_size")
        spills = any(number(entry, key) for key in keys)
        registers = number(entry, ".vgpr_count")
        usages[name] = Usage(spills, registers, instructions, count_serial_loads(body))
    return usages


def chip(target: str, halves: str, of_bytes: str) -> Gpu:
    intended = {"MULTIPLY_F16|dot_f16": halves, "MULTIPLY_BYTES|dot_[iu]8": of_bytes}
    return Gpu((target, "gpu-amd"), find_clang(), compile_kernels, intended)


GPUS = {
    "gfx902": Gpu(("gpu-amd",), find_clang(), compile_kernels),
    "gfx906": chip("amd-dot", "v_dot2c?_f32_f16", "v_dot4"),
    "gfx90a": chip("amd-cdna", "v_mfma_f32_16x16x16f16", "v_mfma_i32_16x16x16i8"),
    "gfx942": chip("amd-cdna", "v_mfma_f32_16x16x16_f16", "v_mfma_i32_16x16x32_i8"),
    "gfx1032": chip("amd-dot", "v_dot2c?_f32_f16", "v_dot4"),
    "gfx1100": chip("amd-gfx11", "v_wmma_f32_16x16x16_f16", "v_wmma_i32_16x16x16_iu8"),
    "gfx1201": chip("amd-gfx12", "v_wmma_f32_16x16x16_f16", "v_wmma_i32_16x16x16_iu8"),
}
