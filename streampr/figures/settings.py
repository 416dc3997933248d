from streampr.metrics.intervals import CONFIDENCE_LEVEL

__all__ = ["CONFIDENCE_LEVEL"]
