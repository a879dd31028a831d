"""LightGBM's C API. Its Python package would import scikit-learn and pandas in every worker."""

import ctypes
import weakref
from collections.abc import Mapping
from ctypes import byref, c_double, c_int, c_int64, c_void_p
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError

_FLOAT32, _FLOAT64, _ROW_MAJOR = 0, 1, 1


@cache
def _load_library() -> ctypes.CDLL:
    [path] = [file for file in metadata.files("lightgbm") or () if file.stem == "lib_lightgbm"]
    try:
        library = ctypes.CDLL(str(path.locate()))
    except OSError as error:
        raise InputError(
            f"LightGBM cannot load ({error}). Install the OpenMP runtime (libgomp1 on Debian, "
            "libomp on macOS), or use the preset joint."
        ) from None
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    if getattr(library := _load_library(), f"LGBM_{name}")(*arguments):
        raise RuntimeError(f"LightGBM: {library.LGBM_GetLastError().decode()}")


def _format_params(params: Mapping[str, Any]) -> bytes:
    return " ".join(f"{name}={value}" for name, value in params.items()).encode()


class BinnedRows:
    """The rows `X` with `labels` and `weights`, binned under `params` or as `reference` was."""

    def __init__(
        self,
        X: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        params: Mapping[str, Any],
        reference: BinnedRows | None = None,
    ) -> None:
        X, self.handle = np.ascontiguousarray(X, np.float64), c_void_p()
        matrix = X.ctypes.data_as(c_void_p), _FLOAT64, *X.shape, _ROW_MAJOR
        options = _format_params(params), reference and reference.handle
        _call("DatasetCreateFromMat", *matrix, *options, byref(self.handle))
        weakref.finalize(self, _call, "DatasetFree", self.handle).atexit = False
        for name, values in ((b"label", labels), (b"weight", weights)):
            pointer = np.ascontiguousarray(values, np.float32).ctypes.data_as(c_void_p)
            _call("DatasetSetField", self.handle, name, pointer, len(X), _FLOAT32)


class Booster:
    """A model in training on `rows` under `params`, with one metric on `validation`, if given."""

    def __init__(
        self, rows: BinnedRows, validation: BinnedRows | None, params: Mapping[str, Any]
    ) -> None:
        self._handle, self._rows = c_void_p(), (rows, validation)  # they must outlive the handle
        _call("BoosterCreate", rows.handle, _format_params(params), byref(self._handle))
        weakref.finalize(self, _call, "BoosterFree", self._handle).atexit = False
        if validation:
            _call("BoosterAddValidData", self._handle, validation.handle)

    def add_tree(self) -> None:
        """Run one boosting round."""
        _call("BoosterUpdateOneIter", self._handle, byref(c_int()))

    def compute_validation_loss(self) -> float:
        """Return the metric on the validation rows."""
        loss = c_double()
        _call("BoosterGetEval", self._handle, 1, byref(c_int()), byref(loss))
        return loss.value

    def format_model(self, tree_count: int) -> str:
        """Return the first `tree_count` trees in LightGBM's text format."""
        size = c_int64(1 << 20)
        while True:  # a call reports the required size, and writes only if the buffer has it
            buffer = ctypes.create_string_buffer(size.value)
            output = c_int64(len(buffer)), byref(size), buffer
            _call("BoosterSaveModelToString", self._handle, 0, tree_count, 0, *output)
            if size.value <= len(buffer):
                return buffer.value.decode()
