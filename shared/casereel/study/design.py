"""Which models a study trains, and on what. Every arm is scored on the same videos, so that comparisons are paired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from casereel.schema.errors import UsageError
from casereel.schema.workflow import LEVELS, Level
from casereel.study.data import Data

GLOBAL, SEPARATE, MAJORITY = "global", "separate heads", "majority"
OWN = {"centre": "own centre", "procedure": "own procedure"}
FEWEST_VIDEOS = 4


def elsewhere(local_count: int = 0) -> str:
    """The arm that learns at the other centres, and from so many local videos."""
    return f"other centres + {local_count}"


@dataclass(frozen=True, kw_only=True)
class Fit:
    arm: str
    learned: tuple[int, ...]
    tested: tuple[int, ...]
    levels: tuple[Level, ...] = LEVELS


@dataclass(frozen=True, kw_only=True)
class Design:
    data: Data
    folds: list[list[int]]  # the videos that each tests on
    seed: int

    @classmethod
    def of(cls, data: Data, fold_count: int, seed: int) -> Design:
        """Videos are dealt out in turn, so that each fold gets its share of each centre and procedure."""
        if len(data.videos) < max(FEWEST_VIDEOS, fold_count * (not data.tested)):
            raise UsageError(
                f"A study takes at least {FEWEST_VIDEOS} cases, and one for each fold. It has {len(data.videos)}."
            )
        order = np.random.default_rng(seed).permutation(len(data.videos)).tolist()
        order.sort(key=lambda at: (data.videos[at].centre, data.videos[at].procedure))
        folds = [data.tested] if data.tested else [sorted(order[at::fold_count]) for at in range(fold_count)]
        return cls(data=data, folds=folds, seed=seed)

    @property
    def levels(self) -> list[Level]:
        return [level for level in LEVELS if any(level in video.labels for video in self.data.videos)]

    def groups(self, kind: str) -> dict[str, list[int]]:
        """The videos of each centre or procedure. Empty if there is only one."""
        found: dict[str, list[int]] = {}
        for at, video in enumerate(self.data.videos):
            found.setdefault(getattr(video, kind), []).append(at)
        return dict(sorted(found.items())) if len(found) > 1 else {}

    def others(self, videos: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted(set(range(len(self.data.videos))) - set(videos)))

    def local_counts(self, centre: str) -> list[int]:
        """Doubling, for as long as every fold has so many to spare."""
        own = set(self.groups("centre")[centre])
        spare = min((len(own - set(fold)) for fold in self.folds if own & set(fold)), default=0)
        return [2**power for power in range(spare.bit_length())]

    def fits(self) -> list[Fit]:
        def can_learn(fit: Fit) -> bool:
            return any(level in self.data.videos[at].labels for at in fit.learned for level in fit.levels)

        return [fit for fit in self._fits() if fit.tested and can_learn(fit)]

    def _fits(self) -> Iterator[Fit]:
        for number, fold in enumerate(self.folds):
            rest = self.others(fold)
            yield Fit(arm=GLOBAL, learned=rest, tested=tuple(fold))
            for level in self.levels if len(self.levels) > 1 else ():
                yield Fit(arm=SEPARATE, learned=rest, tested=tuple(fold), levels=(level,))
            for kind, arm in OWN.items():
                for own in self.groups(kind).values():
                    yield Fit(arm=arm, learned=_among(rest, own), tested=_among(fold, own))
            for centre, own in self.groups("centre").items():
                # Each count has the local videos of the one before it. Each fold draws its own.
                local = np.random.default_rng([self.seed, number]).permutation(_among(rest, own)).tolist()
                for count in self.local_counts(centre):
                    learned = (*self._abroad(own), *local[:count])
                    yield Fit(arm=elsewhere(count), learned=learned, tested=_among(fold, own))
        for own in self.groups("centre").values():
            tested = _among([at for fold in self.folds for at in fold], own)
            yield Fit(arm=elsewhere(), learned=self._abroad(own), tested=tested)

    def _abroad(self, own: Sequence[int]) -> tuple[int, ...]:
        return self.others([*own, *(self.data.tested or ())])


def _among(videos: Sequence[int], group: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(set(videos) & set(group)))
