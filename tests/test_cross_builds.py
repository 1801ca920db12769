"""The builds for AArch64 Linux, which runs under qemu, and for macOS, which only links."""

import re
import shutil
import sys
import zipfile

import numpy as np
import pytest
from drivers import save_case, save_relayed_case
from harness import BUILD, ROOT, clonx, make_model, port
from harness_install import call, needed
from onnx.helper import make_node

pytestmark = pytest.mark.slow

ARM = "aarch64-linux-gnu"
MAC = "aarch64-apple-darwin"
DIGITS = ROOT / "models" / "demo" / "digits.onnx"
SAMPLE = DIGITS.with_name("sample.png")
HEADERS = {
    "libclonx": "runtime/include/clonx.h",
    "libclonx-compiler": "compiler/include/clonx_compiler.h",
}


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def cross_build(host, *settings):
    options = f"--host={host}", "--install-deps", "--werror"
    call("./configure", *options, *settings, cwd=ROOT)
    call("ninja", "-f", f"build/{host}/build.ninja", cwd=ROOT)
    return BUILD / host


@pytest.fixture(scope="module")
def arm():
    require("apt-get", f"{ARM}-gcc", "qemu-aarch64")
    folder = cross_build(ARM)
    if not (folder / "emulated").exists():
        call("scripts/emulated-driver", folder / "emulated", cwd=ROOT)
    return folder


def emulate(arm, *arguments, program=None, **settings):
    return call(arm / "emulated" / "run", program or arm / "clonx", *arguments, env=settings)


def numbers(text):
    return [float(word) for word in re.findall(r"-?\d[\d.e+-]*", text)]


def test_arm_runs_the_demo(arm):
    demo = "run", DIGITS, SAMPLE, "--top", 3
    assert numbers(emulate(arm, *demo)) == pytest.approx(numbers(clonx(*demo).stdout), rel=1e-4)


def test_a_bundle_from_arm_is_as_good_as_ours(arm, tmp_path):
    """Its indices may add their terms in another order, as C leaves that of arguments open."""
    ours, theirs = tmp_path / "ours.clonx", tmp_path / "theirs.clonx"
    clonx("compile", DIGITS, "--precision", "fp16", "-o", ours)
    emulate(arm, "compile", DIGITS, "--precision", "fp16", "-o", theirs)
    for command, *options in ("inspect", "--json"), ("run", SAMPLE):
        assert clonx(command, theirs, *options).stdout == clonx(command, ours, *options).stdout


def test_arms_wheel_has_its_binaries(arm):
    call("ninja", "-f", arm / "build.ninja", "wheel", cwd=ROOT)
    with zipfile.ZipFile(max(BUILD.glob("dist/clonx-*-manylinux_*_aarch64.whl"))) as wheel:
        for name in "clonx", "libclonx.so", "libclonx-compiler.so":
            assert wheel.read(f"clonx/native/{name}")[18] == 183  # ELF's number for the machine
        assert b"libzip" in wheel.read("clonx/native/LICENSES")


def test_arms_libraries_serve_a_program(arm, tmp_path):
    includes = [f"-I{(ROOT / header).parent}" for header in HEADERS.values()]
    libraries = f"-L{arm}", f"-Wl,-rpath,{arm}", "-lclonx-compiler", "-lclonx"
    example = ROOT / "compiler" / "examples" / "read_digit.c"
    call(f"{ARM}-gcc", example, *includes, *libraries, "-o", tmp_path / "read_digit")
    call("ninja", "build/examples/read_digit", cwd=ROOT)
    expected = numbers(call(BUILD / "examples" / "read_digit", DIGITS))
    actual = numbers(emulate(arm, DIGITS, program=tmp_path / "read_digit"))
    assert actual and actual == pytest.approx(expected, abs=1e-2)
    for binary in arm / "clonx", *arm.glob("libclonx*.so"):
        assert all(re.match(r"lib[cm]\.|ld-", name) for name in needed(binary))


def test_arms_threads_relay_steps(arm, tmp_path):
    emulate(arm, "check", save_relayed_case(tmp_path), POCL_MAX_PTHREAD_COUNT=3)


def test_arm_multiplies_bytes(arm, tmp_path):
    """Debian's PoCL compiles for a generic core, so this takes plain arithmetic and not sdot."""
    random = np.random.default_rng(0)
    # With all eight bits, ONNX Runtime's sums saturate on CPUs that lack VNNI.
    weights = {"w": random.integers(-64, 64, (70, 37), np.int8), "zero": np.uint8(131)}
    nodes = [make_node("MatMulInteger", ["x", "w", "zero"], ["y"])]
    model = make_model(nodes, [port("x", np.uint8, [19, 70])], [port("y", np.int32)], weights)
    case = save_case(tmp_path, model, {"x": random.integers(0, 256, (19, 70), np.uint8)})
    emulate(arm, "check", case)


def test_the_libraries_link_for_macos():
    require("apt-get")
    zig = BUILD / "zig" / "ziglang" / "zig"
    if not zig.exists():
        call(sys.executable, "-m", "pip", "install", "--target", BUILD / "zig", "ziglang")
    folder = cross_build(MAC, f"CC={zig} cc -target aarch64-macos", f"AR={zig} ar")
    for library, header in HEADERS.items():
        contents = (folder / f"{library}.dylib").read_bytes()
        assert contents[:8] == bytes.fromhex("cffaedfe0c000001")  # Mach-O, for arm64
        declared = re.findall(r"^CLONX_API [^(]*(clonx_\w+)\(", (ROOT / header).read_text(), re.M)
        assert declared and all(f"_{name}\0".encode() in contents for name in declared)
