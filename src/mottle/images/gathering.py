"""HANDOFF: delete this file."""

from mottle.images.sources import refuse_banded as refuse_banded
