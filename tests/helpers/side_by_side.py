"""Runs tests a few at a time. Each has its own processes and ports, and mostly waits."""

import unittest
from concurrent.futures import ThreadPoolExecutor, as_completed


class SideBySide(unittest.TestSuite):
    def __init__(self, tests, width):
        super().__init__(each_of(tests))
        self._width = width

    def run(self, result, debug=False):
        pool = ThreadPoolExecutor(self._width)
        try:
            for finished in as_completed(pool.submit(_record, test) for test in self):
                for name, arguments in finished.result():
                    getattr(result, name)(*arguments)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return result


def each_of(tests):
    for test in tests:
        yield from each_of(test) if isinstance(test, unittest.TestSuite) else [test]


def _record(test):
    """Gives what the test told its result, to be passed on from one thread."""
    calls = []

    class Recorder:
        failfast = False

        def __getattr__(self, name):
            return lambda *arguments: calls.append((name, arguments))

    test.run(Recorder())
    return calls
