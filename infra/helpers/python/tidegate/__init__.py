"""Lets an app behind Tidegate acknowledge first, work later, and report when the work ends."""

from ._bolt import gate_bolt
from ._current import Run, current_run
from ._errors import CheckpointNotSaved, PermanentFailure, RetryLater, RunCancelled
from ._plain import run_gated, start_gated, start_gated_async
from ._shutdown import drain
from ._signals import watch_sigterm as _watch_sigterm

__all__ = [
    "CheckpointNotSaved",
    "PermanentFailure",
    "RetryLater",
    "Run",
    "RunCancelled",
    "current_run",
    "drain",
    "gate_bolt",
    "run_gated",
    "start_gated",
    "start_gated_async",
]

# Only the main thread may do this, and an app that serves on others never calls the helper from it.
_watch_sigterm()
