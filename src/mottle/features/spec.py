"""Between the text of a spec and its blocks."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from mottle._core.limits import BLOCKS
from mottle._core.options import build, default_options, joined, spelled, split_options
from mottle.descriptors.base import Descriptor, MapDescriptor
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError, unknown_name
from mottle.features.block import Block
from mottle.features.finishing import Finishing
from mottle.features.framing import Framing
from mottle.features.pooling import Pooling
from mottle.features.presets import PRESETS
from mottle.features.toning import CHANNELS, Toning

_RIVALS = {
    "size": ("min-side", "max-side"),
    "min-side": ("size",),
    "max-side": ("size",),
    "grid": ("cell", "stride"),
    "cell": ("grid",),
}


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
        return [block for inner, preset in parts for block in _expand(inner, _overridden(preset, options))]
    if name not in DESCRIPTORS:
        raise unknown_name("descriptor or preset", name, [*DESCRIPTORS, *PRESETS])
    descriptor = DESCRIPTORS[name]
    defaults = defaults_of(descriptor)
    for key in sorted(options.keys() - defaults.keys()):
        raise unknown_name(f"option of {name}", key, defaults)
    options = _overridden(_usual_steps(descriptor), options)
    channels = CHANNELS.get(options["channel"], [options["channel"]])
    return [_block(descriptor, options | {"channel": channel}) for channel in channels]


def _overridden(preset: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    """A given option also displaces the preset ones that it could not stand beside."""
    displaced = {rival for key, text in given.items() if text != "none" for rival in _RIVALS.get(key, ())}
    return {key: text for key, text in preset.items() if key not in displaced} | given


def _usual_steps(descriptor: type[Descriptor]) -> dict[str, str]:
    return {"channel": "color" if descriptor.colour else "gray"} | split_options(
        f":{descriptor.usual_steps}"
    )[1]


def holders_of(descriptor: type[Descriptor]) -> tuple[type, ...]:
    """The dataclasses that hold a block's options, in the order of the block's fields."""
    return (
        descriptor,
        Framing,
        Toning,
        Finishing,
        *([Pooling] if issubclass(descriptor, MapDescriptor) else []),
    )


@cache
def defaults_of(descriptor: type[Descriptor]) -> dict[str, str]:
    """Every option that a descriptor takes in a spec, with its default."""
    plain = {key: text for holder in holders_of(descriptor) for key, text in default_options(holder).items()}
    return plain | _usual_steps(descriptor)


def _block(descriptor: type[Descriptor], options: dict[str, str]) -> Block:
    parts: list[Any] = [
        build(holder, {key: options[key] for key in default_options(holder) if key in options})
        for holder in holders_of(descriptor)
    ]
    return Block(*parts)


def parts_of(block: Block) -> tuple[object, ...]:
    """A block's own instance of each of its descriptor's `holders_of`."""
    parts = block.descriptor, block.framing, block.toning, block.finishing, block.pooling
    return parts[: len(holders_of(type(block.descriptor)))]


@lru_cache(maxsize=1024)
def options_of(block: Block) -> dict[str, str]:
    """The text of each of a block's options."""
    return {key: text for part in parts_of(block) for key, text in spelled(part).items()}


def block_text(block: Block, *, full: bool = False) -> str:
    """A block as a spec: with every value spelled out if ``full``, else only those that are not the default."""
    return joined(
        block.descriptor.name, options_of(block), None if full else defaults_of(type(block.descriptor))
    )


def column_prefixes(blocks: Sequence[Block]) -> list[str]:
    """A distinct short name for each block: its descriptor, and the options that tell it from its namesakes.

    >>> column_prefixes(parse_spec("lbp:size=32+lbp:size=32,radius=2"))
    ['lbp_radius1', 'lbp_radius2']
    """
    prefixes: list[str] = []
    for block in blocks:
        namesakes = [options_of(other) for other in blocks if other.descriptor.name == block.descriptor.name]
        telling = [
            key + text for key, text in options_of(block).items() if any(o[key] != text for o in namesakes)
        ]
        prefix = "_".join([block.descriptor.name, *telling])
        prefixes.append(f"{prefix}_{len(prefixes) + 1}" if prefix in prefixes else prefix)
    return prefixes
