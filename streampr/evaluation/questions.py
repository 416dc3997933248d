"""Being replaced by `Request`."""

from streampr.figures.options import AnswerOptions
from streampr.figures.request import Request


class Questions:
    @staticmethod
    def of(options: AnswerOptions, *, classes: bool, max_scores: int | None) -> Request:
        return Request.of(options, given=["classes"] * classes, max_scores=max_scores)
