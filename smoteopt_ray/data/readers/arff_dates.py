"""ARFF's declared date formats, which are patterns of Java's SimpleDateFormat."""

import re
from datetime import UTC, datetime

_TOKEN = re.compile(r"'(?:[^']|'')+'(?!')|''|([A-Za-z])\1*|.")
_DIRECTIVES = {
    **{"yy": "%y", "YY": "%y", "y": "%Y", "Y": "%Y", "G": "AD"},
    **{"M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "u": "%u"},
    **{"H": "%H", "k": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f"},
    **dict.fromkeys("zZX", "%z"),
}


class DateFormat:
    """A parser of dates in `pattern`. Raises ValueError if `pattern` is not supported."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        parts = [_translate_token(match[0]) for match in _TOKEN.finditer(pattern)]
        directives = [part for part in parts if re.fullmatch("%[A-Za-z]", part)]
        if len(set(directives)) < len(directives):
            raise ValueError("it repeats a field")
        if {"%d", "%M"} <= {*directives} and {"%m", "%b", "%B", "%H", "%I"}.isdisjoint(directives):
            raise ValueError("mm means minutes, and MM the month")
        self._has_zone = "%z" in directives
        self._has_year = "%y" in directives or "%Y" in directives
        self._format = "".join(parts) if self._has_year else "".join(["%Y ", *parts])

    def parse_timestamp(self, text: str) -> float:
        """Return `text` as seconds since 1970, UTC by default, or raise ValueError."""
        if self._has_zone:  # %z reads only offsets
            text = re.sub(r"(?:UTC|GMT)([+-])?", lambda match: match[1] or "Z", text)
            text = re.sub(r"(:\d\d(?:\.\d+)? ?[+-]\d\d)$", r"\g<1>00", text)
        parsed = datetime.strptime(text if self._has_year else f"1970 {text}", self._format)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _translate_token(token: str) -> str:
    if not (token.isascii() and token.isalpha()):
        literal = token[1:-1] if len(token) > 2 else token
        return literal.replace("''", "'").replace("%", "%%")
    if directive := _DIRECTIVES.get(token[:4]) or _DIRECTIVES.get(token[0]):
        return directive
    raise ValueError(f"the field {token[0]} is not supported")
