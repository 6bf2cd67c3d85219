"""What a deploy costs, whether of the app or of the gate."""

import contextlib
import itertools
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from helpers.balancer import balancer
from helpers.scenarios.runs import most_at_once
from loopback import ROOT, free_port, serving

LAST_RELEASE = "b4e5b7a"
# tests/upgrade/build makes it.
LAST_RELEASES_GATE = ROOT / "target/upgrade/target/debug/tidegate"
# How long a balancer goes on sending to a replica that has been told to stop.
BALANCERS_LAG = 0.3
# How long the gate waits after a lease has lapsed, in case the app's clock is slow.
CLOCK_SKEW = 2
# With which the apps' own handlers exit.
OWN_STATUS = 7


class Shutdowns:
    # How the app exits at SIGTERM with no helper.
    usual_status = -signal.SIGTERM
    ends_of_a_stuck_run = ([],)

    def check_shutdown(self, *traits, signal_number=signal.SIGTERM, status=OWN_STATUS):
        app = self.start_app(*traits, grace=2)
        self.say("tidy 0.5", 1, tidegate=self.grant("long"))
        self.say("work 1.5", 2, tidegate=self.grant("short"))
        self.await_marks("began", 2)
        app.send_signal(signal_number)
        self.assertEqual(app.wait(10), status)
        self.assertEqual(self.story(), ["began", "began", "ended", "shutdown"])
        self.assertEqual(self.callbacks("short"), ["alive", "done"])
        self.assertEqual(self.callbacks("long"), ["alive", "checkpoint", "handback"])
        self.assertEqual(len(self.marks("signalled")), int(status == OWN_STATUS))

    def await_refusal(self, status):
        """Offers runs until a signal has taken effect, and gives the name of the one refused."""
        for number in range(1, 100):
            name = f"late{number}"
            body = self.platform.message(f"work 0 {name}", number, tidegate=self.grant(name))
            if (answer := self.send(body)[0]) != 200:
                break
        self.assertEqual(answer, status)
        return name

    def test_at_sigterm_short_runs_finish_and_long_ones_are_handed_back(self):
        self.check_shutdown(status=self.usual_status)

    def test_the_same_with_a_handler_of_the_apps_from_before_the_helper(self):
        self.check_shutdown("handler-before")

    def test_the_same_with_a_handler_of_the_apps_from_after_the_helper(self):
        self.check_shutdown("handler-after")

    def test_the_same_at_the_frameworks_own_stop_or_a_drain(self):
        self.check_shutdown(signal_number=signal.SIGUSR2)

    def test_a_run_that_will_not_stop_is_not_handed_back_and_does_not_hold_up_the_exit(self):
        app = self.start_app(grace=0)
        self.say("tidy 6", tidegate=self.grant("stuck"))
        self.await_marks("began")
        app.terminate()
        with self.assertRaises(subprocess.TimeoutExpired):
            app.wait(3)
        self.assertEqual(self.callbacks("stuck"), ["alive"])
        self.assertEqual(app.wait(2.5), self.usual_status)
        self.assertIn(self.callbacks("stuck")[1:], self.ends_of_a_stuck_run)

    def test_while_it_drains_it_refuses_runs_and_still_hears_of_stops(self):
        app = self.start_app()
        self.slack.statuses["/long/alive"] = [200] + [(410, "stopped")] * 2
        self.say("work 60", tidegate=self.grant("long"))
        self.await_marks("began")
        app.terminate()
        name = self.await_refusal(503)

        # The process may be gone before it has answered.
        with contextlib.suppress(OSError):
            self.send(self.platform.stop(tidegate=self.grant("stop", is_stop=True)))
        self.assertEqual(app.wait(10), self.usual_status)
        self.assertEqual((self.callbacks(name), self.story(f"work 0 {name}")), ([], []))
        self.assertEqual(
            (self.story("work 60"), self.callbacks("long")[-1]), (["began", "stopped"], "retry")
        )

    def test_an_app_whose_handler_does_not_exit_stays_up(self):
        app = self.start_app("handler-that-stays", grace=0)
        self.say("work 0", tidegate=self.grant("first"))
        self.await_callbacks("first", "alive", "done")
        app.terminate()
        self.await_marks("signalled")
        with self.assertRaises(subprocess.TimeoutExpired):
            app.wait(1)
        self.assertEqual(len(self.marks("signalled")), 1)


