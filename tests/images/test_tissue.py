import numpy as np
import pytest

from mottle.images.slides import find_tissue, open_slide
from mottle.images.slides.tissue import EDGE, SOLID, find_zones
from mottle.images.sources import Source
from tests.slides import GLASS, on_glass, stained, write_svs


@pytest.fixture
def mask_of(tmp_path):
    """At 4 µm per pixel, the mask has the picture's own size."""
    return lambda pixels: find_tissue(
        open_slide(Source("a", write_svs(tmp_path / "a.svs", pixels, microns=4)))
    )


def glass(color=GLASS):
    noise = np.random.default_rng(0).normal(0, 1.5, (400, 400, 3))
    return np.clip(noise + color, 0, 255).astype(np.uint8)


@pytest.mark.parametrize("color", [GLASS, 255, 215, (236, 232, 240)])
def test_bare_glass(mask_of, color):
    assert not mask_of(glass(color)).any()


def test_all_tissue(mask_of):
    assert mask_of(stained(400, 400)).all()
    assert mask_of(glass((240, 218, 232))).all()


@pytest.mark.parametrize("kind", ["stained", "pale", "fat"])
def test_tissue_is_covered_and_glass_is_not(mask_of, kind):
    tissue = stained(201, 201)
    if kind == "pale":
        tissue[:] = (241, 230, 238)
    if kind == "fat":
        tissue[:] = GLASS
        tissue[::25] = tissue[:, ::25] = (225, 185, 210)
    mask = mask_of(on_glass(tissue, 100))
    assert mask[100:301, 100:301].all()
    mask[85:316, 85:316] = False
    assert not mask.any()


def test_dark_borders_and_white_padding_stay_out(mask_of):
    pixels = glass((228, 224, 232))
    pixels[150:250, 150:250] = stained(100, 100)
    pixels[:, :30], pixels[:, 300:] = 20, 255
    mask = mask_of(pixels)
    assert mask[150:250, 150:250].all() and not mask[:, :130].any() and not mask[:, 270:].any()


def test_zones_leave_out_holes_and_keep_fat(tmp_path):
    tissue = stained(300, 300)
    tissue[40:70, 40:70] = tissue[150:251, 150:251] = GLASS
    tissue[150:251:20, 150:251] = tissue[150:251, 150:251:20] = (225, 185, 210)
    zones, color = find_zones(
        open_slide(Source("a", write_svs(tmp_path / "a.svs", on_glass(tissue, 50), microns=4)))
    )
    assert np.abs(color - GLASS).max() <= 1
    assert not zones[96:114, 96:114].any() and not zones[:45].any()
    assert (zones[200:300, 200:300] == SOLID).all()
    assert zones[89, 100] == zones[51, 200] == EDGE


def test_the_real_slide(shared):
    slide = open_slide(Source("a", shared / "slides" / "cmu-1-small-region.svs"))
    mask = find_tissue(slide)
    small = slide.reduced(slide.shape[0] / len(mask))
    is_stained = small.read(0, 0, *mask.shape)[0][..., 1] < 200
    assert mask[is_stained].mean() > 0.995 and 0.35 < mask.mean() < 0.5
