"""What the search for copies works out from fingerprints."""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.features.copies.bandpass import BANDPASS, quantized, spots_and_levels
from mottle.features.copies.landmarks import LANDMARKS, SPELLINGS, landmark_keys
from mottle.features.copies.lookalikes import lookalike_share
from mottle.features.copies.poses import extents
from mottle.features.copies.registration import Samples
from mottle.features.copies.rings import RING_POINTS
from mottle.parallel import Pool

_CHUNK = 64
_LOOKALIKE_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Prepared:
    """Some pictures, ready to be searched."""

    fingerprints: Array
    bandpass: Array
    keys: Integers
    """Their `landmark_keys`."""

    rings: Floats
    """Their band-passed values at `RING_POINTS`."""

    @classmethod
    def of(cls, fingerprints: Array, pool: Pool) -> "Prepared":
        count = len(fingerprints)
        keys = np.empty((count, LANDMARKS, SPELLINGS), np.int64)
        made = cls(
            fingerprints, np.empty(count, BANDPASS), keys, np.empty((count, len(RING_POINTS)), np.float32)
        )

        def prepare(start: int) -> None:
            part = slice(start, start + _CHUNK)
            spots, levels = spots_and_levels(made.thumbnails[part])
            made.bandpass["values"][part], made.bandpass["step"][part] = quantized(spots)
            made.keys[part] = landmark_keys(spots, levels)
            made.rings[part] = Samples.of(made.bandpass[part], RING_POINTS, extents(made.shapes[part])).values

        list(pool.local.map(prepare, range(0, count, _CHUNK)))
        return made

    @property
    def thumbnails(self) -> Array:
        return self.fingerprints["grey"]

    @property
    def shapes(self) -> Floats:
        return self.fingerprints["shape"]

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, which: Integers) -> "Prepared":
        return Prepared(*(each[which] for each in vars(self).values()))

    def __add__(self, other: "Prepared") -> "Prepared":
        return Prepared(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def have_no_lookalike(self, which: Integers, unexplained: Floats) -> Mask:
        """Whether some of these pictures were matched far more closely than a look-alike would match them."""
        if not len(which):
            return np.zeros(0, bool)
        pictures, position = np.unique(which, return_inverse=True)
        rival = lookalike_share(self.thumbnails[pictures], self.bandpass[pictures])[position]
        return np.asarray(unexplained < _LOOKALIKE_SHARE * rival)
