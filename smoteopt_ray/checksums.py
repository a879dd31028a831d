"""Checksums of stored bytes and JSON records."""

import json
import zlib
from collections.abc import Mapping
from typing import Any


def compute_checksum(content: bytes) -> str:
    """Return the CRC-32 of `content`, as eight hexadecimal digits."""
    return f"{zlib.crc32(content):08x}"


def compute_json_checksum(content: Any) -> str:
    """Return a checksum of the JSON value `content` that ignores a file's whitespace."""
    return compute_checksum(json.dumps(content).encode())


def add_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` with the key "checksum", which covers its other keys."""
    return {**record, "checksum": compute_json_checksum(record)}


def remove_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` without its checksum, if it has one. Raises ValueError on a mismatch."""
    content = {key: value for key, value in record.items() if key != "checksum"}
    if "checksum" in record and record["checksum"] != compute_json_checksum(content):
        raise ValueError("its checksum does not match")
    return content
