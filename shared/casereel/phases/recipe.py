"""The settings of a phase model's training. They stand apart from it, because it needs torch."""

from dataclasses import dataclass

from casereel.schema import defaults
from casereel.schema.workflow import LEVELS, Level

LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
INPUT_DROPOUT, DROPOUT = 0.2, 0.2
REORDERED = 0.5  # the share of updates whose video has its phases shuffled
STEADINESS = 0.15  # the price of changing its mind between two samples
DECODER_WEIGHT = 0.5  # of a second's prediction, against the order and the length of phases


@dataclass(frozen=True, kw_only=True)
class Recipe:
    levels: tuple[Level, ...] = LEVELS  # those that no video has labels for are left out
    is_causal: bool = False
    steps_by_procedure: bool = False
    step_s: float = 1.0
    updates: int = defaults.PHASE_UPDATES  # each on one whole video
    seed: int = 0
