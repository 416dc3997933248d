from streampr.metrics.areas import precision_steps

__all__ = ["precision_steps"]
