"""Images a second against PyTorch and ONNX Runtime. The two sides take turns, and medians are reported."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch

import peers
from programs import LEUKOS, build, harness, model_card

CLASSES = 5
# Without these, PyTorch spends half its time returning memory to the system.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184", "MALLOC_TOP_PAD_": "268435456"}
AVX2_ONLY = {
    "LEUKOS_SIMD": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
SECONDS = 1.5

Timer = Callable[[], float]


def rate(step: Callable[[], object], batch: int) -> float:
    step()
    start, images = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        step()
        images += batch
    return images / (time.perf_counter() - start)


def pytorch_training(architecture: str, batch: int, *, bf16: bool) -> Timer:
    """The bare step on one batch in memory: no decoding, augmentation or validation."""
    model = peers.network(architecture, CLASSES).to(memory_format=torch.channels_last)
    images = torch.randn(batch, *peers.input_shape(architecture)).contiguous(memory_format=torch.channels_last)
    labels, optimizer = torch.arange(batch) % CLASSES, torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=5e-4)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=bf16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return partial(rate, step, batch)


def onnx_inference(architecture: str, batch: int, scratch: Path) -> Timer:
    """PyTorch's own export, at a fixed batch size, with all of ONNX Runtime's optimisations."""
    images = torch.randn(batch, *peers.input_shape(architecture))
    with warnings.catch_warnings(action="ignore"):
        model = peers.network(architecture, CLASSES).eval()
        torch.onnx.export(model, (images,), scratch / "peer.onnx", input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(scratch / "peer.onnx", options)
    return partial(rate, partial(session.run, None, {"image": images.numpy()}), batch)


def leukos_step(architecture: str, batch: int, weights: Path, *options: str) -> Timer:
    return lambda: float(harness(architecture, CLASSES, weights, "time", batch, SECONDS, *options))


def whole_command(table: Path, epochs: int, scratch: Path) -> float:
    """Training pictures times epochs, over the command's whole time: reading and validation count against it."""
    model, start = scratch / "model.safetensors", time.perf_counter()
    subprocess.run([LEUKOS, "train", table, "--epochs", str(epochs), "--quiet", "-o", model], check=True)
    seconds = time.perf_counter() - start
    return int(model_card(model)["training"]["training_images"]) * epochs / seconds


def report(task: str, ours: Timer, others: dict[str, Timer], rounds: int) -> None:
    turns = []
    for _ in range(rounds):
        # A peer's threads spin for a moment after its last step.
        time.sleep(0.3)
        turns.append([timer() for timer in (ours, *others.values())])
    medians = [statistics.median(rates) for rates in zip(*turns, strict=True)]
    for column, peer in enumerate(others, 1):
        ratios = [turn[0] / turn[column] for turn in turns]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        print(f"| {task} | {peer} | {medians[0]:.0f} | {medians[column]:.0f} | {ratio} |", flush=True)


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--raabin", type=Path, help="time the whole train command on this folder, and nothing else")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--avx2", action="store_true", help="limit Leukos and PyTorch to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    wanted = TUNED_MALLOC | (AVX2_ONLY if arguments.avx2 else {})
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | wanted)
    for name in TUNED_MALLOC:
        del os.environ[name]
    build()

    def pytorch(architecture: str, batch: int) -> dict[str, Timer]:
        kinds = {"PyTorch f32": False} | ({} if arguments.avx2 or batch == 1 else {"PyTorch bf16": True})
        return {name: pytorch_training(architecture, batch, bf16=bf16) for name, bf16 in kinds.items()}

    print("| task | peer | Leukos | the peer | ratio (lowest–highest) |\n| --- | --- | --- | --- | --- |")
    if arguments.raabin:
        ours = whole_command(arguments.raabin, arguments.epochs, scratch)
        report("`leukos train`, the whole command", lambda: ours, pytorch("roc-cnn", 32), arguments.rounds)
        return
    for architecture in ["roc-cnn", "resnet18", "mobilenet-v2"]:
        weights = scratch / "weights"
        peers.save_weights(peers.network(architecture, CLASSES), weights)
        for batch in (32, 1):
            ours_training = leukos_step(architecture, batch, weights, "--training")
            report(
                f"`{architecture}` training, batch {batch}",
                ours_training,
                pytorch(architecture, batch),
                arguments.rounds,
            )
            peer = {"ONNX Runtime": onnx_inference(architecture, batch, scratch)}
            report(
                f"`{architecture}` inference, batch {batch}",
                leukos_step(architecture, batch, weights),
                peer,
                arguments.rounds,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
