"""From fingerprints to sets of copies."""

import numpy as np

from mottle.arrays import Array, Integers, Mask
from mottle.features.copies.landmarks import candidates
from mottle.features.copies.verdicts import are_copies
from mottle.learning.splits import connected, numbered
from mottle.parallel import Pool

_ROUNDS = (1, 1, 2, 3)
"""How many more candidates each picture puts forward in each round. Those already joined are passed over."""

_CHUNK = 512


def copy_sets(fingerprints: Array, digests: Array, pool: Pool) -> Integers:
    """A number for each picture, from 0 in order of appearance, shared by identical pictures and near-copies.

    >>> from mottle.features.copies import fingerprint
    >>> scene = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    >>> crops = [scene[:64, :64], scene[100:164, :64], scene[3:67, 5:69]]
    >>> copy_sets(np.stack([fingerprint(crop) for crop in crops]), np.arange(3), Pool()).tolist()
    [0, 1, 0]
    """
    sets = numbered(digests.tolist())
    distinct = np.unique(sets, return_index=True)[1]
    if len(distinct) < 2:
        return sets
    found = candidates(fingerprints, distinct, pool.local)

    def judge(chunk: Integers) -> Integers:
        return chunk[are_copies(fingerprints, found.pairs[chunk], found.shifts[chunk])]

    waiting = np.arange(len(found.pairs))
    for quota in _ROUNDS:
        ends = sets[found.pairs[waiting]]
        waiting = waiting[ends[:, 0] != ends[:, 1]]
        if not len(waiting):
            break
        chosen = _foremost(found.pairs[waiting], len(sets), quota)
        tried, waiting = waiting[chosen], waiting[~chosen]
        tried = tried[np.argsort(found.pairs[tried, 0], kind="stable")]
        chunks = np.split(tried, range(_CHUNK, len(tried), _CHUNK))
        joined = found.pairs[np.concatenate(list(pool.local.map(judge, chunks)))]
        sets = connected(int(sets.max()) + 1, sets[joined])[sets]
    return sets


def _foremost(pairs: Integers, count: int, quota: int) -> Mask:
    """Which pairs are chosen if each of ``count`` pictures takes its first free one, ``quota`` times over."""
    chosen = np.zeros(len(pairs) + 1, bool)
    for _ in range(quota):
        free = np.flatnonzero(~chosen[:-1])
        first = np.full(count, len(pairs))
        for ends in pairs[free].T:
            np.minimum.at(first, ends, free)
        chosen[first] = True
    return chosen[:-1]
