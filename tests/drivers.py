"""The OpenCL drivers that Debian packages besides PoCL, and how a test selects one."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, make_model, port, run_onnxruntime, save_tensor
from onnx.helper import make_node

VENDORS = Path("/etc/OpenCL/vendors")
MESA = {"MESA_SHADER_CACHE_DIR": str(BUILD / "cache"), "CLONX_DEVICE": "llvmpipe"}
SETTINGS = {
    "clover": {"OCL_ICD_VENDORS": str(VENDORS / "mesa.icd"), "LP_CL": "1", **MESA},
    "rusticl": {
        "OCL_ICD_VENDORS": str(VENDORS / "rusticl.icd"),
        "RUSTICL_ENABLE": "llvmpipe",
        **MESA,
    },
    "oclgrind": {
        "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
        "CLONX_DEVICE": "oclgrind",
    },
}


def environment_for(driver):
    """Skips the test if the driver is not installed."""
    if not Path(SETTINGS[driver]["OCL_ICD_VENDORS"]).exists():
        pytest.skip(f"needs {'oclgrind' if driver == 'oclgrind' else 'mesa-opencl-icd'}")
    return {**SETTINGS[driver], "OCL_ICD_FILENAMES": ""}


def use_driver(driver, monkeypatch):
    """For all the commands that the test runs."""
    for name, value in environment_for(driver).items():
        monkeypatch.setenv(name, value)


def intel_runtime(folder, **settings):
    """Intel's CPU runtime under tests/preloads/intel_gpu.c, with a cache in `folder`.

    CLONX_INTEL_RUNTIME names the prefix that holds conda-forge's package intel-opencl-rt.
    """
    if "CLONX_INTEL_RUNTIME" not in os.environ:
        pytest.skip("needs Intel's CPU runtime; see docs/contributing.md")
    prefix = Path(os.environ["CLONX_INTEL_RUNTIME"])
    environment = preload("intel_gpu", folder)
    environment["LD_PRELOAD"] += f" {prefix}/lib/libstdc++.so.6"
    environment["OCL_ICD_VENDORS"] = str(prefix / "etc/OpenCL/vendors/intel-ocl-cpu.icd")
    environment |= {"OCL_ICD_FILENAMES": "", "CLONX_DEVICE": "0", "CLONX_CACHE_DIR": str(folder)}
    return environment | {name: str(value) for name, value in settings.items()}


def preload(name, folder):
    """Builds a file of tests/preloads, and returns the environment that loads it."""
    library = folder / f"{name}.so"
    source = ROOT / "tests" / "preloads" / f"{name}.c"
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}", source, "-o", library]
    subprocess.run([*command, "-Wl,--no-as-needed", "-lOpenCL", "-ldl"], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def save_case(folder, model, inputs):
    """In the layout that `clonx check` reads, with ONNX Runtime's outputs."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for i, (name, array) in enumerate(inputs.items()):
        save_tensor(data / f"input_{i}.pb", array, name)
    for i, array in enumerate(run_onnxruntime(model, inputs)):
        save_tensor(data / f"output_{i}.pb", array)
    return folder


def save_relayed_case(folder):
    """More layers and weights than one relay holds."""
    random = np.random.default_rng(0)
    weights = {f"w{i}": np.linalg.qr(random.normal(size=(32, 32)))[0] for i in range(150)}
    weights = {name: weight.astype(np.float32) for name, weight in weights.items()}
    nodes = []
    for i in range(150):
        nodes.append(make_node("MatMul", [f"x{i}", f"w{i}"], [f"y{i}"]))
        nodes.append(make_node("Gather", [f"y{i}", "order"], [f"x{i + 1}"]))
    weights["order"] = random.permutation(500)
    model = make_model(nodes, [port("x0", shape=[500, 32])], [port("x150")], weights)
    return save_case(folder, model, {"x0": random.normal(size=(500, 32)).astype(np.float32)})
