import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import mottle
from benchmarks.group import agreement
from mottle.errors import DataError
from mottle.learning.clustering import silhouette
from mottle.learning.neighbors import pairwise
from mottle.tasks.group import grouping
from tests.pictures import texture, textures


def tinted(count):
    tints = np.array([(1, 0.3, 0.3), (0.3, 0.6, 0.3), (0.4, 0.4, 1)])
    pictures = [(texture("grain", n)[..., None] * tints[n % 3]).astype(np.uint8) for n in range(3 * count)]
    return pictures, np.arange(3 * count) % 3


@pytest.mark.parametrize("count", [3, 10, 40])
@pytest.mark.parametrize("make", [textures, tinted])
def test_it_finds_textures_and_colors_and_their_number(make, count):
    pictures, labels = make(count)
    assert adjusted_rand_score(labels, mottle.group(pictures, 3).groups) == 1
    assert mottle.group(pictures).k == 3


@pytest.mark.parametrize("features", ["auto", "mean-rgb", "lbp+color-moments"])
def test_the_saved_model_gives_the_same_groups(features, tmp_path):
    pictures = textures(8)[0]
    grouped = mottle.group(pictures, 5, features=features)
    grouped.save(tmp_path / "g")
    assert mottle.load(tmp_path / "g").predict(pictures)["group"].tolist() == grouped.groups.tolist()


def test_pictures_beyond_the_sample_are_placed_too(monkeypatch):
    monkeypatch.setattr(grouping, "_FITTED_PICTURES", 20)
    pictures, labels = textures(20)
    assert adjusted_rand_score(labels, mottle.group(pictures, 3).groups) == 1


def test_outliers_and_duplicates_are_named():
    pictures = [*textures(12)[0], texture("blobs", 0), np.eye(48, dtype=np.uint8) * 255]
    grouped = mottle.group(pictures, 3, features="lbp:sqrt")
    assert grouped[36].copy_of == "#0"
    assert grouped.distance.argmax() == 37
    assert grouped[37].outlier


@pytest.mark.parametrize("count", [1, 5])
def test_one_picture_or_identical_ones_are_one_group(count, tmp_path):
    pictures = [texture("blobs", 0)] * count
    grouped = mottle.group(pictures)
    assert grouped.groups.tolist() == [1] * count
    grouped.save_report(tmp_path / "r.html")
    with pytest.raises(DataError, match=r"cannot make 2 groups of 1 (distinct )?picture"):
        mottle.group(pictures, 2)


def test_silhouette_agrees_with_scikit_learn():
    points, labels = np.random.default_rng(0).random((30, 3)), np.append(np.arange(29) % 3, 7)
    assert silhouette(pairwise(points, points, "euclidean"), labels) == pytest.approx(
        silhouette_score(points, labels), abs=1e-3
    )


@pytest.mark.parametrize(("name", "required"), [("weather", 0.72), ("leaves", 0.7), ("kth-tips", 0.7)])
def test_agreement_on_public_sets(shared, name, required):
    known = agreement(name)[0]
    assert known >= required
    assert agreement(name, true_k=False)[0] >= 0.85 * known


def test_one_texture_in_three_tints_is_grouped_by_tint():
    tinted = [
        (texture("blobs", n)[..., None] * np.roll([1, 0.8, 0.8], n)).astype(np.uint8) for n in range(24)
    ]
    groups = mottle.group(tinted).groups
    assert len(set(groups)) == 3
    assert (groups.reshape(8, 3) == groups[:3]).all()
