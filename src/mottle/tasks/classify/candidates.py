"""The pairings of features and classifier that training chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mottle.errors import OptionError
from mottle.features.block import Block
from mottle.features.spec import parse_spec
from mottle.learning.classifiers import parse_classifier
from mottle.learning.classifiers.base import Learner
from mottle.learning.selection import Search, best_of
from mottle.limits import ALTERNATIVES
from mottle.options import alternatives

_AUTO_FEATURES = ["multiscale-lbp"]
_AUTO_CLASSIFIERS = ["svm", "logistic", "knn"]


@dataclass(frozen=True)
class Candidate:
    features: str = field(compare=False)
    blocks: tuple[Block, ...]
    learner: Learner


@dataclass(frozen=True)
class Plan:
    candidates: list[Candidate]
    search: Search[Candidate]

    @property
    def blocks(self) -> list[Block]:
        """Each block once, however many candidates use it."""
        return list(dict.fromkeys(block for candidate in self.candidates for block in candidate.blocks))


def make_plan(features: str | Sequence[str], classifier: str | Sequence[str]) -> Plan:
    specs, learners = _listed(features, _AUTO_FEATURES), _listed(classifier, _AUTO_CLASSIFIERS)
    if not 0 < len(specs) * len(learners) <= ALTERNATIVES:
        raise OptionError(
            f"that is {len(specs) * len(learners):,} models to compare: ask for 1 to {ALTERNATIVES:,}"
        )
    pairs = (Candidate(spec, parse_spec(spec), parse_classifier(name)) for spec in specs for name in learners)
    candidates = list(dict.fromkeys(pairs))
    return Plan(candidates, best_of(candidates))


def _listed(texts: str | Sequence[str], auto: list[str]) -> list[str]:
    given = [texts] if isinstance(texts, str) else texts
    return [
        each for text in given for each in (auto if text.strip().lower() == "auto" else alternatives(text))
    ]
