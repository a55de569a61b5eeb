"""The tuned inner loop that the peers share: scale in swscale, OpenVINO on one thread, and OpenCV's suppression."""

import av
import cv2
import numpy as np
import openvino as ov
from av.video.reformatter import VideoReformatter

SIZE = 640
cv2.setNumThreads(1)
_reformatter = VideoReformatter()


def canvas_of(frame: av.VideoFrame) -> np.ndarray:
    height = round(frame.height * SIZE / frame.width)
    scaled = _reformatter.reformat(frame, SIZE, height, "rgb24", interpolation="FAST_BILINEAR", threads=1)
    return padded(scaled.to_ndarray())


def padded(picture: np.ndarray) -> np.ndarray:
    spare = -len(picture) % 32
    return cv2.copyMakeBorder(picture, spare // 2, spare - spare // 2, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)[
        None
    ]


class Detector:
    def __init__(self, model: str) -> None:
        config = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self._request = ov.Core().compile_model(model, "CPU", config).create_infer_request()

    def __call__(self, canvas: np.ndarray) -> np.ndarray:
        """A row for each box: class, confidence, x, y, width, height."""
        output = self._request.infer(canvas, share_inputs=True, share_outputs=True)[0][0]
        found = output[:, output[4:].max(axis=0) > 0.05].T
        classes, scores = found[:, 4:].argmax(axis=1), found[:, 4:].max(axis=1)
        xywh = np.hstack([found[:, :2] - found[:, 2:4] / 2, found[:, 2:4]])
        keep = cv2.dnn.NMSBoxesBatched(xywh.tolist(), scores.tolist(), classes.tolist(), 0.05, 0.7)
        return np.column_stack([classes, scores, xywh])[list(keep)]
