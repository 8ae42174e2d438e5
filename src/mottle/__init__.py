"""Classify, match, recognise, group and map images with classical features.

Names load on first use, so that ``import mottle`` and ``mottle --help`` cost almost nothing.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
