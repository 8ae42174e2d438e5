"""Every descriptor, under its name in a spec."""

from mottle.descriptors.base import Descriptor
from mottle.descriptors.colour import ColorHistogram, ColorMoments, MeanRGB
from mottle.descriptors.covariance import Covariance
from mottle.descriptors.gabor import Gabor
from mottle.descriptors.glcm import GLCM
from mottle.descriptors.hog import HOG
from mottle.descriptors.lbp import CLBP, LBP, LBPVAR, LTP, MRELBP, VAR
from mottle.descriptors.lpq import LPQ
from mottle.descriptors.raw import HSV, RGB, Gray
from mottle.descriptors.sift import SIFT
from mottle.descriptors.surf import SURF

_ALL: tuple[type[Descriptor], ...] = (
    *(LBP, CLBP, LTP, VAR, LBPVAR, MRELBP, LPQ),
    *(GLCM, Gabor, Covariance),
    *(HOG, SIFT, SURF),
    *(MeanRGB, ColorMoments, ColorHistogram),
    *(Gray, RGB, HSV),
)
DESCRIPTORS = {descriptor.name: descriptor for descriptor in _ALL}
