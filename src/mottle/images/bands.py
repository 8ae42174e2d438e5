"""Bands: what a file says of its own, which of them a user or a model wants, and how the two are matched."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array
from mottle._core.display import counted
from mottle._core.progress import log
from mottle.errors import OptionError, PictureError

Color: TypeAlias = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

BandList: TypeAlias = str | int | Iterable[str | int]
"""Numbers from 1, ranges and names, as a list or as text with commas: ``"1-3,nir"``."""

RGB_NAMES = ("red", "green", "blue")

_REMEDY = "--bands (bands in Python)"
_NUMBERS = re.compile(r"(\d{1,9})(?: *- *(\d{1,9}))?", re.ASCII)
_UNNAMED = re.compile(r"band \d+")
_DEFAULT_NAME = re.compile(
    r"(channel|band)[ :_]*[\d:]+|c:\d+.*|.*\.(tiff?|png|jpe?g|czi|nd2|lif|lsm)", re.IGNORECASE
)
"""What writers call a channel that has no name. ImageJ follows it with the file's name, or gives that alone."""

_LONGEST_NAME, _NAMES_SHOWN = 80, 8
_PROBED_LINES, _MOST_OPAQUE, _LEAST_TURNS, _SAWTOOTH_STEPS = 16, 0.2, 4, 3


class BandLayout(NamedTuple):
    """All the samples of a file's pixel."""

    names: tuple[str, ...]
    colors: tuple[Color | None, ...]
    alpha: int | None = None
    """The sample that is, or may be, transparency."""

    ordinary: bool = False
    """Whether the others are grey, or red, green and blue."""

    may_be_rgb: bool = False
    """Whether a model of ordinary pictures takes its three bands as colours."""

    @classmethod
    def of(cls, names: Sequence[str | None], colors: Sequence[Color | None] = ()) -> "BandLayout":
        """A layout in which every band has a name of its own.

        >>> BandLayout.of(["DAPI", None, "dapi"]).names
        ('DAPI', 'band 2', 'dapi (3)')
        """
        require_bands(len(names))
        distinct: dict[str, str] = {}
        for number, given in enumerate(names, 1):
            name = " ".join(str(given or "").split())[:_LONGEST_NAME]
            name = name if name and not _UNNAMED.fullmatch(name.casefold()) else f"band {number}"
            while name.casefold() in distinct:
                name += f" ({number})"
            distinct[name.casefold()] = name
        return cls(tuple(distinct.values()), (*colors, *[None] * len(names))[: len(names)])

    @classmethod
    def of_ordinary(cls, samples: int) -> "BandLayout":
        """That of grey or RGB, with alpha if there are two samples or four."""
        names = (*RGB_NAMES, "band 4") if samples > 2 else ("band 1", "band 2")
        return cls(names[:samples], (None,) * samples, None if samples % 2 else samples - 1, ordinary=True)


class Bands(NamedTuple):
    """The bands that were read from a picture, in the order of its last axis."""

    indices: tuple[int, ...]
    names: tuple[str, ...]
    colors: tuple[Color | None, ...]
    total: int
    """How many the file has."""

    plain: bool
    """Whether they make an ordinary picture: one band, or red, green and blue."""

    has_alpha: bool = False
    """Whether the file calls one of them transparency, and nobody asked for that one."""


