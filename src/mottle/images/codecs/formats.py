"""Tells picture formats by their first bytes and files by their suffixes, and words the decoders' failures."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mottle.errors import PictureError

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

PNG_DEPTH_OFFSET = 24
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

MULTI_FILE_SLIDES = (".mrxs", ".vms", ".vmu")
"""The endings of slides whose file is only an index to others beside it."""

ZARR_MARKS = frozenset(["zarr.json", ".zarray", ".zgroup"])
"""A folder that holds one of these is a Zarr store."""

RAW_SUFFIXES = frozenset("3fr arw cr2 dng erf iiq nef nrw pef sr2 srw thm".split())  # noqa: SIM905
"""Camera files that start like a picture, but would yield only a preview."""

CUT_SHORT = "the file is cut short; copy or download it again"

_may_log = ContextVar("decoders_may_log", default=True)
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addFilter(lambda _: _may_log.get())


def identify(head: bytes) -> str | None:
    r"""The format of a file that starts with these bytes.

    >>> identify(b"GIF89a"), identify(b"path,label")
    ('gif', None)
    """
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def decoding_error(kind: str, error: Exception) -> PictureError:
    """The error for a file on which a library failed, with that library's words where they tell something.

    >>> print(decoding_error("TIFF file", ValueError("corrupted IFD structure")))
    this TIFF file is cut short, damaged or of an unsupported kind (corrupted IFD structure): copy or save it again
    >>> print(decoding_error("TIFF file", IndexError(0)))
    this TIFF file is cut short, damaged or of an unsupported kind: copy or save it again
    """
    if isinstance(error, OSError) and error.strerror:
        return PictureError(f"cannot open it: {error.strerror}")
    cause = " ".join(str(error).split())[:160]
    # These come from a library tripping over itself, and libpng's text is at times stray bytes.
    accidental = isinstance(error, LookupError | TypeError | AttributeError | ArithmeticError | UnicodeError)
    telling = not accidental and " " in cause and cause.isascii() and cause.isprintable()
    detail = f" ({cause})" if telling else ""
    return PictureError(
        f"this {kind} is cut short, damaged or of an unsupported kind{detail}: copy or save it again"
    )


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Drop the decoders' log records in this thread. They log flaws that they overcome, and those that they raise."""
    token = _may_log.set(False)
    try:
        yield
    finally:
        _may_log.reset(token)
