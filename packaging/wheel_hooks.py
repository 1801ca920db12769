"""Gives the wheel its version and its binaries, which ./configure and ninja build.

If CLONX_CROSS_BUILD names the folder of a finished cross-build, the wheel is for that system.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# The user's system provides these, which manylinux lets a wheel count on. The wheel carries any
# other library that its binaries need.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|z)[.]|ld-")
BINARIES = "clonx", "libclonx.so", "libclonx-compiler.so"
PROVIDER = "libclonx-onnxruntime.so"
WINDOWS_TAGS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}


def output_of(root: Path, *command: str | Path) -> str:
    return subprocess.check_output(command, cwd=root, text=True)


def call(root: Path, *command: str) -> None:
    if subprocess.run(command, cwd=root).returncode != 0:
        raise SystemExit(f"clonx: '{' '.join(command)}' failed; the lines above say why")


def build(root: Path, target: str) -> None:
    # A checkout that is configured already keeps its options and its objects.
    config = root / "build/config.ninja"
    is_configured = config.exists() and shutil.which("ninja")
    if not is_configured:
        call(root, "./configure")
    if PROVIDER not in config.read_text():
        download = sys.executable, "packaging/onnxruntime_headers.py"
        if subprocess.run(download, cwd=root).returncode == 0:
            call(root, "ninja", "reconfigure")
        else:
            print("clonx: leaving out the provider for ONNX Runtime", file=sys.stderr)
    call(root, "ninja", target)


def private_libraries(root: Path, program: Path) -> dict[str, Path]:
    """By soname, with those that they need in turn."""
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", output_of(root, "readelf", "-d", program))
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", output_of(root, "ldd", program)))
    libraries: dict[str, Path] = {}
    for name in needed:
        if not SYSTEM_LIBRARY.match(name):
            path = Path(found[name]).resolve()
            libraries |= {name: path, **private_libraries(root, path)}
    return libraries


def platform_tag() -> str:
    """The binaries may need a C library as new as the one that they were linked with."""
    system = re.sub(r"[-.]", "_", sysconfig.get_platform())
    library, version = platform.libc_ver()
    if library != "glibc":
        return system
    return system.replace("linux", "_".join(["manylinux", *version.split(".")[:2]]), 1)


def own_contents(root: Path) -> tuple[dict[str, Path], str]:
    """The files by their names in the wheel, and their platform."""
    build(root, "wheel-contents")
    folder = root / "build/wheel"
    libraries: dict[str, Path] = {}
    binaries = [*BINARIES, PROVIDER] if (folder / PROVIDER).exists() else BINARIES
    for name in binaries:
        libraries |= private_libraries(root, folder / name)
    licences = output_of(root, "scripts/third-party-licences", *libraries.values())
    (folder / "LICENSES").write_text(licences)
    files = {name: folder / name for name in (*binaries, "LICENSES")}
    return files | {"version": root / "build/version", **libraries}, platform_tag()


def cross_contents(folder: Path) -> tuple[dict[str, Path], str]:
    """All but the C library is linked in, and that is as new as this system's."""
    files = {path.name: path for path in (*folder.glob("wheel/*"), folder / "version")}
    machine = folder.name.partition("-")[0]
    if folder.name.endswith("-mingw32"):
        return files, WINDOWS_TAGS[machine]
    return files, platform_tag().removesuffix(platform.machine()) + machine


class VersionHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = output_of(Path(self.root), "scripts/version").strip()


class BinariesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if version == "editable":
            build(root, "all")
            return
        cross_build = os.environ.get("CLONX_CROSS_BUILD")
        files, tag = cross_contents(root / cross_build) if cross_build else own_contents(root)
        for name, path in files.items():
            build_data["force_include"][str(path)] = f"clonx/native/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{tag}"
