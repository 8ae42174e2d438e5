import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyarrow import parquet

from mottle import extract
from mottle.descriptors.registry import DESCRIPTORS
from tests.pictures import save, texture, texture_folder


def read_back(path):
    if path.endswith("npz"):
        with np.load(path, allow_pickle=False) as file:
            return file["paths"].tolist(), file["names"].tolist(), file["features"]
    if path.endswith("csv"):
        with Path(path).open(newline="") as stream:
            header, *rows = csv.reader(stream)
    else:
        table = parquet.read_table(path)
        header, rows = table.column_names, [list(row.values()) for row in table.to_pylist()]
    return [row[0] for row in rows], header[1:], np.array([row[1:] for row in rows], np.float32)


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
def test_each_row_has_its_path_and_each_column_a_name(mottle, suffix):
    texture_folder(Path("data"), 2)
    save(Path("data/a, b.png"), texture("grain", 9))
    Path("data/blobs/broken.png").write_text("x")
    for _ in range(2):
        assert mottle(f"features data --features lbp+hog:standardize -o f.{suffix}").status == 3
    paths, names, rows = read_back(f"f.{suffix}")
    assert (len(paths), len(set(names)), names[0]) == (7, 334, "lbp_0")
    np.testing.assert_array_equal(rows, extract(paths, "lbp+hog:standardize"))


def test_twelve_bit_files_are_not_nearly_black(mottle):
    for n in range(2):
        save(Path(f"deep/{n}.png"), np.rint(texture("blobs", n) * (4095 / 255)).astype(np.uint16))
    assert "4095" in mottle("features deep --features glcm -o f.npz").err
    np.testing.assert_array_equal(
        read_back("f.npz")[2], extract([texture("blobs", n) for n in range(2)], "glcm")
    )


def test_nothing_usable_leaves_no_file(mottle):
    Path("a.png").write_text("x")
    assert mottle("features a.png -o f.npz").status == 1
    assert [path.name for path in Path().iterdir()] == ["a.png"]


def test_the_help_lists_every_descriptor_and_a_slip_gets_the_nearest_name(mottle):
    text = mottle("features --help").out
    assert all(f"  {name} " in text for name in DESCRIPTORS)
    assert "mapping=riu2|raw" in text
    outcome = mottle("features . --features hgo -o f.npz")
    assert outcome.status == 2
    assert "did you mean 'hog'" in outcome.err


def test_show_writes_a_picture_but_never_over_its_input(mottle):
    before = save(Path("a.png"), texture("blobs", 0)).read_bytes()
    assert mottle("show a.png --features lbp+hog -o b.png").status == 0
    assert Image.open("b.png").width > 1000
    assert mottle("show a.png -o a.png").status == 1
    assert Path("a.png").read_bytes() == before
