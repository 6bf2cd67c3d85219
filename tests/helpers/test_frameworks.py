"""Each framework with the helper, behind `tidegate dev` with `COMPLETION=callback`.

The lease is a minute unless a test shortens it, and no wait here is that long, so nothing passes
by a run's falling silent.
"""

import itertools
import json
import re
import sys
import urllib.parse
from pathlib import Path

from clients.gated import Gated, fixture
from helpers.platforms import Linear, Slack
from loopback import SECRET, eventually, free_port, post

HERE = Path(__file__).parent
PATIENCE = 18  # Sooner than the first heartbeat of a minute's lease.


class App:
    """Runs an app, which a subclass names by `command`."""

    platform = Slack

    def start_app(self):
        self.variables["LINEAR_WEBHOOK_SECRET"] = SECRET
        self.app_port = getattr(self, "app_port", None) or free_port()
        self.url = self.serve(self.command, self.app_port) + "/slack/events"

    def start_both(self, **settings):
        self.start_app()
        settings |= {f"{self.platform.name.upper()}_TARGET": self.url}
        gate = self.gate(COMPLETION="callback", RETRY_BACKOFF="1s", **settings)
        self.url = f"{gate}/{self.platform.name}"

    def send(self, body, headers=None):
        kind = "json" if body.startswith("{") else "x-www-form-urlencoded"
        headers = (headers or self.platform.headers(body)) | {"Content-Type": f"application/{kind}"}
        return post(self.url, body, headers)

    def say(self, text, conversation=0, **members):
        self.assertEqual(self.send(self.platform.message(text, conversation, **members))[0], 200)

    def marks(self):
        return re.findall(r"run (?:was )?(began|ended|cancelled: \w+)", self.log.read_text())

    def await_mark(self, mark):
        eventually(mark, lambda: mark in self.marks(), PATIENCE)

    def await_ends(self, count):
        eventually(f"{count} ends", lambda: len(self.logged("ended")) == count, PATIENCE)
        return sorted(it["outcome"] for it in self.logged("ended"))


class Fails(App):
    first_error = "the model is down"

    def test_a_failure_runs_again_when_it_asks_to_and_a_permanent_one_does_not(self):
        self.start_both()
        for text in ("throw 0", "postpone 3", "refuse 0"):
            self.say(text)
        self.assertEqual(self.await_ends(3), ["dead-lettered", "handled", "handled"])
        self.assertEqual(self.marks(), ["began", "began", "ended"] * 2 + ["began"])
        starts = [int(it) for it in re.findall(r"run began at (\d+)", self.log.read_text())]
        self.assertGreaterEqual(starts[3] - starts[2], 3000)
        self.assertIn(self.first_error, self.logged("run_failed")[0]["error"])
        (letter,) = self.logged("dead_letter")
        self.assertEqual((letter["reason"], letter["attempts"]), ("permanent_failure", 1))
        self.assertNotIn("handler saw: try again", self.log.read_text())


class Reports(Fails):
    def test_the_limit_holds_while_work_goes_on_after_the_answer(self):
        self.start_both(WORKER_CONCURRENCY="2", MAX_DETACHED="6", BACKLOG_SHARES="off")
        for number in range(6):
            self.say("work 1", number)
        self.assertEqual(self.send(self.platform.message("work 1", 6))[0], 503)
        self.assertEqual(self.await_ends(6), ["handled"] * 6)
        running = itertools.accumulate(1 if it == "began" else -1 for it in self.marks())
        self.assertEqual((len(self.marks()), max(running)), (12, 2))
        self.assertEqual(len(self.logged("run_started")), 6)

    def test_a_killed_apps_run_is_retried_and_heartbeats_keep_the_next_alive(self):
        self.start_both(HEARTBEAT_TIMEOUT="2s")
        gate = self.url
        self.say("work 5")
        self.await_mark("began")
        self.processes[self.app_port].kill()
        self.processes[self.app_port].wait()
        self.start_app()
        self.url = gate
        self.assertEqual(self.await_ends(1), ["handled"])
        self.assertEqual(self.marks(), ["began", "began", "ended"])

    def test_it_tries_its_posts_again_and_cancels_a_run_that_it_cannot_renew(self):
        self.start_app()
        grant = {"lease_seconds": 2, "timeout_seconds": 60, "is_stop": False, "conversation": None}
        self.slack.statuses["/down/alive"] = [503] * 100
        self.say("work 30", 1, tidegate=grant | {"callback": f"{self.slack_url}/down"})
        eventually("its end", lambda: "/down/retry" in self.slack.seen, PATIENCE)
        self.assertEqual(self.marks(), ["began", "cancelled: lease_lost"])

        self.slack.statuses |= {"/flaky/alive": [503, 302], "/flaky/done": [500, 429]}
        self.say("work 2.5", 2, tidegate=grant | {"callback": f"{self.slack_url}/flaky"})
        eventually("three tries", lambda: self.slack.paths.count("/flaky/done") == 3, PATIENCE)
        self.assertEqual(self.marks()[2:], ["began", "ended"])
        self.assertNotIn("/down", self.log.read_text(), "a callback URL is a secret")


