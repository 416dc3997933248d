"""The options of alerts."""

import os
from datetime import timedelta
from typing import ClassVar, Literal
from urllib.parse import urlsplit

from streampr.common.errors import InputError
from streampr.common.options import Names, option, option_group

# Both are secrets, which a command line would show to every user of the machine.
ADDRESS_VARIABLE, KEY_VARIABLE = "STREAMPR_WEBHOOK", "STREAMPR_WEBHOOK_KEY"


@option_group
class AlertOptions:
    """The rules to check, and where their alerts go."""

    heading: ClassVar[str] = "Alerts"

    alert: Names = option(
        "CONDITION",
        "Fire when this is clearly so: 'roc_auc<0.8', 'flag_rate>baseline'. May be repeated.",
        (),
    )
    false_alarms: float = option("RATE", "The share of stable periods that may fire.", 0.001)
    silence: timedelta | str | None = option(
        "1h", "Fire after this long without predictions. By default: 1h, or two periods if longer."
    )
    webhook: str | None = option("URL", f"POST each alert here. By default: ${ADDRESS_VARIABLE}.")
    webhook_format: Literal["json", "pagerduty", "alertmanager"] = option(
        "json|pagerduty|alertmanager",
        f"What the receiver takes; json suits Slack. Put any key in ${KEY_VARIABLE}.",
        "json",
    )

    def webhook_address(self) -> str | None:
        if self.webhook is not None:
            return self.webhook
        return os.environ.get(ADDRESS_VARIABLE, "").strip() or None

    def webhook_key(self) -> str | None:
        return os.environ.get(KEY_VARIABLE, "").strip() or None

    def check_alerts(self) -> None:
        """Refuse what cannot work. No message cites the address or the key."""
        if not 1e-12 <= self.false_alarms <= 0.5:
            raise InputError(f"false_alarms must be from 1e-12 to 0.5, not {self.false_alarms!r}")
        name, address, key = self.webhook_format, self.webhook_address(), self.webhook_key()
        if name not in ("json", "pagerduty", "alertmanager"):
            raise InputError(
                f"webhook_format must be json, pagerduty or alertmanager, not {name!r}"
            )
        if address is None:
            if name != "json":
                raise InputError(f"the {name} format needs --webhook, or ${ADDRESS_VARIABLE}")
        elif not _is_web_address(address):
            origin = f"${ADDRESS_VARIABLE}" if self.webhook is None else "webhook"
            raise InputError(
                f"{origin} must be an http:// or https:// address in ASCII, without a login"
            )
        elif key is None and name == "pagerduty":
            raise InputError(f"the pagerduty format needs an integration key in ${KEY_VARIABLE}")
        elif key is not None and not (key.isascii() and key.isprintable()):
            raise InputError(f"${KEY_VARIABLE} must be one line of ASCII")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        host = (parts.hostname or "").encode("idna")
        return bool(plain and parts.scheme in ("http", "https") and host and parts.port != 0)
    except ValueError:
        return False
