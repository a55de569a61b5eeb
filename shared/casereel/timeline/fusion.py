"""One timeline from several cameras' own, and which of them decided each frame."""

from collections.abc import Sequence

import numpy as np

from casereel.schema.boxes import Ints, Singles
from casereel.schema.roles import Role
from casereel.timeline.smooth import UNLABELLED, Smoother

_RANKS: dict[Role, int] = {"context": 0, "transition": 1, "assisting": 2, "instrument": 3}


def fuse(
    smoother: Smoother, labels: Sequence[Ints], confidence: Sequence[Singles], roles: Sequence[Role]
) -> tuple[Ints, Ints]:
    """Each camera's labels and confidences have the same rows. Returns the labels, and each frame's camera or -1.

    Where cameras differ, the higher role wins, and then the label that all of them saw more of over the bout. What a
    disagreement leaves shorter than a bout goes to its neighbours.
    """
    clock, count = smoother.clock, len(smoother.clock)
    ranks = np.array([*(_RANKS[role] for role in roles), _RANKS["transition"], 0])
    # Two more rows, for the two negative labels.
    so_far = np.pad(np.cumsum(np.sum(confidence, axis=0) * clock.length_s, axis=1), ((0, 2), (1, 0)))
    claims = []
    for own in labels:
        bouts = clock.stretches(own)
        seen_s = so_far[bouts.value, bouts.stop] - so_far[bouts.value, bouts.first]
        claims.append(bouts.frames(ranks[bouts.value] + 0.9 * np.tanh(seen_s / (bouts.end_s - bouts.start_s + 2))))
    fused = np.array(labels)[np.argmax(claims, axis=0), np.arange(count)]

    bouts = clock.stretches(fused)
    is_torn = ~np.logical_and.reduceat((np.array(labels) == fused).all(axis=0), bouts.first)
    is_stray = bouts.shorter_than(smoother.min_bout_s) & is_torn & (bouts.value >= 0)
    fused = bouts.frames(np.where(is_stray, UNLABELLED, bouts.value))
    fused = smoother.bridge(fused, bouts.frames(is_stray))

    # Of the cameras that agree with the result, the one that saw most of it. A gap goes with the bout before it.
    bouts, camera = clock.stretches(fused), []
    for own, seen in zip(labels, confidence, strict=True):
        strength = np.pad(seen, ((0, 2), (0, 0)))[fused, np.arange(count)]
        camera.append((own == fused) * (1 + bouts.frames(np.add.reduceat(strength, bouts.first))))
    known = np.maximum.accumulate(np.where(np.any(camera, axis=0), np.arange(count), 0))
    return fused, np.where(fused == UNLABELLED, -1, np.argmax(camera, axis=0)[known])
