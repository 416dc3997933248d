"""What to read from a source, and how."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from streampr.common.errors import InputError
from streampr.common.options import Names, as_tuple, flag, option, option_group
from streampr.common.text import quoted
from streampr.values.columns.times import EPOCH_FORMATS
from streampr.values.labels import Labels

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Columns:
    """The columns to read. A label or score that is not named is found by its usual names."""

    label: str | None = None
    scores: tuple[str, ...] = ()
    weight: str | None = None
    time: str | None = None
    by: tuple[str, ...] = ()
    id: Names | None = None
    labelled: bool = True
    scored: bool = True
    #: Each score column is named after a class.
    classes: bool = False
    count: str | None = None
    positives: str | None = None
    group: str | None = None
    predicted: str | None = None
    #: "label" and "time" are taken if the source has them, and are otherwise settled as None.
    optional: Collection[str] = ()
    #: Other columns that may show the label or the score to be the wrong one, for `misleading`.
    #: None has them chosen, and a part that lacks one reads it as empty.
    witnesses: tuple[str, ...] | None = ()
    #: The label was found by a name that some tools give to the predicted class.
    label_in_doubt: bool = False
    #: The times that matter, in microseconds. A bad row at another is no fault, and not counted.
    time_range: range | None = None

    def __post_init__(self) -> None:
        for names in (self.scores, self.by):
            for name in names:
                if names.count(name) > 1:
                    raise InputError(f"the column {quoted(name)} is asked for twice")
        if self.label in self.scores:
            raise InputError(f"{quoted(self.label)} cannot be both the label and a score")
        if self.predicted is not None and self.predicted == self.label:
            raise InputError(
                f"{quoted(self.label)} cannot be both the true and the predicted class"
            )
        if self.predicted_column is not None and (self.classes or len(self.scores) > 1):
            raise InputError("--predicted belongs to one model of two classes: name one --score")
        if self.positives is not None and self.count is None:
            raise InputError("--positives needs --count, the column of how many rows there are")
        if self.positives is not None and (self.label is not None or self.classes):
            raise InputError("--positives takes the place of a label: drop --label and --classes")

    @property
    def ids(self) -> tuple[str, ...]:
        return as_tuple(self.id)

    @property
    def predicted_column(self) -> str | None:
        """`predicted`, unless it says that there is none."""
        return None if self.predicted == "none" else self.predicted

    @property
    def names(self) -> list[str]:
        """Every column that is named, once."""
        scores = self.scores if self.scored else ()
        names = (self.label, *scores, self.weight, self.time, *self.by, *self.ids)
        others = (self.count, self.positives, self.group, self.predicted_column)
        return [
            name
            for name in dict.fromkeys(names + others + (self.witnesses or ()))
            if name is not None
        ]

    @property
    def only_witnesses(self) -> set[str]:
        """The witnesses that have no other role."""
        return set(self.witnesses or ()) - set(self.by)

    def for_predictions(self, *, id: Names | None) -> "Columns":
        """What to read from predictions whose labels are in another source."""
        return replace(self, label=None, labelled=False, id=id)

    def for_labels(
        self, *, id: Names | None, time: str | None = None, optional: Collection[str] = ()
    ) -> "Columns":
        """What to read from that other source. With classes, it needs the settled `scores`."""
        return Columns(
            self.label,
            self.scores if self.classes else (),
            time=time,
            id=id,
            scored=False,
            classes=self.classes,
            optional=optional,
        )


@option_group
class ColumnOptions:
    """The options that say which column is what."""

    heading: ClassVar[str] = "Columns"

    label: str | None = option("COL", "The true class. By default: label, y, target or the like.")
    score: Names = option(
        "COL", "A model's scores; repeat for several. By default: score, prob or the like.", ()
    )
    pos_label: object = option("VALUE", "The positive class, unless it is 1, true, yes or such.")
    neg_label: object = option("VALUE", "The negative class, to refuse any other from the start.")
    ignore_label: object = option("VALUE", "Skip and count rows with this label; repeatable.", ())
    predicted: str | None = option("COL", "The predicted class, if the score is its confidence.")
    weight: str | None = option("COL", "Sampling weights.")
    by: Names = option("COL", "Give each value its own result; repeat for combinations.", ())
    time: str | None = option("COL", "The time of each row.")

    def columns(self, **changes: Any) -> Columns:
        """The columns that these options ask for, with changes to any field of `Columns`."""
        one = ("label", "weight", "time", "predicted", "count", "positives", "group")
        named: dict[str, Any] = {each: _one_name(each, getattr(self, each, None)) for each in one}
        named |= {"scores": column_names("score", self.score), "by": column_names("by", self.by)}
        return Columns(**named | changes)

    def class_labels(self) -> Labels:
        """The classes that these options name."""
        return Labels.named(self.pos_label, self.neg_label, self.ignore_label)


@option_group
class ReadingOptions(ColumnOptions):
    """The options for what a source cannot say about itself."""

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

    def reading(self) -> "ReadingOptions":
        """These options alone, checked, and without those of any class that inherits them."""
        own = {each.name: getattr(self, each.name) for each in fields(ReadingOptions)}
        for name in ("encoding", "separator", "sheet", "time_format", "timezone"):
            if not isinstance(own[name], str | None):
                raise _refusal(name.replace("_", "-"), "text", own[name])
        separator = own["separator"] = _SEPARATOR_NAMES.get(own["separator"], own["separator"])
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise _refusal("separator", "one ASCII character, or 'tab'", separator)
        if self.decimal not in (None, ".", ","):
            raise _refusal("decimal", "'.' or ','", self.decimal)
        if self.missing not in ("error", "drop"):
            raise _refusal("missing", "'error' or 'drop'", self.missing)
        time_format = self.time_format
        if time_format not in (None, "excel", *EPOCH_FORMATS) and "%" not in str(time_format):
            named = ", ".join(EPOCH_FORMATS)
            wanted = f"a pattern such as '%d/%m/%Y %H:%M', {named} or excel"
            raise _refusal("time-format", wanted, time_format)
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError, TypeError):
            raise _refusal("encoding", "a name such as gbk or cp1252", self.encoding) from None
        try:
            if self.timezone != "UTC":
                ZoneInfo(self.timezone)
        except (LookupError, ValueError, OSError, TypeError):
            raise _refusal("timezone", "a name such as Asia/Shanghai", self.timezone) from None
        return ReadingOptions(**own)


@option_group
class CountOptions(ReadingOptions):
    """The reading options that only a whole evaluation takes."""

    heading: ClassVar[str] = "Columns"

    count: str | None = option("COL", "How many identical rows each row stands for.")
    positives: str | None = option("COL", "How many of --count are positive, in place of a label.")
    group: str | None = option(
        "COL", "A user, patient or the like, whose rows are not independent."
    )


def column_names(option: str, given: object) -> tuple[str, ...]:
    """The one or several names that an option holds, each once."""
    several = isinstance(given, Collection) and not isinstance(given, str | bytes)
    names = list(given) if several else [] if given is None else [given]  # type: ignore[call-overload]
    return as_tuple([_one_name(option, name, "a name, or a list of names") or "" for name in names])


def _one_name(option: str, given: object, wanted: str = "one column's name") -> str | None:
    if given is not None and not isinstance(given, str):
        hint = f": write {str(given)!r} for a column of that name or number" * (type(given) is int)
        raise InputError(f"{option} must be {wanted}, not {given!r:.60}{hint}")
    return given


def _refusal(option: str, wanted: str, given: object) -> InputError:
    return InputError(f"--{option} must be {wanted}, not {quoted(given)}")
