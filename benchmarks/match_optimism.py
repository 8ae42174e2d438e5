"""Fits `_optimism` in ``mottle.learning.matching``: ``python -m benchmarks.match_optimism``.

With one reference a label, a plain divergence is calibrated on augmented copies, which are easier than new pictures.
This divides that inverse temperature by the one that suits the set's other pictures, for several numbers of labels,
and fits ``a + b / labels`` to the ratios by least squares on their logarithms.
"""

from unittest.mock import patch

import numpy as np
from scipy.optimize import curve_fit

import mottle
from benchmarks.match import SETS, classes_of, reference_runs, rows_of
from mottle.learning import matching
from mottle.learning.scoring import fit_inverse_temperature
from mottle.parallel import serial_blas

LABEL_COUNTS = (2, 3, 4, 6, 10, 20)


@serial_blas()
def optimism(name: str, labels: int) -> float:
    """The factor by which to divide the inverse temperatures of five runs, to calibrate them together."""
    scores, truth = [], []
    for run, references in enumerate(reference_runs(classes_of(name))):
        references = (references[run:] + references[:run])[:labels]
        with patch.object(matching, "_optimism", return_value=1.0):
            model = mottle.match(references, features="uniform-lbp", divergence="kl").model
        sources, rows = rows_of(name, model.recipe.spec, model.recipe.decoded_side, None)
        scored = [source.label in model.classes and source not in references for source in sources]
        scores.append(np.log(np.maximum(model.predict_rows(rows[scored])[0], 1e-300)))
        truth += [model.classes.index(sources[index].label) for index in np.flatnonzero(scored)]
    return 1 / fit_inverse_temperature(np.concatenate(scores), np.array(truth))


def main() -> None:
    counts, ratios = [], []
    for name in SETS:
        measured = {
            labels: optimism(name, labels) for labels in LABEL_COUNTS if labels <= len(classes_of(name))
        }
        print(
            f"{name:<14}",
            *(f"{labels:>4} labels {ratio:.2f}" for labels, ratio in measured.items()),
            flush=True,
        )
        counts += measured.keys()
        ratios += measured.values()
    (a, b), _ = curve_fit(lambda n, a, b: np.log(a + b / n), counts, np.log(ratios), bounds=(0, np.inf))
    print(f"optimism = {a:.2f} + {b:.2f} / labels")


if __name__ == "__main__":
    main()
