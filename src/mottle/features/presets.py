"""Specs with names. A model stores what its preset stood for, so these may change."""

from typing import NamedTuple


class Preset(NamedTuple):
    summary: str
    spec: str


DEFAULT_FEATURES = "patterns+gradients+colors"
"""Texture and colour: what the tasks use when they have no labels to choose features by."""

_WORKING_SIZE = "min-side=48,max-side=256"

PRESETS = {
    "classic-lbp": Preset(
        "The textbook texture recipe: 150×150, 8 points, 3×3 cells of 64 bins.",
        "lbp:size=150,mapping=raw,bins=64,grid=3",
    ),
    "uniform-lbp": Preset(
        "The textbook recipe for matching: one histogram of the 59 uniform patterns of 8 points.",
        "lbp:mapping=u2",
    ),
    "multiscale-lbp": Preset(
        "Rotation-invariant uniform patterns at three scales.",
        "+".join(
            f"lbp:points={8 * radius},radius={radius},min-side=16,max-side=256,sqrt" for radius in (1, 2, 3)
        ),
    ),
    "patterns": Preset(
        "Grey texture in any rotation: CLBP at four radii, each on a picture blurred in proportion.",
        "+".join(
            f"clbp:parts=sm,radius={radius},blur={radius // 2},{_WORKING_SIZE},sqrt,weight=0.25"
            for radius in (1, 2, 4, 8)
        ),
    ),
    "gradients": Preset(
        "Grey texture with its directions: the covariance of gradients at two scales.",
        "+".join(f"covariance:cell={cell},{_WORKING_SIZE},weight=0.5" for cell in (4, 8)),
    ),
    "colors": Preset(
        "Which colours there are: an HSV histogram.", f"color-histogram:{_WORKING_SIZE},sqrt,weight=1"
    ),
    "shape": Preset(
        "What lies where, for signs and other framed objects: HOG, and LPQ in 3×3 cells.",
        "hog:size=48,signed,bins=16,sqrt,weight=0.5+lpq:size=48,window=11,grid=3,sqrt,weight=0.5",
    ),
    "flaws": Preset(
        "A small crack, pit or scratch anywhere: peaks of local energy at four scales.",
        f"peaks:{_WORKING_SIZE},weight=1",
    ),
    "regions": Preset(
        "Texture and colour in small cells, for maps: patterns at three radii, and Lab's moments.",
        "clbp:parts=sm,sqrt,weight=1+lbp:points=16,radius=2,sqrt,weight=1"
        "+clbp:parts=sm,radius=3,blur=1,sqrt,weight=1+color-moments:standardize,weight=1"
        # Only this small block sees direction. With more, tissue is split by the way its fibres run.
        "+lbp:points=4,radius=2,mapping=raw,blur=1,sqrt,weight=1",
    ),
}


def is_auto(value: object) -> bool:
    """Whether an option's value leaves the choice to the task.

    >>> is_auto(" Auto"), is_auto("lbp")
    (True, False)
    """
    return isinstance(value, str) and value.strip().lower() == "auto"
