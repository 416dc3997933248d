"""The options of alerts."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from streampr.common.atomic import StrPath
from streampr.common.options import Names, option


@dataclass(frozen=True, kw_only=True)
class AlertOptions:
    heading: ClassVar[str] = "Alerts"

    alert: Names = option(
        "CONDITION", "Fire when this is clearly so: 'roc_auc<0.8'. May be repeated.", ()
    )
    baseline: StrPath | None = option("STATE", "Fire on a fall from this result of eval --save.")
    false_alarms: float = option("RATE", "The share of stable periods that may fire.", 0.001)
    silence: timedelta | str | None = option(
        "1h", "Fire after this long without predictions. By default: 1h, or two periods if longer."
    )
    webhook: str | None = option("URL", "POST each alert here, as JSON.")
