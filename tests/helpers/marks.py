"""How an app tells its test what it does."""

import json
import os
import time
from typing import Any

_seen: set[str] = set()


def is_first(key: str) -> bool:
    was_seen = key in _seen
    _seen.add(key)
    return not was_seen


def mark(what: str, **facts: Any) -> None:
    """In one write, so that threads do not mix their lines."""
    facts |= {"at": time.time(), "pid": os.getpid()}
    os.write(1, f"run {what} {json.dumps(facts)}\n".encode())
