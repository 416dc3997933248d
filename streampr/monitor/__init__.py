"""The monitor, which watches a live model.

Events come from calls (`api`) or from logs (`command`, `following`). Either way they go through
one `pipeline`: `storing`, `measuring`, `estimating`, `alerting` and `publishing`.
"""

from streampr.monitor.api import Monitor

__all__ = ["Monitor"]
