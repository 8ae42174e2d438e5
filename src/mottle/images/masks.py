"""Tells segmentation masks from the pictures that they lie among.

Names select the candidates, and the pixels of a sample of them decide. So a photo of someone in a mask stays a
picture, and so does a set of drawings. In a folder with no such names, nothing is decoded.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.images.decode import read_picture
from mottle.images.folders import Folder
from mottle.images.names import IMAGE_WORDS, split_role, words
from mottle.images.nesting import lone_depth
from mottle.images.sources import Source

T = TypeVar("T")
_MASK_WORD = re.compile(
    r"(?:seg)?(?:mask|label|annotation|trimap)s?|msk|lbl|ann|annot?|gts?|(?:ground)?truths?|seg(?:mentation)?s?"
    r"|segmaps?|targets?|manual|scribbles|strokes"
)
_MASK_HINT = re.compile("mask|msk|label|lbl|ann|gt|truth|seg|trimap|target|manual|scribbles|strokes")
_AMBIGUOUS_WORD = re.compile("(?:label|target|truth)s?|manual|strokes|scribbles|ann")
_FILLER = IMAGE_WORDS | {"ground"}
_SEPARATOR = re.compile(r"[-_. ]")
_SAMPLED_FILES = 7
_LARGEST_FILE = 2**25
_SAMPLED_SIDE = 256
_MOST_VALUES = 16
_FLAT_SHARE = 0.8
_BILEVEL_SHARE = 0.9


class _File(NamedTuple):
    folder: Path
    name: str

    @property
    def path(self) -> Path:
        return self.folder / self.name


_Evidence: TypeAlias = Literal["sure", "likely", "weak"]
"""A sure name needs either pictures to pair with or photos around it, a likely one photos, and a weak one both."""

_Pair: TypeAlias = tuple[_File, _File | None]
"""A possible mask, and the picture that it would belong to."""


def find_masks(folders: list[Folder]) -> dict[Path, Path | None]:
    """Each mask among the folders' pictures, with the picture that it belongs to if that can be told."""
    masks: dict[_File, _File | None] = {}
    named, others = _candidates_by_name(folders)
    for (_, evidence), pairs in named.items():
        pictures = [picture for _, picture in pairs if picture]
        paired = 2 * len(pictures) >= len(pairs)
        if (evidence == "weak" and not paired) or not _look_like_masks([mask for mask, _ in pairs]):
            continue
        if (evidence == "sure" and paired) or not _look_like_masks(pictures if paired else others):
            masks |= pairs
    for pairs in _candidates_by_stem(folders, masks):
        if len(pairs) > 1 and _look_like_masks([mask for mask, _ in pairs]):
            shown = [(_pixels(mask), picture and _pixels(picture)) for mask, picture in _sample(pairs)]
            if all(_could_mask(mask, picture) for mask, picture in shown):
                masks |= pairs
    return {mask.path: picture and picture.path for mask, picture in masks.items()}


def _candidates_by_name(
    folders: list[Folder],
) -> tuple[dict[tuple[str, _Evidence], list[_Pair]], list[_File]]:
    """Files whose own name or folder says mask, keyed by that word and its evidence; and the other files."""
    filled = [each for each in folders if each.pictures]
    if not any(_MASK_HINT.search("/".join([*each.parts, *each.pictures]).lower()) for each in filled):
        return {}, []
    lone = lone_depth(filled)  # The name of a folder that holds everything tells nothing apart.
    beside_images = {
        each.parts[:-1] for each in folders if each.parts and each.parts[-1].lower() in IMAGE_WORDS
    }
    marked: list[tuple[_File, str, _Evidence]] = []
    others: list[_File] = []
    for folder in filled:
        level = max(
            (n for n, part in enumerate(folder.parts) if n >= lone and _mask_word(part)), default=None
        )
        for file in (_File(folder.path, name) for name in folder.pictures):
            if level is not None:
                name = folder.parts[level]
                evidence = "sure" if folder.parts[:level] in beside_images else _evidence_of(name)
                marked.append((file, f"{name}/", evidence))
            elif word := _mask_word(_stem(file.name)):
                marked.append((file, word, "weak" if _AMBIGUOUS_WORD.fullmatch(word) else "sure"))
            else:
                others.append(file)
    return (_paired(marked, others), others) if marked and others else ({}, [])


def _evidence_of(folder_name: str) -> _Evidence:
    name = "".join(word for word in words(folder_name) if not split_role(word)[0])
    if not _MASK_WORD.fullmatch(name) or _AMBIGUOUS_WORD.fullmatch(name):
        return "weak"
    return "likely" if name in ("mask", "masks") else "sure"


