"""A column from any library as a Polars series, without pyarrow."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.values.arrays import as_array
from streampr.values.spelling import plain_text


def as_sliceable(values: Any, name: str) -> Any:
    """A column in a form that has a length, and that `as_series` can take a part of."""
    if isinstance(values, pl.Series) or hasattr(type(values), "iloc"):
        return values
    if any(hasattr(type(values), f"__arrow_c_{kind}__") for kind in ("array", "stream")):
        return pl.Series(values)
    if isinstance(values, list | tuple) and not (values and hasattr(values[0], "detach")):
        return values
    if isinstance(values, str | bytes | Mapping) or not (array := as_array(values, name)).ndim:
        raise InputError(f"{name} must hold one value a row, not one {type(values).__name__}")
    return array[:, 0] if array.shape[1:] == (1,) else array


def as_series(column: Any, part: slice) -> pl.Series:
    """Some rows of a column. Values of mixed or unusual types become their text."""
    if hasattr(type(column), "iloc"):
        return _from_pandas(column.iloc[part])
    values = column[part]
    if isinstance(values, pl.Series):
        return values
    if not isinstance(values, np.ndarray):
        if _are_alike(values):
            with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
                return pl.Series(values)
    elif values.dtype.kind == "M" and values.ndim == 1:
        return pl.Series(values if values.dtype == "datetime64[D]" else values.astype("M8[us]"))
    elif values.dtype.kind in "biuf" and values.dtype.itemsize <= 8:
        return pl.Series(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    elif values.dtype.kind in "US" and values.ndim == 1:
        return pl.Series(values.tolist())
    return _texts(values)


def _from_pandas(column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy(np.int64))
        return _from_pandas(dtype.categories.to_series()).gather(codes.replace(-1, None))
    if hasattr(dtype, "pyarrow_dtype") and dtype.kind not in "biuf":
        return pl.Series(column.array.__arrow_array__())
    if dtype.kind == "M":
        times = pl.Series(column.to_numpy("datetime64[us]"))
        return times if column.dt.tz is None else times.dt.replace_time_zone("UTC")
    if dtype.kind not in "biuf":
        return as_series(column.to_numpy(object, na_value=None).tolist(), slice(None))
    absent = pl.Series(column.isna().to_numpy())
    values = pl.Series(column.to_numpy(getattr(dtype, "numpy_dtype", dtype.type), na_value=0))
    return values.set(absent, None) if absent.any() else values


def _are_alike(values: list[Any] | tuple[Any, ...]) -> bool:
    """Whether Polars can take the values as they are. It would cast others to the first's type."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {np.ndarray}:
        return len({getattr(each, "dtype", None) for each in values}) == 1
    return len(kinds) == 1 and kinds <= {str, bytes, bool, int, float, np.float32, np.float64}


def _texts(values: Iterable[Any]) -> pl.Series:
    """An object that has no text of its own, only its address, counts as missing."""
    texts = [None if _is_anonymous(each) else plain_text(each) for each in values]
    return pl.Series(texts, dtype=pl.String)


def _is_anonymous(value: object) -> bool:
    return type(value).__repr__ is object.__repr__ and type(value).__str__ is object.__str__
