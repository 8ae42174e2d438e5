import csv
import io
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import mottle
from benchmarks.flaws import cloth, plate
from mottle.cli.app import run
from mottle.errors import DataError, OptionError, OutputError, PictureError
from mottle.images.defect_masks import marked_by_masks, masked_cells
from mottle.images.inputs import collect_labelled
from mottle.images.sources import Collection, Source
from mottle.tasks.defects.lots import collect_lots, truth_of
from tests.pictures import save


def surface(seed, shape=(64, 80)):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 40, shape), (0, 0), 1)
    return np.uint8((140 + grain).clip(0, 255))


def spotted(seed, shape=(64, 80), at=(28, 44), change=0.3):
    picture = surface(seed, shape)
    picture[at[0] : at[0] + 8, at[1] : at[1] + 8] = picture[at[0] : at[0] + 8, at[1] : at[1] + 8] * change
    return picture


def spot_mask():
    return np.uint8(spotted(0) != surface(0)) * 255


def holds(row, x, y, most=64):
    return row.x <= x < row.x + row.width <= row.x + most and row.y <= y < row.y + row.height <= row.y + most


GOOD = [surface(seed) for seed in range(24)]


@pytest.fixture(scope="module")
def model():
    return mottle.defects(GOOD).model


def test_a_spot_is_boxed_and_hottest_and_good_pictures_pass(model):
    assert model.predict([surface(seed) for seed in range(100, 140)]).defective.sum() <= 2
    (row,), heat = model.predict(spotted(99)), model.heat_map(spotted(99))
    assert row.verdict == "defective"
    assert holds(row, 48, 32, 40)
    assert heat[28:36, 44:52].max() == heat.max() == pytest.approx(row.score, abs=1e-3)


def test_a_black_blurred_or_empty_frame_is_defective_but_a_dimmer_one_is_not(model):
    frame = surface(99)
    frames = [
        frame * 0,
        cv2.GaussianBlur(frame, (0, 0), 2),
        frame * 0 + 140,
        frame[:1, :1],
        np.uint8(frame * 0.8),
    ]
    assert model.predict(frames).defective.tolist() == [True, True, True, True, False]


def test_a_long_strip_keeps_its_small_defect(model):
    (row,) = model.predict(spotted(5, (64, 20_000), (28, 17_000)))
    assert row.verdict == "defective"
    assert holds(row, 17_004, 32)


def test_a_box_of_a_manifest_gets_the_whole_pictures_coordinates(model):
    (row,) = model.predict(Source("part", spotted(5, (200, 200), (130, 150)), box=(110, 100, 190, 164)))
    assert holds(row, 154, 134)


def test_threads_workers_and_files_give_the_same_answers(model, tmp_path):
    frames = [spotted(seed) for seed in range(50, 62)]
    expected = model.predict(frames, workers=1).scores.tolist()
    model.save(tmp_path / "line.mottle")
    loaded = pickle.loads(pickle.dumps(mottle.load(tmp_path / "line.mottle")))
    with ThreadPoolExecutor(4) as threads:
        assert [each[0].score for each in threads.map(loaded.predict, frames)] == expected
        assert mottle.defects(GOOD, frames, executor=threads).scores.tolist() == expected
    assert "&lt;b&gt;" in loaded.predict(Source("<b>", frames[0]))._repr_html_().replace("&amp;", "&")
    assert repr(loaded) == "<mottle defects: pictures=24>"


@pytest.mark.parametrize("make", [cloth, plate])
def test_a_floating_thread_and_a_missing_hole_are_found(make):
    random = np.random.default_rng(0)
    good, new, faulty = (
        [make(random, faulty=each) for _ in range(count)] for each, count in ((0, 14), (0, 6), (1, 6))
    )
    assert mottle.defects(good, new + faulty).defective.tolist() == [False] * 6 + [True] * 6


