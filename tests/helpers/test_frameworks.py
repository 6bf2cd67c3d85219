"""One table of scenarios, run against every helper and framework.

Each class below is an app, and its bases are the scenarios that it must pass. Most put it behind
`tidegate dev`. Those about the protocol's corners play the gate themselves.
"""

import signal
import subprocess
import unittest

from helpers.platforms import GitHub, Linear, Slack
from helpers.rig import HERE, Rig, node, python
from helpers.scenarios import deploys, money, people, runs, steering
from helpers.side_by_side import SideBySide, each_of


def load_tests(_loader, tests, _pattern):
    # Restarts keep a gate busy and are timed, so they get the cores to themselves.
    restarts = [test for test in each_of(tests) if "ten_restarts" in test.id()]
    rest = [test for test in each_of(tests) if test not in restarts]
    return unittest.TestSuite([SideBySide(rest, width=6), SideBySide(restarts, width=3)])


class EveryApp(
    runs.Failures,
    runs.TimedEnds,
    runs.Limits,
    runs.FirstHeartbeat,
    runs.Leases,
    runs.Stops,
    runs.Checkpoints,
    money.Spending,
    money.CostReports,
    steering.Steering,
    steering.MessageCounts,
    steering.StopWords,
    deploys.Shutdowns,
    deploys.Restarts,
):
    pass


class EveryFramework(EveryApp, people.Apologies, people.NoListener, money.BudgetNotices):
    pass


class EveryBolt(
    EveryFramework,
    deploys.OlderGate,
    steering.StopReactions,
    people.TokenStores,
    people.OwnNotices,
    deploys.OlderHelper,
):
    pass


class EveryChat(EveryFramework, people.TokenStores, deploys.Uninterruptible, deploys.OlderGate):
    hears_of_uninstalls = False


class EveryPlainApp(EveryApp, people.OwnNotices, people.NoClient, deploys.OlderGate):
    hears_of_uninstalls = False


class BoltForJavaScript(EveryBolt, people.OnBolt, deploys.Uninterruptible, Rig):
    command = node("bolt_app.js")

    def test_signal_exit_neither_cuts_a_drain_short_nor_keeps_the_process_alive(self):
        self.check_shutdown("signal-exit-before", "signal-exit-after", status=-signal.SIGTERM)
        self.assertEqual(len(self.marks("exited")), 2)

    def test_a_listener_that_exits_at_once_still_does_and_is_warned(self):
        app = self.start_app("handler-in-a-hurry")
        self.say("work 60", tidegate=self.grant("long"))
        app.terminate()
        self.assertEqual(app.wait(5), deploys.OWN_STATUS)
        self.assertIn("await drain() first", self.log.read_text())

    def test_a_receiver_that_cannot_answer_503_has_runs_put_off_by_a_callback(self):
        app = self.start_app("own-receiver")
        self.say("work 60", tidegate=self.grant("long"))
        self.await_marks("began")
        app.terminate()
        name = self.await_refusal(500)
        self.assertEqual(self.callbacks(name), ["retry"])
        self.assertRegex(self.slack.seen[f"/{name}/retry"], "^RetryLater: ")


class BoltForPython(EveryBolt, people.OnBoltForPython, deploys.Uninterruptible, Rig):
    command = python("bolt_app.py")
    # It serves one request at a time, so the stop is not read until the listener has started.
    stories_of_a_stop_during_a_lookup = ([], ["began", "stopped"])

    def test_a_listener_that_bolt_cannot_start_fails_its_run_at_once(self):
        self.start_app("no-threads")
        self.say("work 0", tidegate=self.grant("unstarted"))
        self.await_callbacks("unstarted", "alive", "retry")


class AsyncBoltForPython(deploys.Tasks, EveryBolt, people.OnBoltForPython, Rig):
    command, usual_status = python("async_bolt_app.py"), 0


