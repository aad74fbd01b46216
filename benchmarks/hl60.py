"""Simulated flow captures made of a real cell: the HL60 field, rescaled and defocused by propagation.

They share nothing with `leukos simulate`, and the cell's edge is far softer than that generator's.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import h5py
import numpy as np
from skimage.restoration import unwrap_phase

from laboratories import write

PIXEL_UM, WAVELENGTH_UM, MEDIUM, SIDE, PER_FRAME = 0.345, 0.53, 1.335, 112, 12
# Four populations: size relative to the real cell, and share.
SIZES, SHARES = [0.56, 0.7, 0.75, 0.82], [0.174, 0.602, 0.094, 0.13]


class Generator:
    def __init__(self, series: Path, seed: int, noise_rad: float = 0.03, aperture: float = 0.55) -> None:
        with h5py.File(series) as file:
            self.fields = [(cell["phase/raw"][()], cell["amplitude/raw"][()]) for cell in file.values()]
        self.random, self.noise_rad = np.random.default_rng(seed), noise_rad
        radial = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE, PIXEL_UM)] * 2))
        self.pupil = np.exp(-((radial * WAVELENGTH_UM / (0.9 * aperture)) ** 8))
        self.rate = 2 * np.pi * (np.sqrt((MEDIUM / WAVELENGTH_UM) ** 2 - radial**2) - MEDIUM / WAVELENGTH_UM)

    def wave(self, offset_um: tuple[float, float] = (0, 0)) -> np.ndarray:
        phase, amplitude = self.fields[self.random.integers(len(self.fields))]
        size = self.random.choice(SIZES, p=SHARES) * self.random.normal(1, 0.05)
        middle = (len(phase) - 1) / 2
        taper = np.clip((middle - np.hypot(*(np.indices(phase.shape) - middle))) / 8, 0, 1)
        place = cv2.getRotationMatrix2D((middle, middle), self.random.uniform(0, 360), size * 0.139 / PIXEL_UM)
        place[:, 2] += SIDE / 2 - middle + np.array(offset_um) / PIXEL_UM + self.random.uniform(-0.5, 0.5, 2)
        delay, dimming = (
            cv2.warpAffine(cv2.GaussianBlur((taper * part).astype("f4"), (0, 0), 1.2), place, (SIDE, SIDE))
            for part in (phase, amplitude - 1)
        )
        return np.asarray((1 + dimming) * np.exp(1j * delay * size * 0.647 / 0.53 * self.random.normal(1.1, 0.05)))

    def cell(self, kind: str) -> np.ndarray:
        """`kind` is good, noise, border, doublet, or a defocus in µm."""
        apart = self.random.uniform(3, 4)
        wave = self.wave((apart, 0)) * self.wave((-apart, 0)) if kind == "doublet" else self.wave()
        defocus = (0 if kind.isalpha() else float(kind)) + self.random.normal(0, 0.7)
        seen = np.fft.ifft2(np.fft.fft2(wave) * self.pupil * np.exp(1j * self.rate * defocus))
        phase = unwrap_phase(np.angle(seen))
        return np.asarray(phase - np.median(phase))

    def frame(self, kinds: Sequence[str]) -> tuple[np.ndarray, list[tuple[float, float, str]]]:
        """Also each object's place and kind. Noise and the border spoil a whole frame."""
        frame, objects = np.zeros((384 + SIDE, 512 + SIDE), "f4"), list[tuple[float, float, str]]()
        while len(objects) < PER_FRAME:
            x, y = (int(self.random.integers(36, side - 36)) for side in (512, 384))
            if all(np.hypot(x - other[0], y - other[1]) > 72 for other in objects):
                objects.append((x, y, kinds[len(objects) % len(kinds)]))
                frame[y : y + SIDE, x : x + SIDE] += self.cell(objects[-1][2])
        frame = frame[SIDE // 2 : -SIDE // 2, SIDE // 2 : -SIDE // 2]
        grain = cv2.GaussianBlur(self.random.standard_normal(frame.shape, "f4"), (0, 0), 1)
        frame += self.noise_rad * 0.7 * self.random.standard_normal(frame.shape, "f4")
        frame += grain * (0.6 if kinds[0] == "noise" else 2.5 * self.noise_rad)
        if kinds[0] == "border":
            frame += 0.3 * np.sin(np.arange(384)[:, None] * 0.7 + self.random.uniform(0, 7))
        return frame, objects

    def write(self, path: Path, kinds: Sequence[str], cells: int) -> None:
        """Writes an .npz with its calibration, and the ground truth beside it as `leukos simulate` does."""
        frames, objects = zip(*(self.frame(kinds) for _ in range(cells // PER_FRAME)), strict=True)
        np.savez(path, phase=np.stack(frames), pixel_size_um=PIXEL_UM, wavelength_nm=1000 * WAVELENGTH_UM)
        rows = [(frame, *one) for frame, some in enumerate(objects) for one in some]
        write(path.with_suffix(".truth.csv"), ("frame", "x", "y", "label"), rows)