def _paired(
    marked: list[tuple[_File, str, _Evidence]], others: list[_File]
) -> dict[tuple[str, _Evidence], list[_Pair]]:
    index: dict[tuple[object, ...], _File] = {}
    # Where training and test pictures share names, as in MVTec's layout, the masks are the test's.
    for file in sorted(others, key=lambda each: "test" not in each.folder.parts):
        for place in _places(file.folder):
            index.setdefault((place, _key(_stem(file.name))), file)
    named: dict[tuple[str, _Evidence], list[_Pair]] = {}
    for file, word, evidence in marked:
        key, places = _key(_stem(file.name)), _places(file.folder)
        if evidence == "weak" and all(map(str.isdigit, key)):  # Every class has a 1.png.
            places = places[:-1]
        # A picture's second mask may end in a number.
        tried = ((place, name) for name in (key, key[:-1]) for place in places)
        named.setdefault((word, evidence), []).append((file, next(filter(None, map(index.get, tried)), None)))
    return named


def _candidates_by_stem(folders: list[Folder], known: dict[_File, _File | None]) -> Iterator[list[_Pair]]:
    """Files named as a picture beside them is, but for the suffix or one more word, in sets that are named alike."""
    sets: dict[tuple[str, str], list[_Pair]] = {}
    for folder in folders:
        stems: dict[str, list[str]] = {}
        for name in folder.pictures:
            stems.setdefault(_stem(name), []).append(name)
        for stem, names in stems.items():
            relatives = [("", names)] if len(names) > 1 else []
            if len(pieces := _SEPARATOR.split(stem)) > 1:
                shorter = (pieces[-1], stem[: -len(pieces[-1]) - 1]), (pieces[0], stem[len(pieces[0]) + 1 :])
                relatives += [
                    (word, stems[rest]) for word, rest in shorter if rest in stems and not word.isdigit()
                ]
            for word, pictures in relatives:
                for name in names:
                    picture = next(each for each in pictures if each != name)
                    pair = _File(folder.path, name), _File(folder.path, picture)
                    if pair[0] not in known:
                        sets.setdefault((word, name[len(stem) :].lower()), []).append(pair)
    yield from sets.values()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _mask_word(name: str) -> str | None:
    return next(filter(_MASK_WORD.fullmatch, words(name)), None) if _MASK_HINT.search(name.lower()) else None


def _key(name: str) -> tuple[str, ...]:
    """What a mask's name has in common with its picture's: ``mask_7``, ``7_gt`` and ``img_7`` all give 7."""
    return tuple(word for word in words(name) if word not in _FILLER and not _MASK_WORD.fullmatch(word))


@lru_cache(maxsize=64)
def _places(folder: Path) -> list[tuple[str, ...]]:
    """Keys that a mask's folder may share with its picture's, the most specific first."""
    return [_key(str(folder)), tuple(word for word in _key(str(folder)) if not split_role(word)[0]), ()]


def _sample(items: Sequence[T]) -> Sequence[T]:
    return items[:: -(-len(items) // _SAMPLED_FILES)]


def _pixels(file: _File) -> Array | None:
    try:
        if file.path.stat().st_size <= _LARGEST_FILE:
            return read_picture(Source(file.name, file.path)).pixels
    except (OSError, PictureError):
        pass
    return None


def looks_like_mask(path: Path) -> bool:
    """Whether a file is a picture of a few even regions."""
    return is_flat(_pixels(_File(path.parent, path.name)))


def _look_like_masks(files: Sequence[_File]) -> bool:
    sample = _sample(files)
    return 2 * sum(is_flat(_pixels(file)) for file in sample) > len(sample)


def _could_mask(mask: Array | None, picture: Array | None) -> bool:
    return mask is None or picture is None or (mask.shape[:2] == picture.shape[:2] and not is_flat(picture))


def is_flat(pixels: Array | None) -> bool:
    """Whether a picture is made of a few even regions, perhaps with the soft edges that JPEG or resizing leaves."""
    if pixels is None:
        return False
    steps = [1 + side // _SAMPLED_SIDE for side in pixels.shape[:2]]
    values = np.atleast_3d(pixels[:: steps[0], :: steps[1]]).sum(axis=2, dtype=np.float64)
    if len(np.unique(values)) <= _MOST_VALUES:
        return True
    even = (values[1:, 1:] == values[:-1, 1:]) & (values[1:, 1:] == values[1:, :-1])
    shade = (values - values.min()) / np.ptp(values)
    is_bilevel = np.mean((shade < 0.1) | (shade > 0.9)) >= _BILEVEL_SHARE and np.mean(shade > 0.9) > 0.01
    return bool(is_bilevel or even.sum() >= _FLAT_SHARE * max(even.size, 1))
