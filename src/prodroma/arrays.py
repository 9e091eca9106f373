"""Array types, and the way that they are written to JSON and read back."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def rows_of(optional: Floats | None, rows: Ints | Flags | slice) -> Floats | None:
    return None if optional is None else optional[rows]


def _reader(dtype: type) -> Callable[[Any], np.ndarray]:
    def read(stored: Any) -> np.ndarray:
        try:
            array: np.ndarray = np.ascontiguousarray(stored, dtype=dtype)
        except (TypeError, OverflowError) as error:
            raise ValueError("expected a list of numbers") from error
        if not np.isfinite(array).all():
            raise ValueError("expected finite numbers")
        return array

    return read


_as_list = PlainSerializer(lambda array: array.tolist())
StoredFloats = Annotated[Floats, PlainValidator(_reader(np.float64)), _as_list]
StoredInts = Annotated[Ints, PlainValidator(_reader(np.int64)), _as_list]
