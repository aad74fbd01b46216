"""How well a model finds and outlines cells: detection against BCCD's boxes, and Dice against given masks."""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from numpy.typing import NDArray

from programs import leukos

Picture = NDArray[np.uint8]
# One row of left, top, right and bottom for each white cell.
Boxes = NDArray[np.float64]
Field = tuple[Picture, Boxes]
TILES = (6, 5)


def read_picture(path: Path | str) -> Picture:
    return np.asarray(cv2.imread(str(path)), np.uint8)


def read_field(path: Path) -> Field:
    objects = ElementTree.parse(path.parent.with_name("boxes") / f"{path.stem}.xml").iter("object")
    white = [item for item in objects if item.findtext("name") == "WBC"]
    boxes = [[item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")] for item in white]
    return read_picture(path), np.array(boxes, float).reshape(-1, 4)


def rescaled(fields: list[Field], factor: float) -> Iterator[Field]:
    filtering = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return ((cv2.resize(image, None, None, factor, factor, filtering), factor * boxes) for image, boxes in fields)


def tiled(fields: list[Field]) -> Iterator[Field]:
    (columns, rows), (height, width, _) = TILES, fields[0][0].shape
    for first in range(0, len(fields) - columns * rows + 1, columns * rows):
        group = fields[first : first + columns * rows]
        picture = np.vstack(
            [np.hstack([image for image, _ in group[row * columns :][:columns]]) for row in range(rows)]
        )
        corners = [[index % columns * width, index // columns * height] * 2 for index in range(len(group))]
        yield picture, np.vstack([boxes + corner for (_, boxes), corner in zip(group, corners, strict=True)])


def through_an_eyepiece(fields: list[Field]) -> Iterator[Field]:
    """Simulated 12-megapixel phone photos: a round, warm, vignetted view of tiled fields in a dark ring."""
    height, width = 3000, 4000
    away = np.hypot(*np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]).astype(np.float32) / 1450
    light = (np.clip((1 - away) * 60, 0, 1) * (1 - 0.3 * away**2))[..., None] * np.array([0.85, 1.0, 1.1], np.float32)
    for picture, boxes in tiled(fields):
        scale = height / picture.shape[0]
        large = cv2.resize(picture, None, None, scale, scale)[:, :width]
        centres = scale * (boxes[:, :2] + boxes[:, 2:]) / 2 - [width / 2, height / 2]
        yield np.clip(large * light + 6, 0, 255).astype(np.uint8), scale * boxes[np.hypot(*centres.T) < 1450]


def without_white_cells(fields: list[Field]) -> Iterator[Field]:
    """The wider of the strips to the left and to the right of a field's white cells."""
    for picture, boxes in fields:
        left, right = int(boxes[:, 0].min(initial=picture.shape[1])) - 10, int(boxes[:, 2].max(initial=0)) + 10
        strip = max(picture[:, : max(left, 0)], picture[:, right:], key=np.size)
        if len(boxes) and strip.shape[1] >= 200:
            yield strip, boxes[:0]


def detect(model: Path | str, fields: Iterator[Field]) -> tuple[int, int, int, int]:
    """Pictures, boxes, cells found, and boxes that hold a found cell's centroid. Each cell matches one box at most."""
    with tempfile.TemporaryDirectory() as folder:
        truth: list[Boxes] = []
        for picture, boxes in fields:
            cv2.imwrite(f"{folder}/{len(truth)}.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])
            truth.append(boxes)
        leukos("analyze", folder, "--model", model, "-o", f"{folder}/run")
        found = defaultdict(list)
        with open(f"{folder}/run/cells.csv", encoding="utf-8") as table:
            for row in csv.DictReader(table):
                found[int(Path(row["source"]).stem)].append(np.array([row["x"], row["y"]], float))
    matched = 0
    for index, centroids in found.items():
        free = list(truth[index])
        for centroid in centroids:
            holding = [box for box in free if (box[:2] <= centroid).all() and (centroid <= box[2:]).all()]
            if holding:
                nearest = holding[np.argmin([np.hypot(*(box[:2] + box[2:] - 2 * centroid)) for box in holding])]
                free, matched = [box for box in free if box is not nearest], matched + 1
    return len(truth), sum(map(len, truth)), sum(map(len, found.values())), matched


def detection_rows(model: Path | str, paths: list[Path]) -> list[list[str]]:
    fields = [read_field(path) for path in paths]
    variants = {f"{factor:g}×": rescaled(fields, factor) for factor in (1, 0.5, 2, 3, 6)} | {
        "tiled, 3840×2400": tiled(fields),
        "tiled at 0.5×": rescaled(list(tiled(fields)), 0.5),
        "through an eyepiece (simulated)": through_an_eyepiece(fields),
        "strips without a white cell": without_white_cells(fields),
    }
    rows = [["fields", "pictures", "boxes", "cells found", "recall", "precision"]]
    for name, variant in variants.items():
        pictures, boxes, found, matched = detect(model, variant)
        shares = [f"{100 * matched / whole:.1f}" if boxes and whole else "" for whole in (boxes, found)]
        rows.append([name, str(pictures), str(boxes), str(found), *shares])
    return rows


def dice(pictures: list[Path], masks: Path, *options: object) -> list[float]:
    """The mean Dice of the nucleus, and of the whole cell."""
    truths, scores = {mask.stem: mask for mask in masks.rglob("*.png")}, []
    with tempfile.TemporaryDirectory() as folder:
        leukos("segment", *pictures, "-o", folder, *options)
        for picture in pictures:
            pair = [read_picture(mask)[..., 0] for mask in (truths[picture.stem], f"{folder}/{picture.stem}.png")]
            parts = [[levels >= least for levels in pair] for least in (255, 128)]
            scores.append([2 * (true & found).sum() / (true.sum() + found.sum()) for true, found in parts])
    return [float(score) for score in np.mean(scores, axis=0)]
