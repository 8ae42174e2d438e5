"""The pairings of features and classifier that a user asks to compare."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mottle._core.limits import ALTERNATIVES
from mottle._core.options import alternatives
from mottle.errors import OptionError
from mottle.features.presets import is_auto
from mottle.features.spec import Block, parse_spec
from mottle.learning.classifiers import parse_classifier
from mottle.learning.classifiers.base import Learner

AUTO_GROUPS = [("patterns", "gradients"), ("colors",), ("shape",)]
"""The presets that ``auto`` chooses among. Those in one group are tried together first."""

AUTO_FAMILIES = sum(AUTO_GROUPS, ())
AUTO_FALLBACK = ("patterns", "gradients", "colors")
_GLANCE = "gray:size=8"
"""Not for classifying: it lets a model of textures notice that a picture is a scene, with light and dark parts."""

_AUTO_CLASSIFIERS = ("ridge", "svm", "logistic", "knn")


@dataclass(frozen=True)
class Candidate:
    features: str = field(compare=False)
    blocks: tuple[Block, ...]
    learner: Learner

    @classmethod
    def of(cls, features: str, learner: Learner) -> "Candidate":
        return cls(features, parse_spec(features), learner)


@dataclass(frozen=True)
class Plan:
    candidates: list[Candidate]
    """Those whose features are named."""

    auto_learners: list[Learner | None]
    """The classifiers to try on the features that ``auto`` chooses. None is the one it chooses with them."""

    @classmethod
    def of(cls, features: str | Sequence[str], classifier: str | Sequence[str]) -> "Plan":
        specs = _listed(features, "features")
        learners = [
            None if name is None else parse_classifier(name) for name in _listed(classifier, "classifier")
        ]
        if not 0 < len(specs) * len(learners) <= ALTERNATIVES:
            raise OptionError(
                f"that is {len(specs) * len(learners):,} models to compare: ask for 1 to {ALTERNATIVES:,}"
            )
        usual = [parse_classifier(name) for name in _AUTO_CLASSIFIERS]
        named = [each for learner in learners for each in (usual if learner is None else [learner])]
        candidates = (Candidate.of(spec, learner) for spec in specs if spec is not None for learner in named)
        return cls(list(dict.fromkeys(candidates)), learners if None in specs else [])

    @property
    def watching(self) -> tuple[Block, ...]:
        """Blocks that serve only to tell unfamiliar pictures."""
        return parse_spec(_GLANCE) if self.auto_learners else ()

    @property
    def blocks(self) -> list[Block]:
        """Each block once, however many candidates use it."""
        auto = parse_spec("+".join(AUTO_FAMILIES)) if self.auto_learners else ()
        return list(
            dict.fromkeys(
                [*auto, *self.watching, *(block for each in self.candidates for block in each.blocks)]
            )
        )


def _listed(texts: str | Sequence[str], option: str) -> list[str | None]:
    """Each alternative once, with None for ``auto``."""
    given = texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    listed: list[str | None] = []
    for text in given:
        listed += [None] if is_auto(text, option) else alternatives(text)
    return list(dict.fromkeys(listed))
