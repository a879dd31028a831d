"""Dates and times as seconds since 1970, UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.readers.cells import Column, ParseResult, match_values, to_boolean_array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
# With no day beside it, a word such as `market` must not count as a month.
_EXACT_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_RECENT_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt|"
    r"(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_UNAMBIGUOUS_PATTERNS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME} {_DAY},? {_YEAR}",
    rf"{_RECENT_YEAR}-(?P<month>\d\d)",
    rf"(?P<month>\d\d)[-/]{_RECENT_YEAR}",
    rf"{_EXACT_MONTH_NAME},?[-/ ]?{_RECENT_YEAR}",
    rf"{_RECENT_YEAR}[-/ ]{_EXACT_MONTH_NAME}",
)
_PATTERNS_BY_ORDER = {
    "dmy": rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    "mdy": rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
}
_MONTH_TOKENS = (*_MONTHS, *map(str, range(1, 13)), *(f"{month:02}" for month in range(1, 13)))


def _parse_timestamps(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return NaN where a text does not match `pattern` or is not a valid date."""
    seconds = np.full(len(texts), np.nan)
    fields = pc.extract_regex(texts, f"^{_WEEKDAY}{pattern}{_TIME}$")
    is_match = to_boolean_array(fields.is_valid())
    if not is_match.any():
        return seconds
    fields = fields.filter(is_match)

    def get_number(name: str) -> np.ndarray:
        return pc.utf8_lpad(fields.field(name), 1, "0").cast(pa.float64()).to_numpy()

    year, day = get_number("year"), get_number("day") if "<day>" in pattern else 1
    has_century = pc.utf8_length(fields.field("year")).to_numpy() == 4
    year = year + np.select([has_century, year < 69], [0, 2000], 1900)  # as strptime does
    month = pc.index_in(fields.field("month"), pa.array(_MONTH_TOKENS)).fill_null(-1).to_numpy()
    months = ((year - 1970) * 12 + month % 12).astype(np.int64).astype("datetime64[M]")
    first_day = months.astype("datetime64[D]").astype(np.int64)
    next_months = months + np.timedelta64(1, "M")
    day_count = next_months.astype("datetime64[D]").astype(np.int64) - first_day
    hour, minute, meridiem = get_number("hour"), get_number("minute"), fields.field("meridiem")
    is_pm = match_values(meridiem, ["pm"])
    hour = np.where(match_values(meridiem, [""]), hour, hour % 12 + 12 * is_pm)
    zone = get_number("zone_hour") * 60 + get_number("zone_minute")
    minutes = hour * 60 + minute - np.where(match_values(fields.field("sign"), ["-"]), -zone, zone)
    second = get_number("second")
    is_valid = (month >= 0) & (day >= 1) & (day <= day_count) & (np.abs(zone) < 24 * 60)
    # 24:00 and a leap second are valid.
    is_valid &= (minute < 60) & (second < 61) & ((hour < 24) | (hour + minute + second == 24))
    minute_start = (first_day + day - 1) * 86400 + minutes * 60
    microseconds = minute_start * 1e6 + np.rint(second * 1e6)
    seconds[is_match] = np.where(is_valid, microseconds / 1e6, np.nan)
    return seconds


def convert_timestamps(seconds: np.ndarray, has_time: bool) -> pa.Array:
    """Return `seconds` (NaN where missing) as Arrow timestamps if `has_time`, else as dates."""
    ticks = np.rint(np.nan_to_num(seconds * 1e6 if has_time else seconds / 86400))
    integers = pa.array(ticks.astype(np.int64 if has_time else np.int32), mask=np.isnan(seconds))
    return integers.cast(pa.timestamp("us") if has_time else pa.date32())


def read_dates(column: Column, default_order: str = "") -> ParseResult:
    """Parse `column` as timestamps.

    `default_order` ("dmy" or "mdy") applies where neither the options nor the cells determine the
    order. The result's `source_format` is the order used, if the cells need one.
    """
    dtype = column.cells.type
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        timestamps = column.cells.cast(pa.timestamp("us", getattr(dtype, "tz", None)), safe=False)
        microseconds = timestamps.cast(pa.int64()).cast(pa.float64(), safe=False)
        return ParseResult(microseconds.to_numpy() / 1e6)
    texts = pc.utf8_lower(column.texts)
    seconds = np.full(len(texts), np.nan)
    for pattern in _UNAMBIGUOUS_PATTERNS:
        seconds = np.fmax(seconds, _parse_timestamps(texts, pattern))
        if not np.isnan(seconds).any():
            return column.create_result(seconds)
    by_order = {
        order: _parse_timestamps(texts, pattern) for order, pattern in _PATTERNS_BY_ORDER.items()
    }
    day_first, month_first = (np.count_nonzero(~np.isnan(by_order[order])) for order in by_order)
    if not day_first and not month_first:
        return column.create_result(seconds)
    detected_order = "dmy" if day_first > month_first else "mdy" if month_first > day_first else ""
    order = column.options.date_order or detected_order or default_order
    is_ambiguous = np.abs(by_order["dmy"] - by_order["mdy"]) > 0
    if not order and is_ambiguous.any() and 2 * day_first >= np.isnan(seconds).sum():
        problem = "may have the day or the month first, and no other cell settles it."
        raise column.make_error(is_ambiguous, f"{problem} {column.remedies.set_date_order}")
    return column.create_result(np.fmax(seconds, by_order[order or "dmy"]), order)
