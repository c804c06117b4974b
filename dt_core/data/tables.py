"""Reads delimited text as people and spreadsheets save it."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from dt_core.errors import InputError, listing, note, noting
from dt_core.machine import require_memory

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WHITESPACE = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",", _WHITESPACE)  # a comma may be a decimal mark, so it yields to the others
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A"]
_MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]
_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_SUMMING_UP = re.compile(r"(grand )?(totals?|sums?|means?|averages?|median|sd|std(ev)?|sem):?", re.I)
_FEWEST_LINES, _LINES_EXAMINED, _CHARACTERS_EXAMINED = 12, 200, 2**17
_MOST_REGIONS = 5000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _Layout:
    separator: str
    decimal: str
    names: list[str]  # blank for a column with no heading
    first_data_line: int  # 0-based


def read_table(path: str | Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The table, indexed by each row's line in the file. `columns` names those of a file with no header."""
    require_memory(2 * Path(path).stat().st_size, "this table")  # the text, and the numbers made from it
    try:
        opened = _opener(path)
        with opened() as file:
            layout = _find_layout(_first_lines(file), columns)
        table = _read_rows(opened, layout)
    except UnicodeDecodeError as error:
        raise InputError('this is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error
    except pd.errors.EmptyDataError as error:
        raise InputError("the table is empty.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise InputError(f"the rows do not all have the header's columns ({str(error).strip()}).") from error
    table.index += layout.first_data_line + 1
    table = _tidy_text(table, layout.decimal).dropna(how="all")
    for place in table.select_dtypes("str"):  # an empty row makes pandas read true and false as text
        if (words := table[place].str.lower()).isin(["true", "false"]).all():
            table[place] = words == "true"
    return _named_columns(_without_totals(table, path), layout.names, path)


def numbered_columns(path: str | Path) -> list[str] | None:
    """Names for the columns of a table that starts with a row of numbers, and so has no header."""
    with suppress(UnicodeDecodeError, csv.Error), _opener(path)() as file:  # `read_table` will say so
        _, rows, width = _split_lines(_first_lines(file), single_column=False)
        if _are_numbers(rows[min(rows)]):
            return [f"column_{number + 1}" for number in range(width)]
    return None


def _are_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) or cell.lower() in ("", "inf", "nan") for cell in cells)


def square_of_numbers(path: str | Path) -> tuple[np.ndarray, list[str] | None] | None:
    """The numbers of a table that may be a matrix, and the names of its columns if it has a header."""
    with noting({}, silently=True), suppress(InputError, UnicodeDecodeError, csv.Error):  # `read_table` will say so
        with _opener(path)() as file:
            _, rows, width = _split_lines(_first_lines(file), single_column=False)
            if width > _MOST_REGIONS:
                return None
            file.seek(0)
            if (
                not -1
                <= sum(1 for line in islice(file, 3 * (width + _FEWEST_LINES)) if line.strip()) - width
                <= _FEWEST_LINES
            ):
                return None
        first = rows[min(rows)]
        if not _are_numbers(first):
            table = read_table(path).select_dtypes("number")
            return table.to_numpy(), list(table.columns)
        values = read_table(path, numbered_columns(path)).select_dtypes("number").to_numpy()
        if first[0] == "" or len(values) > width:  # the regions are numbered
            return values[1:, first[0] == "" :], [cell for cell in first if cell]
        return values, None
    return None


