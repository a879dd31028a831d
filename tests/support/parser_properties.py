"""Hypothesis properties of the parsers, shared by the tests and the fuzzing benchmark.

Each property checks well-formed input against an oracle, and then a mutation of that input, which
may raise only InputError.
"""

import calendar
import math
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.arff_columns import convert_arff_table
from smoteopt_ray.data.readers.cells import Column
from smoteopt_ray.data.readers.dates import read_dates
from smoteopt_ray.data.readers.header import find_layout, iter_data_batches, make_unique_names
from smoteopt_ray.data.readers.keel import parse_arff
from smoteopt_ray.data.readers.numbers import Notation, read_numbers
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.runs.problems import parse_param
from smoteopt_ray.space import Categorical, Integer, Real

FRAGMENTS = st.sampled_from(
    [
        *" \t\n\r\0,;:=.-+/%?'\"\\{}[]()$_019eEtTzZ\u00a0\u2212\u0663\u00b2\ufeff",
        *("", "nan", "inf", "1e308", "1e999", "1e-999", "9" * 20, "9" * 400, "9" * 5000, "NA"),
        *("@data", "@attribute a ", "@inputs ", "@outputs ", "date ", "string", "{0}", " pm"),
    ]
) | st.text(max_size=3)
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), FRAGMENTS), max_size=4)
WORDS = st.text("abcxyz", min_size=1, max_size=5)
FLOATS = st.floats(-1e299, 1e299)
POSITIVE_FLOATS = st.floats(1e-100, 1e100)
ARFF_TEXTS = st.text("ab ,\t%{}'\"\\\u00e9", min_size=1, max_size=5) | WORDS
# SimpleDateFormat patterns, and the same in `strftime`'s notation.
ARFF_DATE_FORMATS = {
    "yyyy-MM-dd'T'HH:mm:ss": "%Y-%m-%dT%H:%M:%S",
    "dd/MM/yyyy HH:mm:ss Z": "%d/%m/%Y %H:%M:%S +0000",
    "yyyyMMddHHmmss": "%Y%m%d%H%M%S",
    "EEE, MMM d, yyyy h:mm:ss a 'o''clock'": "%a, %b %d, %Y %I:%M:%S %p o'clock",
}
# Templates of dates, and the day and month order that each needs.
DATE_TEMPLATES = {
    "{0:%Y-%m-%d}": None,
    "{0:%Y}/{0.month}/{0.day}": None,
    "{0.day} {0:%b %Y}": None,
    "{0:%A, %B} {0.day}, {0:%Y}": None,
    "{0:%d.%m.%Y}": "dmy",
    "{0.month}/{0.day}/{0:%Y}": "mdy",
}
TIME_FORMATS = ("T%H:%M:%S.%f%z", " %H:%M:%S.%f %:z", ", %I:%M:%S.%f %p %z")
MONTH_FORMATS = ("%Y-%m", "%b-%Y", "%B %Y", "%Y %b", "%m/%Y")


def draw_choice(data, *choices):
    return data.draw(st.sampled_from(choices))


def draw_mutation(data, text):
    """Return `text` with a few spans replaced by fragments."""
    for position, length, fragment in data.draw(EDITS):
        start = position % (len(text) + 1)
        text = text[:start] + fragment + text[start + length :]
    return text


def create_column(texts, **options):
    cells = pa.chunked_array([texts], pa.string())
    return Column("x", cells, np.arange(1, len(texts) + 1), ReadOptions(**options))


def quote_arff(text):
    return text if text.isalpha() else "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def draw_arff_attribute(data):
    """Return a type declaration, and a strategy of (cell, expected value) pairs."""
    match draw_choice(data, "numeric", "nominal", "date"):
        case "numeric":
            declaration = draw_choice(data, "numeric", "REAL", "real [0.0, 1.0]", "integer[1,9]")
            return declaration, FLOATS.map(lambda value: (repr(value), value))
        case "nominal":
            levels = data.draw(st.lists(ARFF_TEXTS, min_size=1, max_size=3, unique=True))
            cells = list(map(quote_arff, levels))
            pairs = [(cell, code) for code, cell in enumerate(cells)]
            return "{" + ", ".join(cells) + "}", st.sampled_from(pairs)
    pattern = draw_choice(data, *ARFF_DATE_FORMATS)
    return f'date "{pattern}"', st.integers(-(10**10), 10**10).map(
        lambda seconds: (
            quote_arff(datetime.fromtimestamp(seconds, UTC).strftime(ARFF_DATE_FORMATS[pattern])),
            seconds,
        )
    )