@pytest.mark.parametrize(
    "convert",
    [lambda rgb: rgb, lambda rgb: rgb.astype(np.uint16) * 15 + 3, lambda rgb: np.dstack([rgb, rgb])],
)
def test_a_stain_of_the_same_lightness_is_found_in_colour_deep_pictures_and_bands(convert):
    good = [np.dstack([each] * 3) for each in GOOD[:12]]
    stained = np.dstack([surface(99)] * 3)
    stained[20:36, 40:56] = stained[20:36, 40:56] * [1.25, 0.87, 1]
    clean, row = mottle.defects(
        list(map(convert, good)), [convert(np.dstack([surface(99)] * 3)), convert(stained)]
    )
    assert (clean.verdict, row.verdict) == ("good", "defective")
    assert holds(row, 48, 28)


def test_bad_pictures_among_the_good_are_named_and_do_not_blind_it():
    result = mottle.defects(
        [*GOOD, spotted(30), spotted(31), GOOD[0] * 0], [spotted(99), GOOD[0] * 0, surface(99)]
    )
    assert sorted(result.suspects["path"]) == ["#24", "#25", "#26"]
    assert result.defective.tolist() == [True, True, False]
    assert "good after all" in result.promise


def test_the_promise_counts_copies_and_groups_once():
    brighter = [each + 1 for each in GOOD[:9]]
    result = mottle.defects(GOOD[:9] + brighter)
    assert result.model.promised_false_alarms == pytest.approx(0.1)
    assert "no fewer than 10%" in result.promise
    assert result.detectors[:9] == result.detectors[9:]
    assert mottle.defects(GOOD[:12], groups=list("abcd") * 3).model.promised_false_alarms == pytest.approx(
        0.2
    )


@pytest.mark.parametrize("below", [".", "good"])
def test_folders_of_different_products_do_not_raise_the_threshold(tmp_path, below):
    random = np.random.default_rng(0)
    for n in range(10):
        save(tmp_path / "felt" / below / f"{n}.png", surface(n, (96, 96)))
        save(tmp_path / "linen" / below / f"{n}.png", cloth(random, side=96))
    result = mottle.defects(tmp_path, [spotted(99, (96, 96)), surface(99, (96, 96)), cloth(random, side=96)])
    assert result.defective.tolist() == [True, False, False]
    assert any("different products" in note for note in result.intake.notes)


