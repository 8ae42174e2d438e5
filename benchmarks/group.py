"""How well groups agree with the true classes, as NMI: ``python -m benchmarks.group``."""

from sklearn.metrics import normalized_mutual_info_score

import mottle
from benchmarks.public import data_set
from mottle.images.inputs import collect_labelled


def agreement(name: str, features: str = "auto", *, true_k: bool = True) -> tuple[float, int]:
    """The NMI, and the number of groups."""
    sources = collect_labelled(data_set(name)).sources
    labels = [source.label for source in sources]
    grouping = mottle.group(sources, len(set(labels)) if true_k else None, features=features)
    return normalized_mutual_info_score(labels, grouping.groups), grouping.k


def main() -> None:
    print(f"{'set':<14}{'mean-rgb':>9}{'plain k-means':>15}{'default':>9}{'chosen k':>16}")
    for name in ("weather", "leaves", "kth-tips", "kth-tips2b-6"):
        classic, plain, default = (
            agreement(name, spec)[0] for spec in ("mean-rgb", "patterns+gradients+colors", "auto")
        )
        chosen, k = agreement(name, true_k=False)
        print(f"{name:<14}{classic:>9.2f}{plain:>15.2f}{default:>9.2f}{chosen:>9.2f} at {k:>3}", flush=True)


if __name__ == "__main__":
    main()
