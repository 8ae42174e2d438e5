"""Sizes past which input is refused before any memory is spent on it. All lie well above real use."""

PICTURE_PIXELS = 300_000_000
"""Pixels in a picture that is read whole. Slides are read by tile and have no limit."""

BANDS = 1024
"""Bands in a picture."""

WORKING_SIDE = 8192
"""Pixels along a side that a spec may resize to."""

FEATURE_LENGTH = 4_000_000
"""Values in one picture's feature row."""

MODEL_BYTES = 4 * 2**30
"""Bytes in a model file's arrays once unpacked."""

MODEL_EXPANSION = 100
"""Times its own size that a model file may take in memory, once that is more than `SMALL_MODEL_BYTES`."""

SMALL_MODEL_BYTES = 2**28
"""Bytes that a model file may take in memory, however small the file."""

BLOCKS = 256
"""Descriptors joined in one spec."""

ALTERNATIVES = 1000
"""Pairings of features and classifier that one training compares."""

MATRIX_BYTES = 16 * 2**30
"""Bytes of feature rows held in memory at once."""

GROUPS = 1000
"""Groups that k-means is asked for."""

CELL_SIDE = 4096
"""Pixels along the side of a map's cell or window."""

MAP_LABELS = 254
"""Labels in a map. With background and damage, they fit a byte."""

CELL_VALUES = 2048
"""Features of a cell in a map without labels, whose fitting takes their square in memory and their cube in time."""
