"""Everything that ``features=`` takes: specs, users' functions and descriptors, and lists of those."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.options import split_options
from mottle.descriptors.base import Descriptor
from mottle.descriptors.custom import CustomDescriptor
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.depth import Depth
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.recipe import Recipe
from mottle.features.spec import Block, blocks_around, parse_spec
from mottle.images.bands import BandChoice, BandList
from mottle.images.decode import Picture, read_picture
from mottle.images.sources import Collection, Source

_PROBED_PICTURES = 32


@dataclass(frozen=True, eq=False)
class FeatureFunction:
    """A function for `features=`, with options. A function that needs none can be given bare.

    The function gets each picture upright and cropped to its box, as an array of its own. All pictures come in one
    form, which up to 32 of them decide: (height, width, 3) in RGB if one is in colour, or else (height, width); and
    uint8 if all are 8-bit, or else float32 from 0 to 1. It returns as many numbers for every picture, as an array of
    any shape or a dict by name. A picture that gives NaN or infinity is skipped. Several threads call it at once,
    unless `workers=1`. Pictures with bands come as (height, width, bands), each band scaled to its own range.

    With `extract(..., regions=)` it gets each object on black, in its bounding box. If it has a parameter called
    `mask`, that receives the object's pixels, as bool of shape (height, width), or a stack of those with `batch`.

    Args:
        function: From a picture to its numbers.
        options: The steps around it, as in a spec: `"size=224,channel=color"`, or `"grid=2,standardize"`.
        batch: Call it with a stack of pictures of one size, for which it returns a row each.
        name: What reports and column names call it. By default, the function's own name.

    >>> import mottle
    >>> halves = mottle.FeatureFunction(np.mean, "grid=2x1")
    >>> mottle.extract(np.array([[0, 2, 10, 30]], np.uint8), [halves, np.max]).tolist()
    [[1.0, 20.0, 30.0]]
    """

    function: Callable[..., Any]
    options: str = ""
    _: KW_ONLY
    batch: bool = False
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.options, str):
            raise OptionError(
                "FeatureFunction takes a function, and then options as text, such as 'size=224'"
            )

    def __str__(self) -> str:
        function = getattr(self.function, "func", self.function)  # That of a partial.
        own = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "function")
        return ":".join(filter(None, [re.sub(r"[:+]", "-", self.name or own), self.options]))


FeaturePart: TypeAlias = str | Callable[..., Any] | FeatureFunction | Descriptor
FeatureSpec: TypeAlias = FeaturePart | Sequence[FeaturePart]


def parts_of(features: Any) -> list[str | FeatureFunction | Descriptor]:
    """The parts that are to be joined, with each bare function wrapped."""
    parts = list(features) if isinstance(features, list | tuple) and features else [features]
    for part in parts:
        if isinstance(part, type) and issubclass(part, Descriptor):
            raise OptionError(f"features={part.__name__} is a class: give an instance, {part.__name__}()")
        if not (isinstance(part, str | FeatureFunction | Descriptor) or callable(part)):
            raise OptionError(
                f"features={part!r:.60} is not a spec: give a text such as 'lbp+hog', a function of a picture, or a "
                "list of those"
            )
    return [FeatureFunction(part) if callable(part) else part for part in parts]


def features_title(features: FeatureSpec) -> str:
    """What reports call some features."""
    return "+".join(
        str(Recipe.of(blocks_around(part, {}))) if isinstance(part, Descriptor) else str(part)
        for part in parts_of(features)
    )


def blocks_of(
    features: FeatureSpec,
    listing: Callable[[], Collection],
    bands: BandList | None = None,
    *,
    auto: str = DEFAULT_FEATURES,
) -> tuple[Block, ...]:
    """The blocks of some features. Each function is tried on a picture, to learn what it returns.

    Only that calls ``listing``, so that a mistyped spec is reported before a large folder is searched.
    ``auto`` is the spec that this word stands for when it is joined with other parts.
    """
    parts = parts_of(features)
    blocks: list[Block] = []
    for part in parts:
        if isinstance(part, str):
            blocks += parse_spec(auto if len(parts) > 1 and is_auto(part) else part)
        else:
            blocks += (
                blocks_around(part, {})
                if isinstance(part, Descriptor)
                else _probed(part, listing().sources, BandChoice.of(bands))
            )
    return tuple(blocks)


def why_not_storable(features: FeatureSpec) -> str | None:
    """Why no file could hold some features, if so. This needs no picture."""
    descriptors = [
        _FunctionDescriptor(part, np.uint8, [""]) if isinstance(part, FeatureFunction) else part
        for part in parts_of(features)
        if not isinstance(part, str)
    ]
    blocks = [block for descriptor in descriptors for block in blocks_around(descriptor, {})]
    return Recipe.of(blocks).why_not_storable if blocks else None


def with_equal_weights(blocks: Sequence[Block]) -> tuple[Block, ...]:
    """Equal weights for blocks that are joined with a function, whose values may be of any size."""
    if len(blocks) == 1 or not any(map(is_function, blocks)):
        return tuple(blocks)
    return tuple(
        block if block.postprocess.weight else standardized(block).with_postprocess(weight=1.0)
        for block in blocks
    )


def standardized(block: Block) -> Block:
    """A function's block with its values standardised. Any other is left as it is."""
    return block.with_postprocess(standardize=True) if is_function(block) else block


