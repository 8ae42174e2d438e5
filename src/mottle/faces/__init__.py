"""Face detection, the two face recipes, the gallery of enrolled faces, and OpenCV's model files."""
