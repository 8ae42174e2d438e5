"""The list of descriptors, presets and options that the help shows."""

from inspect import getdoc
from textwrap import fill
from typing import Any, Literal, get_args, get_origin

from mottle._core.options import default_options, option_types, spell
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DescriptorError
from mottle.features.presets import PRESETS
from mottle.features.steps import Pooling, Postprocess, Preprocess, Resize

_STEPS = {
    "resize": (Resize, "crop is LEFTxTOPxWIDTHxHEIGHT; size is 32 or WIDTHxHEIGHT."),
    "preprocess": (Preprocess, "channel=rgb, hsv or lab repeats the descriptor on each of three channels."),
    "pooling": (Pooling, "For descriptors that pool a map: equal cells, or sliding ones."),
    "postprocess": (Postprocess, "pool and words are for sift, surf and hog."),
}


def catalogue() -> str:
    """Each option with its default first."""
    lines = ["A SPEC is NAME:OPTION=VALUE,OPTION=VALUE, and + joins several.", "", "Descriptors"]
    for name in DESCRIPTORS:
        try:
            descriptor = DESCRIPTORS[name]
            summary = (getdoc(descriptor) or "").partition("\n")[0]
            lines += _entry(name, summary, _options(descriptor), descriptor.default_steps)
        except DescriptorError as error:
            lines += _entry(name, f"Unusable: {error}")
    lines += ["", "Presets"]
    for name, preset in PRESETS.items():
        lines += _entry(name, preset.summary)
    lines += ["", "Options for the steps around any of them"]
    for name, (holder, remark) in _STEPS.items():
        lines += _entry(name, remark, _options(holder))
    return "\n".join(lines)


def _entry(name: str, summary: str, *options: str) -> list[str]:
    indent = " " * 19
    paragraphs = [(f"  {name}".ljust(len(indent)), summary), (indent, " ".join(options).strip())]
    return [
        fill(
            text,
            100,
            initial_indent=first,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
        for first, text in paragraphs
        if text
    ]


def _options(holder: type) -> str:
    types = option_types(holder)
    return " ".join(
        f"{key}={'|'.join(dict.fromkeys([default, *_words(types[key])]))}"
        for key, default in default_options(holder).items()
    )


def _words(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return [spell(word) for word in get_args(kind)]
    return [word for part in get_args(kind) for word in _words(part)]
