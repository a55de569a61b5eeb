"""Reading another detector's output: a CSV with a row for each box, and a row with only a time for an empty frame."""

import csv
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from casereel.cases.grids import SEPARATORS, TITLE_LINES
from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.errors import CasereelError, naming
from casereel.schema.names import plain

COLUMNS = ("time_s", "class_name", "confidence", "x1", "y1", "x2", "y2")
_GARBLED_SHARE = 0.8
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"


@dataclass(frozen=True, kw_only=True)
class ImportedDetections:
    first_s: float  # the file's own time for its first frame
    start_s: Floats  # for each frame, from 0
    end_s: Floats
    classes: list[str]
    frame: Ints  # for each box
    class_index: Ints
    confidence: Floats
    xyxy: Floats
    garbled_s: Floats  # the file's time for each box whose confidence was over 1, and is now 1


def read_detections(path: Path) -> ImportedDetections:
    cells = _Cells(path)
    names = cells.text["class_name"]
    values = {name: cells.numbers(name) for name in COLUMNS if name != "class_name"}
    time_s, confidence, *corners = values.values()
    has_box = ~np.isnan([confidence, *corners]).all(axis=0) | ~_is_nothing(names)
    cells.refuse(np.isnan(time_s) & has_box, "time_s", "a box needs a time")
    cells.refuse(pc.equal(names, "").to_numpy() & has_box, "class_name", "a box needs a class")
    for name, column in values.items():
        cells.refuse(np.isnan(column) & has_box, name, "a box needs a confidence and four corners")
    # Some detectors garble the numbers of a few rows and still name the class. A column of them is another scale.
    garbled = confidence > 1
    is_other_scale = garbled.sum() > _GARBLED_SHARE * has_box.sum()
    cells.refuse((confidence < 0) | (garbled & is_other_scale), "confidence", "it must be from 0 to 1")

    times_s = np.unique(time_s[~np.isnan(time_s)])
    if len(times_s) < 2:
        raise CasereelError(f"{path}: a timeline needs at least two frames, and it has {len(times_s)}.")
    frame = times_s.searchsorted(time_s[has_box])
    order = np.argsort(frame, kind="stable")
    encoded = names.filter(pa.array(has_box)).combine_chunks().dictionary_encode()
    spellings: list[str] = encoded.dictionary.to_pylist()
    first_spelling = {plain(name): name for name in reversed(spellings)}  # `Hook` and `hook` are one class
    classes = sorted(first_spelling.values())
    if len(classes) > defaults.MAX_CLASSES:
        raise CasereelError(f"{path}: it has {len(classes)} classes, past the limit of {defaults.MAX_CLASSES}.")
    class_index = np.array([classes.index(first_spelling[plain(name)]) for name in spellings], np.int64)
    start_s = (times_s - times_s[0]).round(6)
    return ImportedDetections(
        first_s=float(times_s[0]),
        start_s=start_s,
        end_s=_ends_s(start_s),
        classes=classes,
        frame=frame[order],
        class_index=class_index[encoded.indices.to_numpy()][order],
        confidence=np.minimum(confidence, 1)[has_box][order],
        xyxy=np.column_stack(corners)[has_box][order],
        garbled_s=time_s[garbled],
    )


def _ends_s(start_s: Floats) -> Floats:
    """A frame lasts until the next, unless that is far longer than the steps around it: then rows are missing."""
    steps_s = np.diff(start_s)
    end_s = np.append(start_s[1:], (start_s[-1] + np.median(steps_s[-5:])).round(6))
    long = np.flatnonzero(steps_s > 1)
    around_s = np.lib.stride_tricks.sliding_window_view(np.pad(steps_s, 5, constant_values=np.median(steps_s)), 11)[
        long
    ]
    usual_s = np.maximum(np.median(around_s[:, :5], axis=1), np.median(around_s[:, 6:], axis=1))
    holes = steps_s[long] > 2.5 * usual_s
    end_s[long[holes]] = (start_s[long] + usual_s)[holes].round(6)
    return end_s


def _is_nothing(column: pa.ChunkedArray) -> Flags:
    flags: Flags = pc.is_in(pc.utf8_lower(column), pa.array(_NOTHING)).to_numpy()
    return flags


