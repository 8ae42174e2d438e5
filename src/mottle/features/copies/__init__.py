"""Finding pictures that are one picture re-encoded, resized, shifted, mirrored, turned or changed in tone.

Names load on first use, since prediction needs none of the search.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
