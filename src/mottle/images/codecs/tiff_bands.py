"""What a TIFF says of its bands: GDAL's descriptions, and the channels of OME-TIFF, ImageJ and QPTIFF."""

import re
from contextlib import suppress
from html import unescape
from itertools import zip_longest
from typing import Any

from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from mottle.images.bands import (
    RGB_NAMES,
    BandLayout,
    Color,
    parse_color,
    real_name,
    require_bands,
    true_color,
)

ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GDAL_METADATA, _GDAL_NO_DATA = 42112, 42113
_GEO_TAGS = (33550, 33922, 34264, 34735)
_MOST_MASK_PAGES = 64

_Channels = list[tuple[str | None, Color | None]]


def channel_series(tiff: TiffFile) -> Any:
    """The first series, if it keeps a channel in each page."""
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped or tiff.is_qpi:
        series = tiff.series[0]
        if dict(zip(series.axes, series.shape, strict=True)).get("C", 1) > tiff.pages.first.samplesperpixel:
            return series
    return None


def band_layout(tiff: TiffFile) -> BandLayout | None:
    """The first picture's samples or channels. None if they have to be converted to grey or RGB first."""
    page = tiff.pages.first
    if series := channel_series(tiff):
        count = series.shape[series.axes.index("C")]
        require_bands(count)
        channels = (_channels(tiff, series) + [(None, None)] * count)[:count]
        own = [color for _, color in channels]
        return BandLayout.of([real_name(name) for name, _ in channels], own if any(own) else _palette(count))
    count, is_rgb = page.samplesperpixel, page.photometric == PHOTOMETRIC.RGB
    if count == 1 or not (is_rgb or page.photometric == PHOTOMETRIC.MINISBLACK):
        return None
    require_bands(count)
    described, interpreted = _gdal_items(page, "description"), _gdal_items(page, "colorinterp")
    if tiff.is_ome and len(channels := _ome_channels(page)) == count:
        described = {index: name for index, (name, _) in enumerate(channels) if name}
    # Three plain samples are read as RGB whatever the file calls them, so only further ones show that it means it.
    tagged = dict(enumerate(RGB_NAMES)) if is_rgb and (count > 3 or not described) else {}
    tagged |= {index: word.lower() for index, word in interpreted.items() if word.lower() in RGB_NAMES}
    names = [real_name(described.get(index)) or tagged.get(index) for index in range(count)]
    colors: list[Color | None] = [_PRIMARIES.get(tagged.get(index, "")) for index in range(count)]
    layout = BandLayout.of(names, () if true_color([name or "" for name in names]) else colors)
    first_extra = count - len(page.extrasamples)
    alpha = next((first_extra + at for at, kind in enumerate(page.extrasamples) if kind in ALPHAS), None)
    rest = [(name or "").casefold() for index, name in enumerate(names) if index != alpha]
    in_color = is_rgb and len(rest) == 3 and (not any(rest) or true_color(rest) == [0, 1, 2])
    ordinary = in_color or len(rest) == 1 or (is_rgb and alpha == 3 and count == 4)
    if in_color:
        layout = layout._replace(names=(*RGB_NAMES, *layout.names[3:]))
    return layout._replace(alpha=alpha, ordinary=ordinary, may_be_rgb=True)


_PRIMARIES: dict[str, Color] = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1)}
_CHANNEL_COLORS: list[Color] = [*_PRIMARIES.values(), (0, 1, 1), (1, 0, 1), (1, 1, 0)]


def _palette(count: int) -> list[Color | None]:
    """Colours for channels that state none, in about ImageJ's order."""
    return [_CHANNEL_COLORS[index % len(_CHANNEL_COLORS)] for index in range(count)]


def no_data_value(page: TiffPage) -> float | None:
    """GDAL's no-data value."""
    with suppress(ValueError):
        return float(str(page.tags.valueof(_GDAL_NO_DATA)).replace(",", "."))
    return None


def is_georeferenced(page: TiffPage) -> bool:
    """Whether a page is a GeoTIFF's, in which transparency means that there is no data."""
    return any(code in page.tags for code in _GEO_TAGS)


def mask_pages(tiff: TiffFile) -> dict[tuple[int, int], TiffPage]:
    """A GeoTIFF's internal masks, by their height and width."""
    masks = {}
    with suppress(Exception):  # Their headers lie at the end of a file cut short; the pixels may still serve.
        for page in tiff.pages[1:_MOST_MASK_PAGES] if is_georeferenced(tiff.pages.first) else ():
            if (page := page.aspage()).is_mask and page.samplesperpixel == 1:
                masks[page.imagelength, page.imagewidth] = page
    return masks


def _gdal_items(page: TiffPage, role: str) -> dict[int, str]:
    items = re.findall(r"<Item\b([^<>]*)>([^<]*)</Item>", str(page.tags.valueof(_GDAL_METADATA, "")))
    found = ((_attributes(attributes), text) for attributes, text in items)
    return {
        int(each["sample"]): unescape(unescape(text))  # GDAL escapes twice.
        for each, text in found
        if each.get("role") == role and each.get("sample", "").isdecimal()
    }


def _attributes(tag: str) -> dict[str, str]:
    return {key: unescape(text) for key, _, text in re.findall(r"""\b(\w+)=(["'])(.*?)\2""", tag)}


def _channels(tiff: TiffFile, series: Any) -> _Channels:
    if tiff.is_ome:
        return _ome_channels(tiff.pages.first)
    if tiff.is_qpi:
        return [_qpi_channel(page.aspage().description if page else "") for page in series.pages]
    stated = tiff.imagej_metadata or {}
    labels, tables = (each if isinstance(each := stated.get(key), list) else [] for key in ("Labels", "LUTs"))
    names = [str(label).partition("\n")[0] for label in labels]
    colors = [parse_color(",".join(map(str, table[:, -1]))) for table in tables]
    return list(zip_longest(names, colors))


def _ome_channels(page: TiffPage) -> _Channels:
    first_image = re.split(r"</(?:\w+:)?Pixels>", page.description, maxsplit=1)[0]
    channels: _Channels = []
    for each in map(_attributes, re.findall(r"<(?:\w+:)?Channel\b[^<>]*>", first_image)):
        # A signed integer of red, green, blue and alpha. The default, white, tells no channel from another.
        packed = int(each["Color"]) if re.fullmatch(r"-?\d{1,10}", each.get("Color", "")) else -1
        color = None if packed == -1 else parse_color(f"{packed % 2**32 >> 8:06x}")
        channels.append((each.get("Name") or each.get("Fluor"), color))
    return channels


def _qpi_channel(description: str) -> tuple[str | None, Color | None]:
    def text_of(element: str) -> str | None:
        found = re.search(f"<{element}>([^<]*)</{element}>", description)
        return unescape(found[1]).strip() if found else None

    # The scan profile has names of its own.
    description = re.sub(r"<(ScanProfile|Responsivity)>.*</\1>", "", description, flags=re.DOTALL)
    return text_of("Biomarker") or text_of("Name"), parse_color(text_of("Color"))