class _Cells:
    """The file's columns as trimmed text, and errors that name a cell."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with naming(path):
                self.text = self._read()
        except UnicodeDecodeError:
            raise CasereelError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.") from None
        except (pa.ArrowInvalid, csv.Error) as error:
            reason = "not UTF-8 text. Save it as CSV in UTF-8" if "UTF8" in str(error) else str(error).splitlines()[0]
            raise CasereelError(f"{path}: {reason}.") from None

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """By the first column that has a mark. A confidence has no thousands, and a corner seldom."""
        for name in ("confidence", "y1", "x1", "y2", "x2", "time_s"):
            commas, points = (pc.sum(pc.match_substring(self.text[name], mark)).as_py() or 0 for mark in ",.")
            if commas or points:
                return commas > points
        return False

    def numbers(self, name: str) -> Floats:
        """NaN where the cell is empty."""
        nothing = _is_nothing(self.text[name])
        column = pc.if_else(pa.array(nothing), "0", self.text[name])
        # A file has one decimal mark, and the other can only group thousands.
        grouping = "[. \u00a0\u202f]" if self._has_decimal_commas else "[, \u00a0\u202f]"
        if pc.any(has_groups := pc.match_substring_regex(column, grouping)).as_py():
            is_sound = pc.match_substring_regex(column, rf"^-?[1-9]\d{{0,2}}({grouping}\d{{3}})+([.,]\d+)?$")
            mark = "comma" if self._has_decimal_commas else "point"
            self.refuse(pc.and_not(has_groups, is_sound).to_numpy(), name, f"it must be a number with a decimal {mark}")
            column = pc.replace_substring_regex(column, grouping, "")
        column = pc.replace_substring(column, ",", ".")
        self.refuse(~pc.match_substring_regex(column, _NUMBER).to_numpy(), name, "it must be a number")
        return np.where(nothing, np.nan, pc.cast(column, pa.float64()).to_numpy())

    def refuse(self, wrong: Flags, name: str, why: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cells = ", ".join(self.text[column][row].as_py()[:20] for column in COLUMNS)
            value = self.text[name][row].as_py()[:40]
            raise CasereelError(f"{self._path}: {name} is {value!r} in data row {row + 1} ({cells}), but {why}.")

    def _read(self) -> dict[str, pa.ChunkedArray]:
        skip, separator, header = self._find_header()
        short: list[list[str]] = []

        def irregular(row: pyarrow.csv.InvalidRow) -> str:
            """Some programs leave out a row's empty cells at its end, or add more."""
            cells = next(csv.reader([row.text], delimiter=separator), [])
            short.append([*cells, *[""] * len(header)][: len(header)])
            return "error" if "".join(cells[len(header) :]).strip() else "skip"

        places = [header.index(plain(name)) for name in COLUMNS]
        # Arrow's threads are given nothing of Python's, which could keep the process from ending.
        table = pyarrow.csv.read_csv(
            pa.OSFile(os.fsencode(self._path)),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=skip, column_names=list(map(str, range(len(header))))),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=irregular),
            pyarrow.csv.ConvertOptions(
                column_types={str(place): pa.string() for place in places}, include_columns=list(map(str, places))
            ),
        )
        columns = (
            pa.chunked_array([*column.chunks, pa.array([row[place] for row in short], pa.string())])
            for column, place in zip(table.columns, places, strict=True)
        )
        text = {
            name: pc.utf8_trim_whitespace(pc.utf8_trim(column, "\0"))
            for name, column in zip(COLUMNS, columns, strict=True)
        }
        is_data = pc.not_equal(text["time_s"], self._time_heading)  # files that were joined repeat their header
        return {name: column.filter(is_data) for name, column in text.items()}

    def _find_header(self) -> tuple[int, str, list[str]]:
        """How many lines to skip, the separator, and the header's plain names."""
        wanted = {plain(name): name for name in COLUMNS}
        nearest: set[str] = set()
        with self._path.open(encoding="utf-8-sig") as file:
            lines = iter(lambda: file.readline(1 << 16), "")
            for number, line in enumerate(islice(lines, TITLE_LINES), 1):
                for separator in SEPARATORS:
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                    header = list(map(plain, cells))
                    nearest = max(nearest, wanted.keys() & header, key=len)
                    if len(nearest) == len(wanted):
                        if twice := [name for key, name in wanted.items() if header.count(key) > 1]:
                            raise CasereelError(f"{self._path}: it has two columns named {twice[0]}.")
                        self._time_heading = cells[header.index(plain("time_s"))].strip()
                        return number, separator, header
        absent = ", ".join(name for key, name in wanted.items() if key not in nearest)
        hint = f" It should be {','.join(COLUMNS)}." * bool(nearest)
        raise CasereelError(f"{self._path}: no header with {absent}.{hint}")
