"""Installs what has been built, as `ninja install` does, but under a prefix for the test."""

import os
import re
import subprocess

from harness import ROOT


def call(*command, env=None, **options):
    """Runs a program that must succeed, and returns its standard output."""
    result = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        timeout=1800,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def needed(binary):
    """The sonames of the libraries that it names."""
    return set(re.findall(r"\(NEEDED\).*\[(.+)\]", call("readelf", "-d", binary)))


def install(folder):
    """Returns the prefix, which is in `folder`."""
    prefix = folder / "prefix"
    call("scripts/install", prefix, "lib", cwd=ROOT, env={"DESTDIR": ""})
    return prefix
