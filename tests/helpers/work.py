"""What every Python app here does with a message. Its first word says how."""

import os
import time

from tidegate import PermanentFailure, RetryLater, RunCancelled, current_run

HOST, PORT = "127.0.0.1", int(os.environ["PORT"])

tried: set[str] = set()


def say(line: str) -> None:
    """In one write, so that threads do not mix their lines."""
    os.write(1, f"{line}\n".encode())


def begin(text: str) -> float:
    """Give the seconds that the work takes."""
    how, seconds, *_ = text.split()
    is_first_try = text not in tried
    tried.add(text)
    say(f"run began at {time.time() * 1000:.0f}")
    if how == "throw" and is_first_try:
        raise ConnectionError("the model is down")
    if how == "postpone" and is_first_try:
        raise RetryLater(float(seconds))
    if how == "refuse":
        raise PermanentFailure("no such plant")
    return float(seconds) if how == "work" else 0


def work(text: str) -> None:
    run = current_run()
    run.cancelled.wait(begin(text))
    try:
        run.raise_if_cancelled()
        say("run ended")
    except RunCancelled as cancellation:
        # It returns quietly, which must not pass for a success.
        say(str(cancellation))