class Uninterruptible:
    """Python's tasks are always interrupted, so this is not for them."""

    def test_only_work_that_heard_of_its_cancellation_is_handed_back(self):
        app = self.start_app(grace=0.5)
        self.say("poll 0", 1, tidegate=self.grant("polling"))
        self.say("answer 3", 2, tidegate=self.grant("answering"))
        self.await_marks("began", 2)
        app.terminate()
        app.wait(10)
        self.assertEqual(self.story(), ["began", "began", "shutdown", "ended"])
        self.assertEqual(self.callbacks("polling"), ["alive", "handback"])
        self.assertEqual(self.callbacks("answering"), ["alive", "done"])


class Tasks:
    # A loop that stops cancels the task once more, and then its handler has returned.
    ends_of_a_stuck_run = ([], ["handback"])

    def test_a_server_that_cancels_every_task_as_it_stops_hands_their_runs_back(self):
        app = self.start_app()
        self.say("work 60", tidegate=self.grant("long"))
        self.await_marks("began")
        app.send_signal(signal.SIGINT)
        self.assertEqual((app.wait(5), self.callbacks("long")), (0, ["alive", "handback"]))


class Replicas:
    """Two replicas behind a balancer, and a gate with no setting but its target."""

    # None is the helper's default, of 25 s.
    grace = 1
    short_turn, long_turn = 0.5, 3

    def start_replicas(self, **settings):
        self.ready = {self.app_port, free_port()}
        for port in self.ready:
            self.start_app(port=port, grace=self.grace)
        self.app_url = self.enterContext(serving(balancer(self.ready), self.platform.app_path))
        self.start_gate(**settings)
        self.turns, self.numbers = [], itertools.count()

    def ask(self, words):
        number = next(self.numbers)
        self.turns.append(text := f"{words} turn{number}")
        self.say(text, number)
        return text

    def start_long_turn_on(self, replica):
        while True:
            text = self.ask(f"steps {self.long_turn}")
            self.until("its start", lambda text=text: self.marks("began", text=text))
            if self.marks("began", text=text)[0].pid == replica.pid:
                return text

    @contextlib.contextmanager
    def short_turns(self):
        is_over = threading.Event()

        def keep_asking():
            while not is_over.wait(self.short_turn):
                self.ask(f"work {self.short_turn}")

        asker = threading.Thread(target=keep_asking)
        asker.start()
        try:
            yield
        finally:
            is_over.set()
            asker.join()

    def replace(self, port, signal_number):
        """Gives how long the replica took to exit."""
        replica, began = self.processes[port], time.monotonic()
        replica.send_signal(signal_number)
        time.sleep(BALANCERS_LAG)
        self.ready.remove(port)
        replica.wait(30 - BALANCERS_LAG)
        took = time.monotonic() - began
        self.start_app(port=port, grace=self.grace)
        self.ready.add(port)
        return took

    def check_each_was_answered_once(self, seconds):
        self.await_outcomes(*["handled"] * len(self.turns), seconds=seconds)
        self.assertCountEqual([mark.text for mark in self.marks("ended")], self.turns)

    def attempts_of(self, event):
        """They include the one that succeeded."""
        return self.tidegate(f"explain {event}")[1]["records"][0]["attempts"]

    def resumptions(self):
        """For each turn that was begun again: what it last did, and its new start."""
        marks = self.marks("began", "saved", "cancelled")
        for text in self.turns:
            own, saved = [mark for mark in marks if mark.text == text], 0
            for before, mark in itertools.pairwise(own):
                saved = getattr(before, "step", saved)
                if mark.kind == "began":
                    # A save can land although its run is cut short before it hears so.
                    self.assertIn(mark.checkpoint or 0, (saved, saved + 1))
                    saved = mark.checkpoint or 0
                    yield before, mark

    def restart_ten_times(self):
        self.start_replicas()
        exits = []
        with self.short_turns():
            for port in sorted(self.ready) * 5:
                self.start_long_turn_on(self.processes[port])
                exits.append(self.replace(port, signal.SIGTERM))
        self.check_each_was_answered_once(seconds=self.long_turn + 20)
        resumptions = list(self.resumptions())
        self.assertEqual({self.attempts_of(start.id) for _, start in resumptions}, {1})

        # The other replica is ready all the while.
        waits = [start.at - cancelled.at for cancelled, start in resumptions]
        self.assertGreaterEqual(len(waits), 10)
        self.assertEqual(len(self.logged("run_handed_back")), len(waits))
        self.assertLess(max(waits), 3)
        return waits, exits

    def kill_one(self, lease, longest_back_off):
        """The gate adds up to a fifth to `RETRY_BACKOFF`, and rounds it up to whole seconds."""
        text = self.start_long_turn_on(self.processes[self.app_port])
        self.until("two steps", lambda: len(self.marks("saved", text=text)) >= 2)
        self.replace(self.app_port, signal.SIGKILL)
        self.check_each_was_answered_once(seconds=lease + self.long_turn + 30)
        ((last_step, start),) = self.resumptions()
        self.assertEqual((start.text, self.attempts_of(start.id)), (text, 2))
        self.assertLess(start.at - last_step.at, lease + CLOCK_SKEW + longest_back_off + 3)
        return start.at - last_step.at


