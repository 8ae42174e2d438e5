"""Tells picture formats by their first bytes, and picture files by their names."""

import re

_SIGNATURES = re.compile(
    rb"""(?P<jpeg> \xff\xd8\xff )
    | (?P<png> \x89PNG\r\n\x1a\n )
    | (?P<netpbm> P[1-6] \s+ [\d\#] )
    | (?P<tiff> II[*+]\x00 | MM\x00[*+] )
    | (?P<gif> GIF8[79]a )
    | (?P<bmp> BM .{12} [\x0c\x10\x28\x34\x38\x40\x6c\x7c] \x00{3} )
    | (?P<webp> RIFF .{4} WEBP )
    | (?P<avif> .{4} ftyp (?: avi[fs] | m[is]f1 (?:.{4}){1,6} avif ) )
    | (?P<heif> .{4} ftyp (?: he[iv][cxms] | m[is]f1 ) )
    | (?P<jpeg2000> \x00{3}\x0cjP\x20\x20 | \xff\x4f\xff\x51 )""",
    re.VERBOSE | re.DOTALL,
)

SIGNATURE_BYTES = 64

FORMAT_NAMES = "JPEG, PNG, TIFF, HEIC, AVIF, WebP, GIF, BMP, PNM or JPEG 2000"

MARKABLE_SUFFIXES = frozenset(["png", "tif", "tiff", "jpg", "jpeg"])
"""The kinds of picture that mottle itself writes."""

PICTURE_SUFFIXES = MARKABLE_SUFFIXES | frozenset(
    "jpe jfif apng gif bmp webp avif heic heif hif pbm pgm ppm pnm jp2 j2k jxl tga".split()  # noqa: SIM905
)
"""A file with one of these is meant as a picture, so it is named if it cannot be read."""

VENDOR_SUFFIXES = frozenset("avs bif czi dcm mrxs ndpi scn svslide vms vmu".split())  # noqa: SIM905
"""Slides that only OpenSlide reads."""

SLIDE_SUFFIXES = VENDOR_SUFFIXES | frozenset(["svs", "btf", "tf8", "qptiff"])

ZARR_MARKS = frozenset(["zarr.json", ".zarray", ".zgroup"])
"""A folder that holds one of these is a Zarr store."""

RAW_SUFFIXES = frozenset("3fr arw cr2 dng erf iiq nef nrw pef sr2 srw thm".split())  # noqa: SIM905
"""Camera files that start like a picture, but would yield only a preview."""


def identify(head: bytes) -> str | None:
    r"""The format of a file that starts with these bytes.

    >>> identify(b"GIF89a"), identify(b"path,label")
    ('gif', None)
    """
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None
