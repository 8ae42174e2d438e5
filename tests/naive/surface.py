import numpy as np

LINES = [(0, 1), (1, -1), (1, 0), (1, 1)]
ACROSS = [(2, 0), (2, -1), (1, -1), (1, -2), (0, 2), (1, 2), (1, 1), (2, 1)]


def _along(direction, half):
    angle = direction * np.pi / 8
    step = np.array([np.sin(angle), np.cos(angle)]) / max(abs(np.sin(angle)), abs(np.cos(angle)))
    return [np.rint(step * t).astype(int) for t in range(-half, half + 1)]


def _shifted(plane, step, shape=None):
    """The mirrored plane from a step down and across."""
    height, width = shape or plane.shape
    return np.pad(plane, 24, "symmetric")[24 + step[0] :, 24 + step[1] :][:height, :width]


def _cells(values, side):
    return values.reshape(len(values) // side, side, -1, side)


def mean_squares(plane):
    """Of slopes, valleys and ridges in blocks of 4×4, for a plane of whole cells."""
    found = []
    for step in np.array(LINES):
        after, before, length = _shifted(plane, step), _shifted(plane, -step), np.hypot(*step)
        bend = (after + before - 2 * plane) / length**2
        found += [(after - before) / length, bend.clip(min=0), bend.clip(max=0)]
    return np.array([_cells(each**2, 4).mean(axis=(1, 3)) for each in found])


def lines(plane):
    """Before they are scaled by their mean, for a plane of any shape."""
    shape, found = [side + -side % 8 for side in plane.shape], []
    for direction, side in enumerate(np.array(ACROSS)):
        middle, left, right = (
            np.mean([_shifted(plane, step + sign * side, shape) for step in _along(direction, 4)], axis=0)
            for sign in (0, -1, 1)
        )
        for depth in (np.minimum(left, right) - middle, middle - np.maximum(left, right)):
            roots = np.sqrt(_cells(depth, 8).max(axis=(1, 3)).clip(min=0))
            found.append(np.mean([_shifted(roots, step) for step in _along(direction, 2)], axis=0) ** 2)
    return np.array(found)
