"""Draws docs/teaching.jpg from scikit-image's photos: strokes on a picture, and the map that they give."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

import mottle

STROKES = {
    1: [[(30, 60), (70, 30), (130, 45)], [(25, 190), (40, 270), (30, 340)]],
    2: [[(400, 40), (460, 90), (480, 170)], [(330, 350), (410, 340), (470, 280)]],
    3: [[(190, 150), (250, 115), (310, 140)], [(180, 230), (240, 260), (320, 230)]],
}

rows, columns = np.indices((384, 512))
angles = np.arctan2(rows - 192, columns - 256)
is_middle = np.hypot(rows - 192, (columns - 256) / 1.15) < 112 + 14 * np.sin(5 * angles)
truth = np.where(is_middle, 2, columns > 256 + 40 * np.sin(rows / 45))
picture = np.choose(truth, [photo[:384] for photo in (data.brick(), data.grass(), data.gravel())])
marks = np.zeros_like(picture)
for value, lines in STROKES.items():
    cv2.polylines(marks, np.array(lines), False, value, 6)

result = mottle.texture_map(picture, annotations=marks)
colors = np.array([(0, 0, 0), *(result.colors[value] for value in STROKES)])
marked = np.where(marks[..., None], colors[marks], picture[..., None])
mapped = (picture[..., None] + colors[result.pictures[0].labels]) // 2
both = np.hstack([marked, np.full((384, 12, 3), 255), mapped]).astype(np.uint8)
Image.fromarray(both).save(Path(__file__).parents[1] / "docs/teaching.jpg", quality=70)
