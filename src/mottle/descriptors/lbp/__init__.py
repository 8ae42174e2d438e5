"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002) and their family, with ties decided exactly."""

from mottle.descriptors.lbp.basic import LBP, lbp, lbp_histogram
from mottle.descriptors.lbp.completed import CLBP, clbp
from mottle.descriptors.lbp.robust import MRELBP, mrelbp
from mottle.descriptors.lbp.ternary import LTP, ltp
from mottle.descriptors.lbp.variance import LBPVAR, VAR, lbp_var, var, var_histogram

__all__ = [
    "CLBP", "LBP", "LBPVAR", "LTP", "MRELBP", "VAR",
    "clbp", "lbp", "lbp_histogram", "lbp_var", "ltp", "mrelbp", "var", "var_histogram",
]  # fmt: skip
