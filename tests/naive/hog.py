"""HOG, one vote at a time."""

from itertools import product

import numpy as np


def gradients(image, gamma, style):
    """Magnitudes, and angles in degrees, of the strongest channel."""
    pixels = np.atleast_3d(image).astype(float) ** (0.5 if gamma else 1)
    padded = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), mode="reflect")
    across, down = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    strength = across**2 + down**2
    strongest = strength.argmax(axis=2, keepdims=True)
    if style == "opencv":
        tail = pixels.shape[1] // 4 * 4
        strongest[:, tail:] = pixels.shape[2] - 1 - strength[:, tail:, ::-1].argmax(axis=2, keepdims=True)
    across, down = (np.take_along_axis(part, strongest, 2)[..., 0] for part in (across, down))
    return np.hypot(across, down), np.degrees(np.arctan2(down, across))


def raw_blocks(image, bins, cell, block, stride, signed, gamma=False, style="opencv"):
    """The values before normalisation."""
    magnitudes, angles = gradients(image, gamma, style)
    turn, cells = 360 if signed else 180, block // cell
    tops, lefts = (range(0, side - block + 1, stride) for side in magnitudes.shape)
    blocks = np.zeros((len(tops), len(lefts), cells, cells, bins))
    for (i, top), (j, left), y, x in product(enumerate(tops), enumerate(lefts), range(block), range(block)):
        vote, position = magnitudes[top + y, left + x], angles[top + y, left + x] % turn * bins / turn
        if style == "skimage":
            blocks[i, j, y // cell, x // cell, int(position)] += vote / cell**2
            continue
        vote *= np.exp(-((y - block / 2) ** 2 + (x - block / 2) ** 2) / (2 * (block / 4) ** 2))
        shares = np.outer(
            *(np.maximum(0, 1 - abs((at + 0.5) / cell - 0.5 - np.arange(cells))) for at in (y, x))
        )
        lower, part = divmod(position - 0.5, 1)
        blocks[i, j, :, :, int(lower) % bins] += vote * shares * (1 - part)
        blocks[i, j, :, :, int(lower + 1) % bins] += vote * shares * part
    return (blocks if style == "skimage" else blocks.transpose(1, 0, 3, 2, 4)).ravel()
