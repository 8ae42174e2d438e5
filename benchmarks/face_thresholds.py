"""Fits the face recipes' threshold constants, and measures the thresholds: ``python -m benchmarks.face_thresholds``.

Each fit is printed beside the constants in use. Those came from an earlier fit of the same models to other
samples, so the two differ. Some terms are nearly collinear: compare the errors, not only the coefficients.

The rates are for the constants in use, over random galleries whose strangers are all the other people of a set.
The thresholds were developed on ORL and Yale B, so those rates are not held-out scores.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from benchmarks.faces import load_faces, people
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Size
from mottle.faces import elastic, lbph
from mottle.faces.elastic import Elastic
from mottle.faces.lbph import LBPH
from mottle.faces.method import Method
from mottle.tasks.faces.people import ALIAS_FALSE_ACCEPTS, PROBES_EACH

SETS = {
    "orl": ("orl", ""),
    "yale-b, even light": ("yale-b", r"A.0[012].E.[012].$"),
    "yale-b": ("yale-b", r"[05]$"),
}
"""A data set, and a pattern for the names of the pictures that are taken from it."""
FITTED_RATES = (0.01, 0.02, 0.05, 0.1)
GALLERIES = 40
LBPH_FITTED = [
    LBPH(radius, neighbors, grid, grid, size)
    for radius, neighbors, (grid, size) in product(
        (1, 2, 3), (4, 8), ((4, Size(64, 64)), (8, Size(92, 112)), (10, Size(150, 150)))
    )
]
MEASURED = {
    "elastic": Elastic(),
    "lbph": LBPH(),
    "lbph, radius 2, 4×4": LBPH(2, 8, 4, 4),
    "lbph, radius 4, 7 neighbours, 5×7, 120×120": LBPH(4, 7, 5, 7, Size(120, 120)),
    "lbph, 5 neighbours, 10×6, 70×80": LBPH(1, 5, 10, 6, Size(70, 80)),
}
"""The last two took no part in any fit."""


class Compared(NamedTuple):
    """Every face of a set against every other."""

    person: Integers
    templates: Array
    distances: Floats

    def sizes(self) -> list[tuple[int, int]]:
        """Galleries that leave some strangers, as (people, faces of each)."""
        return list(product([count for count in (1, 2, 5, 10, 30) if count <= self.person.max()], (1, 5)))

    def galleries(self, count: int, each: int) -> Iterator[tuple[Integers, Integers, Floats]]:
        """For random galleries, the faces, their owners, and each face's nearest distance; NaN for members."""
        random = np.random.default_rng(1)
        for _ in range(GALLERIES):
            members = random.choice(self.person.max() + 1, count, replace=False)
            own = [random.choice(np.flatnonzero(self.person == one), each, replace=False) for one in members]
            chosen = np.concatenate(own)
            nearest = np.where(np.isin(self.person, members), np.nan, self.distances[:, chosen].min(axis=1))
            yield chosen, np.arange(count).repeat(each), nearest

    def quantiles(self, size: tuple[int, int], shares: ArrayLike) -> Floats:
        """Of a stranger's distance to the nearest face in a gallery of that size."""
        return np.nanquantile([nearest for _, _, nearest in self.galleries(*size)], shares)


@cache
def faces_of(title: str) -> tuple[list[Array], Integers]:
    name, pattern = SETS[title]
    faces = [face for face in load_faces(name) if re.search(pattern, face.name)]
    return [face.pixels for face in faces], np.unique(people(faces), return_inverse=True)[1]


def compare(method: Method, title: str) -> Compared:
    faces, person = faces_of(title)
    templates = method.templates(faces)
    return Compared(person, templates, method.searcher(templates)(faces))


def show(
    name: str, used: ArrayLike, fitted: ArrayLike, errors: Callable[[Floats], Floats] | None = None
) -> None:
    both = np.ravel(used), np.ravel(fitted)
    values = [", ".join(f"{value:.3g}" for value in each) for each in both]
    rms = [f"{np.sqrt(np.mean(errors(each) ** 2)):.3f}" if errors else "" for each in both]
    print("|", " | ".join([name, *values, *rms]), "|", flush=True)


def regress(name: str, used: ArrayLike, terms: ArrayLike, values: ArrayLike) -> None:
    matrix, targets = np.array(terms), np.array(values)
    show(
        name, used, np.linalg.lstsq(matrix, targets)[0], lambda coefficients: matrix @ coefficients - targets
    )


def fit_channel_weights(sets: dict[str, Compared]) -> None:
    """Weights that put the median stranger at 1 by either distance. Phase and shape get equal spreads."""
    pairs = []
    for title, (person, templates, _) in sets.items():
        search, faces = elastic.channel_search(templates), faces_of(title)[0]
        chosen = np.linspace(0, len(faces) - 1, 60).astype(int)
        pairs += [np.array(search(faces[index]))[:, person != person[index]] for index in chosen]
    edges, phase, shape = np.hstack(pairs)
    pose = 1 / np.array([phase.std(), shape.std()])
    used = elastic.EDGE_WEIGHT, elastic.PHASE_WEIGHT, elastic.SHAPE_WEIGHT
    show("elastic channel weights", used, [1 / np.median(edges), *pose / np.median(pose @ [phase, shape])])


