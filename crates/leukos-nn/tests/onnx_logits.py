"""Prints ONNX Runtime's logits for a file of [image][row][column][channel] floats."""

import json
import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
_, channels, rows, columns = session.get_inputs()[0].shape
images = np.fromfile(sys.argv[2], np.float32).reshape(-1, rows, columns, channels).transpose(0, 3, 1, 2)
print(json.dumps(session.run(["logits"], {"image": images})[0].tolist()))
