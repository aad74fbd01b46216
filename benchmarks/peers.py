"""The networks in PyTorch and ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from safetensors.torch import save_file

TIMM_NAMES = {
    "vgg16": "vgg16.tv_in1k",
    "resnext50": "resnext50_32x4d.tv_in1k",
    "mobilenet-v2": "mobilenetv2_100.ra_in1k",
    "mnasnet": "mnasnet_100.rmsp_in1k",
    "resnet18": "resnet18.a1_in1k",
}


class Convolution(torch.nn.Conv2d):
    """One layer of the paper's network, with the tensor names that Leukos gives it."""

    def __init__(self, inputs: int, outputs: int, *, normalised: bool, pooled: bool) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=not normalised)
        self.norm = torch.nn.BatchNorm2d(outputs) if normalised else torch.nn.Identity()
        self.pool = torch.nn.MaxPool2d(2) if pooled else torch.nn.Identity()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pooled: torch.Tensor = self.pool(torch.relu_(self.norm(super().forward(images))))
        return pooled


def papers_network(channels: int, classes: int) -> torch.nn.Module:
    network, widths = torch.nn.Sequential(), [channels, 32, 32, 64, 64, 128, 128, 256]
    for number in range(1, 8):
        layer = Convolution(widths[number - 1], widths[number], normalised=number % 2 == 0, pooled=number not in (3, 5))
        network.add_module(f"conv{number}", layer)
    network.add_module("flatten", torch.nn.Flatten())
    for name, inputs, outputs in [("dense1", 9216, 176), ("dense2", 176, 64)]:
        network.add_module(name, torch.nn.Linear(inputs, outputs))
        network.add_module(f"{name}_relu", torch.nn.ReLU(inplace=True))
    network.add_module("head", torch.nn.Linear(64, classes))
    return network


def network(architecture: str, classes: int) -> torch.nn.Module:
    """With random weights."""
    torch.manual_seed(0)
    if architecture in TIMM_NAMES:
        made: torch.nn.Module = timm.create_model(TIMM_NAMES[architecture], num_classes=classes)
        return made
    return papers_network(input_shape(architecture)[0], classes)


def input_shape(architecture: str) -> tuple[int, int, int]:
    return {"roc-cnn": (5, 200, 200), "rgb-cnn": (3, 200, 200)}.get(architecture, (3, 224, 224))


def save_weights(model: torch.nn.Module, path: Path) -> None:
    save_file({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, path)


def onnx_logits(model: Path, images: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(model)
    return np.asarray(session.run(None, {session.get_inputs()[0].name: images})[0])
