"""Fits the face recipes' threshold constants, and measures the thresholds: ``python -m benchmarks.face_thresholds``.

The default recipe uses the values that are printed for it, which need Labeled Faces in the Wild (see
`benchmarks.faces`). LBPH's came from an earlier fit of the same model to other samples, so the two differ. Some of
its terms are nearly collinear: compare the errors, not only the coefficients.

The rates are for the constants in use, over random galleries whose strangers are all the other people of a set.
The thresholds were developed on these sets, so those rates are not held-out scores.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import product
from statistics import NormalDist
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from skimage import data

from benchmarks.faces import FALSE_ACCEPTS, Face, has_lfw, load_faces, load_lfw, people
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Size
from mottle.faces import aligned_elastic, lbph
from mottle.faces.aligned_elastic import AlignedElastic, template_distances
from mottle.faces.lbph import LBPH
from mottle.faces.method import Method
from mottle.faces.threshold import Evidence, ThresholdModel
from mottle.tasks.faces.people import ALIAS_FALSE_ACCEPTS, PROBES_EACH


def _on_gravel(face: Face) -> Face:
    photo = data.gravel()[:200, :200] // 2
    photo[44:156, 54:146] = face.pixels
    return face._replace(pixels=photo)


CROPS: dict[str, Callable[[], list[Face]]] = {
    "orl": lambda: load_faces("orl"),
    "yale-b, even light": lambda: [
        f for f in load_faces("yale-b") if re.search(r"A.0[012].E.[012].$", f.name)
    ],
    "yale-b": lambda: load_faces("yale-b")[::2],
    "lfw, cropped": lambda: [
        f._replace(pixels=f.pixels[55:195, 65:185]) for f in load_lfw(held_out=False)[:400]
    ],
}
PHOTOS: dict[str, Callable[[], list[Face]]] = {
    "portraits": lambda: load_faces("portraits"),
    "orl on one background": lambda: [*map(_on_gravel, load_faces("orl"))],
    "lfw, first half": lambda: load_lfw(held_out=False)[:790],
    "lfw, second half": lambda: load_lfw(held_out=False)[790:],
}
MARGIN = 0.9
"""In no set and at no size may more strangers be named than this share of those asked for."""
VERIFY_MARGIN = 0.05
"""The same for one face of orl, so that `verify` accepts at most 0.1% of false pairs there."""
LOOSE_COST = 8
"""How much worse a threshold is for being too high than for being as much too low."""
FITTED_RATES = (0.005, FALSE_ACCEPTS, 0.05)
POSED_RANGES = {
    "typical": (0.5, 1.5),
    "log_spread": (0.02, 0.2),
    "repeat_exponent": (0.3, 1),
    "usual_gap": (0.8, 1.2),
    "slope": (0.5, 1.5),
}
CANDID_RANGES = {"candid_slope": (0, 5), "candid_spread": (0, 1.5)}
GALLERIES = 40
LBPH_FITTED = [
    LBPH(radius, neighbors, grid, grid, size)
    for radius, neighbors, (grid, size) in product(
        (1, 2, 3), (4, 8), ((4, Size(64, 64)), (8, Size(92, 112)), (10, Size(150, 150)))
    )
]
MEASURED = {
    "elastic": AlignedElastic(),
    "lbph": LBPH(version=2),
    "lbph, radius 2, 4×4": LBPH(2, 8, 4, 4, version=2),
    "lbph, radius 4, 7 neighbours, 5×7, 120×120": LBPH(4, 7, 5, 7, Size(120, 120), version=2),
    "lbph, 5 neighbours, 10×6, 70×80": LBPH(1, 5, 10, 6, Size(70, 80), version=2),
}
"""The last two took no part in any fit."""


class Compared(NamedTuple):
    """Every face of a set against every other."""

    person: Integers
    templates: Array
    distances: Floats

    def sizes(self) -> list[tuple[int, int]]:
        """Galleries that leave some strangers, as (people, faces of each)."""
        return list(product([count for count in (1, 2, 5, 10, 30) if count <= len(self._members)], (1, 5)))

    @property
    def _members(self) -> Integers:
        return np.flatnonzero(np.bincount(self.person) >= 5)

    def galleries(self, count: int, each: int) -> Iterator[tuple[Integers, Integers, Floats]]:
        """For random galleries, the faces, their owners, and each face's nearest distance; NaN for members."""
        random = np.random.default_rng(1)
        for _ in range(GALLERIES):
            members = random.choice(self._members, count, replace=False)
            own = [random.choice(np.flatnonzero(self.person == one), each, replace=False) for one in members]
            chosen = np.concatenate(own)
            nearest = np.where(np.isin(self.person, members), np.nan, self.distances[:, chosen].min(axis=1))
            yield chosen, np.arange(count).repeat(each), nearest

    def quantiles(self, size: tuple[int, int], shares: ArrayLike) -> Floats:
        """Of a stranger's distance to the nearest face in a gallery of that size."""
        return np.nanquantile([nearest for _, _, nearest in self.galleries(*size)], shares)


@cache
def compare(method: Method, title: str) -> Compared:
    """Of the pictures in which one face is found."""
    faces = (CROPS | PHOTOS)[title]()
    crops = [method.crops(face.pixels, cropped=title in CROPS) for face in faces]
    pixels = [each[0].pixels for each in crops if len(each) == 1]
    person = np.unique(people(faces)[[len(each) == 1 for each in crops]], return_inverse=True)[1]
    templates = method.templates(pixels)
    return Compared(person, templates, method.searcher(templates)(pixels))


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


