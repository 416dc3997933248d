"""What to read from a source, and how."""

from dataclasses import dataclass
from typing import ClassVar, Literal
from zoneinfo import ZoneInfo

from streampr.common.errors import InputError
from streampr.common.options import Names, as_tuple, flag, option
from streampr.common.text import quoted

EPOCH_FORMATS = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Columns:
    """The columns to read. A label or score that is not named is found by its usual names."""

    label: str | None = None
    scores: tuple[str, ...] = ()
    weight: str | None = None
    time: str | None = None
    by: tuple[str, ...] = ()
    id: str | None = None
    labelled: bool = True
    scored: bool = True

    def __post_init__(self) -> None:
        for names in (self.scores, self.by):
            for name in names:
                if names.count(name) > 1:
                    raise InputError(f"the column {quoted(name)} is asked for twice")
        if self.label in self.scores:
            raise InputError(f"{quoted(self.label)} cannot be both the label and a score")

    @property
    def names(self) -> list[str]:
        """Every column that is named, once."""
        names = (self.label, *self.scores, self.weight, self.time, *self.by, self.id)
        return [name for name in dict.fromkeys(names) if name is not None]


@dataclass(frozen=True)
class ReadOptions:
    """Settings for what a source cannot say about itself."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool = True
    decimal: str | None = None
    sheet: str | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    missing: Literal["error", "drop"] = "error"
    pos_label: object = None
    neg_label: object = None
    classes: bool = False

    def __post_init__(self) -> None:
        if self.separator in _SEPARATOR_NAMES:
            object.__setattr__(self, "separator", _SEPARATOR_NAMES[self.separator])
        separator, time_format = self.separator, self.time_format
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise _refusal("separator", "one ASCII character, or 'tab'", separator)
        if self.decimal not in (None, ".", ","):
            raise _refusal("decimal", "'.' or ','", self.decimal)
        if self.missing not in ("error", "drop"):
            raise _refusal("missing", "'error' or 'drop'", self.missing)
        if time_format not in (None, "excel", *EPOCH_FORMATS) and "%" not in str(time_format):
            named = ", ".join(EPOCH_FORMATS)
            wanted = f"a pattern such as '%d/%m/%Y %H:%M', {named} or excel"
            raise _refusal("time-format", wanted, time_format)
        if self.classes and self.pos_label is not None:
            raise InputError("--classes takes each class in turn as positive: drop --pos-label")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise _refusal("encoding", "a name such as gbk or cp1252", self.encoding) from None
        try:
            if self.timezone != "UTC":
                ZoneInfo(self.timezone)
        except (LookupError, ValueError, OSError):
            raise _refusal("timezone", "a name such as Asia/Shanghai", self.timezone) from None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    heading: ClassVar[str] = "Columns"

    label: str | None = option("COL", "The true class. By default: label, y, target or the like.")
    score: Names = option(
        "COL", "A model's scores; repeat for several. By default: score, prob or the like.", ()
    )
    pos_label: object = option("VALUE", "The positive class, unless it is 1, true, yes or such.")
    neg_label: object = option("VALUE", "The negative class, to refuse any other from the start.")
    weight: str | None = option("COL", "Sampling weights.")
    by: Names = option("COL", "Give each value its own result; repeat for combinations.", ())
    time: str | None = option("COL", "The time of each row.")

    def columns(self) -> Columns:
        return Columns(
            label=self.label,
            scores=as_tuple(self.score),
            weight=self.weight,
            time=self.time,
            by=as_tuple(self.by),
        )


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(ColumnOptions):
    heading: ClassVar[str] = "Reading"

    missing: Literal["error", "drop"] = option(
        "error|drop", "Stop at a row with no label or score, or skip it.", "error"
    )
    encoding: str = option("NAME", "The text encoding, such as gbk, utf-16 or cp1252.", "utf-8")
    separator: str | None = option("CHAR", "The field separator, if it is not found by itself.")
    decimal: str | None = option(".|,", "The decimal mark, if the numbers do not settle it.")
    header: bool = flag("The file has no header: name its columns by number, from 1.", True)
    sheet: str | None = option("NAME", "The sheet of an Excel file.")
    time_format: str | None = option("FORMAT", "How times are written, such as '%d/%m/%Y %H:%M'.")
    timezone: str = option("ZONE", "The zone of days, and of times that name none.", "UTC")

    def read_options(self, *, classes: bool = False) -> ReadOptions:
        return ReadOptions(
            missing=self.missing,
            encoding=self.encoding,
            separator=self.separator,
            decimal=self.decimal,
            header=self.header,
            sheet=self.sheet,
            time_format=self.time_format,
            timezone=self.timezone,
            pos_label=self.pos_label,
            neg_label=self.neg_label,
            classes=classes,
        )


def _refusal(option: str, wanted: str, given: object) -> InputError:
    return InputError(f"--{option} must be {wanted}, not {quoted(given)}")
