"""Lets an app behind Tidegate acknowledge first, work later, and report when the work ends."""

from ._bolt import gate_bolt
from ._errors import PermanentFailure, RetryLater, RunCancelled
from ._run import Run, current_run, run_gated

__all__ = [
    "PermanentFailure",
    "RetryLater",
    "Run",
    "RunCancelled",
    "current_run",
    "gate_bolt",
    "run_gated",
]
