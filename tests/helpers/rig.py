"""An app with the helper, and what a scenario needs to drive it and to see what it did."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from clients.gated import Gated
from helpers.platforms import INSTALLATION, Slack
from helpers.stand_in import StandInGate
from loopback import SECRET, eventually, free_port, post, serving

# It is sooner than the first heartbeat of a minute's lease, so nothing passes by waiting for one.
PATIENCE = 18
HERE = Path(__file__).parent


def node(script, *traits):
    return "node", HERE / script, *traits


def python(script, *traits):
    return sys.executable, HERE / script, *traits


class Rig(Gated):
    """A subclass names its app by `command`. work.py says what the apps do with a message."""

    platform = Slack

    def setUp(self):
        super().setUp()
        self.variables["LINEAR_WEBHOOK_SECRET"] = SECRET
        self.variables["GITHUB_WEBHOOK_SECRET"] = SECRET
        self.slack.statuses |= self.platform.answers()
        self.app_port = free_port()
        self.url = self.app_url = f"http://127.0.0.1:{self.app_port}{self.platform.app_path}"

    def start_app(self, *traits, port=None, grace=None):
        port, variables = port or self.app_port, {} if grace is None else {"GRACE": str(grace)}
        self.serve([*self.command, *traits], port, **variables)
        return self.processes[port]

    def start_gate(self, **settings):
        """From now on, `send` goes through it."""
        target = {f"{self.platform.name.upper()}_TARGET": self.app_url}
        self.url = (
            f"{self.gate(**target | self.platform.settings() | settings)}/{self.platform.name}"
        )

    def start_both(self, *traits, grace=None, **settings):
        app = self.start_app(*traits, grace=grace)
        self.start_gate(**settings)
        return app

    def grant(self, name, **members):
        """What a gate adds to a body. Its callbacks go to the stand-in, under `/name`."""
        times = {"lease_seconds": 60, "timeout_seconds": 60}
        facts = {"id": name, "tenant": INSTALLATION, "conversation": name, "is_stop": False}
        return {"offer": f"{self.slack_url}/{name}"} | times | facts | members

    def callbacks(self, name):
        return [path.split("/")[2] for path in self.slack.paths if path.startswith(f"/{name}/")]

    def await_callbacks(self, name, *verbs):
        self.until(f"{verbs} for {name}", lambda: len(self.callbacks(name)) >= len(verbs))
        self.assertEqual(self.callbacks(name), [*verbs])

    def send(self, body, headers=None, url=None):
        kind = "json" if body.startswith("{") else "x-www-form-urlencoded"
        headers = (headers or self.platform.headers(body)) | {"Content-Type": f"application/{kind}"}
        return post(url or self.url, body, headers)

    def deliver(self, body):
        self.assertEqual(self.send(body)[0], 200)

    def say(self, text, conversation=0, **members):
        self.deliver(self.platform.message(text, conversation, **members))

    def say_as_a_gate(self, text, answers=None, budgets_left=(), **members):
        """Gives a stand-in that has the run's callbacks to itself. `answers` are by verb."""
        gate = StandInGate.unused()
        gate.statuses |= {f"/run/{verb}": each for verb, each in (answers or {}).items()}
        gate.budgets_left += budgets_left
        url = self.enterContext(serving(gate, "/run"))
        self.say(text, tidegate=self.grant("run", offer=url, **members))
        return gate

    def await_end(self, gate):
        self.until("its end", lambda: {"done", "retry", "fail"} & set(gate.verbs()))

    def marks(self, *kinds, text=None):
        """The lines in which the app says what it does, oldest first."""
        lines = re.findall(r"^run (\w+) (\{.*\})$", self.log.read_text(), re.MULTILINE)
        marks = [SimpleNamespace(kind=kind, **json.loads(facts)) for kind, facts in lines]
        return [mark for mark in marks if mark.kind in kinds and (not text or mark.text == text)]

    def story(self, text=None):
        marks = self.marks("began", "ended", "cancelled", text=text)
        return [getattr(mark, "reason", mark.kind) for mark in marks]

    def until(self, what, holds, seconds=PATIENCE):
        try:
            eventually(what, holds, seconds)
        except AssertionError as error:
            error.add_note(self.log.read_text()[-6000:])
            raise

    def await_marks(self, kind, count=1):
        self.until(f"{count} of {kind}", lambda: len(self.marks(kind)) >= count)
        return self.marks(kind)

    def outcomes(self):
        return sorted(end["outcome"] for end in self.logged("ended"))

    def await_outcomes(self, *outcomes, seconds=PATIENCE):
        self.until(outcomes, lambda: len(self.outcomes()) >= len(outcomes), seconds)
        self.assertEqual(self.outcomes(), sorted(outcomes))

    def posts(self, words):
        """The token of each call to the platform that held these words."""
        calls = zip(self.slack.paths, self.slack.calls, strict=False)
        return [token for path, (token, body) in calls if words in path + body]
