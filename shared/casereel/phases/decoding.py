"""Decoding any model's predictions with what is known of phases' order, length and place: a semi-Markov model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from casereel.schema.boxes import Floats, Ints

_BLOCK_S, _MOST_BLOCKS = 5, 1500
_WEIGHTS = (0.035, 0.05, 0.07, 0.1, 0.2)
_ORDER_WEIGHT, _PLACE_WEIGHT = 4, 0.6  # the latter against a prediction's. Both suited 15 gallbladder operations.
_PLACES, _PLACE_BLUR = 100, 4
_SEGMENT_PRICE = 0.1  # in accuracy, of twice the true number of segments
_MOST_FOLDS = 15
_UNSEEN_CHANGE, _USUAL_SPREAD, _TAILS = 0.05, 0.7, 4


@dataclass(frozen=True, kw_only=True)
class Example:
    """Labels of one video's even samples. -1 is none."""

    true: Ints
    found: Ints
    step_s: float

    @cached_property
    def runs(self) -> tuple[Ints, Floats]:
        """Each true segment's label and seconds."""
        true = self.true[self.true >= 0]
        first = np.flatnonzero(np.diff(true, prepend=-1))
        return true[first], np.diff(first, append=len(true)) * self.step_s


@dataclass(frozen=True, kw_only=True)
class Decoder:
    says: Floats  # true × predicted, as log probabilities
    follows: Floats  # before × after. The last row is the start, and the last column the end.
    place: Floats  # labels × hundredths of a video, as log probabilities
    length: Floats  # the mean and the spread of each label's log seconds
    weight: float = 0.1  # of a second's prediction. A model's errors last, so each second is far from a new witness.

    @classmethod
    def counted(cls, examples: Sequence[Example], count: int) -> Self:
        from scipy.ndimage import gaussian_filter1d

        says, follows = 1 + 30 * np.eye(count), np.full((count + 1, count + 1), _UNSEEN_CHANGE)
        place = np.full((count, _PLACES), 1e-9)
        for one in examples:
            shown = np.flatnonzero(one.true >= 0)
            np.add.at(place, (one.true[shown], shown * _PLACES // len(one.true)), 1 / len(one.true))
            is_known = (one.true >= 0) & (one.found >= 0)
            np.add.at(says, (one.true[is_known], one.found[is_known]), one.step_s)
            np.add.at(follows, (np.append(count, one.runs[0]), np.append(one.runs[0], count)), 1)
        np.fill_diagonal(follows, 1e-9)
        labels, seconds = (np.concatenate(own) for own in zip(*(one.runs for one in examples), strict=True))
        logs, seen = np.log(seconds), np.bincount(labels, minlength=count)
        mean = (np.bincount(labels, logs, count) + 0.1 * logs.mean()) / (seen + 0.1)
        spread = np.sqrt((np.bincount(labels, (logs - mean[labels]) ** 2, count) + 3 * _USUAL_SPREAD**2) / (seen + 2))
        place = gaussian_filter1d(place, _PLACE_BLUR, axis=1, mode="nearest")
        place = place / place.sum(axis=0) + 0.01
        says, follows, place = (np.log(own / own.sum(axis=1, keepdims=True)) for own in (says, follows, place))
        return cls(says=says, follows=follows, place=place, length=np.array([mean, spread]))

    def decode(self, found: Ints, step_s: float) -> Ints:
        return self.decode_scores(np.pad(self.says, ((0, 0), (0, 1)))[:, found], step_s)

    def decode_scores(self, says: Floats, step_s: float) -> Ints:
        """The sequence of phases is found on blocks of seconds. Then `says`, labels × samples, places its edges."""
        count = says.shape[1]
        place = self.place[:, np.arange(count) * _PLACES // count]
        block = max(round(_BLOCK_S / step_s), -(-count // _MOST_BLOCKS), 1)
        scores = np.add.reduceat(says + _PLACE_WEIGHT * place, np.arange(0, count, block), axis=1)
        return _aligned(self._sequence(_so_far(scores) * self.weight * step_s, block * step_s), _so_far(says))

    def _sequence(self, so_far: Floats, block_s: float) -> list[int]:
        """Viterbi over each segment's start. Lengths have heavy tails, so an odd case can overrule the usual."""
        count, blocks = so_far.shape[0], so_far.shape[1] - 1
        (mean, spread), seconds = self.length[..., None], np.arange(blocks, 0, -1) * block_s
        lasts = -(_TAILS + 1) / 2 * np.log1p(((np.log(seconds) - mean) / spread) ** 2 / _TAILS)
        lasts += np.log(0.375 * block_s / (seconds * spread))  # Student's density, at 4 degrees of freedom
        opened, (began, before) = np.empty((count, blocks + 1)), np.zeros((2, blocks + 1, count), np.int64)
        follows, every = _ORDER_WEIGHT * self.follows, np.arange(count)
        opened[:, 0] = follows[-1, :-1]
        for end in range(1, blocks + 1):
            options = opened[:, :end] + lasts[:, blocks - end :]
            began[end] = options.argmax(axis=1)
            closed = options[every, began[end]] + so_far[:, end]
            onward = closed[:, None] + follows[:-1, :-1]
            before[end], opened[:, end] = onward.argmax(axis=0), onward.max(axis=0) - so_far[:, end]
        labels = [int((closed + follows[:-1, -1]).argmax())]
        start = began[blocks, labels[0]]
        while start:
            labels.append(int(before[start, labels[-1]]))
            start = began[start, labels[-1]]
        return labels[::-1]


def _so_far(scores: Floats) -> Floats:
    return np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))


def _aligned(sequence: list[int], so_far: Floats) -> Ints:
    """A label for each sample, in this order. One that nothing speaks for gets no sample."""
    best, openings, cuts = so_far[sequence[0]], [], [so_far.shape[1] - 1]
    for label in sequence[1:]:
        openings.append(best - so_far[label])
        best = np.maximum.accumulate(openings[-1]) + so_far[label]
    for own in reversed(openings):
        cuts.append(int(own[: cuts[-1] + 1].argmax()))
    return np.repeat(sequence, np.diff([0, *cuts[::-1]]))


def fit(examples: Sequence[Example], count: int) -> tuple[Decoder, float | None]:
    """With the weight that is best on videos held out in turn, and the accuracy there. One video cannot tell."""
    decoder, folds = Decoder.counted(examples, count), min(len(examples), _MOST_FOLDS)
    if folds < 2:
        return decoder, None
    scores = []
    for fold in range(folds):
        others = Decoder.counted([one for at, one in enumerate(examples) if at % folds != fold], count)
        for one in examples[fold::folds]:
            for weight in _WEIGHTS:
                labels = replace(others, weight=weight).decode(one.found, one.step_s)
                true_count = len(one.runs[0])
                excess = 1 + np.count_nonzero(np.diff(labels)) - true_count
                scores.append([(labels == one.true)[one.true >= 0].mean(), abs(excess) / true_count])
    accuracy, off = np.reshape(scores, (-1, len(_WEIGHTS), 2)).mean(axis=0).T
    best = int((accuracy - _SEGMENT_PRICE * off).argmax())
    return replace(decoder, weight=_WEIGHTS[best]), float(accuracy[best])