class BandChoice(NamedTuple):
    """The bands to read: a user's choice and, once a set has been surveyed, what every picture must have."""

    chosen: tuple[str, ...] = ()
    """The items of a `BandList`. Without any, every band is read."""

    names: tuple[str, ...] = ()
    """What that gave in the set."""

    total: int = 0
    """How many bands the set's files had; 0 if a later choice is to be trusted."""

    plain: bool = False
    """Whether the pictures must come out as grey or RGB."""

    @classmethod
    def of(cls, bands: "BandList | BandChoice | None") -> "BandChoice":
        """A user's list, checked as far as it can be without a picture.

        >>> BandChoice.of("1-3, NIR").chosen, BandChoice.of([4, "red"]).chosen
        (('1-3', 'NIR'), ('4', 'red'))
        """
        if bands is None or isinstance(bands, BandChoice):
            return bands or EVERY_BAND
        given = bands.split(",") if isinstance(bands, str) else bands
        items = list(given) if isinstance(given, Iterable) else [given]
        for item in items or [""]:
            is_number = isinstance(item, Integral) and not isinstance(item, bool)
            if not (is_number or (isinstance(item, str) and item.strip())):
                raise OptionError(
                    f"bands={bands!r:.60} is not understood: give numbers, ranges or names, as in 1-3,nir"
                )
            if re.fullmatch(r"-\d+|0+(-\d+)?|\d+-0+", str(item).strip()):
                raise OptionError(f"there is no band {item}: bands are counted from 1")
        chosen = tuple(str(item).strip() for item in items)
        if len(set(chosen)) < len(chosen):
            raise OptionError(f"bands={bands!r:.60} names a band twice: give each once")
        return cls(chosen)

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of bands that features are computed on, or 0 for ordinary pictures."""
        return 0 if self.plain else len(self.names)

    def overridden(self, bands: "BandList | BandChoice | None") -> "BandChoice":
        """This choice, with the bands that a user now names in place of those that it remembers."""
        if bands is None or isinstance(bands, BandChoice):
            return bands or self
        chosen = BandChoice.of(bands).chosen
        return self if chosen == self.chosen else self._replace(chosen=chosen, total=0)

    def settled(self, found: Sequence[Bands | None]) -> "BandChoice":
        """The choice that asks every picture for the bands that most of a set have. None is an ordinary picture."""
        forms = Counter(each and (len(each.names), each.plain) for each in found)
        form = max(forms, key=lambda each: (forms[each], each is not None), default=None)
        if form is None:
            return self._replace(plain=True)
        alike = [each for each in found if each and (len(each.names), each.plain) == form]
        counts = Counter(frozenset(each.names) for each in alike)
        usual = max(alike, key=lambda each: counts[frozenset(each.names)])
        if any(each.has_alpha for each in alike):
            log.warning(
                "A sample that these files mark as transparency (alpha) is plainly a picture, so it is read as a "
                "band. To leave it out, choose the others with %s.",
                _REMEDY,
            )
        # Names that no two files share are the files' own, and not the bands'.
        if len(counts) == len(alike) > 2:
            usual = usual._replace(names=tuple(f"band {index + 1}" for index in usual.indices))
        return BandChoice(self.chosen, usual.names, usual.total, usual.plain)

    def order_in(self, names: Sequence[str]) -> list[int] | None:
        """Where this choice's bands lie among some others: by name, or else as they come. None if they differ."""
        places = {name.casefold(): place for place, name in enumerate(names)}
        if all(name.casefold() in places for name in self.names):
            return [places[name.casefold()] for name in self.names]
        agree = (
            one.casefold() == other.casefold() or _UNNAMED.fullmatch(one) or _UNNAMED.fullmatch(other)
            for one, other in zip(self.names, names, strict=True)
        )
        return list(range(len(names))) if len(names) == len(self.names) and all(agree) else None


EVERY_BAND, ORDINARY = BandChoice(), BandChoice(plain=True)


def real_name(name: object) -> str | None:
    """A band's name, unless it is only a writer's default."""
    return None if not name or _DEFAULT_NAME.fullmatch(str(name).strip()) else str(name)


def require_bands(count: int) -> None:
    """Refuse a picture by the number of bands in its header."""
    if count > limits.BANDS:
        raise PictureError(f"its {count:,} bands pass the limit of {limits.BANDS:,}: save fewer of them")


def select_bands(layout: BandLayout, choice: BandChoice, is_picture: Callable[[], bool]) -> Bands | None:
    """The samples to read, or None for an ordinary picture, which is read as a viewer would show it.

    ``is_picture`` tells whether the layout's alpha is plainly a band.
    """
    present = list(range(len(layout.names)))
    with_alpha = layout.alpha is not None and _is_alpha_wanted(layout, choice, is_picture)
    if layout.alpha is not None and not with_alpha:
        del present[layout.alpha]
    if layout.ordinary and not (with_alpha or choice.chosen or choice.names):
        return None
    own = [layout.names[index] for index in present]
    places = _matched(own, choice) if choice.names else _chosen(own, choice.chosen)
    plain = choice.plain
    if plain and not choice.names and len(places) > 1:
        colors = true_color([own[place] for place in places])
        if not colors and not (len(places) == 3 and (layout.may_be_rgb or choice.chosen)):
            raise PictureError(
                f"it has {listed_bands([own[place] for place in places])}, where grey or RGB pictures are expected: "
                f"choose one band or three with {_REMEDY}"
            )
        places = [places[each] for each in colors] if colors else places
    names = tuple(own[place] for place in places)
    if not choice.names:
        is_rgb = bool(choice.chosen) and tuple(map(str.casefold, names)) == RGB_NAMES
        plain = plain or len(names) == 1 or is_rgb
    indices = tuple(present[place] for place in places)
    stated = tuple(layout.colors[index] for index in indices)
    return Bands(indices, names, stated, len(own), plain, with_alpha and not choice.chosen)


def take_bands(samples: Array, indices: Sequence[int] | None) -> Array:
    """Some of the bands of (h, w, bands) samples. All of them, in order, need no copy."""
    if indices is None or list(indices) == list(range(samples.shape[2])):
        return samples
    return samples[..., list(indices)]


