"""libclonx-compiler is a good guest in an application. unit/compiler_api_test.c tests its calls."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
from harness import BUILD, clonx, sanitizer_settings

MODEL = """<ir_version: 8, opset_import: ["": 18]> g (float[2,2] x) => (float[2,2] y) {
    product = MatMul(x, w)
    y = LeakyRelu<alpha=0.5>(product)
}"""
TUNING = {
    "format": "clonx-tuning",
    "version": 1.0,
    "devices": [{"name": "any", "target": "portable", "kernels": {"0": {"tuned_us": 0.5}}}],
}
COMMA_LOCALE = """LC_NUMERIC
decimal_point ","
thousands_sep "."
grouping 3
END LC_NUMERIC
"""


def own_symbols():
    """Each name's section, in all but the code that protobuf-c generates."""
    listing = subprocess.check_output(["nm", "-Afsysv", BUILD / "obj/compiler.a"], text=True)
    rows = [line.split("|") for line in listing.splitlines() if ".pb-c.o:" not in line]
    return [(row[0].rpartition(":")[2].strip(), row[-1]) for row in rows if len(row) > 3]


def test_it_has_no_writable_data():
    symbols = own_symbols()
    assert ("clonx_compile", ".text.clonx_compile") in symbols
    fixed = (".text", ".rodata", ".data.rel.ro", "*UND*")
    assert [name for name, section in symbols if not section.startswith(fixed)] == []


def test_it_never_prints_or_exits_or_changes_the_process():
    used = {name for name, section in own_symbols() if section == "*UND*"}
    assert "calloc" in used
    forbidden = (
        "std(out|err)|(__)?v?f?printf(_chk)?|f?puts|perror|_?exit|abort|__assert_fail|raise|"
        "signal|sigaction|setlocale|umask|chdir|(get|set)env|s?rand|strtok|lgamma"
    )
    assert [name for name in used if re.fullmatch(forbidden, name)] == []


def test_only_the_command_names_flags():
    flags = "|".join(re.findall(r"--[a-z0-9-]+", clonx("compile", "--help").stdout))
    for library in "libclonx-compiler.so", "libclonx.so":
        assert re.findall(flags.encode(), (BUILD / library).read_bytes()) == []


def test_failures_leave_nothing_behind_and_the_locale_changes_nothing(tmp_path):
    """faults/compiler_sweep.c does the failing, here in a locale that writes 0,5."""
    (tmp_path / "comma.def").write_text(COMMA_LOCALE)
    # It warns of the categories that the definition leaves out.
    subprocess.run(["localedef", "-c", "-i", "comma.def", "./comma"], cwd=tmp_path, check=False)
    model, tuning = tmp_path / "model.onnx", tmp_path / "tuning.json"
    tuning.write_text(json.dumps(TUNING))
    proto = onnx.parser.parse_model(MODEL)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(2, dtype="f"), "w"))
    onnx.save(proto, model, save_as_external_data=True, size_threshold=0)
    environment = {**os.environ, **sanitizer_settings(), "LOCPATH": str(tmp_path)}
    done = subprocess.run(
        [BUILD / "tools/compiler_sweep", model, tuning, tmp_path],
        env=environment | {"LC_ALL": "", "LANG": "C", "LC_NUMERIC": "comma"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    counts = re.findall(r"failed each of (\d+)", done.stdout)
    assert len(counts) == 6 and min(map(int, counts)) > 3
    assert "a half is 0,5" in done.stdout

    plain = tmp_path / "plain.clonx"
    clonx("compile", model, "--target=portable", "--tuning", tuning, "-o", plain)
    assert (tmp_path / "model.clonx").read_bytes() == plain.read_bytes()
