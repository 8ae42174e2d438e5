"""The usual script that sorts photos by their mean colour: ``python classic_photos.py FOLDER``."""

import sys
from pathlib import Path

import cv2
from sklearn.cluster import KMeans

if __name__ == "__main__":
    colors = [cv2.mean(cv2.imread(str(path)))[:3] for path in sorted(Path(sys.argv[1]).glob("*.jpg"))]
    print(KMeans(4, random_state=0).fit_predict(colors))
