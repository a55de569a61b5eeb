"""Videos as one object, which is how they reach the worker that learns from them."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from casereel.phases.model import Video
from casereel.schema.workflow import LEVELS


def pack(videos: Sequence[Video]) -> bytes:
    """Without their names."""
    arrays: dict[str, Any] = {}
    for at, video in enumerate(videos):
        arrays |= {f"{at}": video.features} | {f"{at}.{level}": own for level, own in video.labels.items()}
    np.savez(content := io.BytesIO(), procedures=json.dumps([video.procedure for video in videos]), **arrays)
    return content.getvalue()


def unpack(content: bytes) -> list[Video]:
    arrays = np.load(io.BytesIO(content))
    return [
        Video(
            name=str(at),
            features=arrays[f"{at}"],
            labels={level: arrays[f"{at}.{level}"] for level in LEVELS if f"{at}.{level}" in arrays},
            procedure=procedure,
        )
        for at, procedure in enumerate(json.loads(str(arrays["procedures"])))
    ]
