"""Finding pictures that are one picture re-encoded, resized, shifted, mirrored, turned or changed in tone."""

from mottle.features.copies.fingerprints import FINGERPRINT, fingerprint
from mottle.features.copies.sets import copy_sets
from mottle.features.copies.signing import check_signatures, recognized, signatures

__all__ = ["FINGERPRINT", "check_signatures", "copy_sets", "fingerprint", "recognized", "signatures"]
