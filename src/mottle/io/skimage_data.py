"""The photos and the face cascade that ship inside scikit-image's wheel."""

from importlib.metadata import distribution
from pathlib import Path


def skimage_file(name: str) -> Path:
    """Where one of them lies, found without the cost of importing scikit-image."""
    wheel = distribution("scikit-image")
    moved = Path(str(wheel.locate_file(f"_skimage2/data/{name}")))  # From version 0.27.
    return moved if moved.exists() else Path(str(wheel.locate_file(f"skimage/data/{name}")))