def check_arff(data):
    names = data.draw(st.lists(ARFF_TEXTS, min_size=2, max_size=4, unique=True))
    declarations, strategies = zip(*(draw_arff_attribute(data) for _ in names), strict=True)
    lines = [f"@attribute {quote_arff(n)} {d}" for n, d in zip(names, declarations, strict=True)]
    lines += draw_choice(data, [], [f"@outputs {quote_arff(names[-1])}"])
    lines.append("@data")
    rows, weights = [], []
    for _ in range(data.draw(st.integers(1, 4))):
        pairs = [data.draw(strategy | st.just(("?", math.nan))) for strategy in strategies]
        separator = draw_choice(data, ",", ", ", "\t", "\t ", " ,\t")
        line = separator.join(cell for cell, _ in pairs)
        if data.draw(st.booleans()):
            entries = [f"{index} {cell}" for index, (cell, value) in enumerate(pairs) if value]
            line = "{" + separator.join(entries) + "}"
        weight = data.draw(st.none() | POSITIVE_FLOATS)
        lines.append(line if weight is None else f"{line}{separator}{{{weight}}}")
        rows.append([value for _, value in pairs])
        weights.append(weight)
    comments = [draw_choice(data, "", " % it's {2}, 'a'", "%x") for _ in lines]
    text = draw_choice(data, "\n", "\r\n").join(map(str.__add__, lines, comments, strict=True))
    table = parse_arff(text.encode(), "t", None)
    if any(weights):
        names = ["{weight}", *names]
        rows = [[weight or 1, *row] for weight, row in zip(weights, rows, strict=True)]
    assert [attribute.name for attribute in table.attributes] == names
    assert table.output == names[-1]
    np.testing.assert_array_equal(table.values, rows)
    with suppress(InputError):
        table = parse_arff(draw_mutation(data, text).encode(), "t", None)
        convert_arff_table("t", table, ReadOptions())


def read_grid(rows):
    """Return the table in the ragged `rows`, which are padded as the delimited reader pads them."""
    width = max(map(len, rows)) + 1
    rows = [[*row, *[None] * (width - len(row))] for row in rows]
    columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    grid = pa.table(columns, names=list(map(str, range(width))))
    layout = find_layout(rows, "t")
    return list(layout.columns), list(iter_data_batches([grid], layout, "t"))


def check_header(data):
    names = data.draw(st.lists(WORDS, min_size=3, max_size=5, unique=True))
    cells = st.lists(st.integers(10, 99).map(str), min_size=len(names), max_size=len(names))
    body = data.draw(st.lists(cells, min_size=3, max_size=5))
    titles = draw_choice(data, [], [["Report"]], [["Report"], [""]])
    ruler = draw_choice(data, [], [["---"] * len(names)])
    rows = [*titles, names, *ruler, *body, *draw_choice(data, [], [[""] * len(names)])]
    actual_names, batches = read_grid(rows)
    assert actual_names == names
    assert [list(row.values()) for batch in batches for row in batch.to_pylist()] == body
    rows = data.draw(st.just(rows) | st.lists(st.lists(FRAGMENTS, max_size=4), max_size=5))
    text = draw_mutation(data, "\n".join(map(",".join, rows)))
    rows = [line.split(",") for line in text.split("\n")]
    with suppress(InputError):
        read_grid(rows)
    raw_names = rows[0] + data.draw(st.lists(st.sampled_from([*rows[0], "a", "a ", "a.1", ""])))
    unique_names = make_unique_names(raw_names)
    assert len(set(unique_names)) == len(raw_names)
    for raw, name in zip(raw_names, unique_names, strict=True):
        assert normalize("NFC", "".join(name.split())).startswith(
            normalize("NFC", "".join(raw.split()))
        )


def check_numbers(data):
    value = Decimal(data.draw(st.integers(-(10**15), 10**15))).scaleb(-data.draw(st.integers(0, 6)))
    mark, separator = draw_choice(data, ".,", ",.", ". ", ",\u00a0", ".'", (".", ""), (",", ""))
    digits = f"{abs(value):,f}".translate({ord("."): mark, ord(","): separator})
    template = draw_choice(data, "{}", "${}", "{} \u20ac", "{}%")
    sign = draw_choice(data, "-{}", "\u2212{}", "({})") if value < 0 else "{}"
    text = sign.format(template.format(digits))
    expected, number = float(value / 100 if "%" in text else value), data.draw(FLOATS)
    column = create_column([text, repr(number).replace(".", mark)], decimal=mark)
    assert read_numbers(column, Notation()).values.tolist() == [expected, number]
    mutation = draw_mutation(data, text)
    options = {"decimal": draw_choice(data, None, ".", ","), "missing": (data.draw(FRAGMENTS),)}
    notation = Notation(draw_choice(data, None, ".", ","), data.draw(st.booleans()))
    with suppress(InputError):
        column = create_column([mutation, *draw_choice(data, [], [text])], **options)
        assert not np.isinf(read_numbers(column, notation).values).any()


