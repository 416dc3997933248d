from streampr.metrics.confusion import as_score

__all__ = ["as_score"]
