"""How runs begin, fail, stop and end."""

import itertools
import json
import time
import urllib.parse

from helpers.platforms import INSTALLATION


def most_at_once(story):
    return max(itertools.accumulate(1 if mark == "began" else -1 for mark in story))


class Failures:
    # Bolt for Python logs the errors of lazy functions.
    logs_errors_itself = False

    def test_a_failure_runs_again_when_it_asks_to_and_a_permanent_one_does_not(self):
        self.start_both(RETRY_BACKOFF="1s")
        for text in ("throw 0", "postpone 3", "refuse 0"):
            self.say(text)
        self.await_outcomes("dead-lettered", "handled", "handled")
        self.assertEqual(self.story(), ["began", "began", "ended"] * 2 + ["began"])
        starts = self.marks("began")
        self.assertEqual([start.attempt for start in starts[:2]], [1, 2])
        self.assertGreaterEqual(starts[3].at - starts[2].at, 3)
        self.assertRegex(self.logged("run_failed")[0]["error"], "RangeError|ConnectionError")
        (letter,) = self.logged("dead_letter")
        self.assertEqual((letter["reason"], letter["attempts"]), ("permanent_failure", 1))
        self.assertLessEqual(len(self.marks("failed")), 2, "`RetryLater` reached the error handler")
        self.assertEqual("diagnosis" in self.log.read_text(), self.logs_errors_itself)


class TimedEnds:
    def test_an_end_says_how_long_the_app_had_the_run(self):
        self.start_app()
        gate = self.say_as_a_gate("work 1")
        self.await_end(gate)
        (_, first), (_, last) = gate.sent("X-Tidegate-Elapsed")
        self.assertEqual((first, int(last) >= 1000), (None, True))


class Limits:
    def test_the_limits_hold_while_work_goes_on_after_the_answer(self):
        self.start_both(WORKER_CONCURRENCY="2", MAX_DETACHED="6", BACKLOG_SHARES="off")
        for number in range(6):
            self.say("work 2", number)
        self.assertEqual(self.send(self.platform.message("work 2", 6))[0], self.platform.busy)
        kept = 6 + self.platform.parks
        self.await_outcomes(*["handled"] * kept)
        self.assertEqual((len(self.story()), most_at_once(self.story())), (2 * kept, 2))


class FirstHeartbeat:
    def test_no_work_is_done_unless_the_gate_confirms_the_run(self):
        self.start_app()
        self.say("work 0", tidegate=self.grant("fine"))
        self.assertEqual(self.callbacks("fine")[:1], ["alive"], "it answered before its heartbeat")
        self.await_callbacks("fine", "alive", "done")

        def offer(name):
            began = time.monotonic()
            status, _ = self.send(self.platform.message("work 0", tidegate=self.grant(name)))
            self.assertEqual((status, time.monotonic() - began < 2), (503, True))

        self.slack.statuses["/stopped/alive"] = [(410, "stopped")]
        offer("stopped")
        self.await_callbacks("stopped", "alive", "retry")

        # The heartbeat may have been recorded. This gate is also too old to know of hand-backs.
        self.slack.statuses |= {"/down/alive": [503] * 100, "/down/handback": [404]}
        offer("down")
        self.until("its end", lambda: "retry" in self.callbacks("down"))
        self.assertEqual(self.callbacks("down")[-3:], ["alive", "handback", "retry"])
        self.assertEqual(self.story(), ["began", "ended"])

    def test_a_forged_request_calls_no_url_and_with_no_gate_the_app_runs_as_before(self):
        self.start_app()
        grant = self.grant("forged", lease_seconds=1)
        self.say("work 60", 1, tidegate=self.grant("real"))
        unsigned = self.platform.headers(self.platform.message("another body"))
        for body in (
            self.platform.message("work 0", tidegate=grant),
            self.platform.message("work 0", tidegate=grant | {"callback": grant["offer"]}),
            self.platform.message("work 0", tidegate=grant | {"timeout_seconds": "x"}),
            self.platform.message("work 0", tidegate=[grant]),
            self.platform.stop(tidegate=grant | {"is_stop": True}),
            self.platform.notice(grant),
        ):
            self.assertIn(self.send(body, unsigned)[0], (400, 401))
        # Bolt answers 200 to a certificate check with no look at its signature.
        self.send(urllib.parse.urlencode({"ssl_check": 1, "tidegate": json.dumps(grant)}), unsigned)

        self.say("steps 1")
        self.await_marks("ended")
        self.assertEqual(self.story(), ["began", "began", "ended"])
        self.assertEqual(self.marks("began")[1].id, None)
        self.assertEqual((self.callbacks("forged"), self.callbacks("real")), ([], ["alive"]))
        self.assertEqual(self.posts("Sorry"), [])


