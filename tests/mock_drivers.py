"""What other makers' drivers answer, from their source and from their users' reports.

tests/preloads/mock_driver.c gives these answers in PoCL's place.
"""

import struct
from dataclasses import dataclass, field

# Each query's number, and the format of a number in its answer.
QUERIES = {
    "platform": (0x0902, ""),
    "type": (0x1000, "Q"),
    "compute_units": (0x1002, "I"),
    "group_size": (0x1004, "N"),
    "local_bytes": (0x1023, "Q"),
    "name": (0x102B, ""),
    "vendor": (0x102C, ""),
    "driver": (0x102D, ""),
    "extensions": (0x1030, ""),
    "capability_major": (0x4000, "I"),
    "capability_minor": (0x4001, "I"),
    "has_timeout": (0x4005, "I"),
    "board": (0x4038, ""),
    "wavefront": (0x4043, "I"),
    "subgroups": (0x4108, "N"),
    "ip_version": (0x4250, "I"),
}
GPU = 4
DPAS = "cl_intel_subgroup_matrix_multiply_accumulate"


@dataclass
class Driver:
    answers: dict
    plain: str  # the plan for a model that has no work for a matrix unit
    units: list = field(default_factory=list)  # best first

    def but(self, *units, plain=None, **answers):
        return Driver({**self.answers, **answers}, plain or self.plain, list(units))

    def environment(self):
        return dict(encode(*item) for item in {"type": GPU, **self.answers}.items())


def encode(query, value):
    code, number = QUERIES[query]
    values = value if isinstance(value, list) else [value]
    data = struct.pack(number * len(values), *values) if number else f"{value}\0".encode()
    return f"ANSWER_{code:04X}", data.hex()


def driver(plain, platform, vendor, version, group_size, local_bytes, extensions=""):
    limits = {"group_size": group_size, "local_bytes": local_bytes, "extensions": extensions}
    return Driver({"platform": platform, "vendor": vendor, "driver": version, **limits}, plain)


def ip_version(architecture, release):
    return architecture << 22 | release << 14


AMD = "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc."
ROCM = driver("gpu-amd", *AMD, "3635.0 (HSA1.1,LC)", 256, 65536).but(wavefront=32)
ADRENALIN = ROCM.but(driver="3661.0 (PAL,LC)")
RUSTICL = driver("gpu-amd", "rusticl", "AMD", "25.0.7", 1024, 65536)
SUBGROUPS = "cl_intel_subgroups cl_intel_required_subgroup_size cl_intel_device_attribute_query"
INTEL = "Intel(R) OpenCL Graphics", "Intel(R) Corporation"
NEO = driver("gpu-intel", *INTEL, "25.13.33276", 1024, 65536, SUBGROUPS).but(subgroups=[8, 16, 32])
XMX = NEO.but(extensions=f"{SUBGROUPS} {DPAS} {DPAS}_tf32")
NVIDIA = driver(
    "gpu",
    "NVIDIA CUDA",
    "NVIDIA Corporation",
    "580.65",
    1024,
    49152,
    "cl_nv_device_attribute_query",
).but(has_timeout=0)
ARM = driver("gpu-small", "ARM Platform", "ARM", "3.0", 1024, 32768)
QUALCOMM = driver("gpu-small", "QUALCOMM Snapdragon(TM)", "QUALCOMM", "0800.40", 1024, 32768)

DRIVERS = {
    "rocm-rdna3": ROCM.but("amd-gfx11", "amd-dot", name="gfx1100", board="Radeon RX 7900 XTX"),
    "rocm-rdna4": ROCM.but("amd-gfx12", "amd-dot", name="gfx1201"),
    "rocm-cdna": ROCM.but("amd-cdna", "amd-dot", name="gfx90a:sramecc+:xnack-", wavefront=64),
    "rocm-rdna2": ROCM.but("amd-dot", name="gfx1032"),
    "rocm-rdna1": ROCM.but(name="gfx1010:xnack-"),
    "rocm-old-vega20": ROCM.but("amd-dot", name="gfx906+sram-ecc", wavefront=64),
    "rocm-renoir": ROCM.but(name="gfx90c:xnack-", wavefront=64),
    "rocm-wave64": ROCM.but(name="gfx1100", wavefront=64),
    "rocm-future": ROCM.but(name="gfx1250"),
    "adrenalin-apu": ADRENALIN.but("amd-gfx11", "amd-dot", name="gfx1150"),
    "adrenalin-hsail": ADRENALIN.but(name="gfx906", driver="2766.4 (PAL,HSAIL)", wavefront=64),
    "rusticl-rdna3": RUSTICL.but(name="AMD Radeon RX 7900 XTX (radeonsi, navi31, ACO)"),
    "clover-apu": RUSTICL.but(name="AMD Radeon Graphics (radeonsi, gfx1150)", platform="Clover"),
    "rusticl-arc": XMX.but(name="Mesa Intel(R) Arc(tm) A770 Graphics (DG2)", platform="rusticl"),
    "neo-iris-xe": NEO.but(name="Intel(R) Iris(R) Xe Graphics", ip_version=ip_version(12, 0)),
    "neo-meteor-lake": NEO.but(name="Intel(R) Arc(TM) Graphics", ip_version=ip_version(12, 71)),
    "neo-arc": XMX.but(
        "intel-dpas8", name="Intel(R) Arc(TM) A770 Graphics", ip_version=ip_version(12, 55)
    ),
    "neo-arc-2022": XMX.but("intel-dpas8", name="Intel(R) Graphics [0x56a0]", ip_version=0xC0701),
    "neo-battlemage": XMX.but(
        "intel-dpas16",
        name="Intel(R) Arc(TM) B580 Graphics",
        ip_version=ip_version(20, 1),
        subgroups=[16, 32],
    ),
    "neo-future": XMX.but(name="Intel(R) Graphics", ip_version=ip_version(35, 11), subgroups=[16]),
    "nvidia-turing": NVIDIA.but(
        "nvidia-sm75", name="GeForce RTX 2060", capability_major=7, capability_minor=5
    ),
    "nvidia-volta": NVIDIA.but(name="Tesla V100", capability_major=7, capability_minor=0),
    "nvidia-fermi": NVIDIA.but(
        plain="gpu-small", name="GeForce GTX 560", capability_major=2, capability_minor=1
    ),
    "mali": ARM.but(name="Mali-G610 r0p0", compute_units=4),
    "adreno": QUALCOMM.but(name="QUALCOMM Adreno(TM) 830"),
    "rusticl-adreno": RUSTICL.but(plain="gpu-small", name="FD630", vendor="Qualcomm"),
}

# Their best units have been run and timed, and so have no trial.
AMPERE_UNITS = "nvidia-sm80", "nvidia-sm75"
MEASURED_DRIVERS = {
    "nvidia-ampere": NVIDIA.but(
        *AMPERE_UNITS, name="GeForce RTX 3060", capability_major=8, capability_minor=6
    ),
    "nvidia-hopper": NVIDIA.but(
        "nvidia-sm90", *AMPERE_UNITS, name="NVIDIA H100", capability_major=9, capability_minor=0
    ),
}
