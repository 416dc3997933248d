"""Being replaced by `Evaluation.to_text`."""

from streampr.evaluation import Evaluation

as_text = Evaluation.to_text
