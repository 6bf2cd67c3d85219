"""Both Bolts and Probot behind `tidegate connect`, in their usual scenarios and in its own."""

import sys

from clients.gated import TOKEN
from helpers.platforms import GitHub
from helpers.rig import HERE, Rig, node, python
from helpers.scenarios import money, people, runs, steering
from helpers.side_by_side import SideBySide
from helpers.test_samples import sample
from loopback import free_port


def load_tests(_loader, tests, _pattern):
    return SideBySide(tests, width=6)


class Connected(Rig):
    flags = ()

    def start_gate(self, **settings):
        name = self.platform.name
        own = {f"{name.upper()}_TARGET": "connect", "CONNECT_TOKEN": TOKEN}
        self.gate_url = self.gate(**own | self.platform.settings() | settings)
        self.url = f"{self.gate_url}/{name}"
        self.start_connector()

    def start_connector(self):
        self.connector = self.connect(
            self.gate_url, self.app_url, *self.flags, platform=self.platform.name
        )

    def tearDown(self):
        self.assertNotRegex(self.log.read_text(), f"{TOKEN}|/callback/")


class Drains:
    def check_it_goes_on_from_its_checkpoint(self):
        self.assertEqual(self.connector.wait(15), 0)
        self.until("the hand-back", lambda: self.logged("run_handed_back"))
        self.start_connector()
        self.await_outcomes("handled")
        self.assertEqual(self.story(), ["began", "shutdown", "began", "ended"])
        self.assertGreaterEqual(self.marks("began")[1].checkpoint, 1)

    def test_a_connector_that_is_stopped_alone_has_the_helper_hand_its_run_back(self):
        self.flags = "--grace", "500ms"
        self.start_both(MAX_ATTEMPTS="1")
        self.say("steps 5")
        self.await_marks("saved")
        self.connector.terminate()
        self.check_it_goes_on_from_its_checkpoint()

    def test_a_handler_that_is_told_by_its_connector_keeps_its_lease_and_can_still_save(self):
        self.flags = "--grace", "100ms"
        self.start_both(MAX_ATTEMPTS="1", HEARTBEAT_TIMEOUT="9s")
        self.say("tidy 4")
        self.await_marks("began")
        self.connector.terminate()
        self.assertEqual(self.connector.wait(15), 0)
        self.start_connector()
        self.await_outcomes("handled")
        self.assertEqual([mark.checkpoint for mark in self.marks("began")], [None, "tidied"])

    def test_one_that_is_stopped_with_its_app_stays_to_relay_the_hand_back(self):
        app = self.start_both(grace=1, MAX_ATTEMPTS="1")
        self.say("steps 5")
        self.await_marks("saved")
        for process in (self.connector, app):
            process.terminate()
        app.wait(15)
        self.start_app()
        self.check_it_goes_on_from_its_checkpoint()

    def test_an_app_that_is_killed_leaves_its_room_to_its_successor_at_once(self):
        self.flags = "--concurrency", "1"
        app = self.start_both()
        self.say("steps 60")
        self.await_marks("saved")
        app.kill()
        self.until("the knock", lambda: "refuses connections" in self.log.read_text())
        self.start_app()
        self.say("work 0", 1)
        self.await_outcomes("handled")

    def test_a_run_reports_through_a_connector_that_was_killed_and_started_again(self):
        # Other tests' connectors could take the default port meanwhile.
        self.flags = "--relay", f"http://127.0.0.1:{free_port()}"
        self.start_both()
        self.say("steps 3")
        self.await_marks("saved")
        self.connector.kill()
        self.connector.wait()
        self.start_connector()
        self.await_outcomes("handled")
        self.assertEqual(self.story(), ["began", "ended"])

    def test_where_callbacks_are_required_an_apps_crash_costs_one_attempt(self):
        self.flags = "--concurrency", "1"
        app = self.start_both(COMPLETION="callback", HEARTBEAT_TIMEOUT="3s", RETRY_BACKOFF="1s")
        self.say("steps 3")
        self.await_marks("saved")
        app.kill()
        app.wait()
        self.start_app()
        self.await_outcomes("handled")
        self.assertEqual([mark.attempt for mark in self.marks("began")], [1, 2])


class EveryBolt(Drains, runs.Failures, runs.Limits, runs.Stops, runs.Checkpoints, people.OnSlack):
    pass


class BoltForJavaScript(EveryBolt, money.Spending, steering.Steering, people.Apologies, Connected):
    command = node("bolt_app.js")


class BoltForPython(EveryBolt, Connected):
    command = python("bolt_app.py")


class FromSocketMode(Connected):
    """The samples in docs/connectors.md, on a free port and with a stand-in for Slack."""

    def check_it_says_hello(self):
        self.variables["SLACK_BOT_TOKEN"] = "xoxb-one"
        self.start_both()
        self.say("a question")
        self.await_outcomes("handled")
        self.assertEqual(self.posts("Hello"), ["Bearer xoxb-one"])
        self.until("its line", lambda: "the app reported `done`" in self.log.read_text())

    def test_in_javascript(self):
        client = "new App({ clientOptions: { slackApiUrl: process.env.SLACK_API_URL },"
        code = sample("Hello").replace("3000", str(self.app_port)).replace("new App({", client)
        self.command = "env", "-C", HERE.parent, "node", "--input-type=module", "--eval", code
        self.check_it_says_hello()

    def test_in_python(self):
        imports = "import os\nfrom slack_sdk import WebClient\n"
        client = 'App(client=WebClient("xoxb-one", base_url=os.environ["SLACK_API_URL"]), '
        code = sample("Hello", "python").replace("3000", str(self.app_port))
        self.command = sys.executable, "-c", imports + code.replace("App(", client)
        self.check_it_says_hello()


class Probot(runs.Failures, steering.Steering, steering.StopWords, people.OwnNotices, Connected):
    command, platform, logs_errors_itself = node("probot_app.js"), GitHub, True
