"""The steps of `leukos classify` and `analyze` in OpenCV and ONNX Runtime, with the same three networks.

It does less than Leukos: no map, no check for pairs or cut cells, no thumbnails, database or report.
"""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
NETWORKS = ("finder", "outliner", "classifier")
LEVELS = np.arange(256, dtype=np.float32)[:, None, None]
OUTLINED = 96


class Spot(NamedTuple):
    probability: float
    platelet: bool
    x: float
    y: float
    diameter: float


def light_of(photo: Array, x: float, y: float, side: float) -> Array:
    part = photo[max(int(y - side / 2), 0) : int(y + side / 2) + 1, max(int(x - side / 2), 0) : int(x + side / 2) + 1]
    sample = part[:: part.shape[0] // 48 + 1, :: part.shape[1] // 48 + 1].reshape(-1, 3)
    ranks = [round(share * (len(sample) - 1)) for share in (0.93, 0.99)]
    low, high = np.partition(sample[:, 1], ranks)[ranks]
    return np.asarray(sample[(low <= sample[:, 1]) & (sample[:, 1] <= high)].mean(axis=0, dtype=np.float32))


def densities(photo: Array, light: Array) -> Array:
    return np.asarray(cv2.LUT(photo, 2 - 2 * np.sqrt(LEVELS / light)))


def cut(photo: Array, light: Array, x: float, y: float, side: float, grid: int) -> Array:
    left, top, length = round(x + 0.5 - side / 2), round(y + 0.5 - side / 2), max(round(side), 1)
    part = photo[max(top, 0) : top + length, max(left, 0) : left + length]
    above, before = max(-top, 0), max(-left, 0)
    margins = above, length - above - part.shape[0], before, length - before - part.shape[1]
    square = cv2.copyMakeBorder(part, *margins, cv2.BORDER_CONSTANT, value=light.tolist())
    filtering = cv2.INTER_AREA if length > grid else cv2.INTER_LINEAR
    return densities(cv2.resize(square, (grid, grid), interpolation=filtering), light)


def standardised(density: Array, nucleus: Array) -> Array:
    red, green, blue, _ = cv2.mean(density, nucleus.view(np.uint8))
    scale = 1 / max(green, 0.15)
    mixing = np.array([[1.5, 0.7 - 1.5 * red * scale, 0], [0, 1, 0], [0, 0.4 - 1.5 * blue * scale, 1.5]])
    return np.asarray(cv2.transform(density, np.c_[-3 * scale * mixing, [1.5] * 3]).transpose(2, 0, 1))


def sharpened(logits: Array, density: Array) -> Array:
    red, green, blue = cv2.split(np.square(1 - density / 2))
    value = np.maximum(np.maximum(red, green), blue)
    magenta = (value - green) / np.maximum(value, 0.05)
    (high, low), deviations = np.transpose(
        [np.ravel(cv2.meanStdDev(magenta, mask=cv2.inRange(logits, *span))) for span in ((2, 1e9), (-7, -2))]
    ).tolist()
    contrast = max(high - low, 0)
    slope = 20 * contrast / (contrast**2 + 20 * (math.hypot(*deviations) ** 2 + 1e-5))
    return np.asarray(logits + np.clip(slope * (magenta - low - 0.45 * contrast), -3, 3))


def ample_lead(answers: Array) -> float:
    """By how many votes the magnification is ample."""
    ample, scant = (answers[5:] > 0).sum(axis=(1, 2))
    return float(ample - 1.5 * scant)


def merged(spots: list[Spot]) -> list[Spot]:
    cells: list[list[Spot]] = []
    for spot in sorted(spots, key=lambda spot: (spot.platelet, -spot.probability)):
        for cell in cells:
            apart = math.hypot(cell[0].x - spot.x, cell[0].y - spot.y) / max(cell[0].diameter, spot.diameter)
            if cell[0].platelet == spot.platelet and apart < 0.45:
                cell += [spot] * (apart < 0.2 and abs(math.log(spot.diameter / cell[0].diameter)) < 0.3)
                break
        else:
            cells.append([spot])
    return [Spot(*cell[0][:2], *np.mean([spot[2:] for spot in cell], axis=0).tolist()) for cell in cells]


class Peer:
    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        cv2.setNumThreads(threads)
        self.sessions = {name: onnxruntime.InferenceSession(folder / f"{name}.onnx", options) for name in NETWORKS}
        metadata = self.sessions["classifier"].get_modelmeta().custom_metadata_map
        self.classes, self.input, self.screen = (
            json.loads(metadata[key]) for key in ("classes", "preprocessing", "screen")
        )
        precursors = np.isin(self.classes, ["immature_granulocyte", "erythroblast"])
        lymphocytes = np.isin(self.classes, ["lymphocyte"])
        self.priors = np.exp(self.screen["abundance"] * lymphocytes - self.screen["rarity"] * precursors)
        self.medians, spreads = np.transpose([self.screen["norms"][name] for name in self.classes], (2, 0, 1))
        self.spreads = np.maximum(spreads, [0.05, 0.25, 0.08, 0.08])
        self.middle = np.hypot(*(np.indices((OUTLINED, OUTLINED)) - (OUTLINED - 1) / 2)) < 0.3 * OUTLINED

    def run(self, network: str, images: Array) -> Array:
        return np.asarray(self.sessions[network].run(None, {"image": np.ascontiguousarray(images)})[0])

    def find(self, photo: Array, crop: bool) -> list[Spot]:
        (height, width, _), copies, spots = photo.shape, [photo], list[Spot]()
        light = light_of(photo, width / 2, height / 2, max(width, height))
        while max(copies[-1].shape) >= 36:
            copies.append(cv2.resize(copies[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))

        def offset(spot: Spot) -> float:
            return math.hypot(spot.x - width / 2, spot.y - height / 2) / int(max(width, height))

        ample_copies = 0
        for copy in reversed(copies):
            rows, columns, _ = copy.shape
            if crop and max(rows, columns) > 280:
                break
            bordered = cv2.copyMakeBorder(densities(copy, light), 8, 8 + -rows % 8, 8, 8 + -columns % 8, 0)
            answers, scale = self.run("finder", bordered.transpose(2, 0, 1)[None])[0], width / columns
            lead = ample_lead(answers)
            ample_copies = ample_copies + 1 if lead > 8 else 0
            least = 0.9 if ample_copies > 1 and not crop else 0.15
            for kind, row, column in np.argwhere(answers[:2] > math.log(least / (1 - least))).tolist():
                logit, right, down, size = answers[[kind, 2, 3, 4], row, column].tolist()
                x, y = ((4 * place - 7.5) * scale - 0.5 for place in (column + right, row + down))
                spots.append(Spot(1 / (1 + math.exp(-logit)), kind == 1, x, y, 24 * math.exp(size / 4) * scale))
            if crop and any(not spot.platelet and spot.probability > 0.9 and offset(spot) < 0.12 for spot in spots):
                break
            if not crop and max(rows, columns) >= 120 and lead > 0:
                break
        if not crop:
            return [spot for spot in merged(spots) if not spot.platelet and spot.probability >= 0.3]
        merits = {
            spot: spot.probability * math.exp(-((offset(spot) / 0.3) ** 2)) / (1 + spot.platelet)
            for spot in merged(spots)
        }
        return sorted(merits, key=merits.__getitem__)[-1:]

    def outline(
        self, photo: Array, light: Array, x: float, y: float, side: float, again: bool
    ) -> tuple[Any, ...] | None:
        density = cut(photo, light, x, y, side, OUTLINED)
        green = density[..., 1][self.middle][::5]
        least = np.partition(green, len(green) * 4 // 5)[len(green) * 4 // 5]
        logits = self.run("outliner", standardised(density, self.middle & (density[..., 1] >= least))[None])
        logits = logits.reshape(2, 2, 2, OUTLINED // 2, -1).transpose(2, 3, 0, 4, 1).reshape(2, OUTLINED, -1)
        cell, nucleus = logits[0] > 0, sharpened(logits[1], density) > 0
        count, pieces, sizes, centroids = cv2.connectedComponentsWithStats((cell | nucleus).view(np.uint8))
        largest = 1 + sizes[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else -1
        cell = pieces == largest
        nucleus = (nucleus & cell).astype(np.uint8)
        if nucleus.sum() < 60:
            return None
        step, area = side / OUTLINED, sizes[largest, cv2.CC_STAT_AREA]
        corner = np.array([x, y]) - (side - step) / 2
        centroid, fitted = corner + step * centroids[largest], 1.45 * 2 * step * math.sqrt(area / math.pi)
        if again and max(abs(math.log(fitted / side)), 2 * math.dist(centroid, (x, y)) / side) > 0.2:
            return self.outline(photo, light, centroid[0], centroid[1], fitted, again=False)
        colours = [cv2.mean(density, part) for part in (cell - nucleus, nucleus)]
        return nucleus, corner, step, centroid, area, colours

    def evidence(self, sizes: Array, cytoplasm: Array, nucleus: Array) -> Array:
        depth = max(nucleus[1], 0.15)
        blueness = (cytoplasm[0] - nucleus[0] / depth * cytoplasm[1]) / (max(cytoplasm[1], 0) + 0.15 * depth)
        measures = [sizes[1] / sizes[0], math.log(1.02 - min(sizes[1] / sizes[2], 1)), blueness, cytoplasm[1] / depth]
        surprise = np.log(self.spreads) + 1.5 * np.log1p(((measures - self.medians) / self.spreads) ** 2 / 2)
        return np.asarray(-surprise @ [0.5, 0.5, 0.8, 0.5])

    def is_small(self, photo: Array, light: Array, centroid: Array, diameter: float) -> bool:
        copy = cut(photo, light, centroid[0], centroid[1], diameter * 64 / 28, 64)
        return ample_lead(self.run("finder", copy.transpose(2, 0, 1)[None])[0]) > 8

    def name(self, photo: Array, spot: Spot) -> list[object] | None:
        light = light_of(photo, spot.x, spot.y, 2.9 * spot.diameter)
        if not (outline := self.outline(photo, light, spot.x, spot.y, 1.45 * spot.diameter, again=True)):
            return None
        nucleus, corner, step, centroid, area, colours = outline
        hull = cv2.moments(cv2.convexHull(cv2.findNonZero(nucleus)))
        centre = (centroid + corner + step * np.array([hull["m10"], hull["m01"]]) / hull["m00"]) / 2
        grid, side = (
            self.input["side"],
            self.input["width"] * 2 * step * math.sqrt(math.sqrt(area * hull["m00"]) / math.pi),
        )
        to_outline = np.c_[np.eye(2) * side / grid, centre - (side - side / grid) / 2 - corner] / step
        mask = cv2.warpAffine(nucleus, to_outline, (grid, grid), flags=cv2.WARP_INVERSE_MAP)
        image = standardised(cut(photo, light, centre[0], centre[1], side, grid), mask)
        views = [image, image[:, ::-1, ::-1].transpose(0, 2, 1), image[:, ::-1].transpose(0, 2, 1), image[:, :, ::-1]]
        logits = self.run("classifier", np.stack(views[: self.input["views"]])).mean(axis=0)
        sizes = step**2 * np.array([area, nucleus.sum(), hull["m00"]])
        if sizes[1] > sizes[0] / 2 and self.is_small(photo, light, centroid, 2 * math.sqrt(sizes[0] / math.pi)):
            logits[self.classes.index("immature_granulocyte")] -= 2
        logits = logits[: len(self.classes)] / self.screen["temperature"] + self.evidence(sizes, *colours)
        odds = np.exp(logits - logits.max()) * self.priors
        return [*centroid, self.classes[odds.argmax()], *odds / odds.sum(), *sizes]

    def rows(self, path: Path, crop: bool) -> list[list[object]]:
        photo = np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
        return [[path, *row] for spot in self.find(photo, crop) if (row := self.name(photo, spot))]
