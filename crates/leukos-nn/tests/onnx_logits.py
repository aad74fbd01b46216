"""Prints ONNX Runtime's logits for a file of [image][row][column][channel] floats, in the same order."""

import json
import sys

import numpy as np
import onnxruntime

model, path, *shape = sys.argv[1:]
images = np.fromfile(path, np.float32).reshape(-1, *map(int, shape)).transpose(0, 3, 1, 2)
logits = onnxruntime.InferenceSession(model).run(["logits"], {"image": images})[0]
print(json.dumps(np.moveaxis(logits, 1, -1).reshape(len(images), -1).tolist()))
