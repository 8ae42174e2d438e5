"""The files in tests/stored: how each was made from generated pictures, and what is asked of it.

Every later mottle must read them and give the same answers, so they are never made again. To keep a file of
a new kind or format, add a maker and run ``python -m tests.samples``, which writes only those that are missing.
"""

import json
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mottle
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor
from tests.pictures import KINDS, save, texture
from tests.slides import section

STORED = Path(__file__).resolve().with_name("stored")
LABELS = [kind for kind in KINDS for _ in range(4)]


def tinted(kind, seed, shape=(64, 64)):
    gray = texture(kind, seed, shape)
    return np.dstack([gray, gray // 2 + 10 * KINDS.index(kind) + 3 * (seed % 7), 255 - gray])


def pictures(count=4, first=0):
    return [tinted(kind, first + n) for kind in KINDS for n in range(count)]


def bands(seed):
    return np.hstack([tinted(kind, seed, (96, 64)) for kind in KINDS])


def _classifier(features, classifier, path):
    mottle.train(pictures(), LABELS, features=features, classifier=classifier).save(path)


def _augmented(path):
    """From files, so that it has an index of them. They lay beside it, and are gone."""
    with TemporaryDirectory() as folder, chdir(folder):
        files = [save(Path(f"{n}.png"), picture) for n, picture in enumerate(pictures(2))]
        mottle.train(
            files, [kind for kind in KINDS for _ in range(2)], augment="blur", recall="grain=0.9"
        ).save("model")
        path.write_bytes(Path("model").read_bytes())


def _references(features, path):
    mottle.match(dict(zip(KINDS, pictures(1), strict=True)), features=features).save(path)


def _groups(features, path):
    mottle.group(pictures(), 3, features=features).save(path)


def _faces(features, path):
    faces = mottle.Faces(features=features)
    for kind in KINDS[:2]:
        faces.enroll([tinted(kind, 0)], kind, cropped=True)
    faces.save(path)


def _segmentation(path):
    mottle.texture_map(bands(0), k=3, features="lbp:sqrt+color-moments:standardize").save(path)


def _sections(path):
    """With fine boundaries, stains and names."""
    mottle.texture_map(section(), k=3, names="1=nest,2=stroma,3=stroma").save(path)


def _taught(path):
    marks = np.zeros((96, 192), np.uint8)
    for value, left in ((1, 20), (2, 84), (7, 148)):
        marks[20:23, left : left + 24] = marks[70:73, left : left + 24] = value
    mottle.texture_map(bands(0), annotations=marks, names="7=stripes").save(path)


def spotted(seed):
    picture = tinted("grain", seed)
    picture[24:36, 10 + seed % 30 :][:, :12] //= 4
    return picture


def _defects(path):
    mottle.defects([tinted("grain", seed) for seed in range(8)], bad=[spotted(8), spotted(19)]).save(path)


def _extractor(path):
    Extractor.fit(pictures(), "lbp:standardize,pca=3", None, Pool(1))[0].save(path)


def _features(path):
    with TemporaryDirectory() as folder, chdir(folder):
        files = [save(Path(f"{n}.png"), picture) for n, picture in enumerate(pictures(2))]
        mottle.save_features(files, path, "lbp:sqrt,weight=1+mean-rgb:standardize")


def _deep(path):
    deep = [picture.astype(np.uint16) * 13 + 5 for picture in pictures()]
    mottle.train(deep, LABELS, groups=list("abcd") * 3, features="lbp", classifier="lda").save(path)


def _banded(path):
    """Two chosen bands, which the queries have too."""
    spec = "lbp:sqrt,weight=1+color-histogram+color-moments"
    mottle.train(pictures(), LABELS, features=spec, classifier="lda", bands="3,1").save(path)


def _imported(path):
    recognizer = mottle.compat.LBPHFaceRecognizer_create(grid_x=2, grid_y=2)
    recognizer.train([texture(kind, 0, (64, 64)) for kind in KINDS], [1, 2, 3])
    with TemporaryDirectory() as folder:
        recognizer.write(f"{folder}/trainer.yml")
        faces = mottle.Faces()
        faces.import_opencv(f"{folder}/trainer.yml")
    faces.save(path)


MAKERS = {
    "auto.mottle": partial(_classifier, "auto", "auto"),
    "deep.mottle": _deep,
    "faces-imported.mottle": _imported,
    "table.csv": _features,
    "columns.parquet": _features,
    "ridge.mottle": partial(_classifier, "lbp:sqrt,weight=1+clbp:parts=sm,blur=1+ltp:channel=rgb", "ridge"),
    "svm.mottle": partial(_classifier, "var+lbp-var+mrelbp:pca=4+lpq:pca=4", "svm"),
    "logistic.mottle": partial(_classifier, "glcm:standardize+gabor:standardize+covariance", "logistic"),
    "knn.mottle": partial(_classifier, "hog:size=32+lbp:mapping=u2,grid=2,light=tan-triggs", "knn"),
    "elm.mottle": partial(_classifier, "mean-rgb:standardize+color-moments+color-histogram", "elm:hidden=16"),
    "lda.mottle": partial(_classifier, "gray:size=4+rgb:size=4+hsv:size=4", "lda"),
    "linear-svm.mottle": partial(
        _classifier, "sift:size=32,pool=fisher,words=2+surf:size=32,pool=bow,words=4,sqrt", "linear-svm"
    ),
    "format-2/augmented.mottle": _augmented,
    "format-2/bands.mottle": _banded,
    "format-2/peaks.mottle": partial(_classifier, "peaks:scales=2,weight=1", "lda"),
    "references-plain.mottle": partial(_references, "uniform-lbp"),
    "references-adapted.mottle": partial(_references, "lbp:sqrt,weight=1+color-moments:standardize"),
    "groups-plain.mottle": partial(_groups, "mean-rgb"),
    "groups-auto.mottle": partial(_groups, "auto"),
    "faces-lbph.mottle": partial(_faces, "lbph:version=1"),
    "faces-elastic.mottle": partial(_faces, "elastic:version=1"),
    "segmentation.mottle": _segmentation,
    "extractor.mottle": _extractor,
    "features.npz": _features,
}
MAKERS |= {
    f"format-2/{name}": MAKERS[name]
    for name in (
        "svm.mottle",
        "references-plain.mottle",
        "groups-plain.mottle",
        "faces-elastic.mottle",
        "segmentation.mottle",
        "features.npz",
    )
}
MAKERS["format-2/sections.mottle"] = _sections
MAKERS["format-2/taught.mottle"] = _taught
MAKERS["format-2/defects.mottle"] = _defects
MAKERS["format-2/faces-aligned.mottle"] = partial(_faces, "elastic:version=2")
MAKERS["format-2/faces-aligned-lbph.mottle"] = partial(_faces, "lbph:version=2")
"""Those outside a folder are of format 1."""

MODELS = [name for name in MAKERS if name.endswith(".mottle")]


def answers(path):
    """What a file says of some new pictures, as lists of plain values."""
    queries = pictures(1, first=40)
    if path.suffix != ".mottle":
        table = mottle.similar(queries[0], path).table
        return {
            "name": [Path(name).name for name in table["path"]],
            "distance": list(map(float, table["distance"])),
        }
    model = mottle.load(path)
    json.dumps(model.info(), allow_nan=False)
    if model.kind == "extractor":
        return {"values": model.transform(queries, Pool(1)).ravel().tolist()}
    if isinstance(model, mottle.TaughtModel):
        (picture,) = mottle.texture_map(bands(40), model=model, workers=1).pictures
        middles = np.s_[8::16, 32::64]
        return {
            "labels": picture.labels[middles].ravel().tolist(),
            "probability": [float(picture.probability.mean())],
        }
    if model.kind == "segmentation" and model.stains:
        (picture,) = mottle.texture_map(
            section(40, hematoxylin=1.3, eosin=0.7), model=model, workers=1
        ).pictures
        return {
            "shares": [picture.share(label) for label in (1, 2)],
            "labels": picture.labels[len(picture.labels) // 2].tolist(),
        }
    if model.kind == "segmentation":
        return {
            "labels": mottle.texture_map(bands(40), model=model, workers=1)
            .pictures[0]
            .labels.ravel()
            .tolist()
        }
    if model.kind == "defects":
        table = model.predict([*queries, spotted(40)], workers=1).table
        return {name: table[name].tolist() for name in ("verdict", "score", "x", "y")}
    result = model.predict(queries, workers=1, **({"cropped": True} if model.kind == "faces" else {}))
    found = {
        name: np.asarray(column).tolist() for name, column in result.table.columns.items() if name != "path"
    }
    if model.kind != "faces":
        found["probabilities"] = result.probabilities.ravel().tolist()
    return found


if __name__ == "__main__":
    for name, make in MAKERS.items():
        if not (file := STORED / name).exists():
            make(file)
            file.with_suffix(".json").write_text(json.dumps(answers(file)) + "\n")
