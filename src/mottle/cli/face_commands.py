"""The `mottle faces` commands, each a shell round one method of `mottle.Faces`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import mottle
from mottle._core.display import counted
from mottle.cli.console import print_aligned, say
from mottle.cli.shared_options import DONE, READING, RESULTS, Labels, ReadingOptions, ResultOptions

if TYPE_CHECKING:
    from mottle.tasks.faces.identifications import Enrollment, FaceEvaluation


app = App(name="faces", help="Enrol people and recognise their faces, or say unknown.")
_CroppedOption = Annotated[
    bool, Parameter(help="Take each picture as the face, in place of finding faces in it.")
]
_FalseAcceptsOption = Annotated[
    float | None, Parameter(help="The share of strangers that may get a name. By default 0.02.")
]
_RecipeOption = Annotated[
    str | None,
    Parameter(
        help="auto (the default), or lbph with options as in lbph:radius=2,neighbors=8,grid-x=8,grid-y=8."
    ),
]
_MISTAKES_SHOWN = 20


@app.command(sort_key=0)
def enroll(
    gallery: Path,
    data: list[Path],
    /,
    *,
    name: str | None = None,
    labels: Labels = None,
    cropped: _CroppedOption = False,
    features: _RecipeOption = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Make a gallery, or add people to one.

    Args:
        gallery: The gallery's file.
        data: A folder with a folder or a file for each person, or a CSV manifest. With --name, any pictures.
        name: The one person in all these pictures.
    """
    results = results.with_checked_paths(gallery, *data)
    enrollment = mottle.Faces(gallery, features).enroll(
        data, name, labels=labels, cropped=cropped, **reading.keywords()
    )
    return results.deliver(enrollment, _show_added)


@app.command(sort_key=1)
def identify(
    gallery: Path,
    inputs: list[Path],
    /,
    *,
    cropped: _CroppedOption = False,
    false_accepts: _FalseAcceptsOption = None,
    annotate: Path | None = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Name each face in some pictures, or say unknown.

    Args:
        gallery: The gallery's file.
        inputs: Pictures, folders or CSV manifests.
        annotate: Save a copy of each picture in this folder, with its faces boxed and named.
    """
    results = results.with_checked_paths(gallery, *inputs)
    found = mottle.Faces(gallery).identify(
        inputs, cropped=cropped, false_accepts=false_accepts, **reading.keywords()
    )
    if annotate:
        say(f"Saved {counted(len(found.annotate(annotate)), 'picture')} in {annotate}")
    return results.deliver(found)


@app.command(sort_key=2)
def verify(
    first: Path,
    second: Path,
    /,
    *,
    cropped: _CroppedOption = False,
    false_accepts: _FalseAcceptsOption = None,
    features: _RecipeOption = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Say whether two pictures show the same person.

    Args:
        first: A picture with one face.
        second: Another.
    """
    results = results.with_checked_paths(first, second)
    faces = mottle.Faces(features=features)
    return results.deliver(
        faces.verify(first, second, cropped=cropped, false_accepts=false_accepts, **reading.keywords())
    )


@app.command(name="list", sort_key=3)
def list_people(gallery: Path, /, *, results: ResultOptions = RESULTS) -> int:
    """List the people in a gallery.

    Args:
        gallery: The gallery's file.
    """
    return results.with_checked_paths(gallery).deliver(mottle.Faces(gallery).list())


@app.command(sort_key=4)
def rename(gallery: Path, name: str, new: str, /, *, merge: bool = False) -> int:
    """Give a person another name.

    Args:
        gallery: The gallery's file.
        name: The name now.
        new: The new name.
        merge: Allow the name of someone who is enrolled, and make the two one person.
    """
    mottle.Faces(gallery).rename(name, new, merge=merge)
    say(f"Renamed {name} to {new}.")
    return DONE


@app.command(sort_key=5)
def remove(gallery: Path, names: list[str], /) -> int:
    """Forget people, leaving nothing of them in the gallery.

    Args:
        gallery: The gallery's file.
        names: Whom to forget.
    """
    mottle.Faces(gallery).remove(*names)
    say(f"Removed {', '.join(names)}.")
    return DONE


@app.command(sort_key=6)
def evaluate(
    gallery: Path,
    data: Path,
    /,
    *,
    labels: Labels = None,
    cropped: _CroppedOption = False,
    false_accepts: _FalseAcceptsOption = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Score a gallery on labelled pictures. --report draws the ROC curve and the mistakes.

    Args:
        gallery: The gallery's file.
        data: A folder for each person, or a CSV manifest. People who are not enrolled count as strangers.
    """
    results = results.with_checked_paths(gallery, data)
    evaluation = mottle.Faces(gallery).evaluate(
        data, labels=labels, cropped=cropped, false_accepts=false_accepts, **reading.keywords()
    )
    return results.deliver(evaluation, _show_score)


@app.command(name="import", sort_key=7)
def import_opencv(
    model: Path,
    gallery: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    *,
    size: tuple[int, int] | None = None,
    results: ResultOptions = RESULTS,
) -> int:
    """Make a gallery of an LBPH model that OpenCV saved.

    Args:
        model: OpenCV's YAML or XML file.
        gallery: The gallery's file. By default, the model's name ending in .mottle.
        size: The width and height of the pictures it was trained on, if known.
    """
    gallery = gallery or model.with_suffix(".mottle")
    results = results.with_checked_paths(gallery, model)
    enrollment = mottle.Faces(gallery).import_opencv(model, size)
    say(f"Saved: {gallery}")
    return results.deliver(enrollment, _show_added)


def _show_added(enrollment: "Enrollment") -> None:
    people = counted(len(enrollment.people), "person", "people")
    faces = counted(sum(enrollment.people.values()), "face")
    print(f"Enrolled {counted(enrollment.added, 'face')}. The gallery holds {faces} of {people}.")


def _show_score(evaluation: "FaceEvaluation") -> None:
    # The last column, `correct`, is false in all of these.
    mistakes = [row[:-1] for row in evaluation.table if not row.correct]
    if mistakes:
        print(f"{counted(len(mistakes), 'mistake')}, counting enrolled people who were left unknown:")
        print_aligned([list(evaluation.table.columns)[:-1], *mistakes[:_MISTAKES_SHOWN]])
        print()
    shares = {
        "Rank-1 accuracy": evaluation.accuracy,
        "Named right": evaluation.named_right,
        "Strangers named": evaluation.strangers_named,
    }
    for label, share in shares.items():
        if share is not None:
            print(f"{label}: {share:.1%}")
    print(f"Split: {evaluation.split}")
