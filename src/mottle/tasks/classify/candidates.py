"""The pairings of features and classifier that a user asks to compare."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from mottle._core.limits import ALTERNATIVES
from mottle._core.options import alternatives
from mottle.errors import OptionError
from mottle.features.functions import blocks_of, features_title, is_function, standardized, with_equal_weights
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.spec import Block, parse_spec
from mottle.imageops.augmentation import Change
from mottle.images.bands import BandList
from mottle.images.sources import Collection
from mottle.learning.classifiers import parse_classifier
from mottle.learning.classifiers.adapter import Adapter
from mottle.learning.classifiers.estimator import Estimator

AUTO_GROUPS = [("patterns", "gradients"), ("colors",), ("shape",)]
"""The presets that ``auto`` chooses among. Those in one group are tried together first."""

AUTO_FAMILIES = sum(AUTO_GROUPS, ())
_FLAWS, _FEW_CLASSES, _UNEVEN_RATIO = ("flaws",), 3, 3
"""A further group for sets that may be good parts and faulty ones: those with few classes, or with rare ones."""

AUTO_FALLBACK = tuple(DEFAULT_FEATURES.split("+"))
_NOVELTY_FEATURES = "gray:size=8+roughness:min-side=48,max-side=256"
"""Not for classifying. The thumbnail lets a model of textures notice a scene, and the roughness a dead camera."""

_AUTO_CLASSIFIERS = ("ridge", "svm", "logistic", "knn")


@dataclass(frozen=True)
class Candidate:
    """A pairing of features and classifier. ``features`` is only its title."""

    features: str = field(compare=False)
    blocks: tuple[Block, ...]
    estimator: Estimator
    kinds: Change | None = None
    """The kinds of augmented copy that it learns from. None if it takes no part in augmentation."""

    @classmethod
    def of(cls, features: str, estimator: Estimator) -> "Candidate":
        return cls(features, parse_spec(features), estimator)


@dataclass(frozen=True)
class SearchSpace:
    """The models that a user asks to compare."""

    candidates: list[Candidate]
    """Those whose features are named."""

    auto_estimators: list[Estimator | None]
    """The classifiers to try on the features that ``auto`` chooses. None is the one it chooses with them."""

    auto_groups: tuple[tuple[str, ...], ...] = tuple(AUTO_GROUPS)
    classifiers_named: bool = False

    @classmethod
    def of(
        cls, features: Any, classifier: Any, listing: Callable[[], Collection], bands: BandList | None = None
    ) -> "SearchSpace":
        """``listing`` gives the training pictures, on one of which any function is tried."""
        estimators, specs = list(map(_estimator_of, _listed(classifier))), _listed(features)
        if not 0 < len(specs) * len(estimators) <= ALTERNATIVES:
            raise OptionError(
                f"that is {len(specs) * len(estimators):,} models to compare: ask for 1 to {ALTERNATIVES:,}"
            )
        usual = [parse_classifier(name) for name in _AUTO_CLASSIFIERS]
        candidates = []
        for title, blocks in _named_features(specs, listing, bands):
            for estimator in estimators:
                tried = [estimator] if estimator else usual
                # A user's classifier gets what `extract` gives, and a distance between histograms needs them whole.
                raw = (
                    isinstance(estimator, Adapter)
                    or getattr(estimator, "distance", "euclidean") != "euclidean"
                )
                weighted = blocks if raw else with_equal_weights(blocks)
                candidates += [Candidate(title, weighted, each) for each in tried]
                if estimator is None and any(map(is_function, blocks)):  # Its values may be of unequal sizes.
                    scaled = tuple(map(standardized, weighted))
                    candidates += [Candidate(f"{title}, standardised", scaled, each) for each in tried]
        return cls(
            list(dict.fromkeys(candidates)),
            estimators if any(map(is_auto, specs)) else [],
            classifiers_named=None not in estimators,
        )

    def suited_to(self, collection: Collection) -> "SearchSpace":
        counts = Counter(source.label for source in collection.sources).values()
        may_be_flawed = len(counts) <= _FEW_CLASSES or max(counts) >= _UNEVEN_RATIO * min(counts)
        return replace(self, auto_groups=(*self.auto_groups, _FLAWS)) if may_be_flawed else self

    @property
    def has_adapter(self) -> bool:
        """Whether any classifier is the user's own."""
        estimators = [*self.auto_estimators, *(each.estimator for each in self.candidates)]
        return any(isinstance(each, Adapter) for each in estimators)

    @property
    def novelty_blocks(self) -> tuple[Block, ...]:
        """Blocks that serve only to tell unfamiliar pictures. The last is the roughness."""
        return parse_spec(_NOVELTY_FEATURES) if self.auto_estimators else ()

    @property
    def blocks(self) -> list[Block]:
        """Each block once, however many candidates use it."""
        auto = parse_spec("+".join(sum(self.auto_groups, ()))) if self.auto_estimators else ()
        return list(
            dict.fromkeys(
                [*auto, *self.novelty_blocks, *(block for each in self.candidates for block in each.blocks)]
            )
        )


def _listed(option: Any) -> list[Any]:
    """The alternatives that an option lists, with those that a text lists by slashes spelled out."""
    # Forests, pipelines and some networks are iterable too.
    is_one = isinstance(option, str) or callable(option) or hasattr(option, "fit")
    given = option if isinstance(option, Iterable) and not is_one else [option]
    return [one for each in given for one in (alternatives(each) if isinstance(each, str) else [each])]


def _estimator_of(classifier: Any) -> Estimator | None:
    if not isinstance(classifier, str):
        return Adapter.of(classifier)
    return None if is_auto(classifier) else parse_classifier(classifier)


def _named_features(
    specs: list[Any], listing: Callable[[], Collection], bands: BandList | None
) -> list[tuple[str, tuple[Block, ...]]]:
    """The title and blocks of each alternative but ``auto``. A flat list that holds a function is also tried joined."""
    if (
        len(specs) > 1
        and not any(isinstance(spec, list | tuple) for spec in specs)
        and not all(isinstance(spec, str) for spec in specs)
    ):
        specs = [specs, *specs]
    known: dict[int, tuple[Block, ...]] = {}  # A function is computed once, however many alternatives use it.

    def blocks(part: Any) -> tuple[Block, ...]:
        if id(part) not in known:
            known[id(part)] = blocks_of(DEFAULT_FEATURES if is_auto(part) else part, listing, bands)
        return known[id(part)]

    return [
        (
            features_title(spec),
            sum(map(blocks, spec if isinstance(spec, list | tuple) else [spec]), ()),
        )
        for spec in specs
        if not is_auto(spec)
    ]
