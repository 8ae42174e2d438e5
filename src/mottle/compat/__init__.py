"""The signatures of scikit-image and OpenCV over mottle's kernels."""