class Leases:
    def test_it_tries_its_posts_again_and_cancels_a_run_that_it_cannot_renew(self):
        self.start_app()
        self.slack.statuses["/down/alive"] = [200] + [503] * 100
        self.say("work 30", 1, tidegate=self.grant("down", lease_seconds=3))
        self.until("its end", lambda: "retry" in self.callbacks("down"))
        self.assertEqual(self.story(), ["began", "lease_lost"])

        self.slack.statuses |= {"/flaky/alive": [200, 503, 302], "/flaky/done": [500, 429]}
        self.say("work 4", 2, tidegate=self.grant("flaky", lease_seconds=3))
        self.until("three tries", lambda: self.callbacks("flaky").count("done") == 3)
        self.assertEqual(self.story()[2:], ["began", "ended"])
        self.assertNotIn("/down", self.log.read_text(), "a callback URL is a secret")

    def test_a_run_that_takes_too_long_is_cancelled(self):
        self.start_both(HANDLER_TIMEOUT="3s")
        self.say("work 60")
        self.await_outcomes("dead-lettered")
        self.assertEqual(self.story(), ["began", "timed_out"])
        self.assertEqual(self.logged("dead_letter")[0]["reason"], "timed_out")


class Stops:
    # Chat SDK's adapters tell no handler of an uninstall.
    hears_of_uninstalls = True

    def test_a_stop_ends_its_conversations_run_at_once_and_an_uninstall_ends_the_rest(self):
        self.start_both()
        self.say("work 60 stopped")
        self.say("work 60 uninstalled", 1)
        self.say("work 60 of another", 2, installation="TOTHER")
        self.await_marks("began", 3)
        self.deliver(self.platform.stop())
        self.until("two ends", lambda: len(self.outcomes()) == 2)
        self.assertEqual(self.story("work 60 stopped"), ["began", "stopped"])
        self.assertEqual(self.story("work 60 uninstalled"), ["began"])

        self.deliver(self.platform.uninstall())
        self.until("four ends", lambda: len(self.outcomes()) == 4)
        self.assertEqual(self.story(), ["began"] * 3 + ["stopped"] * 2)
        self.assertEqual(self.story("work 60 of another"), ["began"])
        self.assertEqual(self.outcomes().count("cancelled"), 2)
        self.assertEqual(len(self.marks("uninstalled")), int(self.hears_of_uninstalls))


class Checkpoints:
    def test_the_next_run_gets_the_last_checkpoint_that_was_fit_to_save(self):
        self.start_both()
        self.say("save 0")
        self.await_outcomes("handled")
        first, second = self.marks("began")
        self.assertEqual((first.checkpoint, second.checkpoint), (None, {"step": 5, "plant": "🌿"}))
        too_large, no_json = (mark.error for mark in self.marks("unsaved"))
        self.assertRegex(too_large, "^CheckpointNotSaved: .*16 KiB")
        self.assertRegex(no_json, "^CheckpointNotSaved: .*JSON")

        admitted = self.logged("admitted")[0]
        tenant = f"{self.platform.name}:{self.platform.tenant(INSTALLATION)}"
        self.assertEqual((first.id, second.id), (admitted["event"], admitted["event"]))
        self.assertEqual((first.tenant, first.attempt, first.plan), (tenant, 1, None))
        self.assertRegex(first.person, "U0MIRA0001|000000000005|^5$")
