"""Quantises an ONNX file in place, with ONNX Runtime's tools."""

from pathlib import Path

import onnx


def to_int8(path: Path) -> None:
    """DynamicQuantizeLinear and MatMulInteger, with a scale for each column of the weights."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # With all eight bits, ONNX Runtime's own sums saturate on x86 CPUs that lack VNNI.
    quantize_dynamic(path, path, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)


def to_int4(path: Path) -> None:
    """MatMulNBits, with a scale and a zero point for each 32 weights. Activations stay fp32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=False)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


QUANTISERS = {"int8": to_int8, "int4": to_int4}
