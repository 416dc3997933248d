"""The entries that derive from another figure: its change, expectation, estimate or average."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from streampr.figures.figure import AVERAGES, SIGNED, Figure, lacking_class
from streampr.figures.formats import mid_sentence
from streampr.metrics.areas import AREAS
from streampr.metrics.baseline.expected import Expected


def derived(plain: Mapping[str, Figure]) -> Iterator[Figure]:
    def like(
        name: str, new_name: str, heading: str, meaning: str, *needs: str, **more: Any
    ) -> Figure:
        """Each text has {} where the plain figure's stands."""
        figure = plain[name]
        inside = str if heading.startswith("{") else mid_sentence
        fields: dict[str, Any] = {
            "name": new_name.format(name),
            "heading": heading.format(inside(figure.heading)),
            "abbreviation": heading.format(inside(figure.short)),
            "meaning": meaning.format(figure.heading),
            "needs": figure.needs | set(needs),
            **dict.fromkeys(("compute", "error", "bounds")),
        }
        return replace(figure, **fields | more)

    def expected(name: str) -> Figure:
        method = getattr(Expected, name)
        return like(
            name,
            "expected_{}",
            "Expected {}",
            "{} that the scores imply, if a score still means what it did in the baseline",
            compute=lambda c: c.expected(method).value,
            error=lambda c: c.expected(method).standard_error,
            section="expected",
            needs=plain[name].needs - {"labels"} | {"baseline"},
            interval=False,
            detail=False,
            undefined=lambda row: (
                "none flagged"
                if name == "precision" and row.get("flag_rate") == 0
                else "no calibration"
            ),
        )

    with_rates = (*AREAS, "precision", "recall")
    for name in AREAS:
        yield like(
            name,
            "{}_change",
            "{} change",
            "{} less the baseline's",
            "baseline",
            section="change",
            limits=SIGNED,
            style="signed",
            undefined=partial(lacking_class, otherwise="not in baseline"),
        )
    yield like(
        "average_precision",
        "{}_at_baseline_rate",
        "{} at the baseline's rate",
        "{}, with negatives weighted to the baseline's positive rate",
        "baseline",
        compute=lambda c: c.summary_at_baseline_rate().average_precision,
        error=lambda c: c.summary_at_baseline_rate().intervals["average_precision"],
        section="change",
        detail=True,
    )
    yield from map(expected, (*with_rates, "positive_rate"))
    for name in with_rates:
        yield like(
            name,
            "estimated_{}",
            "Estimated {}",
            "{}, corrected for the labels still to come",
            "monitor",
            section="estimated",
            interval=True,
        )
    for name in AREAS:
        for average in AVERAGES:
            yield like(
                name,
                f"{average}_{{}}",
                f"{average.capitalize()} {{}}",
                f"{{}}: the {average} average over the classes",
                "classes",
                section="classes",
                interval=False,
            )