def check_dates(data):
    zone = timezone(timedelta(minutes=data.draw(st.integers(-14 * 60, 14 * 60))))
    moment = data.draw(st.datetimes()).replace(tzinfo=zone)
    template = draw_choice(data, *DATE_TEMPLATES)
    text = template.format(moment) + moment.strftime(draw_choice(data, *TIME_FORMATS))
    month = datetime(1900 + moment.year % 200, moment.month, 1, tzinfo=UTC)
    texts = [text, month.strftime(draw_choice(data, *MONTH_FORMATS))]
    actual = read_dates(create_column(texts, date_order=DATE_TEMPLATES[template])).values
    np.testing.assert_allclose(actual, [moment.timestamp(), month.timestamp()], 1e-15, 1e-6)
    fields = moment.year, *data.draw(st.tuples(*(st.integers(0, n) for n in (13, 32, 25, 61, 99))))
    try:  # 24:00:00 and a leap second are valid
        datetime(*fields[:3], *(() if fields[3:] == (24, 0, 0) else fields[3:5]))
        expected = calendar.timegm(fields) if fields[5] <= 60 else math.nan
    except ValueError:
        expected = math.nan
    column = create_column(["{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*fields)])
    np.testing.assert_allclose(read_dates(column).values, [expected], 1e-15)
    with suppress(InputError):
        column = create_column([draw_mutation(data, text) for text in texts])
        assert not np.isinf(read_dates(column).values).any()


def check_param(data):
    name, space = data.draw(WORDS), draw_choice(data, "", " ")
    if data.draw(st.booleans()):
        item = WORDS | st.integers(-99, 99) | st.booleans() | st.none()
        choices = data.draw(st.lists(item, min_size=2, max_size=4, unique=True))
        value_text, expected = f",{space}".join(map(str, choices)), Categorical(choices)
    else:
        range_type, numbers = draw_choice(
            data,
            (Integer, st.integers(-(10**9), 10**9)),
            (Real, POSITIVE_FLOATS),
            (Real, st.just(0.0)),
        )
        low, high = sorted(data.draw(st.tuples(numbers, numbers)))
        value_text = f"{low}{space}:{high}"
        expected = range_type(low, high, log=low > 0 and high >= 100 * low)
    text = f"{name}{space}={space}{value_text}"
    assert parse_param(text) == (name, expected)
    extremes = st.tuples(*[st.floats() | st.integers() | FRAGMENTS] * 2)
    for mutation in (draw_mutation(data, text), "x={}:{}".format(*data.draw(extremes))):
        with suppress(InputError):
            parameter = parse_param(mutation)[1]
            assert np.isfinite(parameter.decode(np.array([0, 0.5, 1]))).all()
            assert "" not in getattr(parameter, "choices", ())


def check_costs(data):
    costs = data.draw(st.tuples(*[POSITIVE_FLOATS | st.integers(1, 10**6)] * 2))
    template = draw_choice(data, "{}", "{:.17e}", "+{}", "{:#.17g}")
    items = [
        f"{key}={template.format(cost)}" for key, cost in zip(("fn", "fp"), costs, strict=True)
    ]
    separator = draw_choice(data, ",", ", ")
    text = draw_choice(data, "cost:", "COST=") + separator.join(data.draw(st.permutations(items)))
    assert parse_metric(text).costs == costs
    try:
        metric = parse_metric(draw_mutation(data, text))
    except InputError as error:
        message = str(error)
    else:
        message = ""
        assert all(0 < cost < math.inf for cost in metric.costs)
    assert message.isprintable()


PROPERTIES = {
    "arff": check_arff,
    "header": check_header,
    "numbers": check_numbers,
    "dates": check_dates,
    "param": check_param,
    "costs": check_costs,
}


def run_property(target, max_examples, random_seed):
    """Check up to `max_examples` examples of `target` from `random_seed`; return their count."""
    example_count = 0

    @seed(random_seed)
    @settings(
        max_examples=max_examples,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check_example(data):
        nonlocal example_count
        PROPERTIES[target](data)
        example_count += 1

    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="smoteopt_ray")
        check_example()
    return example_count
