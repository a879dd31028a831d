"""KEEL's `.dat` format and Weka's ARFF, which share one grammar."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from smoteopt_ray.data.dataset import Feature, Kind
from smoteopt_ray.data.options import format_list, quote_value, require_within_limits
from smoteopt_ray.data.readers.arff_dates import DateFormat
from smoteopt_ray.data.readers.assembly import WEIGHT_COLUMN
from smoteopt_ray.errors import InputError

_MISSING = frozenset({"?", "<null>", ""})
_QUOTED_QUESTION_MARKS = ("'?'", '"?"')
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SEPARATOR = r"(?<!\s)(?:\s*+,|[^\S\t]*+\t)\s*+|,\s*+"
_CELL = re.compile(rf"({_QUOTED}|.*?)(?:({_SEPARATOR})|$)")
_QUOTED_CELL = rf"(?<![^\s,{{])(?:{_QUOTED})"
_COMMENT = re.compile(rf"{_QUOTED_CELL}|(%)")
# For files that declare a name or value such as 5% without the quotes that Weka requires.
_DETACHED_COMMENT = re.compile(rf"{_QUOTED_CELL}|(?<![^\s'\"}}])(%)")
_SPARSE_ENTRY = re.compile(rf"([^\s,]+)\s*({_QUOTED}|[^,\t]*)")
_WEIGHT = re.compile(r"(?<=[\s,}])\{([^{}'\"]*)\}$")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(.*)")
_KINDS: dict[str, Kind] = {"real": "number", "numeric": "number", "integer": "integer"}


@dataclass(frozen=True, eq=False)
class ArffTable:
    """Every attribute of a file, the output too, in the type that its header declares.

    If any row has an instance weight, the first attribute is `WEIGHT_COLUMN`.
    """

    attributes: tuple[Feature, ...]
    values: np.ndarray  # float64, rows x attributes
    inputs: tuple[str, ...]
    output: str
    text_attributes: list[str]  # strings, and dates of no declared format, held as categories


class _ParseError(Exception):
    """A syntax error. `parse_arff` adds the file name and line number."""


def make_encoding_error(name: str, encoding: str | None, error: Exception) -> InputError:
    """Return the error for the file `name`, which raised `error` when decoded as `encoding`."""
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text ({error}). Name its encoding with --encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )


def parse_arff(content: bytes, name: str, encoding: str | None) -> ArffTable:
    """Parse `content`, the bytes of the file `name` in `encoding` (default UTF-8).

    A syntax error raises InputError with the line number and the cause.
    """
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise make_encoding_error(name, encoding, error) from None
    parser, rows, in_data = _ArffParser(), [], False
    line_number = 0
    try:
        for line_number, line in _iter_content_lines(text):  # noqa: B007 - the handler reports it
            if in_data:
                rows.append(parser.parse_row(line))
            else:
                in_data = parser.parse_declaration(line)
            require_within_limits(name, len(rows), len(parser.attributes))
        if not in_data:
            raise _ParseError("the file ends with no @data line")
    except _ParseError as cause:
        raise InputError(f"{name}, line {max(line_number, 1)}: {cause}.") from None
    return parser.create_table(rows)


def _iter_content_lines(text: str) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if (line := line.strip()) and not line.startswith("%"):
            yield line_number, line


def _unquote(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return re.sub(r"\\(['\"\\%])", r"\1", text[1:-1])
    return text


def _parse_cells(line: str) -> list[str]:
    return list(map(_unquote, _split_cells(line)))


def _split_cells(line: str) -> list[str]:
    """Return the comma- or tab-separated cells of `line`, with their quotes."""
    line = line.strip()
    if "'" not in line and '"' not in line and "\t" not in line:
        return [cell.strip() for cell in line.split(",")]
    cells = []
    for match in _CELL.finditer(line):
        cells.append(match[1])
        if match[2] is None:
            break
    return cells


def _strip_comment(line: str, pattern: re.Pattern[str] = _COMMENT) -> str:
    if "%" not in line:
        return line
    starts = (match.start() for match in pattern.finditer(line) if match[1])
    return line[: next(starts, None)].rstrip()


def _parse_number(cell: str, name: str) -> float:
    with suppress(ValueError):
        if abs(value := float(cell)) < 1e300:
            return value
    raise _ParseError(f"{quote_value(cell)} in {quote_value(name)} is not a finite number")


class _ArffParser:
    """Accumulates the header's declarations, and parses data rows under them."""

    def __init__(self) -> None:
        self.attributes: dict[str, Feature] = {}
        self.levels: list[dict[str, int] | None] = []
        self.text_attributes: list[str] = []
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.date_formats: dict[str, DateFormat] = {}
        self.weights: list[float | None] = []
        self.comment_pattern = _COMMENT

    def parse_declaration(self, line: str) -> bool:
        """Parse the header `line`, and return whether it is `@data`."""
        keyword, arguments = [*line.split(maxsplit=1), ""][:2]
        match _strip_comment(keyword).lower():
            case "@relation":
                pass
            case "@attribute":
                self._add_attribute(arguments)
            case "@input" | "@inputs":
                self.inputs += self._parse_names(arguments)
            case "@output" | "@outputs":
                self.outputs += self._parse_names(arguments)
            case "@data":
                self._resolve_roles()
                return True
            case _:
                raise _ParseError(
                    "expected @relation, @attribute, @inputs, @outputs or @data, "
                    f"not {quote_value(line)}. If the file is delimited text, end its name in .txt"
                )
        return False

    def _add_attribute(self, text: str) -> None:
        match_result = _ATTRIBUTE.fullmatch(text)
        if not match_result or not (declaration := _strip_comment(match_result[2])):
            raise _ParseError("@attribute needs a name and a type")
        name = _unquote(match_result[1])
        if "%" in name and name == match_result[1]:
            self.comment_pattern = _DETACHED_COMMENT
        if name in self.attributes:
            raise _ParseError(f"attribute {quote_value(name)} is declared twice")
        if name == WEIGHT_COLUMN:
            raise _ParseError(f"the name {name} is reserved for instance weights; rename it")
        type_name = re.split(r"[\s\[]", declaration.lower())[0]
        kind = _KINDS.get(type_name, "category")
        levels: dict[str, int] | None = None
        if declaration.startswith("{"):
            if "}" not in declaration:
                self.comment_pattern = _DETACHED_COMMENT
                declaration = _strip_comment(match_result[2], _DETACHED_COMMENT)
            if "}" not in declaration:
                raise _ParseError(f"the values of {quote_value(name)} have no closing brace")
            values = dict.fromkeys(_parse_cells(declaration[1 : declaration.rindex("}")]))
            levels = {value: code for code, value in enumerate(values)}
        elif type_name == "date" and (pattern := _unquote(declaration[4:].strip())):
            kind = "date"
            try:
                self.date_formats[name] = DateFormat(pattern)
            except ValueError as error:
                raise _ParseError(
                    f"cannot use the date format {quote_value(pattern)}: {error}. "
                    f"Correct it, or declare {quote_value(name)} as a string"
                ) from None
        elif type_name in ("string", "date"):
            levels = {}
            self.text_attributes.append(name)
        elif type_name not in _KINDS:
            raise _ParseError(
                f"the type of {quote_value(name)} is {quote_value(declaration)}; "
                "use real, integer or {a, b}"
            )
        self.attributes[name] = Feature(name, kind)
        self.levels.append(levels)

    def _parse_names(self, text: str) -> list[str]:
        names = [name for name in _parse_cells(_strip_comment(text, self.comment_pattern)) if name]
        if unknown := [name for name in names if name not in self.attributes]:
            raise _ParseError(f"no @attribute above declares {format_list(unknown)}")
        return names

    def _resolve_roles(self) -> None:
        names = list(self.attributes)
        if len(names) < 2:
            raise _ParseError("@data needs at least two @attribute lines above it")
        if not self.outputs:
            self.outputs = [n for n in names if n not in self.inputs] if self.inputs else names[-1:]
        if len(self.outputs) != 1:
            raise _ParseError(f"the header must leave one output, not {len(self.outputs)}")
        self.inputs = [name for name in self.inputs or names if name not in self.outputs]

    def parse_row(self, line: str) -> list[float]:
        """Return the values of the data `line`, with categories as codes."""
        line = self._extract_weight(_strip_comment(line, self.comment_pattern))
        if line.startswith("{"):
            return self._parse_sparse_row(line)
        cells = _split_cells(line)
        if len(cells) != len(self.attributes):
            raise _ParseError(f"expected {len(self.attributes)} values, found {len(cells)}")
        return list(map(self._parse_value, self.attributes, self.levels, cells, strict=False))

    def _extract_weight(self, line: str) -> str:
        """Record the instance weight of the data `line`, and return the rest of it."""
        if not (match := line.endswith("}") and _WEIGHT.search(line)):
            self.weights.append(None)
            return line
        self.weights.append(_parse_number(match[1], WEIGHT_COLUMN))
        return line[: match.start()].rstrip().removesuffix(",").rstrip()

    def _parse_sparse_row(self, line: str) -> list[float]:
        """Parse `{index value, ...}`. Omitted cells are zero or the first declared value."""
        if not line.endswith("}"):
            raise _ParseError("the sparse row has no closing brace")
        names = list(self.attributes)
        values = [math.nan if levels == {} else 0.0 for levels in self.levels]
        for text, cell in _SPARSE_ENTRY.findall(line[1:-1]):
            if not text.isdecimal() or float(text) >= len(names):
                raise _ParseError(f"{quote_value(text)} is not the index of an attribute")
            index = int(float(text))  # int() refuses thousands of digits, even zeros
            values[index] = self._parse_value(names[index], self.levels[index], cell.strip())
        return values

    def _parse_value(self, name: str, levels: dict[str, int] | None, cell: str) -> float:
        is_value = False
        if cell.startswith(("'", '"')):
            is_value = cell in _QUOTED_QUESTION_MARKS and (
                name in self.text_attributes or "?" in (levels or ())
            )
            cell = _unquote(cell)
        if cell in _MISSING and not is_value:
            return math.nan
        if date_format := self.date_formats.get(name):
            with suppress(ValueError):
                return date_format.parse_timestamp(cell)
            raise _ParseError(
                f"{quote_value(cell)} in {quote_value(name)} is not a date in the declared format "
                f"{quote_value(date_format.pattern)}. Correct the cell or the format"
            )
        if levels is None:
            return _parse_number(cell, name)
        if cell not in levels and name not in self.text_attributes:
            raise _ParseError(
                f"{quote_value(cell)} is not among the declared values of "
                f"{quote_value(name)}: {format_list(levels)}"
            )
        return levels.setdefault(cell, len(levels))

    def create_table(self, rows: list[list[float]]) -> ArffTable:
        """Return the table of the parsed `rows`."""
        values = np.array(rows, float).reshape(len(rows), len(self.attributes))
        attributes = tuple(
            replace(
                feature,
                categories=tuple(levels or ()),
                has_time=feature.kind == "date" and bool((cells % 86400 > 0).any()),
            )
            for feature, levels, cells in zip(
                self.attributes.values(), self.levels, values.T, strict=True
            )
        )
        if any(weight is not None for weight in self.weights):
            weights = [1.0 if weight is None else weight for weight in self.weights]
            attributes = (Feature(WEIGHT_COLUMN), *attributes)
            values = np.column_stack([weights, values])
        return ArffTable(
            attributes, values, tuple(self.inputs), self.outputs[0], self.text_attributes
        )
