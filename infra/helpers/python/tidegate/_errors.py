class RetryLater(Exception):
    """Raise this to have the event run again after a wait, as for a model's rate limit."""

    def __init__(self, seconds: float, message: str | None = None) -> None:
        super().__init__(message or f"try again in {seconds} s")
        self.seconds = float(seconds)


class PermanentFailure(Exception):
    """Raise this to dead-letter the event with no more attempts."""


class RunCancelled(Exception):
    """The work must stop.

    `reason` is `stopped`, `over_budget`, `shutdown`, `timed_out`, `taken_over`, `ended` or
    `lease_lost`. A later gate may give others.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(f"the run was cancelled: {reason}")
        self.reason = reason


class CheckpointNotSaved(Exception):
    """A checkpoint was too large, was no JSON, or did not reach the gate."""


class NoTokenForInstallation(Exception):
    """A token store can fail for a moment, so the event is tried again."""
