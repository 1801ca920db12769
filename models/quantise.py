"""Quantises an ONNX file, with ONNX Runtime's tools."""

from pathlib import Path
from types import SimpleNamespace

import onnx
from compare import Inputs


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


def write_qdq(source: Path, path: Path, sample: Inputs) -> None:
    """Static int8, with a scale for each channel of the weights and symmetric activations, whose
    ranges are those that the sample gives."""
    from onnxruntime.quantization import quantize_static

    samples = iter([sample])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    options = {"ActivationSymmetric": True}
    quantize_static(source, path, reader, per_channel=True, extra_options=options)


QUANTISERS = {"int8": to_int8, "int4": to_int4}  # in place
