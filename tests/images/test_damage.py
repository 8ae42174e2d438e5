import io
import logging
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from mottle.errors import PictureError
from mottle.images.decode import read_picture
from mottle.images.slides import open_slide
from mottle.images.sources import Source

PHOTO = data.astronaut()[::2, ::2]
TURNED = Image.Exif()
TURNED[274] = 6
JPEG_OPTIONS = [{}, {"exif": TURNED}, {"restart_marker_rows": 1}, {"subsampling": 0, "optimize": True}]


def encoded(pixels, format_name, **options):
    Image.fromarray(pixels).save(stream := io.BytesIO(), format_name, **options)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    def call(content, least_side=None):
        (tmp_path / "picture").write_bytes(content)
        return read_picture(Source("x", tmp_path / "picture"), least_side=least_side).pixels

    return call


@pytest.mark.parametrize("least_side", [None, 32])
@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("damage", ["cut and closed", "hole", "zeros"])
def test_a_jpeg_that_lost_data_but_ends_properly_is_refused(read, damage, options, least_side):
    whole = encoded(PHOTO, "JPEG", **options)
    rest = {"cut and closed": b"\xff\xd9", "hole": whole[7000:], "zeros": bytes(2000) + whole[7000:]}
    with pytest.raises(PictureError, match="missing or damaged"):
        read(whole[:5000] + rest[damage], least_side)


@pytest.mark.parametrize("options", [*JPEG_OPTIONS, {"progressive": True}])
@pytest.mark.parametrize("top", [0, 128])
@pytest.mark.parametrize("trailer", [b"", b"a phone's video"])
def test_a_jpeg_that_is_truly_gray_is_read(read, options, top, trailer):
    pixels = PHOTO.copy()
    pixels[top:] = 128
    assert (read(encoded(pixels, "JPEG", **options) + trailer)[-1, 0] == 128).all()


@pytest.mark.parametrize("pixels", [PHOTO, PHOTO[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize("options", [{}, {"exif": TURNED}, {"restart_marker_rows": 1}])
def test_a_progressive_jpeg_that_lacks_scans_is_refused(read, pixels, options):
    whole = encoded(pixels, "JPEG", progressive=True, **options)
    assert read(whole).shape == pixels.shape
    for end in np.linspace(len(whole) // 8, whole.rindex(b"\xff\xda"), 12).astype(int):
        with pytest.raises(PictureError, match="damaged"):
            read(whole[:end] + b"\xff\xd9")


def test_a_slide_lists_a_jpeg_tile_that_lost_data(tmp_path):
    path = tmp_path / "slide.tif"
    tifffile.imwrite(path, PHOTO, tile=(128, 128), compression="jpeg")
    with tifffile.TiffFile(path) as tiff:
        middle = tiff.pages.first.dataoffsets[1] + tiff.pages.first.databytecounts[1] // 2
    with path.open("rb+") as stream:
        stream.seek(middle)
        stream.write(b"\xff\xd9")
    damaged = open_slide(Source("x", path)).read(0, 0, 256, 256)[1]
    assert [tuple(box) for box in damaged] == [(0, 128, 128, 256)]


def test_a_tiff_that_lists_too_few_strips_is_refused(tmp_path):
    path = tmp_path / "short.tif"
    tifffile.imwrite(path, PHOTO, rowsperstrip=64, compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages.first.tags["ImageLength"].overwrite(320)
    with pytest.raises(PictureError, match="strips is cut short"):
        read_picture(Source("x", path))


def test_only_mottle_speaks_of_a_damaged_file(read, tmp_path, caplog):
    with pytest.raises(PictureError, match=r"unsupported kind: copy or save it again$"):
        read(b"II*\0\xff\xff\0\0" + bytes(40))
    assert not caplog.records
    logging.getLogger("tifffile").warning("for someone else")
    assert len(caplog.records) == 1


def claiming(format_name, side, path):
    """Write a small file whose header states a huge size."""
    options = {"exif": TURNED} if format_name == "WEBP" else {}
    content = bytearray(encoded(PHOTO[:16, :16], format_name, **options))
    if format_name == "PNG":
        struct.pack_into(">II", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif format_name == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    elif format_name == "GIF":
        struct.pack_into("<HH", content, 6, side, side)
    elif format_name == "BMP":
        struct.pack_into("<ii", content, 18, side, side)
    elif format_name == "WEBP":
        content[24:30] = (side - 1).to_bytes(3, "little") * 2
    path.write_bytes(content)
    if format_name == "TIFF":
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages.first.tags[tag].overwrite(side)
    return path


CAPPED = """
import pathlib, resource, sys
from mottle.errors import PictureError
from mottle.images import decode, sources
from mottle.images.codecs import pillow, tiff

in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
for name in sys.argv[1:]:
    try:
        decode.read_picture(sources.Source(name, pathlib.Path(name)))
    except PictureError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_small_files_that_claim_too_much_are_refused_under_a_cap_on_memory(tmp_path):
    names = ["PNG", "TIFF", "GIF", "BMP", "WEBP", "JPEG"]
    paths = [claiming(name, 50_000, tmp_path / name) for name in names]
    paths.append(claiming("JPEG", 17_000, tmp_path / "within the limit"))
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    *huge, within = done.stdout.splitlines()
    assert [line.startswith("at 50000×50000 it passes the limit") for line in huge] == [True] * len(names)
    assert "cut short" in within
    assert not done.stderr
