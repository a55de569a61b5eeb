"""A sheet's column as numbers, dates, yes or no, or text. The whole column decides, and nothing is guessed."""

import datetime as dt
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Literal

from casereel.cases.grids import Exact
from casereel.schema.errors import CasereelError

type Kind = Literal["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "BOOL", "VARCHAR"]
type DateOrder = Literal["day-first", "month-first"]
type DecimalMark = Literal["point", "comma"]
type Reading = Callable[[str], str | None]

_NOTHING = {"na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "-", "–", "—", "--", "?", "unknown", "tbd", "tbc"}
_TRUTHS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_ID_WORDS = {"id", "code", "mrn", "icd", "cpt", "zip", "phone"}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_DAY = r"\d{4}-\d\d-\d\d"
_KINDS: dict[Kind, str] = {
    "BIGINT": _WHOLE,
    "DOUBLE": rf"{_WHOLE}(\.\d+)?(e[-+]?\d\d?)?",
    "DATE": _DAY,
    "TIMESTAMP": rf"{_DAY}( \d\d:\d\d:\d\d)?",
    "BOOL": "true|false",
}
_TIME = re.compile(r"(.+?)(?:(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([AP]M)?(?:Z|[-+]\d\d:?\d\d)?)?")


def kind_of(column: str, values: Collection[str]) -> Kind:
    """Of values as they are stored."""
    if _is_id(column) or not values:
        return "VARCHAR"
    fitting = (kind for kind, pattern in _KINDS.items() if all(re.fullmatch(pattern, one, re.ASCII) for one in values))
    kind: Kind = next(fitting, "VARCHAR")
    return "VARCHAR" if kind in ("DATE", "TIMESTAMP") and not all(_date(one, "day-first") for one in values) else kind


def spelt_alike(
    column: str, values: Iterable[str], *, dates: DateOrder | None, decimal: DecimalMark | None, usual_mark: bool
) -> tuple[dict[str, str | None], str | None]:
    """How to store each value, unless it stays as typed; and a note if a few values keep a column as text.

    With `usual_mark`, the file is one in which `1.234` has a decimal point.
    """
    distinct = {value: value for value in values if value}
    meant = [value for value in distinct.values() if value.casefold() not in _NOTHING]
    if _is_id(column) or not meant:
        return {}, None
    has_comma = any("," in value for value in meant)
    marks: list[DecimalMark] = ["point", "comma"]
    orders: list[DateOrder] = ["day-first", "month-first"]
    families: list[tuple[str, Mapping[str, Reading], str | None]] = [
        ("yes or no", {"": lambda text: _TRUTHS.get(text.casefold())}, None),
        (
            "a number",
            {mark: _bound(_number, mark) for mark in marks},
            decimal or ("point" if usual_mark and not has_comma else None),
        ),
        ("a date", {order: _bound(_date, order) for order in orders}, dates),
    ]
    note = None
    for what, readings, preferred in families:
        tries = {way: {value: read(value) for value in meant} for way, read in readings.items()}
        if fitting := {way: found for way, found in tries.items() if all(found.values())}:
            first, *others = [fitting[preferred]] if preferred in fitting else fitting.values()
            if doubtful := next((value for other in others for value in meant if first[value] != other[value]), None):
                option = "--decimal point|comma" if what == "a number" else "--dates day-first|month-first"
                raise CasereelError(
                    f"{column}: {doubtful!r} could be {first[doubtful]} or {others[0][doubtful]}. Say which: {option}."
                )
            return dict.fromkeys(distinct) | first, None
        misfits = min(([value for value, read in found.items() if not read] for found in tries.values()), key=len)
        if 2 * len(misfits) < len(meant) and not any(re.fullmatch(r"0\d+", value) for value in misfits):
            note = f"{column} stays text, because {misfits[0][:40]!r} is not {what} like the others."
    return {}, note


def _bound[T](read: Callable[[str, T], str | None], way: T) -> Reading:
    return lambda text: read(text, way) if len(text) < 50 else None


def _is_id(column: str) -> bool:
    return bool(_ID_WORDS & set(column.split("_")))


def _number(text: str, mark: DecimalMark) -> str | None:
    """A leading zero makes it an id."""
    point, grouping = (".", ",") if mark == "point" or isinstance(text, Exact) else (",", ".")
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping} '’\u00a0\u202f]\d{{3}}){{1,4}}"  # noqa: RUF001
    pattern = rf"([-+−]?)({grouped}|0|[1-9]\d{{0,14}}|(?=[{point}]))(?:[{point}](\d+))?([eE][-+]?\d\d?)?"
    if not (match := re.fullmatch(pattern, text, re.ASCII)):
        return None
    sign, whole, fraction, exponent = match.groups("")
    return (
        "-" * (sign in ("-", "−"))
        + (re.sub(r"\D", "", whole) or "0")
        + "." * bool(fraction)
        + fraction
        + exponent.lower()
    )


def _date(text: str, order: DateOrder) -> str | None:
    if not (match := _TIME.fullmatch(" ".join(text.upper().split()))):
        return None
    day_text = re.sub(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,? |(?<=\d)(ST|ND|RD|TH)\b", "", match[1])
    parts = re.split(r"[-/., ]+", day_text.strip(".").lower())
    named = [part for part in parts if len(part) > 2 and any(month.startswith(part) for month in _MONTHS)]
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    if len(parts) != 3 or len(numbers) + len(named[:1]) != 3:
        return None
    if named:
        month = next(str(number) for number, name in enumerate(_MONTHS, 1) if name.startswith(named[0]))
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    elif len(numbers[0]) == 4:
        year, month, day = numbers
    else:  # with dots, the day comes first wherever they are used
        day, month, year = numbers if order == "day-first" or "." in day_text else (numbers[1], numbers[0], numbers[2])
    hour, minute, second = (int(part or 0) for part in match.groups()[1:4])
    hour = hour % 12 + 12 * (match[5] == "PM") if match[5] else hour
    with suppress(ValueError):
        if len(year) in (2, 4) and len(month) < 3 and len(day) < 3:
            # Two digits are the latest such year that is not far ahead: a booking, an operation or a birth.
            full = int(year) if len(year) == 4 else (latest := dt.date.today().year + 2) - (latest - int(year)) % 100
            return (
                dt.datetime(full, int(month), int(day), hour, minute, second).isoformat(" ").removesuffix(" 00:00:00")
            )
    return None