class Framework(Reports):
    def test_an_event_with_no_listener_ends_promptly(self):
        self.start_both()
        for body in self.platform.unwanted():
            self.assertEqual(self.send(body)[0], 200)
        ends = self.await_ends(len(self.platform.unwanted()))
        self.assertEqual((ends, self.logged("run_failed")), ([*self.ends_of_the_unwanted], []))

    def test_a_stop_ends_its_own_conversations_run_at_once(self):
        self.start_both()
        self.say("work 60")
        self.say("work 3", 1)
        eventually("both runs", lambda: self.marks() == ["began"] * 2, PATIENCE)
        self.assertEqual(self.send(self.platform.stop())[0], 200)
        self.assertEqual(self.await_ends(3).count("cancelled"), 1)
        self.assertEqual(sorted(self.marks()), ["began", "began", "cancelled: stopped", "ended"])

    def test_with_no_gate_it_runs_as_before_and_an_unsigned_callback_is_never_called(self):
        self.start_app()
        grant = {"lease_seconds": 1, "timeout_seconds": 60, "is_stop": False, "conversation": None}
        grant["callback"] = f"{self.slack_url}/forged"
        unsigned = self.platform.headers(self.platform.message("another body"))
        self.assertIn(
            self.send(self.platform.message("work 0", tidegate=grant), unsigned)[0], (400, 401)
        )
        malformed = self.platform.message("work 0", tidegate=grant | {"timeout_seconds": "x"})
        self.assertIn(self.send(malformed, unsigned)[0], (400, 401))
        self.send(urllib.parse.urlencode({"ssl_check": 1, "tidegate": json.dumps(grant)}), unsigned)
        self.say("work 1")
        self.await_mark("ended")
        self.assertEqual(self.marks(), ["began", "ended"])
        self.assertEqual([it for it in self.slack.paths if it.startswith("/forged")], [])


class OnSlack(Framework):
    def test_a_modal_that_acks_and_then_works_closes_at_once_and_works_once(self):
        self.start_both()
        self.assertEqual(self.send(fixture("slack-view-submission.form")), (200, ""))
        self.assertNotIn("ended", self.marks())
        self.await_mark("ended")
        self.assertEqual(self.marks(), ["began", "ended"])

    def test_an_acks_text_comes_before_the_answer(self):
        self.start_both()
        fields = dict(urllib.parse.parse_qsl(fixture("slack-command.form")))
        for number in range(1, 6):
            fields |= {"response_url": f"{self.slack_url}/response", "trigger_id": number}
            self.assertEqual(self.send(urllib.parse.urlencode(fields)), (200, ""))
            self.assertEqual(self.await_ends(number), ["handled"] * number)
        said = re.findall("Working on it|The answer", " ".join(self.slack.bodies))
        self.assertEqual(said, ["Working on it", "The answer"] * 5)


class BoltForJavaScript(OnSlack, Gated):
    command = ("node", HERE / "bolt_app.js")
    ends_of_the_unwanted = ("handled", "unhandled")


class BoltForJavaScriptOnExpress(BoltForJavaScript):
    command = (*BoltForJavaScript.command, "express")


class BoltForPython(OnSlack, Gated):
    command = (sys.executable, HERE / "bolt_app.py")
    ends_of_the_unwanted = ("unhandled", "unhandled")


class AsyncBoltForPython(BoltForPython):
    command = (sys.executable, HERE / "async_bolt_app.py")


class ChatSdk(OnSlack, Gated):
    command = ("node", HERE / "chat_app.js")
    ends_of_the_unwanted = ("handled", "handled")

    def test_a_direct_message_waits_for_the_one_before_it_and_spends_no_attempt(self):
        self.start_both(MAX_ATTEMPTS="1")
        for text in ("work 3", "work 0"):
            body = json.loads(Slack.message(text))
            body["event"] |= {"type": "message", "channel": "D1", "channel_type": "im"}
            del body["event"]["thread_ts"]
            self.assertEqual(self.send(json.dumps(body))[0], 200)
            self.await_mark("began")
        self.assertEqual(self.await_ends(2), ["handled"] * 2)
        self.assertEqual(self.marks(), ["began", "ended"] * 2)


class LinearsSdk(Framework, Gated):
    command, platform = ("node", HERE / "linear_app.js"), Linear
    ends_of_the_unwanted = ("handled",)


class BoltsLazyListeners(Reports, Gated):
    command = (*BoltForPython.command, "lazy")


class PlainJavaScript(Reports, Gated):
    command = ("node", HERE / "plain_app.js")


class PlainPython(Reports, Gated):
    command = (sys.executable, HERE / "plain_app.py")


class GatedTwice(Fails, Gated):
    command = (*BoltForJavaScript.command, "twice")


class BoltThatAnswersLast(Fails, Gated):
    command = (*BoltForPython.command, "before-response")


class BoltsMiddleware(Fails, Gated):
    command, first_error = (*BoltForPython.command, "in-middleware"), "500"


class BoltWithNoToken(App, Gated):
    command = (*BoltForPython.command, "without-a-token")

    def test_its_200_is_not_a_success(self):
        self.start_both(MAX_ATTEMPTS="2")
        self.say("work 0")
        self.assertEqual(self.await_ends(1), ["dead-lettered"])
        self.assertIn("no token", self.logged("dead_letter")[0]["error"])


class AsyncConsumer(App, Gated):
    command = (sys.executable, HERE / "async_consumer.py")

    def test_a_timeout_cancels_the_run_and_not_the_task_that_ran_it(self):
        self.start_both(HANDLER_TIMEOUT="2s", MAX_ATTEMPTS="1")
        for text in ("work 60", "work 0"):
            self.say(text)
        self.assertEqual(self.await_ends(2), ["dead-lettered", "handled"])
        self.assertEqual(self.marks(), ["began", "cancelled: timed_out", "began", "ended"])
        self.assertIn("timed out", self.logged("dead_letter")[0]["error"])
