"""Scores that stand in a list, in a Spark vector, or in text such as "[0.1, 0.9]"."""

import re

import numpy as np
import polars as pl

from streampr.common.arrays import Floats
from streampr.values.columns.flaws import Flaw
from streampr.values.columns.numbers import read_numbers

_SUM_TOLERANCE = 0.011  # a pair may have been rounded to two decimals
_LIST = r"\[([^\[\]]*)\]"
# A sparse vector of Spark's in JSON, and as Spark prints it: (2,[1],[1.0]).
_SPARSE = r"""indices["']: *\[|^\s*\(\d+, *\["""
_CHOOSE = "add the index of the score to the column's name, counted from 0, as in [1]"
_NOT_A_PAIR = "{value} is neither one number nor a pair that sums to 1: " + _CHOOSE
_UNKNOWN_ORDER = "only the labels 0 and 1 tell which of {value} is the positive class: " + _CHOOSE


def is_vector(keys: list[str]) -> bool:
    """Whether the fields of a struct, or of a JSON object, are those of a Spark vector."""
    return {"type", "values"} <= set(keys) <= {"type", "size", "indices", "values"}


def read_scores(
    column: pl.Series, decimal: str | None, index: int | None, of_pair: int | None
) -> tuple[Floats, list[Flaw]]:
    """The column as scores, and its flaws.

    Of a list, the element at `index` is taken. Without one, a list of one is its value, and of a
    pair of probabilities the one at `of_pair` is taken, if the labels tell which that is.
    """
    lists = as_lists(column, wanted=index is not None)
    if lists is None:
        return read_numbers(column, decimal)

    def element(place: int) -> tuple[Floats, list[Flaw]]:
        return read_numbers(lists.list.get(place, null_on_oob=True), ".")

    sizes = lists.list.len().fill_null(0).to_numpy()
    if index is not None:
        scores, flaws = element(index)
        short = (sizes > 0) & (sizes <= index)
        return scores, [Flaw(short, f"{{value}} has no element [{index}]"), *flaws]
    (first, flaws), (last, more) = element(0), element(-1)
    with np.errstate(invalid="ignore"):
        is_off = (np.abs(first + last - 1) > _SUM_TOLERANCE) | (first < 0) | (last < 0)
    unfit = (sizes > 2) | ((sizes == 2) & is_off)
    unsure = [Flaw(unfit, _NOT_A_PAIR), Flaw((sizes == 2) & (of_pair is None), _UNKNOWN_ORDER)]
    return last if of_pair else first, [*unsure, *flaws, *more]


def as_lists(column: pl.Series, *, wanted: bool) -> pl.Series | None:
    """The column with the type List, or None if it holds none and none is `wanted`."""
    dtype = column.dtype
    if isinstance(dtype, pl.Struct) and is_vector([field.name for field in dtype.fields]):
        if column.struct.field("type").eq(0).any():
            return _from_text(column.struct.json_encode().set(column.is_null(), None))
        return column.struct.field("values")
    if isinstance(dtype, pl.Array):
        return column.arr.to_list()
    if isinstance(dtype, pl.List):
        return column
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        return _from_text(text) if wanted or text.str.contains("[", literal=True).any() else None
    return column.reshape((-1, 1)).arr.to_list() if wanted and len(column) else None


def _from_text(text: pl.Series) -> pl.Series:
    """Python and JSON write commas between the numbers, and NumPy only spaces."""
    if len(sparse := text.str.contains(_SPARSE).arg_true()):
        text = text.clone().scatter(sparse, [_dense(each) for each in text.gather(sparse)])
    inside = text.str.extract(r"^[^\[]*\[+([^\[\]]*)\]+[^\[]*$")
    lists = inside.str.extract_all(r"""[^\s,"']+""")
    return lists.zip_with(inside.is_not_null(), text.reshape((-1, 1)).arr.to_list())


def _dense(vector: str) -> str:
    """A sparse vector with its zeros. One that makes no sense is left for the checks to cite."""
    size = re.search(r"""(?:size["']: *"?|\()(\d{1,4})\b""", vector)
    lists = [re.findall(r'[^\s,"]+', each) for each in re.findall(_LIST, vector)]
    if size is None or len(lists) != 2 or len(lists[0]) != len(lists[1]):
        return vector
    known = dict(zip(*lists, strict=True))
    return f"[{','.join(known.get(str(place), '0') for place in range(int(size[1])))}]"
