"""What a kill, a repeat or an odd name does to the files that mottle writes."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import mottle as library
from mottle.io.atomic import atomically, copy_new, remove_leftovers
from mottle.io.outputs import save_picture
from tests.pictures import KINDS, save, texture, texture_folder

KILLED = """
import os, pathlib, shutil, signal, sys
from mottle.cli import run

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def copy_half(source, target):
    pathlib.Path(target).write_bytes(pathlib.Path(source).read_bytes()[:100])
    die()

replace = pathlib.Path.replace
shutil.copyfile = copy_half
pathlib.Path.replace = lambda path, target: die() if target.name == sys.argv[1] else replace(path, target)
run(sys.argv[2:])
"""
NAMES = ["x\r=2+2", "x\n=2+2", "x\t=2", 'a "b"', " blank", "'tis", "'=1", "a;=1+1", os.fsdecode(b"caf\xe9")]


def killed(line, before_renaming="nothing"):
    assert subprocess.run([sys.executable, "-c", KILLED, before_renaming, *line.split()]).returncode == -9


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def forbidden(*_):
    raise PermissionError


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_killed_copy_leaves_no_cut_picture(mottle, monkeypatch, hard_links):
    originals = sorted(path.read_bytes() for path in texture_folder(Path("photos"), 2).rglob("*.png"))
    killed(line := "group photos -k 1 --features lbp --copy-to sorted")
    assert [path.name[0] for path in Path("sorted/group-1").iterdir()] == ["."]
    if not hard_links:
        monkeypatch.setattr(os, "link", forbidden)
    assert mottle(line).status == 0
    with pytest.raises(FileExistsError):
        copy_new(Path(__file__), Path("sorted/group-1/0.png"))
    assert sorted(path.read_bytes() for path in Path("sorted/group-1").iterdir()) == originals


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.mottle"])
def test_a_csv_killed_apart_from_its_companion_can_be_made_again(mottle, name):
    query = next(texture_folder(Path("photos"), 2).rglob("*.png"))
    mottle("features photos -o rows.csv --features lbp")
    killed(line := "features photos -o rows.csv --features mean-rgb", name)
    assert mottle(f"similar {query} rows.csv").status == (0 if name == "rows.csv" else 1)
    assert [mottle(line).status, mottle(f"similar {query} rows.csv").status] == [0, 0]
    assert names_in(".") == ["photos", "rows.csv", "rows.csv.mottle"]


def test_a_file_that_is_being_written_is_no_leftover(tmp_path):
    with atomically(tmp_path / "a") as first:
        first.write_text("first")
        with atomically(tmp_path / "a") as second:
            second.write_text("second")
    assert (tmp_path / "a").read_text() == "first"


def test_another_users_unfinished_file_is_no_leftover(tmp_path, monkeypatch):
    (theirs := tmp_path / f".mottle-{0:08x}-{os.getppid() or 1}-{0:016x}").touch()
    monkeypatch.setattr(os, "kill", forbidden)
    remove_leftovers(tmp_path)
    assert theirs.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="zombies are found through /proc")
def test_a_zombies_unfinished_file_is_a_leftover(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        (leftover := tmp_path / f".mottle-{0:08x}-{process.pid}-{0:016x}").touch()
        remove_leftovers(tmp_path)
    assert not leftover.exists()


def test_annotated_copies_replace_only_their_own_pictures(mottle):
    save(Path("people/Eileen.png"), data.astronaut())
    mottle("faces enroll g.mottle people")
    for folder, pixels in {"a": data.astronaut(), "b": data.astronaut()[:, ::-1]}.items():
        save(Path(folder, "1.png"), pixels[:256, 128:384])
    mottle("faces identify g.mottle a --annotate seen")
    first = Path("seen/1.faces.jpg").read_bytes()
    for inputs in ("b", "b", "b a"):
        assert mottle(f"faces identify g.mottle {inputs} --annotate seen").status == 0
    assert names_in("seen") == ["1 (2).faces.jpg", "1.faces.jpg"]
    assert Path("seen/1.faces.jpg").read_bytes() == first

    with Image.open("seen/1.faces.jpg") as image:  # As releases that noted no origin saved it.
        save_picture("old/1.faces.jpg", np.asarray(image))
    before = Path("old/1.faces.jpg").read_bytes()
    mottle("faces identify g.mottle b --annotate old")
    assert (len(names_in("old")), Path("old/1.faces.jpg").read_bytes()) == (2, before)


def test_annotating_lists_its_folder_once(mottle, monkeypatch):
    save(Path("people/Eileen.png"), data.astronaut())
    mottle("faces enroll g.mottle people")
    for number in range(3):
        save(Path("photos", f"{number}.png"), data.astronaut()[number:256, 128:384])
    Path("seen").mkdir()
    Path("seen", f".mottle-{0:08x}-{0:016x}.jpg").touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(Path(folder).name) or listdir(folder))
    assert mottle("faces identify g.mottle photos --annotate seen").status == 0
    assert listed.count("seen") == 1
    assert names_in("seen") == [f"{number}.faces.jpg" for number in range(3)]


def test_saved_references_name_no_folder_outside_the_working_one(mottle, tmp_path):
    for kind in KINDS:
        save(tmp_path / "secret" / kind / "1.png", texture(kind, 1))
    own = save(tmp_path / "secret/grain/own.png", texture("grain", 2))
    direct = mottle("match -o kinds.mottle", tmp_path / "secret", own)
    assert direct.rows[0]["reference"] == str(own)
    assert b"secret" not in Path("kinds.mottle").read_bytes()
    assert set(library.load("kinds.mottle").names) == {"own.png", *(f"{kind}/1.png" for kind in KINDS)}
    assert mottle("match kinds.mottle", own).rows[0]["reference"] == "own.png"


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
def test_odd_names_come_back_from_feature_files(mottle, suffix):
    names = [str(save(Path(f"{name}.png"), texture("grain", seed))) for seed, name in enumerate(NAMES)]
    file = os.fsdecode(b"rows\xff.") + suffix
    for _ in range(2):
        library.save_features(names, file, "lbp")
    nearest = library.similar(names[-1], file)
    assert sorted(nearest["path"]) == sorted(names)
    nearest.save_report("report.html")


def test_odd_names_stay_one_cell_on_standard_output(mottle):
    names = [str(save(Path(f"{name}.png"), texture("grain", seed))) for seed, name in enumerate(NAMES[:-1])]
    rows = csv.DictReader(io.StringIO(mottle("group . -k 1 --features lbp").out, newline=""))
    assert sorted(row["path"] for row in rows) == sorted(names)


def test_a_path_that_is_not_utf8_is_mapped_and_mapped_again(mottle):
    name = save(Path(os.fsdecode(b"caf\xe9\r=1.png")), texture("grain", 0))
    shutil.copy(name, "other.png")
    for picture in (name, "other.png", name):
        library.texture_map(picture, name.stem, k=2, features="lbp", save_features=True).save_report("r.html")
    assert Path(name.stem, "areas.csv").read_bytes().count(b'"caf\xe9\r=1.png",1,') == 1