def _is_alpha_wanted(layout: BandLayout, choice: BandChoice, is_picture: Callable[[], bool]) -> bool:
    count = len(layout.names)
    if choice.total:
        return choice.total != count - 1 and (choice.total == count or is_picture())
    # Numbers count as the file does, so alpha keeps its place if any of them reaches it.
    matches = filter(None, map(_NUMBERS.fullmatch, choice.chosen))
    if any((layout.alpha or 0) < int(end) <= count for match in matches for end in match.groups("0")):
        return True
    return (bool(choice.chosen) or not choice.plain) and is_picture()


def _chosen(names: Sequence[str], items: Sequence[str]) -> list[int]:
    """The places of a user's items among a picture's bands."""
    by_name = {name.casefold(): place for place, name in enumerate(names)}
    places: list[int] = []
    for item in items:
        numbers = _NUMBERS.fullmatch(item)
        first, last = (int(numbers[1]), int(numbers[2] or numbers[1])) if numbers else (0, 0)
        if 1 <= min(first, last) <= max(first, last) <= len(names):
            step = 1 if first <= last else -1
            places += range(first - 1, last - 1 + step, step)
        elif item.casefold() in by_name:
            places.append(by_name[item.casefold()])
        else:
            raise PictureError(f"it has no band {item!r}, only {listed_bands(names)}: change {_REMEDY}")
    if len(set(places)) < len(places):
        raise PictureError(f"{','.join(items)} names one of its bands twice: change {_REMEDY}")
    return places or list(range(len(names)))


def _matched(names: Sequence[str], choice: BandChoice) -> list[int]:
    """The places of a set's bands among a picture's."""
    known = {name.casefold() for name in names if not _UNNAMED.fullmatch(name)}
    if choice.total and all(name.casefold() in known for name in choice.names):
        return choice.order_in(names) or []
    if choice.total in (0, len(names)):
        places = _chosen(names, choice.chosen)
        picked = [names[place] for place in places]
        is_named = all(name.casefold() in known for name in picked)
        if order := choice.order_in(picked) if choice.total or is_named else None:
            return [places[each] for each in order]
        if not choice.total and len(places) == len(choice.names):
            return places
        names = names if choice.total else picked
    among = f" out of {choice.total}" if choice.total > len(choice.names) else ""
    raise PictureError(
        f"it has {listed_bands(names)}, where the model or the other pictures have {listed_bands(choice.names)}{among}: "
        f"give pictures with the same bands, or say which are those with {_REMEDY}"
    )


def listed_bands(names: Sequence[str]) -> str:
    """Some bands, for a message."""
    count = counted(len(names), "band")
    if all(name == f"band {number}" for number, name in enumerate(names, 1)):
        return count
    return f"{count} ({', '.join(names[:_NAMES_SHOWN])}{', ...' if len(names) > _NAMES_SHOWN else ''})"


def true_color(names: Sequence[str]) -> list[int] | None:
    """The places of the red, green and blue bands, if their names say.

    >>> true_color(["B2 (blue)", "Green", "Red edge", "red", "Infrared"]), true_color(["red", "nir"])
    ([3, 1, 0], None)
    """
    words = [set(re.findall("[a-z]+", name.casefold())) for name in names]
    places = [
        next((at for at, each in enumerate(words) if color in each and not each & _NOT_VISIBLE), -1)
        for color in RGB_NAMES
    ]
    return places if -1 not in places and len(set(places)) == 3 else None


_NOT_VISIBLE = frozenset(["edge", "infra", "far", "coastal", "ultra"])


def is_plainly_picture(plane: Array) -> bool:
    """Whether a supposed alpha is seldom opaque, and rises and falls as no mask, fade or vignette does.

    >>> ramp = np.tile(np.arange(64), (64, 1))
    >>> is_plainly_picture(ramp), is_plainly_picture(ramp % 7), is_plainly_picture(ramp**2 % 23)
    (False, False, True)
    """
    rows = plane[:: 1 + len(plane) // _PROBED_LINES]
    shown = rows[rows > 0]
    if not shown.size or np.mean(shown == shown.max()) > _MOST_OPAQUE:
        return False
    for lines in (rows, plane.T[:: 1 + plane.shape[1] // _PROBED_LINES]):
        steps = np.diff(lines.astype(np.float64)).ravel()
        turns = np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > 0])))
        if turns > _LEAST_TURNS * len(lines) and len(np.unique(steps)) > _SAWTOOTH_STEPS:
            return True
    return False


def parse_color(text: object) -> Color | None:
    """A colour in hexadecimal digits, or as three levels with commas.

    >>> parse_color("FF0000"), parse_color("0,255,0"), parse_color("pink")
    ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), None)
    """
    if match := re.fullmatch(r"#?([0-9a-f]{2})([0-9a-f]{2})([0-9a-f]{2})", str(text).strip().lower()):
        red, green, blue = (int(part, 16) / 255 for part in match.groups())
    elif match := re.fullmatch(r"(\d{1,3}), *(\d{1,3}), *(\d{1,3})", str(text).strip()):
        red, green, blue = (min(int(part) / 255, 1.0) for part in match.groups())
    else:
        return None
    return red, green, blue
