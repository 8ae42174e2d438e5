"""Turns what decoders raise and log into one message of mottle's."""

import logging
import traceback

from mottle.errors import PictureError

CUT_SHORT = "the file is cut short; copy or download it again"


def unreadable(kind: str, error: Exception) -> PictureError:
    """The error for a file on which a library failed, with that library's words where they tell something.

    >>> print(unreadable("TIFF file", ValueError("corrupted IFD structure")))
    this TIFF file is cut short, damaged or of an unsupported kind (corrupted IFD structure): copy or save it again
    >>> print(unreadable("TIFF file", IndexError(0)))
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


def _is_for_another_caller(_: logging.LogRecord) -> bool:
    """Decoders log flaws that they overcome, and those that they then raise. Only mottle's calls are hushed."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return not any(name.startswith("mottle.") and name != __name__ for name in callers)


for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addFilter(_is_for_another_caller)
