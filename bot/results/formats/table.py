"""Finding the table in a CSV file, whatever its separator and whatever stands above it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, zip_longest

from bot.results import units
from bot.results.records import FormatError, is_number

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_MAX_CELLS = 250_000
_AMOUNT = re.compile(r"[\d.]+ ?(\S+)")
_DECIMAL_COMMAS = re.compile(r"[\d.]+;[\d.]+")
"""What lies between two commas in `1,5;2,5`."""
_MARKDOWN_RULE = re.compile(r"(:?-+:?)?")
_UNKNOWN = "unknown format: it is not JSON, a known log, or a table with a header"

_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    width: int

    def cell(self, name: str) -> str:
        """The cell of an optional column, which may be in capitals."""
        spellings = (name, name.title(), name.upper())
        return next((self.cells[each] for each in spellings if each in self.cells), "")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row]

    def column(self, name: str) -> list[str]:
        return [row.cells[name] for row in self.rows]

    def require_whole_rows(self, width: int | None = None) -> None:
        for row in self.rows:
            if row.width < (width or len(self.header)):
                raise FormatError(
                    f"line {row.line} is truncated: it has {row.width} of {len(self.header)} fields"
                )


def check_size(text: str) -> None:
    if max(map(text.count, _SEPARATORS)) + text.count("\n") > _MAX_CELLS:
        raise FormatError(f"it is over the limit of {_MAX_CELLS:,} cells for a CSV file")


def parse_table(text: str) -> Table:
    starts = {each: _header_and_fit(_split(text, each, _SAMPLE_ROWS)) for each in _SEPARATORS}
    separator = max(starts, key=lambda each: starts[each][1])
    start, fit = starts[separator]
    if not fit or not _holds_results(_split(text, separator, _SAMPLE_ROWS)[start:]):
        raise FormatError(_UNKNOWN)
    (_, names), *body = _split(text, separator)[start:]
    header = _without_padding(names)
    rows = [row_of(line, cells, header) for line, cells in body if cells != names]
    return Table(header, rows)


def _split(text: str, separator: str, limit: int | None = None) -> list[_Line]:
    """The rows that are neither blank nor comments, each with its line number."""
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=limit is None)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in row]) for row in islice(reader, limit)]
    except csv.Error as error:
        if limit:
            return []
        raise FormatError(f"line {reader.line_num} is truncated or malformed: {error}") from None
    return [
        (line, row)
        for line, row in lines
        if not all(map(_MARKDOWN_RULE.fullmatch, row)) and not row[0].startswith(("# ", "```"))
    ]


def _holds_results(lines: list[_Line]) -> bool:
    """A log has commas too. Its lines must not be blamed for having too few or too many."""
    (_, names), *body = lines
    width = len(_without_padding(names))
    whole = [cells for _, cells in body if len(cells) >= width and not any(cells[width:])]
    if any(units.in_name(name) for name in names) or len(whole) == len(body):
        return True
    return 2 * sum(any(map(is_number, cells)) for cells in whole) >= len(body)


def _header_and_fit(lines: list[_Line]) -> tuple[int, int]:
    """Where the header is, and how many cells line up under it (0 if there is no header)."""
    widths = Counter(len(cells) for _, cells in lines)
    best = (0, 0)
    for index, (_, cells) in enumerate(lines):
        names = _without_padding(cells)
        fit = widths[len(cells)] * len(names)
        if fit > best[1] and _could_be_header(names):
            best = (index, fit)
        elif best[1] and any(map(is_number, cells)):
            break  # The data has begun.
    return best


def _could_be_header(names: list[str]) -> bool:
    # Only the first name may be empty: pandas writes its index so.
    if len(names) < 2 or not all(names[1:]) or is_number(names[0]):
        return False
    if any((amount := _AMOUNT.fullmatch(name)) and units.direction(amount[1]) for name in names):
        return False  # `1.5 ms` is a result.
    if any(_DECIMAL_COMMAS.fullmatch(name) for name in names):
        return False
    # A wide table may have a column for each size.
    return all(name.isdigit() or not is_number(name) for name in names)


def _without_padding(cells: list[str]) -> list[str]:
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def row_of(line: int, cells: list[str], header: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise FormatError(
            f"line {line} has {len(cells)} fields and the header {len(header)}; "
            "quote the cells that hold the separator"
        )
    return Row(line, dict(zip_longest(header, cells[: len(header)], fillvalue="")), len(cells))
