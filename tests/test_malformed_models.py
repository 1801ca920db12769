"""What the fuzzer found. The sanitized command must compile each model, or refuse it by name."""

import subprocess

import onnx
import pytest
from harness import BUILD, save_model

# The opset, the graph, and part of the refusal if there should be one.
FINDINGS = {
    "a condition on no helpers": (20, "(float[b,12,1] x) => (y) { y = DFT<onesided=1>(x) }", None),
}


@pytest.mark.parametrize("finding", FINDINGS)
def test_finding(finding, tmp_path):
    opset, graph, refusal = FINDINGS[finding]
    imports = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 5'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")
    command = [BUILD / "clonx_san", "compile", save_model(model, tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == (1 if refusal else 0), done.stderr
    assert not refusal or refusal in done.stderr
    assert "runtime error" not in done.stderr and "please report" not in done.stderr