class Trial(NamedTuple):
    """Random galleries of one size from one set."""

    faces_each: Integers
    evidence: Evidence
    nearest: Floats
    """For each gallery, the distances of its nearest strangers."""
    strangers: int
    margin: float

    def slack(self, model: ThresholdModel, rate: float) -> float:
        """The log of the factor by which the thresholds could rise."""
        ratios = self.nearest / model.threshold(self.faces_each, self.evidence, rate)[:, None]
        rank = int(self.margin * rate * self.strangers)
        return float(np.log(np.partition(ratios, rank, axis=None)[rank]))


def trials(title: str, compared: Compared) -> Iterator[Trial]:
    known = template_distances(compared.templates)
    for count, each in compared.sizes():
        galleries = list(compared.galleries(count, each))
        # Faces' numbers stand for their templates, whose distances are known.
        evidence = [Evidence.of(*one[:2], lambda chosen: known[np.ix_(chosen, chosen)]) for one in galleries]
        nearest = np.sort([one[2] for one in galleries])
        strangers = int(np.isfinite(nearest).sum())
        kept = np.nan_to_num(nearest[:, : max(60, strangers // 200)], nan=np.inf)
        margin = VERIFY_MARGIN if (title, count, each) == ("orl", 1, 1) else MARGIN
        yield Trial(np.full(count, each), Evidence(*np.transpose(evidence)), kept, strangers, margin)


def fit_threshold(sets: dict[str, Compared]) -> ThresholdModel:
    """By asymmetric least squares, and then lowered until every trial keeps the margin at the default rate.

    Posed faces force that lowering, so the terms for candid ones are fitted after it.
    """
    cases = [trial for title, compared in sets.items() for trial in trials(title, compared)]

    def fitted(model: ThresholdModel, ranges: dict[str, tuple[float, float]]) -> ThresholdModel:
        def changed(values: Floats) -> ThresholdModel:
            return replace(model, **dict(zip(ranges, values, strict=True)))

        def errors(values: Floats) -> Floats:
            slack = np.array([case.slack(changed(values), rate) for case in cases for rate in FITTED_RATES])
            return np.where(slack < 0, LOOSE_COST * slack, slack)

        start, (low, high) = [getattr(model, name) for name in ranges], np.transpose([*ranges.values()])
        best = changed(
            least_squares(errors, start, bounds=(low, high), diff_step=0.003, x_scale=high - low).x
        )
        return replace(
            best, typical=best.typical * np.exp(min(case.slack(best, FALSE_ACCEPTS) for case in cases))
        )

    posed = fitted(ThresholdModel(0.97, 0.08, 0.8, 0.97, 0.7, 0, 0), POSED_RANGES)
    return fitted(replace(posed, candid_slope=1.5, candid_spread=0.4), CANDID_RANGES)


def fit_elastic(titles: list[str]) -> None:
    for name, kind in {"CROP_THRESHOLD": CROPS, "PHOTO_THRESHOLD": PHOTOS}.items():
        fitted = fit_threshold({title: compare(AlignedElastic(), title) for title in titles if title in kind})
        for field, value in asdict(fitted).items():
            show(f"{name}.{field}", getattr(getattr(aligned_elastic, name), field), value)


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


def fit_aligned_lbph(titles: list[str]) -> None:
    """The least drop with which the default options keep the margin on whole photos."""
    method = MEASURED["lbph"]
    cases = [(title, size) for title in titles if title in PHOTOS for size in compare(method, title).sizes()]

    def keeps_margin(drop: float) -> bool:
        with patch.object(lbph, "ALIGNED_DROP", drop):
            return all(rates(method, title, *size)[0] <= MARGIN * FALSE_ACCEPTS for title, size in cases)

    show("lbph.ALIGNED_DROP", lbph.ALIGNED_DROP, next(filter(keeps_margin, np.arange(0, 3, 0.05))))


def rates(method: Method, title: str, count: int, each: int) -> Floats:
    """The share of strangers' faces accepted at 2%, and of new people who are taken for an enrolled one."""
    shares, compared = [], compare(method, title)
    threshold = partial(method.threshold, detected=title in PHOTOS)
    probes = np.array(
        [np.resize(np.flatnonzero(compared.person == one), PROBES_EACH) for one in np.unique(compared.person)]
    )
    for chosen, person, nearest in compared.galleries(count, each):
        templates, newcomers = compared.templates[chosen], nearest[probes].min(axis=1)
        limit = threshold(templates, person, FALSE_ACCEPTS)
        strict = threshold(templates[:1], person[:1], ALIAS_FALSE_ACCEPTS / (count + 1))
        shares.append(
            [np.mean(nearest[~np.isnan(nearest)] < limit), np.mean(newcomers[~np.isnan(newcomers)] < strict)]
        )
    return np.mean(shares, axis=0)


def main() -> None:
    wild = has_lfw()
    titles = [title for title in CROPS | PHOTOS if wild or not title.startswith("lfw")]
    print("| Constant | In use | Fitted | RMS error in use | RMS error fitted |\n|---|---|---|---|---|")
    fit_elastic(titles)
    fit_lbph()
    fit_aligned_lbph([title for title in titles if not title.startswith("lfw")])
    print(
        "\n% of strangers named at 2% / % of new people taken for another, by people × faces. verify is 1×1."
    )
    for title in titles:
        for index, (name, method) in enumerate(MEASURED.items()):
            if index and title.startswith("lfw"):
                continue
            compared = compare(method, title)
            if not index:
                print(title.ljust(45), *(f"{count}×{each}".rjust(9) for count, each in compared.sizes()))
            found = [100 * rates(method, title, *size) for size in compared.sizes()]
            print(
                f"  {name}".ljust(45),
                *(f"{named:.1f}/{taken:.1f}".rjust(9) for named, taken in found),
                flush=True,
            )


if __name__ == "__main__":
    main()
