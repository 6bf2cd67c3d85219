"""One call that serves both threads and coroutines: it blocks the one, and the other awaits it."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Around = Callable[[], contextlib.AbstractContextManager[None]]


class Pending(Generic[T]):
    """What is being done on another thread. It goes on even if whoever awaits it is cancelled."""

    def __init__(self) -> None:
        self._future: Future[T] = Future()
        self._future.set_running_or_notify_cancel()
        self._around: Around = contextlib.nullcontext

    @classmethod
    def ready(cls, value: T) -> "Pending[T]":
        pending = cls()
        pending.settle(lambda: value)
        return pending

    @classmethod
    def in_a_thread(cls, work: Callable[[], T]) -> "Pending[T]":
        """An event loop's own pool of threads may be full of the app's work."""
        pending = cls()
        threading.Thread(target=pending.settle, args=[work], name="tidegate", daemon=True).start()
        return pending

    def settle(self, work: Callable[[], T]) -> None:
        try:
            self._future.set_result(work())
        except Exception as error:  # noqa: BLE001 (Whoever waits is given it.)
            self._future.set_exception(error)

    def waited_within(self, around: Around) -> "Pending[T]":
        """Have whoever waits for it, if anyone does, do so in this context."""
        self._around = around
        return self

    def wait(self) -> T:
        with self._around():
            return self._future.result()

    def wait_unless_async(self) -> "Pending[T]":
        if running_loop() is None:
            self.wait()
        return self

    def __await__(self) -> Generator[Any, None, T]:
        with self._around():
            return (yield from asyncio.wrap_future(self._future).__await__())


def running_loop() -> asyncio.AbstractEventLoop | None:
    with contextlib.suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None
