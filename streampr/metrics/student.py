from streampr.metrics.intervals import normal_deviate, t_quantile

__all__ = ["normal_deviate", "t_quantile"]
