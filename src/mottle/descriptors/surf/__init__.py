"""Dense SURF, after Bay, Ess, Tuytelaars and Van Gool (2008)."""

from mottle.descriptors.surf.descriptor import SURF, surf

__all__ = ["SURF", "surf"]
