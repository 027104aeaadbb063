"""An image resized together with its camera."""

import cv2
import numpy as np


def resize_view(image: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """``image`` stretched to ``size`` (height, width), and the (3, 3) factor on its camera."""
    height, width = size
    x, y = width / image.shape[1], height / image.shape[0]
    # A resize maps the image's edges onto each other, and those lie half a pixel outside.
    factor = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), factor
