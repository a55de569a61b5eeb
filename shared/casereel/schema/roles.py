"""What a class does in a timeline, going by its name alone."""

from typing import Literal

from casereel.schema import defaults
from casereel.schema.names import plain

type Role = Literal["instrument", "assisting", "transition", "context"]

DEFAULT_ROLES: dict[str, Role] = {
    **dict.fromkeys(map(plain, defaults.ASSISTING_CLASSES), "assisting"),
    **dict.fromkeys(map(plain, defaults.TRANSITION_CLASSES), "transition"),
    **dict.fromkeys(map(plain, defaults.CONTEXT_CLASSES), "context"),
}


def default_role(name: str) -> Role:
    return DEFAULT_ROLES.get(plain(name), "instrument")
