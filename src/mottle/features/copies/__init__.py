"""Finding pictures that are one picture re-encoded, resized or shifted by a few pixels."""

from mottle.features.copies.fingerprints import FINGERPRINT, fingerprint
from mottle.features.copies.sets import copy_sets

__all__ = ["FINGERPRINT", "copy_sets", "fingerprint"]
