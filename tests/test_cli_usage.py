"""Help, wrong usage, and choosing a device."""

import json
import re

import pytest
from cli_models import X, dense, save
from harness import ROOT, clonx, compile_model

COMMANDS = ["compile", "run", "bench", "check", "inspect", "devices"]


def test_version():
    assert re.fullmatch(r"clonx \d+\.\d+\.\d+\n", clonx("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_manual_cover_every_option(command):
    assert command in clonx("--help").stdout
    text = clonx(command, "--help").stdout
    assert text.startswith(f"usage: clonx {command}")
    manual = (ROOT / "docs" / "command.md").read_text()
    assert [name for name in re.findall(r"^  (-[-\w]+)", text, re.M) if name not in manual] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give a command"),
        ("translate", "unknown command 'translate'"),
        ("compile", "compile needs MODEL.onnx"),
        ("compile a.onnx b.onnx", "unexpected argument 'b.onnx'"),
        ("compile a.onnx --top 3", "unknown option '--top'"),
        ("compile a.onnx -o", "-o needs a value"),
        ("compile a.onnx --shape 1x3", "an input's name"),
        ("compile a.onnx --shape x=1x", "1x3x224x224"),
        ("compile a.onnx --shape x=1x-3", "1x3x224x224"),
        ("compile a.onnx --shape x=[1,3", "1x3x224x224"),
        ("compile a.onnx --shape x=1.5", "1x3x224x224"),
        ("compile a.onnx --shape x=99999999999999999999", "1x3x224x224"),
        ("compile a.onnx --shape x=1 --shape x=2", "already has a shape"),
        ("compile a.onnx --dim n=1:8", "MIN:TYPICAL:MAX"),
        ("compile a.onnx --dim n=8:4:2", "rising order"),
        ("compile a.onnx --bind axes.npy", "name and a file"),
        ("run a.clonx --format csv", "npy, pb and png"),
        ("run a.clonx --format pb", "needs -o"),
        ("run a.clonx --top 0", "1 or more"),
        ("bench a.clonx --runs 1e3", "whole number"),
        ("bench a.clonx --json=yes", "takes no value"),
        ("check a --rtol nan", "expected a number"),
        ("devices all", "unexpected argument"),
    ],
)
def test_wrong_usage(words, cause):
    result = clonx(*words.split(), status=2)
    assert cause in result.stderr
    assert "--help" in result.stderr
    assert result.stdout == ""


def test_devices():
    devices = json.loads(clonx("devices", "--json").stdout)
    assert sum(device["default"] for device in devices) == 1
    text = clonx("devices").stdout
    for device in devices:
        assert f"{device['index']}  {device['name']}" in text


def test_device_option_overrides_the_environment(tmp_path):
    bundle = compile_model(dense(), tmp_path)
    run = ("run", bundle, save(tmp_path / "x.npy", X))
    absent = {"CLONX_DEVICE": "abacus"}
    assert "abacus" in clonx(*run, env=absent, status=1).stderr
    assert "y: float32" in clonx(*run, "--device", 0, env=absent).stdout
