"""What the names of a data set's folders and files say about their purpose."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["train", "val", "test"]


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


IMAGE_WORDS = _vocabulary(
    "image images img imgs im jpegimages picture pictures pics photo photos raw rgb input inputs"
)
FOLD_WORDS = _vocabulary("fold folds kfold cv split partition subset set batch chunk shard")
SAMPLE_WORDS = _vocabulary(
    "sample specimen patient case slide scan session site run day lot roll piece part region group video clip track"
)
CLASS_WORDS = _vocabulary("class label category type species person")

_PACKAGING = IMAGE_WORDS | _vocabulary(
    "all archive data dataset dir files final folder jpg jpeg original png set split unknown unlabeled unlabelled v"
)
_ARCHIVE_ENDING = re.compile(r"(?:dataset|database|master|(?<!sur)(?<!inter)(?<!type)faces)$")
_ROLES: dict[Role, str] = {  # In this order, so that trainval is for training.
    "train": "train(?:ing|val)?|trn|learn(?:ing)?|entrainement|apprentissage|entrenamiento|trein(?:o|amento)|训练集?",
    "test": "test(?:ing|e)?|tst|eval(?:uation)?|holdout|heldout|prueba|测试集?",
    "val": "val(?:id(?:ation|ate|acion|acao)?)?|dev|验证集?",
}
_GLUED = "(?:sets?|data(?:set)?|images?|imgs?|pics)?"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|\d+")


def words(name: str) -> list[str]:
    """The words and numbers in a name, in lower case and without accents.

    >>> words("BelgiumTSC_Validación 2")
    ['belgium', 'tsc', 'validacion', '2']
    """
    if not name.isascii():
        name = "".join(
            each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each)
        )
    return [word.lower() for word in _WORD.findall(name)]


def split_role(name: str) -> tuple[Role | None, tuple[str, ...]]:
    """The part of a split that a name mentions, and its other words that mean something.

    >>> split_role("TrainingSet"), split_role("seg_test"), split_role("wool")
    (('train', ()), ('test', ('seg',)), (None, ('wool',)))
    """
    rest = [word for word in words(name) if word not in _PACKAGING and not word.isdigit()]
    for role, spellings in _ROLES.items():
        others = tuple(word for word in rest if not re.fullmatch(f"(?:{spellings}){_GLUED}", word))
        if len(others) < len(rest):
            return role, others
    return None, tuple(rest)


def is_packaging(name: str) -> bool:
    """Whether a folder's name says only that it holds data.

    >>> is_packaging("Images"), is_packaging("att_faces"), is_packaging("wool"), is_packaging("7")
    (True, True, False, False)
    """
    named = [word for word in words(name) if not word.isdigit()]
    return bool(named) and (_PACKAGING.issuperset(named) or bool(_ARCHIVE_ENDING.search(named[-1])))


def is_nameless(stem: str) -> bool:
    """Whether a file's name is a mere number, such as a camera gives.

    >>> is_nameless("IMG_0042"), is_nameless("7"), is_nameless("ann_7")
    (True, True, False)
    """
    return all(
        word.isdigit() or word in IMAGE_WORDS or word in ("dsc", "dscn", "pxl") for word in words(stem)
    )


def all_numbered(names: Iterable[str], vocabulary: Collection[str]) -> bool:
    """Whether every name has one of some words, and a number or letter.

    >>> all_numbered(["sample_a", "Sample 2"], SAMPLE_WORDS), all_numbered(["sample_a", "slide"], SAMPLE_WORDS)
    (True, False)
    """
    return all(is_identifier(name) and any(word in vocabulary for word in words(name)) for name in names)


def is_identifier(name: str) -> bool:
    """Whether a name tells things apart by a number or a last single letter, and not by a word."""
    found = words(name)
    return any(map(str.isdigit, found)) or (bool(found) and len(found[-1]) == 1 and found[-1].isascii())
