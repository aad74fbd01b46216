"""Writes the small files that crates/leukos-io/tests read, with the field's own writers.

Every stack holds the same three frames of 7 rows and 9 columns: value = 100 frame + 10 row + column.
"""

from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import tifffile
from PIL import Image

FOLDER = Path(__file__).parents[1] / "crates/leukos-io/tests/files"
FRAMES = np.fromfunction(lambda frame, row, column: 100 * frame + 10 * row + column, (3, 7, 9)).astype("f4")
OTHER = np.ones_like(FRAMES)


def write_numpy() -> None:
    np.save(FOLDER / "plain-fortran.npy", np.asfortranarray(FRAMES))
    np.save(FOLDER / "plain-big-endian.npy", FRAMES.astype(">f8"))
    np.save(FOLDER / "plain-half.npy", FRAMES.astype("f2"))
    np.save(FOLDER / "plain-one-channel.npy", FRAMES.astype("i2")[..., None])
    np.savez_compressed(FOLDER / "calibrated.npz", amplitude=OTHER, phase=FRAMES, pixel_size=0.25, wavelength=633e-9)
    np.savez_compressed(FOLDER / "two-stacks.npz", a=OTHER, b=FRAMES)


def write_tiff() -> None:
    def grey(name: str, frames: np.ndarray, **options: object) -> None:
        tifffile.imwrite(FOLDER / name, frames, photometric="minisblack", **options)

    grey("plain-big-endian-lzw.tif", FRAMES.astype("u2"), byteorder=">", compression="lzw", predictor=True)
    grey("plain-tiled-deflate.tif", FRAMES, tile=(16, 16), compression="zlib", predictor=True)
    grey("plain-bigtiff-zstd.tif", FRAMES.astype("f8"), bigtiff=True, compression="zstd")
    grey("plain-print-resolution.tif", FRAMES, resolution=(300, 300), resolutionunit="inch")
    grey("plain-imagej-one-directory.tif", FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX"})
    grey("pixel-size-imagej.tif", FRAMES, imagej=True, resolution=(4, 4), metadata={"axes": "TYX", "unit": "um"})
    grey("frames-as-channels.tif", FRAMES, imagej=True)
    tifffile.imwrite(FOLDER / "frames-as-planes.tif", FRAMES, photometric="rgb", planarconfig="separate")
    planar = {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}
    tifffile.imwrite(FOLDER / "frames-as-planar-tiles.tif", FRAMES, tile=(16, 16), **planar)
    tifffile.imwrite(FOLDER / "plain-inverted-display.tif", FRAMES.astype("u2"), photometric="miniswhite")
    colours = np.full((3, 256), 4321, "u2")
    tifffile.imwrite(FOLDER / "palette.tif", FRAMES[:2].astype("u1"), photometric="palette", colormap=colours)
    channels = {"Name": ["amplitude", "Phase"], "EmissionWavelength": [500, 633]}
    metadata = {"axes": "CTYX", "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "Channel": channels}
    grey("calibrated.ome.tif", np.stack([OTHER, FRAMES]), metadata=metadata)


def write_photos() -> None:
    """These hold one picture of 32 rows and 48 columns: red = 5 column, green = 7 row, blue = 255."""
    rows, columns = np.indices((32, 48))
    picture = np.dstack([5 * columns, 7 * rows, np.full_like(rows, 255)]).astype("u1")
    tifffile.imwrite(
        FOLDER / "photo-jpeg.tif", picture, compression="jpeg", compressionargs={"level": 98}, tile=(16, 16)
    )
    planes = picture.transpose(2, 0, 1)
    encodings: list[tuple[str, np.ndarray, dict[str, object]]] = [
        ("bigtiff-twelve-bits", picture.astype("u2") * 16 + picture // 16, {"bigtiff": True, "compression": "zstd"}),
        ("planar-tiles", planes, {"planarconfig": "separate", "tile": (48, 32), "compression": "zlib"}),
        ("lzw-tiles", picture, {"tile": (16, 32), "compression": "lzw"}),
        ("float-counts", picture.astype("f4"), {"compression": "zlib", "predictor": True}),
    ]
    for name, samples, options in encodings:
        tifffile.imwrite(FOLDER / f"photo-{name}.tif", samples, photometric="rgb", **options)
    tifffile.imwrite(FOLDER / "photo-imagej-composite.tif", planes, imagej=True, metadata={"axes": "CYX"})
    with tifffile.TiffWriter(FOLDER / "photo-preview-first.tif") as file:
        file.write(picture[::4, ::4], subfiletype=1)
        file.write(picture, compression="zlib", predictor=True)
    Image.fromarray(picture).save(FOLDER / "photo-progressive.jpg", progressive=True, quality=98, subsampling=0)
    Image.fromarray(picture).convert("CMYK").save(FOLDER / "photo-cmyk.tif", compression="tiff_adobe_deflate")
    # Sixteen steps each way fit a palette.
    steps = np.arange(256)
    palette = 257 * np.stack([15 * (steps % 16) + 5, 14 * (steps // 16), np.full(256, 255)]).astype("u2")
    indices = (rows // 2 * 16 + columns // 3).astype("u1")
    tifffile.imwrite(FOLDER / "photo-palette.tif", indices, photometric="palette", colormap=palette)


def write_hdf5() -> None:
    def create(name: str) -> h5py.File:
        return h5py.File(FOLDER / name, "w", libver="latest")

    with create("plain-half-lzf.pre") as file:
        file.create_dataset(
            "phase/images", data=FRAMES.astype("f2"), compression="lzf", chunks=(3, 64, 9), maxshape=(3, 64, 9)
        )
        file["amplitude/images"] = OTHER.astype("f2")
    with h5py.File(FOLDER / "plain-scale-offset.h5", "w") as file:
        file.create_dataset("data", data=FRAMES.astype(">i4"), scaleoffset=0, compression="gzip", shuffle=True)
    with create("plain-one-per-frame.h5") as file:
        for name, frame in zip(["frame_2", "frame_10", "frame_11"], FRAMES, strict=True):
            file[name] = frame
    with create("two-stacks.h5") as file:
        file["run1"], file["run2"] = OTHER, FRAMES
    with create("calibrated-qpimage.h5") as file:
        for name, frame in zip(["qpi_1", "qpi_2", "qpi_10"], FRAMES, strict=True):
            file[f"{name}/phase/raw"], file[f"{name}/phase/bg_data/fit"] = frame + 1, OTHER[0]
            file[f"{name}/amplitude/raw"] = OTHER[0]
            file[name].attrs.update({"pixel size": 0.25e-6, "wavelength": 633e-9})
    with create("calibrated.rtdc") as file:
        file.create_dataset("events/qpi_pha", data=FRAMES[[0, 0, 1, 2, 2]], fletcher32=True, **hdf5plugin.Zstd())
        file["events/frame"] = np.array([0, 0, 1, 5, 5], "u8") + 2**30
        file.attrs.update({"imaging:pixel size": 0.125, "qpi:pixel size proc": 0.25, "qpi:wavelength": 633.0})


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_numpy()
    write_tiff()
    write_photos()
    write_hdf5()
