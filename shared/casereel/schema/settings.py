"""Settings files in TOML, and messages that name the key at fault."""

import tomllib
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from casereel.schema import defaults
from casereel.schema.errors import UsageError, naming


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


def read_toml(path: Path, shipped: Path) -> tuple[bytes, PurePath]:
    """A file's content and name. A bare name that is no file is looked for in the folder `shipped`."""
    ours = {own.stem: own for own in sorted(shipped.glob("*.toml"))}
    if not path.is_file() and str(path) == path.stem:
        if path.stem.lower() not in ours:
            raise UsageError(f"{path}: No such file. Those that come with casereel are {', '.join(ours)}.")
        return ours[path.stem.lower()].read_bytes(), PurePath(path.stem.lower())
    with naming(path, UsageError), path.open("rb") as file:
        return file.read(defaults.MAX_PROFILE_BYTES + 1), path


def parse_toml[T: Section](kind: type[T], content: bytes, path: PurePath, noun: str) -> T:
    if len(content) > defaults.MAX_PROFILE_BYTES:
        raise UsageError(f"{path}: over {defaults.MAX_PROFILE_BYTES >> 20} MiB, so it is not a {noun}.")
    try:
        return kind.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text. Save the {noun} as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}.") from None
    except ValidationError as error:
        raise UsageError(f"{path}: {_first_fault(kind, error)}.") from None


def _first_fault(kind: type[Section], error: ValidationError) -> str:
    fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        *table, name = fault["loc"]
        homes = [own for own in kind.model_fields if name in getattr(_section(kind, [own]), "model_fields", ())]
        hint = f" ({name} goes under [{homes[0]}])" if homes else ""
        return f"unknown key {key!r}. The keys there are {', '.join(_section(kind, table).model_fields)}{hint}"
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key} must be a table, such as [{key}]"
    if fault["type"] == "missing":
        return f"it lacks {key}"
    if fault["type"] == "value_error":
        return f"{key}{': ' * bool(key)}{fault['ctx']['error']}"
    return f"{key} is {fault['input']!r}, but {fault['msg'].replace('Input', 'it', 1)}"


def _section(kind: Any, place: Sequence[Any]) -> Any:
    """The type of the table at a place: through fields, and the values of dictionaries and lists."""
    for step in place:
        kind = kind.model_fields[step].annotation if hasattr(kind, "model_fields") else get_args(kind)[-1]
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
    return kind
