"""What differs between Bolt's `App` and its `AsyncApp`.

The helper's logic is written once, as coroutines. For `App`, all that they await is done by
blocking, so they never suspend, and run to their end with no event loop.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._run import GatedRun
from ._waiting import Pending

T = TypeVar("T")
Function = Callable[..., Any]
CoroutineFunction = Callable[..., Coroutine[Any, Any, Any]]


class Style(ABC):
    # The names that Bolt has for these.
    dispatch: str
    middleware_list: str
    before_authorize: str
    listeners: str
    error_handler: str
    process: str
    matches: str

    @abstractmethod
    async def call(self, function: Function, /, *positional: Any, **named: Any) -> Any:
        """Call one of Bolt's functions, or the app's."""

    @abstractmethod
    def adapt(self, function: CoroutineFunction) -> Function:
        """Make one of the helper's functions fit for Bolt to call."""

    @abstractmethod
    async def block(self, work: Callable[[], T]) -> T:
        """Do what blocks."""

    @abstractmethod
    async def begin(self, run: GatedRun) -> bool: ...

    def hook(self, target: Any, name: str, around: CoroutineFunction) -> None:
        """Replace a method, unless that has been done. `around` is first given the original."""
        method = getattr(target, name)
        if not getattr(method, "is_tidegates", False):

            async def hooked(*positional: Any, **named: Any) -> Any:
                return await around(functools.partial(self.call, method), *positional, **named)

            replacement: Any = self.adapt(hooked)
            replacement.is_tidegates = True
            setattr(target, name, replacement)


class Sync(Style):
    dispatch = "dispatch"
    middleware_list = "_middleware_list"
    before_authorize = "_before_authorize"
    listeners = "_listeners"
    error_handler = "_middleware_error_handler"
    process = "process"
    matches = "matches"

    async def call(self, function: Function, /, *positional: Any, **named: Any) -> Any:
        return function(*positional, **named)

    def adapt(self, function: CoroutineFunction) -> Function:
        @functools.wraps(function)
        def blocking(*positional: Any, **named: Any) -> Any:
            try:
                function(*positional, **named).send(None)
            except StopIteration as end:
                return end.value
            raise RuntimeError("a coroutine for Bolt's sync App has suspended")

        return blocking

    async def block(self, work: Callable[[], T]) -> T:
        return work()

    async def begin(self, run: GatedRun) -> bool:
        return run.begin().wait()


class Async(Style):
    dispatch = "async_dispatch"
    middleware_list = "_async_middleware_list"
    before_authorize = "_async_before_authorize"
    listeners = "_async_listeners"
    error_handler = "_async_middleware_error_handler"
    process = "async_process"
    matches = "async_matches"

    async def call(self, function: Function, /, *positional: Any, **named: Any) -> Any:
        return await function(*positional, **named)

    def adapt(self, function: CoroutineFunction) -> Function:
        return function

    async def block(self, work: Callable[[], T]) -> T:
        return await Pending.in_a_thread(work)

    async def begin(self, run: GatedRun) -> bool:
        return await run.begin_async()