def test_given_groups_that_are_products_neither_fail_nor_prevent_a_score():
    def lot(seeds, make=surface, label="good"):
        fine = [Source("fine", make(n), label, "fine") for n in seeds]
        return fine + [Source("dark", make(n + 500) // 5, label, "dark") for n in seeds]

    result = mottle.defects(
        lot(range(10)), [Collection(lot(range(20, 23)) + lot(range(30, 33), spotted, "spot"))]
    )
    assert result.good.defective.sum() <= 1
    assert len(result.score.truth) == 12


def test_inspected_pictures_of_a_learnt_part_are_not_scored(tmp_path):
    for n in range(8):
        save(tmp_path / "good" / f"part{n // 2}_{n}.png", GOOD[n])
        save(tmp_path / "new" / ("ok", "ng")[n % 2] / f"part{n // 2 + 2}_{n}.png", surface(50 + n))
    result = mottle.defects(tmp_path / "good", tmp_path / "new", groups=r"part(\d)_")
    assert (len(result), len(result.score.truth)) == (8, 4)


def test_several_sets_are_refused_rather_than_their_test_parts_learnt(mvtec):
    for name in ("carpet", "grid"):
        shutil.copytree("set", Path("all", name))
    with pytest.raises(DataError, match=r"several sets.*carpet, grid"):
        mottle.defects("all")


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("heading", "values", "is_refused"),
    [
        ("shift", ["0", "1"], False),
        ("status", ["OK", "ok"], False),
        ("status", ["scanned"], False),
        ("passed", ["yes", "Yes"], False),
        ("remark", ["OK", ""], False),
        ("lighting", ["normal", "dim"], False),
        ("operator", ["Lee", "K. Ng"], False),
        ("key", ["3def-12a7", "77a0-c1e9"], False),
        ("defective", ["0", "1"], True),
        ("status", ["OK", "rework"], True),
        ("status", ["OK", ""], True),
        ("status", ["none", "minor defect"], True),
        ("status", ["NG1"], True),
        ("result", ["", "NG"], True),
        ("Verdict", ["P", "F"], True),
        ("verdict", ["+", "-"], True),
        ("result", ["1", "\u22121"], True),
        ("result", ["1", "'-1"], True),
        ("condition", ["normal", "stain"], True),
        ("check", ["PASS", "FAIL - dent"], True),
        ("passed", ["yes", "Yes", "no"], True),
        ("passed", ["no"], True),
        ("passed", ["1", "-1"], True),
        ("result", ["1", "-1"], True),
        ("remark", ["", "NG - dent"], True),
        ("remark", ["PASS 1", "FAIL 2"], True),
    ],
)
def test_a_column_of_defects_is_not_passed_over(mvtec, as_frame, heading, values, is_refused):
    rows = "".join(f"set/train/good/{n:03}.png,{values[n % len(values)]}\n" for n in range(6))
    Path("parts.csv").write_text(f"path,{heading}\n{rows}")
    table = pytest.importorskip("pandas").read_csv("parts.csv") if as_frame else "parts.csv"
    if is_refused:
        with pytest.raises(DataError, match=f"table has {heading}"):
            mottle.defects(table)
    else:
        assert len(collect_lots(table, None, None, None, None).good.sources) == 6


def test_known_defects_help_and_new_kinds_are_still_found(model):
    def faint(seeds):
        return [spotted(seed, at=(12 + seed % 30, 12 + seed * 7 % 45), change=0.84) for seed in seeds]

    masks = [each != surface(seed) for seed, each in enumerate(faint(range(30, 42)), 30)]
    result = mottle.defects(GOOD, bad=faint(range(30, 42)), masks=masks)
    new = faint(range(100, 130))
    assert result.model.predict(new).defective.sum() > model.predict(new).defective.sum() + 3
    assert result.score.auc > 0.85
    assert result.score.truth.tolist() == [False] * 24 + [True] * 12
    scratched = surface(99)
    scratched[10:55, 40] = 255
    assert result.model.predict(scratched)[0].verdict == "defective"


def test_a_lone_known_defect_is_not_scored_by_what_learnt_it():
    result = mottle.defects(GOOD[:3], bad=spotted(50))
    assert result.model.checks.known
    assert result.detectors[-1].checks.known is None
    assert "too few to hold any out" in result.score.split


@pytest.fixture
def mvtec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(12):
        save(Path(f"set/train/good/{n:03}.png"), GOOD[n])
    for n in range(3):
        save(Path(f"set/test/good/{n:03}.png"), GOOD[11 + n])
        save(Path(f"set/test/spot/{n:03}.png"), spotted(41 + n, change=1 if n == 2 else 0.3))
        save(Path(f"set/ground_truth/spot/{n:03}_mask.png"), spot_mask())


def test_mvtecs_layout_needs_no_options_and_predict_repeats_it(mvtec, capsys):
    assert (
        run(["defects", "set", "-o", "line.mottle", "--heatmaps", "seen", "--csv", "rows.csv", "--json"]) == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert summary["missed"] == [str(Path("set/test/spot/002.png"))]
    assert summary["miss_rate"] == pytest.approx(1 / 3)
    assert "1 more are left out" in summary["split"]
    assert "Missed" in Path("line.html").read_text(encoding="utf-8")
    assert run(["predict", "line.mottle", "set/test", "--heatmaps", "seen"]) == 0
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows[0] == ["path", "verdict", "score", "x", "y", "width", "height"]
    assert rows == list(csv.reader(Path("rows.csv").read_text().splitlines()))
    assert len(list(Path("seen").glob("*.heat.jpg"))) == 6
    red, _, blue = np.asarray(Image.open("seen/spot-000.heat.jpg"))[32, 48].tolist()
    assert red > blue + 60


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("defects set --false-alarms 2", 2, "from 0.0001 to 0.5"),
        ("defects set/train --bad set/test --masks nowhere", 1, "masks nowhere do not exist"),
        ("defects set --false-alarms few", 2, "0.02 or 2%"),
        ("defects set/train --masks set/ground_truth", 2, "--bad"),
        ("defects set/train --bad set/train/good/000.png", 1, "both as good and as bad"),
        (
            "defects set/train --bad set/test/spot --masks set/train/good/000.png --heatmaps set/test/spot/000.png",
            1,
            "not a folder",
        ),
        ("defects set/test/spot/000.png", 1, "only 1 distinct good picture"),
        ("train set/train -o one.mottle", 1, "mottle defects"),
        ("train set/train/good -o one.mottle", 1, "mottle defects"),
    ],
)
def test_a_wrong_call_is_explained(mvtec, capsys, arguments, status, message):
    assert run(arguments.split()) == status
    assert message in capsys.readouterr().err