class Restarts(Replicas):
    def test_ten_restarts_cost_nothing(self):
        self.restart_ten_times()

    def test_a_kill_costs_one_attempt_and_one_lease(self):
        self.long_turn = 7
        self.start_replicas(HEARTBEAT_TIMEOUT="4s", RETRY_BACKOFF="1s")
        self.kill_one(lease=4, longest_back_off=2)


class OlderGate:
    def test_the_last_releases_gate_loses_nothing_to_this_helper(self):
        self.start_app()
        self.start_gate(binary=LAST_RELEASES_GATE)
        self.say("steps 1")
        self.await_marks("ended")
        self.await_outcomes("handled")
        self.assertEqual(self.story(), ["began", "ended"])

    def test_the_last_releases_gate_keeps_its_limits_and_runs_again_what_is_handed_back(self):
        app = self.start_app(grace=0)
        limits = {"SCHEDULER": "fair", "WORKER_CONCURRENCY": "1", "RETRY_BACKOFF": "1s"}
        self.start_gate(binary=LAST_RELEASES_GATE, COMPLETION="callback", **limits)
        for number in range(2):
            self.say("steps 2", number)
        self.await_marks("saved")
        app.terminate()
        app.wait(10)
        self.start_app()
        self.await_outcomes("handled", "handled", seconds=45)
        self.assertEqual(self.story(), ["began", "shutdown"] + ["began", "ended"] * 2)


class OlderHelper:
    """The app of the last release's tests, with its helper, behind this gate."""

    def start_last_releases_app(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        export = ["git", "-C", ROOT, "archive", LAST_RELEASE, "infra/helpers", "tests/helpers"]
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(export), check=True)
        # Node.js looks in the nearer folder first, and finds the frameworks in the further one.
        (folder / "node_modules").symlink_to(ROOT / "tests/node_modules")
        (folder / "tests/node_modules").mkdir()
        (folder / "tests/node_modules/tidegate").symlink_to(folder / "infra/helpers/js")
        (folder / "tests/package.json").write_text('{"type": "module"}')
        program, script, *traits = self.command
        command = [program, folder / "tests/helpers" / script.name, *traits]
        self.serve(command, self.app_port, PYTHONPATH=str(folder / "infra/helpers/python"))
        return self.processes[self.app_port]

    def older_story(self):
        lines = (line.split() for line in self.log.read_text().splitlines())
        return [words[1] for words in lines if words[:1] in (["run"], ["the"]) and len(words) < 5]

    def test_with_the_gate_deployed_first_nothing_is_lost_and_then_the_limits_hold(self):
        app = self.start_last_releases_app()
        self.start_gate(WORKER_CONCURRENCY="1", HEARTBEAT_TIMEOUT="2s")
        # It outlasts the lease that it would have had, if the old helper had taken the offer.
        self.say("work 4")
        self.until("its end", lambda: "ended" in self.older_story())
        self.await_outcomes("handled")
        self.assertEqual(self.older_story(), ["began", "ended"])
        self.assertEqual(self.logged("run_started"), [], "it is not the old helper")

        app.kill()
        app.wait()
        self.start_app()
        for number in range(2):
            self.say("work 1", number)
        self.await_outcomes(*["handled"] * 3)
        self.assertEqual(self.story(), ["began", "ended"] * 2)

    def test_the_last_releases_helper_still_reports_where_callbacks_were_turned_on(self):
        self.start_last_releases_app()
        self.start_gate(COMPLETION="callback", WORKER_CONCURRENCY="1")
        for number in range(2):
            self.say("work 1", number)
        self.await_outcomes("handled", "handled")
        self.assertEqual((len(self.older_story()), most_at_once(self.older_story())), (4, 1))