class ChatSdkOnSlack(EveryChat, people.OnSlack, steering.StopReactions, deploys.OlderHelper, Rig):
    command = node("chat_app.js")

    def test_a_direct_message_waits_for_the_one_before_it_and_spends_no_attempt(self):
        self.start_both(MAX_ATTEMPTS="1")
        direct = {"type": "message", "channel": "D1", "channel_type": "im", "thread_ts": None}
        for text in ("work 3", "work 0"):
            self.say(text, event=direct)
            self.await_marks("began")
        self.await_outcomes("handled", "handled")
        self.assertEqual(self.story(), ["began", "ended"] * 2)

    def test_a_typed_stop_does_not_wait_for_another_threads_lock_on_its_channel(self):
        self.start_app()
        direct = {"type": "message", "channel": "D1", "channel_type": "im", "thread_ts": None}
        self.say("work 60", event=direct, tidegate=self.grant("other"))
        self.await_marks("began")
        self.say("stop", event=direct, tidegate=self.grant("stop", is_stop=True))
        self.await_callbacks("stop", "alive", "done")
        self.assertEqual((self.story(), len(self.marks("told_to_stop"))), (["began"], 1))

    def test_an_app_for_one_workspace_that_passes_its_chat_in_apologizes_too(self):
        self.start_both("one-workspace", "instance")
        self.say("refuse 0")
        self.await_notices("handled")
        self.assertEqual(self.apologies(), ["Bearer xoxb-only"])


class ChatSdkOnLinear(EveryChat, Rig):
    command, platform = node("chat_app.js", "linear"), Linear

    def test_a_stop_starts_no_turn_and_is_the_sessions_last_activity(self):
        self.start_both()
        self.say("work 60")
        self.await_marks("began")
        self.deliver(Linear.stop())
        self.await_outcomes("cancelled", "handled")
        self.assertEqual(self.story(), ["began", "stopped"])
        self.assertRegex(self.slack.bodies[-1], '"session-0".*"type":"response","body":"Stopped."')


class LinearsSdk(
    EveryFramework,
    people.OwnNotices,
    deploys.Uninterruptible,
    deploys.OlderGate,
    deploys.OlderHelper,
    Rig,
):
    command, platform = node("linear_app.js"), Linear

    def test_a_session_with_no_listener_is_unhandled_and_gets_an_error(self):
        self.start_both("no-listener")
        self.say("work 0")
        self.await_outcomes("unhandled")
        self.await_notices("handled")
        self.assertEqual(len(self.posts('"type":"error"')), 1)


class Probot(EveryFramework, people.OwnNotices, deploys.Uninterruptible, Rig):
    command, platform, logs_errors_itself = node("probot_app.js"), GitHub, True

    def test_a_listener_that_fails_after_probots_nine_seconds_runs_again(self):
        self.start_both(RETRY_BACKOFF="1s")
        self.say("after 10 throw 0")
        self.await_outcomes("handled", seconds=40)
        self.assertEqual([start.attempt for start in self.marks("began")], [1, 2])
        self.assertNotIn("/callback/", self.log.read_text(), "Probot logs a failed event whole")

    def test_an_apology_in_a_discussion_is_posted_there(self):
        self.start_both()
        self.say("refuse 0", issue=None, discussion={"number": 3, "node_id": "D_1"})
        self.await_notices("handled")
        self.assertRegex(self.slack.seen["/api/graphql"], '"discussionId":"D_1".*@mira Sorry')


class PlainJavaScript(EveryPlainApp, deploys.Uninterruptible, deploys.OlderHelper, Rig):
    command = node("plain_app.js")


class PlainPython(EveryPlainApp, deploys.Uninterruptible, deploys.OlderHelper, Rig):
    command = python("plain_app.py")


class PlainAsyncPython(deploys.Tasks, EveryPlainApp, Rig):
    command, usual_status = python("plain_async_app.py"), 0


# The rest are other ways to set up those apps, with the scenarios that each could change.


class EveryLazyListener(
    runs.Failures,
    runs.Limits,
    runs.Stops,
    deploys.Restarts,
    money.Spending,
    steering.Steering,
    steering.StopWords,
):
    command_form = people.OnSlack.command_form
    test_an_acks_text_comes_first = people.OnSlack.test_an_acks_text_comes_before_the_answer


class BoltsLazyListeners(EveryLazyListener, Rig):
    command, logs_errors_itself = python("bolt_app.py", "lazy"), True


class AsyncBoltsLazyListeners(EveryLazyListener, Rig):
    command, logs_errors_itself = python("async_bolt_app.py", "lazy"), True


class BoltOnThreads(deploys.Shutdowns, people.TokenStores, Rig):
    command = python("bolt_app.py", "threads")


class BoltOnExpress(runs.Failures, runs.Limits, runs.FirstHeartbeat, Rig):
    command = node("bolt_app.js", "express")


class LinearsSdkOnFetch(runs.FirstHeartbeat, Rig):
    command, platform = node("linear_app.js", "fetch"), Linear


