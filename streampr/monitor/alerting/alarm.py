"""The state of one alert, for one model and segment, as period follows period."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streampr.monitor.alerting.evidence import (
    SPANS,
    Estimate,
    critical_fall,
    fall,
    pool,
    smallest_fall,
)

OK, FIRING, RESOLVED = "ok", "firing", "resolved"
# A fall of fewer standard errors than this is no reason to go on firing.
CALM = 2.0
# A false alarm lasts several periods, and real tails are heavier than normal ones. Each test gets
# this many times less than its even share, which scripts/alert_simulation.py shows to be enough.
LINGERING = 10


@dataclass
class Alarm:
    """`value` is the pooled metric of the last `periods` periods that decided the state."""

    state: str = OK
    since: int | None = None
    value: float | None = None
    periods: int = 0
    detectable_fall: float | None = None
    fired_at_value: float = 0.0
    usable: int = 0  # periods since it last resolved: earlier ones would make it fire again

    def check(self, history: Sequence[Estimate], reference: Estimate, chance: float) -> None:
        """Judge the newest period. Noise alone keeps it firing in less than `chance` of them."""
        self.usable = min(self.usable + 1, SPANS[-1])
        history = history[-self.usable :]
        pooled = {min(span, len(history)): pool(history[-span:]) for span in SPANS}
        pooled = {span: each for span, each in pooled.items() if each.sufficient}
        if not (pooled and reference.sufficient) or _lacks_labels(history[-1]):
            if self.state != FIRING:  # knowing nothing is no recovery
                self.state = _shortage(history, reference)
                self.value, self.periods, self.detectable_fall = None, 0, None
            return
        critical = critical_fall(chance / len(SPANS) / LINGERING)
        falls = {span: fall(each, reference) for span, each in pooled.items()}
        span = max(falls, key=falls.__getitem__)
        if self.state == FIRING:
            if recovery := self._recovery(pooled, falls, reference):
                self.state, self.usable, span = OK, 1, recovery
        elif falls[span] > critical:
            self.state, self.fired_at_value = FIRING, pooled[span].value
        else:
            self.state, span = OK, min(pooled)
        self.value, self.periods = pooled[span].value, span
        self.detectable_fall = smallest_fall(pooled[max(pooled)], reference, critical)

    def _recovery(
        self, pooled: dict[int, Estimate], falls: dict[int, float], reference: Estimate
    ) -> int | None:
        """The span that shows a recovery: all look well, or one is well and clearly better."""
        calm = CALM if math.isfinite(reference.positives) else 0.0  # a limit has to be met
        well = [span for span in pooled if falls[span] <= calm]
        if len(well) == len(pooled):
            return well[0]
        worst = Estimate(self.fired_at_value)
        return next((span for span in well if fall(pooled[span], worst) < -CALM), None)


def _lacks_labels(period: Estimate) -> bool:
    return not period.sufficient and period.labelled_share < 0.5


def _shortage(history: Sequence[Estimate], reference: Estimate) -> str:
    if not reference.sufficient:
        return "too small a baseline"
    if _lacks_labels(history[-1]):
        return "too few labels"
    if sum(each.positives - each.negatives for each in history) > 0:
        return "too few negatives"
    return "too few positives"
