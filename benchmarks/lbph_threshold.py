"""How many strangers the classic face recipe's threshold accepts: ``python -m benchmarks.lbph_threshold DATA``.

DATA holds ``orl`` and ``yale-b``. Each figure is a mean over random galleries, whose strangers are all the
other people. The threshold was developed on these sets, but was not fitted to the last two sets of options.
"""

import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Size
from mottle.faces.lbph import LBPH, opencv_distances

RATES = (0.05, 0.01)
METHODS = {
    "defaults": LBPH(),
    "radius 2, 4×4": LBPH(2, 8, 4, 4),
    "radius 4, 7 neighbours, 5×7, 120×120": LBPH(4, 7, 5, 7, Size(120, 120)),
    "5 neighbours, 10×6, 70×80": LBPH(1, 5, 10, 6, Size(70, 80)),
}
SETS = {
    "orl": "orl/*/*",
    "yale-b, even light": "yale-b/*/*A?0[012]?E?[012]?.png",
    "yale-b": "yale-b/*/*[05].png",
}
GALLERIES = 20


def accepted(
    method: LBPH, templates: Array, person: Integers, distances: Floats, people: int, each: int
) -> Floats:
    """The share of strangers accepted at each of `RATES`."""
    random, shares = np.random.default_rng(1), []
    for _ in range(GALLERIES):
        members = random.choice(person.max() + 1, people, replace=False)
        chosen = np.concatenate(
            [random.choice(np.flatnonzero(person == one), each, False) for one in members]
        )
        nearest = distances[np.ix_(~np.isin(person, members), chosen)].min(axis=1)
        limits = [method.threshold(templates[chosen], np.arange(people).repeat(each), rate) for rate in RATES]
        shares.append([np.mean(nearest < limit) for limit in limits])
    return np.asarray(np.mean(shares, axis=0))


def main(data: Path) -> None:
    print(f"% of strangers accepted at {RATES}, under people × pictures")
    for title, pattern in SETS.items():
        paths = sorted(data.glob(pattern))
        faces = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
        person = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
        shapes = list(product([people for people in (1, 2, 10, 30) if people <= person.max()], (1, 5)))
        print(title.ljust(40), *(f"{people}×{each}".rjust(9) for people, each in shapes))
        for name, method in METHODS.items():
            templates = method.templates(faces)
            distances = opencv_distances(templates, method.layout)(templates)
            found = [100 * accepted(method, templates, person, distances, *shape) for shape in shapes]
            print(f"  {name}".ljust(40), *(f"{loose:.1f}/{strict:.1f}".rjust(9) for loose, strict in found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
