"""Fourier transforms against NumPy's, and their companions against ONNX Runtime."""

import numpy as np
import pytest
from cases import Cases
from harness import assert_close, run_model


def as_parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def as_complex(x):
    return x[..., 0].astype(np.float64) + 1j * x[..., 1]


# One product, three passes, a large factor, a prime, and a length known only when running.
@pytest.mark.parametrize("length", [12, 8192, 2 * 401, 1031, "n"])
def test_dft(length):
    c = Cases(20)
    real, pairs = c.input("b", length, 1), c.input(length, 3, 2)
    c.add("DFT", real, onesided=1)
    c.add("DFT", pairs, None, np.int64(0), inverse=1)
    inputs = c.inputs(b=2, n=45)
    expected = np.fft.rfft(inputs[real][..., 0]), np.fft.ifft(as_complex(inputs[pairs]), axis=0)
    assert_close(run_model(c.model(), inputs), list(map(as_parts, expected)), l2=2e-6)


def test_dft_pads_cuts_and_returns_to_real():
    c = Cases(17)
    x = c.input(2, "n", 2)
    for length in (4, 11):
        c.add("DFT", x, np.int64(length))
        c.add("DFT", x, np.int64(length), inverse=1, onesided=1)
    inputs = c.inputs(n=5)
    z = as_complex(inputs[x])
    expected = []
    for length in (4, 11):
        expected += [
            as_parts(np.fft.fft(z, length)),
            np.float32(np.fft.irfft(z, length)[..., None]),
        ]
    assert_close(run_model(c.model(), inputs), expected)


def test_spectrogram():
    c = Cases(17)
    x = c.input(2, "n", 1)
    c.add("STFT", x, np.int64(5), c.step("HannWindow", np.int64(16)))
    c.add("STFT", c.input(1, "n", 2), np.int64(3), None, np.int64(8), onesided=0)
    length = c.step("Gather", c.step("Shape", x), np.int64(1))
    c.add_each("HannWindow HammingWindow BlackmanWindow", length, periodic=0)
    c.add("MelWeightMatrix", *map(np.int64, (80, 400, 16000)), *map(np.float32, (0, 8000)))
    c.check({"n": 16}, {"n": 103})
