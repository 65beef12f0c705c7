"""Read CSV files and .xlsx workbooks, and write CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grader.models.errors import GraderError

MAX_SHEET_BYTES = 50 * 2**20
_MAX_TITLE_ROWS = 20
# Matches a cell that a spreadsheet evaluates. A lone dash or a negative number is not a formula.
_FORMULA = re.compile(r"(?!-[\d.]*$) *[=+\-@\t\r]")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")

# The non-empty rows, each with its row number.
type _Table = list[tuple[int, list[str]]]
type _HeaderTest = Callable[[list[str], list[str]], object]


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    # By the row's number in the file. Each is as long as the header.
    rows: dict[int, list[str]]

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first column that has one of `names`, ignoring case."""
        keys = {name.casefold() for name in names}
        return next((i for i, name in enumerate(self.header) if name.casefold() in keys), None)

    def find_columns(self, *names: str) -> dict[str, int]:
        """Return the index of each of `names` that the header has."""
        return {name: index for name in names if (index := self.find_column(name)) is not None}

    def parse_number(self, row: int, column: int) -> float | None:
        if not (text := self.rows[row][column]):
            return None
        # In 1,234 the comma could be a decimal or a thousands separator.
        is_ambiguous = re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
        if is_ambiguous or not re.fullmatch(r"\d*[.,]?\d+(E[+-]\d\d)?", text):
            message = f"{self.header[column]} is {text!r}. Write a plain number, such as 27.5."
            raise self.build_error(row, message)
        return float(text.replace(",", "."))

    def build_error(self, row: int, message: str) -> GraderError:
        return GraderError(f"{self.path}, row {row}: {message}")


def read_sheet(path: Path, is_header: _HeaderTest, expected_header: str) -> Sheet:
    """Read the table in a CSV file or an .xlsx workbook, skipping any title rows.

    Args:
        path: The file. A CSV file's delimiter may be a comma, a semicolon or a tab.
        is_header: Given a row and the next row, returns whether the former is the header.
        expected_header: A description of the header, for the error message.

    Raises:
        GraderError: The file is too large or malformed, or does not contain exactly one table.
    """
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise GraderError(f"{path} is larger than the limit of {MAX_SHEET_BYTES // 2**20} MB.")
    is_workbook = path.suffix.lower() == ".xlsx"
    tables = _read_workbook(path) if is_workbook else _read_csv(path)
    sheets = filter(None, (_parse_table(path, table, is_header) for table in tables))
    if not (sheet := next(sheets, None)):
        raise GraderError(
            f"{path} has no header row with {expected_header}. It must be CSV or .xlsx."
        )
    if is_workbook and next(sheets, None):
        raise GraderError(f"{path} has several worksheets with {expected_header}. Keep only one.")
    return sheet


def _read_csv(path: Path) -> list[_Table]:
    """Return one table for each candidate delimiter."""
    # Deferred, because it is slow to import.
    from bs4 import UnicodeDammit

    # A byte-order mark takes precedence. Statistical detection is unreliable for short files.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    tables = []
    for delimiter in ",;\t":
        lines = io.StringIO(decoded.unicode_markup, newline=None)
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise GraderError(f"{path} is not valid CSV: {error}.") from None
        tables.append(_clean_rows(rows, decimal_comma=delimiter != ","))
    return tables


def _read_workbook(path: Path) -> list[_Table]:
    """Return one table for each worksheet."""
    # Imported here because it is slow to import, and most runs read no workbook.
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, data_only=True)) as workbook:
            return [
                _clean_rows(map(_format_cell, row) for row in worksheet.iter_rows())
                for worksheet in workbook.worksheets
            ]
    # openpyxl passes on the exceptions of zipfile, zlib and its XML parser.
    except Exception as error:
        raise GraderError(f"{path} is not a readable .xlsx workbook: {error}.") from None


def _format_cell(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type != "n":
        return str(cell.value)
    # A cell that displays 50% stores 0.5, which must not be read as half a point.
    return f"{cell.value * 100:.15g}%" if "%" in cell.number_format else f"{cell.value:.15g}"


def _clean_rows(rows: Iterable[Iterable[str]], *, decimal_comma: bool = False) -> _Table:
    table = []
    for row_number, row in enumerate(rows, start=1):
        cells = [_unescape_formula(cell.replace("\xa0", " ").strip()) for cell in row]
        if decimal_comma:
            cells = list(map(_replace_decimal_comma, cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            table.append((row_number, cells))
    return table


def _parse_table(path: Path, table: _Table, is_header: _HeaderTest) -> Sheet | None:
    for index, (_, header) in enumerate(table[:_MAX_TITLE_ROWS]):
        body = table[index + 1 :]
        if len(header) > 1 and is_header(header, body[0][1] if body else []):
            sheet = Sheet(path, header, {})
            for row_number, row in body:
                if len(row) > len(header):
                    message = "it has more cells than the header. Quote cells with a delimiter."
                    raise sheet.build_error(row_number, message)
                sheet.rows[row_number] = row + [""] * (len(header) - len(row))
            return sheet
    return None


def _replace_decimal_comma(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.10g}"


def format_csv(rows: Iterable[Sequence[str]], *, quote_all: bool = False) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([f"'{c}" if _FORMULA.match(c) else c for c in row] for row in rows)
    return text.getvalue()
