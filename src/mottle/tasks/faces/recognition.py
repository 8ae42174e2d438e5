"""`Faces`, which enrols, recognises and forgets people, and `Gallery`, the model that it saves."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial, reduce
from hashlib import blake2b
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Range
from mottle._core.display import counted
from mottle._core.geometry import Box, Size
from mottle._core.tags import stored
from mottle.errors import DataError, ModelFileError, OptionError
from mottle.faces.alignment import Pose
from mottle.faces.gallery import BaseGallery, GalleryStore, parse_method
from mottle.faces.method import LATEST_VERSION, Version
from mottle.faces.opencv_files import read_opencv_model
from mottle.faces.reader import Detections, Face, FaceReader
from mottle.features import copies
from mottle.features.depth import Depth
from mottle.images.bands import BandChoice, BandList
from mottle.images.inputs import Data, Input, collect
from mottle.images.patterns import Pattern
from mottle.parallel import Pool
from mottle.tasks.base.models import load_as
from mottle.tasks.base.reading import Intake, log_note, refuse_skipped
from mottle.tasks.faces.identifications import (
    STRANGER,
    Enrollment,
    FaceEvaluation,
    FaceMatch,
    Identifications,
    Verification,
)
from mottle.tasks.faces.people import (
    check_aliases,
    checked_name,
    collect_people,
    collect_to_enroll,
    read_faces,
)

_FALSE_ACCEPTS = 0.02


@stored("faces")
@dataclass(frozen=True, eq=False, repr=False)
class Gallery(BaseGallery):
    """Enrolled faces, as `mottle.load` and `Faces.gallery` give them. To change one, use `Faces`.

    It holds no pictures and no paths, but its templates identify people, so it is personal data.

    Attributes:
        people: Each person's number of faces, in order of enrolment.
        features: The recipe, such as `"elastic"` or `"lbph:radius=2"`.
        owners: The person's name for each face.
        templates: What the recipe keeps of each face; unsigned integers of shape (faces, length).
    """

    def predict(self, images: Input, **options: Any) -> Identifications:
        """Name the faces in some pictures.

        Args:
            images: Paths, folders, CSV manifests or arrays (grey or RGB).
            **options: Those of `Faces.identify`.

        Returns:
            A row for each face, and one for each picture without any.
        """
        return Faces(self).identify(images, **options)


class Faces:
    """Enrols people in a gallery, and recognises their faces. Threads may share one, and it pickles.

    Args:
        path: The gallery's file, which the first enrolment makes and every change rewrites at once. With None
            the gallery lives in memory, and with a `Gallery` it starts there from that one.
        features: The recipe of a new gallery: `"auto"`, or `"lbph"` with any options, as in `"lbph:radius=2"`.

    Raises:
        OptionError: The gallery exists, and has another recipe than `features`.

    Examples:
        >>> from skimage import data
        >>> faces = Faces()
        >>> faces.enroll(data.astronaut(), "Eileen").added
        1
        >>> faces.identify(data.astronaut()[40:, 60:])[0].name
        'Eileen'
        >>> faces
        <mottle.Faces: 1 face of 1 person, elastic, in memory>
    """

    def __init__(
        self, path: str | PathLike[str] | Gallery | None = None, features: str | None = None
    ) -> None:
        load = partial(load_as, Gallery)
        if path is None or isinstance(path, Gallery):
            self._store = GalleryStore(None, load, path)
        else:
            self._store = GalleryStore(Path(path), load)
        self._initial = None
        if features is not None:
            present = self._store.current()
            self._initial = Gallery.empty(parse_method(features, _version_of(present)))
            if present:
                present.require_method(self._initial)

    @property
    def gallery(self) -> Gallery:
        """The gallery as it is now. Later changes do not alter the value returned."""
        return self._store.current() or self._initial or Gallery.empty(parse_method("auto"))

    def list(self) -> Enrollment:
        """List who is enrolled.

        Returns:
            Each person's name and number of faces.
        """
        return Enrollment(self._existing(self._store.current()).people, 0, Intake())

    def enroll(
        self,
        data: Data,
        names: str | int | Iterable[object] | None = None,
        *,
        labels: str | Pattern | None = None,
        cropped: bool = False,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Enrollment:
        """Add the face in each picture. A picture with no face or several is skipped and named.

        Args:
            data: A folder with a folder or a file for each person, a CSV manifest, or a dict of pictures by
                name. With `names` or `labels`, any paths or arrays (grey or RGB).
            names: One name for all the pictures, or a name for each. A name is text or a whole number.
            labels: A regular expression that finds the name in each path, in place of `names`.
            cropped: Take each picture as the face, in place of finding faces in it.
            value_range: Black and white in pictures of more than 8 bits, as in `(0, 4095)`.
            bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
            workers: How many threads read pictures; by default one for each core.
            executor: Where to read pictures instead, such as a Dask client's `get_executor()`.

        Returns:
            Who is enrolled now, and how many faces were added. A person's picture is never added twice.

        Raises:
            DataError: No picture is usable, or each file would be a person though most show the same face.
        """
        before, pool = self.gallery, Pool(workers, executor)

        def describe(detections: Detections) -> tuple[Array, int, Array | None]:
            template = before.method.templates([detections.single_face().pixels])[0]
            return template, detections.digest, detections.fingerprint

        reader = FaceReader(before.method, cropped, _depth(value_range, bands), fingerprints=True)
        sources, rows, intake = read_faces(
            collect_to_enroll(data, names, labels, before), reader, pool, describe
        )
        templates, digests, fingerprints = zip(*rows, strict=True)
        new = Gallery(
            before.method,
            tuple(str(source.label) for source in sources),
            np.array(templates),
            np.full(len(sources), cropped),
            np.array(digests, np.uint64),
            copies.signatures(np.stack(fingerprints), pool),
        )
        may_refuse = names is None and labels is None
        return self._add(
            new, intake + check_aliases(before, new, sources, reader, pool, may_refuse=may_refuse)
        )

    def import_opencv(self, path: str | PathLike[str], size: tuple[int, int] | None = None) -> Enrollment:
        """Add the faces of an LBPH model that OpenCV saved. Importing it again adds only its new faces.

        Args:
            path: OpenCV's YAML, XML or JSON file, perhaps gzipped.
            size: The width and height of the pictures that it was trained on, if they all had one.

        Returns:
            Who is enrolled now. A name is the text of the model's label, or else its number.

        Raises:
            ModelFileError: The file is not an LBPH model, or is damaged.
            OptionError: The gallery has another recipe, or `size` does not fit the model.
        """
        if size is not None and np.shape(size) != (2,):
            raise OptionError(f"size={size!r} is not a width and a height: give both, as in (92, 112)")
        method, templates, names = read_opencv_model(path, None if size is None else Size(*size))
        method = replace(method, version=_version_of(self._store.current()))
        digests = np.frombuffer(
            b"".join(blake2b(row.astype("<u4"), digest_size=8).digest() for row in templates), "<u8"
        )
        owners = self.gallery.current_names(names, digests.tolist())
        return self._add(Gallery(method, owners, templates, np.ones(len(names), bool), digests), Intake())

    def rename(self, name: str | int, new: str | int, *, merge: bool = False) -> None:
        """Give a person another name.

        Args:
            name: The name now.
            new: The new name.
            merge: Allow the name of someone who is enrolled, and make the two one person.

        Raises:
            DataError: Nobody has the name, or the new one is taken and `merge` is false.
        """
        name, new = checked_name(name), checked_name(new)
        self._store.update(lambda gallery: self._existing(gallery).renamed(name, new, merge=merge))

    def remove(self, *names: str | int) -> None:
        """Forget people. The file is written anew, as if they had never been enrolled.

        Args:
            *names: Whom to forget.

        Raises:
            DataError: Nobody has one of the names. Then no one is removed.
        """
        distinct = dict.fromkeys(map(checked_name, names))
        self._store.update(lambda gallery: reduce(Gallery.without, distinct, self._existing(gallery)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a copy of the gallery. Later changes do not reach the copy.

        Args:
            path: The copy's file. It replaces only another gallery.
        """
        self.gallery.save(path)

    def identify(
        self,
        images: Input,
        *,
        false_accepts: float | None = None,
        cropped: bool = False,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Identifications:
        """Find each face's nearest enrolled person, and give their name if they are near enough.

        Args:
            images: Paths, folders, CSV manifests or arrays (grey or RGB).
            false_accepts: The share of strangers that may get a name, from 1e-6 to 0.99. By default 0.02.
            cropped: Take each picture as the face, in place of finding faces in it.
            value_range: Black and white in pictures of more than 8 bits, as in `(0, 4095)`.
            bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
            workers: How many threads read pictures; by default one for each core.
            executor: Where to read pictures instead, such as a Dask client's `get_executor()`.

        Returns:
            A row for each face, and one for each picture without any.

        Raises:
            DataError: Nobody is enrolled, or no picture is usable.
        """
        gallery = self._populated()
        threshold, people = _threshold(gallery, false_accepts), [*gallery.people]
        reader, pool = _query_reader(gallery, cropped, value_range, bands), Pool(workers, executor)

        def measure(detections: Detections) -> tuple[list[tuple[Box, Pose | None]], Floats]:
            return [(face.box, face.pose) for face in detections.faces], gallery.distances(detections.faces)

        sources, measured, intake = read_faces(collect(images), reader, pool, measure)
        found = []
        for source, (places, distances) in zip(sources, measured, strict=True):
            for (box, pose), row in zip(places, distances, strict=True):
                nearest, distance = people[row.argmin()], float(row.min())
                tilt = (pose.angle, pose.corners) if pose else (None, None)
                found.append(FaceMatch(source, box, nearest, distance, distance < threshold, *tilt))
            if not places:
                found.append(FaceMatch(source))
        return Identifications(found, threshold, reader.depth, intake)

    def verify(
        self,
        first: Input,
        second: Input,
        *,
        false_accepts: float | None = None,
        cropped: bool = False,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Verification:
        """Say whether two pictures show the same person, by this gallery's recipe. Nobody need be enrolled.

        Args:
            first: A path or an array (grey or RGB) with one face.
            second: Another.
            false_accepts: The share of pairs of different people that may pass as one. By default 0.02.
            cropped: Take each picture as the face, in place of finding faces in it.
            value_range: Black and white in pictures of more than 8 bits, as in `(0, 4095)`.
            bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
            workers: How many threads read pictures; by default one for each core.
            executor: Where to read pictures instead, such as a Dask client's `get_executor()`.

        Returns:
            The distance and the threshold. As a condition, it is true for the same person.

        Raises:
            DataError: A picture cannot be read, is blank, or has no face or several.
        """
        pair = collect([first, second])
        if len(pair.sources) != 2:
            raise DataError(f"that is {counted(len(pair.sources), 'picture')}: give two to compare")
        method = self.gallery.method
        reader = FaceReader(method, cropped, _depth(value_range, bands))
        _, faces, intake = read_faces(pair, reader, Pool(workers, executor), Detections.single_face)
        refuse_skipped(intake.skipped)

        def gallery_of(face: Face) -> Gallery:
            templates = method.templates([face.pixels])
            return Gallery(method, ("",), templates, np.array([face.cropped]), np.zeros(1, np.uint64))

        # A distance need not be symmetric, so each face takes a turn as the gallery.
        one, other = map(gallery_of, faces)
        distance = float(np.mean([one.distances(faces[1:]), other.distances(faces[:1])]))
        return Verification(distance, min(_threshold(each, false_accepts) for each in (one, other)), intake)

    def evaluate(
        self,
        data: Data,
        names: Iterable[object] | None = None,
        *,
        labels: str | Pattern | None = None,
        false_accepts: float | None = None,
        cropped: bool = False,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> FaceEvaluation:
        """Score the gallery on labelled pictures, leaving out enrolled ones and their copies.

        Args:
            data: Pictures of one face each, as for `enroll`. People who are not enrolled count as strangers.
                If the folder has `train/` and `test/`, only `test/` is scored.
            names: A name for each picture.
            labels: A regular expression that finds the name in each path, in place of `names`.
            false_accepts: The share of strangers that may get a name, from 1e-6 to 0.99. By default 0.02.
            cropped: Take each picture as the face, in place of finding faces in it.
            value_range: Black and white in pictures of more than 8 bits, as in `(0, 4095)`.
            bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
            workers: How many threads read pictures; by default one for each core.
            executor: Where to read pictures instead, such as a Dask client's `get_executor()`.

        Returns:
            Rank-1 accuracy, the shares named at the threshold, the ROC curve and a row for each picture.

        Raises:
            DataError: Nobody is enrolled, or no picture is both usable and new to the gallery.
        """
        gallery = self._populated()
        threshold, pool = _threshold(gallery, false_accepts), Pool(workers, executor)
        reader = replace(_query_reader(gallery, cropped, value_range, bands), fingerprints=True)

        def measure(detections: Detections) -> tuple[Box, Floats, int, Array | None]:
            face = detections.single_face(allow_blank=True)
            return face.box, gallery.distances([face])[0], detections.digest, detections.fingerprint

        collection = collect_people(data, names, labels, gallery)
        sources, measured, intake = read_faces(collection.test or collection, reader, pool, measure)
        boxes, distances, digests, fingerprints = zip(*measured, strict=True)
        numbers = {name: number for number, name in enumerate(gallery.people)}
        truth = np.array([numbers.get(gallery.spelling(str(source.label)), STRANGER) for source in sources])
        is_seen = gallery.has_seen(truth, np.array(digests, np.uint64), np.stack(fingerprints), pool)
        new, seen = np.flatnonzero(~is_seen), int(is_seen.sum())
        if not len(new):
            raise DataError(
                f"all {seen:,} of these pictures are enrolled, or copies of enrolled ones: give new ones to score"
            )
        if seen:
            left_out = counted(seen, "enrolled picture or copy", "enrolled pictures or copies")
            intake += log_note(f"Left out {left_out}.")
        kept = [sources[index] for index in new], [boxes[index] for index in new]
        return FaceEvaluation(
            *kept, [*numbers], truth[new], np.array(distances)[new], threshold, reader.depth, seen, intake
        )

    def __repr__(self) -> str:
        gallery, path = self.gallery, self._store.path
        holds = (
            f"{counted(len(gallery.owners), 'face')} of {counted(len(gallery.people), 'person', 'people')}"
        )
        return f"<mottle.Faces: {holds}, {gallery.features}, in {path or 'memory'}>"

    def _add(self, new: Gallery, intake: Intake) -> Enrollment:
        before = 0  # Counted under the store's lock, since another process may be enrolling too.

        def joined(gallery: Gallery | None) -> Gallery:
            nonlocal before
            before = len(gallery.owners) if gallery else 0
            return (gallery or new.emptied()).joined_with(new)

        gallery = self._store.update(joined)
        added = len(gallery.owners) - before
        if added < len(new.owners):
            intake += log_note(f"Passed over {counted(len(new.owners) - added, 'face')} enrolled before.")
        return Enrollment(gallery.people, added, intake)

    def _existing(self, gallery: Gallery | None) -> Gallery:
        """What the store holds. Only enrolling makes a missing file, so that a mistyped path is noticed."""
        if gallery is None and self._store.path is not None:
            raise ModelFileError(
                f"there is no gallery at {self._store.path}: check the name, or enroll someone first"
            )
        return gallery or self.gallery

    def _populated(self) -> Gallery:
        gallery = self._existing(self._store.current())
        if not gallery.owners:
            raise DataError("nobody is enrolled in this gallery: enroll someone first")
        return gallery


def _version_of(gallery: Gallery | None) -> Version:
    """A gallery keeps its recipe's version, and a new one gets the latest."""
    return LATEST_VERSION if gallery is None else gallery.method.version


def _threshold(gallery: Gallery, false_accepts: float | None) -> float:
    false_accepts = _FALSE_ACCEPTS if false_accepts is None else false_accepts
    require_between("false_accepts", false_accepts, 1e-6, 0.99)
    return gallery.threshold(false_accepts)


def _query_reader(
    gallery: Gallery, cropped: bool, value_range: Range | None, bands: BandList | None
) -> FaceReader:
    """If the detector cropped any enrolled face, it also crops the queries that the user has cropped."""
    return FaceReader(gallery.method, cropped, _depth(value_range, bands), recrop=not gallery.cropped.all())


def _depth(value_range: Range | None, bands: BandList | None) -> Depth:
    """Faces are found in the composite of a picture with bands."""
    return Depth(value_range, {}, BandChoice.of(bands), composites=True)
