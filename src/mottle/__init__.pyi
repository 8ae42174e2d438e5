from . import compat as compat
from .descriptors.lbp import lbp as lbp
from .descriptors.lbp import lbp_histogram as lbp_histogram
from .errors import MottleError as MottleError

__version__: str
