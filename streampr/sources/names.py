"""The matching of the wanted columns with the names that a source has."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.vocabulary import (
    USUAL_NAMES,
    VAGUE_LABELS,
    is_predicted_name,
    is_truth_name,
    likely_columns,
    name_key,
    usual_columns,
)

_LISTED = 20
_MOST_WITNESSES = 16
_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})\]", re.DOTALL)
_NUMBER = re.compile(r"\s*-?[0-9]+([.,][0-9]+)?\s*")


@dataclass(frozen=True)
class ColumnMatch:
    """Where the wanted columns stand in one file or frame."""

    where: str
    names: Sequence[str]
    columns: Columns
    positions: dict[str, int]
    constants: dict[str, str | None]  # from the `key=value` folders above a file
    awaited: dict[str, str]  # JSON keys not seen yet, each with the error if it never comes
    elements: dict[str, int] = field(default_factory=dict)  # the 1 of `probability[1]`
    folders: dict[str, str] = field(default_factory=dict)  # the key that gave each constant

    def leave_out(self, names: Iterable[str]) -> None:
        """Read these witnesses as empty in the chunks that are parsed from now on."""
        for name in names:
            self.positions.pop(name, None)
            self.constants[name] = None


@dataclass(frozen=True)
class ReadRequest:
    """What is wanted of one file or frame."""

    where: str
    columns: Columns
    options: ReadingOptions
    partitions: Mapping[str, str | None] = field(default_factory=dict)

    def match(self, own_names: Sequence[str], *, open_ended: bool = False) -> ColumnMatch:
        """Locate each column. In an open-ended source, one that is absent may still appear."""
        keys = set(map(name_key, own_names))
        names = [*own_names, *(name for name in self.partitions if name_key(name) not in keys)]
        columns = self._filled(names, open_ended)
        match = ColumnMatch(self.where, own_names, columns, {}, {}, {})
        for name in columns.names:
            position, whole = self._position(name, names), name
            if position is None and name in columns.scores and (parts := _ELEMENT.fullmatch(name)):
                whole, match.elements[name] = parts[1], int(parts[2])
                position = self._position(whole, names)
            if position is None and name in columns.scores and whole.endswith(".values"):
                position = self._position(whole.removesuffix(".values"), names)  # a Spark vector
            if position is None and name in columns.only_witnesses:
                match.leave_out([name])
            elif position is None:
                match.awaited[name] = self._unknown(whole, names)
                if not open_ended:
                    raise InputError(f"{self.where}: {match.awaited[name]}")
            elif position < len(own_names):
                match.positions[name] = position
            else:
                match.constants[name] = self.partitions[names[position]]
                match.folders[name] = names[position]
        label = match.positions.get(columns.label or "", -1)
        for name in columns.scores:
            if match.positions.get(name) == label and name not in match.elements:
                raise InputError(f"{self.where}: {quoted(name)} is both the label and a score")
        return match

    def numbers(self, columns: Columns) -> list[str]:
        """The columns that a parser may read as floats, because nothing needs their spelling."""
        time = None if "%" in (self.options.time_format or "") else columns.time
        spelled = {columns.label, columns.group, columns.predicted, *columns.ids, *columns.by}
        scores = columns.scores if columns.scored else ()
        numbers = (*scores, columns.weight, time, columns.count, columns.positives)
        return [name for name in numbers if name and name not in spelled]

    def _filled(self, names: list[str], open_ended: bool) -> Columns:
        columns = self.columns
        if "time" in columns.optional and self._position(columns.time or "", names) is None:
            columns = replace(columns, time=None)
        if "label" in columns.optional and columns.label == "none":
            witnesses = columns.witnesses if columns.scored else ()
            columns = replace(columns, label=None, labelled=False, witnesses=witnesses)
        if columns.labelled and columns.label is None and columns.positives is None:
            label = self._usual("label", names)
            if label is None and "label" not in columns.optional:
                label = self._awaited("label", names, open_ended)
            is_vague = name_key(label or "").split(".")[-1] in VAGUE_LABELS
            columns = replace(columns, label=label, labelled=bool(label), label_in_doubt=is_vague)
        if columns.scored and not columns.scores:
            if columns.classes:
                # Any other column may name a class. The reader narrows them once it sees labels.
                scores = self._free(names, columns)
            else:
                scores = [self._usual("score", names) or self._awaited("score", names, open_ended)]
            columns = replace(columns, scores=tuple(dict.fromkeys(scores)))
        if columns.witnesses is None:
            columns = replace(columns, witnesses=self._witnesses(names, columns))
        return replace(columns, optional=())

    def _free(self, names: list[str], columns: Columns) -> list[str]:
        """The names that have no role yet."""
        wanted = [*columns.names, *(m[1] for m in map(_ELEMENT.fullmatch, columns.scores) if m)]
        taken = {"", *map(name_key, wanted)}
        numbered = {self._numbered(name, names) for name in wanted}
        return [
            name.strip()
            for index, name in enumerate(names)
            if name_key(name) not in taken and index not in numbered
        ]

    def _witnesses(self, names: list[str], columns: Columns) -> tuple[str, ...]:
        """The columns with a telling name, and then those that stand nearest to the label."""
        if columns.classes or (columns.label is not None and not columns.scored):
            return ()
        if columns.predicted is not None and not columns.label_in_doubt:
            return ()
        keys = [name_key(name) for name in names]
        times, places = Counter(keys), {key: index for index, key in enumerate(keys)}
        label = places.get(name_key(columns.label or ""), 0)
        free = [name for name in self._free(names, columns) if times[name_key(name)] == 1]
        dotted = (*names, *columns.names)
        parents = {name[: dot.start()] for name in dotted for dot in re.finditer(r"\.", name)}
        free = [name for name in free if name not in parents]  # null in some JSON, else an object
        free += filter(is_predicted_name, columns.by)

        def rank(name: str) -> tuple[bool, int]:
            is_telling = is_truth_name(name) or is_predicted_name(name)
            return not is_telling, abs(places.get(name_key(name), 0) - label)

        return tuple(sorted(dict.fromkeys(free), key=rank)[:_MOST_WITNESSES])

    def _usual(self, role: str, names: list[str]) -> str | None:
        by = tuple(name for name in self.columns.by if name_key(name) != role)
        found = usual_columns(role, self._free(names, replace(self.columns, by=by)))
        if len(found) > 1:
            raise InputError(
                f"{self.where}: several columns could be the {role} ({_listed(found)}): "
                f"choose with --{role}. {_inventory(names)}"
            )
        return found[0] if found else None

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
        return found[0] if found else self._numbered(name, names)

    def _numbered(self, name: str, names: list[str]) -> int | None:
        """The position of the column that "3" stands for, if no column has that name.

        Where the header holds a number it may be a row, so there only --no-header allows this.
        """
        if not (name.isascii() and name.isdigit() and 0 < int(name[:9]) <= len(names)):
            return None
        return None if any(map(_NUMBER.fullmatch, names)) else int(name) - 1

    def _unknown(self, name: str, names: list[str]) -> str:
        from difflib import get_close_matches

        by_key = {name_key(other)[:100]: other for other in names}
        near = [by_key[key] for key in get_close_matches(name_key(name), by_key, n=1, cutoff=0.7)]
        if name in USUAL_NAMES and (name not in self.columns.names or name in by_key):
            problem = f"no column has a usual name for the {name}: name it with --{name}."
            if not self.columns.scored:
                problem += " If the source lists only the positives, pass --unlabelled negative."
            free = self._free(names, self.columns)
            near = likely_columns(name, free) or [each for each in near if each in free]
        else:
            problem = f"there is no column {quoted(name)}."
        if near:
            problem += f" Did you mean {' or '.join(map(quoted, near[:3]))}?"
        message = f"{problem} {_inventory(names)}"
        if any(_NUMBER.fullmatch(other) and not other.strip().isdigit() for other in names) or (
            name.isdigit() and any(map(_NUMBER.fullmatch, names))
        ):
            message += " If the file has no header, pass --no-header."
        return message


def _inventory(names: list[str]) -> str:
    return f"The columns are {_listed(names)}." if names else "It has no columns."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(quoted, names[:_LISTED])) + more
