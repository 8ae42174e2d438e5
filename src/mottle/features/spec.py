"""Between the text of a spec and its blocks."""

from dataclasses import fields
from functools import lru_cache
from typing import Any

from mottle.descriptors.base import Descriptor
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError, unknown_name
from mottle.features.block import Block, Pooling
from mottle.features.finishing import Finishing
from mottle.features.framing import Framing
from mottle.features.presets import PRESETS
from mottle.limits import BLOCKS
from mottle.options import build, default_options, joined, option_types, spelled, split_options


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
    if name in DESCRIPTORS:
        return [_block(DESCRIPTORS[name], options)]
    if name not in PRESETS:
        raise unknown_name("descriptor or preset", name, [*DESCRIPTORS, *PRESETS])
    parts = map(split_options, PRESETS[name].spec.split("+"))
    return [block for inner, preset in parts for block in _expand(inner, _overridden(preset, options))]


def _overridden(preset: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    """A given option also displaces the preset ones that it could not stand beside."""
    rivals = {"size": ("min-side", "max-side"), "min-side": ("size",), "max-side": ("size",)}
    rivals |= {"grid": ("cell", "stride"), "cell": ("grid",)}
    displaced = {rival for key, text in given.items() if text != "none" for rival in rivals.get(key, ())}
    return {key: text for key, text in preset.items() if key not in displaced} | given


def _holders(descriptor: type[Descriptor]) -> tuple[type, ...]:
    return descriptor, Framing, Pooling, Finishing


def _block(descriptor: type[Descriptor], options: dict[str, str]) -> Block:
    holders = _holders(descriptor)
    known = [key for holder in holders for key in option_types(holder)]
    for key in options.keys() - known:
        raise unknown_name(f"option of {descriptor.name}", key, known)
    parts: list[Any] = [
        build(holder, {key: text for key, text in options.items() if key in option_types(holder)})
        for holder in holders
    ]
    return Block(*parts)


def block_text(block: Block, *, full: bool = False) -> str:
    """A block as a spec: with every value spelled out if ``full``, else only those that differ from the defaults."""
    parts = [getattr(block, part.name) for part in fields(block)]
    options = {key: text for part in parts for key, text in spelled(part).items()}
    defaults = {key: text for part in parts for key, text in default_options(type(part)).items()}
    return joined(block.descriptor.name, options, None if full else defaults)
