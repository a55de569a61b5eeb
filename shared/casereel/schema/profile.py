"""The profile: how a model's classes become a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, get_args

import tomli_w
from pydantic import BeforeValidator, Field, StringConstraints

from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.schema.names import plain
from casereel.schema.preprocess import Preprocess
from casereel.schema.roles import DEFAULT_ROLES, Role, default_role
from casereel.schema.settings import Section, parse_toml, read_toml

Threshold = Annotated[float, Field(ge=defaults.KEPT_CONFIDENCE, le=1)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ImageSize = Annotated[int, Field(ge=64, le=defaults.MAX_IMGSZ)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=defaults.MAX_NAME_LENGTH)]

SHIPPED = Path(__file__).with_name("profiles")


class TimelineSection(Section):
    max_gap_s: Seconds | None = None
    min_bout_s: Seconds | None = None
    threshold: Threshold = defaults.THRESHOLD
    model: Label | None = None  # a learned one, in the rules' place

    def durations_s(self, frame_interval_s: float) -> tuple[float, float]:
        """`max_gap_s` and `min_bout_s`. The defaults grow for input that is itself sparse."""
        gap_s = max(defaults.MAX_GAP_S, defaults.SPARSE_MAX_GAP_INTERVALS * frame_interval_s)
        bout_s = max(defaults.MIN_BOUT_S, defaults.SPARSE_MIN_BOUT_INTERVALS * frame_interval_s)
        return (
            gap_s if self.max_gap_s is None else self.max_gap_s,
            bout_s if self.min_bout_s is None else self.min_bout_s,
        )


class DetectSection(Section):
    imgsz: ImageSize | None = None


class TransitionSection(Section):
    """The second stage."""

    model: Label | None = None
    threshold: Annotated[float, Field(gt=0, le=1)] = defaults.IDLE_THRESHOLD
    overrules_below: Annotated[float, Field(ge=0, le=defaults.SURE)] = defaults.SURE


class ClassSection(Section):
    role: Annotated[Role, BeforeValidator(lambda role: plain(str(role)))] | None = None
    threshold: Threshold | None = None
    label: Label | None = None


@dataclass(frozen=True, kw_only=True)
class ClassRule:
    """What a profile and the defaults say of one class."""

    name: str
    label: str
    role: Role
    threshold: float


class Settings(Section):
    timeline: TimelineSection = TimelineSection()
    detect: DetectSection = DetectSection()
    preprocess: Preprocess = Preprocess()
    transition: TransitionSection = TransitionSection()
    classes: dict[str, ClassSection] = {}


class Profile(Settings):
    name: str = "default"
    file: str = "the default profile"

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude={"name", "file"}, exclude_defaults=True))

    def changed(self, section: str, **values: object) -> Profile:
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def unknown_classes(self, names: Sequence[str]) -> list[str]:
        known = set(map(plain, names))
        return [name for name in self.classes if plain(name) not in known]

    def require_classes(self, names: Sequence[str], model: str) -> None:
        if unknown := self.unknown_classes(names):
            raise UsageError(f"{self.file}: {model} has no class {unknown[0]!r}. Its classes are {', '.join(names)}.")

    def rules(self, names: Sequence[str]) -> list[ClassRule]:
        """A rule for each class. Classes with one label are one instrument, so they share a role."""
        loose = {plain(name): section for name, section in self.classes.items() if name not in names}
        sections = {name: self.classes.get(name) or loose.get(plain(name), ClassSection()) for name in names}
        members: dict[str, list[str]] = {}
        for name, section in sections.items():
            members.setdefault(section.label or name, []).append(name)
        roles = {label: self._role(label, {name: sections[name] for name in group}) for label, group in members.items()}
        return [
            ClassRule(
                name=name,
                label=section.label or name,
                role=roles[section.label or name],
                threshold=section.threshold or self.timeline.threshold,
            )
            for name, section in sections.items()
        ]

    def describe_roles(self, names: Sequence[str]) -> str:
        by_role: dict[Role, list[str]] = {role: [] for role in get_args(Role.__value__)}
        for rule in self.rules(names):
            by_role[rule.role].append(rule.name if rule.label == rule.name else f"{rule.name} (as {rule.label})")
        listed = "; ".join(f"{role}: {', '.join(own)}" for role, own in by_role.items() if own)
        return f"Roles in {self.file}. {listed}."

    def _role(self, label: str, members: dict[str, ClassSection]) -> Role:
        roles = {section.role for section in members.values() if section.role}
        if not roles and plain(label) in DEFAULT_ROLES:
            roles = {DEFAULT_ROLES[plain(label)]}
        roles = roles or {default_role(name) for name in members}
        if len(roles) > 1:
            raise UsageError(f"{self.file}: {', '.join(members)} share the label {label!r} and must share a role.")
        role = roles.pop()
        if label in (defaults.UNLABELLED, defaults.TRANSITION) and role in ("instrument", "assisting"):
            raise UsageError(f"{self.file}: {label!r} is not an instrument's name. Give that class another label.")
        return role


def read_profile(path: Path) -> Profile:
    """A bare name that is no file can be that of a profile that we ship."""
    return parse_profile(*read_toml(path, SHIPPED))


def parse_profile(content: bytes, path: PurePath) -> Profile:
    return Profile(name=path.stem, file=str(path), **dict(parse_toml(Settings, content, path, "profile")))
