"""Names of files, folders, labels and groups: their order, what their words mean, and their spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from mottle.images.sources import Collection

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
_ROLE_ENDING = "(?:sets?|data(?:set)?|images?|imgs?|pics)?"
_MARK = "(?:crack|scratch)(?:ed|e?s)?"
_FAULT = rf"(?:defect(?:ive|s)?|def|anomal(?:y|ies|ous)|faults?|faulty|flaw(?:ed|s)?|damaged?|{_MARK})"
_NOT = "(?:not?|non|un|never|nicht|pas)"
_SOUND = rf"(?:good|ok|okay|intact|flawless|{_FAULT} ?free|(?:{_NOT}|without|free of|free from)(?: visible)? ?{_FAULT})"
_PERHAPS_SOUND = "(?:normal|pass(?:ed)?|nominal|accept(?:ed)?|free)"
_UNSOUND = "^n ?good|n ?o ?k|n ?i ?o|ab ?normal|bad|ng|fail(?:ed)?|reject(?:ed|s)?|scrap"
_REJECT = rf"(?:{_NOT} ?(?:{_SOUND}|{_PERHAPS_SOUND})|{_UNSOUND})"
_VERDICTS = [
    (re.compile(rf"\b{pattern}\b"), verdict)
    for pattern, verdict in ((_REJECT, False), (_SOUND, True), (_FAULT, False), (_PERHAPS_SOUND, True))
]
"""The first that a name holds decides, as in NG_pass1, crack_OK and crack_normal_light."""
_PLAIN_VERDICT = re.compile(rf"{_REJECT}(?: .*)?|{_FAULT}|{_SOUND}|pass(?:ed)?|accept(?:ed)?")
_VERDICT_WORDS = _vocabulary(
    "condition decision disposition grade judgement judgment outcome qa qc quality result state status verdict"
)
_YES = _vocabulary("1 true x y yes")
_NEGATIVE = re.compile(r"'?[-\u2013\u2212]\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|\d+")
_DIGITS = re.compile(r"([0-9]{1,100})")
_TOKEN = re.compile(r"[^\s0-9_.-]+|[0-9]+")
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")
_TYPO_SHARE = 0.25
"""A label this much rarer than its twin in another letter case is a typo. Others may be meant, as A and a are."""


def natural_key(text: str) -> tuple[list[str | int], str]:
    """A sort key that orders numbers by value and ignores letter case.

    >>> sorted(["s10", "S2", "s1"], key=natural_key)
    ['s1', 'S2', 's10']
    """
    parts: list[Any] = _DIGITS.split(text.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, text


def some_of(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    ordered = sorted(set(names), key=natural_key)
    return (
        ", ".join(ordered) if len(ordered) <= 4 else f"{', '.join(ordered[:3])} and {len(ordered) - 3:,} more"
    )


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


def is_good(name: str | None) -> bool:
    """Whether a label or a folder's name says that its pictures are good.

    >>> [is_good(name) for name in ("OK", "MT_Free", "no_defect", "not-passed", "nOK", "crack", "brook")]
    [True, True, True, False, False, False, False]
    """
    return says_good(name or "") is True


def is_bad(name: str) -> bool:
    """Whether it says that they have defects."""
    return says_good(name) is False


@lru_cache(maxsize=1024)
def says_good(name: str) -> bool | None:
    """None if it says neither."""
    text = " ".join(words(name))
    return next((verdict for pattern, verdict in _VERDICTS if pattern.search(text)), None)


def may_list_defects(heading: str, values: Iterable[str]) -> bool:
    """Whether a column may say that some pictures are not good. Alone, ``normal`` may be said of anything.

    >>> [may_list_defects(heading, ["normal", "dim"]) for heading in ("QC result", "lighting")]
    [True, False]
    >>> [may_list_defects("remark", each) for each in (["", "NG"], ["pass", "rework"], ["OK", ""], ["K. Ng"])]
    [True, True, False, False]
    """
    cells = map(str.strip, values)
    texts = {cell if _NEGATIVE.match(cell) else " ".join(words(cell)) or cell for cell in cells}
    if says_good(heading) is not None:
        return is_bad(heading) or not texts <= _YES
    if all(map(is_good, texts)):
        return False
    if _VERDICT_WORDS.intersection(words(heading)) and (len(texts) > 1 or any(map(is_bad, texts))):
        return True
    return not all(map(is_good, texts - {""})) and any(map(_PLAIN_VERDICT.fullmatch, texts))


def split_role(name: str) -> tuple[Role | None, tuple[str, ...]]:
    """The part of a split that a name mentions, and its other words that mean something.

    >>> split_role("TrainingSet"), split_role("seg_test"), split_role("wool")
    (('train', ()), ('test', ('seg',)), (None, ('wool',)))
    """
    rest = [word for word in words(name) if word not in _PACKAGING and not word.isdigit()]
    for role, spellings in _ROLES.items():
        others = tuple(word for word in rest if not re.fullmatch(f"(?:{spellings}){_ROLE_ENDING}", word))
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


def all_numbered(names: Iterable[str], vocabulary: Container[str]) -> bool:
    """Whether every name has a word of the vocabulary, and a number or letter.

    >>> all_numbered(["sample_a", "Sample 2"], SAMPLE_WORDS), all_numbered(["sample_a", "slide"], SAMPLE_WORDS)
    (True, False)
    """
    return all(is_identifier(name) and any(word in vocabulary for word in words(name)) for name in names)


def is_identifier(name: str) -> bool:
    """Whether a name tells things apart by a number or a last single letter, and not by a word."""
    found = words(name)
    return any(map(str.isdigit, found)) or (bool(found) and len(found[-1]) == 1 and found[-1].isascii())


def fold_case(name: str) -> str:
    """A name without its letter case, the composition of its accents, and any dots or blanks around it.

    >>> fold_case(" Cafe\\u0301.") == fold_case("café")
    True
    """
    return unicodedata.normalize("NFKC", name).casefold().strip(". ")


def spelled_as(known: Iterable[str]) -> Callable[[str], str]:
    """A function that gives the known name which a name stands for, if just one does, and else that name.

    >>> list(map(spelled_as(["Wool", "A", "a", "1", "2.0"]), ["wool", "a", "cork", "1.0", "2"]))
    ['Wool', 'a', 'cork', '1', '2.0']
    """
    exact = {unicodedata.normalize("NFC", name): name for name in known}
    numbers = {
        _WHOLE_FLOAT.sub(r"\1", name): name for name in exact.values()
    }  # pandas gives 1, and NumPy 1.0.
    twins = Counter(map(fold_case, exact))
    loose = {
        fold_case(name): name for name in exact.values() if twins[fold_case(name)] == 1 and len(name) > 1
    }
    return lambda name: (
        exact.get(unicodedata.normalize("NFC", name))
        or numbers.get(_WHOLE_FLOAT.sub(r"\1", name))
        or loose.get(fold_case(name), name)
    )


def unify_spellings(collection: Collection) -> Collection:
    """The collection with each label and group in its commonest spelling, and a note of what that changed."""
    labels = Counter(source.label for source in collection.sources if source.label is not None)
    groups = Counter(source.group for source in collection.sources if source.group is not None)
    new_labels = _respellings(
        labels, lambda label: _WHOLE_FLOAT.sub(r"\1", unicodedata.normalize("NFC", label))
    )
    notes = []
    for label, usual in _respellings(labels, fold_case).items():
        if new_labels.get(label) == usual:
            continue
        if len(label) > 2 and labels[label] <= _TYPO_SHARE * labels[usual]:
            new_labels[label] = usual
            notes.append(
                f"The label {label!r} ({labels[label]:,}) is taken for {usual!r} ({labels[usual]:,})."
            )
        elif label not in new_labels:
            notes.append(
                f"The labels {usual!r} and {label!r} are spelled almost alike, but count as two classes."
            )
    # Joining two groups can only make a score more cautious, so any similar spelling will do.
    new_groups = _respellings(groups, group_key)
    if new_groups:
        group, usual = next(iter(new_groups.items()))
        more = f", and so are {len(new_groups) - 1:,} more such pairs" if len(new_groups) > 1 else ""
        notes.append(f"The groups {usual!r} and {group!r} are spelled almost alike, so they are one{more}.")
    sources = collection.sources
    if new_labels or new_groups:
        sources = [
            replace(
                each,
                label=each.label and new_labels.get(each.label, each.label),
                group=each.group and new_groups.get(each.group, each.group),
            )
            for each in sources
        ]
    return replace(collection, sources=sources, notes=list(dict.fromkeys(collection.notes + notes)))


def _respellings(counts: Counter[str], key: Callable[[str], Hashable]) -> dict[str, str]:
    """Map each name to the commonest name with the same key, if that is another."""
    first: dict[Hashable, str] = {}
    return {
        name: usual
        for name, _ in counts.most_common()
        if (usual := first.setdefault(key(name), name)) != name
    }


def group_key(name: str) -> Hashable:
    """Equal for ``p1``, ``P01`` and ``p_1``, and for 1 and 1.0."""
    tokens = _TOKEN.findall(_WHOLE_FLOAT.sub(r"\1", fold_case(name)))
    return tuple(token.lstrip("0") for token in tokens) or name
