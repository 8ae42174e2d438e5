"""The commands that train and score classifiers, and `predict` and `info`, which take a model of any kind."""

from pathlib import Path
from typing import TYPE_CHECKING

from mottle._core.display import visible
from mottle.cli.console import print_aligned, say
from mottle.cli.shared_options import (
    DONE,
    READING,
    RESULTS,
    Labels,
    Output,
    ReadingOptions,
    ResultOptions,
    print_json,
)

if TYPE_CHECKING:
    from mottle.tasks.classify.classifier import Evaluation
    from mottle.tasks.classify.training import Training

_TRIALS_SHOWN = 20
_NOTABLE_GAP = 0.05


def demo(*, output: Output = Path("mottle-demo"), results: ResultOptions = RESULTS) -> int:
    """Train and score a model on bundled photos, offline, and write its report.

    Args:
        output: The folder for the pictures, the model and the report. By default mottle-demo.
    """
    from mottle.tasks.classify.demo import demo

    results = results.with_checked_paths(beside=output / "demo.mottle")
    return results.deliver(demo(output), _show_training)


def train(
    data: list[Path],
    /,
    *,
    output: Output,
    labels: Labels = None,
    features: list[str] | None = None,
    classifier: list[str] | None = None,
    groups: str | None = None,
    test: Path | None = None,
    test_size: float | None = None,
    augment: str | None = None,
    recall: str | None = None,
    seed: int = 0,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Learn to name pictures, and score that on groups it has not seen.

    Args:
        data: A folder with a folder for each class, or a CSV manifest with path and label columns. Give several
            to join them, or a folder of pictures for each class.
        output: The model file to write. The report goes beside it.
        features: auto (the default), or a spec such as classic-lbp or lbp:points=16,radius=2. Repeat it to
            compare several. mottle features --help lists them.
        classifier: auto (the default), ridge, svm, linear-svm, logistic, knn, lda or elm, with options as in
            knn:neighbors=3. Repeat it, or list values as in svm:c=1/10/100, to compare several.
        groups: A regular expression that finds a picture's group in its path, or none. By default the
            folders below each class, or the manifest's group column.
        test: Labelled pictures to score on, in place of cross-validation.
        test_size: The share to hold out in one split, such as 0.3, in place of cross-validation.
        augment: auto, none, or kinds of change to learn to ignore, with commas: mirror, rotate, tilt, scale, blur,
            brightness, color, noise, compression. By default auto, unless you name the features.
        recall: A class and the share of it that must be found, as in crack=0.95. It sets a threshold.
        seed: Another number than 0 gives other folds, samples and random fits.
    """
    import mottle
    from mottle.io.outputs import check_output

    check_output(output, "classifier")
    results = results.with_checked_paths(*data, test, beside=output)
    training = mottle.train(
        data,
        labels,
        features=features or "auto",
        classifier=classifier or "auto",
        groups=groups,
        test=test,
        test_size=test_size,
        augment=augment,
        recall=recall,
        seed=seed,
        **reading.keywords(),
    )
    training.save(output)
    say(f"Saved: {output}")
    return results.deliver(training, _show_training)


def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    labels: Labels = None,
    groups: str | None = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Score a model on labelled pictures, leaving out those it was trained on.

    Args:
        model: A file from mottle train.
        data: A folder with a folder for each class, or a CSV manifest with path and label columns.
        groups: By default as in training. Pictures from groups that were in training are left out and counted.
    """
    from mottle.tasks.base.models import load_as
    from mottle.tasks.classify.classifier import Classifier

    results = results.with_checked_paths(model, data)
    evaluation = load_as(Classifier, model).evaluate(data, labels, groups=groups, **reading.keywords())
    return results.deliver(evaluation, show_score)


def show_score(evaluation: "Evaluation") -> None:
    score = evaluation.score
    folds = score.fold_accuracies
    spread = "95% interval {:.1%} to {:.1%}".format(*score.interval)
    if len(folds) > 1:
        spread += f"; folds {folds.min():.1%} to {folds.max():.1%}"
    print(f"Accuracy: {score.accuracy:.1%} ({spread}; chance {score.chance:.1%})")
    if score.accuracy - score.balanced_accuracy > _NOTABLE_GAP:
        print(f"Balanced accuracy: {score.balanced_accuracy:.1%} (every class counts equally)")
    print(f"Split: {visible(evaluation.split)}")


def _show_training(training: "Training") -> None:
    if len(training.trials) > 1:
        rows = [
            (
                "*" * t.chosen,
                t.features,
                t.classifier,
                f"{t.training_accuracy:.1%}",
                f"{t.held_out_accuracy:.1%}",
            )
            for t in training.trials[:_TRIALS_SHOWN]
        ]
        print_aligned([("", "features", "classifier", "training", "held out"), *rows])
        print()
    print(f"Model: {training.model.features} with {training.model.classifier}")
    if training.evaluation is None:
        print(f"Accuracy: {training.split}")
    else:
        show_score(training.evaluation)


def predict(
    model: Path, inputs: list[Path], /, *, reading: ReadingOptions = READING, results: ResultOptions = RESULTS
) -> int:
    """Name pictures with a saved model.

    Args:
        model: A file from mottle train, match, group or faces.
        inputs: Pictures, folders or CSV manifests.
    """
    import mottle

    results = results.with_checked_paths(model, *inputs)
    return results.deliver(mottle.load(model).predict(inputs, **reading.keywords()))


def info(model: Path, /, *, json: bool = False) -> int:
    """Say what a saved model holds and how it was made.

    Args:
        model: A file that mottle saved.
        json: Print it as JSON.
    """
    import mottle

    facts = mottle.load(model).info()
    if json:
        print_json(facts)
        return DONE
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} ({count})" for key, count in value.items())
        if value is not None:
            print(
                f"{name.replace('_', ' ')}: {visible(round(value, 4) if isinstance(value, float) else value)}"
            )
    return DONE
