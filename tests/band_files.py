"""Pictures with bands, in the forms that cameras, microscopes and GDAL write."""

import cv2
import numpy as np
import tifffile
import zarr

NAMES = ["DAPI", "CD3", "CD8", "PanCK", "Ki67"]


def banded(seed, count=5, side=48, *, odd=None, kind=None, same=False):
    """uint16 bands of smooth noise, the second half of them faint. Band `odd` differs in its `kind`."""
    random = np.random.default_rng(seed)
    planes = []
    for band in range(count):
        noise = random.standard_normal((side, side))
        noise = planes[0][1] if same and planes and band != odd else noise
        plane = cv2.GaussianBlur(noise, (0, 0), 0.7 if band == odd and kind == "texture" else 2)
        level = 0.62 if band == odd and kind == "level" else 0.42
        planes.append(((level + 0.08 * plane / plane.std()) * (40_000 if 2 * band < count else 400), noise))
    return np.rint(np.dstack([plane for plane, _ in planes])).clip(0).astype(np.uint16)


def write_geotiff(path, pixels, names=(), no_data=None, **options):
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{index}" role="description">{name}</Item>'
        for index, name in enumerate(names)
    )
    tags = [(33550, "d", 3, (30, 30, 0)), (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    tags += [] if no_data is None else [(42113, "s", 0, str(no_data))]
    layout = options.pop("planarconfig", "contig" if pixels.ndim == 3 else None)
    stored = np.moveaxis(pixels, 2, 0) if layout == "separate" else pixels
    options = {"photometric": "minisblack", "metadata": None, "planarconfig": layout} | options
    tifffile.imwrite(path, stored, extratags=tags, **options)
    return path


def write_ome(path, pixels, names=NAMES):
    planes, options = (
        np.moveaxis(pixels, 2, 0),
        {"tile": (32, 32), "compression": "zlib", "photometric": "minisblack"},
    )
    stated = {"axes": "CYX", "Channel": {"Name": list(names)}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(planes, subifds=1, metadata=stated, **options)
        tiff.write(planes[:, ::2, ::2], subfiletype=1, **options)
    return path


def write_imagej(path, pixels, names=NAMES, **options):
    stated = {"axes": "CYX", "Labels": list(names)}
    tifffile.imwrite(path, np.moveaxis(pixels, 2, 0), imagej=True, metadata=stated, **options)
    return path


def write_qptiff(path, pixels, names=NAMES):
    def describe(kind, name=""):
        return (
            f"<PerkinElmer-QPI-ImageDescription><ImageType>{kind}</ImageType><Name>{name}</Name>"
            f"<Color>0,{255 * (name != 'DAPI')},255</Color></PerkinElmer-QPI-ImageDescription>"
        )

    options = {"software": "PerkinElmer-QPI", "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        for step, kind in ((1, "FullResolution"), (2, "ReducedResolution")):
            for plane, name in zip(np.moveaxis(pixels, 2, 0), names, strict=True):
                tiff.write(plane[::step, ::step], tile=(32, 32), description=describe(kind, name), **options)
            if step == 1:
                tiff.write(np.zeros((8, 8, 3), np.uint8), description=describe("Thumbnail"), **options)
    return path


def write_ome_zarr(path, pixels, names=NAMES):
    pyramid = {"axes": [{"name": name} for name in "tczyx"], "datasets": [{"path": "0"}]}
    stated = {"multiscales": [pyramid], "omero": {"channels": [{"label": name} for name in names]}}
    planes = np.moveaxis(pixels, 2, 0)[None, :, None]
    group = zarr.create_group(path, zarr_format=2, attributes=stated)
    group.create_array("0", shape=planes.shape, dtype=planes.dtype, chunks=(1, 1, 1, 32, 32))[:] = planes
    return path
