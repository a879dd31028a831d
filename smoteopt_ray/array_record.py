"""Dataclasses of arrays that are stored under explicit keys."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np


class ArrayRecord:
    """Base of a dataclass whose `STORED_KEYS` maps each stored key to the field that holds it.

    A field may be renamed freely; changing a key needs a new model format.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields as arrays, by stored key."""
        return {key: np.asarray(getattr(self, name)) for key, name in self.STORED_KEYS.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a record from the `arrays` that `to_arrays` returned."""
        fields = {name: arrays[key] for key, name in cls.STORED_KEYS.items()}
        return cls(
            **{name: value if value.ndim else value.item() for name, value in fields.items()}
        )
