"""io/outputs.py knows mottle's tables by their headers, so it must know that of every result."""

import numpy as np
import pytest
from skimage import data

import mottle
from mottle.errors import OutputError
from mottle.io.outputs import check_output
from tests.pictures import save, textures

PICTURES, LABELS = textures(6)


def one_of_each_result(folder):
    training = mottle.train(PICTURES, LABELS, features="lbp", classifier="knn")
    yield from (training, training.evaluation, training.predict(PICTURES))
    for images in (None, PICTURES):
        yield mottle.match(PICTURES[::6], images, labels=LABELS[::6], features="lbp")
    grouping = mottle.group(PICTURES, 2, features="lbp")
    yield from (grouping, grouping.predict(PICTURES))
    yield mottle.similar(PICTURES[0], PICTURES, features="lbp")
    yield mottle.save_features(PICTURES, folder / "rows.npz", "lbp")
    save(folder / "mosaic.png", np.hstack(PICTURES))
    yield mottle.texture_map(folder / "mosaic.png", folder / "map", k=2, features="lbp")
    inspection = mottle.defects(PICTURES[:6], PICTURES[6:])
    yield from (inspection, inspection.model.predict(PICTURES))
    faces = mottle.Faces(features="lbph")
    yield faces.enroll({"ann": [data.camera()[:99, :99]], "bob": [data.moon()[:99, :99]]}, cropped=True)
    yield faces.identify(PICTURES[0], cropped=True)
    yield faces.verify(*PICTURES[:2], cropped=True)
    yield faces.evaluate({"ann": PICTURES[:1], "eve": PICTURES[-1:]}, cropped=True)


def test_the_table_of_every_result_may_be_replaced(tmp_path):
    tried = {mottle.Result}
    for result in one_of_each_result(tmp_path):
        result.save_csv(path := tmp_path / f"{type(result).__name__}.csv")
        check_output(path, "table")
        tried.add(type(result))
    exported = [getattr(mottle, name) for name in mottle.__all__]
    assert tried == {each for each in exported if isinstance(each, type) and issubclass(each, mottle.Result)}


def test_a_users_table_may_not(tmp_path):
    (path := tmp_path / "notes.csv").write_text("path,label,notes\na.png,wool,torn\n")
    with pytest.raises(OutputError, match="not a table"):
        check_output(path, "table")