def is_function(block: Block) -> bool:
    """Whether a block's descriptor is a user's function."""
    return isinstance(block.descriptor, _FunctionDescriptor)


class _FunctionDescriptor(CustomDescriptor):
    """A user's function as a descriptor. It has no options, and equals only itself."""

    takes_color = takes_bands = True
    given: FeatureFunction
    value_names: list[str]

    def __init__(self, given: FeatureFunction, dtype: type, value_names: list[str]) -> None:
        vars(self).update(
            given=given, dtype=dtype, value_names=value_names, name=str(given).partition(":")[0]
        )

    __eq__, __hash__ = object.__eq__, object.__hash__

    def names(self) -> list[str]:
        return self.value_names

    def compute(self, image: Array) -> Any:
        return self.given.function(image)

    def compute_batch(self, images: Array) -> Any:
        return self.given.function(images) if self.given.batch else super().compute_batch(images)

    @property
    def _function(self) -> Callable[..., Any]:
        return self.given.function

    def _compute_masked(self, images: Array, masks: Mask) -> Any:
        return (
            self._function(images, mask=masks) if self.given.batch else super()._compute_masked(images, masks)
        )


def _probed(given: FeatureFunction, sources: Sequence[Source], bands: BandChoice) -> list[Block]:
    """A function's blocks, with the form of its pictures chosen and the names of its values found."""
    options = split_options(f":{given.options}")[1]
    # Wrong options fail here, before any reading.
    blocks_around(_FunctionDescriptor(given, np.uint8, [""]), options)
    step = -(-len(sources) // _PROBED_PICTURES) or 1
    forms = {
        (each.pixels.ndim, each.pixels.dtype)
        for _, each in _readable(sources[::step], bands, [], least_side=1)
    }
    color = any(dimensions == 3 for dimensions, _ in forms)
    dtype = np.uint8 if all(kind == np.uint8 for _, kind in forms) else np.float32
    options = {"channel": "color" if color else "gray"} | options
    trial = _FunctionDescriptor(given, dtype, [""])
    block = blocks_around(trial, options)[0]
    faults: list[str] = []
    for source, picture in _readable(sources, bands, faults):
        try:
            result = _first_result(trial, block, picture)
        except PictureError as error:
            faults.append(f"; {source.name}: {error}")
            continue
        except Exception as error:
            error.add_note(f"The picture was {source.name}.")
            raise
        count = len(trial.as_row(result))
        names = list(map(str, result if isinstance(result, Mapping) else range(count)))
        if len(names) != count:
            raise DataError(f"{trial.name} returned a dict of arrays: give each key one number")
        return blocks_around(_FunctionDescriptor(given, dtype, names), options)
    raise DataError(f"found no usable picture{''.join(faults[:1])}")


def _readable(
    sources: Sequence[Source], bands: BandChoice, faults: list[str], least_side: int | None = None
) -> Iterator[tuple[Source, Picture]]:
    """The pictures that can be read. Why any other cannot is added to ``faults``."""
    for source in sources:
        try:
            yield source, read_picture(source, least_side=least_side, bands=bands)
        except PictureError as error:
            faults.append(f"; {source.name}: {error}")


def _first_result(descriptor: CustomDescriptor, block: Block, picture: Picture) -> Any:
    """What a function returns for a picture's first cell. The set's range is not known yet, so its own serves."""
    recipe = replace(Recipe.of([block]), depth=Depth.of_picture(picture))
    pixels = recipe.depth.scaled(picture)
    [size], [resized] = recipe.blocks_by_size, recipe.resize(pixels[None])
    [(_, stack)] = recipe.preprocess(size, resized)
    cells = block.pooling.cells((stack.shape[1], stack.shape[2]), 0)
    return descriptor.results(stack[:, slice(*cells.rows[0]), slice(*cells.columns[0])])[0]