def _opener(path: str | Path) -> Callable[[], IO[str]]:
    """A spreadsheet becomes text, and then gets the same care."""
    if Path(path).suffix.lower() not in _SPREADSHEETS:
        return partial(_open_text, path)
    try:
        sheets = pd.ExcelFile(path, engine="calamine")
    except CalamineError as error:
        raise InputError(f"this cannot be read as a spreadsheet ({error}).") from error
    with sheets:
        every = pd.read_excel(sheets, None, header=None, dtype=object, keep_default_na=False)
    most = max(cells.size for cells in every.values())
    name, cells = next((name, cells) for name, cells in every.items() if cells.size >= most / 4)  # past any notes
    if len(every) > 1:
        note(f'{Path(path).name}: only its sheet "{name}" is read.')
    return partial(io.StringIO, cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n"))


def _read_rows(opened: Callable[[], IO[str]], layout: _Layout) -> pd.DataFrame:
    """A word that opens a quotation must not swallow the rows up to the word that closes it."""
    try:
        table = _read_cells(opened, layout, csv.QUOTE_MINIMAL)
        texts = (values.dropna() for _, values in table.select_dtypes("str").items())
        if not any(_has_whole_rows(values, layout) for values in texts):
            return table
    except pd.errors.ParserError as error:
        if "EOF inside string" not in str(error):
            raise
    if layout.separator != "\t":
        raise InputError("a quotation mark opens a cell that does not end on its line. Remove it, or save with tabs.")
    return _read_cells(opened, layout, csv.QUOTE_NONE)


def _has_whole_rows(values: pd.Series, layout: _Layout) -> bool:
    long = values[values.str.contains("\n", regex=False)]
    n_separators = long.map(lambda cell: cell.count(layout.separator)).astype(int)
    return bool((n_separators == long.str.count("\n") * (len(layout.names) - 1)).any()) and len(layout.names) > 1


def _without_totals(table: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Rows at the end that are called Total or Mean, or that hold each column's sum."""
    while len(table) > 4:
        last, above = table.iloc[-1], table.iloc[:-1]
        words = [(place, cell) for place, cell in last.items() if isinstance(cell, str)]
        is_named = (
            len(words) == 1 and _SUMMING_UP.fullmatch(words[0][1]) and not above[words[0][0]].eq(words[0][1]).any()
        )
        if not (is_named or _ends_with_sums(table)):
            break
        note(f"{Path(path).name}: left out line {table.index[-1]}, which sums up the others.")
        table = _tidy_text(above.copy(), ".")
    return table


def _ends_with_sums(table: pd.DataFrame) -> bool:
    numbers = table.select_dtypes("number").iloc[:, :16].to_numpy(float)
    numbers = numbers[:, np.isfinite(numbers[-1]) & (numbers[-1] != 0)]
    return numbers.shape[1] > 2 and np.allclose(np.nansum(numbers[:-1], axis=0), numbers[-1], rtol=1e-3, atol=0)


def _first_lines(file: IO[str]) -> list[str]:
    lines = [*islice(file, _FEWEST_LINES), *file.readlines(_CHARACTERS_EXAMINED)]
    return [line.rstrip("\n") for line in lines[:_LINES_EXAMINED]]


def _read_cells(opened: Callable[[], IO[str]], layout: _Layout, quoting: Any) -> pd.DataFrame:
    with opened() as file, warnings.catch_warnings():
        for _ in range(layout.first_data_line):
            file.readline()
        warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would drop the extra cells
        table = pd.read_csv(
            file,
            sep=layout.separator,
            decimal=layout.decimal,
            header=None,
            names=range(len(layout.names)),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=_MISSING,
            low_memory=False,
            quoting=quoting,
        )
    return table.copy()  # which joins its columns into one array; later steps would go through them one by one


def _open_text(path: str | Path) -> IO[str]:
    """Python's reader takes any line ending; pandas's own loses rows when they end in a bare CR."""
    return _OPENERS.get(Path(path).suffix.lower(), open)(path, "rt", encoding="utf-8-sig")


def _cells(line: str, separator: str) -> list[str]:
    if separator == _WHITESPACE:
        line, separator = " ".join(line.split()), " "
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _find_layout(lines: list[str], columns: Sequence[str] | None) -> _Layout:
    separator, rows, width = _split_lines(lines, single_column=columns is not None and len(columns) == 1)
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    # A title, even one padded with separators, fills few of the columns.
    enough = max(filled[line] for line, cells in rows.items() if len(cells) == width) / 2
    first = next(line for line, cells in rows.items() if len(cells) == width and filled[line] > enough)
    above = rows.get(first - 1, [])
    if columns is not None:
        if len(columns) != width:
            raise InputError(f'"columns" has {len(columns)} names, but the table has {width} columns.')
        has_header = [cell.casefold() for cell in rows[first]] == [name.casefold() for name in columns]
        names, start = list(columns), first + has_header
    elif _is_data(rows[first]) and len(above) == width - 1 > 1:
        names, start = ["", *above], first  # R gives row names no heading
    elif _is_data(rows[first]) and len(above) == width and not above[0]:
        names, start = above, first
    elif _repeats_below(first, rows) or all(_NUMBER.fullmatch(cell) for cell in rows[first] if cell):
        raise InputError(
            f"line {first + 1} ({listing(rows[first], 5)}) looks like data, not column names. Add a header "
            'line, or name the columns with "columns".'
        )
    else:
        names, start = rows[first], first + 1
    body = [cell for line, cells in rows.items() if line >= start for cell in cells]
    return _Layout(separator, _decimal_mark(body, separator), names, start)


def _split_lines(lines: list[str], *, single_column: bool) -> tuple[str, dict[int, list[str]], int]:
    """The first separator that cuts most lines into the same number of cells, those cells, and that number."""
    for separator in (*(() if single_column else _SEPARATORS), "\x1f"):
        rows = {line: cells for line, text in enumerate(lines) if any(cells := _cells(text, separator))}
        if not rows:
            raise InputError("the table is empty.")
        width, count = max(Counter(map(len, rows.values())).items(), key=lambda pair: pair[::-1])
        # In a lone column of text, spaces are part of the values.
        one_heading = separator == _WHITESPACE and len(rows[min(rows)]) == 1 and not _is_data(rows[max(rows)])
        if width > 1 and 2 * count >= len(rows) and not one_heading:
            break
    return separator, rows, width


def _is_data(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


def _repeats_below(first: int, rows: dict[int, list[str]]) -> bool:
    """Whether a line with numbers in it also has a word that comes again in the same column."""
    words = {(place, cell) for place, cell in enumerate(rows[first]) if cell and not _NUMBER.fullmatch(cell)}
    below = (enumerate(cells) for line, cells in rows.items() if line > first)
    return _is_data(rows[first]) and any(words.intersection(cells) for cells in below)


def _decimal_mark(cells: list[str], separator: str) -> str:
    with_comma = [cell for cell in cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)]
    if not with_comma or any("." in cell and _NUMBER.fullmatch(cell) for cell in cells):
        return "."
    if separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in with_comma):
        raise InputError(
            f'the comma in "{with_comma[0]}" could mark decimals or thousands. '
            "Save the numbers with a decimal point and no thousands separator."
        )
    return ","


def _tidy_text(table: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """Strip text columns, and make numbers of those that only spaces or a typeset minus kept from it."""
    for place in table.select_dtypes(exclude=["number", "bool"]).columns:
        text = table[place].astype("str").str.strip()
        text = text.mask(text.isin(_MISSING))
        try:
            if decimal == "," and text.str.contains(".", regex=False).any():
                raise ValueError("a point among decimal commas may mark thousands")
            table[place] = pd.to_numeric(text.str.replace(decimal, ".").str.replace("−", "-"))
        except ValueError:
            table[place] = text
    return table


def _named_columns(table: pd.DataFrame, names: list[str], path: str | Path) -> pd.DataFrame:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"the header names {listing(repeated)} more than once. Give each column its own name.")
    if table.empty:
        raise InputError("the table has a header but no rows.")
    # Mostly row numbers, which give away the class of sorted samples.
    unnamed = [place for place, name in enumerate(names) if not name or name == "Unnamed: 0"]
    if ignored := [place + 1 for place in unnamed if table[place].notna().any()]:
        note(f"{Path(path).name}: ignored the columns with no name (number {listing(ignored)}).")
    return table.drop(columns=unnamed).rename(columns=dict(enumerate(names)))


def require_numbers(values: pd.Series, advice: str = "", counted_by: str = "line") -> None:
    """Name the first cell that keeps a column from being numbers."""
    if not pd.api.types.is_numeric_dtype(values):
        text = values.dropna()
        wrong = text[~_looks_numeric(text)]
        wrong = wrong if len(wrong) else text[text.str.contains(",")]
        place = f'{counted_by} {wrong.index[0]} has "{wrong.iloc[0]}"' if len(wrong) else "mixes decimal marks"
        raise InputError(f'column "{values.name}" must hold plain numbers, but {place}. {advice}'.strip())


def word_columns(table: pd.DataFrame) -> list[str]:
    """Columns of text; not those of numbers with a few bad cells."""
    return [name for name in table.select_dtypes(exclude="number") if _looks_numeric(table[name].dropna()).mean() < 0.5]


def _looks_numeric(values: pd.Series) -> pd.Series:
    return values.astype("str").str.fullmatch(_NUMBER)