def test_heat_maps_and_models_replace_nothing_else(model, tmp_path):
    taken = save(tmp_path / "0.heat.jpg", GOOD[0])
    before = taken.read_bytes()
    for write in (lambda: model.predict(GOOD[0]).save_heatmaps(tmp_path), lambda: model.save(taken)):
        with pytest.raises(OutputError):
            write()
    assert taken.read_bytes() == before


@pytest.mark.parametrize(
    ("folders", "good", "bad", "groups"),
    [
        (["."], 2, 0, 0),
        (["monday", "tuesday"], 4, 0, 2),
        (["OK", "NG"], 2, 2, 0),
        (["OK", "nOK", "not_passed"], 2, 4, 0),
        (["OK_pass1", "NG_pass1", "AbNormal", "nicht_OK", "crack_normal_light"], 2, 8, 0),
        (["line_N_good", "AB_OK", "crack_OK", "no_scratch", "not_defect_free"], 8, 2, 0),
        (["good", "test"], 2, 0, 0),
        (["free_of_defects", "defects", "NGood"], 2, 4, 0),
        (["good", "val"], 2, 0, 0),
        (["monday", "tuesday", "test"], 4, 0, 2),
        (["test1", "test2"], 4, 0, 2),
        (["ok_front", "def_front"], 2, 2, 0),
        (["no_defect/lot1", "no_defect/lot2", "scratch/lot1"], 4, 2, 2),
        (["train", "test/good", "test/dent"], 2, 0, 0),
    ],
)
def test_folders_say_which_pictures_are_good(tmp_path, folders, good, bad, groups):
    for folder in folders:
        for n in range(2):
            save(tmp_path / folder / f"{n}.png", GOOD[n])
    lots = collect_lots(tmp_path, None, None, None, None)
    found = {source.group for source in lots.good.sources} - {None}
    assert (len(lots.good.sources), len(lots.bad.sources), len(found)) == (good, bad, groups)


def test_labels_that_do_not_say_which_are_good_are_refused():
    with pytest.raises(DataError, match="says which pictures are good"):
        mottle.defects(GOOD[:4], labels=[0, 0, 1, 1])
    with pytest.raises(OptionError, match="predict"):
        mottle.defects(Path(__file__).parents[1] / "stored/format-2/defects.mottle")


def test_a_manifest_names_its_masks_unless_that_column_is_a_class(mvtec):
    rows = ["train/good/000.png;normal;-", "test/spot/001.png;anomaly;ground_truth\\spot\\001_mask.png"]
    Path("set/parts.csv").write_text("\n".join(["image;label;Mask", *rows]))
    lots = collect_lots("set/parts.csv", None, None, None, None)
    assert lots.good.sources[0].masks == ()
    assert lots.bad.sources[0].masks == (Path("set/ground_truth/spot/001_mask.png"),)
    Path("set/people.csv").write_text("path,mask,bare\ntrain/good/000.png,1,0\ntrain/good/001.png,0,1")
    assert collect_labelled("set/people.csv").labels == {"bare", "mask"}


