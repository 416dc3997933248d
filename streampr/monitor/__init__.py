"""Watch a live model: follow its events, join late labels, alert, checkpoint and publish."""

from streampr.monitor.service import Monitor

__all__ = ["Monitor"]
