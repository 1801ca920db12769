"""NVIDIA's GPUs, through clang and CUDA's ptxas. On Debian it also needs the package libclc-15.

NVIDIA's driver has its own compiler ahead of ptxas, so its code may differ a little.
"""

import re
from pathlib import Path

from vendors import Gpu, Usage, call
from vendors.amd import find_clang

LIBRARY = "/usr/lib/clc/nvptx64--nvidiacl.bc"

# libclc does in many instructions what the driver does in one.
PRELUDE = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define asm __asm__
#define fma __builtin_elementwise_fma
#define native_exp2 fast_exp2
#define OVERLOAD static __attribute__((overloadable))
OVERLOAD float fast_exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
#define vload_half(i, p) __builtin_load_halff((p) + (i))
#define vstore_half_rte(x, i, p) __builtin_store_halff(x, (p) + (i))
""" + "".join(
    f"typedef half half{n} __attribute__((ext_vector_type({n})));\n"
    f"OVERLOAD float{n} fast_exp2(float{n} x)\n"
    f"{{ return (float{n})(fast_exp2(x.lo), fast_exp2(x.hi)); }}\n"
    f"#define vload_half{n}(i, p) __builtin_convertvector(((const half{n} *)(p))[i], float{n})\n"
    f"#define vstore_half{n}_rte(x, i, p) "
    f"(((half{n} *)(p))[i] = __builtin_convertvector(x, half{n}))\n"
    for n in (2, 4, 8, 16)
)


def compile_kernels(gpu: str, source: Path) -> dict[str, Usage]:
    """Leaves the PTX and the machine code beside the source."""
    prelude, ptx = source.with_suffix(".h"), source.with_suffix(".ptx")
    prelude.write_text(PRELUDE)
    command = [find_clang(), "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", "-O3", "-w"]
    command += [f"-march={gpu}", "-Xclang", "-target-feature", "-Xclang", "+ptx80"]
    command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", LIBRARY, "-fcuda-short-ptr"]
    command += [f"-DCLONX_NVIDIA={gpu.removeprefix('sm_')}", "-DCLONX_DIVIDES_EXACTLY"]
    call(*command, "-D__OPENCL_VERSION__=300", "-include", prelude, "-S", "-o", ptx, source)
    # The driver's PTX has the same header as CUDA's.
    code = ptx.read_text().replace(", texmode_independent", "")
    ptx.write_text(code)
    binary = source.with_suffix(".cubin")
    report = call("sh", "-c", '"$@" 2>&1', "-", "ptxas", "-v", f"-arch={gpu}", "-o", binary, ptx)
    usages = {}
    for entry in report.split("Compiling entry function '")[1:]:
        name = entry.partition("'")[0]
        body = code.partition(f".entry {name}(")[2].partition(".entry ")[0]
        instructions = " ".join(sorted(set(re.findall(r"mma\.sync\S+", body))))
        registers = int(re.findall(r"Used (\d+) registers", entry)[0])
        usages[name] = Usage(" 0 bytes stack frame" not in entry, registers, instructions)
    return usages


TURING = {"TURING_F16": r"m16n8k8\S+f16", "TURING_BYTES": "m8n8k16"}
AMPERE = {"PLAIN_F16": r"m16n8k16\S+f16", "PLAIN_BYTES": "m16n8k32"}
GPUS = {
    "sm_75": Gpu(("nvidia-sm75", "gpu"), "ptxas", compile_kernels, TURING),
    "sm_90": Gpu(("nvidia-plain", "gpu"), "ptxas", compile_kernels, AMPERE),
}