def fit_log_normal(sets: list[Compared]) -> tuple[float, float, Floats]:
    """The spread, the exponent for a person's faces, and each set's median, that best give the low quantiles."""
    seen = [
        (index, *size, rate, np.log(quantile))
        for index, compared in enumerate(sets)
        for size in compared.sizes()
        for rate, quantile in zip(FITTED_RATES, compared.quantiles(size, FITTED_RATES), strict=True)
    ]

    def errors(values: Floats) -> list[float]:
        spread, exponent, *medians = values
        return [
            np.log(medians[index]) + spread * elastic.quantile_of_minimum(count * each**exponent, rate) - log
            for index, count, each, rate, log in seen
        ]

    fitted = least_squares(errors, [0.1, 0.5] + [1] * len(sets)).x
    return fitted[0], fitted[1], fitted[2:]


def fit_elastic() -> None:
    sets = {title: compare(Elastic(), title) for title in SETS}
    fit_channel_weights(sets)
    spread, exponent, medians = fit_log_normal([*sets.values()])
    show("elastic.LOG_SPREAD", elastic.LOG_SPREAD, spread)
    show("elastic.REPEAT_EXPONENT", elastic.REPEAT_EXPONENT, exponent)
    show("elastic.TYPICAL_ALONE", elastic.TYPICAL_ALONE, medians.min())
    show("elastic.MOST_RAISE", elastic.MOST_RAISE, np.ptp(medians))
    coarse = [each._replace(distances=elastic.template_distances(each.templates)) for each in sets.values()]
    show("elastic.TEMPLATE_LOG_SPREAD", elastic.TEMPLATE_LOG_SPREAD, fit_log_normal(coarse)[0])
    gaps, targets = [], []
    for compared, median in zip(sets.values(), medians, strict=True):
        for each in (1, 5):
            for chosen, person, _ in compared.galleries(10, each):
                gaps.append([1, elastic.gap_between_people(compared.templates[chosen], person)])
                targets.append(median)
    regress("elastic.TYPICAL_FROM_GAP", elastic.TYPICAL_FROM_GAP.coef, gaps, targets)


def fit_lbph() -> None:
    """First the distance between two strangers by the options, then the nearest one by the gallery's size."""
    terms, centers, log_spreads, size_terms, drops, narrowings = [], [], [], [], [], []
    for method, title in product(LBPH_FITTED, ("orl", "yale-b, even light")):
        compared = compare(method, title)
        largest = 4 * method.layout.cells
        pairs = lbph.log_odds(compared.distances[compared.person[:, None] != compared.person] / largest)
        terms.append(lbph.regressors(compared.templates, method.layout))
        centers.append(center := pairs.mean())
        log_spreads.append(np.log(spread := pairs.std()))
        for count, each in compared.sizes():
            # Only the lower side matters, so the normal is drawn through the median and a low quantile.
            low, middle = lbph.log_odds(
                compared.quantiles((count, each), [NormalDist().cdf(-2), 0.5]) / largest
            )
            size_terms.append(lbph.size_regressors(count, count * each))
            drops.append((center - middle) / spread)
            narrowings.append((middle - low) / 2 / spread)
    drop_terms, narrowing_terms = zip(*size_terms, strict=True)
    regress("lbph.CENTER", lbph.CENTER, terms, centers)
    regress("lbph.LOG_SPREAD", lbph.LOG_SPREAD, terms, log_spreads)
    regress("lbph.DROP", lbph.DROP, drop_terms, drops)
    regress("lbph.NARROWING", lbph.NARROWING, narrowing_terms, narrowings)


def rates(method: Method, compared: Compared, count: int, each: int) -> Floats:
    """The share of strangers' faces accepted at 2%, and of new people who are taken for an enrolled one."""
    shares = []
    probes = np.array(
        [np.flatnonzero(compared.person == one)[:PROBES_EACH] for one in np.unique(compared.person)]
    )
    for chosen, person, nearest in compared.galleries(count, each):
        templates, newcomers = compared.templates[chosen], nearest[probes].min(axis=1)
        limit = method.threshold(templates, person, 0.02)
        strict = method.threshold(templates[:1], person[:1], ALIAS_FALSE_ACCEPTS / (count + 1))
        shares.append(
            [np.mean(nearest[~np.isnan(nearest)] < limit), np.mean(newcomers[~np.isnan(newcomers)] < strict)]
        )
    return np.mean(shares, axis=0)


def main() -> None:
    print("| Constant | In use | Fitted | RMS error in use | RMS error fitted |\n|---|---|---|---|---|")
    fit_elastic()
    fit_lbph()
    print(
        "\n% of strangers named at 2% / % of new people taken for another, by people × faces. verify is 1×1."
    )
    for title in SETS:
        for index, (name, method) in enumerate(MEASURED.items()):
            compared = compare(method, title)
            if not index:
                print(title.ljust(45), *(f"{count}×{each}".rjust(9) for count, each in compared.sizes()))
            found = [100 * rates(method, compared, *size) for size in compared.sizes()]
            print(
                f"  {name}".ljust(45),
                *(f"{named:.1f}/{taken:.1f}".rjust(9) for named, taken in found),
                flush=True,
            )


if __name__ == "__main__":
    main()
