"""The phases and steps of a kind of operation."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from casereel.schema import defaults
from casereel.schema.names import plain
from casereel.schema.profile import Label
from casereel.schema.settings import Section, parse_toml, read_toml

type Level = Literal["phase", "step"]
type Layer = Literal["instrument", "phase", "step", "outside"]  # what a person can correct
LEVELS: tuple[Level, ...] = "phase", "step"
_SHIPPED = Path(__file__).with_name("workflows")


class Workflow(Section):
    phases: list[Label] = Field(min_length=1, max_length=defaults.MAX_PHASES)
    steps: list[Label] = Field(default=[], max_length=defaults.MAX_PHASES)
    overlays: list[Label] = []  # marks that lie over the phases
    outside: list[Label] = []  # the phases and overlays in which the camera may be outside the body
    procedures: dict[Label, list[Label]] = {}  # the steps that each allows

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        for names in (self.phases + self.overlays, self.steps):
            keys = list(map(plain, names))
            if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
                raise ValueError(f"{twice[0]!r} is listed twice")
            if ours := {defaults.UNLABELLED, defaults.TRANSITION} & set(keys):
                raise ValueError(f"{min(ours)!r} has a meaning of its own in a timeline. Give it another name")
        lists = [("outside", self.outside, self.phases + self.overlays, "phases and overlays")]
        lists += [(f"procedures.{name}", own, self.steps, "steps") for name, own in self.procedures.items()]
        for key, listed, known, kind in lists:
            if unknown := [name for name in listed if plain(name) not in map(plain, known)]:
                raise ValueError(f"{key} has {unknown[0]!r}, which is none of the {kind}")
        if empty := [name for name, own in self.procedures.items() if not own]:
            raise ValueError(f"procedures.{empty[0]} allows no step")
        return self

    @property
    def kind(self) -> frozenset[str]:
        """Equal for workflows with the same phases."""
        return frozenset(map(plain, self.phases))

    def allows(self, procedure: str) -> list[bool]:
        """For each step. A procedure that is not listed allows them all."""
        listed = next((own for name, own in self.procedures.items() if plain(name) == plain(procedure)), self.steps)
        return [plain(name) in map(plain, listed) for name in self.steps]

    def is_outside(self, label: str) -> bool:
        return plain(label) in map(plain, self.outside)

    def names(self, level: Level) -> list[str]:
        return self.phases if level == "phase" else self.steps

    def spellings(self, level: Level) -> dict[str, str | None]:
        """By plain name, and by place from 0. An overlay is None."""
        names = self.names(level)
        numbers: dict[str, str | None] = {str(at): name for at, name in enumerate(names)}
        return numbers | dict.fromkeys(map(plain, self.overlays)) | {plain(name): name for name in names}


class Phasing(Section):
    """How a case gets its phases. Without a model, they come from people alone."""

    workflow: Workflow | None = None
    model: str | None = None


def read_workflow(path: Path) -> Workflow:
    return parse_toml(Workflow, *read_toml(path, _SHIPPED), "workflow")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def shipped_with(labels: Collection[str], level: Level) -> Workflow | None:
    """The only one that has all these names. Numbers do not tell."""
    names = {plain(label) for label in labels if not label.isdecimal()}
    fitting = [own for own in map(read_workflow, _SHIPPED.glob("*.toml")) if names <= own.spellings(level).keys()]
    return fitting[0] if len(names) > 2 and len(fitting) == 1 else None
