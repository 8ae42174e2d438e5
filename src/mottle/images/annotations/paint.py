"""Finds the colours that someone painted with, among the soft edges, blends and noise that came with them.

A colour is a vector from the background, so a brush's soft edge lies along the ray of its colour. A colour is solid
if its pixels mostly meet only themselves and the background. Rays are claimed by the solid colours and then by the
heaviest of the rest. A cluster is dropped if it lies, both in colour and in the picture, between others.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle.errors import DataError
from mottle.images.annotations.legends import MOST_CLASSES, SAME_COLOR, Category, require_few_classes
from mottle.images.annotations.raster_files import OPAQUE, PHOTO, WHITE, packed, unpacked
from mottle.images.annotations.runs import Runs, extents

_SOLID_CONTACT = 0.95
"""Sides shared with other colours, for each pixel. A fringe has at least one, and a stroke four pixels wide 0.6."""
_SOLID_PIXELS = 6
_FAINT, _FAINT_ALPHA = 48, 24
_PAPER_SHARE, _ERASED_PAPER_SHARE = 1 / 3, 0.75
_RAY_DEGREES, _LOSSY_RAY_DEGREES = 5, 12
_LOSSY_RIPPLE, _LOSSY_SOLID_PIXELS, _LOSSY_DIMMING = 28, 16, 0.22
_WIDE_PIXELS = 200
_MOST_DENSE = 2**26
_ENCLOSED = 0.3
"""The share of its outline that a blend has in common with other paint, at the least."""
_STRAY = 0.1
_MOST_OVERLAP = 1.85
"""Where two translucent strokes overlap, their shares add up to less than 2."""
_MOST_CLUSTERS, _MOST_AROUND = 400, 12
_MOST_STRAY = 0.25
_PHOTO_COVER, _EVEN_RUN, _EVEN_SHARE = 0.5, 6, 0.3


def solid_values(runs: Runs) -> Mask:
    """For each distinct value, in order, whether it makes areas or lines of its own and not only fringes."""
    values, index, areas = runs.areas
    one, other, sides = runs.contacts()
    is_same = index[one] == index[other]
    foreign = np.bincount(index[one], sides * ~is_same, len(values))
    stacked = np.bincount(one, sides * is_same, len(runs)) - runs.lengths
    interior = np.bincount(index, np.minimum(stacked, runs.lengths - 2).clip(0), len(values))
    is_apart = (foreign < _SOLID_CONTACT * areas) & ((areas >= _SOLID_PIXELS) | (foreign == 0))
    return np.asarray(is_apart | (interior >= np.maximum(2 * _SOLID_PIXELS, _STRAY * areas)))


def read_paint(runs: Runs, is_lossy: bool) -> tuple[Runs, list[Category]]:
    """From runs of RGBA to runs that number the painted colours from 1, and those colours."""
    pixels = runs.shape[0] * runs.shape[1]
    is_layer = runs.lengths[runs.values >= OPAQUE].sum() < pixels
    plain = max(runs.lengths[runs.values == each].sum() for each in (OPAQUE, WHITE))
    runs, paper = _without_alpha(runs) if is_layer else runs, None
    if not is_layer or plain > _ERASED_PAPER_SHARE * pixels:  # An eraser makes paper transparent.
        runs, paper = _without_paper(runs)
    values, index, areas = runs.areas
    solid = solid_values(runs)
    colors = unpacked(values)[:, :3]
    if not len(runs):
        return runs, []
    vectors = np.column_stack([colors - 128, np.full(len(colors), 128)]) if paper is None else colors - paper
    vectors = vectors.astype(np.float32)
    is_hard = not is_lossy and bool(solid.all())
    if is_hard:
        require_few_classes(len(values))
        seeds = np.argsort(-areas, kind="stable")
        clusters, sure = np.argsort(seeds), len(seeds)
    else:
        strength = np.linalg.norm(vectors, axis=1)
        _refuse_photo(runs, areas[solid].sum(), strength[index] >= _FAINT)
        even = np.bincount(index, _plateaus(runs, strength[index])) if is_lossy else areas * solid
        seeds, clusters, sure = _clusters(vectors, areas, even, is_lossy)
    is_exact = np.isin(np.arange(len(values)), seeds)[index]
    owners = _adopted(runs, clusters[index], is_exact, vectors[seeds[:sure]])
    kept = _unblended(runs, owners, vectors[seeds], sure, is_lossy)
    require_few_classes(len(kept))
    if is_hard or not kept:
        classes = np.zeros(len(values), np.int64)
        classes[seeds[kept]] = np.arange(len(kept)) + 1
        labels = runs.with_values(classes[index])
    else:
        classes = _nearest(vectors, vectors[seeds[kept]])
        is_exact = np.isin(np.arange(len(values)), seeds[kept])[index] & (classes[index] > 0)
        labels = _without_fringes(replace(runs, values=classes[index]), is_exact)
    noises = [SAME_COLOR * (is_lossy / 2 + (each >= sure)) for each in kept]
    categories = [
        Category(color=(red, green, blue), noise=noise)
        for (red, green, blue), noise in zip(colors[seeds[kept]].tolist(), noises, strict=True)
    ]
    return labels, categories


def _without_alpha(runs: Runs) -> Runs:
    """The pixels that are at least half as opaque as their stroke gets, made opaque."""
    runs = runs[runs.values >> 24 > 0]
    rgba = unpacked(runs.values)
    colors, alpha = rgba[:, :3], rgba[:, 3]
    # Colours that were multiplied by alpha, or blended with white, stay within its reach.
    for matte in (0, 255):
        if (
            len(alpha)
            and alpha.min() < alpha.max()
            and (np.abs(colors - matte).max(axis=1) <= alpha + 1).all()
        ):
            colors = np.rint(matte + (colors - matte) * 255 / alpha[:, None]).clip(0, 255)
            break
    strokes = replace(runs, values=np.ones_like(alpha)).components()
    peaks = extents(strokes, alpha, alpha, len(runs))[1][strokes]
    is_solid = solid_values(runs)[runs.areas[1]]
    is_kept = ((2 * alpha >= peaks) | is_solid) & (alpha >= min(_FAINT_ALPHA, alpha.max(initial=0) / 2))
    return runs.with_values(packed(colors.astype(np.uint8)) * is_kept)


def _without_paper(runs: Runs) -> tuple[Runs, Array]:
    """The background is white if there is much of it, and otherwise black, even where no pixel has that colour."""
    colors = unpacked(runs.values)[:, :3]
    is_white, is_black = colors.min(axis=1) >= 240, colors.max(axis=1) <= 15
    white, black = runs.lengths[is_white].sum(), runs.lengths[is_black].sum()
    on_white = white > max(black, _PAPER_SHARE * runs.lengths.sum())
    values, _, areas = runs[is_white if on_white else is_black].areas
    paper = values[areas.argmax()] if len(values) and (on_white or OPAQUE not in values) else OPAQUE
    return runs[runs.values != paper], unpacked(np.array([paper]))[0, :3]


def _refuse_photo(runs: Runs, solid_pixels: float, is_strong: Mask) -> None:
    """Paint that covers most of a picture is mostly even. The changes in a photo's pixels lead everywhere."""
    covered = runs.lengths[is_strong].sum()
    uneven = runs.lengths[runs.lengths < _EVEN_RUN].sum()
    pixels = runs.shape[0] * runs.shape[1]
    if uneven > (1 - _EVEN_SHARE) * pixels and solid_pixels < _PHOTO_COVER * pixels and len(runs) > 256:
        raise DataError(PHOTO)
    if covered > _PHOTO_COVER * pixels and solid_pixels < _PHOTO_COVER * covered:
        areas = np.sort(runs[is_strong].with_values(runs.values[is_strong] & 0xFFF8F8F8).areas[2])[::-1]
        if areas[:8].sum() < 0.7 * covered or solid_pixels < _STRAY * covered:
            raise DataError(PHOTO)


