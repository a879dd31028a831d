"""The remedies that errors and notes suggest, declared once for each interface."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Remedies:
    """Message fragments that name what the user of one interface can do."""

    positive: str = "--positive "  # precedes the value
    select_target: str = "Name the column of classes with --target."
    keep_identifier: str = "--numeric or --categorical keeps it"
    keep_text: str = "--categorical keeps it"
    mark_cell_missing: str = "count it as empty with --missing"
    mark_text_missing: str = "--missing counts a text as missing instead"
    mark_token_missing: str = "--missing {token} counts it as missing"
    convert_or_drop: str = "use --categorical or --drop on the column"
    set_decimal_mark: str = "Say which mark is the decimal one: --decimal . or --decimal ,"
    set_date_order: str = "Say which: --date-order dmy or --date-order mdy."
    override_date_order: str = "give --date-order"


FILE_REMEDIES = Remedies()
FRAME_REMEDIES = Remedies(
    positive="positive=",
    select_target="Pass class labels as y.",
    keep_identifier="the category dtype keeps it",
    keep_text="the category dtype keeps it",
    mark_cell_missing="replace it with None",
    mark_text_missing="replace a text with None to make it missing instead",
    mark_token_missing="replace {token!r} with None to make it missing",
    convert_or_drop="convert the column to the category dtype, or drop it",
    set_decimal_mark="Convert the column to a numeric dtype.",
    set_date_order="Convert the column to a datetime dtype.",
    override_date_order="convert the column to a datetime dtype",
)
