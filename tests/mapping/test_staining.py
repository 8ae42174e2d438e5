import numpy as np
import pytest
from skimage import data

import mottle
from mottle.errors import OptionError
from tests.mapping.mosaics import bands, mosaic
from tests.slides import section, write_svs

STAININGS = (1, 1), (0.6, 0.6), (1.4, 0.6)


def splits(result):
    return any("split by picture" in note for note in result.intake.notes)


def test_a_label_means_one_tissue_however_it_is_stained(tmp_path):
    result = mottle.texture_map(
        [section(seed, *gains) for seed, gains in enumerate(STAININGS)], tmp_path, k=3
    )
    found = [bands(picture.labels) for picture in result.pictures]
    assert len(set(found[0])) == 3 and found == [found[0]] * 3 and not splits(result)
    later = write_svs(tmp_path / "later.svs", section(9, 0.5, 1.5), compression="zlib")
    mapped = mottle.texture_map(later, model=tmp_path / "textures.mottle")
    assert bands(mapped.pictures[0].labels) == found[0]
    unchanged = mottle.texture_map(later, model=result, stain="none")
    assert np.mean(unchanged.pictures[0].labels == mapped.pictures[0].labels) < 1


def test_deep_sections_are_normalised_too():
    pictures = [section(0, *gains).astype(np.uint16) * 16 for gains in STAININGS]
    first, *others = (bands(each.labels) for each in mottle.texture_map(pictures, k=3).pictures)
    assert len(set(first)) == 3 and others == [first] * 2


def test_labels_that_follow_the_stain_are_named():
    result = mottle.texture_map(
        [section(0, *gains)[:, :144].repeat(3, 1) for gains in STAININGS], k=3, stain="none"
    )
    assert splits(result) and result.model.stains is None
    with pytest.raises(OptionError, match="no stains"):
        mottle.texture_map(section(), model=result, stain="macenko")


@pytest.mark.parametrize("ink", [(60, 150, 110), (50, 80, 180), (190, 40, 50), (25, 25, 30)])
def test_a_pen_mark_changes_no_label_elsewhere(ink):
    clean, inked = section(), section()
    inked[:48] = ink
    mapped = mottle.texture_map(clean, k=5)
    labels = mottle.texture_map(inked, model=mapped).pictures[0].labels
    assert np.mean(labels[24:] == mapped.pictures[0].labels[24:]) > 0.95


def test_other_pictures_keep_their_colors():
    assert mottle.texture_map(data.coffee(), k=2).model.stains is None
    tinted = (mosaic()[..., None] * np.array([0.9, 0.3, 0.6])).astype(np.uint8)
    assert mottle.texture_map(np.vstack([tinted] * 2), k=2).model.stains is None
    assert mottle.texture_map(section(shape=(96, 64)), k=2).model.stains is None
    result = mottle.texture_map(
        [section(), section(1), data.immunohistochemistry(), mosaic()], k=2, stain="macenko"
    )
    assert result.intake.notes[0].startswith("The stains of #2 have other hues")
