import os
import zipfile

import numpy as np
import pytest
from PIL import Image

from mottle.errors import OutputError
from mottle.io.outputs import check_output, is_own_picture, replacing, save_picture

KINDS = ["classifier", "faces", "features", "report", "table", "picture"]


def accepted_as(path):
    kinds = []
    for kind in KINDS:
        try:
            check_output(path, kind)
        except OutputError:
            continue
        kinds.append(kind)
    return kinds


@pytest.mark.parametrize(
    ("content", "kinds"),
    [
        (b"", KINDS),
        (b"my notes on mottle", []),
        (b"PK\x03\x04 damaged", []),
        (b"PAR1 damaged", []),
        (b"<!doctype html><title>mottle</title>", []),
        (b'<!doctype html><meta name="generator" content="mottle 1">', ["report"]),
        (b"path,label\na.png,wool\n", []),
        (b"path,label,notes\na.png,wool,torn\n", []),
        (b"path,label,x1,y1,x2,y2\na.png,wool,0,0,5,5\n", []),
        (b"path,label,probability,unfamiliar\n", ["table"]),
        (b"path,lbp_0,lbp_1\n", []),
    ],
)
def test_a_file_is_known_by_its_content(tmp_path, content, kinds):
    (tmp_path / "out").write_bytes(content)
    assert accepted_as(tmp_path / "out") == kinds


@pytest.mark.parametrize(
    ("member", "kinds"), [("mottle.npy", ["faces"]), ("mottle-features.npy", ["features"]), ("arr_0.npy", [])]
)
def test_an_archive_is_known_by_its_member(tmp_path, member, kinds):
    with zipfile.ZipFile(tmp_path / "out", "w") as archive:
        archive.writestr(member, '{"format": 1, "kind": "faces"}')
    assert accepted_as(tmp_path / "out") == kinds


@pytest.mark.parametrize(("key", "kinds"), [("mottle", ["features"]), ("pandas", [])])
def test_parquet_is_known_by_its_metadata(tmp_path, key, kinds):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.table({"a": [1]}, metadata={key: "{}"}), tmp_path / "out")
    assert accepted_as(tmp_path / "out") == kinds


@pytest.mark.parametrize("suffix", ["png", "tiff", "JPG"])
def test_saved_pictures_carry_the_mark(tmp_path, suffix):
    pixels = np.full((9, 12, 3), 128, np.uint8)
    ours, theirs = tmp_path / f"ours.{suffix}", tmp_path / f"theirs.{suffix}"
    save_picture(ours, pixels)
    Image.fromarray(pixels).save(theirs, comment="mottle", description="mottle")
    with Image.open(ours) as image:
        assert np.array_equal(image, pixels)
    assert accepted_as(ours) == ["picture"]
    assert not is_own_picture(theirs)
    with pytest.raises(OutputError, match="exists"):
        save_picture(theirs, pixels)


def test_inputs_folders_and_impossible_places_are_refused(tmp_path):
    path = tmp_path / "in.csv"
    path.touch()
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(OutputError, match="also an input"):
        check_output(tmp_path / "link", "table", [np.zeros(3), str(path)])
    with pytest.raises(OutputError, match="is a folder"):
        check_output(tmp_path, "classifier")
    with pytest.raises(OutputError, match="is not a folder"):
        check_output(path / "deep" / "out", "classifier")


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), OutputError)]
)
def test_a_failed_write_leaves_the_old_file_alone(tmp_path, fault, raised):
    path = tmp_path / "out.csv"
    path.write_text("path,distance\n")
    with pytest.raises(raised), replacing(path, "table") as temporary:
        temporary.write_text("half")
        raise fault
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "path,distance\n"


def test_output_has_normal_permissions_and_keeps_a_link(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "link").symlink_to(tmp_path / "target")
    with replacing(os.fspath(tmp_path / "link"), "classifier") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "target").read_text() == "new"
    assert (tmp_path / "target").stat().st_mode == (tmp_path / "plain").stat().st_mode
