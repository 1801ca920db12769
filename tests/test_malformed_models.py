"""What the fuzzer found. The sanitized command must compile each model, or refuse it by name."""

import subprocess

import onnx
import pytest
from harness import BUILD, save_model

# The opset, the graph, and part of the refusal if there should be one.
FINDINGS = {
    "a condition on no helpers": (20, "(float[b,12,1] x) => (y) { y = DFT<onesided=1>(x) }", None),
    "long loops over no rows": (
        13,
        "(float[0,n] x) => (y) { y = ReduceMax<axes=[1]>(x) }",
        None,
    ),
    "vast at the typical sizes": (
        19,
        "(float[4294967296,2,h,w] x) => (y) { y = AveragePool<kernel_shape=[3,5]>(x) }",
        None,
    ),
    "many dynamic dimensions": (
        13,
        "(float[a,b,c,d,e,f,g,h,i,j,k,l] x) => (y) { y = Softmax(x) }",
        None,
    ),
    "vast at any size": (
        13,
        "(float[2097152,2097152] x) => (y) { y = MatMul(x, x) }",
        "takes over 2^50 steps",
    ),
    "very many sizes from data": (
        19,
        "(float[1,1,2,4] x, float[65536] scales) => (y) { y = Resize(x, , scales) }",
        "over 1024 sizes from data",
    ),
    "one name for sizes that must differ": (
        23,
        """(float[n,n,4,8] q, float[3,4,6,8] k, float[3,4,6,8] v) => (y)
        { y = Attention(q, k, v) }""",
        None,
    ),
    "folding many empty rows": (
        23,
        """(float[4,4,2147483647,4,0] x, float[0] w) => (y)
        { y = RMSNormalization<axis=3>(x, w) }""",
        None,
    ),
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
