"""Passes many folders in ONNX's test layout through a few long-lived processes."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import caches  # noqa: F401

BUILD = Path(__file__).resolve().parent.parent / "build"
COMMAND = Path(os.environ.get("CLONX_COMMAND", BUILD / "clonx"))
SECONDS_PER_PROCESS = 1800


@dataclass(frozen=True)
class Verdict:
    status: str  # ok, bound, FAIL, or CRASH if the process ended before it gave one
    message: str = ""

    @property
    def passed(self):
        return self.status in ("ok", "bound")


def run_once(command, folders):
    """Verdicts on the first few folders: all of them, unless the process dies."""
    try:
        done = subprocess.run(
            [*command, *folders], capture_output=True, timeout=SECONDS_PER_PROCESS, check=False
        )
        output, ending = done.stdout, f"status {done.returncode}: {done.stderr[-500:]!r}"
    except subprocess.TimeoutExpired as error:
        output, ending = error.stdout or b"", f"no end after {SECONDS_PER_PROCESS} s"
    lines = re.findall(r"^(ok|bound|FAIL) +(.*)$", output.decode(errors="replace"), re.MULTILINE)
    verdicts = [
        Verdict(status, rest.removeprefix(str(folder)).removeprefix(": "))
        for (status, rest), folder in zip(lines, folders, strict=False)
    ]
    return verdicts + [Verdict("CRASH", ending)] * (len(verdicts) < len(folders))


def check_folders(command, folders, jobs=1):
    """`command` takes folders and answers as `clonx check` does. Returns a Verdict by folder."""

    def check_share(share):
        verdicts = []
        while len(verdicts) < len(share):
            verdicts += run_once(command, share[len(verdicts) :])
        return zip(share, verdicts, strict=True)

    with ThreadPoolExecutor(jobs) as threads:
        shares = threads.map(check_share, [folders[job::jobs] for job in range(jobs)])
        found = dict(pair for share in shares for pair in share)
    return {folder: found[folder] for folder in folders}
