"""Every descriptor, under its name in a spec."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

from mottle.descriptors.base import Descriptor

_PLACES = {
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


class _Registry(Mapping[str, type[Descriptor]]):
    """Imports a descriptor when it is first used, since importing all would add a tenth to a short command."""

    def __getitem__(self, name: str) -> type[Descriptor]:
        descriptor: type[Descriptor] = resolve_name(f"mottle.descriptors.{_PLACES[name]}")
        return descriptor

    def __contains__(self, name: object) -> bool:
        return name in _PLACES

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


DESCRIPTORS = _Registry()
