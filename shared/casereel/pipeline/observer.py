"""What a chunk task keeps of each frame that it infers: its boxes, and for some frames a description."""

from bisect import bisect_right
from collections.abc import Container
from itertools import pairwise

import numpy as np

from casereel.detect import describe
from casereel.detect.decode import Detector
from casereel.pipeline.sampling import Plan
from casereel.schema import defaults
from casereel.schema.boxes import Boxes, Picture, Singles
from casereel.schema.roles import default_role


class Observer:
    """Like the choice of frames, the choice of those to describe goes by the default roles, and not by the profile."""

    def __init__(self, detector: Detector, plan: Plan) -> None:
        self._detector, self._grid, self._coarse = detector, set(plan.grid), set(plan.coarse)
        self.instruments = np.array([default_role(name) == "instrument" for name in detector.card.classes])
        self.found: dict[int, Boxes] = {}
        self._described: dict[int, Singles] = {}
        self._small: dict[int, Picture] = {}

    def look(self, number: int, picture: Picture) -> Singles:
        """Each class's confidence."""
        self.found[number], seen = self._detector.look(picture)
        strongest = self.found[number].strongest(len(self.instruments))
        if number in self._grid or (
            number in self._coarse and not (strongest[self.instruments] >= defaults.SURE).any()
        ):
            self._described[number] = describe.describe(small := describe.shrink(seen))
            if number in self._grid:
                self._small[number] = small
        return strongest

    def described(self, frames: Container[int]) -> dict[int, Singles]:
        """A frame's motion is the change between the chunk's grid frames around it."""
        grid = sorted(number for number in self._small if number in frames)
        steps = [describe.motion(self._small[one], self._small[other]) for one, other in pairwise(grid)] or [0]
        return {
            number: np.append(
                self._described[number], steps[min(max(bisect_right(grid, number) - 1, 0), len(steps) - 1)]
            )
            for number in sorted(self._described)
            if number in frames
        }