def _plateaus(runs: Runs, strength: Floats) -> Array:
    """For each run, its pixels if it is where a stroke is even and at its strongest. JPEG leaves no colour solid."""
    if runs.shape[0] * runs.shape[1] > _MOST_DENSE:
        return runs.lengths
    colors = replace(runs, values=runs.values & 0xFFFFFF).dense().view(np.uint8).reshape(*runs.shape, 4)
    levels = replace(runs, values=(strength / 2).astype(np.int64)).dense().astype(np.uint8)
    rows, lefts, rights = runs.spans
    at, square = (rows, (lefts + rights) // 2), np.ones((3, 3), np.uint8)
    is_even = cv2.morphologyEx(colors, cv2.MORPH_GRADIENT, square)[at].max(axis=1) <= _LOSSY_RIPPLE
    return np.asarray(
        runs.lengths * (is_even & (levels[at] >= 0.85 * cv2.dilate(levels, square, iterations=6)[at]))
    )


def _clusters(vectors: Floats, areas: Array, even: Array, is_lossy: bool) -> tuple[Array, Array, int]:
    """The colour that stands for each cluster, each colour's cluster or -1, and how many of the first are solid.

    ``even`` counts each colour's pixels that are solid.
    """
    strength = np.linalg.norm(vectors, axis=1)
    rays = vectors / np.maximum(strength, 1)[:, None]
    narrowest = np.cos(np.radians(_LOSSY_RAY_DEGREES if is_lossy else _RAY_DEGREES))
    clusters, seeds, is_free = np.full(len(vectors), -1), list[int](), strength >= _FAINT

    def claim(number: int, members: Mask) -> None:
        clusters[is_free & members] = number
        is_free[members] = False

    def near(seed: int) -> Mask:
        return np.asarray(
            np.linalg.norm(vectors - vectors[seed], axis=1) < SAME_COLOR / (1 if is_lossy else 2)
        )

    def densest(points: Floats, weights: Array) -> Mask:
        cells = np.unique(np.rint(points) @ 64.0 ** np.arange(points.shape[1]), return_inverse=True)[1]
        return np.asarray((cells == np.bincount(cells, weights).argmax()) & (weights > 0))

    while (even := even * is_free).any() and len(seeds) < _MOST_CLUSTERS:
        seed = int(np.argmax(even * densest(vectors / 16, even) if is_lossy else even))
        if is_lossy and even[near(seed)].sum() < _LOSSY_SOLID_PIXELS:
            break
        # JPEG dims a narrow stroke more than a wide one.
        is_dimmed = (
            is_lossy & (even < _WIDE_PIXELS) & (np.abs(strength / strength[seed] - 1) < _LOSSY_DIMMING)
        )
        claim(len(seeds), near(seed) | (is_dimmed & _along(rays, rays[seed], narrowest)))
        seeds.append(seed)
    sure = len(seeds)
    for number, seed in enumerate(seeds):
        claim(number, _along(rays, rays[seed], narrowest))
    while is_free.any() and len(seeds) < _MOST_CLUSTERS:
        weights = areas * strength**2 * is_free
        peak = densest(rays * 12, weights)
        members = peak | (is_free & _along(rays, weights[peak] @ rays[peak], narrowest))
        seed = _typical(np.flatnonzero(members), vectors, strength, areas)
        claim(len(seeds), near(seed) | members | _along(rays, rays[seed], narrowest))
        seeds.append(seed)
    if areas[is_free].sum() > _MOST_STRAY * areas.sum():
        raise DataError(f"it has more than {MOST_CLASSES} colours, so {PHOTO}")
    return np.array(seeds, np.intp), clusters, sure


def _along(rays: Floats, direction: Floats, narrowest: float) -> Mask:
    return np.asarray(rays @ direction >= narrowest * np.linalg.norm(direction))


def _typical(members: Array, vectors: Floats, strength: Floats, areas: Array) -> int:
    """Of some colours along a ray, the one nearest to the middle of the strongest fifth."""
    members = members[np.argsort(-strength[members], kind="stable")]
    strong = members[: np.searchsorted(np.cumsum(areas[members]), areas[members].sum() / 5) + 1]
    middle = np.average(vectors[strong], axis=0, weights=areas[strong])
    return int(strong[np.linalg.norm(vectors[strong] - middle, axis=1).argmin()])


def _adopted(runs: Runs, clusters: Array, is_exact: Mask, solids: Floats) -> Array:
    """Each run's cluster. Pale and strong paint share a ray, so there a fringe goes to the one that it touches."""
    rays = solids / np.maximum(np.linalg.norm(solids, axis=1, keepdims=True), 1e-6)
    share_ray = np.pad(rays @ rays.T >= np.cos(np.radians(_LOSSY_RAY_DEGREES)), (0, 1))
    if share_ray.sum() <= len(solids):
        return clusters
    (one, other, _), clusters, is_settled = runs.contacts(), clusters.copy(), is_exact.copy()
    for _ in range(2):
        solid = clusters.clip(-1, len(solids))
        moves = is_settled[other] & ~is_settled[one] & share_ray[solid[one], solid[other]]
        clusters[one[moves]], is_settled[one[moves]] = clusters[other[moves]], True
    return clusters


def _unblended(runs: Runs, clusters: Array, vectors: Floats, sure: int, is_lossy: bool) -> list[int]:
    """The clusters that are classes, given each run's. The first ``sure`` are solid."""
    runs, count = runs.with_values(clusters + 1), len(vectors)
    index, (one, other, sides) = runs.values - 1, runs.contacts()
    areas = np.bincount(index, runs.lengths, count)
    shared = np.bincount(index[one] * count + index[other], sides, count**2).reshape(count, count)
    outlines = np.bincount(index, 2 * runs.lengths + 2, count) - shared.diagonal()
    np.fill_diagonal(shared, 0)
    strokes = replace(runs, values=np.ones_like(index)).components()
    is_full = runs.lengths.sum() >= _PHOTO_COVER * runs.shape[0] * runs.shape[1]
    order, kept = np.argsort(-areas, kind="stable").tolist(), list[int]()
    for rank, each in enumerate(order):
        enclosed = shared[each].sum() / max(outlines[each], 1)
        if enclosed < _ENCLOSED:
            is_blend = each >= sure and areas[each] < min(_SOLID_PIXELS, _STRAY * areas.max())
        elif each < sure:  # Where translucent strokes overlap, or else a class that borders on others.
            around = [k for k in order[:rank] if shared[each, k]][:_MOST_AROUND]
            is_paler = (
                len(around) == 1 and vectors[each] @ vectors[each] < vectors[around[0]] @ vectors[around[0]]
            )
            is_blend = not (is_full or is_paler) and _is_between(
                vectors[each], vectors[around], 5 + 15 * is_lossy
            )
        else:
            touching = np.bincount(index[np.isin(strokes, strokes[index == each])], minlength=count)
            around = [k for k in kept if touching[k]][:_MOST_AROUND]
            is_even = np.count_nonzero(index == each) * 2 < areas[each] and areas[each] >= 64
            share = areas[each] / areas[around].max() if around else 1
            is_blend = (share < _STRAY and not is_even) or (
                share < 2 * (enclosed - _ENCLOSED) and _is_between(vectors[each], vectors[around], SAME_COLOR)
            )
        if not is_blend:
            kept.append(each)
    return kept


def _is_between(vector: Floats, others: Floats, tolerance: float) -> bool:
    """Whether a colour is a mixture of the background and at most two others."""
    for pair in combinations_with_replacement(others, 2):
        basis = np.transpose(pair)
        shares = np.linalg.lstsq(basis, vector)[0].clip(0)
        is_mixture = shares.sum() < _MOST_OVERLAP or np.array_equal(*pair)
        if is_mixture and np.linalg.norm(basis @ shares - vector) < tolerance:
            return True
    return False


def _nearest(vectors: Floats, paints: Floats) -> Array:
    """The number from 1 of the paint that each colour is at least half of, with the background, or else 0."""
    classes, least = np.zeros(len(vectors), np.int64), np.full(len(vectors), np.inf)
    for number, paint in enumerate(paints, 1):
        share = vectors @ paint / (paint @ paint)
        off_ray = np.linalg.norm(vectors - share[:, None] * paint, axis=1)
        cost = off_ray + 0.2 * np.linalg.norm(vectors - paint, axis=1)
        fits = (share >= 0.5) & (off_ray < 0.35 * share * np.linalg.norm(paint))
        classes = np.where(cost < least, number * fits, classes)
        least = np.minimum(least, cost)
    return classes


def _without_fringes(labels: Runs, is_exact: Mask) -> Runs:
    """Leave out the slivers along a stroke whose blend happens to be like another class's colour."""
    exact = labels[is_exact]
    labels = labels.merged()
    pieces = labels.components()
    one, other, sides = labels.contacts()
    areas = np.bincount(pieces, labels.lengths)
    foreign = np.bincount(pieces[one], sides * (labels.values[one] != labels.values[other]), len(areas))
    owners = pieces[np.searchsorted(labels.starts, exact.starts, "right") - 1]
    exact_areas = np.bincount(owners, exact.lengths, len(areas))
    is_sliver = (foreign >= _SOLID_CONTACT * areas) & (2 * exact_areas < areas)
    inner = np.bincount(pieces[one], sides * (labels.values[one] == labels.values[other]), len(areas))
    outlines = np.bincount(pieces, 2 * labels.lengths + 2) - inner
    class_areas = np.bincount(labels.values, labels.lengths)[labels.values]
    is_overlap = (foreign >= _ENCLOSED * outlines) & (exact_areas == 0)
    return labels[~(is_sliver[pieces] | (is_overlap[pieces] & (areas[pieces] < _STRAY * class_areas)))]
