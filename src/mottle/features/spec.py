"""The text of a spec, and the blocks that it stands for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache, lru_cache
from typing import Any, cast

from mottle._core.arrays import Array, Floats
from mottle._core.limits import BLOCKS
from mottle._core.options import (
    build,
    default_options,
    is_option_type,
    joined,
    option_types,
    spelled,
    split_options,
)
from mottle._core.threads import cached_property
from mottle.descriptors.base import Descriptor, LayoutDescriptor, MapDescriptor
from mottle.descriptors.pooling import cell_names
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DescriptorError, OptionError, PictureError, UnknownDescriptorError, unknown_name
from mottle.features.presets import PRESETS
from mottle.features.steps import CHANNEL_GROUPS, Pooling, Postprocess, Preprocess, Resize
from mottle.learning.transforms import Transformer


@dataclass(frozen=True)
class Block:
    """One descriptor with the steps before and after it: a part of a spec, between plus signs."""

    descriptor: MapDescriptor | LayoutDescriptor
    resize: Resize
    preprocess: Preprocess
    postprocess: Postprocess
    pooling: Pooling = Pooling()  # noqa: RUF009 - frozen

    def __post_init__(self) -> None:
        descriptor, channel = self.descriptor, self.preprocess.channel
        if descriptor.color and channel != "color":
            raise OptionError(f"{descriptor.name} reads all three channels: leave out channel")
        if channel == "color" and not (descriptor.color or descriptor.takes_color):
            raise OptionError(
                f"{descriptor.name} reads one channel: channel=rgb runs it on each of the three"
            )
        self.postprocess.check(descriptor)

    @property
    def color(self) -> bool:
        """Whether it starts from the colour picture."""
        return self.preprocess.channel != "gray"

    @cached_property
    def length(self) -> int:
        """Values a picture, before any fitted step. It is the same for every picture."""
        descriptor = self.descriptor
        try:
            shape = self.resize.fixed_shape
            if isinstance(descriptor, LayoutDescriptor):
                length = descriptor.length(shape)
            else:
                layout = self.pooling.layout(shape, descriptor.reach)
                length = layout and layout[0] * layout[1] * descriptor.length
        except PictureError as error:
            raise OptionError(f"the size chosen for {descriptor.name} will not do ({error})") from None
        if not length:
            raise OptionError(
                f"with these options {descriptor.name} needs pictures of one size: add size=128, say"
            )
        return length

    def names(self) -> list[str]:
        """A name for each value before any fitted step, such as ``r0c2_nonuniform``."""
        shape = self.resize.fixed_shape
        if isinstance(self.descriptor, LayoutDescriptor):
            return self.descriptor.names(shape)
        layout = self.pooling.layout(shape, self.descriptor.reach) or ()
        return cell_names(layout, self.descriptor.names())

    def describe(self, stack: Array) -> Floats:
        """A row for each picture of a resized and preprocessed stack."""
        if isinstance(self.descriptor, LayoutDescriptor):
            values = self.descriptor.describe(stack)
        else:
            cells = self.pooling.cells((stack.shape[1], stack.shape[2]), self.descriptor.reach)
            values = self.descriptor.describe(stack, cells)
        return self.postprocess.apply_stateless(values.reshape(len(stack), -1), self.descriptor)

    @property
    def learns(self) -> bool:
        return self.postprocess.learns(self.descriptor)

    def fit(self, rows: Floats) -> tuple[Transformer, ...]:
        return self.postprocess.fit(rows, self.descriptor)

    def with_postprocess(self, **options: Any) -> "Block":
        return replace(self, postprocess=replace(self.postprocess, **options))

    @property
    def parts(self) -> tuple[object, ...]:
        """The dataclasses that hold its options."""
        pooling = [self.pooling] if isinstance(self.descriptor, MapDescriptor) else []
        return self.descriptor, self.resize, self.preprocess, self.postprocess, *pooling

    @cached_property
    def options(self) -> dict[str, str]:
        """The text of each of its options."""
        return {key: text for part in self.parts for key, text in spelled(part).items()}

    def text(self, *, full: bool = False) -> str:
        """As a spec: with every value spelled out if ``full``, else only those that are not the default."""
        return joined(
            self.descriptor.name, self.options, None if full else defaults_of(type(self.descriptor))
        )


_EXCLUSIVE_OPTIONS = {
    "size": ("min-side", "max-side"),
    "min-side": ("size",),
    "max-side": ("size",),
    "grid": ("cell", "stride"),
    "cell": ("grid",),
}
"""The options that cannot stand beside each one."""


@lru_cache(maxsize=256)
def parse_spec(spec: str) -> tuple[Block, ...]:
    """The blocks of a spec. Options given to a preset apply to each of its blocks.

    >>> [block.length for block in parse_spec("lbp:points=16,radius=2+classic-lbp:grid=2")]
    [18, 256]
    """
    parts = spec.split("+")
    if len(parts) > BLOCKS:
        raise OptionError(f"the spec joins {len(parts):,} descriptors, and the limit is {BLOCKS}")
    return tuple(block for part in parts for block in _expand(*split_options(part)))


def _expand(name: str, options: dict[str, str]) -> list[Block]:
    if name in PRESETS:
        parts = map(split_options, PRESETS[name].spec.split("+"))
        return [
            block
            for inner, preset in parts
            for block in _expand(inner, _overridden(DESCRIPTORS[inner], preset, options))
        ]
    if name not in DESCRIPTORS:
        unknown = unknown_name("descriptor or preset", name, [*DESCRIPTORS, *PRESETS])
        raise UnknownDescriptorError(str(unknown), name)
    kind = DESCRIPTORS[name]
    _require_known(options, name, defaults_of(kind))
    own = {key: text for key, text in options.items() if key in option_types(kind)}
    return blocks_around(build(kind, own), {key: text for key, text in options.items() if key not in own})


def blocks_around(descriptor: Descriptor, options: dict[str, str]) -> list[Block]:
    """A descriptor with the steps that some options ask for: one block, or one for each of three channels."""
    kind: type = type(descriptor)
    _require_known(
        options, descriptor.name, [key for key in defaults_of(kind) if key not in option_types(kind)]
    )
    options = _overridden(kind, _default_steps(kind), options)

    def steps(channel: str) -> Iterator[Any]:
        for step in _steps_of(kind):
            given = options | {"channel": channel}
            yield build(step, {key: text for key, text in given.items() if key in option_types(step)})

    channels = CHANNEL_GROUPS.get(options["channel"], [options["channel"]])
    return [
        Block(cast(MapDescriptor | LayoutDescriptor, descriptor), *steps(channel)) for channel in channels
    ]


def _require_known(options: dict[str, str], name: str, known: Collection[str]) -> None:
    for key in sorted(options.keys() - set(known)):
        raise unknown_name(f"option of {name}", key, known)


def _overridden(
    descriptor: type[Descriptor], preset: dict[str, str], given: dict[str, str]
) -> dict[str, str]:
    """A given option also displaces the preset ones that it could not stand beside."""
    # The cell of HOG and covariance is their own, and divides nothing that a grid does.
    exempt = option_types(descriptor).keys() & {"cell"}
    chosen = {key for key, text in given.items() if text != "none"} - exempt
    displaced = {other for key in chosen for other in _EXCLUSIVE_OPTIONS.get(key, ())} - exempt
    return {key: text for key, text in preset.items() if key not in displaced} | given


def _default_steps(descriptor: type[Descriptor]) -> dict[str, str]:
    own = split_options(f":{descriptor.default_steps}")[1]
    return {"channel": "color" if descriptor.color else "gray"} | own


def _steps_of(descriptor: type[Descriptor]) -> tuple[type, ...]:
    return Resize, Preprocess, Postprocess, *([Pooling] if issubclass(descriptor, MapDescriptor) else [])


@cache
def defaults_of(descriptor: type[Descriptor]) -> dict[str, str]:
    """Every option that a descriptor takes in a spec, with its default."""
    steps = {key: text for step in _steps_of(descriptor) for key, text in default_options(step).items()}
    for (key, kind), field in zip(option_types(descriptor).items(), fields(descriptor), strict=True):
        if key in steps or field.default is MISSING or not is_option_type(kind):
            raise DescriptorError(
                f"the option {key} of {descriptor.__name__} needs a default, a name that no step has (such as size "
                "or grid), and one of the types bool, int, float or Literal"
            )
    return default_options(descriptor) | steps | _default_steps(descriptor)


def column_prefixes(blocks: Sequence[Block]) -> list[str]:
    """A distinct short name for each block: its descriptor, and the options that tell it from others of that name.

    >>> column_prefixes(parse_spec("lbp:size=32+lbp:size=32,radius=2"))
    ['lbp_radius1', 'lbp_radius2']
    """
    prefixes: list[str] = []
    for block in blocks:
        same_name = [other.options for other in blocks if other.descriptor.name == block.descriptor.name]
        differing = [
            key + text for key, text in block.options.items() if any(o.get(key) != text for o in same_name)
        ]
        prefix = "_".join([block.descriptor.name, *differing])
        prefixes.append(f"{prefix}_{len(prefixes) + 1}" if prefix in prefixes else prefix)
    return prefixes
