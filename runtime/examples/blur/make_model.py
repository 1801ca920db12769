"""Writes a Gaussian blur as an ONNX graph, for RGB pictures of any size.

    python make_model.py blur.onnx
    clonx compile blur.onnx
    clonx run blur.clonx photo.png -o blurred --format png

Blur.java and blur.jl run the same bundle.
"""

import sys

import numpy as np
import onnx

SIGMA = 2.0
RADIUS = 6

GRAPH = """
<ir_version: 8, opset_import: ["": 18]>
blur (uint8[height, width, 3] picture) => (uint8[height, width, 3] blurred) {
    levels = Cast<to = 1>(picture)
    padded = Pad<mode = "edge">(levels, margins)
    planes = Transpose<perm = [2, 0, 1]>(padded)
    batch = Unsqueeze(planes, channel_axis)
    across = Conv(batch, row)
    down = Conv(across, column)
    smooth_planes = Squeeze(down, channel_axis)
    smooth = Transpose<perm = [1, 2, 0]>(smooth_planes)
    rounded = Round(smooth)
    blurred = Cast<to = 2>(rounded)
}
"""

taps = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1) / SIGMA) ** 2)
taps = (taps / taps.sum()).astype(np.float32)
constants = {
    "margins": np.array([RADIUS, RADIUS, 0] * 2, np.int64),
    "channel_axis": np.array([1], np.int64),
    "row": taps.reshape(1, 1, 1, -1),
    "column": taps.reshape(1, 1, -1, 1),
}
model = onnx.parser.parse_model(GRAPH)
model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
onnx.save(model, sys.argv[1])
