"""Tensors, series and lists as NumPy arrays and plain values. No tensor library is imported."""

import math
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.errors import InputError

_TWO_WAYS = (
    ". Pass the positive class's column, as in [:, 1]. For more than two classes, use "
    "MultiAccumulator. If each cell is a row, flatten labels and scores with .ravel()"
)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Any array, tensor, series, list or iterator in main memory, shared where that is possible.

    A tensor may require gradients and lie on any device. Floats that NumPy lacks become float32.
    """
    if type(values) is np.ndarray and values.dtype.kind != "V":
        return values
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise InputError(f"{name}[{np.ma.getmaskarray(values).argmax()}] is masked")
    values = list(values) if isinstance(values, Iterator) else values
    if _holds_tensors(values):
        values = [as_array(each, name) for each in values]
    try:
        if hasattr(type(values), "detach"):  # PyTorch
            is_narrow = values.is_floating_point() and values.element_size() < 4
            values = (values.float() if is_narrow else values).numpy(force=True)
        elif hasattr(type(values), "__cuda_array_interface__") and hasattr(values, "get"):  # CuPy
            values = values.get()
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must hold one value a row: {error}") from None
    return (
        array.astype(np.float32)
        if array.dtype.kind == "V" and "float" in array.dtype.name
        else array
    )


def single(value: Any, name: str) -> Any:
    """The one element of an array or a tensor, as a NumPy scalar. Any other value as it is."""
    if isinstance(value, np.generic) or not hasattr(type(value), "__array__"):
        return value
    array = as_array(value, name)
    if array.size != 1:
        raise InputError(
            f"{name} must be one value, not shape {array.shape}: pass many rows to update_many"
        )
    return array.flat[0]


def is_one_value(values: Any) -> bool:
    """Whether an argument is absent, or one value for every row."""
    if values is None or np.isscalar(values) or isinstance(values, date):
        return True
    return getattr(values, "ndim", None) == 0


def cells_of(values: Any, name: str, shape: tuple[int, ...]) -> Any:
    """One value for each cell of the scores. An axis of length 1, such as a channel, may differ."""
    if name != "y_true" and is_one_value(values):
        return values
    if len(shape) == 1:
        return as_column(values, name, shape[0])
    array = as_array(values, name)
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        raise InputError(
            f"{name} has shape {array.shape}, but y_score has {shape}: to count each cell as a "
            "row they must agree, so of an axis of classes pass the positive one, as in [:, 1]"
        )
    return array.reshape(-1)


def as_column(values: Any, name: str, length: int | None = None) -> NDArray[Any]:
    """An array of one value a row, of which there must be `length` if that is given."""
    column = as_array(values, name)
    if column.ndim != 1:
        # `squeeze()` leaves no axis of a last batch that has one row.
        is_one_row = not column.ndim and hasattr(values, "shape")
        if not is_one_row and (not column.ndim or math.prod(column.shape[1:]) != 1):
            hint = _TWO_WAYS if column.ndim == 2 else ""
            raise InputError(f"{name} must hold one value a row, not shape {column.shape}{hint}")
        column = column.reshape(-1)
    if length is not None and len(column) != length:
        raise InputError(f"{name} has {len(column):,} values, but y_score has {length:,}")
    return column


def checked_each(values: Any, check: Callable[[Any], Any], name: str) -> list[Any]:
    """The slow way, for odd types and to find the place of a bad value."""
    checked: list[Any] = []
    try:
        checked.extend(map(check, values))
    except InputError as error:
        raise InputError(f"{name}[{len(checked)}]: {error}") from None
    return checked


def _holds_tensors(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and hasattr(values[0], "detach")
