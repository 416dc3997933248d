"""Tensors, series and lists as NumPy arrays and plain values. No tensor library is imported."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.errors import InputError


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


def _holds_tensors(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and hasattr(values[0], "detach")
