"""The makers' offline compilers, for check_spills.py. Each maker's module lists its `GPUS`."""

import re
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

BUILD_OPTION = "-cl-fp32-correctly-rounded-divide-sqrt"  # as the runtime builds


class ToolError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    spills: bool  # or keeps an array in scratch memory, which is as slow
    registers: int  # of a work-item; on Intel, what the SIMD width leaves it
    instructions: str = ""  # the distinct names in its assembly, with spaces between
    serial_loads: int = 0  # that have a branch to themselves, which waits for them


@dataclass(frozen=True)
class Gpu:
    targets: tuple[str, ...]  # it takes the first for which a model has a plan
    compiler: str  # the program
    compile: Callable[[str, Path], dict[str, Usage]]  # (GPU's name, source) to each kernel's
    # A kernel whose body matches a key must have an instruction that matches its value.
    intended: Mapping[str, str] = field(default_factory=dict)


def call(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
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
