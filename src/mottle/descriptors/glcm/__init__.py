"""Grey-level co-occurrence matrices and their statistics (Haralick, Shanmugam and Dinstein, 1973)."""

from mottle.descriptors.glcm.descriptor import GLCM
from mottle.descriptors.glcm.functions import cooccurrence, glcm

__all__ = ["GLCM", "cooccurrence", "glcm"]
