"""Label pictures keep their stored values, and lie as their pictures do."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from imagecodecs import png_encode
from PIL import Image

from mottle.images.decode import read_picture
from mottle.images.label_pictures import list_label_pictures, read_labels
from mottle.images.sources import Source

LABELS = np.arange(12, dtype=np.uint8).reshape(3, 4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_its_picture_is(tmp_path, orientation):
    tifffile.imwrite(path := tmp_path / "labels.tif", LABELS, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(read_labels(path), read_picture(Source("picture", path)).pixels)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_deep_png_keeps_its_values(tmp_path, channels):
    deep = LABELS.astype(np.uint16) * 100
    (path := tmp_path / "labels.png").write_bytes(png_encode(np.dstack([deep] * channels)))
    np.testing.assert_array_equal(read_labels(path), deep)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_pillow_image_is_one_label_picture(mode):
    [picture] = list_label_pictures(Image.fromarray(LABELS).convert(mode), 1)
    np.testing.assert_array_equal(read_labels(picture), LABELS)


@pytest.mark.parametrize("names", [["a.png"], ["a.png", "b.png"]])
def test_any_column_of_paths_serves_as_a_list(names):
    pd = pytest.importorskip("pandas")
    for column in (iter(names), np.array(names), pd.Series(names, index=range(5, 5 + len(names)))):
        assert list_label_pictures(column, len(names)) == list(map(Path, names))
