import cv2
from skimage import data

GRAY = cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2GRAY)
PORTRAIT = GRAY[:230, 107:337]
"""Her face is in the middle."""


def turned(picture, angle):
    """Clockwise about the middle."""
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -angle, 1)
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
