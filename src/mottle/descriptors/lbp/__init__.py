"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002), with ties decided exactly."""

from mottle.descriptors.lbp.descriptor import LBP
from mottle.descriptors.lbp.functions import lbp, lbp_histogram

__all__ = ["LBP", "lbp", "lbp_histogram"]
