"""Compares every architecture's logits with timm's or PyTorch's, and its ONNX export with both.

ImageNet weights are used where they download, and otherwise random ones.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import peers
from programs import build, harness

CLASSES = 1000
TOLERANCE = 1e-3


def load(architecture: str, scratch: Path, images: torch.Tensor) -> tuple[torch.nn.Module, Path, str]:
    """The peer's network, the file of its weights, and what they are."""
    if name := peers.TIMM_NAMES.get(architecture):
        try:
            weights = Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
            return timm.create_model(name, checkpoint_path=weights), weights, "ImageNet"
        except (HfHubHTTPError, LocalEntryNotFoundError):
            pass
    model = peers.network(architecture, CLASSES)
    # timm starts each residual branch at zero, which would hide any mistake in it.
    for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        torch.nn.init.uniform_(norm.weight, 0.3, 0.8)
        torch.nn.init.uniform_(norm.bias, -0.3, 0.3)
        norm.momentum = 1.0
    model.train()(images)
    peers.save_weights(model, scratch / "weights")
    return model, scratch / "weights", "random"


@torch.no_grad()
def compare(architecture: str, scratch: Path) -> bool:
    images = torch.randn(4, *peers.input_shape(architecture), generator=torch.Generator().manual_seed(0))
    model, weights, kind = load(architecture, scratch, images)
    expected = model.eval()(images).numpy()
    images.permute(0, 2, 3, 1).numpy().tofile(scratch / "images")
    ours = np.loadtxt(harness(architecture, CLASSES, weights, "logits", scratch / "images").splitlines())
    harness(architecture, CLASSES, weights, "export", scratch / "model.onnx")
    onnx.checker.check_model(scratch / "model.onnx", full_check=True)
    exported = peers.onnx_logits(scratch / "model.onnx", images.numpy())
    differences = [float(np.abs(a - b).max()) for a, b in [(ours, expected), (exported, ours)]]
    print(f"| `{architecture}` | {kind} | {np.abs(expected).max():.1f} | {differences[0]:.0e} | {differences[1]:.0e} |")
    return max(differences) < TOLERANCE


if __name__ == "__main__":
    build()
    print("| network | weights | largest logit | Leukos against PyTorch | ONNX Runtime against Leukos |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        agreed = [compare(architecture, Path(folder)) for architecture in ["roc-cnn", "rgb-cnn", *peers.TIMM_NAMES]]
    raise SystemExit(not all(agreed))
