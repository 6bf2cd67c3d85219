"""Which end is reported for work that failed or was cancelled."""

from ._errors import PermanentFailure, RetryLater, RunCancelled
from ._lease import End
from ._post import Content

LONGEST_ERROR = 1000


def end_of_cancelled(cancellation: RunCancelled, finished: End | None) -> End:
    """`finished` is the work's own end, if it returned and never heard of the cancellation.

    Work that returns quietly because of one has not been done.
    """
    if cancellation.reason == "shutdown":
        # To hand finished work back would have it answer twice.
        return finished or End("handback", Content(_describe(cancellation)))
    if cancellation.reason == "over_budget" and finished:
        # Its person has their answer, and is owed no apology.
        return finished
    return end_of_failure(cancellation)


def end_of_failure(error: BaseException) -> End:
    # A task group wraps even a lone error.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RetryLater):
        wait = {"Retry-After": f"{max(0, error.seconds):.3f}"}
        return End("retry", Content(_describe(error), wait))
    verb = "fail" if isinstance(error, PermanentFailure) else "retry"
    return End(verb, Content(_describe(error)))


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:LONGEST_ERROR]
