"""The signatures of scikit-image and OpenCV over mottle's kernels.

Names load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "skimage_feature": ["graycomatrix", "graycoprops", "hog", "local_binary_pattern"],
        "skimage_multiscale": ["multiscale_basic_features"],
        "opencv_face": ["LBPHFaceRecognizer", "LBPHFaceRecognizer_create"],
        "opencv_hog": ["HOGDescriptor"],
    },
)
