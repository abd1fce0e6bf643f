"""A table of labelled samples: CSV, TSV or JSON lines, with named columns."""

import csv
import io
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...tasks.files import read_text

log = logging.getLogger(__name__)

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".jsonl"})

Columns = Mapping[str, Sequence[str]]
"""For each column that is wanted, the names that data sets give it."""


@dataclass(frozen=True)
class Row:
    place: str
    """As `data.csv, line 3`."""
    cells: dict[str, str]


def read_rows(path: Path, columns: Columns, optional: Sequence[str] = ()) -> list[Row]:
    """Blank rows are passed over, and so are other columns and any lines above the header."""
    text = read_text(path)
    required = [names for wanted, names in columns.items() if wanted not in optional]
    records = _json_records(path, text) if path.suffix.lower() == ".jsonl" else _csv_records(path, text, required)
    rows = []
    for line, record in records:
        found = {
            wanted: next((record[name] for name in names if name in record), None) for wanted, names in columns.items()
        }
        if missing := [wanted for wanted, cell in found.items() if cell is None and wanted not in optional]:
            raise InputError(f"{path}, line {line} has no {' or '.join(columns[missing[0]])}. Add it.")
        rows.append(
            Row(f"{path}, line {line}", {wanted: str(cell) for wanted, cell in found.items() if cell is not None})
        )
    if not rows:
        raise InputError(f"{path} has no rows. Give one for each sample.")
    if gaps := [row for row in rows if "" in row.cells.values()]:
        log.warning(f"{len(gaps)} row(s) have an empty cell, as {gaps[0].place} has.")
    return rows


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _json_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, {_plain(name): cell for name, cell in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{path}, line {number} is not a JSON object. Give one on each line.") from None


def _find_header(path: Path, lines: list[str], required: Sequence[Sequence[str]]) -> tuple[int, str, list[str]]:
    """Its line, the delimiter, and the names. They are the first that give every required column."""
    for number, line in enumerate(lines[:20]):
        for delimiter in "\t,;|":
            names = [_plain(name.strip().strip('"')) for name in line.split(delimiter)]
            if all(set(choices) & set(names) for choices in required):
                return number, delimiter, names
    wanted = "; ".join(" or ".join(choices) for choices in required)
    raise InputError(f"{path} has no header that names these columns: {wanted}. Add one as its first line.")


def _csv_records(path: Path, text: str, required: Sequence[Sequence[str]]) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = text.split("\n")
    start, delimiter, names = _find_header(path, lines, required)
    body = "\n".join(lines[start + 1 :])
    try:
        rows = _split(body, delimiter, csv.QUOTE_MINIMAL)
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(f"{path} is not valid CSV: {error}. Close each quote, and double those inside.") from None
        rows = _split(body, delimiter, csv.QUOTE_NONE)  # As GLUE's files are written.
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {start + 1 + line} has {len(cells)} cells, and the header {len(names)}. Put a text that "
                f"holds {delimiter!r} in double quotes."
            )
        if any(cell.strip() for cell in cells):
            yield start + 1 + line, dict(zip(names, map(str.strip, cells), strict=False))


def _split(body: str, delimiter: str, quoting: Any) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader]
