"""The options that ask for figures."""

from typing import ClassVar

from streampr.common.atomic import StrPath
from streampr.common.options import Names, flag, option, option_group
from streampr.figures.catalogue import FIGURES

_ON_REQUEST = ", ".join(name for name, figure in FIGURES.items() if figure.included == "named")


@option_group
class FigureOptions:
    """The figures of both `eval` and the monitor."""

    heading: ClassVar[str] = "Figures"

    threshold: float | None = option("T", "Add the counts and rates of flagging score >= T.")
    metric: Names = option("NAME", f"Add a figure: {_ON_REQUEST}. May be repeated.", ())
    partial_auc: float | None = option("FPR", "Add the standardised ROC AUC up to this FPR.")
    prevalence: float | None = option(
        "RATE", "Give precision, AP and losses at this positive rate."
    )
    baseline: StrPath | None = option("STATE", "Compare with an evaluation saved by eval --save.")


@option_group
class CheckOptions:
    """The conditions of a release gate."""

    heading: ClassVar[str] = "Checks"

    check: Names = option(
        "CONDITION",
        "Exit with 1 unless each model meets it: 'roc_auc>=0.9', 'ks>=baseline'. May be repeated.",
        (),
    )
    check_segments: bool = flag("Hold every segment to the checks too.")


@option_group
class ResultOptions(CheckOptions, FigureOptions):
    """The options that shape a result once the rows are in: figures, checks and a goal."""

    heading: ClassVar[str] = "Best threshold"

    maximize: str | None = option(
        "GOAL", "Find the best by f1 (f2, f0.5, ...), youden, mcc, recall or precision."
    )
    min_precision: float | None = option("RATE", "Find the best recall at this precision or more.")
    min_recall: float | None = option("RATE", "Find the best precision at this recall or more.")
    max_fpr: float | None = option("RATE", "Find the best recall at this FPR or less.")
    fp_cost: float | None = option("COST", "Find the cheapest, at this cost of a false positive.")
    fn_cost: float | None = option("COST", "The cost of a false negative. One left out is 1.")
