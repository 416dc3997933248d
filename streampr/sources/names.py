"""Find the wanted columns among the names that a source has."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import Columns, ReadingOptions

# The second group of each counts only when the first is absent: beside a probability,
# "prediction" is usually the predicted class.
USUAL_NAMES = {
    "label": (
        "label labels y y_true target truth ground_truth true_label actual 标签 真实标签",
        "class outcome obs",
    ),
    "score": (
        "score scores y_score prob proba probability y_prob y_proba y_pred_proba 分数 得分 概率",
        "prediction predictions pred y_pred logit",
    ),
}
_LISTED = 20
_SOUNDS_LIKE_A_SCORE = re.compile("prob|score|confidence", re.IGNORECASE)


@dataclass(frozen=True)
class Match:
    """Where the wanted columns stand in one file or frame."""

    where: str
    names: Sequence[str]
    columns: Columns
    positions: dict[str, int]
    constants: dict[str, str | None]  # from the `key=value` folders above a file
    awaited: dict[str, str]  # JSON keys not seen yet, each with the error if it never comes


@dataclass(frozen=True)
class Request:
    """What is wanted of one file or frame."""

    where: str
    columns: Columns
    options: ReadingOptions
    partitions: Mapping[str, str | None] = field(default_factory=dict)

    def match(self, own_names: Sequence[str], *, open_ended: bool = False) -> Match:
        """Locate each column. In an open-ended source, one that is absent may still appear."""
        keys = set(map(name_key, own_names))
        names = [*own_names, *(name for name in self.partitions if name_key(name) not in keys)]
        columns = self._filled(names, open_ended)
        match = Match(self.where, own_names, columns, {}, {}, {})
        for name in columns.names:
            position = self._position(name, names)
            if position is None:
                match.awaited[name] = self._unknown(name, names)
                if not open_ended:
                    raise InputError(f"{self.where}: {match.awaited[name]}")
            elif position < len(own_names):
                match.positions[name] = position
            else:
                match.constants[name] = self.partitions[names[position]]
        return match

    def numbers(self, columns: Columns) -> list[str]:
        """The columns that a parser may read as floats, because nothing needs their spelling."""
        time = None if "%" in (self.options.time_format or "") else columns.time
        spelled = (columns.label, columns.group, columns.predicted, *columns.ids, *columns.by)
        scores = columns.scores if columns.scored else ()
        numbers = (*scores, columns.weight, time, columns.count, columns.positives)
        return [name for name in numbers if name and name not in spelled]

    def _filled(self, names: list[str], open_ended: bool) -> Columns:
        columns = self.columns
        if "time" in columns.optional and self._position(columns.time or "", names) is None:
            columns = replace(columns, time=None)
        if columns.labelled and columns.label is None and columns.positives is None:
            label = self._usual("label", names)
            if label is None and "label" not in columns.optional:
                label = self._awaited("label", names, open_ended)
            columns = replace(columns, label=label, labelled=label is not None)
        if columns.scored and not columns.scores:
            if columns.classes:
                # Any other column may name a class. The reader narrows them once it sees labels.
                taken = {"", *map(name_key, columns.names)}
                scores = [name.strip() for name in names if name_key(name) not in taken]
            else:
                scores = [self._usual("score", names) or self._awaited("score", names, open_ended)]
            columns = replace(columns, scores=tuple(dict.fromkeys(scores)))
        return replace(columns, optional=())

    def _usual(self, role: str, names: list[str]) -> str | None:
        by = tuple(name for name in self.columns.by if name_key(name) != role)
        taken = set(map(name_key, replace(self.columns, by=by).names))
        free = [name.strip() for name in names if name_key(name) not in taken]
        for rank, group in enumerate(map(str.split, USUAL_NAMES[role])):
            found = [name for name in free if name_key(name) in group]
            found = found or [name for name in free if name_key(name.split(".")[-1]) in group]
            if found and rank and role == "score":
                found = list(dict.fromkeys([*found, *filter(_SOUNDS_LIKE_A_SCORE.search, free)]))
            if len(set(found)) > 1:
                raise InputError(
                    f"{self.where}: several columns could be the {role} ({_listed(found)}): "
                    f"choose with --{role}. {_inventory(names)}"
                )
            if found:
                return found[0]
        return None

    def _awaited(self, role: str, names: list[str], open_ended: bool) -> str:
        if open_ended:
            return role
        raise InputError(f"{self.where}: {self._unknown(role, names)}")

    def _position(self, name: str, names: list[str]) -> int | None:
        found = [index for index, other in enumerate(names) if other.strip() == name.strip()]
        key = name_key(name)
        found = found or [index for index, other in enumerate(names) if name_key(other) == key]
        if len(found) > 1:
            places = " and ".join(str(index + 1) for index in found[:_LISTED])
            raise InputError(
                f"{self.where}: duplicate column name {quoted(name)} in the header "
                f"(columns {places}): rename all but one"
            )
        if not found and not self.options.header:
            return self._position(f"column_{name}", names) if name.isdigit() else None
        return found[0] if found else None

    def _unknown(self, name: str, names: list[str]) -> str:
        from difflib import get_close_matches

        if name in USUAL_NAMES and name not in self.columns.names:
            problem = f"no column has a usual name for the {name}: name it with --{name}."
        else:
            problem = f"there is no column {quoted(name)}."
        by_key = {name_key(other)[:100]: other for other in names}
        for near in get_close_matches(name_key(name), by_key, n=1):
            problem += f" Did you mean {quoted(by_key[near])}?"
        message = f"{problem} {_inventory(names)}"
        if any(re.fullmatch(r"-?\d+[.,]\d+", other.strip()) for other in names):
            message += " If the file has no header, pass --no-header."
        return message


def name_key(name: str) -> str:
    """One spelling for "Y True", "y_true" and " y-true"."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip("\ufeff\u200b \t\r\n")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", plain)


def _inventory(names: list[str]) -> str:
    return f"The columns are {_listed(names)}." if names else "It has no columns."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(quoted, names[:_LISTED])) + more
