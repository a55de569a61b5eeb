"""Made-up features for real timelines. They show that the study works, and nothing about any real model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from casereel.phases.model import Video
from casereel.schema.workflow import LEVELS, Workflow

WIDTH, NOISE, DRIFT, DRIFT_S, OFFSET = 64, 1.6, 1.0, 60, 0.5
_SIGNAL = 0.7


def with_features(videos: Sequence[Video], workflow: Workflow, step_s: float, shift: float, seed: int) -> list[Video]:
    """Each phase and step has a look. `shift` is the share of its variance that is each centre's own."""
    from scipy.signal import lfilter

    random, carried = np.random.default_rng(seed), np.exp(-step_s / DRIFT_S)
    centres = sorted({video.centre.casefold() for video in videos})
    looks = {}
    for level in LEVELS:
        common, *own = random.normal(0, _SIGNAL, (1 + len(centres), len(workflow.names(level)) + 1, WIDTH))
        looks[level] = (1 - shift) ** 0.5 * common + shift**0.5 * np.array(own)
    found = []
    for video in videos:
        noise, drift = random.normal(size=(2, len(video.labels["phase"]), WIDTH))
        values = NOISE * noise + DRIFT * lfilter([(1 - carried**2) ** 0.5], [1, -carried], drift, axis=0)
        values += random.normal(0, OFFSET, WIDTH)
        for level, labels in video.labels.items():
            values += looks[level][centres.index(video.centre.casefold())][labels]
        found.append(replace(video, features=values.astype(np.float16)))
    return found
