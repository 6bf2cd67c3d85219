"""The deploy scenarios at their true length, with no setting at the gate or in the helper.

They take eight minutes, so CI runs the shortened ones of test_frameworks.py. To run these:

    PYTHONPATH=tests target/peers/bin/python -m unittest helpers.at_defaults
"""

import statistics

from helpers.platforms import Linear
from helpers.rig import Rig, node, python
from helpers.scenarios.deploys import Replicas
from helpers.side_by_side import SideBySide


def load_tests(_loader, tests, _pattern):
    return SideBySide(tests, width=tests.countTestCases())


class AtDefaults(Replicas):
    grace, short_turn, long_turn = None, 5, 60

    def report(self, figures):
        print(f"\n{type(self).__name__}: {figures}")

    def test_ten_restarts(self):
        waits, exits = self.restart_ten_times()
        self.report(
            f"{len(self.turns)} turns and {len(waits)} hand-backs. Each went on after"
            f" {statistics.median(waits):.2f} s (median) and {max(waits):.2f} s (worst)."
            f" The slowest exit took {max(exits):.1f} s."
        )

    def test_a_kill(self):
        self.start_replicas()
        self.report(f"it went on {self.kill_one(lease=60, longest_back_off=6):.1f} s after a kill.")

    def test_a_turn_of_seven_minutes_finishes(self):
        self.start_both()
        self.say("work 420")
        self.await_outcomes("handled", seconds=440)
        self.assertEqual(self.story(), ["began", "ended"])


class BoltForJavaScript(AtDefaults, Rig):
    command = node("bolt_app.js")


class BoltForPython(AtDefaults, Rig):
    command = python("bolt_app.py")


class AsyncBoltForPython(AtDefaults, Rig):
    command = python("async_bolt_app.py")


class ChatSdkOnSlack(AtDefaults, Rig):
    command = node("chat_app.js")


class LinearsSdk(AtDefaults, Rig):
    command, platform = node("linear_app.js"), Linear
