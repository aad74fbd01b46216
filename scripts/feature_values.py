"""Records the six features as OpenCV and scikit-image give them, for the command's tests.

Usage: feature_values.py DATA, with the folder of real data that docs/development.md describes.
"""

import json
import sys
from pathlib import Path

import cv2
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import tifffile
from skimage.feature import graycomatrix, graycoprops

OUTPUT = Path(__file__).parents[1] / "crates/leukos-cli/tests/command/features.json"


def energy(phase: np.ndarray, inside: np.ndarray) -> float:
    levels = np.where(inside, np.clip(np.floor(phase / np.float32(0.1)), 0, 63), 64).astype(np.uint8)
    counts = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, levels=65, symmetric=True)
    return float(graycoprops(counts[:64, :64].sum(axis=3, keepdims=True), "energy")[0, 0])


def measure(phase: np.ndarray, pixel_um: float, wavelength_nm: float) -> list[list[float]]:
    """The centroid and the six features of each object."""
    objects = []
    above = (phase > np.float32(0.8)).astype(np.uint8)
    for contour in cv2.findContours(above, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        area, perimeter = cv2.contourArea(contour), cv2.arcLength(contour, closed=True)
        if area * pixel_um * pixel_um <= 30 * 0.345 * 0.345:
            continue
        left, top, width, height = cv2.boundingRect(contour)
        filled = np.zeros((height, width), np.uint8)
        cv2.drawContours(filled, [contour], -1, (1,), cv2.FILLED, offset=(-left, -top))
        inside, box = filled > 0, phase[top : top + height, left : left + width]
        heights = box[inside].astype(float) * wavelength_nm / 1000 / (2 * np.pi)
        rows, columns = np.nonzero(inside)
        shape = [area * pixel_um**2, 4 * np.pi * area / perimeter**2, pixel_um * np.sqrt(4 * area / np.pi)]
        centroid = [left + columns.mean(), top + rows.mean()]
        objects.append([*centroid, *shape, heights.max(), heights.var(), energy(box, inside)])
    return objects


def tangle() -> np.ndarray:
    """Noise that gives holes, islands, spurs and diagonal contacts. The test makes the same."""
    index = np.arange(3 * 61 * 83, dtype=np.uint64)
    noise = (index * index * 2654435761 % 1000003 % 1000).reshape(3, 61, 83)
    return np.asarray(noise.astype(np.float32) / np.float32(750))


def main(data: Path) -> None:
    cases: dict[str, tuple[list[np.ndarray], float, float]] = {"tangle": (list(tangle()), 0.6, 530)}
    with h5py.File(data / (name := "phase/red-cells-in-flow/blood_rbc_qpi_data.rtdc")) as file:
        distinct = np.unique(file["events/frame"], return_index=True)[1]
        cases[name] = (list(file["events/qpi_pha"][distinct]), 0.3012833129728856, 520)
    with h5py.File(data / (name := "phase/hl60/series.h5")) as file:
        cases[name] = ([file[f"qpi_{index}/phase/raw"][()] for index in range(len(file))], 0.139, 647)
    name = "phase/adherent/qpi15.tif"
    cases[name] = ([tifffile.imread(data / name)], 0.627285, 650)
    recorded = {
        name: [
            [number, *(float(f"{value:.6g}") for value in row)]
            for number, frame in enumerate(frames)
            for row in measure(frame, pixel_um, wavelength_nm)
        ]
        for name, (frames, pixel_um, wavelength_nm) in cases.items()
    }
    OUTPUT.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
