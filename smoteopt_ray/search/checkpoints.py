"""Checkpoints: one immutable Parquet file per generation, with its state and its evaluations.

Older generations are merged, with only their last state, so that a long search keeps few files.
"""

import io
import json
import logging
import re
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from smoteopt_ray.arrow_tables import DAMAGED_TABLE_ERRORS, create_arrow_table
from smoteopt_ray.errors import InputError, StorageError
from smoteopt_ray.search.history import Generation
from smoteopt_ray.storage import Directory

type Identity = Mapping[str, Any]  # the settings of a search, and the fingerprint of its data

FORMAT = 1
MERGE_BATCH_SIZE = 64
LARGE_STATE_BYTES = 1 << 20  # larger states are dropped by an immediate merge
UNMERGED_COUNT = 2  # the newest generation, and one to fall back on
_FILE_NAME = re.compile(r"generation-(\d+)(?:-(\d+))?\.parquet")
_logger = logging.getLogger("smoteopt")


def _format_file_name(first: int, last: int | None = None) -> str:
    return f"generation-{first:06d}{'' if last is None else f'-{last:06d}'}.parquet"


def _to_bytes(arrays: Iterable[Any]) -> bytes:
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _from_bytes(content: bytes) -> list[Any]:
    stream, arrays = io.BytesIO(content), []
    while stream.tell() < len(content):
        array = np.load(stream, allow_pickle=False)
        arrays.append(array if array.ndim else array.item())
    return arrays


def _list_spans(directory: Directory) -> list[tuple[int, int, str]]:
    """Return (first generation, last generation, file name), merged files before their sources."""
    matches = filter(None, map(_FILE_NAME.fullmatch, directory.list_names()))
    spans = [(int(match[1]), int(match[2] or match[1]), match[0]) for match in matches]
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def _serialize_generation(generation: Generation) -> tuple[str, bytes]:
    """Return the "details" and "evaluations" cells of the row that stores `generation`."""
    details = {
        "errors": generation.errors,
        "summary": generation.summary,
        "seconds": generation.seconds,
        "cpu_seconds": generation.cpu_seconds,
        "details": generation.details,
    }
    arrays = (generation.proposed_candidates, generation.scores, generation.improved_candidates)
    return json.dumps(details), _to_bytes(array for array in arrays if array is not None)


def _parse_generation(row: dict[str, Any]) -> Generation:
    stored = json.loads(row["details"])
    proposed, scores, *improved = _from_bytes(row["evaluations"])
    return Generation(
        proposed_candidates=proposed,
        improved_candidates=improved[0] if improved else None,
        scores=scores,
        errors={int(index): error for index, error in stored["errors"].items()},
        summary=stored["summary"],
        seconds=stored["seconds"],
        cpu_seconds=stored["cpu_seconds"],
        details=stored.get("details", []),
    )


def _read_file(directory: Directory, name: str) -> tuple[Any, list[dict[str, Any]]] | None:
    """Return a file's identity and rows, or None if it is damaged. Raises FileNotFoundError."""
    try:
        table = directory.read_table(name)
        header = json.loads((table.schema.metadata or {})[b"smoteopt"])
        if header["format"] > FORMAT:
            path = directory / name
            raise InputError(f"{path} was written by a newer smoteopt. Upgrade to use it.")
        rows = table.select(["details", "evaluations", "state"]).to_pylist()
        return (header["identity"], rows) if rows else None
    except FileNotFoundError, InputError, MemoryError:  # these do not indicate corruption
        raise
    except DAMAGED_TABLE_ERRORS:
        return None


def read_latest_summary(directory: Directory) -> dict[str, Any] | None:
    """Return the last generation's summary in `directory`. Safe with a concurrent writer."""
    for *_, name in reversed(_list_spans(directory)):
        with suppress(FileNotFoundError):
            if content := _read_file(directory, name):
                return dict(json.loads(content[1][-1]["details"])["summary"])
    return None


