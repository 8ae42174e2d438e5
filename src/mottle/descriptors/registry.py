"""Every descriptor, under its name in a spec."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from inspect import isabstract
from pkgutil import resolve_name
from typing import Any

from mottle.descriptors.base import Descriptor
from mottle.errors import DescriptorError

BUILT_IN = {
    "lbp": "lbp:LBP",
    "clbp": "lbp:CLBP",
    "ltp": "lbp:LTP",
    "var": "lbp:VAR",
    "lbp-var": "lbp:LBPVAR",
    "mrelbp": "lbp:MRELBP",
    "lpq": "lpq:LPQ",
    "glcm": "glcm:GLCM",
    "gabor": "gabor:Gabor",
    "covariance": "covariance:Covariance",
    "texture-energy": "texture_energy:TextureEnergy",
    "peaks": "peaks:Peaks",
    "roughness": "roughness:Roughness",
    "hog": "hog:HOG",
    "sift": "sift:SIFT",
    "surf": "surf:SURF",
    "mean-rgb": "moments:MeanRGB",
    "color-moments": "moments:ColorMoments",
    "color-histogram": "histograms:ColorHistogram",
    "gray": "pixel_values:Gray",
    "rgb": "pixel_values:RGB",
    "hsv": "pixel_values:HSV",
}
"""Where each of mottle's own is, below this package."""

ENTRY_POINT_GROUP = "mottle.descriptors"


class _Registry(Mapping[str, type[Descriptor]]):
    """mottle's own descriptors, and then those that other packages register.

    Each is imported when it is first used, since importing all would add a tenth to a short command.
    """

    def __getitem__(self, name: str) -> type[Descriptor]:
        if name not in BUILT_IN:
            return _load(name)
        descriptor: type[Descriptor] = resolve_name(f"mottle.descriptors.{BUILT_IN[name]}")
        return descriptor

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN or name in _entry_points()

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN | _entry_points())

    def __len__(self) -> int:
        return len(BUILT_IN | _entry_points())


DESCRIPTORS = _Registry()


def _entry_points() -> dict[str, list[Any]]:
    """Looked up afresh, so that a notebook finds a package that was just installed."""
    from importlib.metadata import entry_points

    found: dict[str, list[Any]] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(point.name, []).append(point)
    return found


@cache
def _load(name: str) -> type[Descriptor]:
    point, *rivals = _entry_points()[name]
    what = f"the descriptor {name!r} of the package {point.dist.name}"
    if others := [each.dist.name for each in rivals if each.value != point.value]:
        raise DescriptorError(f"{what} has the name of one in {others[0]}: uninstall one of them")
    try:
        descriptor = point.load()
    except Exception as error:
        raise DescriptorError(
            f"{what} cannot be loaded ({error!r}): mend or reinstall that package"
        ) from error
    if not (isinstance(descriptor, type) and issubclass(descriptor, Descriptor)) or isabstract(descriptor):
        raise DescriptorError(f"{what} must be a subclass of mottle.CustomDescriptor, with names and compute")
    if getattr(descriptor, "name", None) != name or not re.fullmatch(r"[a-z0-9-]+", name):
        raise DescriptorError(
            f"{what} must have that name in its class too, in lower case, digits and hyphens"
        )
    return descriptor
