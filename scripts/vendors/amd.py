"""AMD's GPUs, through clang. On Debian it needs the packages clang-19 and rocm-device-libs."""

import re
import shutil
from pathlib import Path

from vendors import BUILD_OPTION, Gpu, ToolError, Usage, call, number

LIBRARY_FOLDERS = ("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode", "/opt/rocm/amdgcn/bitcode")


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


def compile_kernels(gpu: str, source: Path) -> dict[str, Usage]:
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


GPUS = {
    name: Gpu(("gpu-amd",), find_clang(), compile_kernels)
    for name in ("gfx902", "gfx1032", "gfx1100")
}
