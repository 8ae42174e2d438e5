"""Specs with names. A model stores what its preset stood for, so these may change."""

from typing import NamedTuple


class Preset(NamedTuple):
    summary: str
    spec: str


PRESETS = {
    "classic-lbp": Preset(
        "The textbook texture recipe: 150×150, 8 points, 3×3 cells of 64 bins.",
        "lbp:size=150,mapping=raw,bins=64,grid=3",
    ),
    "multiscale-lbp": Preset(
        "Rotation-invariant uniform patterns at three scales.",
        "+".join(
            f"lbp:points={8 * radius},radius={radius},min-side=16,max-side=256,sqrt,standardize"
            for radius in (1, 2, 3)
        ),
    ),
}
