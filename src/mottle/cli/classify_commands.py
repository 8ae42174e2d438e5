"""The commands that train and score classifiers, and `predict` and `info`, which take a model of any kind."""

from pathlib import Path
from typing import TYPE_CHECKING

from mottle._core.display import visible
from mottle.cli.console import print_aligned, say
from mottle.cli.shared_options import (
    DONE,
    READING,
    RESULTS,
    HeatMaps,
    Labels,
    Output,
    ReadingOptions,
    ResultOptions,
    print_json,
)
from mottle.errors import OptionError

if TYPE_CHECKING:
    from mottle.tasks.classify.evaluation import Evaluation
    from mottle.tasks.classify.training import Training

_TRIALS_SHOWN = 20
_ALL_RECALLS, _WORST_RECALLS = 8, 5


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
    return results.deliver(evaluation, _show_score)


def _show_score(evaluation: "Evaluation", training: "Training | None" = None) -> None:
    score, cautious = evaluation.score, training.cautious if training else None
    folds = score.fold_accuracies
    like_these = ""
    if cautious:
        like_these = (
            " on the test pictures" if evaluation.predictions.predictor else " on more pictures like these"
        )
    if score.balanced_interval:
        print(
            f"Balanced accuracy: {score.balanced_accuracy:.1%}{like_these} "
            f"({_interval(score.balanced_interval)}; every class counts equally)"
        )
    else:
        spread = _interval(score.interval)
        if 1 < len(folds) < len(evaluation.truth):  # Under leave-one-out, a fold is all right or all wrong.
            spread += f"; folds {folds.min():.1%} to {folds.max():.1%}"
        print(f"Accuracy: {score.accuracy:.1%}{like_these} ({spread}; chance {score.chance:.1%})")
    point = evaluation.operating_point
    if cautious:
        share = cautious.balanced_accuracy if score.is_uneven else cautious.accuracy
        how = "look-alikes held out together"
        print(f"  {share:.1%} on new sources (a cautious guess, with {how})")
    if score.is_uneven:
        print(f"Recall: {visible(_recalls(evaluation))}")
        print(f"Accuracy: {score.accuracy:.1%} of all pictures (chance {score.chance:.1%})")
    if point:
        print(f"Threshold: {visible(point.setting)}")
        for sentence in filter(None, [point.outcome, point.caveat]):
            print(f"  {visible(sentence)}")
    print(f"Split: {visible(evaluation.split)}")


def _interval(ends: tuple[float, float]) -> str:
    return "95% interval {:.1%} to {:.1%}".format(*ends)


def _recalls(evaluation: "Evaluation") -> str:
    """Each scored class's recall, worst first, or only the worst few of many."""
    score, classes = evaluation.score, evaluation.predictions.classes
    recall, counts = score.recall, score.confusion.sum(axis=1)
    worst = score.worst_classes
    shown = worst if len(worst) <= _ALL_RECALLS else worst[:_WORST_RECALLS]
    text = ", ".join(f"{classes[index]} {recall[index]:.1%} of {counts[index]:,}" for index in shown)
    return text if shown == worst else f"{text} (the worst {len(shown)} of {len(worst):,} classes)"


def _show_changes(training: "Training") -> None:
    learnt = training.model.augmentation
    if learnt:
        print(f"Changes learnt: {', '.join(learnt)}")
    left_out = [each.change for each in training.robustness if each.change not in ("none", *learnt)]
    if training.why_left_out and left_out:
        print(f"Changes left out, as {training.why_left_out}: {', '.join(left_out)}")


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
    _show_changes(training)
    if training.evaluation is None:
        print(f"Accuracy: {training.split}")
    else:
        _show_score(training.evaluation, training)


def predict(
    model: Path,
    inputs: list[Path],
    /,
    *,
    heatmaps: HeatMaps = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Name or inspect pictures with a saved model.

    Args:
        model: A file from mottle train, match, group, faces or defects.
        inputs: Pictures, folders or CSV manifests.
    """
    import mottle
    from mottle.io.outputs import check_folder

    results, loaded = results.with_checked_paths(model, *inputs), mottle.load(model)
    if heatmaps and loaded.kind != "defects":
        raise OptionError(
            f"--heatmaps needs a model from mottle defects, and {model} is of the kind {loaded.kind!r}"
        )
    if heatmaps:
        check_folder(heatmaps)
    result = loaded.predict(inputs, **reading.keywords())
    if heatmaps:
        result.save_heatmaps(heatmaps)
        say(f"Heat maps: {heatmaps}")
    return results.deliver(result)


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
