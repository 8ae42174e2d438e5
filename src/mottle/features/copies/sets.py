"""From fingerprints to sets of copies."""

import numpy as np

from mottle._core.arrays import Array, Integers
from mottle.features.copies.fingerprints import reach
from mottle.features.copies.landmarks import sharing_landmarks
from mottle.features.copies.poses import Candidates, extents, foremost
from mottle.features.copies.registration import (
    GRID_POINTS,
    LEAST_CORRELATION,
    Samples,
    correlations,
    differ_in_noise,
    register,
)
from mottle.features.copies.rings import SHRINKING, RingIndex
from mottle.features.copies.verification import Prepared, are_augmented, are_copies
from mottle.learning.splits import connected, numbered
from mottle.parallel import Pool, serial_blas

_CORRELATED = 10
"""How many of its pairs with most votes each picture puts forward."""

_RING_SEARCHES = 4
_CHUNK = 512


def copy_sets(fingerprints: Array, digests: Array, pool: Pool) -> Integers:
    """A number for each picture, from 0 in order of appearance, shared by identical pictures and near-copies.

    Args:
        fingerprints: A `fingerprint` for each picture.
        digests: A number for each, equal only for identical pictures.
        pool: The threads to work on.

    >>> from mottle.features.copies import fingerprint
    >>> scene = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    >>> crops = [scene[:64, :64], scene[100:164, :64], scene[3:67, 5:69], np.rot90(scene[:64, :64]) // 2]
    >>> copy_sets(np.stack([fingerprint(crop) for crop in crops]), np.arange(4), Pool()).tolist()
    [0, 1, 0, 0]
    """
    return sets_among(Prepared.of(fingerprints, pool), digests, pool)


@serial_blas()
def sets_among(
    pictures: Prepared, digests: Array, pool: Pool, *, augmented: bool = True, since: int = 0
) -> Integers:
    """`copy_sets`, in which copies that were mirrored, turned or changed in tone count only if ``augmented``.

    The pictures before the index ``since`` are not compared with one another.
    """
    sets = numbered(digests.tolist())
    distinct = np.unique(sets, return_index=True)[1]
    if len(distinct) < 2:
        return sets
    search = _Search(pictures if len(distinct) == len(sets) else pictures[distinct], pool.local, augmented)
    return search.run(int(np.searchsorted(distinct, since)))[sets]


class _Search:
    def __init__(self, pictures: Prepared, pool: Pool, augmented: bool) -> None:
        self.pictures, self.pool, self.augmented = pictures, pool, augmented
        self.samples = Samples.of(pictures.bandpass, GRID_POINTS)
        self.sets: Integers = np.arange(len(pictures))

    def run(self, since: int) -> Integers:
        pictures = self.pictures
        found = sharing_landmarks(pictures.keys, reach(pictures.shapes), self.pool)
        self._join(found[foremost(found.pairs, _CORRELATED) & (found.pairs[:, 1] >= since)])
        if not self.augmented or since == len(pictures):
            return self.sets
        sizes = extents(pictures.shapes)
        index = RingIndex(pictures.rings, sizes)
        asking = np.arange(since, len(pictures))
        # A picture's nearest copies hide its others, so those whose sets have grown ask again.
        for _ in range(_RING_SEARCHES):
            before = np.bincount(self.sets)[self.sets]
            parts = np.split(asking, range(_CHUNK, len(asking), _CHUNK))
            first, *rest = self.pool.map(
                lambda part: index.candidates(pictures.bandpass, sizes, part, SHRINKING, self.sets), parts
            )
            self._join(sum(rest, first))
            asking = np.flatnonzero(np.bincount(self.sets)[self.sets] > before)
            if not len(asking):
                break
        return self.sets

    def _join(self, found: Candidates) -> None:
        """Try each picture's likeliest candidates, and go on to the next for as long as it finds copies."""
        correlation = correlations(self.samples, self.pictures.bandpass, found)
        kept = np.flatnonzero(correlation >= LEAST_CORRELATION)
        order = np.argsort(-correlation[kept], kind="stable")
        waiting = found[kept[order]]
        chosen = foremost(found.pairs[kept], 2)[order] | foremost(waiting.pairs, 1)
        while chosen.any():
            tried = np.flatnonzero(chosen)
            # Two pictures often choose each other, and the better pose will do.
            tried = tried[
                np.unique(np.sort(waiting.pairs[tried]) @ [len(self.sets), 1], return_index=True)[1]
            ]
            parts = np.split(tried, range(_CHUNK, len(tried), _CHUNK))
            joined = np.concatenate(list(self.pool.map(self._copies, [waiting[part] for part in parts])))
            self.sets = connected(int(self.sets.max()) + 1, self.sets[joined])[self.sets]
            ends = self.sets[waiting.pairs]
            waiting = waiting[~chosen & (ends[:, 0] != ends[:, 1])]
            chosen = np.asarray(np.isin(self.sets, self.sets[joined])[waiting.pairs].any(axis=1))
            chosen[chosen] = foremost(waiting.pairs[chosen], 2)

    def _copies(self, found: Candidates) -> Integers:
        """The pairs that are copies."""
        fit = register(self.samples, self.pictures.bandpass, self.pictures.thumbnails, found)
        alike = np.zeros(len(found), bool)
        unturned = (found.poses[:, :, :2] == np.eye(2)).all(axis=(1, 2))
        if (tried := unturned & np.isfinite(fit.unexplained)).any():
            alike[tried] = are_copies(
                self.pictures.fingerprints, found.pairs[tried], found.poses[tried, :, 2]
            )
            residuals = (fit.unexplained * fit.energy)[alike]
            alike[alike] = ~differ_in_noise(self.pictures.thumbnails, found.pairs[alike], residuals)
        if self.augmented:
            tried = ~alike & np.isfinite(fit.unexplained)
            fitted = Candidates(found.pairs, fit.poses)[tried]
            alike[tried] = are_augmented(self.pictures, fitted, fit.unexplained[tried])
        return np.asarray(found.pairs[alike])