class Checkpoints:
    """The checkpoints in `directory` of the search with this `identity`."""

    def __init__(self, directory: Directory, identity: Identity) -> None:
        self._directory = directory
        self._identity = json.loads(json.dumps(identity))
        self._header = {"smoteopt": json.dumps({"format": FORMAT, "identity": identity})}
        self._merged_count = 0
        self._states: deque[bytes] = deque(maxlen=UNMERGED_COUNT + 1)

    def create_child(self, name: str) -> Checkpoints:
        """Return the checkpoints of a related search, in the subdirectory `name`."""
        return Checkpoints(self._directory / name, self._identity)

    def _read_rows(self, spans: list[tuple[int, int, str]], repair: bool) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        for first, last, name in spans:
            if not first <= len(rows) <= last:  # two writers' merged files may overlap
                continue
            if content := _read_file(self._directory, name):
                require_same_identity(content[0], self._identity, self._directory)
                rows += content[1][len(rows) - first :]
                if name != _format_file_name(first):
                    self._merged_count = last + 1
            elif repair:
                path = self._directory / name
                _logger.warning(f"{path} is damaged. The search repeats from generation {first}.")
                self._directory.delete(name)
        return rows

    def _load_rows(self, repair: bool) -> list[dict[str, Any]]:
        while True:
            spans = _list_spans(self._directory)
            try:
                return self._read_rows(spans, repair)
            except FileNotFoundError as error:  # a concurrent writer has merged and deleted it
                if _list_spans(self._directory) == spans:
                    raise StorageError(f"{error}. Restore or remove that file.") from None

    def find_damaged_file(self, generation_count: int) -> str | None:
        """Return the first missing or damaged file of the first `generation_count` generations."""
        if (index := len(self._load_rows(repair=False))) >= generation_count:
            return None
        spans = _list_spans(self._directory)
        names = (name for first, last, name in spans if first <= index <= last)
        return self._directory.get_path(next(names, _format_file_name(index)))

    def load(self, state_type: Any = None) -> tuple[list[Generation], Any]:
        """Return the stored generations and the optimizer's last state.

        With a `state_type`, damaged files are deleted and the generations end at the newest usable
        state. Without one, nothing is modified and the state is None.
        """
        rows = self._load_rows(repair=state_type is not None)
        state = None
        if state_type is not None:
            while rows and not rows[-1]["state"]:
                rows.pop()
            self._merged_count = min(self._merged_count, len(rows))
            self._states.extend(row["state"] for row in rows[-UNMERGED_COUNT:])
            if rows:
                values = _from_bytes(rows[-1]["state"])
                state = state_type(**dict(zip(state_type.STORED_ORDER, values, strict=True)))
        return [_parse_generation(row) for row in rows], state

    def save(self, generations: list[Generation], state: Any) -> None:
        """Commit the last of `generations` and the `state` after it, in one atomic write."""
        serialized = _to_bytes(getattr(state, name) for name in state.STORED_ORDER)
        self._write_file(_format_file_name(len(generations) - 1), generations[-1:], serialized)
        self._states.append(serialized)
        start, end = self._merged_count, len(generations) - UNMERGED_COUNT
        is_large = len(serialized) > LARGE_STATE_BYTES
        if end - start >= (1 if is_large else MERGE_BATCH_SIZE):
            last_state = b"" if is_large else self._states[0]
            self._write_file(_format_file_name(start, end - 1), generations[start:end], last_state)
            for index in range(start, end):
                self._directory.delete(_format_file_name(index))
            self._merged_count = end

    def save_history(self, generations: list[Generation]) -> None:
        """Write all `generations` without a state, so that they can be read but not continued."""
        self._write_file(_format_file_name(0, len(generations) - 1), generations, b"")

    def _write_file(self, name: str, generations: list[Generation], state: bytes) -> None:
        details, evaluations = zip(*map(_serialize_generation, generations), strict=True)
        columns = {
            "generation": np.array([g.summary["generation"] for g in generations]),
            "details": details,
            "evaluations": evaluations,
            "state": [b""] * (len(generations) - 1) + [state],
        }
        self._directory.write_table(name, create_arrow_table(columns, self._header))


def require_same_identity(stored: Identity, expected: Identity, directory: Directory) -> None:
    """Raise InputError if the identity `stored` in `directory` differs from `expected`."""
    differences = [
        "the data has changed"
        if key == "fingerprint"
        else f"{key} was {json.dumps(stored.get(key))} and is now {json.dumps(expected.get(key))}"
        for key in {**stored, **expected}
        if stored.get(key) != expected.get(key)
    ]
    if differences:
        raise InputError(
            f"{directory} holds a different run: {'; '.join(differences)}. Nothing was changed. "
            "Use the original data and settings, or choose another directory."
        )
