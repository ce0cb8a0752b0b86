"""Finding the tables in a Markdown document, or in a log that prints some."""

import csv
import re
from collections import defaultdict

from bot.results.formats.table import Table, row_of
from bot.results.records import FormatError, is_number

_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+")
_HEADING = re.compile(r"#{2,6} +(\S.*)")
_STRESSED_NUMBER = re.compile(r"(\*\*|`)([\d.]+(?: ?± ?[\d.]+)?)\1")
_ESCAPED_BAR = "\ue000"
_SECTION = "section"


def parse_tables(text: str) -> list[Table]:
    """One table for each header. If they stand under several headings, those are a column."""
    lines = [line.strip() for line in text.splitlines()]
    rules = {index for index, line in enumerate(lines) if _RULE.fullmatch(line)}
    found: dict[tuple[str, ...], list[tuple[int, str, list[str]]]] = defaultdict(list)
    heading, header, names = "", "", tuple[str, ...]()
    for index, line in enumerate(lines):
        if title := _HEADING.fullmatch(line):
            heading = title[1]
        elif "|" not in line or index in rules or line.startswith("# "):
            continue
        elif index + 1 in rules and _is_header(cells := _cells(line), names):
            header, names = line, tuple(cells)
        elif header and (line.startswith("|") or not header.startswith("|")):
            if header.endswith("|") and not line.endswith("|") and index + 1 == len(lines):
                raise FormatError(f"line {index + 1} is truncated: it does not end with '|'")
            if tuple(cells := _cells(line)) != names and any(cells):
                found[names].append((index + 1, heading, cells))
    has_sections = len({heading for rows in found.values() for _, heading, _ in rows}) > 1
    return [_table(list(names), rows, has_sections) for names, rows in found.items()]


def _is_header(cells: list[str], earlier: tuple[str, ...]) -> bool:
    """Some tables have a rule under their last row too, or under each."""
    return not earlier or not any(is_number(cell.split(" ")[0]) for cell in cells)


def _cells(line: str) -> list[str]:
    inner = line.replace("\\|", _ESCAPED_BAR).removeprefix("|").removesuffix("|")
    try:
        [cells] = csv.reader([inner], delimiter="|", skipinitialspace=True)
    except csv.Error as error:
        raise FormatError(f"a table is malformed: {error}") from None
    plain = (cell.replace(_ESCAPED_BAR, "|").strip() for cell in cells)
    return [found[2] if (found := _STRESSED_NUMBER.fullmatch(cell)) else cell for cell in plain]


def _table(names: list[str], rows: list[tuple[int, str, list[str]]], has_sections: bool) -> Table:
    # A nameless first column is pandas' index, which is bookkeeping only if it counts the rows.
    if names[:1] == [""] and not all(cells[0].isdigit() for _, _, cells in rows):
        names[0] = "name"
    if has_sections:
        names = [_SECTION, *names]
        rows = [(line, heading, [heading, *cells]) for line, heading, cells in rows]
    return Table(names, [row_of(line, cells, names) for line, _, cells in rows])
