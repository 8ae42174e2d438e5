"""The usual texture script: ``python classic_textures.py FOLDER``."""

import sys
from pathlib import Path

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC


def features(path: Path) -> np.ndarray:
    gray = cv2.resize(cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2GRAY), (150, 150))
    codes = local_binary_pattern(gray, 8, 1)
    cells = [codes[row : row + 50, column : column + 50] for row in (0, 50, 100) for column in (0, 50, 100)]
    return np.concatenate([np.histogram(cell, bins=64, range=(0, 256))[0] / cell.size for cell in cells])


def main(folder: Path) -> None:
    paths = sorted(folder.rglob("*.jpg"))
    labels = [path.relative_to(folder).parts[0] for path in paths]
    rows, held_rows, labels, held_labels = train_test_split(
        np.array([features(path) for path in paths]), labels, test_size=0.3, random_state=0
    )
    for model in (SVC(), LogisticRegression(max_iter=1000), KNeighborsClassifier(1)):
        print(model, model.fit(rows, labels).score(held_rows, held_labels))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
