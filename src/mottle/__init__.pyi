from . import compat as compat
from .descriptors.lbp import lbp as lbp
from .descriptors.lbp import lbp_histogram as lbp_histogram
from .errors import MottleError as MottleError
from .tasks.classify.training import train as train
from .tasks.reading import extract as extract
from .tasks.storage import load as load

__version__: str
