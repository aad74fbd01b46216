"""Records timm's tensors and logits, for crates/leukos-nn/tests/imagenet.rs to compare with.

Weights and pixels come from a formula that the test repeats, so nothing large is stored.
"""

import json
import math
from pathlib import Path

import numpy as np
import timm
import torch

OUTPUT = Path(__file__).parents[1] / "crates/leukos-nn/tests/timm.json"
NETWORKS = ["vgg16", "resnet18", "resnext50_32x4d", "mobilenetv2_100", "mnasnet_100"]
CLASSES = 7


def noise(shape: list[int], seed: int) -> torch.Tensor:
    """Evenly spread over -1 to 1."""
    bits = (np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(seed * 7919)) * np.uint32(2654435761)
    bits = (bits ^ (bits >> 15)) * np.uint32(2246822519)
    return torch.from_numpy((bits >> 16).astype(np.float32) / 32768 - 1).reshape(shape)


def tensor(name: str, shape: list[int], seed: int) -> torch.Tensor:
    if len(shape) > 1:
        return noise(shape, seed) * math.sqrt(5 / math.prod(shape[1:]))
    return noise(shape, seed) * 0.2 + float(name.endswith(("weight", "running_var")))


@torch.no_grad()
def record(network: str) -> dict[str, object]:
    model = timm.create_model(network, num_classes=CLASSES).eval()
    shapes = {name: list(values.shape) for name, values in sorted(model.state_dict().items()) if values.ndim}
    tensors = {name: tensor(name, shape, seed) for seed, (name, shape) in enumerate(shapes.items())}
    model.load_state_dict(tensors, strict=False)
    logits = model(2 * noise([1, 224, 224, 3], 9999).permute(0, 3, 1, 2))[0].tolist()
    return {"shapes": shapes, "parameters": sum(values.numel() for values in model.parameters()), "logits": logits}


if __name__ == "__main__":
    OUTPUT.write_text(json.dumps({name: record(name) for name in NETWORKS}, separators=(",", ":")) + "\n")