@pytest.mark.parametrize(("marked", "bad"), [([3], 1), (range(6), 0)])
def test_without_labels_masks_tell_the_defects_unless_all_are_marked(tmp_path, marked, bad):
    for n in range(6):
        save(tmp_path / f"item{n // 2}/{n}.png", GOOD[n])
        save(tmp_path / f"item{n // 2}/{n}_label.png", spot_mask() * (n in marked))
    lots = collect_lots(tmp_path, None, None, None, None)
    assert (len(lots.good.sources), len(lots.bad.sources)) == (6 - bad, bad)


def test_masks_tell_the_defects_in_both_parts_of_a_split(tmp_path):
    for n in range(8):
        part = tmp_path / ("train", "test")[n // 4]
        save(part / f"{n}.png", GOOD[n])
        save(part / f"{n}_GT.png", spot_mask() * (n % 4 == 0))
    lots = collect_lots(tmp_path, None, None, None, None)
    assert [source.content.name for source in lots.bad.sources] == ["0.png"]
    assert truth_of(lots.test.sources) == [True, False, False, False]


def test_a_test_parts_own_labels_come_before_its_masks(tmp_path):
    for n, folder in enumerate(["train", "train", "train", "test/good", "test/crack", "test/dent"]):
        save(tmp_path / folder / f"{n}.png", GOOD[n])
        save(tmp_path / folder / f"{n}_mask.png", spot_mask() * (n in (0, 4)))
    assert truth_of(collect_lots(tmp_path, None, None, None, None).test.sources) == [True, True, False]


def test_a_test_parts_masks_count_though_the_training_part_is_clean(tmp_path):
    for n in range(6):
        save(tmp_path / ("train", "test")[n // 3] / f"{n}.png", GOOD[n])
        save(tmp_path / ("train", "test")[n // 3] / f"{n}_mask.png", spot_mask() * (n == 3))
    assert truth_of(collect_lots(tmp_path, None, None, None, None).test.sources) == [True, False, False]


@pytest.mark.parametrize(
    ("other", "marked"),
    [(0, [True, False]), (255 - spot_mask(), [False, True]), (spot_mask(), [False, True])],
)
def test_a_white_mask_is_blank_unless_blank_ones_are_black(other, marked):
    masks = np.full((64, 80), 255, np.uint8), np.zeros((64, 80), np.uint8) + other
    assert marked_by_masks([Source("#0", GOOD[0], masks=(mask,)) for mask in masks]) == marked


BLACK, WHITE, RED, PURPLE, YELLOW = (0, 0, 0), (255, 255, 255), (255, 0, 0), (68, 1, 84), (253, 231, 36)


def masked(ground, ink=None):
    mask = np.where(spot_mask()[..., None], ink or ground, ground).astype(np.uint8)
    return Source("#0", GOOD[0], masks=(mask,))


@pytest.mark.parametrize(("filled", "bare"), [(2, 9), (9, 3)])
@pytest.mark.parametrize(("ground", "ink"), [(BLACK, WHITE), (WHITE, RED), (PURPLE, YELLOW)])
def test_beside_no_mask_one_that_is_all_ink_marks(filled, bare, ground, ink):
    sources = [masked(ink)] * filled + [masked(ground, ink)] + [Source("#0", GOOD[0])] * bare
    assert marked_by_masks(sources) == [True] * (filled + 1) + [False] * bare


@pytest.mark.parametrize(("ground", "ink"), [(BLACK, WHITE), (WHITE, RED), (PURPLE, YELLOW)])
def test_blank_masks_have_the_colour_that_others_are_drawn_on(ground, ink):
    sources = [masked(ink), masked(ink), masked(ground, ink), masked(ground)]
    assert marked_by_masks(sources) == [True, True, True, False]


def test_without_a_drawn_mask_the_commonest_colour_is_blank():
    assert marked_by_masks([masked(RED), masked(WHITE), masked(WHITE)]) == [True, False, False]


def test_one_wide_defect_does_not_make_its_ink_blank():
    sources = [masked(YELLOW), masked(YELLOW, PURPLE), *[masked(PURPLE, YELLOW)] * 2, masked(PURPLE)]
    assert marked_by_masks(sources) == [True, True, True, True, False]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("other", [masked(BLACK), Source("#0", GOOD[0])])
def test_an_empty_layer_is_blank(tmp_path, mode, other):
    Image.new("RGBA", (80, 64)).convert(mode).save(path := tmp_path / "empty.png")
    sources = [Source("#0", GOOD[0], masks=(path,)), other, masked(BLACK, WHITE), masked(WHITE)]
    assert marked_by_masks(sources) == [False, False, True, True]


@pytest.mark.parametrize("good", [masked(WHITE), Source("#0", GOOD[0])])
def test_a_black_mask_is_refused_where_black_is_the_ink(good):
    with pytest.raises(DataError, match=r"masks of whole\.png may be blank or mark everything"):
        marked_by_masks([replace(masked(BLACK), name="whole.png"), masked(WHITE, BLACK), good, good])


@pytest.mark.parametrize("name", ["full.gif", "full.png"])
def test_an_opaque_white_palette_is_no_empty_layer(tmp_path, name):
    Image.new("RGB", (80, 64), WHITE).quantize().save(path := tmp_path / name)
    sources = [Source("#0", GOOD[0], masks=(path,)), masked(BLACK), masked(BLACK, WHITE)]
    assert marked_by_masks(sources) == [True, False, True]


def test_plain_masks_of_two_grounds_are_refused():
    drawn = [masked(WHITE, RED)] * 3 + [masked(PURPLE, YELLOW)] * 2
    with pytest.raises(DataError, match="may be blank or mark everything"):
        marked_by_masks([*drawn, masked(WHITE), masked(PURPLE)])


def test_where_grounds_tie_white_masks_beside_none_are_refused():
    with pytest.raises(DataError, match="may be blank or mark everything"):
        marked_by_masks([masked(BLACK, WHITE), masked(WHITE, BLACK), masked(WHITE), Source("#0", GOOD[0])])


def test_white_is_blank_at_any_depth_and_with_any_bands():
    whites = np.full((64, 80), 65535, np.uint16), np.full((64, 80, 5), 254, np.uint8), np.ones((64, 80))
    sources = [Source("#0", GOOD[0], masks=(mask,)) for mask in whites]
    assert marked_by_masks([*sources, masked(WHITE, RED)]) == [False, False, False, True]


def test_beside_no_mask_a_white_one_is_refused_if_others_are_drawn_on_white():
    grey = Source("whole.png", GOOD[0], masks=(np.full((64, 80), 255, np.uint8),))
    with pytest.raises(DataError, match=r"whole\.png may be blank or mark everything"):
        marked_by_masks([grey, masked(WHITE, RED), Source("#0", GOOD[0])])


def test_repeated_rows_join_their_masks(mvtec):
    save(Path("corner.png"), np.roll(spot_mask(), (-28, -44), (0, 1)))
    masks = "corner.png", "set/ground_truth/spot/000_mask.png", "corner.png"
    Path("marks.csv").write_text(
        "path,label,mask\n" + "".join(f"set/test/spot/000.png,spot,{m}\n" for m in masks)
    )
    (source,) = collect_labelled("marks.csv", one_class=True).sources
    assert np.argwhere(masked_cells(source, (64, 80), 8)).tolist() == [[0, 0], [3, 5], [3, 6], [4, 5], [4, 6]]


@pytest.mark.parametrize("mask", [spot_mask(), spot_mask()[::2, ::2], spot_mask()[8:56, 16:]])
def test_a_box_finds_its_part_of_a_mask_that_is_whole_smaller_or_of_the_box(tmp_path, mask):
    source = Source("0", save(tmp_path / "0.png", GOOD[0]), box=(16, 8, 80, 56), masks=(mask,))
    assert np.argwhere(masked_cells(source, (48, 64), 8)).tolist() == [[2, 3], [2, 4], [3, 3], [3, 4]]
    assert marked_by_masks([source, replace(source, box=(0, 0, 20, 20), masks=(spot_mask()[::2, ::2],))]) == [
        True,
        False,
    ]


def test_labels_of_a_table_hold_beside_pictures_without_any(mvtec):
    Path("parts.csv").write_text("path,label\nset/test/good/001.png,good\nset/test/spot/001.png,spot")
    lots = collect_lots(["parts.csv", "set/train/good"], None, None, None, None)
    assert (len(lots.good.sources), len(lots.bad.sources)) == (13, 1)
    with pytest.raises(DataError):
        collect_lots(["parts.csv", GOOD[0]], None, None, None, None)


def test_a_box_inside_a_defect_is_all_defect():
    rows, columns = np.nonzero(spot_mask())
    left, top = int(columns.mean()), int(rows.mean())
    source = Source("#0", GOOD[0], box=(left, top, left + 2, top + 2), masks=(spot_mask(),))
    assert masked_cells(source, (2, 2), 8).tolist() == [[True]]


@pytest.mark.parametrize("edit", [("", ""), (",", ";"), ("verdict", "label"), ("\n", ",seen\n")])
def test_a_saved_table_lists_whole_pictures(model, mvtec, edit):
    (verdicts := model.predict("set/test")).save_csv(table := Path("rows.csv"))
    table.write_text(table.read_text().replace(*edit))
    assert model.predict(table).scores.tolist() == verdicts.scores.tolist()


def test_a_saved_table_with_a_label_cleared_lists_whole_pictures(model, mvtec):
    model.predict("set/test").save_csv(table := Path("rows.csv"))
    table.write_text(table.read_text().replace("verdict", "label").replace(",defective,", ",,", 1))
    found = collect_labelled(table)
    assert len(found.skipped) == 1
    assert {source.box for source in found.sources} == {None}


def test_a_detectors_table_keeps_its_boxes(mvtec):
    Path("found.csv").write_text(
        "path,label,score,x,y,width,height\nset/test/good/000.png,bolt,0.9,1,2,30,40"
    )
    assert collect_labelled("found.csv", one_class=True).sources[0].box == (1, 2, 31, 42)


def test_a_folder_of_masks_may_repeat_the_pictures_folders(mvtec):
    bad = collect_lots("set/train", None, None, "set/test", "set/ground_truth").bad.sources
    assert [source.masks[0].name for source in bad] == ["000_mask.png", "001_mask.png", "002_mask.png"]
    with pytest.raises(DataError, match="named after a picture"):
        collect_lots("set/train", None, None, [spotted(1)], "set/ground_truth")


@pytest.mark.parametrize(
    "saved",
    [
        lambda mask: mask // 255,
        lambda mask: mask > 0,
        lambda mask: 255 - mask,
        lambda mask: np.dstack([mask // 2, mask * 0, mask * 0]),
        lambda mask: cv2.imdecode(cv2.imencode(".jpg", mask)[1], 0),
        lambda mask: mask[::2, ::2],
    ],
)
def test_a_mask_as_people_save_it_marks_the_same_cells(saved):
    cells = masked_cells(Source("#0", GOOD[0], masks=(saved(spot_mask()),)), (64, 80), 8)
    assert np.argwhere(cells).tolist() == [[3, 5], [3, 6], [4, 5], [4, 6]]


@pytest.mark.parametrize(("mask", "message"), [(spot_mask().T, "64×80"), (GOOD[1], "like a photo")])
def test_what_cannot_be_the_mask_is_named(mask, message):
    with pytest.raises(PictureError, match=message):
        masked_cells(Source("#0", GOOD[0], masks=(mask,)), (64, 80), 8)


def test_cracks_are_found_on_public_sets(shared):
    result = mottle.defects(shared / "kolektor/train/good", shared / "kolektor/test")
    assert result.score.auc > 0.95
    assert result.score.false_alarm_rate < 0.05
