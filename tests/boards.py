"""A checkerboard, filmed through a known lens."""

import cv2
import numpy as np

from films import film

SIZE, BOARD = (640, 360), (9, 6)
CAMERA = np.array([[300.0, 0, 323], [0, 300, 177], [0, 0, 1]]), np.array([0.05, 0.015, 0, 0])


def through(camera, turn=(0, 0, 0), place=(-5, -3.5, 5)):
    """A checkerboard through OpenCV's own fisheye, drawn at twice the size."""
    pixels = (np.dstack(np.meshgrid(np.arange(1280), np.arange(720))) - 0.5) / 2
    rays = cv2.fisheye.undistortPoints(pixels[::8, ::8].reshape(1, -1, 2), *camera).reshape(90, 160, 2)
    grid = np.dstack(np.meshgrid(np.arange(1280) / 8, np.arange(720) / 8)).astype(np.float32)
    rays = np.dstack(
        [cv2.remap(rays, grid, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.ones((720, 1280))]
    )
    x, y, w = np.moveaxis(
        rays @ np.linalg.inv(np.column_stack([cv2.Rodrigues(np.array(turn, float))[0][:, :2], place])).T, 2, 0
    )
    is_black = ((x / w // 1 + y / w // 1) % 2 == 0) & (w > 0) & (abs(x / w - 5) < 5) & (abs(y / w - 3.5) < 3.5)
    return cv2.cvtColor(
        cv2.resize(np.where(is_black, 20, 235).astype(np.uint8), SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB
    )


def board_film(path):
    poses = [
        ((tilt, pan, 0), (x, -3.5, 6.5))
        for tilt in (-0.25, 0.25)
        for pan, x in ((-0.5, -9), (-0.3, -7), (0, -5), (0.3, -4), (0.4, -1), (0.5, 0))
    ]
    return film(path, [through(CAMERA, *pose) for pose in poses])
