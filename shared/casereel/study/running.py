"""Running a study's fits. Each ends in an object, so a study that is broken off goes on where it was."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from casereel import __version__
from casereel.evaluate import phases
from casereel.phases import shipping
from casereel.phases.recipe import Recipe
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.schema.boxes import Ints
from casereel.schema.errors import CasereelError, about
from casereel.schema.names import content_key
from casereel.schema.workflow import LEVELS, Level
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.study.design import MAJORITY, Design, Fit

type Predictions = dict[tuple[str, Level], dict[int, Ints]]  # by arm and level, and then by video


def digest(design: Design) -> str:
    found = hashlib.sha256(design.data.workflow.model_dump_json().encode())
    for video in design.data.videos:
        for part in (
            video.features.tobytes(),
            *map(np.ndarray.tobytes, video.labels.values()),
            video.procedure.encode(),
        ):
            found.update(hashlib.sha256(part).digest())
    return found.hexdigest()[:32]


def run(
    objects: Objects,
    design: Design,
    recipe: Recipe,
    cluster: Callable[[], Executor],
    listener: Listener,
    *,
    is_shuffled: bool,
) -> Predictions:
    """`cluster` is called only if there is work for it."""
    folder, data = keys.study(digest(design)), design.data

    def key_of(fit: Fit) -> str:
        name = content_key(__version__, asdict(recipe), is_shuffled, fit.learned, fit.tested, fit.levels)
        return f"{folder}/fits/{name}.npz"

    fits, videos_key = {key_of(fit): fit for fit in design.fits()}, f"{folder}/data/videos.npz"
    if waiting := sorted(fits.keys() - objects.keys(f"{folder}/fits")):
        if len(waiting) < len(fits):
            listener.note(f"Resuming: {len(fits) - len(waiting)} of {len(fits)} models are done already.")
        objects.put(videos_key, shipping.pack(data.videos))
        executor = cluster()
        listener.begin(f"Training {len(waiting)} models", len(waiting))
        shared = "casereel.pipeline.phase_tasks", "try_out", objects, videos_key, data.workflow
        tasks = (
            (own, remote(*shared, replace(recipe, levels=own.levels), (own.learned, own.tested), is_shuffled, key))
            for key in waiting
            for own in [fits[key]]
        )
        for fit, outcome in executor.stream(tasks):
            if isinstance(outcome, CasereelError):
                raise CasereelError(f"{about(f'The model for {fit.arm}', outcome)} The same command resumes.")
            listener.advance(1)
        objects.remove_folder(f"{folder}/data")
    found = _majority(design)
    for fit in design.fits():
        arrays = np.load(io.BytesIO(objects.get(key_of(fit))))
        for level in LEVELS:
            for at in (at for at in fit.tested if level in data.videos[at].labels and f"{at}.{level}" in arrays):
                found.setdefault((fit.arm, level), {})[at] = arrays[f"{at}.{level}"].astype(np.int64)
    return found


def _majority(design: Design) -> Predictions:
    videos = design.data.videos
    found: Predictions = {}
    for level in design.levels:
        for fold in design.folds:
            lessons = [videos[at].labels[level] for at in design.others(fold) if level in videos[at].labels]
            for at in (at for at in fold if lessons and level in videos[at].labels):
                found.setdefault((MAJORITY, level), {})[at] = phases.majority(lessons, len(videos[at].features))
    return found
