"""One description of a table, shown on a page or written as CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smoteopt_ray.report.page import MISSING, format_score, is_number, make_printable

_MAX_ROWS_PER_PAGE = 40
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # else read as options of \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Cell:
    """A table cell: its displayed `text`, its `value` and `sd`, and its style."""

    text: str
    value: float | None = None  # unrounded, for CSV
    detail: str = ""  # shown smaller, after the text
    sd: float | None = None  # the standard deviation
    bold: bool = False
    shade: float = 0.0  # from 0 to 1
    is_text: bool = False


@dataclass(frozen=True)
class Table:
    """A `header`, `rows` and a `caption`. The first cell of each row is its label."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    @property
    def text_columns(self) -> list[bool]:
        """Whether each column contains text, and so is left-aligned."""
        return [any(row[column].is_text for row in self.rows) for column in range(len(self.header))]


def make_table(header: Sequence[str], rows: Sequence[Sequence[Any]], caption: str = "") -> Table:
    """Return a table with `header` and `caption`. `rows` hold cells, strings and integer counts."""
    return Table(header, [list(map(_to_cell, row)) for row in rows], caption)


def _to_cell(value: Cell | str | int) -> Cell:
    if isinstance(value, str):
        return Cell(value, is_text=True)
    return value if isinstance(value, Cell) else Cell(f"{value:,}", value)


def make_number_cell(value: float | None, format_spec: str) -> Cell:
    """Return a cell that shows `value` in `format_spec`, or "n/a" for None."""
    return Cell(MISSING if value is None else format(value, format_spec), value)


def make_score_cell(value: float | None, sd: float | None = None, *, bold: bool = False) -> Cell:
    """Return a cell with the score `value` and its standard deviation `sd`, optionally `bold`."""
    sd = sd if is_number(sd) else None
    detail = "" if sd is None else f"± {sd:.3f}"
    return Cell(format_score(value), value if is_number(value) else None, detail, sd, bold)


def to_csv(table: Table) -> str:
    """Return `table` with unrounded numbers, and separate columns for standard deviations."""
    columns: list[list[str | float | None]] = []
    for index, name in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        columns.append([name, *(cell.text if cell.is_text else cell.value for cell in cells)])
        if any(cell.sd is not None for cell in cells):
            columns.append([f"{name} SD", *(cell.sd for cell in cells)])
    output = io.StringIO()
    csv.writer(output).writerows(map(_escape_formula, row) for row in zip(*columns, strict=True))
    return output.getvalue()


def _escape_formula(value: str | float | None) -> str | float | None:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _escape_latex(content: str) -> str:
    return re.sub("-(?=-)", "-{}", make_printable(content).translate(_LATEX_ESCAPES))


def _format_latex_cell(cell: Cell) -> str:
    content = _escape_latex(cell.text)
    if not cell.is_text:
        content = content.replace("-", "$-$")
    if cell.bold:
        content = rf"\textbf{{{content}}}"
    return rf"{content} {{\scriptsize {_escape_latex(cell.detail)}}}" if cell.detail else content


def to_latex(table: Table) -> str:
    """Return `table` as a booktabs tabular, or as a longtable if it exceeds one page."""
    is_long = len(table.rows) > _MAX_ROWS_PER_PAGE
    environment = "longtable" if is_long else "tabular"
    alignment = "".join("l" if is_text else "r" for is_text in table.text_columns)
    lines = [
        f"% {make_printable(table.caption)}",
        rf"% Needs \usepackage{{{'booktabs,longtable' if is_long else 'booktabs'}}}",
        rf"\begin{{{environment}}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(_escape_latex, table.header)) + r" \\",
        r"\midrule\endhead" if is_long else r"\midrule",
        *(" & ".join(map(_format_latex_cell, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