class OctokitsWebhooks(runs.Failures, runs.FirstHeartbeat, people.NoListener, people.Notices, Rig):
    command, platform = node("probot_app.js", "octokit"), GitHub

    def test_it_apologizes_with_the_client_that_it_is_given(self):
        self.start_both()
        self.say("refuse 0")
        self.await_notices("handled")
        self.assertEqual(self.apologies(), ["token own"])


class ProbotGatedBeforeItIsReady(runs.Failures, people.OwnNotices, Rig):
    command, platform, logs_errors_itself = node("probot_app.js", "middleware"), GitHub, True


class BundledChatSdk(Rig):
    """A bundle is run far from any `node_modules`, so its own copy of Chat SDK is the only one."""

    def bundle(self, *options):
        bundle = self.log.with_name("app.mjs")
        require = (
            "const require = process.getBuiltinModule('module').createRequire(import.meta.url);"
        )
        options += "--bundle", "--platform=node", "--format=esm", "--external:@chat-adapter/linear"
        options += f"--banner:js={require}", f"--outfile={bundle}", "--log-level=error"
        esbuild = HERE.parent / "node_modules/.bin/esbuild"
        subprocess.run([esbuild, HERE / "chat_app.js", *options], check=True)
        self.command = "env", "-C", bundle.parent, "node", bundle

    def check_a_timeout(self, *traits, story):
        self.start_both(*traits, HANDLER_TIMEOUT="2s")
        self.say("work 4")
        self.until("its end", lambda: len(self.story()) == 2)
        self.await_outcomes("dead-lettered")
        self.assertEqual(self.story(), story)
        self.assertEqual("could not reach this webhook" in self.log.read_text(), "ended" in story)

    def test_a_bundler_gives_the_helper_the_apps_copy(self):
        self.bundle("--preserve-symlinks")
        self.check_a_timeout(story=["began", "timed_out"])

    def test_a_helper_that_cannot_find_it_warns_and_still_reports(self):
        self.bundle()
        self.check_a_timeout(story=["began", "ended"])

    def test_it_can_then_be_given_the_instance(self):
        self.bundle()
        self.check_a_timeout("instance", story=["began", "timed_out"])


class BoltThatChecksSignaturesInAMiddleware(runs.FirstHeartbeat, Rig):
    command = python("bolt_app.py", "own-verification")


class BoltForJavaScriptGatedTwice(runs.Failures, Rig):
    command = node("bolt_app.js", "twice")


class BoltForPythonGatedTwice(runs.Failures, Rig):
    command = python("bolt_app.py", "twice")


class BoltThatAnswersLast(runs.Failures, Rig):
    command = python("bolt_app.py", "before-response")


class BoltThatWorksInAMiddleware(runs.Failures, Rig):
    command = python("bolt_app.py", "in-middleware")


class AnswersFirst(runs.Failures, runs.Limits, steering.Steering):
    """`runGated` and `run_gated`, which report only where the gate is set to wait for that."""

    def start_gate(self, **settings):
        super().start_gate(COMPLETION="callback", **settings)

    def test_it_ignores_an_offer_and_puts_off_a_run_while_it_drains(self):
        app = self.start_app(grace=3)
        self.say("work 0", tidegate=self.grant("offered"))
        self.say("work 60", tidegate=self.grant("long", callback=f"{self.slack_url}/long"))
        self.await_marks("began", 2)
        app.send_signal(signal.SIGTERM)

        def is_put_off():
            self.say("work 0", tidegate=self.grant("late", callback=f"{self.slack_url}/late"))
            return "retry" in self.callbacks("late")

        self.until("a run that is put off", is_put_off)
        app.wait(10)
        self.assertEqual((self.callbacks("offered"), self.callbacks("long")), ([], ["handback"]))


class JavaScriptThatAnswersFirst(AnswersFirst, Rig):
    command = node("plain_app.js", "answers-first")


class PythonThatAnswersFirst(AnswersFirst, Rig):
    command = python("plain_app.py", "answers-first")


class AsyncConsumer(Rig):
    command, platform = python("async_consumer.py"), Slack

    def test_a_timeout_cancels_the_run_and_not_the_task_that_ran_it(self):
        self.start_both(COMPLETION="callback", HANDLER_TIMEOUT="2s", NOTICES="off")
        for text in ("work 60", "work 0"):
            self.say(text)
        self.await_outcomes("dead-lettered", "handled")
        self.assertEqual(self.story(), ["began", "timed_out", "began", "ended"])
        self.assertEqual(self.logged("dead_letter")[0]["reason"], "timed_out")
