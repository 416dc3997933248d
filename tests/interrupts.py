"""Ctrl-C at a chosen moment."""

import sys
from inspect import CO_GENERATOR
from itertools import count


def interrupted(operation, subject, step):
    """Whether `operation(subject)` was stopped, at the step of that number in streampr's code.

    Python raises KeyboardInterrupt on entering a function, or on leaving one written in C.
    """
    steps = count()

    def interrupt(frame, event, argument):
        # A generator may be entered only to be closed, and an error there would be ignored.
        ours = (
            "streampr" in frame.f_globals["__name__"] and not frame.f_code.co_flags & CO_GENERATOR
        )
        if ours and event in ("call", "c_return") and next(steps) == step:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        operation(subject)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
